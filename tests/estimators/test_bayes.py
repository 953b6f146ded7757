from dataclasses import replace

import numpy as np
import pytest

from benchmarks.datasets import load
from benchmarks.families import (
    BAYESIAN,
    PROFILES,
    SEEDS,
    family_of,
    mad,
    recovery,
    sharing_domains,
    solve,
)
from streamacc._methods.bayes import ee, sampling
from streamacc._methods.contract import Family, Options, Refusal
from tests.support.simulate import simulate, with_classifier

ERRORS = [0.05, 0.1, 0.2, 0.3]


def after(solutions, earlier, domains):
    """The family of these domains, each with its solution from among the earlier ones."""
    previous = {d.name: solution for d, solution in zip(earlier, solutions, strict=True)}
    return Family(tuple(replace(d.problem, previous=previous.get(d.name)) for d in domains))


def assert_close(solution, domain, within):
    errors = dict(zip(solution.classifiers, solution.error, strict=True))
    assert errors == pytest.approx(domain.true_errors(), abs=within)


@pytest.mark.parametrize("method", BAYESIAN)
@pytest.mark.parametrize(("name", "most"), [("nell", 0.5), ("brain", 4.2)])
def test_the_papers_data_is_estimated_closely(data, method, name, most):
    domains = load(name)
    assert mad(domains, solve(method, family_of(domains))) <= most


def test_small_domains_that_share_rates_do_better_together():
    families = [sharing_domains(PROFILES["far apart"], seed=seed)[0] for seed in SEEDS]
    gaps = {m: np.mean([mad(f, solve(m, family_of(f))) for f in families]) for m in BAYESIAN}
    assert max(gaps["cee"], gaps["hcee"]) < 0.95 * gaps["ee"]


def test_cee_recovers_the_clusters_of_domains():
    domains, rates = sharing_domains(PROFILES["close"], examples=300)
    assert recovery("cee", solve("cee", family_of(domains)), rates) == (1, 1)


def test_hcee_recovers_the_clusters_of_rates_over_its_draws():
    domains, rates = sharing_domains([(0.03, 0.15, 0.35), (0.35, 0.03, 0.15)], 2, examples=3000)
    solutions, together = [None] * len(domains), 0
    for _ in range(20):
        solutions = solve("hcee", after(solutions, domains, domains))
        drawn = [cluster for s in solutions for cluster in s.state.clusters.values()]
        together += np.array([[a == b for a in drawn] for b in drawn]) / 20
    assert np.array_equal(together > 0.25, rates.reshape(-1, 1) == rates.ravel())


@pytest.mark.parametrize("method", BAYESIAN)
def test_domains_may_differ_in_classifiers_classes_and_coverage(method):
    domains = [
        simulate(ERRORS, 5000, domain="plain"),
        simulate([0.3, 0.2, 0.1], 5000, classes=5, domain="five"),
        simulate([0.25, 0.1, 0.15, 0.1, 0.3], 5000, coverage=0.6, domain="gaps"),
    ]
    for domain, solution in zip(domains, solve(method, family_of(domains)), strict=True):
        assert_close(solution, domain, within=0.025)
        assert solution.posterior.shape == (len(domain.table), domain.classes)


def test_a_class_that_nobody_gives_changes_nothing():
    problem = simulate(ERRORS, 5000, classes=3).problem
    three, fifty = (ee.solve(replace(problem, classes=n), Options()) for n in (3, 50))
    assert fifty.error == pytest.approx(three.error, abs=0.001)
    assert not fifty.posterior[:, 3:].any()


def test_a_classifier_that_never_answers_is_left_out():
    domain = with_classifier(simulate(ERRORS, 5000), "a-silent-one", -1)
    assert_close(ee.solve(domain.problem, Options()), domain, within=0.015)


def test_stderr_is_the_spread_of_estimates_over_samples():
    fits = [ee.solve(simulate(ERRORS, 3000, seed=s).problem, Options(seed=s)) for s in range(40)]
    ratio = np.mean([f.stderr for f in fits], axis=0) / np.std([f.error for f in fits], axis=0)
    assert ratio == pytest.approx(1, abs=0.3)
    assert all(fit.converged for fit in fits)


def test_more_examples_of_the_same_patterns_take_no_more_sweeps():
    few = simulate(ERRORS, 10_000).problem
    many = replace(few, table=replace(few.table, counts=few.table.counts * 10**5))
    small, large = ee.solve(few, Options()), ee.solve(many, Options())
    assert large.iterations == small.iterations
    assert large.stderr == pytest.approx(small.stderr / 10**2.5, rel=0.3)


def test_a_chain_that_still_wanders_says_so():
    problem = simulate([0.1, 0.2, 0.5], 200_000).problem
    assert not ee.solve(problem, Options()).converged


@pytest.mark.parametrize("method", BAYESIAN)
def test_a_chain_goes_on_when_classifiers_and_domains_come_and_go(method):
    before = [simulate(ERRORS, 5000, seed=i, domain=name) for i, name in enumerate("abc")]
    now = [
        simulate([*ERRORS, 0.15], 5000, seed=4, domain="b"),
        simulate(ERRORS[:3], 5000, seed=5, domain="c"),
        simulate(ERRORS, 5000, seed=6, domain="d"),
    ]
    first = solve(method, family_of(before))
    second = solve(method, after(first, before, now))
    assert [solution.warm for solution in second] == [True, True, False]
    assert second[0].state.sweeps == first[1].state.sweeps + second[0].iterations
    for domain, solution in zip(now, second, strict=True):
        assert_close(solution, domain, within=0.02)


def test_a_warm_chain_needs_fewer_sweeps():
    problem = simulate(ERRORS).problem
    cold = ee.solve(problem, Options())
    assert ee.solve(replace(problem, previous=cold), Options()).iterations < cold.iterations


@pytest.mark.parametrize("method", BAYESIAN)
def test_a_classifier_that_goes_bad_leaves_its_cluster(method):
    before = [simulate(ERRORS, 50_000, seed=i, domain=name) for i, name in enumerate("abc")]
    now = [simulate([0.15, *ERRORS[1:]], 50_000, domain="a"), *before[1:]]
    second = solve(method, after(solve(method, family_of(before)), before, now))
    for domain, solution in zip(now, second, strict=True):
        assert solution.warm
        assert_close(solution, domain, within=0.005)


def test_a_chain_that_would_be_trapped_starts_again():
    previous = ee.solve(simulate([0.02, 0.3, 0.3, 0.3, 0.3]).problem, Options())
    domain = simulate([0.98, 0.3, 0.3, 0.3, 0.3])
    solution = ee.solve(replace(domain.problem, previous=previous), Options())
    assert not solution.warm
    assert_close(solution, domain, within=0.015)


@pytest.mark.parametrize("method", ["cee", "hcee"])
def test_a_large_family_is_solved_in_even_parts_whatever_its_order(method, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_DOMAINS_TOGETHER", 4)
    domains = [simulate(ERRORS, 2000, seed=index, domain=f"d{index}") for index in range(6)]
    whole = solve(method, family_of(domains[::-1]))[::-1]
    parts = [*solve(method, family_of(domains[:3])), *solve(method, family_of(domains[3:]))]
    assert np.array_equal([s.error for s in whole], [s.error for s in parts])


def test_a_wide_table_gets_fewer_sweeps(monkeypatch):
    monkeypatch.setattr(sampling, "_CELLS_PER_SOLVE", 1)
    domain = simulate(np.linspace(0.1, 0.4, 200), 1000)
    solution = ee.solve(domain.problem, Options())
    assert solution.iterations <= 64
    assert_close(solution, domain, within=0.001)


def test_a_table_past_the_limit_is_refused_and_its_family_is_not(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_CELLS", 10_000)
    wide, narrow = simulate([0.2] * 20, 500, domain="wide"), simulate(ERRORS, domain="narrow")
    refused, solved = solve("cee", family_of([wide, narrow]))
    assert refused.status == "unsupported"
    assert_close(solved, narrow, within=0.01)
    with pytest.raises(Refusal, match="use auto"):
        ee.solve(wide.problem, Options())
