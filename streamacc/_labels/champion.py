"""Each challenger's error less the champion's, with an interval and a verdict.

Two classifiers' errors differ only where they disagree, and the counts tell how often that is. So

    difference = Σ over groups g of d_g · (2 r_g − 1)

where the groups are the disagreements by the champion's class, d_g is a group's share of the
examples that both answered, and r_g is how often the champion wins in it. Labels are needed only
for r_g. The groups' score intervals add in quadrature, as in Newcombe's interval.

The interval is about the examples at hand. The verdict is about the traffic that they came from, so
it also allows for their own luck. And a verdict that is looked at after every label would sooner
or later be wrong by chance, so the daemon's takes Robbins's normal mixture, which holds at all
looks at once (Howard et al., "Time-uniform, nonparametric, nonasymptotic confidence sequences").
"""

import dataclasses
import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from msgspec.structs import replace

from streamacc._config.domain import DomainSettings, unversioned
from streamacc._labels.audit.design import DISAGREEMENT_SHARE
from streamacc._labels.rates import Rates, ratio
from streamacc._labels.sample import ALL, OTHER, POSITIVE, LabelSample, groups_of, pooled_rates
from streamacc._methods.evidence import having_habits
from streamacc._results import Estimate, Notice, Verdict, Versus
from streamacc._summaries.cells import Floats
from streamacc._summaries.table import Table

_MIXTURE_LABELS = 12  # ρ of the mixture, which makes it tightest at about 100 labels
_ENDLESS = 1e-6  # the probability of a random label whose population has no known size


def versions_of(champion: str | None, classifiers: Sequence[str]) -> list[int]:
    """The columns that the champion's name covers: `bert` also covers `bert@2`."""
    return [j for j, name in enumerate(classifiers) if champion in (name, unversioned(name))]


@dataclasses.dataclass(frozen=True)
class ChampionTest:
    champion: str  # a classifier's whole name
    margin: float
    confidence: float
    watched: bool  # whether the verdict is looked at again and again

    @classmethod
    def of(cls, settings: DomainSettings, table: Table, watched: bool) -> "ChampionTest | None":
        """The champion is the version of it that answered most, if any is in the table."""
        columns = versions_of(settings.champion, table.classifiers) if settings.champion else []
        if not columns:
            return None
        column = max(columns, key=table.answered.__getitem__) if columns[1:] else columns[0]
        return cls(table.classifiers[column], settings.margin, settings.audit.confidence, watched)

    def column(self, classifiers: Sequence[str]) -> int | None:
        return classifiers.index(self.champion) if self.champion in classifiers else None

    def measure(self, samples: Sequence[LabelSample]) -> dict[str, Versus]:
        """Of the challengers that have a labelled disagreement. The samples share classifiers."""
        classifiers = samples[0].labels.classifiers
        if (champion := self.column(classifiers)) is None:
            return {}
        totals = _totals(samples, champion)
        both, (sizes, _, variances, _) = totals[:, ALL, 0], totals[:, [POSITIVE, OTHER]].T
        wins = [pooled_rates(samples, group, champion) for group in (POSITIVE, OTHER)]
        gap = _Difference(wins, ratio(sizes, both), ratio(variances, both * both))
        labels = wins[0].labels + wins[1].labels
        low, high = gap.interval(self._fixed_z)
        z = np.array([self._verdict_z(n) for n in labels.tolist()])
        luck = ratio(sizes.sum(axis=0), both * _distinct_examples(samples, both))
        sure_low, sure_high = gap.interval(z, luck)
        spent = sum(sample.audit.labels for sample in samples)
        found = {}
        for j in np.flatnonzero(labels).tolist():
            difference, n = float(gap.value[j]), int(labels[j])
            verdict, needed = self._verdict(sure_low[j], sure_high[j]), None
            if verdict == "undecided":
                deviation = float(sure_high[j] - sure_low[j]) / (2 * z[j])
                more = self._enough(difference, deviation, n) - n
                needed = _rounded(more * spent / n)
            found[classifiers[j]] = Versus(
                champion=self.champion,
                difference=difference,
                interval=(float(low[j]), float(high[j])),
                verdict=verdict,
                labels_needed=needed,
            )
        return found

    def bound(self, table: Table) -> dict[str, Versus]:
        """What is certain with no labels: two errors differ by at most the disagreement."""
        champion = table.classifiers.index(self.champion)
        answered, positive, other = groups_of(table.labels, champion)
        counts = (table.counts @ answered).tolist(), (table.counts @ (positive | other)).tolist()
        return {
            name: self._unlabelled(both, disagreed)
            for name, both, disagreed in zip(table.classifiers, *counts, strict=True)
            if name != self.champion
        }

    def _unlabelled(self, both: int, disagreed: int) -> Versus:
        if not both:
            return Versus(champion=self.champion, interval=(-1.0, 1.0), verdict="undecided")
        share, z = disagreed / both, self._verdict_z(max(disagreed, _MIXTURE_LABELS))
        reach = (math.sqrt(disagreed + z * z / 4) + z / 2) ** 2 / both  # a few may agree by luck
        verdict, needed = self._verdict(-reach, reach), None
        if verdict == "undecided" and disagreed:
            needed = _rounded(self._enough(0, share, 1) / max(share, DISAGREEMENT_SHARE))
        interval = (-share or 0.0, share)
        return Versus(
            champion=self.champion, interval=interval, verdict=verdict, labels_needed=needed
        )

    def _verdict(self, low: float, high: float) -> Verdict:
        if -self.margin <= low and high <= self.margin:
            return "equivalent"
        return "better" if high < 0 else "worse" if low > 0 else "undecided"

    def _enough(self, difference: float, deviation: float, labels: int) -> float:
        """The labelled disagreements that would decide it, were the difference to stay as it is.

        So many `labels` gave that standard deviation.
        """
        room = max(abs(difference), self.margin - abs(difference))
        enough = float(labels)
        for _ in range(2):  # z depends a little on the labels
            enough = labels * (self._verdict_z(enough) * deviation / room) ** 2
        return enough

    @property
    def _fixed_z(self) -> float:
        return NormalDist().inv_cdf((1 + self.confidence) / 2)

    def _verdict_z(self, labels: float) -> float:
        if not self.watched:
            return self._fixed_z
        looks = max(labels, 1) / _MIXTURE_LABELS
        return math.sqrt((1 + 1 / looks) * math.log((1 + looks) / (1 - self.confidence) ** 2))


def with_bounds(
    estimate: Estimate, table: Table, settings: DomainSettings, watched: bool
) -> Estimate:
    """The record with a `versus` for each challenger that labels have not given one."""
    if settings.champion is None or not len(table):
        return estimate
    if (test := ChampionTest.of(settings, table, watched)) is None:
        message = f'The champion, "{settings.champion}", gave no output, so nothing is compared.'
        return replace(estimate, warnings=(*estimate.warnings, Notice("no_champion", message)))
    if all(found.versus or n == test.champion for n, found in estimate.classifiers.items()):
        return estimate
    habits = having_habits(estimate.warnings)
    bounds = {n: v for n, v in test.bound(table).items() if habits.isdisjoint((n, v.champion))}
    classifiers = {
        name: found if found.versus else replace(found, versus=bounds.get(name))
        for name, found in estimate.classifiers.items()
    }
    return replace(estimate, classifiers=classifiers)


class _Difference:
    """Of every classifier. `shares` and their `variances` are groups × classifiers."""

    def __init__(self, wins: Sequence[Rates], shares: Floats, variances: Floats) -> None:
        self._wins, self._shares = wins, shares
        self._rates = np.array([np.where(rate.labels > 0, rate.value, 0.5) for rate in wins])
        self._noise = (variances * (2 * self._rates - 1) ** 2).sum(axis=0)
        self.value: Floats = (shares * (2 * self._rates - 1)).sum(axis=0)

    def interval(self, z: float | Floats, luck: float | Floats = 0) -> tuple[Floats, Floats]:
        """`luck` is a variance to add."""
        ends = np.array([rate.interval(z) for rate in self._wins]).swapaxes(0, 1)
        squares = ((2 * self._shares * (ends - self._rates)) ** 2).sum(axis=1)
        down, up = np.sqrt(squares + z * z * (self._noise + luck))
        return np.maximum(self.value - down, -1), np.minimum(self.value + up, 1)


def _totals(samples: Sequence[LabelSample], champion: int) -> Floats:
    """Where no example with an id was counted, random labels are all that is known."""
    totals = np.zeros_like(samples[0].totals)
    for sample in samples:
        totals += 0 if sample.versus is None else sample.versus
    if (unknown := totals[:, ALL, 0] == 0).any():
        labels = samples[0].labels
        chance = np.where(labels.probability > 0, labels.probability, _ENDLESS)
        totals[unknown] = dataclasses.replace(labels, probability=chance).totals(champion)[unknown]
    return totals


def _distinct_examples(samples: Sequence[LabelSample], summed: Floats) -> Floats:
    """At least so many are behind the totals, since an audit and late labels see the same ones."""
    each = [sample.versus[:, ALL, 0] for sample in samples if sample.versus is not None]
    most = np.max(each, axis=0) if each else summed
    return np.where(most > 0, most, summed)


def _rounded(labels: float) -> int:
    """Up to tens, and to two figures, since it is a rough guess."""
    step = 10 ** max(1, len(str(max(1, int(labels)))) - 2)
    return int(max(1, math.ceil(labels / step)) * step)
