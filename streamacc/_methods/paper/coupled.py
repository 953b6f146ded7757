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

from streamacc._methods.contract import Family, Options, Outcome, Refusal, Solution
from streamacc._methods.paper import ar, fit
from streamacc._methods.paper.joint import Dependence, joint_errors
from streamacc._methods.paper.newton import Minimum, minimise
from streamacc._methods.paper.quadratic import AtMost, Region, block
from streamacc._methods.paper.splits import SideMasses
from streamacc._methods.paper.views import Rows, View
from streamacc._summaries.cells import Floats, Ints

MOST_WORK = 2 * ar.MOST_SPLITS**3  # Σ splits³ over the family


def solve(family: Family, options: Options) -> Sequence[Outcome]:
    seen = fit.viewed(family.problems, partial(ar.view, options=options))
    views = [found for found in seen if isinstance(found, View)]
    if sum(ar.splits(view) ** 3 for view in views) > MOST_WORK:
        reason = "this family's classifiers disagree in too many ways to couple; use ar or hcee"
        return [Refusal("unsupported", reason) if isinstance(s, View) else s for s in seen]

    had = Counter(pair for view in views for pair in combinations(view.table.classifiers, 2))
    shared = sorted(pair for pair, count in had.items() if count > 1 and options.coupling > 0)
    numbers = {pair: number for number, pair in enumerate(shared)}
    solved: dict[View, Solution] = {}
    linked = []
    for alike in fit.batches(views, lambda view: view.table.classifiers, ar.sets):
        if any(pair in numbers for pair in combinations(alike[0].table.classifiers, 2)):
            linked.append(_Domains(alike, numbers, options))
        else:
            solved.update(zip(alike, ar.solve_views(alike, options), strict=True))
    solved |= _solve_linked(linked, len(shared)) if linked else {}
    return [solved[found] if isinstance(found, View) else found for found in seen]


def _solve_linked(linked: Sequence["_Domains"], pairs: int) -> dict[View, Solution]:
    totals, counts = np.zeros(pairs), np.zeros(pairs)
    for domains in linked:
        totals[domains.slots] += domains.dependence().sum(axis=0)
        counts[domains.slots] += len(domains.x)
    reach = np.full((1, pairs), 0.25)  # no covariance of two events is larger
    region = Region(-reach, reach, AtMost(np.zeros((1, pairs)), np.ones((1, 1))))
    start = np.clip(totals / counts, -reach, reach)
    minimum = minimise(lambda t, _: _Total(linked, t[0]), start, region)
    total = _Total(linked, minimum.x[0])
    # The noise of every domain reaches the others through t.
    (curvature,) = total.hessian(np.arange(pairs)[None], exact=True)
    inverse = np.asarray(np.linalg.pinv(curvature, hermitian=True), np.float64)
    noise = np.zeros((pairs, pairs))
    for given in total.fits:
        noise[given.domains.among] += (given.pull.mT @ given.pull).sum(axis=0)
    noise = inverse @ noise @ inverse
    return {
        view: solution
        for given in total.fits
        for view, solution in zip(
            given.space.rows.views, given.solutions(inverse, noise, minimum), strict=True
        )
    }


class _Domains:
    """Some with the same classifiers, and the masses `x` from which their next solve starts."""

    def __init__(
        self, views: list[View], numbers: dict[tuple[str, str], int], options: Options
    ) -> None:
        self.space, self.weight = SideMasses(Rows(views), options), options.coupling
        # The pairs that other domains have too, and their places in t.
        slots = np.array([numbers.get(p, -1) for p in combinations(views[0].table.classifiers, 2)])
        i, j = np.triu_indices(self.space.rows.width, 1)
        self.i, self.j, self.slots = i[slots >= 0], j[slots >= 0], slots[slots >= 0]
        self.among = np.ix_(self.slots, self.slots)
        # They start from `ar`, so that the last window cannot choose the optimum.
        minimum, self.warm = self.space.search(Dependence)
        self.x = minimum.x

    def dependence(self) -> Floats:
        return _Coupled(self, np.zeros(len(self.slots)), self.space.distribution(self.x)).gaps


class _Coupled(Dependence):
    """D + w·‖c − t‖², at one q."""

    def __init__(self, domains: _Domains, t: Floats, q: Floats) -> None:
        super().__init__(q)
        self.i, self.j, self.weight = domains.i, domains.j, domains.weight
        self._by_chance = self.e[:, self.i] * self.e[:, self.j]
        self.gaps: Floats = joint_errors(q)[:, self.i, self.j] - self._by_chance - t
        self.value += self.weight * np.vecdot(self.gaps, self.gaps)

    def slopes(self, sets: Ints) -> Floats:
        """∂c_ij / ∂q(z): domains × sets × pairs."""
        centred = self.wrong[sets] - self.e[:, None]
        slopes: Floats = centred[:, :, self.i] * centred[:, :, self.j] - self._by_chance[:, None]
        return slopes

    @cached_property
    def _gap_matrix(self) -> Floats:
        matrix = np.zeros((*self.e.shape, self.e.shape[1]))
        matrix[:, self.i, self.j] = matrix[:, self.j, self.i] = self.gaps
        return matrix

    @cached_property
    def gradient(self) -> Floats:
        pull: Floats = np.vecdot((self.wrong - 2 * self.e[:, None]) @ self._gap_matrix, self.wrong)
        return super().gradient + self.weight * pull

    def low_rank(self, sets: Ints, exact: bool) -> tuple[Floats, Floats]:
        basis, inner = super().low_rank(sets, exact)
        size, width = inner.shape[1], self.e.shape[1]
        core = np.tile(2 * self.weight * np.eye(size + len(self.i)), (len(inner), 1, 1))
        core[:, :size, :size] = inner
        core[:, :width, :width] -= 2 * exact * self.weight * self._gap_matrix
        return np.concatenate([basis, self.slopes(sets)], axis=2), core


class _Given:
    """Some domains' minima, given t."""

    def __init__(self, domains: _Domains, t: Floats) -> None:
        self.domains, self.space = domains, domains.space
        self.cost = partial(_Coupled, domains, t[domains.slots])
        self.minimum = minimise(self.space.objective(self.cost), domains.x, self.space.region)
        domains.x = self.minimum.x
        self.at = self.cost(self.space.distribution(domains.x))

    @cached_property
    def _slopes(self) -> Floats:
        return self.at.slopes(self.space.sets)

    @cached_property
    def _by_mass(self) -> Floats:
        by_side, by_others = np.split(self._slopes, 2, axis=1)
        return by_side - by_others

    @cached_property
    def _response(self) -> Floats:
        """∂x / ∂t."""
        return 2 * self.domains.weight * self.minimum.adjoint(self._by_mass)[0]

    def curvature(self, exact: bool) -> Floats:
        """Of their sum."""
        followed = (self._by_mass.mT @ self._response).sum(axis=0) if exact else 0
        own = len(self.at.gaps) * np.eye(len(self.domains.slots))
        return 2 * self.domains.weight * (own - followed)

    def _noise(self, readout: Floats) -> Floats:
        """F, such that FᵀF is the covariance of the readings from sampling, with t fixed."""
        rows, influence = self.space.rows, self.space.influence(self.cost, self.minimum, readout)
        centred = influence - rows.mean(influence)[:, None]
        return centred * (np.sqrt(rows.counts) / rows.examples)[:, :, None]

    @cached_property
    def pull(self) -> Floats:
        """The noise in each domain's pull on t."""
        return 2 * self.domains.weight * self._noise(self._slopes)

    def solutions(self, inverse: Floats, t_noise: Floats, search: Minimum) -> list[Solution]:
        space, among = self.space, self.domains.among
        by_t = self._response.mT @ -space.signs
        own = self._noise(space.wrong[space.sets])
        through_t = (by_t * (t_noise[among] @ by_t)).sum(axis=1)
        both_ways = 2 * (own * (self.pull @ inverse[among] @ by_t)).sum(axis=1)
        steps = np.repeat(search.steps, len(own))
        converged = self.minimum.converged & search.converged
        end = replace(self.minimum, steps=steps, converged=converged)
        found = ar.describe(space, self.cost, end, self.domains.warm)
        return [
            replace(solution, stderr=np.sqrt(np.clip(solution.stderr**2 + more, 0, 0.25)))
            for solution, more in zip(found, through_t + both_ways, strict=True)
        ]


class _Total:
    """The sum of the domains' minima around one t, as a batch of one problem."""

    def __init__(self, linked: Sequence[_Domains], t: Floats) -> None:
        self.fits = [_Given(domains, t) for domains in linked]
        self.value = np.array([sum(given.at.value.sum() for given in self.fits)])
        self.gradient = np.zeros((1, len(t)))
        for given in self.fits:
            pull = 2 * given.domains.weight * given.at.gaps.sum(axis=0)
            self.gradient[0, given.domains.slots] -= pull

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        hessian = np.zeros((self.gradient.size, self.gradient.size))
        for given in self.fits:
            hessian[given.domains.among] += given.curvature(exact)
        return block(hessian[None], chosen)
