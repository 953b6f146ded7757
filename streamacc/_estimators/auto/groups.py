"""Finding the classifiers that share their errors, from pairs alone.

A fit cannot do this, since it takes a few copies for the truth and then sees nothing amiss.
Spearman's identity can. If a and b err independently, then for any two outsiders k and l,
r_ab = r_ak · r_bl / r_kl. What r_ab has beyond that, as a share of the room left below 1, is the
correlation of their errors. From one half up, two like classifiers are each other's nearest
neighbours, so the candidates are the clusters of an average-linkage tree, tightest first.

The same counts also fit the mirror image, in which the cluster is right and all the outsiders err
together. So a cluster that its witnesses do not outnumber must be much tighter.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from streamacc._counts.cells import Floats, Ints
from streamacc._estimators.auto.correlations import Correlations
from streamacc._estimators.auto.model import TINY
from streamacc._estimators.contract import Refusal

_SHARED = 0.5  # the correlation of errors that makes a group
_NEAR_COPY = 0.8  # the same, where the mirror image is as plausible
_SURE = 3.0  # standard errors
_KEPT_SHARED, _KEPT_SURE = 0.1, 2.0  # by how much less a group of the last window gets to stay
_WITNESS = 0.3  # an outsider's correlation with a cluster, over that within it
_TOO_CLOSE = 20  # times closer to each other than to the only other source


class Grouping:
    """Assigns each classifier to a source, which is named by one of its members."""

    def __init__(self, names: Sequence[str], pairs: Correlations, classes: int) -> None:
        self._names, self._pairs, self._classes = names, pairs, classes
        self._varying = np.flatnonzero(pairs.spread.diagonal() > 0)
        self._sources = np.arange(len(names))
        # Turned to face the same way, a classifier and its opposite are copies too.
        facing = np.where(pairs.correlation.sum(axis=1) < 0, -1, 1)
        self._correlation = pairs.correlation * np.outer(facing, facing)

    def find(self, declared: list[Ints], previous: list[Ints]) -> list[Ints]:
        """The groups of two or more, declared ones included. Refuses if too few sources remain."""
        for group in declared:
            self._merge(group)
        before = sources_of(previous, len(self._names))
        for left, right in self._candidates():
            cluster = np.concatenate((left, right))
            if np.ptp(self._sources[cluster]) and self._err_together(
                left, right, kept=not np.ptp(before[cluster])
            ):
                self._merge(cluster)
        shared = np.flatnonzero(np.bincount(self._sources) > 1)
        return [np.flatnonzero(self._sources == source) for source in shared]

    def _merge(self, members: Ints) -> None:
        merged = np.isin(self._sources, self._sources[members])
        self._sources[merged] = merged.argmax()

    def _candidates(self) -> Iterator[tuple[Ints, Ints]]:
        if len(self._varying) < 3:
            return
        distance = 1 - self._correlation[self._varying][:, self._varying]
        clusters = list(self._varying[:, None])
        steps = linkage(squareform(distance.clip(0), checks=False), "average")
        for left, right, height, _ in steps[:-1]:
            if 1 - height < _SHARED - _KEPT_SHARED:
                return
            halves = clusters[int(left)], clusters[int(right)]
            clusters.append(np.concatenate(halves))
            yield halves

    def _err_together(self, left: Ints, right: Ints, kept: bool) -> bool:
        pairs, cluster = self._pairs, np.concatenate((left, right))
        inside = np.zeros(len(self._names), np.bool_)
        inside[self._sources[cluster]] = True
        outsiders = self._varying[~inside[self._sources[self._varying]]]
        others = np.unique(self._sources[outsiders])
        within = self._correlation[left][:, right].mean()
        across = np.abs(self._correlation[cluster][:, outsiders].mean(axis=0))
        if len(others) == 1:
            self._refuse_if_copies(cluster, within, across.mean())
        if len(others) < 2:
            return False
        if within > 1 - 1e-9:
            return True

        # Each row averages over the members of one other source.
        panel = (self._sources == others[:, None]) & (pairs.spread.diagonal() > 0)
        tetrads = _Tetrads(left, right, panel / panel.sum(axis=1, keepdims=True))
        # The correlation of rare outputs rests on few examples, however large the window.
        shared, sure = tetrads.excess(self._correlation, 2 * pairs.spread * pairs.overlap)
        shared, sure = shared + kept * _KEPT_SHARED, sure + kept * _KEPT_SURE
        if shared < _NEAR_COPY:
            outnumbered = (across >= _WITNESS * within).sum() > len(cluster)
            return bool(outnumbered and shared >= _SHARED and sure > _SURE)
        if sure > _SURE:
            return True
        # Outsiders that seldom leave the common class barely correlate, but can still agree.
        above_chance = (self._classes * pairs.agreement - 1) / (self._classes - 1)
        shared, sure = tetrads.excess(above_chance, pairs.overlap)
        return shared + kept * _KEPT_SHARED >= _NEAR_COPY and sure + kept * _KEPT_SURE > _SURE

    def _refuse_if_copies(self, cluster: Ints, within: float, across: float) -> None:
        """One outsider cannot tell copies from flawless classifiers, and copies are likelier."""
        pair = cluster[0], cluster[-1]
        examples = self._pairs.overlap[pair] * self._pairs.spread[pair]
        apart = 1 - within + 1 / max(examples, 1)  # one more disagreement, for small windows
        if across >= _WITNESS * within and _TOO_CLOSE * apart < 1 - across:
            names = ", ".join(self._names[member] for member in sorted(cluster))
            reason = f"{names} look like copies of one classifier, which leaves two sources"
            raise Refusal("unidentifiable", f"{reason}; three independent ones are needed")


class _Tetrads:
    """The two halves of a cluster, against every pair of other sources."""

    def __init__(self, left: Ints, right: Ints, panel: Floats) -> None:
        self._left, self._right, self._panel = left, right, panel

    def excess(self, alike: Floats, examples: Floats) -> tuple[float, float]:
        """The correlation of the halves' errors, and how many standard errors it is above 0."""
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
        if vouched >= within:
            return 0.0, 0.0
        # The doubts of the two sides add up.
        outside = (observed - implied / within) / np.sqrt(2 * implied)
        inside = (within - vouched) / (1 - vouched**2)
        inside *= np.sqrt(examples[self._left][:, self._right].mean())
        sure = outside * inside / (np.hypot(outside, inside) + TINY)
        return float((within - vouched) / (1 - vouched)), float(sure)


def sources_of(groups: list[Ints], classifiers: int) -> Ints:
    """For each classifier, the first member of its group, or itself."""
    sources = np.arange(classifiers)
    for group in groups:
        sources[group] = group[0]
    return sources
