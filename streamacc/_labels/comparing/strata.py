"""The labels of one comparison, from every origin, weighted to stand for its two sides' traffic.

A canary may start late or be ramped up, and traffic changes meanwhile. So where the split between
two sides has not been steady, each block of time counts as much for one as for the other, by the
weights of Mantel and Haenszel. Sides that hardly ran together are taken whole, before and after.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamacc._labels.comparing.plan import LEAST_OVERLAP
from streamacc._labels.comparing.traffic import LEANING, LUCK, NOISE, SIZE, scaled
from streamacc._labels.rates import Rates, ratio, wrong_rates
from streamacc._labels.sample import LabelSample
from streamacc._methods.evidence import TrueLabels, weights_of
from streamacc._summaries.cells import Bools, Floats, Ints

_BY_CHANCE = 4  # standard deviations of χ², within which a split is steady


class Cut(NamedTuple):
    """One sample's part in a comparison."""

    member: Bools  # labels × strata
    totals: Floats  # blocks × strata × COLUMNS
    leaning: Floats | None = None  # of each label, or NaN where the totals say nothing of it


class _Origin(NamedTuple):
    labels: TrueLabels
    stratum: Ints
    weight: Floats
    unseen: Floats
    leaning: Floats


@dataclass(frozen=True, eq=False)
class Strata:
    """A label that is in two strata has two rows."""

    labels: TrueLabels
    stratum: Ints
    weight: Floats  # those of a stratum add up to 1
    unseen: Floats  # 1 less its chance of being labelled
    leaning: Floats  # less the mean of its stratum's examples
    sides: Bools  # 2 × strata: those of the champion or the baseline, and those of the other
    totals: Floats  # strata × COLUMNS
    examples: Floats  # of each side, unweighted

    @classmethod
    def of(
        cls, samples: Sequence[LabelSample], sides: Bools, cut: Callable[[LabelSample], Cut | None]
    ) -> "Strata | None":
        """None until labels stand for most of each side. The best sample gives the totals."""
        origins: list[_Origin] = []
        best, taken = (0.0, np.empty(0), np.empty(0)), np.empty(0, np.uint64)
        for sample in reversed(samples):  # an audit's draw stays fair without the late sample
            if (found := cut(sample)) is None or not (sides @ found.totals.sum(0)[:, SIZE]).all():
                continue
            factors = _concurrence(found.totals, sides)
            totals, labels = scaled(found.totals, factors).sum(axis=0), sample.labels
            fresh = found.member & ~np.isin(labels.tickets, taken)[:, None]
            taken = np.append(taken, labels.tickets)
            own = _origins(sample, found._replace(member=fresh), factors, totals)
            origins += own
            if (worth := sum(origin.weight.sum() for origin in own)) > best[0]:
                best = worth, totals, sides @ found.totals[..., SIZE].sum(axis=0)
        worth, totals, examples = best
        if not worth:
            return None
        parts, *columns = zip(*origins, strict=True)
        stratum, weight, unseen, leaning = map(np.concatenate, columns)
        held = np.bincount(stratum, weight, len(totals))
        if (2 * sides @ (totals[:, SIZE] * (held > 0)) <= sides @ totals[:, SIZE]).any():
            return None
        rows = TrueLabels.joined(parts), stratum, weight / held[stratum], unseen, leaning
        return cls(*rows, sides, totals, examples)

    @property
    def counts(self) -> Ints:
        """Each stratum's labels."""
        return np.bincount(self.stratum, minlength=len(self.totals))

    @property
    def shares(self) -> Floats:
        """Each stratum's share of its side."""
        return self.totals[:, SIZE] / self.wholes

    @property
    def wholes(self) -> Floats:
        """The size of each stratum's side."""
        wholes: Floats = (self.sides @ self.totals[:, SIZE])[self.sides.argmax(axis=0)]
        return wholes

    def variances(self, of_traffic: bool) -> Floats:
        """Of the strata's sizes: as those of traffic like this, or of the examples at hand."""
        return self.totals[:, LUCK if of_traffic else NOISE]

    def rates(
        self, values: Floats, of_traffic: bool, room: tuple[Floats, Floats] | None = None
    ) -> Rates:
        """Each stratum's mean of a value from 0 to 1, which another label could move by `room`."""
        member = self.stratum[:, None] == np.arange(len(self.totals))
        unseen = np.ones(len(values)) if of_traffic else self.unseen
        spread = (self.weight * self.leaning**2) @ member
        blur = spread * ratio(self.variances(of_traffic), self.totals[:, SIZE] ** 2)
        labelled = member.T, values, self.leaning, self.weight, unseen
        return wrong_rates(*labelled, np.zeros(len(blur)), blur, room)


def _origins(sample: LabelSample, cut: Cut, factors: Floats, totals: Floats) -> list[_Origin]:
    """Its drawn labels and its random ones. In a stratum each weighs as many as it is worth."""
    assert sample.traffic
    labels, found = sample.labels, []
    drawn = labels.probability > 0
    unseen = 1 - labels.probability * ratio(drawn.sum(), drawn.sum() + sample.unanswered)
    weights = cut.member * factors[sample.traffic.block_of(labels.time)]
    weights *= weights_of(labels.probability)[:, None]
    for among in drawn, ~drawn:
        own = weights * among[:, None]
        row, stratum = own.nonzero()
        weight = (own * ratio(own.sum(axis=0), (own * own).sum(axis=0)))[row, stratum]
        leaning = np.zeros(len(row))
        if cut.leaning is not None:
            usual = ratio(totals[:, LEANING], totals[:, SIZE])
            leaning = np.nan_to_num(cut.leaning[row] - usual[stratum])
        found.append(_Origin(labels[row], stratum, weight, unseen[row], leaning))
    return found


def _concurrence(totals: Floats, sides: Bools) -> Floats:
    """How much the examples of each block count: blocks × strata."""
    sizes, luck = totals[..., SIZE] @ sides.T, totals[..., LUCK] @ sides.T
    shares = sizes.sum(axis=0) / sizes.sum()
    excess = sizes[:, 0] * shares[1] - sizes[:, 1] * shares[0]
    squares = ratio(excess**2, luck.sum(axis=1) * shares.prod())
    blocks = np.count_nonzero(sizes.sum(axis=1))
    steady = squares.sum() <= blocks + _BY_CHANCE * np.sqrt(2 * blocks)
    if steady or sizes.min(axis=1).sum() < LEAST_OVERLAP * sizes.sum(axis=0).min():
        return np.ones(totals.shape[:2])
    return ratio(sizes[:, ::-1], sizes.sum(axis=1, keepdims=True)) @ sides
