"""`calibrated` on simulated classifiers, whose true errors are known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.datasets import Labelled, score_cells
from streamacc._kinds.classes.ladder import scored_cells
from streamacc._methods.calibrated import learning
from streamacc._methods.contract import Options
from streamacc._methods.evidence import Evidence
from streamacc._methods.registry import METHODS
from streamacc._summaries.cells import ABSENT, NO_OUTPUT, cell_of, cells_of, labels_of
from tests.support.assessing import assessed, solved_alone, warned
from tests.support.simulate import simulate, with_classifier, with_copy


def calibrated(live, reference=None, labels=None, previous=None, **about):
    evidence = Evidence(reference and reference.reference, labels, **about)
    return assessed(live.table, "calibrated", previous, classes=live.classes, evidence=evidence)


def labels_from(windows, each, seed=0):
    """Random labels from windows that end at the times 1, 2, and so on."""
    rng = np.random.default_rng(seed)
    parts = [window.rows(rng.choice(len(window.truth), each, replace=False)) for window in windows]
    cells = np.concatenate([part.cells for part in parts])
    times = np.repeat(np.arange(len(parts)), each) + rng.random(len(cells))
    truth = np.concatenate([part.truth for part in parts])
    return replace(windows[0], cells=cells, truth=truth).labels(slice(None), times)


def followed(windows, reference, each=20, seed=0, late=0):
    """The estimate for the last window."""
    labels = labels_from(windows[: len(windows) - late], each, seed)
    period = {"start": len(windows) - 1, "end": len(windows), "duration": 1}
    return calibrated(windows[-1], reference, labels, **period).estimate


def scorer(examples=5000, *, seed=0, spread=3.0, boast=1.0, bias=0.0, flipped=0.0, fine=False):
    """One model whose score's logit is `boast` times the true one, plus `bias`.

    If `fine`, its scores keep their steps, and so can be ranked.
    """
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, spread, examples)
    truth = (rng.logistic(size=examples) < logits) ^ (rng.random(examples) < flipped)
    scores = 1 / (1 + np.exp(-(boast * logits + bias)))
    cells = scored_cells(scores, 0.5)[:, None] if fine else score_cells(scores[:, None], 0.5)
    return Labelled("it", ("model",), cells, truth.astype(np.int64))


def renamed(sample, old, new):
    return replace(sample, classifiers=tuple(new if n == old else n for n in sample.classifiers))


def assert_near(estimate, sample, within):
    assert estimate.errors == pytest.approx(sample.true_errors(), abs=within)


KINDS = [{}, {"classes": 6}, {"prevalence": 0.05}, {"coverage": 0.7}, {"shared": 0.6}]


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("errors", [[0.1], [0.1, 0.2], [0.05, 0.1, 0.2, 0.3]], ids=len)
def test_a_reference_gives_the_errors_of_a_world_like_it(errors, kind):
    live = simulate(errors, seed=1, **kind)
    estimate = calibrated(live, simulate(errors, **kind)).estimate
    assert_near(estimate, live, 0.012)
    assert (estimate.basis, estimate.warnings) == (("reference",), ())
    assert all(found.interval is None for found in estimate.classifiers.values())


def test_harder_examples_show_in_the_scores_of_a_lone_overconfident_model():
    reference, live = scorer(10_000, boast=1.5), scorer(seed=1, boast=1.5, spread=1.0)
    assert live.true_errors()["model"] > reference.true_errors()["model"] + 0.12
    estimate = calibrated(live, reference).estimate
    assert_near(estimate, live, 0.02)
    assert warned(estimate, "unlike_reference") == [("model",)]


def test_precision_and_recall_are_those_of_the_window():
    live = simulate([0.1], seed=1, prevalence=0.2)
    found = calibrated(live, simulate([0.1], prevalence=0.2)).estimate.classifiers["c00"]
    said, truth = labels_of(live.cells[:, 0]) == 1, live.truth == 1
    assert found.precision["1"] == pytest.approx(truth[said].mean(), abs=0.02)
    assert found.recall["1"] == pytest.approx(said[truth].mean(), abs=0.02)


def test_scores_on_one_side_and_labels_on_the_other_are_compared_as_labels():
    reference, live = scorer(), scorer(seed=1)
    for estimate in calibrated(live.hard(), reference), calibrated(live, reference.hard()):
        assert_near(estimate.estimate, live, 0.02)
        assert estimate.estimate.warnings == ()


def test_an_outage_leaves_the_others_their_own_weight():
    live = simulate([0.15] * 3, seed=1, shared=0.8, coverage=[1, 0.3, 0.3])
    assert_near(calibrated(live, simulate([0.15] * 3, shared=0.8)).estimate, live, 0.012)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_classifier_that_breaks_is_judged_by_the_others(kind):
    live = simulate([0.05, 0.05, 0.05, 0.25], 5000, seed=1, **kind)
    estimate = calibrated(live, simulate([0.05] * 4, 3000, **kind)).estimate
    assert_near(estimate, live, 0.02)
    assert estimate.basis == ("agreement", "reference")
    assert warned(estimate, "unlike_reference") == [("c03",)]


def test_two_of_five_may_break_at_once_and_one_may_be_inverted():
    live = simulate([0.1, 0.1, 0.1, 0.3, 0.9], seed=1)
    assert_near(calibrated(live, simulate([0.1] * 5)).estimate, live, 0.02)


def test_of_two_classifiers_the_one_that_drift_names_is_judged_by_the_other():
    reference, live = simulate([0.05, 0.05]), simulate([0.05, 0.25], seed=1)
    assert warned(calibrated(live, reference).estimate, "unlike_reference") == [("c00", "c01")]
    assert_near(calibrated(live, reference, degraded=("c01",)).estimate, live, 0.02)


def test_of_two_classifiers_one_that_sticks_is_judged_by_the_other():
    live = with_classifier(simulate([0.1], seed=1, prevalence=0.3), "c01", 0)
    estimate = calibrated(live, simulate([0.1, 0.1], prevalence=0.3, shared=0.5)).estimate
    assert_near(estimate, live, 0.02)
    assert warned(estimate, "unlike_reference") == [("c01",)]


def test_steady_windows_get_no_warning():
    reference = simulate([0.1] * 4, 1000, shared=0.5, prevalence=0.2)
    for seed in range(1, 41):
        live = simulate([0.1] * 4, 50 * seed + 100, seed=seed, shared=0.5, prevalence=0.2)
        assert calibrated(live, reference).estimate.warnings == ()


@pytest.mark.parametrize("error", [0.15, 0.3])
def test_a_new_version_is_judged_by_the_others_even_if_they_err_together(error):
    sample = simulate([0.15, 0.15], seed=1, shared=0.8)
    flipped = (error - 0.15) / 0.7
    live = with_copy(sample, "c01", "c01@2", flipped).columns(["c00", "c01@2"])
    reference = simulate([0.15, 0.15], shared=0.8)
    estimate = calibrated(live, reference).estimate
    assert_near(estimate, live, 0.025)
    assert warned(estimate, "incomplete_reference") == [("c01@2",)]


def test_a_release_halfway_through_the_window_gives_each_version_its_own_error():
    live = simulate([0.05, 0.05, 0.05, 0.05, 0.25], seed=1)
    live.cells[:10_000, 4] = live.cells[10_000:, 3] = ABSENT
    live = renamed(live, "c04", "c03@2")
    estimate = calibrated(live, simulate([0.05] * 4)).estimate
    assert_near(estimate, live, 0.02)


def test_a_copy_that_the_reference_lacks_is_not_taken_to_be_perfect():
    live = with_copy(simulate([0.1], seed=1), "c00", "copy")
    assert_near(calibrated(live, simulate([0.1])).estimate, live, 0.025)


def test_a_lone_new_version_is_not_given_its_old_record():
    live = renamed(simulate([0.25]), "c00", "c00@2")
    refused = calibrated(live, simulate([0.08])).estimate
    assert refused.status == "unidentifiable"
    assert "has outputs of c00, but too few or none of c00@2" in refused.reason
    labelled = calibrated(live, simulate([0.08]), labels_from([live], 1000)).estimate
    assert_near(labelled, live, 0.03)
    assert labelled.basis == ("labels",)


def test_a_class_that_the_reference_lacks_is_warned_of():
    reference, live = simulate([0.1], classes=3), simulate([0.1], seed=1, classes=3)
    estimate = calibrated(live, reference.rows(reference.truth < 2)).estimate
    assert warned(estimate, "incomplete_reference") == [("c00",)]


def test_labels_that_bear_out_the_reference_leave_it_closer_than_they_are_alone():
    reference, windows = scorer(), [scorer(2000, seed=seed) for seed in range(1, 6)]
    found = [followed(windows, reference, seed=seed) for seed in range(10)]
    gaps = [abs(f.errors["model"] - windows[-1].true_errors()["model"]) for f in found]
    assert np.mean(gaps) < 0.015  # these 100 labels alone are off by 0.03
    assert {(f.basis, f.warnings) for f in found} == {(("reference", "labels"), ())}


@pytest.mark.parametrize("late", [0, 1, 100])
def test_labels_follow_a_change_that_the_outputs_do_not_show(late):
    windows = [scorer(2000, seed=seed, flipped=0.3) for seed in range(1, 5)]
    labels = labels_from(windows, 150)
    estimate = calibrated(windows[-1], scorer(), labels, end=4 + late, duration=1).estimate
    assert_near(estimate, windows[-1], 0.05)
    assert warned(estimate, "labels_contradict_reference") == [("model",)]


def test_a_sudden_change_outweighs_a_long_calm():
    windows = [scorer(1000, seed=seed) for seed in range(40)] + [scorer(seed=40, flipped=0.4)]
    assert_near(followed(windows, scorer(seed=99), each=150), windows[-1], 0.07)


def test_once_labels_show_that_only_the_scores_drift_the_outputs_lead_the_way():
    biases = [0, -1, -2.5, -1, -3, -2, 0, -4]
    windows = [scorer(3000, seed=seed, bias=bias) for seed, bias in enumerate(biases)]
    reference = scorer(seed=99)
    alone = calibrated(windows[-1], reference).estimate.errors["model"]
    assert alone < windows[-1].true_errors()["model"] - 0.2
    assert_near(followed(windows, reference, each=100, late=1), windows[-1], 0.08)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("errors", [[0.3], [0.2, 0.3], [0.2, 0.2, 0.25, 0.3]], ids=len)
def test_enough_labels_need_no_reference_and_mend_agreement(errors, classes):
    live = simulate(errors, classes=classes, shared=0.8, coverage=0.9)
    estimate = followed([live], None, each=3000)
    assert_near(estimate, live, 0.025)
    assert estimate.basis == (("agreement", "labels") if len(errors) > 2 else ("labels",))


def test_with_neither_reference_nor_labels_it_is_auto_or_says_what_it_needs():
    live = simulate([0.1, 0.2, 0.3])
    estimate = calibrated(live).estimate
    assert estimate.errors == assessed(live.table, "auto").estimate.errors
    assert estimate.basis == ("agreement",)
    refused = calibrated(simulate([0.1])).estimate
    assert refused.status == "insufficient_data"
    assert "needs a reference, or 10 true labels" in refused.reason


def test_labels_that_were_asked_for_unevenly_are_weighted():
    """Mistakes hide where the chance of a request is low, in a way that no term describes."""
    live, rng = scorer(40_000), np.random.default_rng(0)
    middling = np.isin(live.cells[:, 0] % 16, [3, 8])
    live = replace(live, truth=np.where(middling, 1 - live.truth, live.truth))
    chance = np.where(middling, 0.02, 0.2)
    asked = rng.random(len(chance)) < chance
    labels = live.labels(asked, np.zeros(asked.sum()), chance[asked])
    assert_near(calibrated(live, scorer(), labels).estimate, live, 0.03)


def test_labels_whose_chance_depends_on_their_class_stand_for_the_examples_with_none():
    live = simulate([0.1, 0.15, 0.2], shared=0.5, prevalence=0.3)
    chance = np.where(live.truth == 1, 0.9, 0.1)
    asked = np.random.default_rng(1).random(len(chance)) < chance
    labels = live.labels(asked, np.zeros(asked.sum()), chance[asked])
    found = calibrated(live, labels=labels).estimate
    assert_near(found, live, 0.015)
    assert found.prevalence["1"] == pytest.approx(live.truth.mean(), abs=0.01)


@pytest.mark.parametrize("width", [1, 4])
def test_intervals_allow_for_shared_mistakes_too_rare_for_the_labels_to_show(width):
    held = []
    for seed in range(20):
        seen = simulate([0.03 * (width > 1)] * width, 10_000, seed=seed)
        live = replace(seen, truth=seen.truth ^ (np.arange(10_000) % 250 == 0))
        low, high = followed([live], None, 200, seed).classifiers["c00"].interval
        held.append(low <= live.true_errors()["c00"] <= high)
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize(("classes", "width"), [(6, 1), (40, 1), (40, 3)])
def test_each_of_many_classes_has_the_precision_and_recall_that_its_labels_show(classes, width):
    rng = np.random.default_rng(0)
    truth, hard = rng.integers(classes, size=20_000), rng.uniform(0, 0.4, classes)
    seen = np.where(rng.random(len(truth)) < hard[truth], truth // 2, truth)
    live = replace(simulate([0.05] * width, classes=classes, truth=seen), truth=truth)
    found = followed([live], None, 3000).classifiers["c00"]
    given, named = labels_of(live.cells[:, 0]), [f"class {k}" for k in range(classes)]
    hits = np.bincount(truth[given == truth])
    for metric, among in ("precision", given), ("recall", truth):
        true = hits / np.bincount(among)
        low, high = np.transpose([getattr(found, f"{metric}_interval")[name] for name in named])
        assert np.abs([getattr(found, metric)[name] for name in named] - true).mean() < 0.04
        assert np.mean((low <= true) & (true <= high)) >= 0.8


def test_intervals_hold_the_truth_as_the_world_moves():
    reference, held, widths = scorer(), [], []
    for seed in range(30):
        flips = np.linspace(0, 0.01 * seed, 6)
        windows = [scorer(1000, seed=6 * seed + n + 1, flipped=f) for n, f in enumerate(flips)]
        low, high = followed(windows, reference, 40, seed).classifiers["model"].interval
        widths.append(high - low)
        held.append(low <= windows[-1].true_errors()["model"] <= high)
    assert np.mean(held) >= 0.75
    assert np.mean(widths) < 0.2  # a window's own 40 labels would give 0.22


@pytest.mark.parametrize("classes", [2, 4])
def test_labels_with_no_mistake_or_nothing_else_give_sound_figures(classes):
    for error in 0.0, 1.0:
        live = simulate([error], 500, classes=classes)
        for reference in None, simulate([0.001], classes=classes):
            (found,) = followed([live], reference, each=100).classifiers.values()
            assert found.error == pytest.approx(error, abs=0.06)
            assert 0 <= found.interval[0] < found.error < found.interval[1] <= 1


def test_a_classifier_that_came_after_the_labels_waits_for_its_own():
    old = simulate([0.2])
    live = with_classifier(old, "next", labels_of(cells_of(old.truth)))
    assert calibrated(live, labels=labels_from([old], 200)).estimate.errors.keys() == {"c00"}


def test_the_same_labels_are_learnt_from_once_and_a_restart_changes_nothing(monkeypatch):
    reference, live, later = scorer(), scorer(seed=1), scorer(seed=1).rows(slice(20, None))
    labels = labels_from([live], 50)
    first = calibrated(live, reference, labels, end=1, duration=1)
    restarted = calibrated(later, reference, labels, end=1.01, duration=1)
    monkeypatch.delattr(learning, "_fitted")
    running = calibrated(later, reference, labels, first, end=1.01, duration=1)
    assert running.estimate.errors
    assert running.estimate.classifiers == restarted.estimate.classifiers


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(2, 4), st.booleans(), st.sampled_from([0, 1, 30]))
def test_any_odd_window_gives_sound_figures_or_a_reason(seed, classes, with_reference, labelled):
    rng = np.random.default_rng(seed)
    symbols = [ABSENT, NO_OUTPUT, *(cell_of(k, b) for k in range(classes) for b in (0, 1, 10))]

    def odd(examples):
        names = sorted(
            rng.choice(["a", "a@2", "b", "c"], rng.integers(1, 5), replace=False).tolist()
        )
        shares = rng.dirichlet([0.2] * len(symbols), len(names))
        cells = np.column_stack([rng.choice(symbols, examples, p=own) for own in shares])
        truth = rng.choice(classes, examples, p=rng.dirichlet([0.5] * classes))
        return Labelled("it", tuple(names), cells.astype(np.uint16), truth, classes)

    live, reference = odd(300), odd(120) if with_reference else None
    labels = labels_from([odd(50)] * 3, labelled) if labelled else None
    end, degraded = rng.choice([3, 1e6]), live.classifiers[: rng.integers(2)]
    estimate = calibrated(live, reference, labels, end=end, duration=1, degraded=degraded).estimate
    assert estimate.status != "failed"
    assert bool(estimate.errors) == (estimate.reason is None)
    for name, error in estimate.errors.items():
        low, high = estimate.classifiers[name].interval or (error, error)
        assert 0 <= low <= error <= high <= 1


def figures_of(solution):
    return [solution.error, solution.stderr, *solution.measured.intervals.values()]


def test_a_domain_has_the_same_figures_alone_as_beside_any_others():
    reference, problems = scorer(fine=True), []
    for seed, (labels, age) in enumerate([(0, 0), (15, 0), (40, 0), (40, 30), (400, 2), (60, 0)]):
        live = scorer(300 + 700 * seed, seed=seed + 1, bias=seed / 2, flipped=seed / 20, fine=True)
        fresh = labels_from([live] * (1 + seed % 3), labels, seed) if labels else None
        period = {"start": age + 2, "end": age + 3, "duration": 1}
        evidence = Evidence(reference.reference if seed < 5 else None, fresh, **period)
        problems.append(live.problem.given(evidence=evidence))
    problems.append(scorer(seed=9).problem)
    *together, refused = METHODS["calibrated"].solve_batch(problems, Options())
    assert refused.status == "insufficient_data"
    for problem, found in zip(problems, together, strict=False):
        alone = solved_alone("calibrated", problem, Options())
        assert found.warnings == alone.warnings
        assert ("roc_auc" in found.measured.intervals) == bool(problem.labels)
        for ours, theirs in zip(figures_of(found), figures_of(alone), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-6)
