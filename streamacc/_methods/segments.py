"""Shares out a domain's table of classes by outputs among the segments of a field.

The domain's posterior gives a joint distribution P(x, y) of patterns and classes. A segment is
taken to follow the same one, tilted:

    P_s(x, y) ∝ P(x, y) · exp(θ_s · f(x, y))

The features f say which class it is, which classifiers answered, and which of them are wrong. So
a segment may have its own prevalence and its own error rates, and it keeps whatever the method
knows of scores and of dependence. Each θ_s has a heavy-tailed prior around 0, so that a small
segment borrows from the domain, and is fitted to the segment's counts by Fisher scoring. The
segments are then raked, so that on every pattern they add up to the domain.

A posterior that rests on true labels knows of mistakes that all the classifiers make together.
Outputs cannot show more or fewer of those, nor correct its prevalence. So there, f leaves alone
what it believes of unanimous patterns, and the class is replaced by its mean on the pattern.

A tilt needs three classifiers to be told from its mirror image. Among many, the others outweigh
any one that the domain trusts too much. In both cases θ stays 0, and agreement tells a segment
from the domain only by the patterns that it holds.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from streamacc._methods.checks import SOURCES_NEEDED
from streamacc._methods.posterior import Labeller
from streamacc._summaries.cells import ABSENT, NO_OUTPUT, Cells, Floats, Ints, without_bins
from streamacc._summaries.rows import spans
from streamacc._summaries.segments import MOST_BINNED, SegmentKey, by_field
from streamacc._summaries.table import Table, aligned

# The scales of the prior, in log odds, and its degrees of freedom as a t distribution.
_PREVALENCE, _COVERAGE, _ERROR, _ERROR_BY_CLASS = 1.0, 3.0, 0.35, 0.15
_FREEDOM = 2
_MOST_TERMS = 3e7  # segments × patterns × features², in one step
_MOST_STEPS = 30
_SETTLED = 5e-3  # a step in θ that ends a segment's fit
_RAKED = 1e-4  # a gap in a share that ends the raking, whose last step is exact
_TINY = 1e-12


class Split:
    """A table cut by one field. Its rows are those of all the segments' tables, end to end."""

    def __init__(self, whole: Table, segments: Mapping[SegmentKey, Table]) -> None:
        self.whole, names = whole, whole.classifiers
        self.binned = not whole.unbinned and whole.scorers <= MOST_BINNED
        sizes = list(map(len, segments.values()))
        self._rows = spans(sizes)
        self.owner = np.repeat(np.arange(len(sizes)), sizes)
        self.counts = np.concatenate([table.counts for table in segments.values()])
        cells = [aligned(t.classifiers, t.cells, names, ABSENT) for t in segments.values()]
        self._cells = self.coarse(np.concatenate(cells))
        self.tables = {
            key: Table(names, self._cells[rows], table.counts)
            for (key, table), rows in zip(segments.items(), self._rows, strict=True)
        }
        self.patterns = Table.of(names, np.concatenate([self.coarse(whole.cells), self._cells]))
        self.pattern = self.patterns.rows_of(self._cells)  # of each row
        self.pattern_of_whole = self.patterns.rows_of(self.coarse(whole.cells))

    @classmethod
    def each(cls, whole: Table, segments: Mapping[SegmentKey, Table]) -> "list[Split]":
        return [cls(whole, parts) for parts in by_field(segments).values()]

    def coarse(self, cells: Cells) -> Cells:
        """As segments count them. They are too small to show if a silent one was deployed."""
        cells = np.maximum(cells, NO_OUTPUT)
        return cells if self.binned else without_bins(cells)

    def parts(self, rows: Floats) -> Iterator[tuple[SegmentKey, Table, Floats]]:
        cut = (rows[own] for own in self._rows)
        return zip(self.tables, self.tables.values(), cut, strict=True)

    def rows_of(self, owner: Ints, cells: Cells) -> Ints:
        """A row of that segment with those outputs, for each example; -1 if there is none."""
        codes = self.owner * len(self.patterns) + self.pattern
        order, pattern = np.argsort(codes), self.patterns.rows_of(self.coarse(cells))
        wanted = np.where(pattern < 0, -1, owner * len(self.patterns) + pattern)
        rows = order.take(np.searchsorted(codes, wanted, sorter=order), mode="clip")
        return np.where(codes[rows] == wanted, rows, -1)

    def totals(self, truths: Floats, pattern: Ints) -> Floats:
        """By coarse pattern."""
        return summed(truths, pattern, len(self.patterns))

    def means(self, of_whole: Floats) -> Floats:
        """For each row, the mean over the whole's examples that have its coarse pattern."""
        counts = self.whole.counts[:, None].astype(np.float64)
        sizes = self.totals(counts, self.pattern_of_whole)
        means: Floats = self.totals(of_whole * counts, self.pattern_of_whole) / sizes.clip(1)
        return means[self.pattern]

    def tilted(self, posterior: Floats, anchored: bool) -> Floats:
        """Each row's posterior, by the whole's and by how its segment's classifiers agree."""
        names, coarse = self.whole.classifiers, self.coarse(self.whole.cells)
        shared = Labeller.pooled(self.whole, posterior, coarse).posterior(names, self._cells)
        hard = Table.of(names, without_bins(self._cells), self.counts)
        if not _worth_tilting(hard, len(self.tables), posterior.shape[1]):
            return shared
        rows = hard.rows_of(without_bins(self._cells))
        joint = summed(shared * self.counts[:, None], rows, len(hard))
        held = np.zeros((len(self.tables), len(hard)))
        np.add.at(held, (self.owner, rows), self.counts)
        own = shared * _tilts(*_features(hard, joint, anchored), joint, held)[self.owner, rows]
        totals = self.totals(shared * self.counts[:, None], self.pattern)
        return raked(own / own.sum(axis=1, keepdims=True), self.counts, self.pattern, totals)


def summed(rows: Floats, group: Ints, groups: int) -> Floats:
    width = rows.shape[1]
    slots = (group[:, None] * width + np.arange(width)).ravel()
    return np.bincount(slots, rows.ravel(), groups * width).reshape(-1, width).astype(np.float64)


def raked(posterior: Floats, counts: Ints | Floats, group: Ints, totals: Floats) -> Floats:
    """The nearest posterior under which each group's examples have the classes of its `totals`.

    This is iterative proportional fitting. What it leaves over is taken from the rows that have too
    much and dealt to all, as in Altschuler, Weed and Rigollet (NeurIPS 2017).
    """
    weight, groups = counts[:, None].astype(np.float64), len(totals)
    size, whole = summed(weight, group, groups), totals.sum(axis=1, keepdims=True)
    free = (size <= _TINY) | (whole <= _TINY)
    wanted = totals * size / np.maximum(whole, _TINY)
    for step in range(_MOST_STEPS + 1):
        have = summed(posterior * weight, group, groups)
        ratio = np.where(free | (have <= 0), 1, wanted / np.maximum(have, _TINY**4))
        if step == _MOST_STEPS or (have * np.abs(ratio - 1) <= _RAKED * size).all():
            break
        posterior = posterior * np.maximum(ratio, _TINY)[group]
        posterior /= posterior.sum(axis=1, keepdims=True)
    posterior = posterior * np.minimum(ratio, 1)[group]
    lacking = (wanted - summed(posterior * weight, group, groups)).clip(0)
    lacking = lacking / np.maximum(lacking.sum(axis=1, keepdims=True), _TINY**4)
    posterior += (1 - posterior.sum(axis=1, keepdims=True)).clip(0) * lacking[group]
    normalised: Floats = posterior / posterior.sum(axis=1, keepdims=True)
    return normalised


def _worth_tilting(hard: Table, segments: int, classes: int) -> bool:
    width = len(hard.classifiers)
    features = classes + width * (classes + 2)
    return width >= SOURCES_NEEDED and segments * len(hard) * features**2 <= _MOST_TERMS


def _tilts(features: Floats, spread: Floats, joint: Floats, held: Floats) -> Floats:
    """exp(θ_s · f), up to a factor: segments × patterns × classes. `held` are their counts."""
    flat, diagonal = features.reshape(-1, len(spread)).T, np.arange(len(spread))
    tilts = np.empty((len(held), *joint.shape))
    moving, theta = np.arange(len(held)), np.zeros((len(held), len(spread)))
    for _ in range(_MOST_STEPS):
        exponent, counts = theta @ flat, held[moving]
        own = np.exp(exponent - exponent.max(axis=1, keepdims=True)).reshape(-1, *joint.shape)
        tilts[moving], tilted = own, own * (joint + _TINY)
        share = tilted @ np.ones(joint.shape[1])
        given = ((tilted / share[..., None]).swapaxes(0, 1) @ features).swapaxes(0, 1)  # E[f | x]
        share /= share.sum(axis=1, keepdims=True)
        given = given - share[:, None] @ given
        precision = (_FREEDOM + 1) / (_FREEDOM * spread**2 + theta**2)
        score = (counts[:, None] @ given)[:, 0] - precision * theta
        information = given.mT @ (given * (counts.sum(axis=1, keepdims=True) * share)[..., None])
        information[:, diagonal, diagonal] += precision
        step = np.linalg.solve(information, score[..., None])[..., 0]
        longest = np.abs(step).max(axis=1)
        going = longest >= _SETTLED
        moving, theta = moving[going], (theta + step / np.maximum(longest, 1)[:, None])[going]
        if not len(moving):
            break
    return tilts


def _features(hard: Table, joint: Floats, anchored: bool) -> tuple[Floats, Floats]:
    """Patterns × classes × features, and each feature's prior spread."""
    patterns, classes = joint.shape
    labels = hard.labels[:, None, :]
    is_class = np.broadcast_to(np.eye(classes), (patterns, classes, classes))
    answered = np.broadcast_to(labels >= 0, (patterns, classes, labels.shape[2]))
    wrong = answered & (labels != np.arange(classes)[:, None])
    prevalence = is_class
    if anchored:
        split = (answered & (labels != labels.max(axis=2, keepdims=True))).any(2, keepdims=True)
        believed = np.broadcast_to((joint / hard.counts[:, None])[:, None], is_class.shape)
        wrong, prevalence = wrong & split, np.concatenate([believed, split], axis=2)
    wrong_by_class = (wrong[..., None] * is_class[:, :, None]).reshape(patterns, classes, -1)
    kinds = [prevalence, answered[..., ~answered.all(axis=(0, 1))], wrong, wrong_by_class]
    spread = _PREVALENCE, _COVERAGE, _ERROR, _ERROR_BY_CLASS
    return np.concatenate(kinds, axis=2), np.repeat(spread, [kind.shape[2] for kind in kinds])
