"""Compares windows' outputs with their references', which takes no labels.

Arrays are stacks, with a first axis of domains. Each domain's classifiers are compared only
`among` some of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamacc._summaries.agreement import PairCounts
from streamacc._summaries.cells import CELLS_PER_CLASS, Bools, Floats, pairs_among, places, sums_by
from streamacc._summaries.reference import Reference, once_per_reference
from streamacc._summaries.table import Table

_SURE = 3.5  # standard errors
_RELATED = 0.1  # a kappa below which a pair has no agreement to lose
_CHANGED = 0.04  # of a classifier's kappas with the others
_ALONE = 3.0  # times the change among the others
_UNLIKE = 0.01  # a squared Hellinger distance: from 50% to 64%, or from 2% to none
_FIRST_BIN = np.arange(CELLS_PER_CLASS) == 0


class Profile(NamedTuple):
    """How some classifiers answer, each alone and in pairs."""

    cells: Floats  # classifiers × classes × bins
    overlap: Floats
    agreed: Floats

    @classmethod
    def of(cls, tables: Sequence[Table], pairs: PairCounts, classes: int) -> "Profile":
        size, width = (classes + 1) * CELLS_PER_CLASS, len(tables[0].classifiers)
        columns = np.arange(len(tables) * width).reshape(len(tables), width)
        slots = columns.repeat(list(map(len, tables)), axis=0) * size
        slots += np.concatenate([table.cells for table in tables])
        counts = np.concatenate([table.counts for table in tables]).repeat(width)
        cells = sums_by(slots.ravel(), counts.astype(np.float64), columns.size * size)
        cells = cells.reshape(*columns.shape, classes + 1, CELLS_PER_CLASS)[:, :, 1:]
        squares = len(tables), width, width
        return cls(cells, pairs.overlap.reshape(squares), pairs.agreed.reshape(squares))

    @classmethod
    def of_references(cls, references: Sequence[tuple[Reference, tuple[str, ...]]]) -> "Profile":
        """Each for the classifiers beside it, which have no outputs if it lacks them."""
        each = [_of_reference(reference, names) for reference, names in references]
        return cls._make(map(np.concatenate, zip(*each, strict=True)))

    @property
    def answered(self) -> Floats:
        return self.overlap.diagonal(0, 1, 2)

    @property
    def scored(self) -> Bools:
        scored: Bools = self.cells[..., 1:].sum(axis=(2, 3)) > 0
        return scored

    def kappas(self) -> tuple[Floats, Floats]:
        """Each pair's agreement beyond chance, and its variance."""
        shares = self.cells.sum(axis=3) / np.maximum(self.answered, 1)[..., None]
        by_chance = np.maximum(1 - shares @ shares.mT, 1e-9)
        overlap = self.overlap + 1e-9
        apart = 1 - self.agreed / overlap
        return 1 - apart / by_chance, (apart * (1 - apart) + 1 / overlap) / overlap / by_chance**2


@once_per_reference
def _of_reference(reference: Reference, wanted: tuple[str, ...]) -> Profile:
    cells, *pairs = Profile.of([reference.table], reference.pairs, reference.classes)
    names = reference.table.classifiers
    cells = np.pad(cells, [(0, 0), (0, 1), (0, 0), (0, 0)])[:, places(names, wanted)]
    return Profile(cells, *(pairs_among(names, each, wanted) for each in pairs))


class Gaps(NamedTuple):
    """How far the windows are from their references."""

    mixes: Floats  # of each classifier's outputs
    parted: Bools  # the pairs that do not agree as they did

    @classmethod
    def of(cls, before: Profile, now: Profile) -> "Gaps":
        """A classifier's bins count only if it has them on both sides."""
        cells, one_sided = np.array([before.cells, now.cells]), before.scored != now.scored
        cells[:, one_sided] = cells[:, one_sided].sum(axis=-1, keepdims=True) * _FIRST_BIN
        pairs = (np.stack([p.agreed, p.overlap - p.agreed], axis=-1) for p in (before, now))
        return cls(_distance(*cells.reshape(*cells.shape[:3], -1)), _distance(*pairs) > _UNLIKE)

    def unlike(self, among: Bools) -> Bools:
        """Those whose mix of outputs, or whose agreement with the others, is not as it was."""
        count, parted = among.sum(axis=1, keepdims=True), (self.parted & among[:, None]).sum(axis=2)
        unlike: Bools = among & ((self.mixes > _UNLIKE) | (count > 1) & (parted >= count / 2))
        return unlike

    def one_of_two(self, among: Bools) -> Bools:
        """Two that part cannot say which has changed, unless only one's mix of outputs has."""
        others = _pairs(among)
        parted, theirs = (
            (self.parted & others).sum(axis=2),
            (self.mixes[:, None] * others).sum(axis=2),
        )
        alone: Bools = (parted > 0) & (self.mixes > np.maximum(_UNLIKE, _ALONE**2 * theirs))
        return alone


def changed(before: Profile, now: Profile, gaps: Gaps, among: Bools) -> Bools:
    """Those whose agreement with the others has moved, while most agree as they did."""
    (was, old_variance), (is_now, new_variance) = before.kappas(), now.kappas()
    related = _pairs(among) & (before.overlap > 0) & (now.overlap > 0) & (was > _RELATED)
    each = related * np.array([is_now - was, old_variance + new_variance, was, related])
    count, kept = among.sum(axis=1), among.copy()
    while True:
        # Each one's move against those kept, as a share of what was; 0 if it may be noise.
        move, variance, whole, pairs = (each @ kept[..., None])[..., 0]
        clear = (move**2 > _SURE**2 * pairs * variance) & (pairs >= 2)
        shares = clear * np.abs(move) / np.maximum(whole, _RELATED)
        worst = (shares * kept).argmax(axis=1)
        leaving = (kept.sum(axis=1) > count // 2 + 1) & ((shares * kept).max(axis=1) > _CHANGED)
        if not leaving.any():
            break
        kept[leaving, worst[leaving]] = False
    moved, whole = (np.abs(each[[0, 2]]) * _pairs(kept)).sum(axis=(2, 3))
    background = np.divide(moved, whole, out=np.full(len(whole), np.inf), where=whole > 0)
    apart = among & ~kept & (shares > np.maximum(_CHANGED, _ALONE * background)[:, None])
    return np.where(count[:, None] == 2, gaps.one_of_two(among), apart)


def _pairs(among: Bools) -> Bools:
    pairs: Bools = among[:, None] & among[..., None] & ~np.eye(among.shape[1], dtype=np.bool_)
    return pairs


def _distance(first: Floats, second: Floats) -> Floats:
    """The squared Hellinger distance of counts along the last axis, less what chance may give."""
    some, others = first.sum(axis=-1) + 1e-9, second.sum(axis=-1) + 1e-9
    distance = 1 - np.sqrt(first * second).sum(axis=-1) / np.sqrt(some * others)
    # By chance alone it is (1/n + 1/m)/8 times a chi-squared, and up to twice that for rare cells.
    freedom = (first + second > 0).sum(axis=-1) + 1e-3
    noise = (1 / some + 1 / others) / 8 * (2 * freedom + _SURE * np.sqrt(2 * freedom))
    beyond: Floats = np.maximum(distance - noise, 0)
    return beyond
