"""Which examples to label: chances that favour doubtful examples, and a draw that honours them."""

import math
from collections.abc import Mapping

import numpy as np

from streamacc._labels.comparing.plan import split
from streamacc._labels.rates import ratio
from streamacc._labels.sample import groups_of
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.segments import SegmentKey, Tags, by_field, owners
from streamacc._summaries.table import Table
from streamacc._units import HOUR
from streamacc._wire.monitors import Pace

# Spread evenly whatever the model believes, since its confident mistakes are what we look for.
_EVEN_SHARE = 0.65
_AIMED_EVEN_SHARE = 0.5  # where the rest go to the domain's own metric
# With a champion, this share is set aside for the examples on which a challenger contradicts it.
DISAGREEMENT_SHARE = 0.6
_SEGMENTS_SHARE = 0.25  # is shared evenly among a field's segments, however small
_CLASSES_SHARE = 0.25  # likewise among the classes that a champion gives uncontested
_SIDES_SHARE = 0.9  # likewise among arms, or a champion and the challengers that it never meets
_AT_ONCE = 2**20


def interest(
    uncertainty: Floats, labels: Ints, counts: Floats, champion: int | None, aimed: bool
) -> Floats:
    """How much each row's label is worth, as a multiple of the average example's."""
    worth, even = np.ones(len(counts)), _AIMED_EVEN_SHARE if aimed else _EVEN_SHARE
    examples = counts.sum()
    if (in_all := counts @ uncertainty) > 0:
        worth = even + (1 - even) * uncertainty * examples / in_all
    if champion is None:
        return worth
    answered, (_, positive, other) = labels >= 0, groups_of(labels, [champion])[0]
    if (apart := split(answered, counts, champion)).any():
        sides = answered[:, [champion, *np.flatnonzero(apart)]]
        worth = worth * (1 - _SIDES_SHARE + sides @ _lifts(counts @ sides, examples))
    contested = np.sqrt((positive | other)[~apart].sum(axis=0))
    if not counts @ contested > 0:
        return worth
    # So few requests are left for the rest that a rare class, on which all agree, would get none.
    agreed = answered[:, champion] & (contested == 0)
    worth[agreed] *= _by_class(labels[agreed, champion], counts[agreed])
    focus: Floats = contested * examples / (counts @ contested)
    return worth + DISAGREEMENT_SHARE * (focus - worth)


def spread(
    tags: Mapping[str, Tags],
    examples: int,
    segments: Mapping[SegmentKey, Table],
    baselines: Mapping[str, SegmentKey],
) -> Floats:
    """A factor for each example's interest, under which small segments get requests too."""
    evenly, compared = [], []
    for field, tables in by_field(segments).items():
        sizes = np.array([table.examples for table in tables.values()])
        baseline = baselines.get(field)
        rivals = [key for key in tables if key.value and key != baseline]
        if baseline and baseline in tables and rivals:
            arms = [baseline, *rivals]
            lifts = _lifts(np.array([tables[arm].examples for arm in arms]), sizes.sum())
            compared.append(1 - _SIDES_SHARE + np.append(lifts, 0)[owners(arms, tags, examples)])
        else:
            each = np.append(sizes.mean() / sizes, 1)[owners(tables, tags, examples)]
            evenly.append(1 + _SEGMENTS_SHARE * (each - 1))
    factor: Floats = np.mean(evenly, axis=0) if evenly else np.ones(examples)
    return factor * np.mean(compared, axis=0) if compared else factor


def _by_class(said: Ints, counts: Floats) -> Floats:
    """A factor for each row, under which the rare classes get requests too."""
    sizes = np.bincount(said, counts).astype(np.float64)
    even = ratio(sizes.sum() / max(1, np.count_nonzero(sizes)), sizes)
    factor: Floats = 1 + _CLASSES_SHARE * (even[said] - 1)
    return factor


def _lifts(sizes: Floats, examples: float) -> Floats:
    """For each side's examples. The first side is compared with k others, so it gets √k parts."""
    parts = np.append(np.sqrt(len(sizes) - 1), np.ones(len(sizes) - 1))
    lifts: Floats = _SIDES_SHARE * parts / parts.sum() * examples / sizes
    return lifts


def chances(worth: Floats, counts: Floats, budget: float | Floats) -> Floats:
    """Chances in proportion to `worth`, but at most 1, under which `budget` examples are drawn.

    A column of budgets gives a row for each.
    """
    order = (-worth).argsort()
    certain = counts[order].cumsum() - counts[order]
    rest = (counts * worth)[order[::-1]].cumsum()[::-1]
    # Each guess at how many rows are certain gives a scale; wrong guesses give smaller ones.
    scale = ratio(budget - certain, rest).max(axis=-1, keepdims=True, initial=0)
    return np.where(budget >= counts.sum(), 1, np.minimum(1, scale * worth))


def draw(chance: Floats, ranks: Ints, rows: Ints, rng: np.random.Generator) -> Ints:
    """Systematic sampling: each example is drawn with its row's chance, and each stretch of `ranks`
    gets its due share. `rows` has each example's row, or -1; it may be very long.
    """
    by_rank = ranks.argsort()
    chance, counts = chance[by_rank], np.bincount(rows + 1, minlength=len(ranks) + 1)[1:][by_rank]
    keys = np.append(ranks, np.inf)[rows]
    for start in range(0, len(rows), _AT_ONCE):
        counted = rows[start : start + _AT_ONCE] >= 0
        keys[start : start + _AT_ONCE][counted] += rng.random(np.count_nonzero(counted))
    ends, offset = (chance * counts).cumsum(), rng.random()
    marks = np.arange(1, int(ends[-1] + offset) + 1) - offset
    row = ends[:-1].searchsorted(marks)
    from_last = ((ends[row] - marks) // chance[row]).astype(np.int64)
    return np.unique(keys.argsort()[counts.cumsum()[row] - 1 - from_last])


def ranks(labels: Ints, worth: Floats, spread: Floats) -> Ints:
    """Puts similar rows side by side: by their segments, their mean output, and their worth."""
    answered = labels >= 0
    leaning = (labels * answered).sum(axis=1) / np.maximum(answered.sum(axis=1), 1)
    return np.lexsort((worth, leaning, spread)).argsort()


def allow(pace: Pace, end: float, pane_seconds: float, budget: float, most: int) -> float:
    """Move on to `end`, and give the mean number of requests that its pane may make.

    Unused budget keeps for an hour, so that traffic which comes in bursts gets its share.
    """
    earned = pace.credit + budget * (end - pace.drawn_until) / HOUR
    earned = min(earned, budget * max(pane_seconds, HOUR) / HOUR)
    allowance = min(earned, most)
    pace.drawn_until, pace.credit = end, earned - allowance
    return allowance


def rounded(pace: Pace, allowance: float, luck: float) -> int:
    """Round up or down without bias, keeping the running total within 1 of the allowances'.

    This is Chromy's sequential rounding. Plain carrying would ask at the same minute of every
    hour, and might never meet an hourly job. `luck` is uniform between 0 and 1.
    """
    before, was_ahead = pace.fraction, pace.ahead
    whole = math.floor(before + allowance)
    pace.fraction = before + allowance - whole
    if pace.fraction >= before:
        pace.ahead = was_ahead or luck * (1 - before) < pace.fraction - before
    else:
        pace.ahead = was_ahead and luck * before < pace.fraction
    return whole + pace.ahead - was_ahead
