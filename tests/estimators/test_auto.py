"""What `auto` does beyond the contract, on simulated classifiers."""

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.datasets import Labelled, score_cells
from streamacc._summaries.cells import cells_of, labels_of
from tests.support.assessing import assessed, warned
from tests.support.simulate import names, simulate, with_classifier, with_copy

ERRORS = [0.3, 0.1, 0.2, 0.15]


def estimated(sample, previous=None, **settings):
    found = assessed(sample.table, "auto", previous, classes=sample.classes, **settings)
    assert found.estimate.status == "ok", found.estimate.reason
    return found


def mad(sample, method="auto", **settings):
    found = assessed(sample.table, method, classes=sample.classes, **settings)
    return sample.mad(found.estimate.errors)


def labelled(labels, truth, classes=2):
    return Labelled("simulated", names(labels.shape[1]), cells_of(labels), truth, classes)


def lopsided(false_alarms, misses, prevalence, examples=20_000):
    rng = np.random.default_rng(0)
    truth = (rng.random(examples) < prevalence).astype(np.int64)
    wrong = rng.random((examples, len(misses))) < np.array([false_alarms, misses])[truth]
    return labelled(truth[:, None] ^ wrong, truth)


def scored(seed, prevalence=0.03, shared=0.0, examples=20_000):
    """Four scorers, none calibrated, whose noise has the correlation `shared`."""
    rng = np.random.default_rng(seed)
    truth = (rng.random(examples) < prevalence).astype(np.int64)
    noise = np.sqrt(shared) * rng.normal(size=(examples, 1))
    noise = noise + np.sqrt(1 - shared) * rng.normal(size=(examples, 4))
    logits = (truth[:, None] * [1.5, 2.0, 2.0, 2.5] + noise - 1.5) * [1, 2, 3, 1.5]
    return Labelled("simulated", names(4), score_cells(expit(logits), 0.5), truth)


def rules(precisions, coverage=0.15, examples=20_000):
    """One-class rules, for class 0 and class 1 by turns."""
    rng = np.random.default_rng(0)
    truth, says = rng.integers(2, size=examples), np.arange(len(precisions)) % 2
    chance = 2 * coverage * np.where(truth[:, None] == says, precisions, 1 - np.array(precisions))
    return labelled(np.where(rng.random(chance.shape) < chance, says, -1), truth)


def test_each_class_has_its_own_rates():
    sample = lopsided([0.02, 0.3, 0.05, 0.01], [0.5, 0.02, 0.3, 0.6], prevalence=0.3)
    estimate = estimated(sample).estimate
    positive, said_yes = estimate.positive, labels_of(sample.cells) == 1
    assert estimate.errors == pytest.approx(sample.true_errors(), abs=0.005)
    assert estimate.prevalence[positive] == pytest.approx(sample.truth.mean(), abs=0.01)
    for found, yes in zip(estimate.classifiers.values(), said_yes.T, strict=True):
        precision, recall = sample.truth[yes].mean(), yes[sample.truth == 1].mean()
        assert found.precision[positive] == pytest.approx(precision, abs=0.02)
        assert found.recall[positive] == pytest.approx(recall, abs=0.02)
        assert found.f1[positive] == pytest.approx(2 / (1 / precision + 1 / recall), abs=0.02)


def test_scores_give_better_estimates_than_their_labels():
    samples = [scored(seed) for seed in range(5)]
    assert sum(map(mad, samples)) < 0.8 * sum(mad(sample.hard()) for sample in samples)


def test_scores_that_move_together_do_not_carry_the_fit_away():
    sample = scored(0, prevalence=0.4, shared=0.3)
    assert mad(sample) < mad(sample, "majority")


def test_scores_give_better_combined_labels():
    def label_error(sample):
        labels = estimated(sample).solution.posterior.argmax(axis=1)
        return (labels[sample.table.rows_of(sample.cells)] != sample.truth).mean()

    sample = scored(0, prevalence=0.4)
    assert label_error(sample) < 0.75 * label_error(sample.hard())


@pytest.mark.parametrize("errors", [[0.25, 0.25, 0.25], [0.15, 0.25, 0.35]])
def test_a_declared_group_is_one_source_and_needs_no_warning(errors):
    sample = simulate([*errors, 0.2, 0.2], shared=np.array([0.7, 0.7, 0.7, 0, 0]))
    groups = [["c00", "c01", "c02", "gone"]]
    assert mad(sample, groups=groups) < 0.5 < 3 < mad(sample)
    assert not warned(estimated(sample, groups=groups).estimate, "dependent_classifiers")


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("flipped", [0.0, 0.005, 0.03])
@pytest.mark.parametrize("copies", [1, 2, 5])
def test_undeclared_copies_are_named_and_do_no_harm(copies, flipped, classes):
    sample, added = simulate(ERRORS, classes=classes), [f"copy {n}" for n in range(copies)]
    for name in added:
        sample = with_copy(sample, "c00", name, flipped)
    estimate = estimated(sample).estimate
    assert warned(estimate, "dependent_classifiers") == [("c00", *added)]
    assert estimate.errors == pytest.approx(sample.true_errors(), abs=0.01)


def test_two_families_are_named_apart():
    sample = with_copy(with_copy(simulate(ERRORS), "c00", "x", 0.01), "c02", "y", 0.01)
    estimate = estimated(sample).estimate
    assert warned(estimate, "dependent_classifiers") == [("c00", "x"), ("c02", "y")]
    assert estimate.errors == pytest.approx(sample.true_errors(), abs=0.01)


@pytest.mark.parametrize("prevalence", [0.5, 0.02])
@pytest.mark.parametrize("errors", [[0.002, 0.003, 0.2, 0.25], [0.01] * 6, ERRORS])
def test_independent_classifiers_are_not_taken_for_copies(errors, prevalence):
    for seed in range(10):
        estimate = estimated(simulate(errors, 2000, seed=seed, prevalence=prevalence)).estimate
        assert not warned(estimate, "dependent_classifiers")
        assert not warned(estimate, "poor_fit")


def test_errors_that_all_share_are_warned_of_and_allowed_for():
    sample = simulate(np.linspace(0.1, 0.3, 7), shared=0.5)
    assert warned(estimated(sample).estimate, "poor_fit")
    assert mad(sample) < 0.8 * min(mad(sample, "majority"), mad(sample, "ee"))


def test_one_class_rules_are_told_apart():
    sample = rules([0.95, 0.9, 0.7, 0.95, 0.9, 0.65, 0.85, 0.9])
    errors = estimated(sample).estimate.errors
    assert sorted(errors, key=errors.get)[-2:] == ["c02", "c05"]
    assert mad(sample) < 0.6 * mad(sample, "majority")


def test_near_copies_of_a_rule_are_named_and_do_no_harm():
    plain = rules([0.9, 0.9, 0.8, 0.95, 0.9, 0.8])
    sample = with_copy(with_copy(plain, "c02", "x", 0.01), "c02", "y", 0.01)
    estimate = estimated(sample).estimate
    assert warned(estimate, "dependent_classifiers") == [("c02", "x", "y")]
    assert plain.mad(estimate.errors) < mad(plain) + 1


def test_fifty_classes():
    assert mad(simulate(ERRORS, 10_000, classes=50)) < 0.2


def test_classes_that_are_confused_with_their_neighbours():
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 20_000, p=[0.55, 0.25, 0.15, 0.05])
    slips = (rng.random((len(truth), 4)) < ERRORS) * np.array([1, 1, -1, -1])
    sample = labelled((truth[:, None] + slips).clip(0, 3), truth, classes=4)
    assert mad(sample) < 0.3


def test_a_table_too_large_to_fit_whole_is_still_read_whole():
    sample = simulate(np.linspace(0.2, 0.4, 20), 120_000)
    assert len(sample.table) > 50_000
    assert mad(sample) < 0.05


def test_a_silence_that_follows_the_class_is_evidence():
    sample, rng = simulate([0.25, 0.25, 0.3], prevalence=0.4), np.random.default_rng(1)
    guesses = rng.integers(2, size=len(sample.truth))
    silent = rng.random(len(guesses)) < np.where(sample.truth, 0.9, 0.05)
    sample = with_classifier(sample, "shy", np.where(silent, -1, guesses))
    labels = estimated(sample).solution.posterior.argmax(axis=1)[sample.table.rows_of(sample.cells)]
    assert (labels != sample.truth).mean() < 0.08  # the other three alone get 0.18 wrong


def test_an_outage_of_several_classifiers_is_not_taken_for_a_class():
    sample = simulate([0.2, 0.25, 0.3, 0.2, 0.25, 0.3])
    labels = labels_of(sample.cells)
    labels[:8000, :4] = -1
    assert mad(labelled(labels, sample.truth)) < 0.5


def test_batches_of_work_in_a_sparse_crowd_are_not_taken_for_classes():
    rng, workers = np.random.default_rng(0), 60
    sample = simulate(rng.uniform(0.1, 0.4, workers), 8000)
    hired = rng.random((800, workers)).argsort(axis=1) < 3
    labels = np.where(hired.repeat(10, axis=0), labels_of(sample.cells), -1)
    sample = labelled(labels, sample.truth)
    assert mad(sample) < 0.5 * mad(sample, "majority")


STREAMS = {
    "scores": scored(0),
    "copies": with_copy(simulate(ERRORS), "c00", "copy", 0.01),
    "rules": rules([0.9, 0.9, 0.8, 0.95, 0.9, 0.8]),
    "many classes": simulate(ERRORS, classes=5, coverage=0.7),
    "shared errors": simulate(np.linspace(0.1, 0.3, 7), shared=0.5),
}


@pytest.mark.parametrize("sample", STREAMS.values(), ids=STREAMS)
def test_a_line_of_warm_starts_agrees_with_cold_ones(sample):
    warm = estimated(sample.rows(slice(10_000)))
    for first in range(1000, 10_001, 1000):
        window = sample.rows(slice(first, first + 10_000))
        warm, cold = estimated(window, warm), estimated(window)
        assert warm.estimate.solver.warm
        assert warm.estimate.errors == pytest.approx(cold.estimate.errors, abs=0.001)
        assert warm.estimate.warnings == cold.estimate.warnings


def test_a_group_is_forgotten_when_its_members_part():
    copied = estimated(with_copy(simulate(ERRORS), "c00", "c04", 0.01))
    parted = simulate([*ERRORS, 0.3], seed=1)
    estimate = estimated(parted, copied).estimate
    assert not estimate.warnings
    assert estimate.errors == pytest.approx(parted.true_errors(), abs=0.005)


@pytest.mark.parametrize("errors", [[0.2, 0.25, 0.3], ERRORS, [0.1] * 8])
def test_the_stderr_matches_the_spread_over_windows(errors):
    found = [
        estimated(simulate(errors, 2000, seed=seed, prevalence=0.3)).solution for seed in range(100)
    ]
    gaps = np.array([(solution.error - errors) / solution.stderr for solution in found])
    assert 0.8 < np.sqrt(np.mean(gaps**2)) < 1.2
