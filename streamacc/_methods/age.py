"""How old true labels are, and for how long the world has gone unseen by them.

Labels show how things stood when their examples came. However many there are, and however still
they show the world to have been, it may have moved since. We take that move for a random walk in
the logarithm of time, so a figure's variance grows by as much with each doubling of the age.
"""

import math

import numpy as np

from streamacc._methods.contract import Problem
from streamacc._methods.posterior import chance_wrong
from streamacc._summaries.cells import Bools, Cells, Floats, Ints, labels_of
from streamacc._summaries.segments import SegmentKey, by_field, owners
from streamacc._summaries.table import Table

_NEWEST = 10  # labels, whose median age is given
_ENOUGH = 20  # labels a window, past which more of them are no fresher
_LULL = 0.5  # of their usual rate: as few may come by chance, or at night
_STEP = 0.125  # in doublings


def label_ages(problem: Problem) -> dict[SegmentKey | None, int]:
    """In seconds: of the domain's labels, under None, and of each segment that has its own."""
    labels, evidence = problem.labels, problem.evidence
    if labels is None or math.isinf(evidence.duration):  # a whole file has no time
        return {}
    seconds, flagged = evidence.ages(labels) * evidence.duration, _flagged(labels.cells)
    ages: dict[SegmentKey | None, int] = {None: _age(seconds, flagged, problem.table)}
    for tables in by_field(problem.segments).values():
        owner = owners(tables, labels.segments, len(labels))
        for at, (key, table) in enumerate(tables.items()):
            if (own := owner == at).any():
                ages[key] = _age(seconds[own], flagged[own], table)
    return ages


def _age(seconds: Floats, flagged: Bools, table: Table) -> int:
    """Flagged examples are often labelled sooner, so it goes by the kind that is commoner."""
    typical = flagged == (2 * (table.counts @ _flagged(table.cells)) > table.examples)
    return round(float(np.median((seconds[typical] if typical.any() else seconds)[:_NEWEST])))


def _flagged(cells: Cells) -> Bools:
    flagged: Bools = (labels_of(cells) == 1).any(axis=1)
    return flagged


def unseen(ages: Floats, among: Bools | Ints | slice = slice(None)) -> float:
    """Doublings of age for which some of the labels are lacking. Ages are in windows, ascending.

    Each age counts by how far the labels up to it fall short of a steady flow. So a few fresh
    labels beside many old ones shorten it only a little.
    """
    if not len(own := ages[among]):
        return 0.0
    rate = min(len(own) / (1 + ages[-1] - ages[0]), _ENOUGH)
    own = np.maximum(own - 1 / rate, ages[0])  # a steady flow has its waits too
    steps = np.exp2(np.arange(_STEP / 2, np.log2(1 + ages[-1]), _STEP)) - 1
    steps = np.maximum(steps, np.sqrt(steps))  # within a window, only that share is unseen
    flow = np.searchsorted(own, steps) / (_LULL * rate * steps)
    return _STEP * round(float((1 - flow).clip(0).sum()))


def shared_mistakes(outputs: Ints, posterior: Floats, counts: Floats) -> Floats:
    """How new mistakes that all classifiers share would move each class: 1 × classes × patterns.

    Where other classifiers make a mistake certain, a drift in the logits moves nothing. So as many
    new ones as the best classifier has of those are spread evenly.
    """
    answered = counts @ (outputs >= 0)
    errors = counts @ chance_wrong(outputs, posterior) / np.maximum(answered, 1)
    doubted = counts @ (1 - posterior.max(axis=1)) / max(counts.sum(), 1)
    share = max(0, errors[answered >= answered.max() / 2].min() - doubted)
    others = posterior.T + 1e-12
    others[posterior.argmax(axis=1), np.arange(len(counts))] = 0
    slopes: Floats = share * counts * (others / others.sum(axis=0) - posterior.T)
    return slopes[None]
