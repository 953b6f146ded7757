"""What every estimator is given, and what it gives back."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from streamacc._methods.batches import Stack
from streamacc._methods.confusion import Measured
from streamacc._methods.evidence import Evidence, TrueLabels
from streamacc._metrics import Scale
from streamacc._results import Basis, Notice, Status
from streamacc._summaries.agreement import PairCounts, pair_counts
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.scores import ByStep
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table


@dataclass(frozen=True)
class Options:
    """The estimators' settings; each is a key under `estimation` in the config."""

    seed: int = 0
    min_examples: int = 100
    min_coverage: float = 0.5  # below it, methods that need complete rows leave a classifier out
    each_better_than_chance: bool = False  # the paper's bound; otherwise only the mean is held
    prior_weight: float = 10.0  # λ of `map`
    coupling: float = 10.0  # how hard `ar-coupled` pulls a family's dependence together


@dataclass(frozen=True, eq=False)
class LinkedLabels:
    """One domain's share of a consistent labelling, for each row of the family's linked table."""

    labels: Ints
    confidence: Floats


class FoundStructure(NamedTuple):
    """What needs less evidence to stay than to be found, lest figures flap. So it is stored."""

    groups: tuple[tuple[str, ...], ...] = ()
    telling: tuple[str, ...] = ()  # classifiers whose silence tells of the class
    derived: tuple[str, ...] = ()

    @classmethod
    def of(cls, solutions: Iterable["Solution"]) -> "FoundStructure":
        found = [solution.structure for solution in solutions if any(solution.structure)]
        return cls(*(tuple(sorted(set().union(*each))) for each in zip(*found, strict=True)))


NO_STRUCTURE = FoundStructure()


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """A fit to one domain. Every number in it is finite."""

    classifiers: tuple[str, ...]  # those estimated, in the table's order; some may be left out
    error: Floats  # over the examples that each answered; of real values, an RMSE
    stderr: Floats
    posterior: Floats  # P(class | pattern) of an example with no label, for every row of the table
    examples_used: int
    basis: tuple[Basis, ...] = ("agreement",)
    # These two are worked out from the posterior for a method that leaves them out.
    measured: Measured | None = None
    segments: "Mapping[SegmentKey, Solution]" = field(default_factory=dict)
    truths: Floats | None = None  # each row's examples of each class, if some of them are known
    labels: int | None = None  # the fresh ones that a segment has of its own
    before_labels: Floats | None = None  # the posterior that no fresh label has a part in
    joint_error: Floats | None = None  # e_ij; None: the posterior implies it
    models_classes: bool = False  # whether precision, recall and prevalence are worth reporting
    warnings: tuple[Notice, ...] = ()
    forgiven: tuple[str, ...] = ()  # systems whose outvoted answers are often right as well
    warm: bool = False
    iterations: int = 0
    converged: bool = True
    linked: LinkedLabels | None = None
    structure: FoundStructure = NO_STRUCTURE
    state: object = None  # the estimator's own, for its next warm start; never changed in place
    of_witnesses: "Solution | None" = None  # the fit itself, if derived classifiers were added

    @property
    def without_labels(self) -> Floats:
        return self.posterior if self.before_labels is None else self.before_labels

    @property
    def fit(self) -> "Solution":
        return self.of_witnesses or self


class Refusal(Exception):
    """A window that a method cannot estimate. It becomes the result's status and reason."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status: Status = status
        self.reason = reason


Outcome: TypeAlias = Solution | Refusal


@dataclass(frozen=True, eq=False)
class Problem:
    """One domain's window. The previous solution may be of other classifiers and patterns."""

    domain: str
    table: Table
    classes: int = 2  # of free answers: the most blocks in a pattern, and one for none of them
    groups: tuple[tuple[str, ...], ...] = ()  # declared to be dependent; may name absent ones
    previous: Solution | None = None
    structure: FoundStructure = NO_STRUCTURE  # of the last window, even across a restart
    segments: Mapping[SegmentKey, Table] = field(default_factory=dict)  # those to report
    compared: Container[str] = ()  # the fields whose segments get a verdict
    evidence: Evidence = field(default_factory=Evidence)
    agreement: Solution | None = None  # `auto`'s, where no reference knows the classifiers
    scale: Scale = Scale()
    confidence: float = 0.9  # of the intervals that true labels give

    def given(self, **changes: Any) -> "Problem":
        """The same table, with the sums that have been cached for it."""
        problem = replace(self, **changes)
        vars(problem).update(vars(self) | vars(problem))
        return problem

    @property
    def labels(self) -> TrueLabels | None:
        """The fresh labels of examples that these classifiers answered, newest first."""
        return self.evidence.labels_among(self.table.classifiers)

    @cached_property
    def scores(self) -> ByStep:
        return self.table.score_counts()

    @cached_property
    def hard(self) -> Table:
        return self.table.hard()

    @cached_property
    def pairs(self) -> PairCounts:
        return pair_counts(self.hard.labels, self.hard.counts)


def pairs_of(problems: Sequence[Problem]) -> PairCounts:
    """Of problems that can be stacked, with a leading axis. Each then has its own cached."""
    if lacking := [problem for problem in problems if "pairs" not in vars(problem)]:
        found = pair_counts(*Stack.of([problem.hard for problem in lacking]))
        for problem, overlap, agreed in zip(lacking, found.overlap, found.agreed, strict=True):
            vars(problem)["pairs"] = PairCounts(overlap, agreed)
    each = [problem.pairs for problem in problems]
    return PairCounts(np.array([p.overlap for p in each]), np.array([p.agreed for p in each]))


@dataclass(frozen=True)
class Constraint:
    """`implies`: a positive of the first domain is one of the second. `excludes`: one at most."""

    relation: Literal["implies", "excludes"]
    domains: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Family:
    """Domains that are solved together. `linked` holds their outputs joined by example id."""

    problems: tuple[Problem, ...]
    constraints: tuple[Constraint, ...] = ()
    linked: Table | None = None


DomainSolver: TypeAlias = Callable[[Problem, Options], Solution]  # or raises a Refusal
# Unrelated problems with as many classes and classifiers, and about as many patterns.
BatchSolver: TypeAlias = Callable[[Sequence[Problem], Options], Sequence[Outcome]]
FamilySolver: TypeAlias = Callable[[Family, Options], Sequence[Outcome]]  # one for each problem


@dataclass(frozen=True)
class Method:
    """A way to estimate, with one of three solvers.

    A batch is only for speed: no outcome depends on what else is in it. In a family, each does.
    """

    solve_domain: DomainSolver | None = None
    solve_batch: BatchSolver | None = None
    solve_family: FamilySolver | None = None
    binary_only: bool = False
    uses_evidence: bool = False  # if not it rests on agreement, and needs three sources
    models_groups: bool = False  # if so, it finds and reports dependent classifiers by itself
