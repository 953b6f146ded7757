"""How many examples each side of a comparison had, in blocks of time. These totals add up.

Labels stand for these examples, so the totals weigh them. The blocks show when both sides ran.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._kinds import KINDS
from streamacc._labels.comparing.plan import Comparison, versions_of
from streamacc._labels.rows import Rows
from streamacc._methods.evidence import REVIEWED, Evidence, TrueLabels
from streamacc._special import expit
from streamacc._summaries.cells import Bools, Cells, Floats, Ints, bins_of, labels_of
from streamacc._summaries.segments import MOST_BINNED, SegmentKey, Tags
from streamacc._summaries.table import Table

# Of a stratum: its examples, the sum of their `leaning`, and two variances of the first. One is by
# the luck of which examples came, and the other by a sample that stands for them.
SIZE, LEANING, LUCK, NOISE = range(COLUMNS := 4)
PAIRED, UNPAIRED = slice(0, 4), slice(4, 8)  # of a challenger's strata
Totals: TypeAlias = dict[str, Floats]  # for each challenger or arm: strata × COLUMNS

_MOST_BLOCKS, _FEWEST_IN_A_BLOCK = 100, 100
_MIDDLE_SCORES = expit(np.arange(11) - 5.5)  # by bin


@dataclass(frozen=True, eq=False)
class Traffic:
    ends: Floats  # the time of each block's last example, ascending
    totals: Mapping[str, Floats]  # blocks × strata × COLUMNS
    binned: bool = True  # whether its leanings knew the scores
    by_review: bool = False  # whether its blocks are not times, but the unreviewed and the reviewed

    @classmethod
    def of(cls, blocks: Sequence[tuple[float, Totals]]) -> "Traffic":
        totals: Totals = {}
        for place, (_, block) in enumerate(blocks):
            for key, own in block.items():
                if key not in totals:
                    totals[key] = np.zeros((len(blocks), *own.shape))
                totals[key][place] = own
        return cls(np.maximum.accumulate([end for end, _ in blocks] or [0.0]), totals)

    @classmethod
    def of_table(cls, comparison: Comparison, table: Table, by_review: bool = False) -> "Traffic":
        settings = comparison.settings
        binned = not table.unbinned and table.scorers <= MOST_BINNED

        def amounts(part: Table, block: int) -> Floats:
            within = by_review * reviewed(settings, part.classifiers, part.labels) == block
            return np.outer(part.counts * within, [1.0, 0.0, 1.0, 0.0])

        blocks = []
        for block in range(1 + by_review):
            totals = _of_challengers(
                settings, table.classifiers, table.labels, amounts(table, block)
            )
            for arm in comparison.arms:
                own = table.segments[arm]
                leanings = leaning(settings, own.cells, binned)
                totals[arm_key(arm)] = _of_arm(amounts(own, block), leanings)
            blocks.append((math.inf, totals))
        return replace(cls.of(blocks), binned=binned, by_review=by_review)

    @classmethod
    def of_sample(cls, comparison: Comparison, rows: TrueLabels, each: Floats) -> "Traffic":
        """Each of the rows stands for so many examples."""
        settings, arms = comparison.settings, comparison.arms
        parts = min(_MOST_BLOCKS, 1 + len(rows) // _FEWEST_IN_A_BLOCK)
        ends = np.unique(np.quantile(rows.time, np.arange(1, parts + 1) / parts, method="higher"))
        block = np.searchsorted(ends, rows.time)
        within = ((end, block == place) for place, end in enumerate(ends.tolist()))
        return cls.of([(end, sampled(settings, arms, rows[at], each[at])) for end, at in within])

    def block_of(self, times: Floats) -> Ints:
        return np.searchsorted(self.ends[:-1], times)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Traffic)
            and np.array_equal(self.ends, other.ends)
            and self.totals.keys() == other.totals.keys()
            and all(np.array_equal(own, other.totals[key]) for key, own in self.totals.items())
        )


def sampled(
    settings: DomainSettings, arms: Collection[SegmentKey], rows: Rows | TrueLabels, each: Floats
) -> Totals:
    """The totals of one block, from rows that each stand for so many of its examples."""
    amounts = np.array([each, np.zeros(len(each)), each * each, each * (each - 1)]).T
    outputs = labels_of(KINDS[settings.kind].patterns(rows.classifiers, rows.cells))
    totals = _of_challengers(settings, rows.classifiers, outputs, amounts)
    leanings = leaning(settings, rows.cells, binned=True) if arms else each
    for arm in arms:
        if (own := in_arm(arm, rows.segments, len(rows))).any():
            totals[arm_key(arm)] = _of_arm(amounts[own], leanings[own])
    return totals


def scaled(totals: Floats, factor: Floats | float) -> Floats:
    """As if each example counted so much."""
    return totals * np.power.outer(factor, [1, 1, 2, 2])


def challenger_key(champion: str, challenger: str) -> str:
    return f"{champion}\n{challenger}"


def arm_key(arm: SegmentKey) -> str:
    return f"{arm.field}={arm.tag}"


def in_arm(arm: SegmentKey, tags: Mapping[str, Tags], rows: int) -> Bools:
    return tags[arm.field] == arm.tag if arm.field in tags else np.zeros(rows, bool)


def reviewed(settings: DomainSettings, classifiers: Sequence[str], outputs: Ints) -> Bools:
    """Which rows of outputs go to a review queue."""
    evidence = Evidence(flaggers=settings.flaggers_among(classifiers))
    queued: Bools = evidence.strata(classifiers, outputs) == REVIEWED
    return queued


def challenger_strata(champion: Ints, challenger: Ints) -> Bools:
    """From their outputs; the last axis is new. The PAIRED strata are where they agree and where
    they do not, and the UNPAIRED are each one's own outputs. Each is cut into class 1 and the rest.
    """
    both, same = (champion >= 0) & (challenger >= 0), champion == challenger
    parts = np.array([both & same, both & ~same, both | (champion >= 0), challenger >= 0])
    cut = parts.repeat(2, axis=0)
    cut[:6:2] &= champion == 1
    cut[6] &= challenger == 1
    cut[1::2] ^= cut[::2]
    return cut.transpose(*range(1, cut.ndim), 0)


def heights(settings: DomainSettings) -> Floats:
    """Each class's value, from 0 to 1."""
    values = np.array(settings.scale.values or (0, 1), np.float64)
    shares: Floats = (values - values.min()) / np.ptp(values)
    return shares


def leaning(settings: DomainSettings, cells: Cells, binned: bool) -> Floats:
    """The mean of what the classifiers said of each example, from 0 to 1."""
    outputs = labels_of(cells)
    said = heights(settings)[outputs]
    if binned and not settings.ordered:
        said = np.where(bins_of(cells) > 0, _MIDDLE_SCORES[bins_of(cells)], said)
    means: Floats = (said * (outputs >= 0)).sum(axis=1) / (outputs >= 0).sum(axis=1).clip(1)
    return means


def _of_arm(amounts: Floats, leanings: Floats) -> Floats:
    totals: Floats = amounts.sum(axis=0, keepdims=True)
    totals[0, LEANING] = amounts[:, SIZE] @ leanings
    return totals


def _of_challengers(
    settings: DomainSettings, names: Sequence[str], outputs: Ints, amounts: Floats
) -> Totals:
    """Against each version of the champion."""
    totals: Totals = {}
    said = np.ascontiguousarray(outputs.T)
    for champion in versions_of(settings.champion, names):
        each = challenger_strata(said[champion], said).mT @ amounts
        others = (j for j in range(len(names)) if j != champion)
        totals |= {challenger_key(names[champion], names[j]): each[j] for j in others}
    return totals
