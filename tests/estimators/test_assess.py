"""From a family's tables to its records."""

import time
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from streamacc._config.config import parse_config
from streamacc._estimating.assess import DomainWindow, assess
from streamacc._methods import majority
from streamacc._methods.contract import Method, Solution
from streamacc._methods.registry import METHODS
from streamacc._summaries.cells import labels_of
from tests.support.assessing import NOW, assessed, assessed_family
from tests.support.simulate import simulate, table_of, with_copy

TABLE = simulate([0.1, 0.2, 0.3], 1000).table


def methods_run(written, domains):
    windows = [DomainWindow(domain, TABLE) for domain in domains]
    found = assess(windows, parse_config(written), NOW, time.process_time)
    return {domain: [a.estimate.method for a in found[domain]] for domain in domains}


def test_each_domain_gets_its_own_methods_in_its_own_order():
    wanted = {"a": ["ar", "majority"], "b": ["majority", "ar-coupled", "ar"]}
    written = {"domains": {name: {"methods": methods} for name, methods in wanted.items()}}
    assert methods_run(written, "ab") == wanted


def test_many_wide_domains_take_no_more_working_memory_than_a_few():
    wide = simulate([0.1] * 200, 3).table

    def working_bytes(domains):
        windows = [DomainWindow(f"d{n}", wide, family=f"d{n}") for n in range(domains)]
        tracemalloc.start()
        found = assess(windows, parse_config(), NOW, time.process_time)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert len(found) == domains
        return peak - kept

    assert working_bytes(24) < 1.5 * working_bytes(6)


def test_a_default_method_that_does_not_apply_is_skipped():
    found = methods_run({"domains": {"many": {"classes": ["x", "y", "z"]}}}, ["two", "many"])
    assert found == {"two": ["auto", "ar", "map"], "many": ["auto"]}


def raising(problem, options):
    raise ZeroDivisionError


def not_finite(problem, options):
    return replace(majority.solve(problem, options), error=np.full(3, np.nan))


def misshapen(problem, options):
    return replace(majority.solve(problem, options), error=np.zeros(2))


@pytest.mark.parametrize("fault", [raising, not_finite, misshapen])
@pytest.mark.parametrize("together", ["domain", "batch", "family"])
def test_a_fault_in_one_domain_stays_there(monkeypatch, caplog, fault, together):
    def solve(problem, options):
        return (fault if problem.domain == "bad" else majority.solve)(problem, options)

    def solve_all(problems, options):
        return [solve(problem, options) for problem in problems]

    method = {
        "domain": Method(solve),
        "batch": Method(solve_batch=solve_all),
        "family": Method(solve_family=lambda family, options: solve_all(family.problems, options)),
    }[together]
    monkeypatch.setitem(METHODS, "majority", method)
    found = assessed_family(dict.fromkeys(["first", "bad", "last"], TABLE), "majority")
    assert [a.estimate.status for a in found.values()] == ["ok", "failed", "ok"]
    assert found["bad"].estimate.errors == {}
    assert "majority failed on bad" in caplog.text


def test_figures_from_a_posterior_that_knows_the_truth_are_the_true_ones(monkeypatch):
    sample = simulate([0.0, 0.2, 0.3, 0.25], 3000, classes=3, coverage=np.array([1, 1, 0.8, 0.6]))

    def oracle(problem, options):
        return Solution(
            classifiers=sample.classifiers,
            error=np.array(list(sample.true_errors().values())),
            stderr=np.zeros(4),
            posterior=np.eye(3)[problem.table.labels[:, 0]],
            examples_used=3000,
            models_classes=True,
        )

    monkeypatch.setitem(METHODS, "majority", Method(oracle))
    estimate = assessed(sample.table, "majority", classes=3).estimate
    labels, truth = labels_of(sample.cells), sample.truth
    both = (labels[:, 2:] >= 0).all(axis=1)
    assert estimate.pairs[-1].joint_error == pytest.approx(
        (labels[both, 2:] != truth[both, None]).all(axis=1).mean()
    )
    precision = (truth[labels[:, 3] == 2] == 2).mean()
    recall = (labels[(truth == 2) & (labels[:, 3] >= 0), 3] == 2).mean()
    found = estimate.classifiers["c03"]
    assert found.precision["class 2"] == pytest.approx(precision)
    assert found.recall["class 2"] == pytest.approx(recall)
    assert found.f1["class 2"] == pytest.approx(2 * precision * recall / (precision + recall))
    assert estimate.prevalence["class 2"] == pytest.approx((truth == 2).mean())
    assert estimate.dependence is None  # since a rate is 0


def test_dependence_is_the_mean_relative_gap_from_independence():
    table = simulate([0.1, 0.2, 0.3, 0.2], shared=np.array([0.6, 0.6, 0, 0])).table
    estimate = assessed(table, "ar").estimate
    products = [np.prod([estimate.errors[n] for n in pair.classifiers]) for pair in estimate.pairs]
    ratios = np.array([pair.joint_error for pair in estimate.pairs]) / products
    assert estimate.dependence == pytest.approx(np.abs(ratios - 1).mean())


def test_only_methods_that_model_classes_report_them():
    estimate = assessed(TABLE, "ar").estimate
    assert (estimate.prevalence, estimate.classifiers["c00"].recall) == (None, None)


def test_the_most_dependent_pairs_are_the_ones_kept():
    sample = with_copy(simulate([0.2] * 40, 1000), "c39", "copy", 0.05)
    pairs = assessed(sample.table, "ar-2").estimate.pairs
    assert len(pairs) == 500
    assert pairs[-1].classifiers == ("c39", "copy")


def test_what_is_observed_is_published_without_an_estimate():
    estimate = assessed(table_of({"1--": 3, "00-": 1}), "ar").estimate
    observed = [(c.coverage, c.positive_rate) for c in estimate.classifiers.values()]
    assert observed == [(1, 0.75), (0.25, 0), (0, None)]
    assert (estimate.status, estimate.positive) == ("insufficient_data", "1")
