"""Finding the classifiers that share their errors, from pairs alone.

A fit cannot do this, since it takes a few copies for the truth and then sees nothing amiss.
Spearman's identity can. If a and b err independently, then for any two outsiders k and l,
r_ab = r_ak · r_bl / r_kl. What r_ab has beyond that, as a share of the room left below 1, is the
correlation of their errors. From one half up, two like classifiers are each other's nearest
neighbours, so the candidates are the clusters of an average-linkage tree, tightest first.

The same counts also fit the mirror image, in which the cluster is right and all the outsiders err
together. So a cluster that its witnesses do not outnumber must be tighter, the larger it is.
"""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from streamacc._methods.auto.model import TINY
from streamacc._methods.auto.symbols import Alphabet, Correlations
from streamacc._methods.contract import Problem, Refusal
from streamacc._summaries.cells import Floats, Ints

_SHARED = 0.5  # the correlation of errors that makes a group
_TIGHT, _NEAR_COPY = 2 / 3, 0.9  # the least and the most that is asked of a cluster not outnumbered
_SURE = 3.0  # standard errors
_KEPT_SHARED, _KEPT_SURE = 0.1, 2.0  # by how much less a group of the last window gets to stay
_WITNESS = 0.3  # an outsider's correlation with a cluster, over that within it
_DISPUTES = 10  # with the nearest outsider; with fewer, good classifiers are identical by luck
_TOO_CLOSE = 20  # times closer to each other than to the only other source
_IDENTICAL = 1 - 1e-9


class Grouping:
    """The `groups` of two or more, declared ones included. Refuses if too few sources remain.

    `suspects` are clusters whose errors look shared, but not enough to rule out the mirror image.
    """

    def __init__(
        self, problem: Problem, pairs: Correlations, alphabet: Alphabet, previous: list[Ints]
    ) -> None:
        self.names = names = problem.table.classifiers
        self._pairs, self._alphabet = pairs, alphabet
        self._varies = pairs.spread.diagonal() > 0
        self._sources = np.arange(len(names))
        # Turned to face the same way, a classifier and its opposite are copies too.
        facing = np.where(pairs.correlation.sum(axis=1) < 0, -1, 1)
        self._correlation = pairs.correlation * np.outer(facing, facing)
        self.suspects: list[Ints] = []

        named = (np.flatnonzero([name in group for name in names]) for group in problem.groups)
        self.declared = [group for group in named if len(group) > 1]
        for group in self.declared:
            self._merge(group)
        before = sources_of(previous, len(names))
        for left, right in self._candidates():
            cluster = np.concatenate((left, right))
            if np.ptp(self._sources[cluster]):
                self._judge(left, right, kept=not np.ptp(before[cluster]))
        shared = np.flatnonzero(np.bincount(self._sources) > 1)
        self.groups = [np.flatnonzero(self._sources == source) for source in shared]

    def _merge(self, members: Ints) -> None:
        merged = np.isin(self._sources, self._sources[members])
        self._sources[merged] = merged.argmax()

    def _candidates(self) -> Iterator[tuple[Ints, Ints]]:
        clusters = list(np.flatnonzero(self._varies)[:, None])
        if len(clusters) < 3:
            return
        distance = 1 - self._correlation[self._varies][:, self._varies]
        steps = linkage(squareform(distance.clip(0), checks=False), "average")
        for left, right, height, _ in steps[:-1]:
            if 1 - height < _SHARED - _KEPT_SHARED:
                return
            halves = clusters[int(left)], clusters[int(right)]
            clusters.append(np.concatenate(halves))
            yield halves

    def _judge(self, left: Ints, right: Ints, kept: bool) -> None:
        pairs, cluster = self._pairs, np.concatenate((left, right))
        inside = np.zeros_like(self._varies)
        inside[self._sources[cluster]] = True
        outsiders = self._varies & ~inside[self._sources]
        others = np.unique(self._sources[outsiders])
        within = self._correlation[left][:, right].mean()
        across = np.abs(self._correlation[cluster][:, outsiders].mean(axis=0))
        chance_disputes = (pairs.spread * pairs.overlap)[left][:, right].mean()
        if len(others) == 1:
            self._refuse_if_copies(cluster, within - 1 / max(chance_disputes, 1), across.mean())
        if len(others) < 2:
            return
        witnesses = (across >= _WITNESS * within).sum()
        disputed = kept or (1 - across.max()) * chance_disputes >= _DISPUTES
        if disputed and within > self._needed_untested(cluster, witnesses):
            self._merge(cluster)
            return

        panel = (self._sources == others[:, None]) & outsiders
        tetrads = _Tetrads(left, right, panel / panel.sum(axis=1, keepdims=True), kept)
        shared, sure = tetrads.excess(self._correlation, pairs.examples)
        if shared < _SHARED:
            return
        confirmed = 1.0 if sure else self._shared_by_agreement(tetrads)
        needed = self._needed(len(cluster), witnesses)
        if shared >= needed and confirmed >= _TIGHT:
            self._merge(cluster)
        elif confirmed >= _SHARED and not self._alphabet.pooled:
            self.suspects.append(cluster)

    def _needed_untested(self, cluster: Ints, witnesses: int) -> float:
        """Sparse rules that fire together, and with nobody else, must share a trigger."""
        sparse_rules = self._alphabet.pooled and self._alphabet.triggered[cluster].all()
        return _NEAR_COPY if sparse_rules and not witnesses else _IDENTICAL

    def _needed(self, members: int, witnesses: int) -> float:
        if self._alphabet.pooled:  # the examples on which two sparse rules meet are not typical
            return _NEAR_COPY
        return _SHARED if witnesses > members else min(max(1 - 1 / members, _TIGHT), _NEAR_COPY)

    def _shared_by_agreement(self, tetrads: "_Tetrads") -> float:
        """Outsiders that seldom leave the common class barely correlate, but can still agree."""
        classes = len(self._alphabet.classes)
        above_chance = (classes * self._pairs.agreement - 1) / (classes - 1)
        shared, sure = tetrads.excess(above_chance, self._pairs.overlap)
        return shared if sure else 0.0

    def _refuse_if_copies(self, cluster: Ints, within: float, across: float) -> None:
        """One outsider cannot tell copies from flawless classifiers, and copies are likelier."""
        if across >= _WITNESS * within and _TOO_CLOSE * (1 - within) < 1 - across:
            names = ", ".join(self.names[member] for member in sorted(cluster))
            reason = f"{names} look like copies of one classifier, which leaves two sources"
            raise Refusal("unidentifiable", f"{reason}; three separate ones are needed")


class _Tetrads:
    """The two halves of a cluster against pairs of other sources, one to each row of `panel`."""

    def __init__(self, left: Ints, right: Ints, panel: Floats, kept: bool) -> None:
        self._left, self._right, self._panel, self._kept = left, right, panel, kept

    def excess(self, alike: Floats, examples: Floats) -> tuple[float, bool]:
        """The correlation of the halves' errors, and whether it is surely above 0."""
        left, right, panel = alike[self._left], alike[self._right], self._panel
        within = left[:, self._right].mean()
        crossed = np.outer(panel @ left.mean(axis=0), panel @ right.mean(axis=0))
        crossed = (crossed + crossed.T) / 2
        # Outsiders count by their bearing on the cluster, so two alike but useless ones do not.
        weights = crossed * (panel @ examples @ panel.T)
        np.fill_diagonal(weights, 0)
        implied = (weights * crossed).sum() + TINY
        observed = (weights * (panel @ alike @ panel.T)).sum()
        vouched = implied / max(abs(observed), TINY)
        if vouched >= within * _IDENTICAL:
            return 0.0, False
        # In standard errors, were only the outsiders' side noisy, or only the cluster's.
        outside = (observed - implied / within) / np.sqrt(2 * implied)
        met = examples[self._left][:, self._right].mean()
        inside = (within - vouched) * np.sqrt(met / (1 - vouched**2))
        sureness = outside * inside / (np.hypot(outside, inside) + TINY)
        shared = (within - vouched) / (1 - vouched) + self._kept * _KEPT_SHARED
        return float(shared), bool(sureness + self._kept * _KEPT_SURE > _SURE)


def sources_of(groups: list[Ints], classifiers: int) -> Ints:
    """For each classifier, the first member of its group, or itself. Later groups prevail."""
    sources = np.arange(classifiers)
    for group in groups:
        sources[group] = group[0]
    return sources
