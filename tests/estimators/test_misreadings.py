"""Outputs that are not what they seem, and that a fit would turn into a wrong number."""

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.datasets import Labelled, baselines, load, score_cells
from streamacc._methods.derived import find_derived
from streamacc._methods.posterior import votes
from streamacc._summaries.cells import cells_of, labels_of
from tests.support.assessing import EVERY_METHOD, assessed, warned
from tests.support.simulate import names, simulate, with_classifier


def derived_in(sample):
    return find_derived([sample.problem], [()])[0]


def vote_of(sample, members=slice(None), weights=None):
    return votes(labels_of(sample.cells)[:, members], sample.classes, weights).argmax(axis=1)


def with_labels(sample, labels, classes):
    return Labelled("it", sample.classifiers, cells_of(labels), sample.truth, classes)


def messages(sample, code):
    estimate = assessed(sample.table, "auto", classes=sample.classes).estimate
    return [notice.message for notice in estimate.warnings if notice.code == code]


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_a_vote_is_judged_by_its_members_and_changes_nothing_for_them(method):
    members = simulate([0.1, 0.2, 0.25], 2000)
    sample = with_classifier(members, "a vote", vote_of(members))
    alone = assessed(members.table, method)
    found = assessed(sample.table, method, previous=assessed(sample.table, method))
    errors = found.estimate.errors
    assert warned(found.estimate, "derived_classifier") == [("a vote",)]
    assert not warned(found.estimate, "poor_fit")
    if method != "majority":  # which takes the vote for the truth by definition
        assert errors["a vote"] == pytest.approx(sample.true_errors()["a vote"], abs=0.02)
    del errors["a vote"]
    assert errors == pytest.approx(alone.estimate.errors, abs=0.005)


RULES = {
    "of three among five": lambda sample: vote_of(sample, [2, 3, 4]),
    "weighted": lambda sample: vote_of(sample, weights=np.array([2.5, 1, 1, 1, 1])),
    "the highest of three": lambda sample: labels_of(sample.cells)[:, :3].max(axis=1),
}


@pytest.mark.parametrize("shared", [0, 0.5])
@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_other_rules_over_the_labels_are_found(rule, shared):
    members = simulate([0.15, 0.2, 0.25, 0.2, 0.3], 3000, shared=shared)
    assert derived_in(with_classifier(members, "x", rule(members))) == "x"


def test_a_vote_among_many_classes_is_found():
    members = simulate([0.2, 0.3, 0.25], 500, classes=5)
    assert derived_in(with_classifier(members, "x", vote_of(members))) == "x"


@pytest.mark.parametrize("shared", [0, 0.8])
def test_a_mean_of_scores_is_found_however_alike_they_are(shared):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(2000, 1))
    noise = np.sqrt(shared) * rng.normal(size=truth.shape)
    scores = expit(2 * (2 * truth - 1 + noise + np.sqrt(1 - shared) * rng.normal(size=(2000, 3))))
    members = Labelled("it", names(3), score_cells(scores, 0.5), truth[:, 0])
    cells = score_cells(np.column_stack([scores, scores.mean(axis=1)]), 0.5)
    assert derived_in(members) is None
    assert derived_in(Labelled("it", names(4), cells, truth[:, 0])) == "c03"


def test_two_classifiers_and_what_is_computed_from_them_are_no_three_sources():
    two = simulate([0.1, 0.2], 1000)
    sample = with_classifier(two, "both", labels_of(two.cells).min(axis=1))
    estimate = assessed(sample.table, "auto").estimate
    assert estimate.status == "unidentifiable"
    assert warned(estimate, "derived_classifier") == [("both",)]


def test_a_flawless_classifier_is_not_taken_for_a_derived_one():
    for seed in range(60):
        sample = simulate([0, 0.1, 0.2, 0.3][: 3 + seed % 2], 100 + 20 * seed, seed=seed)
        assert derived_in(sample) is None


def test_no_real_classifier_is_taken_for_a_derived_one(data):
    for name in baselines():
        assert not any(derived_in(domain) for domain in load(name)), name


@pytest.mark.parametrize("method", ["auto", "majority", "ar-2", "ee"])
def test_twenty_right_answers_leave_the_doubt_that_twenty_labels_would(method):
    crowd = simulate([0.02] * 6, 1000)
    sample = with_classifier(crowd, "new", np.where(np.arange(1000) < 20, crowd.truth, -1))
    assert 0.04 < assessed(sample.table, method).estimate.classifiers["new"].stderr < 0.08


@pytest.mark.parametrize("method", ["auto", "ar", "ar-2", "map"])
def test_an_estimate_that_stops_at_zero_keeps_its_standard_error(method):
    for seed in range(15):
        found = assessed(simulate([0.03, 0.25, 0.3], 300, seed=seed).table, method).solution
        assert found.error[0] + 2 * found.stderr[0] > 0.03


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("givers", [1, 4])
def test_a_non_answer_is_named(classes, givers):
    sample = simulate([0.05, 0.1, 0.15, 0.2], 400, classes=classes)
    fails = np.random.default_rng(1).random(sample.cells.shape) < 0.15 * (np.arange(4) < givers)
    labels = np.where(fails, classes, labels_of(sample.cells))
    (message,) = messages(with_labels(sample, labels, classes + 1), "stray_class")
    assert message.startswith(f'"class {classes}"')
    assert "`abstain`" in message


def test_a_second_spelling_that_two_classifiers_share_is_named_with_the_first():
    sample = simulate([0.05, 0.1, 0.15, 0.2, 0.1], 400, classes=3)
    labels = labels_of(sample.cells)
    labels[:, :2][labels[:, :2] == 1] = 3
    (message,) = messages(with_labels(sample, labels, 4), "stray_class")
    assert all(part in message for part in ('"class 3"', '"class 1"', "`aliases`"))


@pytest.mark.parametrize("examples", [400, 3000])
def test_real_classes_are_no_strays_though_some_are_rare(examples):
    for seed in range(10):
        truth = np.random.default_rng(seed).choice(5, examples, p=[0.5, 0.3, 0.12, 0.05, 0.03])
        sample = simulate([0.1, 0.2, 0.3], examples, seed=seed + 50, classes=5, truth=truth)
        assert not messages(sample, "stray_class")


def sparse_rules(seed, topics, classes=6, rules=60, examples=3000):
    """Each gives one class. Those of one topic fire together, whatever their classes."""
    rng = np.random.default_rng(seed)
    truth, says = rng.integers(classes, size=(examples, 1)), np.arange(rules) % classes
    precision, coverage = rng.uniform(0.6, 0.98, rules), rng.lognormal(-4.2, 1, rules)
    chance = (
        classes * coverage * np.where(truth == says, precision, (1 - precision) / (classes - 1))
    )
    on_topic = rng.integers(topics, size=(examples, 1)) == rng.integers(topics, size=rules)
    fired = rng.random(chance.shape) < chance * (0.2 + 0.8 * topics * on_topic)
    return Labelled("it", names(rules), cells_of(np.where(fired, says, -1)), truth[:, 0], classes)


@pytest.mark.parametrize("topics", [1, 4])
def test_many_sparse_rules_over_many_classes_are_no_worse_off_than_by_the_vote(topics):
    def mad(method):
        samples = (sparse_rules(seed, topics) for seed in range(100, 104))
        return sum(s.mad(assessed(s.table, method, classes=6).estimate.errors) for s in samples)

    assert mad("auto") <= mad("majority")


def test_a_crowd_whose_members_seldom_meet_is_not_taken_for_a_dependent_one():
    crowd = simulate(np.linspace(0.1, 0.3, 200), 1200, coverage=0.025)
    estimate = assessed(crowd.table, "auto").estimate
    assert np.mean(list(estimate.errors.values())) == pytest.approx(0.2, abs=0.02)
    assert not warned(estimate, "poor_fit")
