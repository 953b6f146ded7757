"""How old true labels are, and for how long the world has gone unseen by them.

Labels show how things stood when their examples came. However many there are, and however still
they show the world to have been, it may have moved since. We take that move for a random walk in
the logarithm of time, so a figure's variance grows by as much with each doubling of the age.
"""

import math
from statistics import median
from typing import NamedTuple

import numpy as np

from streamacc._methods.contract import Problem
from streamacc._methods.evidence import FLAGGED_BY_OTHERS, REVIEWED, STRATA, UNFLAGGED, TrueLabels
from streamacc._methods.posterior import chance_wrong
from streamacc._methods.ragged import Ragged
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
    dated = np.ones(len(labels), bool)
    for stratum in np.unique(strata) if labels.has_silences else ():
        dated[strata == stratum] = have_come(labels[strata == stratum])
    seconds, strata = seconds[dated], strata[dated]
    found: dict[SegmentKey | None, Ages] = {None: _ages(seconds, strata, 1)[0]}
    for tables in by_field(problem.segments).values():
        owner = owners(tables, labels.segments, len(labels))[dated]
        found |= zip(tables, _ages(seconds, owner * STRATA + strata, len(tables)), strict=True)
    return found


def _ages(seconds: Floats, group: Ints, parts: int) -> list[Ages]:
    """`seconds` ascend. A label's group is its part and its stratum, and below 0 if it has none."""
    newest: list[list[float]] = [[] for _ in range(parts * STRATA)]
    order = group.argsort(kind="stable")
    group, seconds = group[order], seconds[order]
    kept = (group >= 0) & (np.arange(len(group)) - group.searchsorted(group) < _NEWEST)
    for at, age in zip(group[kept].tolist(), seconds[kept].tolist(), strict=True):
        newest[at].append(age)
    ages = [round(median(each)) if each else None for each in newest]
    each = (ages[stratum::STRATA] for stratum in (UNFLAGGED, FLAGGED_BY_OTHERS, REVIEWED))
    return [
        Ages(by_others if unflagged is None else unflagged, reviewed)
        for unflagged, by_others, reviewed in zip(*each, strict=True)
    ]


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


def unseen(ages: Floats, among: Bools | bool = True) -> float:
    return float(unseen_by_part(ages, np.zeros(len(ages), np.int64) + among - 1, 1)[0])


def unseen_by_part(ages: Floats, owner: Ints, parts: int) -> Floats:
    """Doublings of age for which each part lacks labels. Ages are in windows, ascending.

    Each age counts by how far the labels up to it fall short of a steady flow. So a few fresh
    labels beside many old ones shorten it only a little.
    """
    if not len(ages):
        return np.zeros(parts)
    youngest, oldest = float(ages[0]), float(ages[-1])
    ages, owner = ages[owner >= 0], owner[owner >= 0]
    labels = np.bincount(owner, minlength=parts)
    rate = np.minimum(np.maximum(labels, 1) / (1 + oldest - youngest), _ENOUGH)
    ages = np.maximum(ages - 1 / rate[owner], youngest)  # a steady flow has its waits too
    steps = np.exp2(np.arange(_STEP / 2, math.log2(1 + oldest), _STEP)) - 1
    steps = np.maximum(steps, np.sqrt(steps))  # within a window, only that share is unseen
    slots = owner * (len(steps) + 1) + steps.searchsorted(ages, "right")
    younger = np.bincount(slots, minlength=parts * (len(steps) + 1)).reshape(parts, -1)
    flow = younger[:, :-1].cumsum(axis=1) / (_LULL * rate[:, None] * steps)
    lacking: Floats = _STEP * np.rint(np.maximum(1 - flow, 0).sum(axis=1)) * (labels > 0)
    return lacking


def shared_mistakes(outputs: Ints, chances: Floats, counts: Floats, parts: Ragged) -> Floats:
    """How new mistakes that all classifiers share would move each class: classes × patterns.

    Where other classifiers make a mistake certain, a drift in the logits moves nothing. So as many
    new ones as each part's best classifier has of those are spread evenly.
    """
    answered = parts.sums(counts * (outputs.T >= 0))
    errors = parts.sums(counts * chance_wrong(outputs, chances.T).T) / np.maximum(answered, 1)
    doubted = parts.sums(counts * (1 - chances.max(axis=0))) / np.maximum(parts.sums(counts), 1)
    least = np.where(answered >= answered.max(axis=0) / 2, errors, np.inf).min(axis=0)
    others = chances + 1e-12
    others[chances.argmax(axis=0), np.arange(len(counts))] = 0
    share = parts.spread(np.maximum(least - doubted, 0))
    slopes: Floats = share * counts * (others / others.sum(axis=0) - chances)
    return slopes
