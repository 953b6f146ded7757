"""Refusals and warnings that hold for every method."""

import numpy as np
import pytest

from benchmarks.datasets import baselines, load
from streamacc._methods.checks import screen
from streamacc._methods.contract import Options, Problem
from streamacc._summaries.cells import labels_of
from streamacc._summaries.table import Table
from tests.support.assessing import assessed, assessed_family, warned
from tests.support.simulate import simulate, table_of, with_classifier, with_copy


def screened(table, classes=2, **options):
    return screen([Problem("it", table, classes)], Options(**options))[0]


def test_no_real_set_is_refused(data):
    for name in baselines():
        for domain in load(name):
            assert screen([domain.problem], Options())[0].refusal is None, domain.name


@pytest.mark.parametrize("name", ["nell", "brain"])
def test_near_copies_are_found_in_real_data_and_only_when_added(data, name):
    missed = 0
    for domain in load(name):
        assert not warned(screened(domain.table), "dependent_classifiers")
        original = domain.classifiers[1]
        copied = with_copy(with_copy(domain.hard(), original, "y", 0.005), original, "z", 0.005)
        missed += warned(screened(copied.table), "dependent_classifiers") != [(original, "y", "z")]
    assert missed <= 1  # with under 1% of positives, these flips leave little of a copy


@pytest.mark.parametrize("worst", [0.005, 0.02, 0.3])
@pytest.mark.parametrize("prevalence", [0.01, 0.5])
def test_healthy_ensembles_get_no_warning(worst, prevalence):
    rng = np.random.default_rng(0)
    for seed in range(25):
        errors = worst * rng.uniform(0.1, 1, rng.integers(3, 8))
        found = screened(simulate(errors, 5000, seed=seed, prevalence=prevalence).table)
        assert (found.refusal, found.warnings) == (None, ()), errors


def test_two_excellent_classifiers_are_no_copies_when_the_others_bear_them_out():
    assert screened(simulate([0.002, 0.002, 0.2, 0.25, 0.3]).table).warnings == ()


@pytest.mark.parametrize("classes", [2, 5])
def test_separate_sets_of_near_copies_are_named_separately(classes):
    sample = simulate([0.2, 0.25, 0.1, 0.15], classes=classes)
    sample = with_copy(with_copy(sample, "c00", "x", 0.01), "c01", "y", 0.01)
    found = screened(sample.table, classes)
    assert warned(found, "dependent_classifiers") == [("c00", "x"), ("c01", "y")]


def test_a_near_copy_as_the_third_classifier_is_a_weak_witness():
    found = screened(with_copy(simulate([0.3, 0.1]), "c00", "copy", 0.005).table)
    assert found.refusal is None
    assert [w.code for w in found.warnings] == ["dependent_classifiers", "weakly_identified"]


def test_declared_groups_are_warned_of_unless_the_method_models_them():
    table, groups = simulate([0.1, 0.2, 0.15, 0.25]).table, [["c00", "c01", "absent"], ["c02", "x"]]
    estimate = assessed(table, "ar", groups=groups).estimate
    assert warned(estimate, "dependent_classifiers") == [("c00", "c01")]
    assert not warned(assessed(table, "auto", groups=groups).estimate, "dependent_classifiers")


def test_a_declared_group_counts_as_one_source():
    estimate = assessed(simulate([0.1, 0.2, 0.3]).table, "auto", groups=[["c00", "c01"]]).estimate
    assert estimate.status == "unidentifiable"


def test_a_rule_of_one_class_is_a_source_but_its_duplicate_is_not():
    one = simulate([0.1])
    fires = np.where((one.truth == 1) & (np.arange(20_000) % 5 == 0), 1, -1)
    other = np.where((one.truth == 0) & (np.arange(20_000) % 7 == 0), 0, -1)
    sample = with_classifier(one, "rule", fires)
    assert screened(with_classifier(sample, "other", other).table).refusal is None
    assert (
        screened(with_classifier(sample, "again", fires).table).refusal.status == "unidentifiable"
    )


def test_a_newcomer_is_not_called_constant_on_its_first_few_outputs():
    sample = simulate([0.1, 0.2, 0.3])
    first = sample.rows(slice(20))
    assert screened(sample.table + with_classifier(first, "new", 0).table).warnings == ()
    later = sample.table + with_classifier(sample.rows(slice(500)), "new", 0).table
    assert warned(screened(later), "constant_classifier") == [("new",)]


def test_a_classifier_that_replaced_another_is_no_third_source():
    cells = simulate([0.1, 0.2]).cells
    table = Table.of(["kept", "old"], cells) + Table.of(["kept", "new"], cells)
    assert screened(table).refusal.status == "unidentifiable"


def test_a_handful_of_outputs_is_no_third_source():
    two = simulate([0.1, 0.2])
    third = np.where(np.arange(20_000) < 5, 1 - labels_of(two.cells[:, 0]), -1)
    assert screened(with_classifier(two, "third", third).table).refusal.status == "unidentifiable"


def test_min_examples_is_the_least_that_is_estimated():
    table = table_of({"000": 20, "111": 20, "100": 4, "010": 3, "001": 3})
    assert screened(table, min_examples=51).refusal.status == "insufficient_data"
    assert screened(table, min_examples=50).refusal is None


def test_errors_that_clearly_coincide_are_a_poor_fit():
    table = simulate([0.3, 0.3, 0.1, 0.15, 0.2], shared=np.array([0.7, 0.7, 0, 0, 0])).table
    assert warned(assessed(table, "ar").estimate, "poor_fit") == [("c00", "c01")]


def test_an_ensemble_near_chance_on_average_is_weakly_identified():
    estimate = assessed(simulate([0.1, 0.15, 0.8, 0.9]).table, "ar").estimate
    assert warned(estimate, "weakly_identified") == [()]


def test_chance_depends_on_the_number_of_classes():
    table = simulate([0.1, 0.1, 0.1, 0.6, 0.9], classes=4).table
    assert warned(assessed(table, "majority", classes=4).estimate, "worse_than_chance") == [
        ("c04",)
    ]


def test_each_of_a_mixed_batch_is_screened_as_it_is_alone():
    sample, pair = simulate([0.1, 0.2, 0.25], 2000), simulate([0.2, 0.3], 2000)
    labels = labels_of(sample.cells)
    samples = {
        "healthy": simulate([0.1, 0.2, 0.25, 0.3], 2000),
        "flawless": simulate([0, 0.2, 0.25, 0.3], 300),
        "small": simulate([0.1, 0.2, 0.25, 0.3], 99),
        "swapped": simulate([0.1, 0.2, 0.25, 0.9], 2000),
        "constant": with_classifier(sample, "x", 1),
        "vote": with_classifier(sample, "x", labels.sum(axis=1) >= 2),
        "copy": with_copy(sample, "c02", "x"),
        "near copy": with_copy(with_copy(pair, "c01", "x", 0.005), "c01", "y", 0.005),
        "two sources": with_copy(with_copy(pair, "c00", "x"), "c01", "y"),
    }
    tables, said = {name: sample.table for name, sample in samples.items()}, {}
    for name, found in assessed_family(tables, "ar").items():
        together, alone = found.estimate, assessed(tables[name], "ar")
        assert (together.reason, together.warnings) == (
            alone.estimate.reason,
            alone.estimate.warnings,
        )
        if found.solution:
            assert found.solution.stderr == pytest.approx(alone.solution.stderr)
        said[name] = {together.status, *(warning.code for warning in together.warnings)}
    assert said["healthy"] == said["flawless"] == {"ok"}
    assert said["small"] == {"insufficient_data"}
    assert said["swapped"] == {"ok", "worse_than_chance"}
    assert said["constant"] >= {"ok", "constant_classifier"}
    assert said["vote"] == {"ok", "derived_classifier"}
    assert said["copy"] & said["near copy"] >= {"ok", "dependent_classifiers"}
    assert said["two sources"] == {"unidentifiable", "dependent_classifiers"}
