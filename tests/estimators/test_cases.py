"""Awkward windows, and what the record must say of them."""

import numpy as np
import pytest

from streamacc._summaries.cells import labels_of
from tests.support.assessing import (
    EVERY_METHOD,
    MANY_CLASS_METHODS,
    assessed,
    assessed_family,
    warned,
)
from tests.support.simulate import simulate, table_of, with_classifier, with_copy

every_method = pytest.mark.parametrize("method", EVERY_METHOD)
NEED_COMPLETE_ROWS = ("ar", "ar-3", "ar-optimistic", "ar-coupled", "mle", "map")


@every_method
def test_three_classifiers_that_always_say_0_are_not_called_perfect(method):
    estimate = assessed(table_of({"000": 500}), method).estimate
    assert (estimate.status, estimate.errors) == ("unidentifiable", {})
    assert warned(estimate, "constant_classifier") == [("c00", "c01", "c02")]


@pytest.mark.parametrize("method", ["auto", "ar", "ar-coupled", "cee"])
@pytest.mark.parametrize("examples", [0, 1, 2])
def test_a_nearly_empty_domain_does_not_affect_its_neighbour(method, examples):
    healthy = simulate([0.1, 0.2, 0.3]).table
    found = assessed_family({"tiny": table_of({"101": examples}), "healthy": healthy}, method)
    assert found["tiny"].estimate.status == "insufficient_data"
    alone = assessed_family({"healthy": healthy}, method)
    assert found["healthy"].estimate.errors == alone["healthy"].estimate.errors != {}


@every_method
@pytest.mark.parametrize("third", ["", "-"])
def test_two_classifiers_are_unidentifiable_but_their_agreement_is_published(method, third):
    table = table_of({"00" + third: 500, "11" + third: 300, "01" + third: 200})
    estimate = assessed(table, method).estimate
    assert (estimate.status, estimate.errors) == ("unidentifiable", {})
    assert [(p.classifiers, p.agreement) for p in estimate.pairs] == [(("c00", "c01"), 0.8)]


@every_method
def test_agreement_that_no_independent_errors_explain(method):
    estimate = assessed(table_of({"110": 100, "101": 100, "011": 100}), method).estimate
    if method == "independent":
        assert (estimate.status, estimate.errors) == ("unsupported", {})
    else:
        assert len(estimate.errors) == 3
        assert all(0 <= error <= 1 for error in estimate.errors.values())


@pytest.mark.parametrize("method", ["independent", "ar", "ar-2", "map", "mle", "auto"])
def test_a_classifier_worse_than_chance_is_reported_so_in_every_window(method):
    found = None
    for seed in range(6):
        found = assessed(simulate([0.1, 0.1, 0.9], 3000, seed=seed).table, method, found)
        assert list(found.estimate.errors.values()) == pytest.approx([0.1, 0.1, 0.9], abs=0.03)
        assert warned(found.estimate, "worse_than_chance") == [("c02",)]


@every_method
def test_a_copy_is_named_with_its_original(method):
    table = with_copy(simulate([0.3, 0.1, 0.2]), "c00", "copy").table
    estimate = assessed(table, method).estimate
    assert warned(estimate, "dependent_classifiers") == [("c00", "copy")]


def test_auto_ranks_three_classifiers_rightly_beside_a_copy():
    table = with_copy(simulate([0.3, 0.1, 0.2]), "c00", "copy").table
    errors = assessed(table, "auto").estimate.errors
    assert errors["c01"] < errors["c02"] < errors["c00"]


@every_method
@pytest.mark.parametrize("third", ["copy", "opposite", "constant"])
def test_a_third_classifier_that_adds_nothing_leaves_two_unidentifiable(method, third):
    two = simulate([0.3, 0.1], 2000)
    first = labels_of(two.cells[:, 0])
    labels = {"copy": first, "opposite": 1 - first, "constant": 0}[third]
    estimate = assessed(with_classifier(two, third, labels).table, method).estimate
    assert (estimate.status, estimate.errors) == ("unidentifiable", {})


@every_method
def test_a_third_classifier_that_guesses_leaves_two_weakly_identified(method):
    estimate = assessed(simulate([0.1, 0.2, 0.5]).table, method).estimate
    assert len(warned(estimate, "weakly_identified")) == 1


@every_method
def test_a_rare_rule_does_not_cut_the_models_down_to_its_rows(method):
    sample = simulate([0.1, 0.15, 0.2, 0.05], coverage=np.array([1, 1, 1, 0.01]))
    estimate = assessed(sample.table, method).estimate
    assert estimate.examples_used == 20_000
    without = assessed(sample.table.select(sample.classifiers[:3]), method).estimate
    assert {n: estimate.errors[n] for n in without.errors} == pytest.approx(
        without.errors, abs=0.005
    )
    if method in NEED_COMPLETE_ROWS:
        assert warned(estimate, "low_coverage") == [("c03",)]
        assert estimate.classifiers["c03"].error is None


def test_a_classifier_stuck_at_0_has_a_small_error_beside_a_recall_of_0():
    sample = with_classifier(simulate([0.002, 0.003, 0.004], prevalence=0.01), "stuck", 0)
    estimate = assessed(sample.table, "auto").estimate
    stuck = estimate.classifiers["stuck"]
    assert warned(estimate, "constant_classifier") == [("stuck",)]
    assert stuck.error == pytest.approx(0.01, abs=0.002)
    assert (stuck.recall["1"], stuck.precision["1"], stuck.f1["1"]) == (0, None, 0)


@pytest.mark.parametrize("method", ["auto", "ee", "ar-2"])
def test_a_rule_of_one_class_has_its_error_over_what_it_answered(method):
    models = simulate([0.05, 0.1, 0.15], 50_000)
    fires = np.random.default_rng(1).random(50_000) < np.where(models.truth, 0.036, 0.004)
    sample = with_classifier(models, "rule", np.where(fires, 1, -1))
    estimate = assessed(sample.table, method).estimate
    rule = estimate.classifiers["rule"]
    assert rule.coverage == pytest.approx(fires.mean())
    assert rule.error == pytest.approx(sample.true_errors()["rule"], abs=0.04)
    assert estimate.warnings == ()


def test_rows_without_any_output_are_no_evidence():
    estimate = assessed(table_of({"---": 100}), "auto").estimate
    assert (estimate.status, estimate.window.examples) == ("insufficient_data", 0)


def test_a_declared_class_that_is_never_seen_keeps_its_place_without_support():
    estimate = assessed(simulate([0.1, 0.2, 0.3]).table, "auto", classes=3).estimate
    assert estimate.prevalence["class 2"] == pytest.approx(0, abs=0.005)
    for classifier in estimate.classifiers.values():
        for measure in classifier.precision, classifier.recall, classifier.f1:
            assert [value is None for value in measure.values()] == [False, False, True]


@every_method
def test_200_classifiers_are_estimated_or_sent_to_another_method(method):
    sample = simulate(np.linspace(0.05, 0.4, 200), 400)
    estimate = assessed(sample.table, method).estimate
    assert len(estimate.pairs) == 500
    if estimate.status == "ok":
        assert sample.mad(estimate.errors) < 1.5
    else:
        assert estimate.status == "unsupported"
        assert "use auto" in estimate.reason


@pytest.mark.parametrize("method", MANY_CLASS_METHODS)
def test_50_classes_are_estimated(method):
    sample = simulate([0.1, 0.15, 0.2, 0.25, 0.3], 600, classes=50)
    assert sample.mad(assessed(sample.table, method, classes=50).estimate.errors) < 1.5
