"""Watches the outputs themselves, where too few classifiers answer to judge each other.

It follows three kinds of share: how often a classifier gives each class, how many of its scores
lie below each bin edge, and how often two classifiers disagree. A move in one of them may come
from the models or from their inputs, so it is reported, and nobody is blamed.

Traffic has its cycles. So a move is measured from the range that the baseline's blocks covered,
and not from their mean.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations, permutations

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._drift.verdict import LINGER, QUIET, DriftVerdict, z_of
from streamacc._drift.versions import Versions
from streamacc._results import Notice
from streamacc._special import rel_entr
from streamacc._summaries.cells import (
    BIN_EDGES,
    CELLS_PER_CLASS,
    Cells,
    Floats,
    Ints,
    has_output,
    sums_by,
)
from streamacc._summaries.table import Table
from streamacc._wire.monitors import Measure, Shares

_MOST_WATCHED = 8  # classifiers, since their pairs are many
_FEWEST_OUTPUTS = 30  # on either side of a comparison
_NOISE = 2.0  # standard errors of a block's share, which do not widen the usual range
_SETTLED_WINDOWS = 1.75  # a shorter baseline has not shown its range, so a move must be larger
_YOUNG = 1.8  # times as large

_Subject = tuple[Measure, tuple[str, ...]]  # a kind of share, and whose it is
Summed = tuple[Sequence[Shares], float]  # the shares of a span, and its seconds


def shares_of(
    classifiers: Sequence[str], cells: Cells, counts: Ints | Floats, classes: int
) -> list[Shares]:
    """The shares of one block of the baseline."""
    block = []
    for (measure, names), hits, examples in _tallies(classifiers, cells, counts, classes):
        share = np.array(hits) / examples
        noise = _NOISE * np.sqrt((share * (1 - share) + 1 / examples) / examples)
        low, high = (share + noise).tolist(), (share - noise).tolist()
        block.append(Shares(measure, names, examples, hits, low, high))
    return block


def summed(blocks: Iterable[Shares]) -> list[Shares]:
    by_subject: dict[_Subject, list[Shares]] = {}
    for shares in blocks:
        by_subject.setdefault((shares.measure, shares.classifiers), []).append(shares)
    return [_merged(alike) for alike in by_subject.values()]


@dataclass(frozen=True, eq=False)
class _Usual:
    """One subject's shares in the baseline."""

    examples: float
    mean: Floats
    low: Floats
    high: Floats
    inherited: bool  # from the traffic of an earlier version
    quiet: list[tuple[float, float]]  # the bounds within which no move is large


class OutputWatch:
    """Compares windows of the same classifiers with the `baseline`'s shares."""

    def __init__(
        self, baseline: Summed, versions: Versions, settings: DomainSettings, false_alarms: float
    ) -> None:
        self._baseline, seconds = baseline
        self._versions, self._false_alarms = versions, false_alarms
        self._settings, self._class_names = settings.drift, settings.class_names
        self._learnt = math.isfinite(seconds)  # from traffic, and not a reference
        self._young = seconds < _SETTLED_WINDOWS * settings.window.duration
        self._usual: dict[_Subject, _Usual | None] = {}

    def judge(self, window: Table, before: DriftVerdict) -> DriftVerdict:
        classes = len(self._class_names)
        tallies = list(_tallies(window.classifiers, window.cells, window.counts, classes))
        sure = z_of(self._false_alarms / (2 * sum(len(hits) for _, hits, _ in tallies) or 1))
        bar = LINGER if before.alarming else 1.0
        moves = [move for tally in tallies if (move := self._move(*tally, sure, bar))]
        if not moves:
            return QUIET
        message = (
            f"The outputs have moved from their baseline: {'; '.join(moves[:3])}. "
            "A model may have changed, or its inputs; only true labels can say which."
        )
        return DriftVerdict(warning=Notice("outputs_shifted", message))

    def _move(
        self, subject: _Subject, hits: list[float], examples: float, sure: float, bar: float
    ) -> str | None:
        """The subject's largest move that is both real and large, in words."""
        if subject not in self._usual:
            self._usual[subject] = self._usual_of(subject)
        if (usual := self._usual[subject]) is None or min(
            examples, usual.examples
        ) < _FEWEST_OUTPUTS:
            return None
        bounded = zip(hits, usual.quiet, strict=True)
        if all(low <= count / examples <= high for count, (low, high) in bounded):
            return None  # as nearly always, and far cheaper than what follows
        share = np.array(hits) / examples
        edge = np.minimum(np.maximum(share, usual.low), usual.high)
        size = np.abs(share - edge)
        large = size > bar * self._least(subject[0], share, edge, usual.inherited)
        size *= large & (_z_score(share, examples, edge, usual.examples) > bar * sure)
        at = len(size) - 1 - int(size[::-1].round(9).argmax())  # of two classes, the positive
        return self._words(subject, at, share[at], usual.mean[at]) if size[at] else None

    def _least(self, measure: Measure, share: Floats, edge: Floats, inherited: bool) -> Floats:
        settings = self._settings
        caution = _YOUNG if self._young and not inherited else 1
        if measure == "scores":
            return np.full_like(share, caution * settings.min_output_shift)
        # Where a model is all that changed, a move in its classes is that many answers changed.
        of_the_model = measure == "disagreement" or inherited
        least = np.minimum(
            settings.min_error_rise if of_the_model else settings.min_output_shift,
            settings.min_positive_rate_change * np.maximum(share, edge),
        )
        return np.where((measure == "disagreement") & (share < edge), np.inf, caution * least)

    def _usual_of(self, subject: _Subject) -> _Usual | None:
        measure, names = subject
        known = {name for shares in self._baseline for name in shares.classifiers}
        lineages = [{name, *self._versions.alternatives(name, known)} for name in names]

        def of_lineages(shares: Shares) -> bool:
            orders = permutations(shares.classifiers)
            return any(all(map(set.__contains__, lineages, order)) for order in orders)

        alike = [each for each in self._baseline if each.measure == measure and of_lineages(each)]
        if not alike:
            return None
        total = _merged(alike)
        mean = np.array(total.hits) / total.examples
        low, high = np.minimum(total.low, mean), np.maximum(total.high, mean)
        inherited = self._learnt and not known.issuperset(names)
        below, above = (LINGER * self._least(measure, e, e, inherited) for e in (low, high))
        quiet = list(zip((low - below).tolist(), (high + above).tolist(), strict=True))
        return _Usual(total.examples, mean, low, high, inherited, quiet)

    def _words(self, subject: _Subject, at: int, now: float, then: float) -> str:
        measure, names = subject
        change = f"{now:.1%} of the time, against {then:.1%}"
        if measure == "classes":
            return f'{names[0]} says "{self._class_names[at]}" {change}'
        if measure == "scores":
            return f"{names[0]} scores below {BIN_EDGES[at]:.2f} {change}"
        return f"{names[0]} and {names[1]} disagree {change}"


def _tallies(
    classifiers: Sequence[str], cells: Cells, counts: Ints | Floats, classes: int
) -> Iterator[tuple[_Subject, list[float], float]]:
    """For each subject that occurs, the counts behind its shares, and what they are out of."""
    weights = counts.astype(np.float64)
    if len(classifiers) > _MOST_WATCHED:
        busiest = np.argsort(-(weights @ has_output(cells)), kind="stable")[:_MOST_WATCHED]
        classifiers, cells = [classifiers[j] for j in sorted(busiest)], cells[:, np.sort(busiest)]
    for name, column in zip(classifiers, cells.T, strict=True):
        by_cell = sums_by(column, weights, (classes + 1) * CELLS_PER_CLASS)[CELLS_PER_CLASS:]
        by_cell = by_cell.reshape(-1, CELLS_PER_CLASS)
        if examples := sum(given := by_cell.sum(axis=1).tolist()):
            yield ("classes", (name,)), given, examples
        *below, scored = accumulate(by_cell.sum(axis=0).tolist()[1 : len(BIN_EDGES) + 2])
        if scored:
            yield ("scores", (name,)), below, scored
    said = cells.T // CELLS_PER_CLASS  # 0 is no output
    for (first, own), (second, other) in combinations(zip(classifiers, said, strict=True), 2):
        both = weights * np.logical_and(own, other)
        if examples := float(both.sum()):
            yield ("disagreement", (first, second)), [float(both @ (own != other))], examples


def _z_score(now: Floats, examples: float, then: Floats, earlier: float) -> Floats:
    """The |z| of two shares by their likelihood ratio, with half an example conceded."""
    now = now + np.clip(then - now, -0.5 / examples, 0.5 / examples)
    pooled = (now * examples + then * earlier) / (examples + earlier)
    deviance = sum(
        2 * count * (rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled))
        for share, count in ((now, examples), (then, earlier))
    )
    z: Floats = np.sqrt(np.maximum(deviance, 0))
    return z


def _merged(alike: Sequence[Shares]) -> Shares:
    return Shares(
        alike[0].measure,
        alike[0].classifiers,
        sum(shares.examples for shares in alike),
        list(map(sum, zip(*(shares.hits for shares in alike), strict=True))),
        list(map(min, zip(*(shares.low for shares in alike), strict=True))),
        list(map(max, zip(*(shares.high for shares in alike), strict=True))),
    )
