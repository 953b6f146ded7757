"""What every estimator is given, and what it gives back."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamacc._results import Basis, Notice, Status
from streamacc._summaries.agreement import PairCounts, pair_counts
from streamacc._summaries.cells import Cells, Floats, Ints
from streamacc._summaries.reference import Reference
from streamacc._summaries.table import Table

KindName: TypeAlias = Literal["classes", "answers", "values"]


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """A fit to one domain. Every number in it is finite."""

    classifiers: tuple[str, ...]  # those estimated, in the table's order; some may be left out
    error: Floats  # over the examples that each answered; of real values, an RMSE
    stderr: Floats
    posterior: Floats  # P(class | pattern), for every row of the problem's table
    examples_used: int
    interval: Floats | None = None  # classifiers × 2; only fresh labels can justify one
    basis: tuple[Basis, ...] | None = None  # None: a method that knows only agreement
    joint_error: Floats | None = None  # e_ij; None: the posterior implies it
    models_classes: bool = False  # whether precision, recall and prevalence are worth reporting
    warnings: tuple[Notice, ...] = ()
    warm: bool = False
    iterations: int = 0
    converged: bool = True
    linked: LinkedLabels | None = None
    figures: Mapping[str, Floats] = field(default_factory=dict)  # of real values, by field
    state: object = None  # the estimator's own, for its next warm start; never changed in place
    of_witnesses: "Solution | None" = None  # the fit itself, if derived classifiers were added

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
class TrueLabels:
    """Examples whose class is known, each drawn without regard to that class."""

    classifiers: tuple[str, ...]
    cells: Cells  # examples × classifiers, with their confidence bins
    truth: NDArray[Any]  # class numbers; for answers and values, wide cells as the outputs are
    probability: Floats  # of being labelled; 0 for a simple random sample of unknown size
    time: Floats  # of the example, not of its label

    @property
    def weights(self) -> Floats:
        """Inverse to each one's chance, with a mean of 1, which is what a random label gets."""
        drawn, weights = self.probability > 0, np.ones(len(self.truth))
        inverse = 1 / self.probability[drawn]
        weights[drawn] = inverse * len(inverse) / (inverse.sum() or 1)
        return weights


@dataclass(frozen=True, eq=False)
class Grounds:
    """What is known of a domain besides its window's outputs."""

    reference: Reference | None = None
    labels: TrueLabels | None = None
    end: float = 0.0  # of the window, on the labels' clock
    duration: float = math.inf  # of the window; a whole file has no time
    confidence: float = 0.9  # of intervals
    degraded: tuple[str, ...] = ()  # the classifiers that drift names
    # For each new version of a model, its last version in the reference.
    predecessors: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Problem:
    """One domain's window. The previous solution may be of other classifiers and patterns."""

    domain: str
    table: Table
    classes: int = 2  # of free answers: the most blocks in a pattern, and one for none of them
    groups: tuple[tuple[str, ...], ...] = ()  # declared to be dependent; may name absent ones
    previous: Solution | None = None
    grounds: Grounds = field(default_factory=Grounds)
    agreement: Callable[[], Solution | None] = lambda: None  # `auto`'s, solved if asked for
    kind: KindName = "classes"

    @cached_property
    def hard(self) -> Table:
        return self.table.hard()

    @cached_property
    def pairs(self) -> PairCounts:
        return pair_counts(self.hard)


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
FamilySolver: TypeAlias = Callable[[Family, Options], Sequence[Outcome]]  # one for each problem


@dataclass(frozen=True)
class Method:
    """A way to estimate: of one domain at a time, or of a family at once."""

    solve_domain: DomainSolver | None = None
    solve_family: FamilySolver | None = None
    binary_only: bool = False
    needs_three_sources: bool = True  # as any does that rests on agreement alone
    uses_truth: bool = False  # if so, its problem has `grounds` and `agreement`
    models_groups: bool = False  # if so, it finds and reports dependent classifiers by itself
