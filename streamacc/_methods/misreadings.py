"""What the counts show to have been misread.

Some outputs are no classes: non-answers, second spellings, and ratings. And the classifiers of a
join may write different ids for the same examples.
"""

from collections.abc import Sequence
from itertools import compress
from operator import itemgetter

import numpy as np

from streamacc._methods.batches import Stack, in_stacks
from streamacc._methods.posterior import votes
from streamacc._results import Notice
from streamacc._summaries.agreement import class_counts
from streamacc._summaries.cells import Bools, Floats, Ints, labels_of
from streamacc._summaries.table import Table

RATINGS = "ratings_as_classes"

_BY_CHANCE = 2.0  # standard errors
_CHANCE, _WEAK = 0.05, 0.5  # shares of the others' kappa, that a stray's may and must be below
_TRACKED = 0.1  # the others' kappa, below which nobody agrees on anything
_TWIN = 0.3  # the kappa between two spellings
_LEAST_OUTPUTS, _LEAST_SHARE = 5, 0.005  # fewer cannot move an estimate
_MOST_NAMED = 3
_NEARER = 0.9  # the mean gap between two ratings that differ, over that between two classes
_SCATTERED = 0.25  # the kappa below which five or more numbers are hardly classes

_SELDOM = 0.25
_FEWEST_OUTPUTS = 20


def stray_classes(windows: Sequence[tuple[Table, Sequence[str]]]) -> list[tuple[Notice, ...]]:
    """Of tables without bins, each with the names of its classes.

    Classifiers agree on a real class far more than by chance, and on a stray one they do not.
    """

    def by_class(window: tuple[Table, Sequence[str]]) -> int:
        return len(window[1]) * (len(window[0]) + len(window[1]))

    return in_stacks(windows, itemgetter(0), lambda window: len(window[1]), _strays, by_class)


def _strays(windows: Sequence[tuple[Table, Sequence[str]]]) -> list[tuple[Notice, ...]]:
    notices: list[tuple[Notice, ...]] = [()] * len(windows)
    if (classes := len(windows[0][1])) < 3:
        return notices
    labels, counts = Stack.of([table for table, _ in windows])
    given = class_counts(labels, counts.astype(np.int64), classes)
    given *= (given > 0).sum(axis=2, keepdims=True) > 1  # rules of one class need not meet
    met = _meetings(np.where(given.any(axis=2, keepdims=True).mT, labels, -1), counts, classes)
    asked = met.sum(axis=2) + 1e-9
    shares = asked / asked.sum(axis=1, keepdims=True)
    kappa = (met / asked[:, :, None] - shares[:, None]) / (1 - shares[:, None] + 1e-9)
    own = kappa.diagonal(0, 1, 2)
    noise = _BY_CHANCE * np.sqrt(2 * np.maximum(met.diagonal(0, 1, 2), asked * shares) + 4) / asked
    others = np.maximum((np.vecdot(shares, own)[:, None] - shares * own) / (1 - shares + 1e-9), 0)
    by_chance = (own - noise < _CHANCE * others) & (own + noise < _WEAK * others)
    apart = (given.mT > 0).astype(np.float64) @ (given > 0) == 0
    twins = np.where(apart & (kappa - noise[:, :, None] > _TWIN), kappa, 0)
    totals = given.sum(axis=1)
    telling = totals >= np.maximum(_LEAST_OUTPUTS, _LEAST_SHARE * totals.sum(axis=1, keepdims=True))
    strays = telling & (twins.any(axis=2) | by_chance & (others > _TRACKED))
    for at in np.flatnonzero(strays.any(axis=1)).tolist():
        notices[at] = (_notice(*windows[at], given[at], strays[at], twins[at]),)
    return notices


def _notice(hard: Table, names: Sequence[str], given: Ints, strays: Bools, twins: Floats) -> Notice:
    named: dict[int, str] = {}
    for stray in sorted(np.flatnonzero(strays).tolist(), key=given.sum(axis=0).__getitem__):
        twin = int(twins[stray].argmax()) if twins[stray].any() else None
        if twin not in named and len(named) < _MOST_NAMED:
            named[stray] = _stray(names[stray], None if twin is None else names[twin])
    givers = tuple(compress(hard.classifiers, given[:, list(named)].sum(axis=1).tolist()))
    return Notice("stray_class", " ".join(named.values()), givers)


def _stray(output: str, twin: str | None) -> str:
    if twin is not None:
        return (
            f'"{output}" is read as a class, but where some give it the others mostly give '
            f'"{twin}". If the two mean the same, list one under `aliases`.'
        )
    return (
        f'"{output}" is read as a class, but classifiers agree on it no more than by chance. If it '
        "means no answer, list it under `abstain`; if it stands for another class, under `aliases`."
    )


def are_ratings(hard: Table, classes: int) -> bool:
    """Whether classes, in their order, are steps of a scale: near misses outnumber far ones."""
    met = _meetings(hard.labels, hard.counts, classes)
    missed = met - np.diag(met.diagonal())
    if classes < 4 or not missed.any():
        return False
    by_chance = np.square(met.sum(axis=1) / met.sum()).sum()
    if classes > 4 and met.trace() / met.sum() - by_chance < _SCATTERED * (1 - by_chance):
        return True
    gaps = np.abs(np.arange(classes)[:, None] - np.arange(classes))
    unordered = np.outer(missed.sum(axis=1), missed.sum(axis=1)) * (gaps > 0)
    disputes = hard.examples * missed.sum() / met.sum()
    nearer = np.average(gaps, weights=missed) / np.average(gaps, weights=unordered)
    return bool(nearer < min(_NEARER, 1 - 1.5 / np.sqrt(disputes)))


def _meetings(labels: Ints, counts: Ints | Floats, classes: int) -> Floats:
    """How often one classifier gave the row's class while another gave the column's."""
    cast = votes(labels, classes)
    weighted = cast * counts[..., None]
    met: Floats = weighted.mT @ cast - weighted.sum(axis=-2, keepdims=True) * np.eye(classes)
    return met


def seldom_meeting(table: Table) -> Notice | None:
    """Each classifier is held to the meetings that it could have had.

    So one that answers everything is not named when the others see only a sample.
    """
    answered = labels_of(table.cells) >= 0
    with_others = answered.sum(axis=1, keepdims=True) > answered
    met = table.counts @ (answered & with_others)
    could = np.minimum(table.counts @ answered, table.counts @ with_others)
    lonely = (could >= _FEWEST_OUTPUTS) & (met < _SELDOM * could)
    if not lonely.any():
        return None
    names = tuple(compress(table.classifiers, lonely))
    alone = int((table.counts @ (answered & ~with_others))[lonely].sum())
    message = (
        f"{alone:,} outputs of {', '.join(names)} met no other classifier's, and each counts as an "
        "example of its own. Check that all classifiers write the same id for an example."
    )
    return Notice("outputs_seldom_meet", message, names)
