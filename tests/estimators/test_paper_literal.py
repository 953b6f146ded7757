"""Our solvers against the paper's problems, stated word for word to a general solver.

The unknowns are the joint error rates e_A themselves. The one constraint that is ours is that
they form a distribution.
"""

from itertools import combinations

import numpy as np
import pytest
from scipy.linalg import qr
from scipy.optimize import minimize

from benchmarks.paper import estimated_rates
from streamacc._methods.contract import Options
from streamacc._methods.paper.splits import SideMasses
from streamacc._methods.paper.views import Rows, complete_rows
from streamacc._summaries.cells import labels_of
from tests.support.assessing import assessed, assessed_family
from tests.support.simulate import simulate

SAMPLES = {
    "three": simulate([0.1, 0.2, 0.3], 400, shared=0.4),
    "four": simulate([0.05, 0.1, 0.2, 0.3], 300, shared=np.array([0.7, 0.7, 0, 0.3])),
    "four, with unseen splits": simulate([0.02, 0.05, 0.1, 0.3], 100, seed=3, shared=0.3),
    "five": simulate([0.1, 0.15, 0.2, 0.25, 0.3], 500, shared=np.array([0.6, 0, 0.6, 0, 0.6])),
}
every_sample = pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)


class Paper:
    """The paper's quantities, for sets of up to `order` classifiers."""

    def __init__(self, sample, order=None):
        self.labels, self.n = labels_of(sample.cells), len(sample.classifiers)
        sizes = range(1, (order or self.n) + 1)
        self.sets = [a for size in sizes for a in combinations(range(self.n), size)]
        self.masks = [sum(1 << i for i in a) for a in self.sets]
        self.members = np.array([[i in a for i in range(self.n)] for a in self.sets])
        within = np.array([[set(i) <= set(a) for i in self.sets] for a in self.sets])
        size = self.members.sum(axis=1)
        # a_A = e_A + 1 + Σ_{I ⊆ A} (−1)^|I| e_I
        self.to_agreement = np.eye(len(size)) + within * (-1.0) ** size
        self.observed = np.array(
            [(np.ptp(self.labels[:, a], axis=1) == 0).mean() for a in self.sets]
        )
        # P(exactly Z is wrong) = Σ_{A ⊇ Z} (−1)^(|A| − |Z|) e_A
        self.to_exact = within.T * (-1.0) ** (size - size[:, None])
        self.larger, self.smaller = (within & (size[:, None] == size + 1)).nonzero()
        self.independent = 0.2**size

    def dependence(self, e):
        return ((e - np.where(self.members, e[: self.n], 1).prod(axis=1)) ** 2).sum()

    def exact(self, e):
        """The distribution of the wrong set, by bit mask."""
        q = np.zeros(2**self.n)
        q[self.masks] = self.to_exact @ e
        q[0] = 1 - q.sum()
        return q

    def log_likelihood(self, e):
        q, ones = self.exact(e), self.labels @ (1 << np.arange(self.n))
        return np.log(np.maximum(q[ones] + q[2**self.n - 1 - ones], 1e-12)).sum()

    def agreement_gaps(self):
        """Only the independent equations, since the solver cannot take redundant ones."""
        _, r, order = qr(self.to_agreement.T, pivoting=True)
        kept = order[np.abs(r.diagonal()) > 1e-9]
        return lambda e: (self.to_agreement @ e + 1 - self.observed)[kept]

    def ordering(self, e):
        return np.concatenate([e, e[self.smaller] - e[self.larger]])

    def solve(self, objective, *limits, agreement=True):
        equations = [self.agreement_gaps()] if agreement else []
        return general_minimum(objective, self.independent, equations, limits)


def general_minimum(objective, start, equations, limits):
    constraints = [{"type": "eq", "fun": f} for f in equations]
    constraints += [{"type": "ineq", "fun": f} for f in limits]
    options = {"ftol": 1e-13, "maxiter": 500}
    return minimize(objective, start, method="SLSQP", constraints=constraints, options=options).x


def ours(paper, sample, method, **options):
    return estimated_rates(assessed(sample.table, method, **options).solution)[paper.masks]


@every_sample
def test_true_joint_errors_give_the_observed_agreement_of_every_set(sample):
    paper = Paper(sample)
    wrong = paper.labels != sample.truth[:, None]
    e = np.array([wrong[:, a].all(axis=1).mean() for a in paper.sets])
    assert paper.to_agreement @ e + 1 == pytest.approx(paper.observed)


@every_sample
def test_clique_counts_give_the_observed_agreement_of_every_set(sample):
    paper, rows = Paper(sample), Rows([complete_rows(sample.problem, Options())])
    splits = SideMasses(rows, Options())
    unsplit = [
        splits.frequencies[0] @ (np.ptp(splits.signs[:, a], axis=1) == 0) for a in paper.sets
    ]
    assert unsplit == pytest.approx(paper.observed)


@every_sample
def test_ar_solves_the_papers_problem(sample):
    paper = Paper(sample)
    expected = paper.solve(paper.dependence, paper.exact)
    assert ours(paper, sample, "ar") == pytest.approx(expected, abs=1e-4)


@every_sample
def test_ar_optimistic_solves_the_papers_problem(sample):
    paper = Paper(sample)
    expected = paper.solve(lambda e: e @ e, paper.exact)
    assert ours(paper, sample, "ar-optimistic") == pytest.approx(expected, abs=1e-4)


@every_sample
@pytest.mark.parametrize("weight", [10, 3000])
def test_map_solves_the_papers_problem(sample, weight):
    paper = Paper(sample)

    def objective(e):
        return paper.dependence(e) - paper.log_likelihood(e) / weight

    expected = paper.solve(objective, paper.exact, agreement=False)
    found = ours(paper, sample, "map", prior_weight=weight)
    assert objective(found) <= objective(expected) + 1e-9
    assert found == pytest.approx(expected, abs=1e-3)  # the general solver stops a little short


@every_sample
@pytest.mark.parametrize("order", [2, 3, 4])
def test_ar_of_an_order_solves_the_papers_problem(sample, order):
    paper = Paper(sample, order)
    expected = paper.solve(paper.dependence, paper.ordering if order < paper.n else paper.exact)
    error = assessed(sample.table, f"ar-{order}").solution.error
    assert error == pytest.approx(expected[: paper.n], abs=1e-4)


@pytest.mark.parametrize("method", ["ar", "map"])
def test_the_papers_bound_on_each_rate_is_an_option(method):
    sample = simulate([0.1, 0.15, 0.2, 0.6], 1000)
    paper = Paper(sample)
    expected = paper.solve(
        lambda e: paper.dependence(e) - (method == "map") * paper.log_likelihood(e) / 10,
        paper.exact,
        lambda e: 0.5 - e[:4],
        agreement=method == "ar",
    )
    found = ours(paper, sample, method, each_better_than_chance=True)
    assert found[3] == pytest.approx(0.5)
    assert found == pytest.approx(expected, abs=2e-4)


def test_ar_coupled_solves_the_papers_problem():
    rates = [0.1, 0.2, 0.3, 0.15], [0.3, 0.1, 0.1, 0.2], [0.2, 0.3, 0.05, 0.1]
    shared = np.array([0.6, 0.6, 0, 0])
    samples = [simulate(e, 500, seed=seed, shared=shared) for seed, e in enumerate(rates)]
    papers, (i, j) = [Paper(sample) for sample in samples], np.triu_indices(4, 1)

    def objective(x):
        e = x.reshape(3, -1)
        pairs = e[:, 4:10] - e[:, i] * e[:, j]
        return sum(map(papers[0].dependence, e)) + 5 * ((pairs - pairs.mean(axis=0)) ** 2).sum()

    def in_each(functions):
        return [lambda x, d=d, f=f: f(x.reshape(3, -1)[d]) for d, f in enumerate(functions)]

    expected = general_minimum(
        objective,
        np.tile(papers[0].independent, 3),
        in_each(paper.agreement_gaps() for paper in papers),
        in_each(paper.exact for paper in papers),
    )
    tables = {str(d): sample.table for d, sample in enumerate(samples)}
    found = assessed_family(tables, "ar-coupled", coupling=5).values()
    errors = np.array([assessment.solution.error for assessment in found])
    assert errors == pytest.approx(expected.reshape(3, -1)[:, :4], abs=1e-4)
