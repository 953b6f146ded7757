"""How alike classifiers' outputs are, and which are too alike to be separate witnesses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from streamacc._methods.contract import Problem
from streamacc._results import Notice
from streamacc._summaries.agreement import Gaps, class_counts
from streamacc._summaries.cells import ABSENT, Bools, Floats

_ALWAYS = 0.95  # the coverage from which a classifier of one class is constant, not a rule
_ENOUGH_OUTPUTS = 100  # to call a newcomer constant
_CLOSER = 4.0  # near-copies differ this many times less than independent classifiers would
_CLOSER_THAN_OTHERS = 12.0  # or this many times less than from the others, if those cannot judge
_NO_WITNESS = 0.25  # the standard error of t² from which the others can bear nobody out
_DISPUTES = 20  # with fewer disagreements to go by, good classifiers are identical by luck
_CLEARLY = 4.0  # standard errors

_FEWEST_IN_COMMON = 10

UNSHARED = "no_shared_examples"
STRANGERS = (
    "These share no example with enough other classifiers, so agreement gives them no figure. "
    "Check that their ids are written as the others' are."
)


class Likeness:
    """Matrices are classifiers × classifiers, in the table's order."""

    def __init__(self, problem: Problem) -> None:
        table, pairs = problem.hard, problem.pairs
        given = class_counts(table, problem.classes)
        self.answered = answered = given.sum(axis=1)
        self.overlap, self.agreed = pairs.overlap, pairs.agreed
        self.shares = given / np.maximum(answered, 1)[:, None]
        self.binary = problem.classes == 2
        self.distinct = ~np.eye(len(answered), dtype=bool)

        one_class = (given > 0).sum(axis=1) == 1
        deployed = table.counts @ (table.cells != ABSENT)
        least = np.maximum(_ALWAYS * deployed, min(_ENOUGH_OUTPUTS, table.examples / 2))
        self.constant: Bools = one_class & (answered >= least)
        self.rule: Bools = one_class & ~self.constant  # it speaks by when it is silent
        self.varies: Bools = (answered > 0) & ~one_class
        self._most = np.maximum(answered[:, None], answered)
        self._comparable = 2 * self.overlap >= self._most  # they mostly answered the same examples

    @cached_property
    def correlation(self) -> Floats:
        """|ρ_ij|, 0 on the diagonal. Errors that are independent given the class make it t_i·t_j.

        Unlike agreement, it is not high merely because one class is rare.
        """
        by_chance = self.shares @ self.shares.T
        spread = np.sqrt(np.maximum(1 - by_chance.diagonal(), 1e-12))
        covariance = (self.agreed - by_chance * self.overlap) / np.maximum(self.overlap, 1)
        defined = self.distinct & self.varies & self.varies[:, None]
        correlation: Floats = np.minimum(np.abs(covariance) / spread / spread[:, None], 1) * defined
        return correlation

    @cached_property
    def related(self) -> Bools:
        """Pairs that are clearly correlated, or that agree clearly unlike guessers."""
        guessed = self.overlap / self.shares.shape[1]
        unlike = np.abs(self.agreed - guessed) > _CLEARLY / 2 * np.sqrt(self.overlap)
        correlated = self.correlation * np.sqrt(self.overlap) > _CLEARLY
        related: Bools = (correlated | unlike) & self.distinct & self.varies
        return related

    @cached_property
    def duplicates(self) -> Bools:
        """Pairs of which one is the other, or its opposite, on every example."""
        same = (self.agreed == self.overlap) | (self.binary & (self.agreed == 0))
        models = self._comparable & self.varies & self.varies[:, None]
        rules = self.rule & self.rule[:, None] & (self.overlap == self._most)
        duplicates: Bools = same & (models | rules) & self.distinct
        return duplicates

    @cached_property
    def copies(self) -> Bools:
        """Pairs that agree far more than their accuracy explains.

        Two excellent classifiers agree too. What tells them from copies is that the classifiers
        outside the pair bear them out: those give t_i² = ρ_ik·ρ_il / ρ_kl.
        """
        rho = self.correlation * self._comparable
        known, gap = rho > 0, 1 - rho
        nearest = gap.min(axis=1, keepdims=True)
        outside = known & (gap > _CLOSER * nearest + 1e-9)
        if not outside.any():
            return self.duplicates & self.rule
        outsiders = np.maximum(outside.sum(axis=1), 1)
        toward = rho * outside
        mutual = ((outside @ rho**2) * outside).sum(axis=1) + 1e-12
        t_squared = ((toward @ rho) * toward).sum(axis=1) / mutual
        apart = (gap * outside).sum(axis=1) / outsiders
        informative = self.answered * (1 - (self.shares**2).sum(axis=1)) + 1e-12
        noise = np.sqrt(apart * outsiders * (outsiders - 1) / (informative * mutual))
        expected = (1 - t_squared - _CLEARLY / 2 * noise) / _CLOSER
        limit = np.where(
            (outsiders > 1) & (noise < _NO_WITNESS), expected, apart / _CLOSER_THAN_OTHERS
        )
        disputed = ((self.overlap - self.agreed) * outside).sum(axis=1) / outsiders >= _DISPUTES
        close: Bools = (known & (gap < limit[:, None]) | self.duplicates) & disputed[:, None]
        return close | close.T | (self.duplicates & self.rule)


def naming(code: str, message: str, names: Sequence[str], chosen: Bools) -> tuple[Notice, ...]:
    """A warning about the chosen classifiers, if there are any."""
    return (Notice(code, message, tuple(compress(names, chosen))),) if chosen.any() else ()


def grouped(names: Sequence[str], groups: Sequence[Sequence[str]]) -> Bools:
    """Pairs that share a declared group."""
    together = np.zeros((len(names), len(names)), np.bool_)
    for group in groups:
        members = np.isin(names, group)
        together |= members & members[:, None]
    return together


def in_triangles(linked: Bools) -> Bools:
    """The links whose two ends are both linked to some third one."""
    return linked & (linked.astype(np.float32) @ linked > 0)


def strangers(overlap: Floats) -> Bools:
    """Those that meet at most each other, where there are enough others to give an estimate."""
    met = overlap > 0
    few = met.sum(axis=1) < 3
    apart: Bools = few & met.diagonal() & ~(met & ~few).any(axis=1) & ~few.all()
    return apart


def components(linked: Bools) -> list[list[int]]:
    """The sets of two or more that the links join, directly or through others."""
    if not linked.any():
        return []
    reach = linked | np.eye(len(linked), dtype=bool)
    while ((wider := reach.astype(np.float32) @ reach > 0) != reach).any():
        reach = wider
    leaders = np.unique(reach.argmax(axis=1)[linked.any(axis=1)])
    return [reach[leader].nonzero()[0].tolist() for leader in leaders]


@dataclass(frozen=True, eq=False)
class Triples:
    """Which can check each other, where outputs are not classes: classifiers × classifiers."""

    duplicates: Bools  # the same on every example
    separate: Bools  # they have met, and are neither duplicates nor declared as a group

    @classmethod
    def of(cls, gaps: Gaps, groups: tuple[tuple[str, ...], ...]) -> "Triples":
        met = (gaps.overlap >= _FEWEST_IN_COMMON) & ~np.eye(len(gaps.classifiers), dtype=bool)
        answered = gaps.overlap.diagonal()
        mostly = 2 * gaps.overlap >= np.minimum.outer(answered, answered)
        duplicates = met & mostly & (gaps.rms == 0)
        return cls(duplicates, met & ~duplicates & ~grouped(gaps.classifiers, groups))
