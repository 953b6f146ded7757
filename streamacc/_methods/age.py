"""How old true labels are, and for how long the world has gone unseen by them.

Labels show how things stood when their examples came. However many there are, and however still
they show the world to have been, it may have moved since. We take that move for a random walk in
the logarithm of time, so a figure's variance grows by as much with each doubling of the age.
"""

import math
from typing import NamedTuple

import numpy as np

from streamacc._methods.contract import Problem
from streamacc._methods.evidence import FLAGGED_BY_OTHERS, REVIEWED, UNFLAGGED, TrueLabels
from streamacc._methods.posterior import chance_wrong
from streamacc._summaries.cells import Bools, Floats, Ints, labels_of
from streamacc._summaries.segments import SegmentKey, by_field, owners

_NEWEST = 10  # labels, whose median age is given
_ENOUGH = 20  # labels a window, past which more of them are no fresher
_LULL = 0.5  # of their usual rate: as few may come by chance, or at night
_STEP = 0.125  # in doublings


class Ages(NamedTuple):
    """In seconds. Reviews are fresher than other labels, and tell only of what was flagged."""

    labels: int | None = None
    reviews: int | None = None


def label_ages(problem: Problem) -> dict[SegmentKey | None, Ages]:
    """Of the domain's labels, under None, and of each segment's own."""
    labels, evidence = problem.labels, problem.evidence
    if labels is None or math.isinf(evidence.duration):  # a whole file has no time
        return {}
    seconds = evidence.ages(labels) * evidence.duration
    strata = evidence.strata(labels.classifiers, labels_of(labels.cells))
    dated = np.zeros(len(labels), bool)
    for stratum in np.unique(strata):
        dated[strata == stratum] = have_come(labels[strata == stratum])

    def ages(own: Bools) -> Ages:
        unflagged, by_others, reviewed = (
            _age(seconds[own & (strata == each)])
            for each in (UNFLAGGED, FLAGGED_BY_OTHERS, REVIEWED)
        )
        return Ages(by_others if unflagged is None else unflagged, reviewed)

    found: dict[SegmentKey | None, Ages] = {None: ages(dated)}
    for tables in by_field(problem.segments).values():
        owner = owners(tables, labels.segments, len(labels))
        found |= {key: ages(dated & (owner == at)) for at, key in enumerate(tables)}
    return found


def _age(seconds: Floats) -> int | None:
    return round(float(np.median(seconds[:_NEWEST]))) if len(seconds) else None


def have_come(labels: TrueLabels) -> Bools:
    """The rows that labels are as old as. A young example's silence says next to nothing.

    So those are the reports, or if they are few, the examples by whose age most of them have come.
    """
    if not labels.has_silences:
        return np.ones(len(labels), bool)
    reports: Bools = labels.truth == 1
    if labels.count @ reports >= _NEWEST:
        return reports
    ripe: Bools = labels.chance >= labels.chance[labels.time.argmin()] / 2
    return reports | ripe


def unseen(ages: Floats, among: Bools | slice = slice(None)) -> float:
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
