"""How alike classifiers' outputs are, and which are too alike to be separate witnesses."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from operator import attrgetter
from typing import TypeVar

import numpy as np

from streamacc._methods.batches import in_stacks, padded
from streamacc._methods.contract import Problem, pairs_of
from streamacc._results import Notice
from streamacc._summaries.agreement import Gaps, class_counts
from streamacc._summaries.cells import ABSENT, Bools, Floats, Ints, labels_of

_ALWAYS = 0.95  # the coverage from which a classifier of one class is constant, not a rule
_ENOUGH_OUTPUTS = 100  # to call a newcomer constant
_CLOSER = 4.0  # near-copies differ this many times less than independent classifiers would
_CLOSER_THAN_OTHERS = 12.0  # or this many times less than from the others, if those cannot judge
_NO_WITNESS = 0.25  # the standard error of t² from which the others can bear nobody out
_DISPUTES = 20  # with fewer disagreements to go by, good classifiers are identical by luck
_CLEARLY = 4.0  # standard errors

_FEWEST_IN_COMMON = 10

_Result = TypeVar("_Result")

UNSHARED = "no_shared_examples"
STRANGERS = (
    "These share no example with enough other classifiers, so agreement gives them no figure. "
    "Check that their ids are written as the others' are."
)


class Likeness:
    """Of problems that can be stacked. Arrays are problems × classifiers (× classifiers)."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        tables, classes = [problem.hard for problem in problems], problems[0].classes
        cells, counts = padded([t.cells for t in tables]), padded([t.counts for t in tables])
        given = class_counts(labels_of(cells), counts, classes)
        answered: Ints = given.sum(axis=2)
        self.answered = answered
        pairs = pairs_of(problems)
        self.overlap, self.agreed = pairs.overlap, pairs.agreed
        self.shares: Floats = given / np.maximum(answered, 1)[:, :, None]
        self.binary = classes == 2
        self.distinct = ~np.eye(answered.shape[1], dtype=bool)

        one_class = (given > 0).sum(axis=2) == 1
        deployed, examples = (counts[:, None] @ (cells != ABSENT))[:, 0], counts.sum(axis=1)
        self.examples: list[int] = examples.tolist()
        least = np.maximum(_ALWAYS * deployed, np.minimum(_ENOUGH_OUTPUTS, examples / 2)[:, None])
        self.constant: Bools = one_class & (answered >= least)
        self.rule: Bools = one_class & ~self.constant  # it speaks by when it is silent
        self.varies: Bools = (answered > 0) & ~one_class

    @cached_property
    def _most(self) -> Ints:
        return np.maximum(self.answered[:, :, None], self.answered[:, None])

    @cached_property
    def _comparable(self) -> Bools:
        """Pairs that mostly answered the same examples."""
        return 2 * self.overlap >= self._most

    @cached_property
    def _excess(self) -> Floats:
        """The examples that a pair agreed on, beyond those that chance would give."""
        excess: Floats = self.agreed - self.shares @ self.shares.mT * self.overlap
        return excess * self.distinct

    @cached_property
    def _impurity(self) -> Floats:
        """The chance that two of a classifier's outputs differ."""
        impurity: Floats = 1 - np.vecdot(self.shares, self.shares)
        return impurity

    @cached_property
    def centrality(self) -> Floats:
        """How much each agrees with all the others beyond chance; 0 if it never varies."""
        spread = np.sqrt(np.maximum(self.answered, 1) * np.where(self.varies, self._impurity, 1))
        centrality: Floats = np.vecdot(self._excess, 1 / spread[:, None]) / spread * self.varies
        return centrality

    @cached_property
    def correlation(self) -> Floats:
        """|ρ_ij|, 0 on the diagonal. Errors that are independent given the class make it t_i·t_j.

        Unlike agreement, it is not high merely because one class is rare.
        """
        spread = np.sqrt(np.maximum(self._impurity, 1e-12))
        covariance = np.abs(self._excess) / np.maximum(self.overlap, 1)
        correlation: Floats = np.minimum(covariance / spread[:, None] / spread[:, :, None], 1)
        return correlation * both(self.varies)

    @cached_property
    def related(self) -> Bools:
        """Pairs that are clearly correlated, or that agree clearly unlike guessers."""
        guessed = self.overlap / self.shares.shape[2]
        unlike = np.abs(self.agreed - guessed) > _CLEARLY / 2 * np.sqrt(self.overlap)
        correlated = self.correlation * np.sqrt(self.overlap) > _CLEARLY
        related: Bools = (correlated | unlike) & self.distinct & self.varies[:, None]
        return related

    @cached_property
    def duplicates(self) -> Bools:
        """Pairs of which one is the other, or its opposite, on every example."""
        same = (self.agreed == self.overlap) | (self.binary & (self.agreed == 0))
        models = self._comparable & both(self.varies)
        rules = both(self.rule) & (self.overlap == self._most)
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
        nearest = gap.min(axis=2, keepdims=True, initial=1)
        outside = known & (gap > _CLOSER * nearest + 1e-9)
        of_rules = self.duplicates & both(self.rule)
        if not outside.any():
            return of_rules
        outsiders = np.maximum(outside.sum(axis=2), 1)
        toward = rho * outside
        mutual = np.vecdot(outside @ rho**2, outside) + 1e-12
        t_squared = np.vecdot(toward @ rho, toward) / mutual
        apart = np.vecdot(gap, outside) / outsiders
        informative = self.answered * self._impurity + 1e-12
        noise = np.sqrt(apart * outsiders * (outsiders - 1) / (informative * mutual))
        expected = (1 - t_squared - _CLEARLY / 2 * noise) / _CLOSER
        limit = np.where(
            (outsiders > 1) & (noise < _NO_WITNESS), expected, apart / _CLOSER_THAN_OTHERS
        )
        disputed = np.vecdot(self.overlap - self.agreed, outside) / outsiders >= _DISPUTES
        close: Bools = (known & (gap < limit[:, :, None]) | self.duplicates) & disputed[:, :, None]
        return close | close.mT | of_rules


def in_stacks_of(
    problems: Sequence[Problem], work: Callable[[list[Problem]], Iterable[_Result]]
) -> list[_Result]:
    """Gives `work` the problems that can share a `Likeness`."""

    def squares(problem: Problem) -> int:
        return len(problem.table.classifiers) * (len(problem.table.classifiers) + problem.classes)

    return in_stacks(problems, attrgetter("hard"), attrgetter("classes"), work, squares)


def both(marked: Bools) -> Bools:
    """The pairs of those that are marked."""
    return marked[..., None] & marked[..., None, :]


def naming(code: str, message: str, names: Sequence[str], chosen: Bools) -> tuple[Notice, ...]:
    """A warning about the chosen classifiers, if there are any."""
    return (Notice(code, message, tuple(compress(names, chosen))),) if chosen.any() else ()


def in_one_group(names: Sequence[str], groups: Sequence[Sequence[str]]) -> Bools:
    """Pairs that share a declared group."""
    together = np.zeros((len(names), len(names)), np.bool_)
    for group in groups:
        together |= both(np.isin(names, group))
    return together


def in_triangles(linked: Bools) -> Bools:
    """The links whose two ends are both linked to some third one."""
    return linked & (linked.astype(np.float32) @ linked > 0)


def strangers(overlap: Floats) -> Bools:
    """Those that meet at most each other, where there are enough others to give an estimate."""
    met = overlap > 0
    few = met.sum(axis=-1) < 3
    alone = few & met.diagonal(0, -2, -1) & ~(met & ~few[..., None, :]).any(axis=-1)
    apart: Bools = alone & ~few.all(axis=-1, keepdims=True)
    return apart


def joined(linked: Bools) -> Bools:
    """The pairs that the links join, directly or through others; and each with itself."""
    reach = linked | np.eye(linked.shape[-1], dtype=bool)
    while linked.any() and ((wider := reach.astype(np.float32) @ reach > 0) != reach).any():
        reach = wider
    return reach


def components(linked: Bools) -> list[list[int]]:
    """The sets of two or more that the links join."""
    if not linked.any():
        return []
    reach = joined(linked)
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
        return cls(duplicates, met & ~duplicates & ~in_one_group(gaps.classifiers, groups))
