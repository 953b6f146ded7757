"""`ar-coupled`: `ar` for a family whose classifiers depend on each other alike in every domain.

Adds w·Σ (c_ij − t_ij)² to each domain's D, where c_ij = e_ij − e_i·e_j is a pair's dependence and
t_ij its mean over the domains that have the pair. The paper proposes this and does not try it.
Given t the domains are separate problems, so we search over t, and solve each of them at each t.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from streamacc._methods.contract import Family, Options, Outcome, Problem, Refusal, Solution
from streamacc._methods.paper import ar
from streamacc._methods.paper.fit import complete_rows
from streamacc._methods.paper.joint import Dependence, joint_errors
from streamacc._methods.paper.newton import AtMost, Minimum, Region, minimise
from streamacc._summaries.cells import Floats, Ints

MOST_WORK = 2 * ar.MOST_SPLITS**3  # Σ splits³ over the family


def solve(family: Family, options: Options) -> Sequence[Outcome]:
    outcomes: dict[Problem, Outcome] = {}
    domains = []
    for problem in family.problems:
        try:
            domains.append(_Domain(problem, options))
        except Refusal as refusal:
            outcomes[problem] = refusal
    if sum(len(domain.space.sides) ** 3 for domain in domains) > MOST_WORK:
        reason = "this family's classifiers disagree in too many ways to couple; use ar or hcee"
        return [outcomes.get(p) or Refusal("unsupported", reason) for p in family.problems]

    seen = Counter(pair for domain in domains for pair in domain.pairs)
    shared = sorted(pair for pair, count in seen.items() if count > 1 and options.coupling > 0)
    numbers = {pair: number for number, pair in enumerate(shared)}
    for domain in domains:
        domain.link(numbers)
    if linked := [domain for domain in domains if len(domain.slots)]:
        solutions = _solve_linked(linked, len(shared), options)
        outcomes.update(zip((domain.problem for domain in linked), solutions, strict=True))
    return [outcomes.get(problem) or ar.solve(problem, options) for problem in family.problems]


def _solve_linked(domains: Sequence["_Domain"], pairs: int, options: Options) -> list[Solution]:
    totals, counts = np.zeros(pairs), np.zeros(pairs)
    for domain in domains:
        totals[domain.slots] += domain.start(options)
        counts[domain.slots] += 1
    reach = np.full(pairs, 0.25)  # no covariance of two events is larger
    region = Region(-reach, reach, AtMost(np.zeros((1, pairs)), np.ones(1)))
    start = np.clip(totals / counts, -reach, reach)
    minimum = minimise(partial(_Total, domains), start, region)
    total = _Total(domains, minimum.x)
    # The noise of every domain reaches the others through t.
    curvature = total.hessian(np.arange(pairs), exact=True)
    inverse = np.asarray(np.linalg.pinv(curvature, hermitian=True), np.float64)
    noise = np.zeros((pairs, pairs))
    for fit in total.fits:
        noise[np.ix_(fit.domain.slots, fit.domain.slots)] += fit.pull.T @ fit.pull
    noise = inverse @ noise @ inverse
    return [fit.solution(inverse, noise, minimum) for fit in total.fits]


class _Domain:
    """One domain, with the shares from which its next solve starts."""

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.weight = problem, options.coupling
        self.splits, self.warnings = complete_rows(problem, options)
        self.space = ar.unknowns(self.splits, options)
        self.pairs = list(combinations(self.splits.classifiers, 2))

    def link(self, numbers: dict[tuple[str, str], int]) -> None:
        """Find the pairs that other domains have too, and their places in t."""
        slots = np.array([numbers.get(pair, -1) for pair in self.pairs])
        i, j = np.triu_indices(len(self.splits.classifiers), 1)
        self.i, self.j, self.slots = i[slots >= 0], j[slots >= 0], slots[slots >= 0]

    def start(self, options: Options) -> Floats:
        """Start from `ar`, so that the last window cannot choose the optimum; gives c."""
        minimum, self.warm = ar.search(self.space, Dependence, self.problem.previous, options)
        self.shares = self.space.shares(minimum)
        return _Coupled(self, np.zeros(len(self.slots)), self.space.distribution(minimum.x)).gaps


class _Coupled(Dependence):
    """D + w·‖c − t‖², at one q."""

    def __init__(self, domain: _Domain, t: Floats, q: Floats) -> None:
        super().__init__(q)
        self.i, self.j, self.weight = domain.i, domain.j, domain.weight
        self.gaps: Floats = joint_errors(q)[self.i, self.j] - self.e[self.i] * self.e[self.j] - t
        self.value += self.weight * float(self.gaps @ self.gaps)

    def slopes(self, sets: Ints) -> Floats:
        """∂c_ij / ∂q(z): sets × pairs."""
        centred = self.wrong[sets] - self.e
        return centred[:, self.i] * centred[:, self.j] - self.e[self.i] * self.e[self.j]

    @cached_property
    def _gap_matrix(self) -> Floats:
        matrix = np.zeros((len(self.e), len(self.e)))
        matrix[self.i, self.j] = matrix[self.j, self.i] = self.gaps
        return matrix

    @cached_property
    def gradient(self) -> Floats:
        pull: Floats = ((self.wrong - 2 * self.e) @ self._gap_matrix * self.wrong).sum(axis=1)
        return super().gradient + self.weight * pull

    def low_rank(self, sets: Ints, exact: bool) -> tuple[Floats, Floats]:
        basis, inner = super().low_rank(sets, exact)
        core = 2 * self.weight * np.eye(len(inner) + len(self.gaps))
        core[: len(inner), : len(inner)] = inner
        core[: len(self.e), : len(self.e)] -= 2 * exact * self.weight * self._gap_matrix
        return np.hstack([basis, self.slopes(sets)]), core


class _Given:
    """One domain's minimum, given t."""

    def __init__(self, domain: _Domain, t: Floats) -> None:
        self.domain, self.space = domain, domain.space
        self.cost = partial(_Coupled, domain, t[domain.slots])
        self.minimum = self.space.minimise(self.cost, domain.shares)
        domain.shares = self.space.shares(self.minimum)
        self.at = self.cost(self.space.distribution(self.minimum.x))

    @cached_property
    def _by_mass(self) -> Floats:
        return self.at.slopes(self.space.sides) - self.at.slopes(self.space.others)

    @cached_property
    def _response(self) -> Floats:
        """∂x / ∂t."""
        return 2 * self.domain.weight * self.minimum.adjoint(self._by_mass)[0]

    def curvature(self, exact: bool) -> Floats:
        followed = self._by_mass.T @ self._response if exact else 0
        return 2 * self.domain.weight * (np.eye(len(self.at.gaps)) - followed)

    def _noise(self, readout: Floats) -> Floats:
        """F, such that FᵀF is the covariance of the readings from sampling, with t fixed."""
        splits = self.space.splits
        influence = self.space.influence(self.cost, self.minimum, readout)
        centred = influence - splits.frequencies @ influence
        return centred * np.sqrt(splits.counts)[:, None] / splits.examples

    @cached_property
    def pull(self) -> Floats:
        """The noise in this domain's pull on t."""
        return 2 * self.domain.weight * self._noise(self.at.slopes(self.space.sets))

    def solution(self, inverse: Floats, t_noise: Floats, search: Minimum) -> Solution:
        domain, among = self.domain, np.ix_(self.domain.slots, self.domain.slots)
        fit = ar.describe(domain.problem, self.space, self.cost, self.minimum, domain.warnings)
        by_t = self._response.T @ -self.space.splits.signs
        own = self._noise(self.space.wrong[self.space.sets])
        through_t = (by_t * (t_noise[among] @ by_t)).sum(axis=0)
        both_ways = 2 * (own * (self.pull @ inverse[among] @ by_t)).sum(axis=0)
        stderr = np.sqrt(np.clip(fit.stderr**2 + through_t + both_ways, 0, 0.25))
        fit = replace(fit, stderr=stderr, warm=domain.warm, iterations=search.steps)
        return replace(fit, converged=fit.converged and search.converged)


class _Total:
    """The sum of the domains' minima, around one t."""

    def __init__(self, domains: Sequence[_Domain], t: Floats) -> None:
        self.fits = [_Given(domain, t) for domain in domains]
        self.value = sum(fit.at.value for fit in self.fits)
        self.gradient = np.zeros(len(t))
        for fit in self.fits:
            self.gradient[fit.domain.slots] -= 2 * fit.domain.weight * fit.at.gaps

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        hessian = np.zeros((len(self.gradient), len(self.gradient)))
        for fit in self.fits:
            hessian[np.ix_(fit.domain.slots, fit.domain.slots)] += fit.curvature(exact)
        return hessian[np.ix_(chosen, chosen)]
