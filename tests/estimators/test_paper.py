"""The paper's methods on simulated streams and on the paper's data."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from benchmarks.datasets import load
from benchmarks.paper import mads, simulated_family, solved
from streamacc._config.config import parse_config
from streamacc._errors import ConfigError
from streamacc._methods.contract import Options, Problem, Refusal
from streamacc._methods.paper import newton
from streamacc._methods.registry import find_method
from streamacc._summaries.table import Table
from tests.support.assessing import assessed, assessed_family, solved_alone, warned
from tests.support.simulate import simulate, table_of, with_copy

SHARED = np.array([0.6, 0.6, 0, 0, 0])


def family(examples, shared, domains=12, seed=0):
    return {str(d): s for d, s in enumerate(simulated_family(shared, examples, domains, seed))}


def tables_of(samples):
    return {name: sample.table for name, sample in samples.items()}


def assert_stderr_is_the_spread(solutions):
    spread = np.std([solution.error for solution in solutions], axis=0)
    assert np.mean([s.stderr for s in solutions], axis=0) == pytest.approx(spread, rel=0.25)


@pytest.mark.parametrize(
    ("method", "on_nell", "on_brain"),
    [("ar", 0.55, 4.7), ("ar-2", 0.55, 5.2), ("map", 0.6, 5.0), ("mle", 0.8, 5.2)],
)
def test_the_papers_data_is_estimated_as_well_as_published(data, method, on_nell, on_brain):
    for name, target in ("nell", on_nell), ("brain", on_brain):
        single, _, _, refused = mads(method, load(name))
        assert single <= target
        assert not refused


def test_map_converges_to_ar_on_nell(data):
    for by_map, by_ar in zip(solved("map", load("nell")), solved("ar", load("nell")), strict=True):
        assert by_map.converged
        assert by_map.error == pytest.approx(by_ar.error, abs=0.001)


@pytest.mark.parametrize(
    "method", ["independent", "ar", "ar-2", "ar-3", "ar-optimistic", "mle", "map"]
)
@pytest.mark.parametrize("coverage", [1.0, 0.8])
def test_stderr_is_the_spread_over_repeated_samples(method, coverage):
    errors, solve = [0.05, 0.1, 0.15, 0.2, 0.3], partial(solved_alone, method)
    samples = (simulate(errors, 2000, seed=s, shared=SHARED, coverage=coverage) for s in range(120))
    assert_stderr_is_the_spread([solve(sample.problem, Options()) for sample in samples])


def test_the_coupled_stderr_counts_the_noise_of_the_whole_family():
    runs = (tables_of(family(2000, SHARED, domains=3, seed=seed)) for seed in range(100))
    assert_stderr_is_the_spread([assessed_family(run, "ar-coupled")["0"].solution for run in runs])


@pytest.mark.parametrize("method", ["ar", "ar-2", "ar-3", "ar-optimistic", "map"])
def test_warm_and_cold_agree_while_the_good_and_the_bad_slowly_change_places(method):
    before, after = np.array([0.05, 0.1, 0.2, 0.7, 0.8]), np.array([0.8, 0.75, 0.2, 0.05, 0.1])
    solve, warm, warm_solves = partial(solved_alone, method), None, 0
    for share in np.linspace(0, 1, 60):
        problem = simulate(before + (after - before) * share, 3000, shared=SHARED).problem
        warm = solve(replace(problem, previous=warm), Options())
        assert warm.error == pytest.approx(solve(problem, Options()).error, abs=0.001)
        warm_solves += warm.warm
    assert warm_solves > 30


@pytest.mark.parametrize("method", ["ar", "map"])
def test_a_warm_start_takes_fewer_steps(method):
    sample = simulate(np.linspace(0.1, 0.35, 8), 3050)
    before, after = sample.rows(slice(3000)).table, sample.rows(slice(50, None)).table
    warm = assessed(after, method, assessed(before, method))
    assert warm.estimate.solver.iterations < assessed(after, method).estimate.solver.iterations


def mixed_windows():
    """Domains of five classifiers, each before and after its window slides."""
    rng = np.random.default_rng(0)
    for seed in range(24):
        errors = rng.choice([0, 0.02, 0.1, 0.2, 0.3, 0.4, 0.7], 5)
        coverage = [[1] * 5, [0.9] * 5, [1, 1, 1, 1, 0.2], [1, 1, 0.1, 0.1, 0.1]][seed % 6 % 4]
        examples, shared = rng.choice([400, 3000]), SHARED * (seed % 2)
        sample = simulate(errors, examples, seed=seed, coverage=coverage, shared=shared)
        yield sample.rows(slice(-20)).problem, sample.rows(slice(20, None)).problem


@pytest.mark.parametrize("method", ["ar", "ar-2", "ar-3", "ar-optimistic", "mle", "map"])
def test_a_domain_gets_the_same_alone_as_in_a_mixed_batch(method):
    solve = partial(find_method(method).solve_batch, options=Options())
    before, after = zip(*mixed_windows(), strict=True)
    problems = [
        problem if n % 5 == 0 or isinstance(last, Refusal) else replace(problem, previous=last)
        for n, (problem, last) in enumerate(zip(after, solve(before), strict=True))
    ]
    steps = set()
    for problem, together in zip(problems, solve(problems), strict=True):
        (alone,) = solve([problem])
        if isinstance(alone, Refusal):
            assert together.reason == alone.reason
            continue
        for figures in "error", "stderr", "joint_error", "posterior":
            assert getattr(together, figures) == pytest.approx(getattr(alone, figures), abs=1e-8)
        for fact in "classifiers", "warnings", "examples_used", "warm", "iterations", "converged":
            assert getattr(together, fact) == getattr(alone, fact)
        steps.add(alone.iterations)
    assert len(steps) > 1


def test_map_is_as_sure_as_ar_of_millions_of_examples():
    for seed in range(12):
        table = simulate([0.3, 0.7, 0.2, 0.1], 5000, seed=seed, shared=[0.5, 0.9, 0, 0]).table
        problem = Problem("it", replace(table, counts=table.counts * 1000))
        by_map, by_ar = (solved_alone(method, problem, Options()) for method in ("map", "ar"))
        assert by_map.stderr == pytest.approx(by_ar.stderr, rel=0.05)


def test_independent_is_exact_on_exactly_independent_counts():
    errors, counts = np.array([0.1, 0.2, 0.3]), {}
    for wrong in np.ndindex(2, 2, 2):
        counts["".join(map(str, wrong))] = round(1000 * np.where(wrong, errors, 1 - errors).prod())
    assert assessed(table_of(counts), "independent").solution.error == pytest.approx(errors)


def test_mle_gives_each_pair_its_observed_agreement():
    estimate = assessed(simulate([0.1, 0.2, 0.3, 0.1, 0.2], shared=SHARED).table, "mle").estimate
    for pair in estimate.pairs:
        either = sum(estimate.errors[name] for name in pair.classifiers)
        assert 1 - either + 2 * pair.joint_error == pytest.approx(pair.agreement)


def test_map_without_a_prior_is_mle():
    table = simulate([0.1, 0.2, 0.3, 0.1, 0.2], 500, shared=SHARED).table
    errors = assessed(table, "map", prior_weight=0).estimate.errors
    assert (
        errors == assessed(table, "mle").estimate.errors != assessed(table, "map").estimate.errors
    )


def test_coupling_helps_where_dependence_is_shared():
    samples = family(2000, SHARED)

    def mad(method):
        found = assessed_family(tables_of(samples), method)
        return np.mean([samples[name].mad(found[name].estimate.errors) for name in samples])

    assert mad("ar-coupled") < 0.85 * mad("ar")


def test_a_coupling_of_0_is_ar():
    tables = tables_of(family(500, SHARED, domains=3))
    found = assessed_family(tables, "ar-coupled", coupling=0)
    for name, table in tables.items():
        alone = assessed(table, "ar").estimate.errors
        assert found[name].estimate.errors == pytest.approx(alone, abs=1e-12)


def test_a_domain_too_wide_to_couple_leaves_the_others_coupled():
    tables = tables_of(family(500, SHARED, domains=3))
    found = assessed_family(tables | {"wide": simulate([0.2] * 20, 200).table}, "ar-coupled")
    assert found["wide"].estimate.status == "unsupported"
    assert found["0"].estimate.errors == assessed_family(tables, "ar-coupled")["0"].estimate.errors


@pytest.mark.parametrize("name", ["ar-1", "ar-0", "ar-03", "ar-", "ar-2.5", "ar-3\n", "ar-M"])
def test_an_order_must_be_a_whole_number_from_2(name):
    assert find_method(name) is None
    with pytest.raises(ConfigError, match="is not one of"):
        parse_config({"estimation": {"methods": [name]}})


def test_min_coverage_decides_who_is_left_out():
    table = simulate([0.1, 0.15, 0.2, 0.25], coverage=np.array([1, 1, 1, 0.3])).table
    assert warned(assessed(table, "ar").estimate, "low_coverage") == [("c03",)]
    assert len(assessed(table, "ar", min_coverage=0).estimate.errors) == 4


def test_classifiers_are_left_out_until_the_complete_rows_are_no_sliver():
    estimate = assessed(simulate([0.1] * 8, coverage=0.6).table, "ar").estimate
    assert estimate.examples_used > estimate.window.examples / 10
    assert len(warned(estimate, "low_coverage")[0]) == 4


def test_leaving_a_classifier_out_can_leave_too_few_sources():
    sample = with_copy(simulate([0.3, 0.1, 0.2], coverage=np.array([1, 1, 0.2])), "c00", "copy")
    estimate = assessed(sample.table, "ar").estimate
    assert estimate.status == "unidentifiable"
    assert "ar-2" in estimate.reason


def test_ar_2_needs_no_complete_row():
    sample = simulate([0.1, 0.2, 0.3], 60_000)
    cells = sample.cells.copy()
    cells[np.arange(60_000), np.arange(60_000) % 3] = 1
    table = Table.of(sample.classifiers, cells)
    assert assessed(table, "ar-2").solution.error == pytest.approx([0.1, 0.2, 0.3], abs=0.015)
    assert assessed(table, "ar").estimate.status == "insufficient_data"


def test_a_search_that_runs_out_of_work_says_so(monkeypatch):
    monkeypatch.setattr(newton, "MOST_WORK", 1)
    estimate = assessed(simulate([0.1, 0.2, 0.3, 0.2]).table, "ar").estimate
    assert warned(estimate, "not_converged") == [()]
