"""Compares a window's outputs with the reference's, which takes no labels."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from streamacc._summaries.agreement import PairCounts
from streamacc._summaries.cells import CELLS_PER_CLASS, Bools, Floats, Ints
from streamacc._summaries.reference import Reference
from streamacc._summaries.table import Table

_SURE = 3.5  # standard errors
_RELATED = 0.1  # a kappa below which a pair has no agreement to lose
_CHANGED = 0.04  # of a classifier's kappas with the others
_ALONE = 3.0  # times the change among the others
_UNLIKE = 0.01  # a squared Hellinger distance: from 50% to 64%, or from 2% to none


@dataclass(frozen=True, eq=False)
class Profile:
    """How some classifiers answer, each alone and in pairs."""

    cells: Floats  # classifiers × classes × bins
    pairs: PairCounts

    @classmethod
    def of(cls, table: Table, pairs: PairCounts, classes: int) -> "Profile":
        size = (classes + 1) * CELLS_PER_CLASS
        cells = np.array(
            [np.bincount(column, table.counts, size) for column in table.cells.T], np.float64
        )
        return cls(cells[:, CELLS_PER_CLASS:].reshape(len(cells), classes, -1), pairs)

    def among(self, columns: Ints) -> "Profile":
        if len(columns) == len(self.cells):
            return self
        pairs = np.ix_(columns, columns)
        return Profile(
            self.cells[columns], PairCounts(self.pairs.overlap[pairs], self.pairs.agreed[pairs])
        )

    @property
    def scored(self) -> Bools:
        scored: Bools = self.cells[:, :, 1:].sum(axis=(1, 2)) > 0
        return scored

    def kappas(self) -> tuple[Floats, Floats]:
        """Each pair's agreement beyond chance, and its variance."""
        given = self.cells.sum(axis=2)
        shares = given / np.maximum(given.sum(axis=1, keepdims=True), 1)
        by_chance = np.maximum(1 - shares @ shares.T, 1e-9)
        overlap = self.pairs.overlap + 1e-9
        apart = 1 - self.pairs.agreed / overlap
        return 1 - apart / by_chance, (apart * (1 - apart) + 1 / overlap) / overlap / by_chance**2


_profiles: WeakKeyDictionary[Reference, Profile] = WeakKeyDictionary()


def profile_of(reference: Reference) -> Profile:
    if reference not in _profiles:
        classes = reference.truths.shape[1]
        _profiles[reference] = Profile.of(reference.table, reference.pairs, classes)
    return _profiles[reference]


def changed(before: Profile, now: Profile) -> Bools:
    """Those whose agreement with the others has moved, while most agree as they did."""
    count = len(now.cells)
    kept = np.ones(count, np.bool_)
    if count < 3:
        return _one_of_two(before, now) if count == 2 else ~kept
    (was, old_variance), (is_now, new_variance) = before.kappas(), now.kappas()
    met = (before.pairs.overlap > 0) & (now.pairs.overlap > 0) & ~np.eye(count, dtype=np.bool_)
    related = met & (was > _RELATED)
    moves, variances = related * (is_now - was), related * (old_variance + new_variance)

    def change() -> Floats:
        """Each one's move against those kept, as a share of what was; 0 if it may be noise."""
        move, pairs = np.abs(moves @ kept), related @ kept.astype(np.int64)
        clear = (move**2 > _SURE**2 * pairs * (variances @ kept)) & (pairs >= 2)
        share: Floats = clear * move / np.maximum((related * was) @ kept, _RELATED)
        return share

    while kept.sum() > count // 2 + 1 and (shares := change() * kept).max() > _CHANGED:
        kept[shares.argmax()] = False
    if kept.all():
        return ~kept
    rest = related & kept & kept[:, None]
    background = np.abs(moves[rest]).sum() / was[rest].sum() if rest.any() else np.inf
    return ~kept & (change() > max(_CHANGED, _ALONE * background))


def _one_of_two(before: Profile, now: Profile) -> Bools:
    """Two that part cannot say which has changed, unless only one's mix of outputs has moved."""
    moved = _distance(*_mixes(before, now))
    parted = _distance(_agreements(before), _agreements(now))[0, 1] > _UNLIKE
    alone: Bools = parted & (moved > _UNLIKE) & (moved > _ALONE**2 * moved[::-1])
    return alone


def unlike(before: Profile, now: Profile) -> Bools:
    """Those whose mix of outputs, or whose agreement with the others, is not the reference's."""
    moved = _distance(*_mixes(before, now)) > _UNLIKE
    if len(moved) > 1:
        parted = _distance(_agreements(before), _agreements(now)) > _UNLIKE
        moved |= parted.sum(axis=1) >= len(moved) / 2
    return moved


def _mixes(before: Profile, now: Profile) -> tuple[Floats, Floats]:
    """Each classifier's counts of cells, with bins only if it has them on both sides."""
    both = np.stack([before.cells, now.cells])
    for column in np.flatnonzero(before.scored != now.scored):
        both[:, column, :, 0] = both[:, column].sum(axis=2)
        both[:, column, :, 1:] = 0
    first, second = both.reshape(2, len(now.cells), -1)
    return first, second


def _agreements(profile: Profile) -> Floats:
    pairs = profile.pairs
    return np.stack([pairs.agreed, pairs.overlap - pairs.agreed], axis=2)


def _distance(first: Floats, second: Floats) -> Floats:
    """The squared Hellinger distance of counts along the last axis, less what chance may give."""
    some, others = first.sum(axis=-1) + 1e-9, second.sum(axis=-1) + 1e-9
    distance = 1 - np.sqrt(first * second).sum(axis=-1) / np.sqrt(some * others)
    # By chance alone it is (1/n + 1/m)/8 times a chi-squared, and up to twice that for rare cells.
    freedom = (first + second > 0).sum(axis=-1) + 1e-3
    noise = (1 / some + 1 / others) / 8 * (2 * freedom + _SURE * np.sqrt(2 * freedom))
    beyond: Floats = np.maximum(distance - noise, 0)
    return beyond
