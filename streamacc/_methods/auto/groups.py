"""Finding the classifiers that share their errors, from pairs alone.

A fit cannot do this, since it takes a few copies for the truth and then sees nothing amiss.
Spearman's identity can. If a and b err independently, then for any two outsiders k and l,
r_ab = r_ak · r_bl / r_kl. What r_ab has beyond that, as a share of the room left below 1, is the
correlation of their errors. From one half up, two like classifiers are each other's nearest
neighbours, so the candidates are the clusters of an average-linkage tree, tightest first.

The same counts also fit the mirror image, in which the cluster is right and all the outsiders err
together. So a cluster that its witnesses do not outnumber must be tighter, the larger it is.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamacc._methods.auto.arrays import TINY, diagonal, outer, total
from streamacc._methods.auto.symbols import Alphabet, Correlations
from streamacc._methods.contract import Problem, Refusal
from streamacc._methods.likeness import in_one_group, joined
from streamacc._summaries.cells import Bools, Floats, Ints

_SHARED = 0.5  # the correlation of errors that makes a group
_TIGHT, _NEAR_COPY = 2 / 3, 0.9  # the least and the most that is asked of a cluster not outnumbered
_SURE = 3.0  # standard errors
_KEPT_SHARED, _KEPT_SURE = 0.1, 2.0  # by how much less a group of the last window gets to stay
_WITNESS = 0.3  # an outsider's correlation with a cluster, over that within it
_DISPUTES = 10  # with the nearest outsider; with fewer, good classifiers are identical by luck
_TOO_CLOSE = 20  # times closer to each other than to the only other source
_IDENTICAL = 1 - 1e-9
_HINT_SHARED, _HINT_WITHIN = 0.25, 0.85  # well short of anything that makes a group or a refusal
_STEADY, _GROWN = 0.5, 0.1  # standard errors of a correlation, and the share of a pair's examples


class Groups(NamedTuple):
    """What was found in one domain, and from what."""

    sources: tuple[int, ...]  # for each classifier, the first member of its group, or itself
    suspects: Bools  # pairs whose errors look shared, but not enough to rule out the mirror image
    declared: Bools
    premises: Hashable  # on which the search may stand for a later window; None if it may not
    correlation: Floats
    overlap: Floats

    @classmethod
    def unsought(cls, sources: tuple[int, ...]) -> "Groups":
        """Known only as those to be `kept` by the next search."""
        unknown, nobody = np.full((len(sources),) * 2, np.nan), np.zeros((0, 0), np.bool_)
        return cls(sources, nobody, nobody, None, unknown, unknown)


def find_groups(
    problems: Sequence[Problem], pairs: Correlations, alphabet: Alphabet, lasts: Sequence[Groups]
) -> list[Groups | Refusal]:
    """A search that met no hint of a group stands until the counts have moved.

    Any other is made again for every window, since the least change could tip it.
    """
    flags = zip(problems, alphabet.pooled.tolist(), strict=True)
    premises = [(problem.groups, alphabet.classes, pooled) for problem, pooled in flags]
    same = np.array([last.premises == now for last, now in zip(lasts, premises, strict=True)])
    found: list[Groups | Refusal] = list(lasts)
    if len(due := (~(same & _unmoved(pairs, lasts))).nonzero()[0]):
        before = np.array([lasts[domain].sources for domain in due])
        search = _Search([problems[at] for at in due], pairs.only(due), alphabet.only(due), before)
        sources = search.together.argmax(axis=2).tolist()
        for at, domain in enumerate(due.tolist()):
            found[domain] = search.refusals.get(at) or Groups(
                tuple(sources[at]),
                search.suspects[at].copy(),
                search.declared[at].copy(),
                None if search.hinted[at] else premises[domain],
                pairs.correlation[domain].copy(),
                pairs.overlap[domain].copy(),
            )
    return found


def _unmoved(pairs: Correlations, lasts: Sequence[Groups]) -> Bools:
    correlation = np.array([last.correlation for last in lasts])
    overlap = np.array([last.overlap for last in lasts])
    variance = (1 - pairs.correlation**2) / np.maximum(pairs.overlap, 1) + TINY
    steady = (pairs.correlation - correlation) ** 2 <= _STEADY**2 * variance
    steady &= np.abs(pairs.overlap - overlap) <= _GROWN * overlap
    return np.asarray(steady.all(axis=(1, 2)))


class _Cluster(NamedTuple):
    """One in each domain that is `live`. The halves are weights that average their members."""

    left: Floats
    right: Floats
    members: Bools
    within: Floats  # the mean correlation between the halves
    live: Bools

    def between(self, pairs: Floats) -> Floats:
        """The mean over pairs with one in each half."""
        return total(pairs, outer(self.left, self.right))


class _Search:
    """Which pairs of classifiers are `together` in one source, the `declared` ones included.

    A domain in which too few sources remain gets one of the `refusals`.
    """

    def __init__(
        self, problems: Sequence[Problem], pairs: Correlations, alphabet: Alphabet, before: Ints
    ) -> None:
        self._problems, self._pairs, self._alphabet = problems, pairs, alphabet
        self._before = before[:, :, None] == before[:, None]
        self._varies = diagonal(pairs.spread) > 0
        # Turned to face the same way, a classifier and its opposite are copies too.
        facing = np.where(pairs.correlation.sum(axis=2) < 0, -1, 1)
        self._correlation = pairs.correlation * outer(facing, facing)

        self.declared = np.array([_declared(p.table.classifiers, p.groups) for p in problems])
        self.suspects = np.zeros_like(self.declared)
        self.hinted = np.zeros(len(problems), np.bool_)
        self.refusals: dict[int, Refusal] = {}
        self._regroup(self.declared)
        for cluster in _clusters(self._correlation, self._varies):
            self._judge(cluster)

    def _regroup(self, together: Bools) -> None:
        self.together = together
        voices = together & self._varies[:, None]
        self._speakers = voices.argmax(axis=2) == np.arange(voices.shape[2])
        self._panel = voices / np.maximum(voices.sum(axis=2, keepdims=True), 1)
        self._tetrads = _Tetrads(self._correlation, self._pairs.examples, self._panel)

    def _judge(self, cluster: _Cluster) -> None:
        pairs, members, within = self._pairs, cluster.members, cluster.within
        among = outer(members, members)
        undecided = cluster.live & (among & ~self.together).any(axis=(1, 2))
        self.hinted |= undecided & (within > _HINT_WITHIN)
        kept = ~(among & ~self._before).any(axis=(1, 2))
        inside = np.vecdot(self.together, members[:, None])
        outsiders = self._varies & ~inside
        others = outsiders & self._speakers
        size, sources = members.sum(axis=1), others.sum(axis=1)
        across = np.abs(np.vecdot(self._correlation, members[:, None])) * outsiders / size[:, None]
        chance_disputes = cluster.between(pairs.spread * pairs.overlap)
        if (lone := undecided & (sources == 1)).any():
            closeness = within - 1 / np.maximum(chance_disputes, 1)
            mean = across.sum(axis=1) / np.maximum(outsiders.sum(axis=1), 1)
            self._refuse_copies(lone, members, closeness, mean)
        if not (undecided := undecided & (sources > 1)).any():
            return
        witnesses = (across >= _WITNESS * within[:, None]).sum(axis=1)
        disputed = kept | ((1 - across.max(axis=1)) * chance_disputes >= _DISPUTES)
        grouped = undecided & disputed & (within > self._needed_untested(members, witnesses))

        shared, sure = self._tetrads.excess(cluster, others, kept)
        self.hinted |= undecided & (shared > _HINT_SHARED)
        if (likely := undecided & ~grouped & (shared >= _SHARED)).any():
            confirmed = np.ones(len(shared))
            if (likely & ~sure).any():
                confirmed[~sure] = self._shared_by_agreement(cluster, others, kept)[~sure]
            grouped |= likely & (shared >= self._needed(size, witnesses)) & (confirmed >= _TIGHT)
            suspected = likely & ~grouped & (confirmed >= _SHARED) & ~self._alphabet.pooled
            self.suspects |= among & suspected[:, None, None]
        if grouped.any():
            self._regroup(self.together | outer(inside, inside) & grouped[:, None, None])

    def _needed_untested(self, members: Bools, witnesses: Ints) -> Floats:
        """Sparse rules that fire together, and with nobody else, must share a trigger."""
        sparse_rules = self._alphabet.pooled & (self._alphabet.triggered | ~members).all(axis=1)
        return np.where(sparse_rules & (witnesses == 0), _NEAR_COPY, _IDENTICAL)

    def _needed(self, members: Ints, witnesses: Ints) -> Floats:
        needed = np.where(witnesses > members, _SHARED, (1 - 1 / members).clip(_TIGHT, _NEAR_COPY))
        # The examples on which two sparse rules meet are not typical.
        return np.where(self._alphabet.pooled, _NEAR_COPY, needed)

    def _shared_by_agreement(self, cluster: _Cluster, others: Bools, kept: Bools) -> Floats:
        """Outsiders that seldom leave the common class barely correlate, but can still agree."""
        classes = len(self._alphabet.classes)
        above_chance = (classes * self._pairs.agreement - 1) / (classes - 1)
        tetrads = _Tetrads(above_chance, self._pairs.overlap, self._panel)
        shared, sure = tetrads.excess(cluster, others, kept)
        return shared * sure

    def _refuse_copies(self, lone: Bools, members: Bools, within: Floats, across: Floats) -> None:
        """One outsider cannot tell copies from flawless classifiers, and copies are likelier."""
        copies = lone & (across >= _WITNESS * within) & (_TOO_CLOSE * (1 - within) < 1 - across)
        for domain in copies.nonzero()[0].tolist():
            names = ", ".join(compress(self._problems[domain].table.classifiers, members[domain]))
            reason = f"{names} look like copies of one classifier, which leaves two sources"
            refusal = Refusal("unidentifiable", f"{reason}; three separate ones are needed")
            self.refusals.setdefault(domain, refusal)


@lru_cache(maxsize=256)
def _declared(names: tuple[str, ...], groups: tuple[tuple[str, ...], ...]) -> Bools:
    """Groups that have a member in common are one."""
    return joined(in_one_group(names, groups))


def _clusters(correlation: Floats, varies: Bools) -> Iterator[_Cluster]:
    """Average linkage, short of the root. Each cluster so far has the row of one of its members."""
    domains, size = varies.shape
    each, distinct = np.arange(domains), ~np.eye(size, dtype=np.bool_)
    alike = np.where(outer(varies, varies) & distinct, correlation, -np.inf)
    members, steps = np.tile(np.eye(size), (domains, 1, 1)), varies.sum(axis=1) - 2
    for step in range(steps.max()):
        a, b = np.divmod(alike.reshape(domains, -1).argmax(axis=1), size)
        within = alike[each, a, b]
        if not (live := (within >= _SHARED - _KEPT_SHARED) & (step < steps)).any():
            return
        left, right = members[each, a], members[each, b]
        m, n = left.sum(axis=1, keepdims=True), right.sum(axis=1, keepdims=True)
        members[each, a] = both = left + right
        yield _Cluster(left / m, right / n, both > 0, np.where(live, within, 1), live)
        alike[each, a] = alike[each, :, a] = (m * alike[each, a] + n * alike[each, b]) / (m + n)
        alike[each, b] = alike[each, :, b] = -np.inf


class _Tetrads:
    """Sets the halves of a cluster against pairs of other sources.

    `panel` has a row for each classifier, which averages over its source.
    """

    def __init__(self, alike: Floats, examples: Floats, panel: Floats) -> None:
        self._alike, self._examples, self._toward = alike, examples, panel @ alike
        self._mutual = self._toward @ panel.mT
        self._met = (panel @ examples @ panel.mT) * (1 - np.eye(panel.shape[1]))

    def excess(self, cluster: _Cluster, others: Bools, kept: Bools) -> tuple[Floats, Bools]:
        """The correlation of the halves' errors, and whether it is surely above 0."""
        left, right = (np.vecdot(self._toward, half[:, None]) * others for half in cluster[:2])
        crossed = outer(left, right)
        crossed = (crossed + crossed.mT) / 2
        # Outsiders count by their bearing on the cluster, so two alike but useless ones do not.
        weights = crossed * self._met
        implied, observed = total(weights, crossed) + TINY, total(weights, self._mutual)
        within, vouched = cluster.between(self._alike), implied / np.maximum(np.abs(observed), TINY)
        if not (beyond := vouched < within * _IDENTICAL).any():
            return np.zeros(len(beyond)), beyond
        within, vouched = np.where(beyond, within, 1), vouched * beyond
        # In standard errors, were only the outsiders' side noisy, or only the cluster's.
        outside = (observed - implied / within) / np.sqrt(2 * implied)
        inside = (within - vouched) * np.sqrt(cluster.between(self._examples) / (1 - vouched**2))
        sureness = outside * inside / (np.hypot(outside, inside) + TINY)
        shared = (within - vouched) / (1 - vouched) + kept * _KEPT_SHARED
        return shared * beyond, beyond & (sureness + kept * _KEPT_SURE > _SURE)
