"""How many of a classifier's outputs at each score are positive, for the metrics of ranking.

Patterns hold scores in only ten bins. Their positives are shared out among the finer steps in the
shape of the reference's curve, and fresh labels then bend that curve. The positives on either side
of the threshold stay as the patterns have them, so these figures agree with precision and recall.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from streamacc._methods.batches import grouped
from streamacc._methods.calibrated import score_curves
from streamacc._methods.calibrated.fresh import Fresh
from streamacc._methods.calibrated.ranking_draws import GROUPS, Scores, drawn
from streamacc._methods.calibrated.score_curves import CELL, CELLS, Curve, Held, Labelled, levelled
from streamacc._methods.confusion import ranking_of_bins
from streamacc._methods.draws import draws_first, intervals
from streamacc._methods.evidence import FEWEST_LABELS
from streamacc._methods.ragged import Ragged
from streamacc._metrics import Confusion, Ranking
from streamacc._summaries.cells import (
    CELLS_PER_CLASS,
    Bools,
    Cells,
    Floats,
    Ints,
    bins_of,
    sums_by,
    without_bins,
)
from streamacc._summaries.scores import BINS, CELL_OF_STEP, STEPS, ByStep, Steps

_REMEMBERED = 100  # labels of the rarer class, after which older ones fade
_WALK = 0.05  # of each term of a curve's shape, for each doubling of the labels' age
_BENT, _MOST_MOVE = 0.22, 2.0  # the same for each logit by which its level has moved, up to so many
_INFORMATION = 0.1  # that one label has of such a term
_FEWEST_OF_A_CLASS = 3  # labels, for a classifier that the reference cannot rank
_EDGE = 1e-9
_HARD_CELL = without_bins(CELL_OF_STEP).astype(np.int64)


class Taught(NamedTuple):
    """The fresh labels of the domain, or of one segment."""

    steps: Steps
    # Of each label: its weight, its count, its chance, what it would be expected to say were its
    # example of today, and the window's examples of each class that it holds.
    amounts: Floats
    lag: float  # how far the curve may have moved since them

    @classmethod
    def each(
        cls, fresh: Fresh, own: Bools, start: float, owner: Ints, slices: int
    ) -> "list[Taught]":
        """`own` are the labels of the window's examples. None fades that is after its `start`."""
        rows = owner.argsort(kind="stable")[np.count_nonzero(owner < 0) :]
        labels, parts = fresh.labels, Ragged.of(owner[rows], slices)
        truth, count, time = labels.truth[rows], labels.count[rows], labels.time[rows]
        rarer = count * (truth == parts.spread(parts.sums(count * (2 * truth - 1)) < 0))
        before, newest = rarer.cumsum() - rarer, parts.spread(parts.starts)
        first_of_its_time = np.arange(len(rows))
        first_of_its_time[1:] *= time[1:] != time[:-1]
        first_of_its_time = np.maximum.accumulate(np.maximum(first_of_its_time, newest))
        newer = (before[first_of_its_time] - before[newest]) * (time <= start)
        weight, known = labels.weight[rows] * np.exp(-newer / _REMEMBERED), count * own[rows]
        said = labels.chance[rows], fresh.as_of_today[rows], known * (1 - truth), known * truth
        steps, amounts = labels.steps.take(rows, axis=0), np.array([weight, count, *said])
        lag = max(stratum.aged.lag for stratum in fresh.strata)
        return [cls(steps[some], amounts[:, some], lag) for some in parts.slices]


class Scored(NamedTuple):
    """What a domain or a segment has to rank by."""

    classifiers: tuple[str, ...]
    outputs: ByStep
    starts: Mapping[str, Curve]
    taught: Taught | None
    has_segments: bool = False  # they start from its curves, and need those at any step


class Ranked(NamedTuple):
    expected: Ranking | None
    intervals: dict[str, Floats]
    curves: Mapping[str, Curve]  # if it has segments


class _Scorer(NamedTuple):
    """One classifier in one slice."""

    at: int
    column: int
    outputs: Floats
    start: Curve | None
    scored: Scored


def ranked(
    slices: Sequence[Scored],
    cells: Cells,
    truths: Floats,
    draws: Confusion | None,
    confidence: float,
) -> list[Ranked]:
    """`truths` are of the patterns, whose `cells` may be coarser than those that were counted."""
    scorers = [
        _Scorer(at, column, each.outputs[name], each.starts.get(name), each)
        for at, each in enumerate(slices)
        for column, name in enumerate(each.classifiers)
        if name in each.outputs
    ]
    if not scorers:
        return [Ranked(None, {}, {})] * len(slices)
    shape = len(slices), cells.shape[2]
    columns = np.arange(shape[0] * shape[1]).reshape(shape)
    slots, positives = columns[:, None] * CELLS + cells, truths[..., 1:].repeat(shape[1], axis=2)
    by_cell = sums_by(slots.ravel(), positives.ravel(), columns.size * CELLS).reshape(*shape, -1)
    binned, curves = bins_of(cells).max(axis=1) > 0, [dict[str, Curve]() for _ in slices]

    sums, centre = np.zeros((3, *shape, BINS)), np.zeros((3, *shape, GROUPS))
    found = np.zeros((*shape, GROUPS, len(draws.hits) if draws else 0))
    for alike in grouped(scorers, lambda s: (s.start and len(s.start.doubt), not s.scored.taught)):
        at, column = np.array([scorer[:2] for scorer in alike]).T
        scores = _shared_out(alike, by_cell[at, column], binned[at, column])
        held = scores.held
        sums[:, at, column] = held.sums(held.bin, scores.sums, BINS)
        if draws:
            sides = draws.hits.transpose(1, 2, 3, 0)[at, column]
            sides[:, 0] = draws.given[at, column, :1] - sides[:, 0]
            centre[:, at, column], found[at, column] = drawn(scores, sides)
        for scorer, rows in zip(alike, held.curves.slices, strict=True):
            if scorer.scored.has_segments and scores.outputs[rows].any():
                curve = Curve(scores.curve.logits[rows], scores.curve.doubt[:, rows])
                curves[scorer.at][scorer.scored.classifiers[scorer.column]] = curve

    ends = {}
    if draws:
        coarse = Ranking(centre[0], draws_first(found))
        ends = intervals(Ranking(*sums[..., ::-1]), coarse, confidence, Ranking(*centre))
    return [
        Ranked(
            ranking, {name: each[place] for name, each in ends.items() if ranking}, curves[place]
        )
        for place, ranking in enumerate(map(ranking_of_bins, sums.swapaxes(0, 1)))
    ]


def _shared_out(scorers: Sequence[_Scorer], by_cell: Floats, binned: Bools) -> Scores:
    """All of them or none have labels, and likewise a curve to start from.

    One is left with no outputs if nothing but its own word would tell how well it ranks.
    """
    every, tried = np.array([scorer.outputs for scorer in scorers]), bool(scorers[0].start)
    taught = [(s.scored.taught, s.column) for s in scorers if s.scored.taught]
    steps = [own.steps[:, column] for own, column in taught] or [np.empty(0, np.uint16)]
    labels = np.arange(len(steps)).repeat(list(map(len, steps))) * STEPS + np.concatenate(steps)
    needed = (every > 0) | [[scorer.scored.has_segments] for scorer in scorers]
    needed.put(labels, True)
    held = Held(needed)
    outputs = every.take(held.places).astype(np.float64)
    amounts = np.concatenate([own.amounts for own, _ in taught] or [np.empty((6, 0))], axis=1)
    known, labelled = _by_step(held, held.places.searchsorted(labels), amounts)
    known *= np.minimum(outputs / np.maximum(known[0] + known[1], _EDGE), 1)
    rest = np.maximum((outputs - known[0] - known[1]).round(9), 0)

    sides = by_cell.reshape(len(scorers), -1, CELLS_PER_CLASS)[:, 1:].sum(axis=2)
    each = zip(scorers, sides, strict=True)
    start = held.of([s.start or score_curves.tilted(s.outputs, own) for s, own in each])
    cell = np.where(binned[held.curve], CELL[held.step], _HARD_CELL[held.step])
    curve = Curve(levelled(held, start.logits, outputs, cell, by_cell), start.doubt)
    if taught:
        prior = score_curves.TRIED if tried else score_curves.TILTED
        stray = _WALK**2 * np.array([own.lag for own, _ in taught])
        if tried:
            stray += _unsettled(held.curves, curve.logits - start.logits, outputs, outputs - rest)
        bent = score_curves.fitted(held, curve.logits, outputs, labelled, prior, 2, stray)
        curve = Curve(bent.logits, np.concatenate([bent.doubt, curve.doubt]))
    left = sides - held.sums(held.side, [known[1]], 2)[0]
    logits = levelled(held, curve.logits, rest, held.side, left)
    kept = 1 if tried else held.curves.spread(_telling(held.curves, labelled, rest))
    return Scores(held, outputs * kept, known[1] * kept, rest * kept, expit(logits), curve)


def _by_step(held: Held, rows: Ints, amounts: Floats) -> tuple[Floats, Labelled]:
    """The outputs known to be of each class, and the labels. `rows` are those of the labels.

    Each side of the threshold is weighed by itself, since it has a level of its own.
    """
    weight, count, chance, today, *known = amounts
    each, side = weight * (held.step[rows] > 0), 2 * held.curve[rows] + held.side[rows]
    weight = each * count
    weight *= (sums_by(side, weight) / np.maximum(sums_by(side, weight * each), _EDGE))[side]
    sums = [sums_by(rows, of, len(held.step)) for of in (*known, weight * chance, weight * today)]
    return np.array(sums[:2]), Labelled(*sums[2:])


def _unsettled(curves: Ragged, moves: Floats, outputs: Floats, known: Floats) -> Floats:
    """A curve whose level has moved may have bent as well, which only the window's labels show."""
    moved, size, labels = curves.sums(np.array([outputs * moves**2, outputs, known]))
    variance = _BENT**2 * np.minimum(moved / size, _MOST_MOVE**2)
    unsettled: Floats = variance / (1 + _INFORMATION * labels * variance)
    return unsettled


def _telling(curves: Ragged, labels: Labelled, rest: Floats) -> Bools:
    examples, positives, unlabelled = curves.sums(np.array([*labels, rest]))
    rarer = np.minimum(positives, examples - positives)
    telling: Bools = (examples >= FEWEST_LABELS) & (rarer >= _FEWEST_OF_A_CLASS) | (unlabelled == 0)
    return telling
