"""What a window has to compare, and how sure a verdict must be.

A verdict that is looked at after every label would sooner or later be wrong by chance. So the
daemon's takes Robbins's normal mixture, which holds at all looks at once (Howard et al.,
"Time-uniform, nonparametric, nonasymptotic confidence sequences"). Several challengers, or several
arms, share the chance of a wrong verdict evenly (Bonferroni).
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from streamacc._config.domain import DomainSettings, unversioned, version_order
from streamacc._metrics import METRIC_NAMED, Metric, Ranking
from streamacc._summaries.cells import Bools, Floats, Ints, has_output
from streamacc._summaries.segments import FEWEST_SHOWN, SegmentKey, by_field, largest
from streamacc._summaries.table import Table

MIXTURE_LABELS = 12  # ρ of the mixture, which makes it tightest at about 100 labels
LEAST_OVERLAP = 0.2  # of the smaller of two sides, for them to be compared just where they meet
_FEW_ARMS = 10  # so few values name no person, however small they are
_NUMBERED = re.compile(r"@v?\d{1,6}([._-]\d+)*$")  # a longer number may be a hash


@dataclass(frozen=True)
class Comparison:
    """It stays equal from one window to the next while the same things are compared."""

    settings: DomainSettings
    watched: bool  # whether the verdicts are looked at again and again
    champion: str | None = None  # a classifier's whole name
    challengers: tuple[str, ...] = ()
    unpaired: frozenset[str] = frozenset()  # those that have traffic to themselves
    unscored: frozenset[str] = frozenset()  # those that the metric cannot compare without scores
    arms: frozenset[SegmentKey] = frozenset()  # with their baselines

    @classmethod
    def of(
        cls, settings: DomainSettings, table: Table, watched: bool, incumbent: str | None = None
    ) -> "Comparison | None":
        if not (len(table) and (settings.champion or settings.compare)):
            return None
        names, arms = table.classifiers, arms_of(settings, table)
        answered = has_output(table.cells)
        column = champion_of(settings.champion, names, table.counts @ answered, incumbent)
        if column is None:
            return cls(settings, watched, arms=arms)
        challengers = names[:column] + names[column + 1 :]
        unpaired = frozenset(
            names[j] for j in np.flatnonzero(split(answered, table.counts, column))
        )
        unscored = frozenset[str]()
        if settings.judged_by.reads is Ranking:
            scorers = table.score_counts().keys()
            unscored = frozenset(n for n in challengers if not {n, names[column]} <= scorers)
        return cls(settings, watched, names[column], challengers, unpaired, unscored, arms)

    @property
    def metric(self) -> Metric:
        """What the challengers are compared on."""
        metric = self.settings.judged_by
        return metric if metric.of_classifier else METRIC_NAMED["error"]

    @property
    def arm_metric(self) -> Metric:
        return METRIC_NAMED["mean" if self.settings.ordered else "prevalence"]

    @property
    def by_disagreements(self) -> set[str]:
        """The challengers whose disagreements with the champion tell all: paired, on error."""
        if self.metric.name != "error" or self.beside_reviews:
            return set()
        return set(self.challengers) - self.unpaired

    @property
    def beside_reviews(self) -> bool:
        """Whether the audit leaves the flagged examples to a review queue."""
        return bool(self.settings.truth and self.settings.truth.reported == "never")

    @property
    def needs_traffic(self) -> bool:
        return bool(self.arms) or len(self.by_disagreements) < len(self.challengers)

    @property
    def rivals(self) -> dict[SegmentKey, SegmentKey]:
        """Each arm that is not a baseline, and its baseline."""
        baselines = self.settings.baselines
        return {arm: baselines[arm.field] for arm in self.arms if arm != baselines[arm.field]}

    def column(self, classifiers: Sequence[str]) -> int | None:
        return classifiers.index(self.champion) if self.champion in classifiers else None

    @property
    def interval_z(self) -> float:
        return NormalDist().inv_cdf((1 + self.settings.audit.confidence) / 2)

    def verdict_z(self, labels: float, among: int) -> float:
        """How many standard deviations decide one `among` so many comparisons."""
        risk = (1 - self.settings.audit.confidence) / among
        if not self.watched:
            return -NormalDist().inv_cdf(risk / 2)
        looks = max(labels, 1) / MIXTURE_LABELS
        return math.sqrt((1 + 1 / looks) * math.log((1 + looks) / risk**2))


def versions_of(champion: str | None, classifiers: Sequence[str]) -> list[int]:
    """The columns that the champion's name covers: `bert` also covers `bert@2`."""
    return [j for j, name in enumerate(classifiers) if champion in (name, unversioned(name))]


def champion_of(
    name: str | None, classifiers: Sequence[str], outputs: Ints | Floats, incumbent: str | None
) -> int | None:
    """The version that answered most, or an earlier one with half as much, lest they take turns.

    Words and hashes do not say which is earlier. Of those it is the `incumbent`, the last champion.
    """
    versions = versions_of(name, classifiers)
    leading = [j for j in versions if 2 * outputs[j] >= outputs[versions].max()]
    names = {j: classifiers[j] for j in leading}
    if all(map(_NUMBERED.search, names.values())):
        return min(names, key=lambda j: version_order(names[j]), default=None)
    return max(names, key=lambda j: (names[j] == incumbent, names[j] == name, outputs[j]))


def split(answered: Bools, counts: Ints | Floats, champion: int) -> Bools:
    """Which classifiers seldom answer the examples that the champion does."""
    outputs, both = counts @ answered, (counts * answered[:, champion]) @ answered
    apart: Bools = both < LEAST_OVERLAP * np.minimum(outputs, outputs[champion])
    return apart


def arms_of(settings: DomainSettings, table: Table) -> frozenset[SegmentKey]:
    """The segments that `compare` names or compares, in each field that has its baseline."""
    arms: set[SegmentKey] = set()
    for field, tables in by_field(table.segments).items() if settings.compare else ():
        if (baseline := settings.baselines.get(field)) and baseline in tables:
            fewest = FEWEST_SHOWN if len(tables) > _FEW_ARMS else 1
            sizes = {key: own.examples for key, own in tables.items() if key.value}
            enough = {key: size for key, size in sizes.items() if size >= fewest}
            arms |= {baseline, *largest(enough, settings.max_segments)}
    return frozenset(arms)
