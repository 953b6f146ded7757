"""What every registered method promises."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamacc._summaries.cells import labels_of
from streamacc._summaries.table import Table
from tests.support.assessing import EVERY_METHOD, MANY_CLASS_METHODS, assessed, assessed_family
from tests.support.simulate import names, simulate, table_of, with_classifier

ERRORS = [0.05, 0.1, 0.15, 0.2, 0.25]
SAMPLE = simulate(ERRORS, prevalence=0.3)
WITHOUT_A_START = {"majority", "independent", "mle", "logic"}
OPTIMISTS = {"majority", "ar-optimistic"}  # by design they put every error too low

every_method = pytest.mark.parametrize("method", EVERY_METHOD)


def assert_sound(found, table, classes=2):
    estimate, solution = found.estimate, found.solution
    assert estimate.status != "failed", estimate.reason
    assert (estimate.status == "ok") == (solution is not None) == (estimate.reason is None)
    assert set(estimate.classifiers) == set(table.classifiers)
    if solution is None:
        assert not estimate.errors
        return
    assert solution.classifiers == tuple(n for n in table.classifiers if n in estimate.errors)
    assert ((solution.error >= 0) & (solution.error <= 1)).all()
    assert ((solution.stderr >= 0) & (solution.stderr <= 0.5)).all()
    assert solution.posterior.shape == (len(table), classes)
    assert (solution.posterior >= 0).all()
    assert solution.posterior.sum(axis=1) == pytest.approx(1)
    assert 0 < solution.examples_used <= table.examples
    assert all(0 <= (pair.joint_error or 0) <= 1 for pair in estimate.pairs)
    assert np.isfinite(estimate.dependence or 0)


@every_method
def test_simulated_rates_are_recovered_without_a_warning(method):
    found = assessed(SAMPLE.table, method)
    assert_sound(found, SAMPLE.table)
    within = 0.03 if method in OPTIMISTS else 0.008
    assert found.estimate.errors == pytest.approx(SAMPLE.true_errors(), abs=within)
    assert found.estimate.warnings == ()
    assert not found.estimate.solver.warm


@every_method
def test_joint_errors_are_recovered(method):
    wrong = labels_of(SAMPLE.cells) != SAMPLE.truth[:, None]
    truth = (wrong.T.astype(float) @ wrong / len(wrong))[np.triu_indices(len(ERRORS), 1)]
    joint = [pair.joint_error for pair in assessed(SAMPLE.table, method).estimate.pairs]
    assert joint == pytest.approx(truth, abs=0.04 if method in OPTIMISTS else 0.006)


@every_method
def test_the_combined_label_is_better_than_the_best_classifier(method):
    posterior = assessed(SAMPLE.table, method).solution.posterior
    labels = posterior.argmax(axis=1)[SAMPLE.table.rows_of(SAMPLE.cells)]
    assert (labels != SAMPLE.truth).mean() < min(ERRORS) / 2


@every_method
def test_the_table_and_the_previous_solution_are_left_untouched(method):
    table = simulate(ERRORS, seed=1).table
    previous = assessed(SAMPLE.table, method)
    before = pickle.dumps((table.cells, table.counts, previous.solution))
    assessed(table, method, previous)
    assert pickle.dumps((table.cells, table.counts, previous.solution)) == before


@every_method
def test_the_same_seed_gives_the_same_result(method):
    first, second = (assessed(SAMPLE.table, method, seed=7).estimate for _ in range(2))
    assert first.errors
    assert (first.classifiers, first.pairs) == (second.classifiers, second.pairs)


@every_method
def test_the_order_of_the_names_does_not_matter(method):
    renamed = Table.of(names(len(ERRORS))[::-1], SAMPLE.cells)
    forwards = assessed(SAMPLE.table, method).solution.error
    assert assessed(renamed, method).solution.error[::-1] == pytest.approx(forwards, abs=0.001)


@every_method
def test_it_does_not_matter_which_class_is_called_positive(method):
    swapped = table_of(
        {
            "".join(map(str, 1 - labels)): count
            for labels, count in zip(SAMPLE.table.labels, SAMPLE.table.counts, strict=True)
        }
    )
    expected = assessed(SAMPLE.table, method).estimate.errors
    assert assessed(swapped, method).estimate.errors == pytest.approx(expected, abs=0.001)


@every_method
def test_confidence_bins_are_accepted(method):
    bins = np.random.default_rng(0).integers(1, 3, SAMPLE.cells.shape, dtype=np.uint16)
    table = Table.of(SAMPLE.classifiers, SAMPLE.cells + bins + 3 * (SAMPLE.cells > 16).view("u1"))
    found = assessed(table, method)
    assert_sound(found, table)
    expected = assessed(SAMPLE.table, method).estimate.errors
    assert found.estimate.errors == pytest.approx(expected, abs=0.003)


@every_method
def test_more_examples_mean_a_smaller_stderr(method):
    few, many = (simulate(ERRORS, examples).table for examples in (1000, 100_000))
    ratio = assessed(few, method).solution.stderr / assessed(many, method).solution.stderr
    assert ((ratio > 5) & (ratio < 20)).all()


@every_method
def test_a_billion_examples_are_no_harder_than_a_few(method):
    table = SAMPLE.table
    huge = Table(table.classifiers, table.cells, table.counts * 50_000)
    expected = assessed(table, method).estimate.errors
    assert assessed(huge, method).estimate.errors == pytest.approx(expected, abs=0.005)


@every_method
@pytest.mark.parametrize("change", ["slid", "joined", "left"])
def test_a_warm_start_agrees_with_a_cold_one(method, change):
    five, four = SAMPLE.table, SAMPLE.table.select(SAMPLE.classifiers[1:])
    before, after = {
        "slid": (SAMPLE.rows(slice(0, -300)).table, SAMPLE.rows(slice(300, None)).table),
        "joined": (four, five),
        "left": (five, four),
    }[change]
    warm = assessed(after, method, assessed(before, method))
    assert_sound(warm, after)
    assert warm.estimate.errors == pytest.approx(assessed(after, method).estimate.errors, abs=0.001)
    assert warm.estimate.solver.warm or method in WITHOUT_A_START


@every_method
def test_a_warm_start_is_not_trapped_when_the_good_and_the_bad_change_places(method):
    before = simulate([0.1, 0.15, 0.1, 0.85, 0.8]).table
    after = simulate([0.85, 0.8, 0.1, 0.1, 0.15], seed=1).table
    warm = assessed(after, method, assessed(before, method)).estimate
    assert warm.errors == pytest.approx(assessed(after, method).estimate.errors, abs=0.002)


@every_method
def test_a_previous_solution_for_other_classifiers_does_no_harm(method):
    strangers = assessed(Table.of("vwxyz", SAMPLE.cells), method)
    warm = assessed(SAMPLE.table, method, strangers).estimate
    assert warm.errors == pytest.approx(assessed(SAMPLE.table, method).estimate.errors, abs=0.001)


@every_method
def test_rows_with_missing_outputs_are_estimated_and_labelled(method):
    sample = with_classifier(simulate(ERRORS, coverage=0.9), "silent", -1)
    found = assessed(sample.table, method)
    assert_sound(found, sample.table)
    within = 0.03 if method in OPTIMISTS else 0.01
    assert found.estimate.errors == pytest.approx(sample.true_errors(), abs=within)


@every_method
def test_many_classes_are_estimated_or_refused(method):
    sample = simulate(ERRORS, 5000, classes=4)
    found = assessed(sample.table, method, classes=4)
    assert_sound(found, sample.table, classes=4)
    if method in MANY_CLASS_METHODS:
        assert found.estimate.errors == pytest.approx(sample.true_errors(), abs=0.015)
    else:
        assert found.estimate.status == "unsupported"
        assert "use auto" in found.estimate.reason


@pytest.mark.parametrize("method", [name for name in EVERY_METHOD if name != "logic"])
def test_each_domain_of_a_family_gets_its_own_rates(method):
    samples = {"a": SAMPLE, "b": simulate(ERRORS[::-1], seed=1), "c": simulate(ERRORS[:4], seed=2)}
    found = assessed_family({name: sample.table for name, sample in samples.items()}, method)
    for name, sample in samples.items():
        within = 0.05 if method in OPTIMISTS else 0.01
        assert found[name].estimate.errors == pytest.approx(sample.true_errors(), abs=within)


@st.composite
def odd_tables(draw):
    width = draw(st.integers(3, 6))
    patterns = st.text(draw(st.sampled_from(["01", "01-"])), min_size=width, max_size=width)
    counts = st.sampled_from([1, 2, 30, 1000, 10**9])
    return table_of(draw(st.dictionaries(patterns, counts, min_size=3, max_size=12)))


@every_method
@settings(max_examples=12)
@given(table=odd_tables(), each=st.booleans())
def test_any_table_gives_finite_numbers_or_a_status(method, table, each):
    assert_sound(assessed(table, method, min_examples=0, each_better_than_chance=each), table)
