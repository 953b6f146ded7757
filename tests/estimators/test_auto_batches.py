"""The work that `auto` shares between domains and between windows changes no outcome."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from streamacc._methods import auto
from streamacc._methods.auto import groups, model
from streamacc._methods.auto.model import Tree
from streamacc._methods.contract import Options, Refusal, Solution
from streamacc._summaries.cells import cells_of, has_output, labels_of
from tests.support.simulate import simulate, with_copy

ERRORS = np.array([0.3, 0.1, 0.2, 0.15, 0.25])


def relabelled(sample, change):
    return replace(sample, cells=cells_of(change(labels_of(sample.cells))))


def with_bins(sample, scorers):
    """Right outputs get higher bins."""
    right = labels_of(sample.cells) == sample.truth[:, None]
    bins = np.random.default_rng(0).integers(1, 4, right.shape) + right
    bins *= has_output(sample.cells) & (np.arange(right.shape[1]) < scorers)
    return replace(sample, cells=(sample.cells + bins).astype(np.uint16))


def neighbours(classes, seed):
    """Domains of five classifiers, which between them take every turn that a solve can take."""

    def sample(errors=ERRORS, examples=3000, **how):
        return simulate(errors, examples, seed=seed, classes=classes, **how)

    def rules(labels):
        return np.where(labels == np.arange(5) % classes, labels, -1)

    def shy(labels):
        return np.where((np.arange(5) == 0) & (labels[:, 1:2] == 0), -1, labels)

    copied = with_copy(sample(ERRORS[:4]), "c00", "c04", 0.01)
    two_sources = sample(ERRORS[:2])
    for name in "c02", "c03", "c04":
        two_sources = with_copy(two_sources, "c00", name, 0.002)
    return {
        "plain": sample(),
        "small": sample(examples=150),
        "near chance": sample(ERRORS / 4 + 0.38, 400),
        "gaps": sample(coverage=0.7),
        "one silent": sample(coverage=[1, 1, 1, 1, 0]),
        "shy": relabelled(sample(), shy),
        "rules": relabelled(sample(coverage=0.5), rules),
        "shared errors": sample(shared=0.5),
        "a loose group": sample(shared=np.array([0.8, 0.8, 0.8, 0, 0])),
        "declared": sample(shared=np.array([0.8, 0.8, 0, 0, 0])),
        "a copy": copied,
        "another copy": with_copy(sample(ERRORS[:4]), "c02", "c04"),
        "two sources": two_sources,
        "scores": with_bins(sample(), 2),
        "more scores": with_bins(sample(shared=0.5), 3),
        "a copy with scores": with_bins(copied, 2),
        "no first class": relabelled(sample(), lambda labels: labels.clip(1)),
    }


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, Refusal):
        assert (found.status, found.reason) == (expected.status, expected.reason)
        return
    for field in "classifiers", "warnings", "warm", "iterations", "converged", "examples_used":
        assert getattr(found, field) == getattr(expected, field)
    for field in "error", "stderr", "posterior":
        np.testing.assert_allclose(getattr(found, field), getattr(expected, field), 0, 1e-10)


def solved_both_ways(problems):
    together = auto.solve(problems, Options())
    for problem, found in zip(problems, together, strict=True):
        assert_same(found, *auto.solve([problem], Options()))
    return together


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", [2, 3])
def test_a_domain_gets_the_same_alone_and_in_a_mixed_batch(classes):
    samples = [named for seed in range(2) for named in neighbours(classes, seed).items()]

    def problems(rows):
        return [
            replace(sample.rows(rows).problem, groups=(("c00", "c01"),) * (name == "declared"))
            for name, sample in samples
        ]

    cold = solved_both_ways(problems(slice(None, -20)))
    solutions = [found for found in cold if isinstance(found, Solution)]
    assert len(solutions) < len(cold)
    assert {n.code for s in solutions for n in s.warnings} == {"dependent_classifiers", "poor_fit"}
    assert max(solution.iterations for solution in solutions) > 50

    later = [
        problem.given(previous=last if at % 3 and last in solutions else None)
        for at, (problem, last) in enumerate(zip(problems(slice(20, None)), cold, strict=True))
    ]
    mixed = solved_both_ways(later)
    assert {found.warm for found in mixed if isinstance(found, Solution)} == {False, True}


@pytest.mark.parametrize("classes", [2, 3])
def test_the_sparse_matrix_of_large_tables_gives_the_same_sums(classes, monkeypatch):
    samples = neighbours(classes, seed=0)
    del samples["near chance"]  # a long fit magnifies rounding
    problems = [sample.problem for sample in samples.values()]
    pairs = (("c00", "c01"), ("c02", "c03"), ("c04", "c05"))
    problems.append(replace(simulate([0.1] * 6, classes=classes).problem, groups=pairs))
    expected = auto.solve(problems, Options())
    monkeypatch.setattr(model, "_MOST_GATHERED", 0)
    for found, same in zip(solved_both_ways(problems), expected, strict=True):
        assert_same(found, same)


def test_small_tables_are_solved_without_importing_scipy():
    problems = [s.problem for classes in (2, 3) for s in neighbours(classes, seed=0).values()]
    program = (
        "import pickle, sys; from streamacc._methods import auto; "
        "print(len(auto.solve(*pickle.load(sys.stdin.buffer))), 'scipy' in sys.modules)"
    )
    given = pickle.dumps((problems, Options()))
    said = subprocess.check_output([sys.executable, "-c", program], input=given)
    assert said.decode().split() == [str(len(problems)), "False"]


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_a_fit_that_finds_the_classes_in_another_order_names_them_rightly(classes):
    sample = simulate(ERRORS, 5000, classes=classes)
    (right,) = auto.solve([sample.problem], Options())
    turned = np.roll(right.state.model.reshape(-1, classes), 1, axis=1).ravel()
    misled = replace(right, state=right.state._replace(model=turned))
    problems = [sample.problem.given(previous=last) for last in (right, misled)]
    for found in auto.solve(problems, Options()):
        assert found.warm
        assert found.error == pytest.approx(right.error, abs=1e-4)


def test_a_batch_is_swept_together_and_each_domain_only_until_it_settles(monkeypatch):
    problems = [simulate(ERRORS[:4], 3000, seed=seed).problem for seed in range(30)]
    problems.append(simulate([0.44] * 4, 400).problem)
    swept, expect = [], Tree.expect

    def counted(tree, *arguments):
        swept.append(len(tree.symbols))
        return expect(tree, *arguments)

    monkeypatch.setattr(Tree, "expect", counted)
    *quick, slow = (solution.iterations for solution in auto.solve(problems, Options()))
    assert slow > 3 * max(quick)
    assert len(swept) < slow + max(quick)
    assert sum(swept) < 1.2 * (slow + sum(quick))


def test_a_solution_keeps_no_array_of_its_neighbours_alive():
    problems = [simulate(ERRORS, 1000, seed=seed).problem for seed in range(3)]
    solution, *_ = auto.solve(problems, Options())
    held = solution.error, solution.stderr, solution.posterior, *solution.state
    assert all(array.base is None for array in held if isinstance(array, np.ndarray))


def test_a_group_keeps_its_warm_start_when_its_first_member_leaves():
    sample = simulate(ERRORS)
    for name, original in ("x", "c01"), ("y", "c00"), ("z", "c00"):
        sample = with_copy(sample, original, name, 0.01)
    (before,) = auto.solve([sample.problem], Options())
    rest = sample.columns(sample.classifiers[1:]).problem
    warm, cold = auto.solve([rest.given(previous=before), rest], Options())
    assert (warm.warm, cold.warm) == (True, False)
    assert warm.iterations < cold.iterations
    assert warm.error == pytest.approx(cold.error, abs=1e-4)


def sliding(samples, steps, size=2000, step=20):
    """For each window of each sample, a warm solution and a cold one."""
    warm = [None] * len(samples)
    for first in range(0, steps * step, step):
        problems = [sample.rows(slice(first, first + size)).problem for sample in samples]
        warm = auto.solve(
            [p.given(previous=last) for p, last in zip(problems, warm, strict=True)], Options()
        )
        yield from zip(warm, auto.solve(problems, Options()), strict=True)


def test_a_steady_stream_is_seldom_searched_for_groups_and_a_restart_changes_nothing(monkeypatch):
    searched, clusters = [], groups._clusters

    def counted(correlation, varies):
        searched.append(len(varies))
        return clusters(correlation, varies)

    monkeypatch.setattr(groups, "_clusters", counted)
    solved = list(sliding([simulate(ERRORS[:4], 3000, seed=seed) for seed in range(5)], 40))
    again = sum(searched) - len(solved)  # every cold solve searches
    assert 10 < again < len(solved) / 3
    for warm, cold in solved:
        assert (np.abs(warm.error - cold.error) < 0.05 * cold.stderr).all()


def test_a_group_that_forms_slowly_is_found_as_soon_as_a_restart_finds_it():
    shared = (np.arange(4000) >= 2000)[:, None] * np.array([1, 1, 0, 0, 0])
    errors = [0.2, 0.2, 0.1, 0.15, 0.2]
    samples = [simulate(errors, 4000, seed=seed, shared=shared) for seed in range(12)]
    found = [
        [len(solution.state.structure.groups) for solution in pair]
        for pair in sliding(samples, 100)
    ]
    assert (found[0], found[-1]) == ([0, 0], [1, 1])
    assert all(warm >= cold for warm, cold in found)


def test_a_group_that_is_newly_declared_or_withdrawn_counts_at_once():
    plain = simulate(ERRORS).problem
    declared = replace(plain, groups=(("c01", "c03"),))
    apart, grouped = auto.solve([plain, declared], Options())
    swapped = [plain.given(previous=grouped), declared.given(previous=apart)]
    for found, expected in zip(auto.solve(swapped, Options()), (apart, grouped), strict=True):
        assert_same(found, expected)
