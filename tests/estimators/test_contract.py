"""What every registered method promises."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamacc
from streamacc._kinds import KINDS
from streamacc._methods.registry import METHODS
from streamacc._summaries.cells import labels_of
from streamacc._summaries.table import Table
from tests.support import kinds
from tests.support.assessing import EVERY_METHOD, MANY_CLASS_METHODS, assessed, assessed_family
from tests.support.simulate import names, simulate, table_of, with_classifier
from tests.support.stream import Stream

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


# The other kinds have methods of their own, which promise the same through the library.
OTHER_KINDS = [(kind, name) for kind in KINDS if kind != "classes" for name in METHODS]
OFFERED = [(kind, name) for kind, name in OTHER_KINDS if KINDS[kind].method(name)]
FIGURES = ("error", "stderr", "rmse", "unshared_rmse")

every_other_kind = pytest.mark.parametrize(("kind", "method"), OFFERED)


def estimated(kind, method, columns, disguise=dict, **settings):
    """`calibrated` gets a reference, which is disguised as the outputs are."""
    if method == "calibrated":
        settings["reference"] = disguise(kinds.SIMULATIONS[kind](3000, seed=9))
    return streamacc.estimate(kinds.outputs(disguise(columns)), method, kind=kind, **settings)


def errors_in(estimate):
    assert estimate.status == "ok", estimate.reason
    whole = "rmse" if estimate.method == "calibrated" else "unshared_rmse"
    return kinds.figures(estimate, whole if estimate.kind == "values" else "error")


@every_other_kind
@pytest.mark.parametrize("coverage", [1, 0.9])
def test_other_kinds_errors_are_recovered_without_a_warning(kind, method, coverage):
    columns = kinds.SIMULATIONS[kind](5000)
    rng = np.random.default_rng(1)
    given = {
        name: [output if rng.random() < coverage else None for output in column]
        for name, column in columns.items()
    }
    found = estimated(kind, method, given)
    within = 0.03 if method in OPTIMISTS else 0.01
    assert errors_in(found) == pytest.approx(kinds.true_errors(columns), rel=0.05, abs=within)
    assert found.warnings == ()


@every_other_kind
def test_other_kinds_leave_their_input_untouched_and_repeat_their_result(kind, method):
    columns = {name: np.array(column) for name, column in kinds.SIMULATIONS[kind](500).items()}
    before = pickle.dumps(columns)
    first, second = (estimated(kind, method, columns, seed=7) for _ in range(2))
    assert pickle.dumps(columns) == before
    assert errors_in(first)
    assert (first.classifiers, first.pairs) == (second.classifiers, second.pairs)


@every_other_kind
def test_for_other_kinds_the_order_of_names_and_of_rows_does_not_matter(kind, method):
    columns = kinds.SIMULATIONS[kind](2000)
    other = dict(zip("abcd", "dcba", strict=True))

    def backwards(table):
        return {other.get(name, name): column[::-1] for name, column in table.items()}

    expected = {other[n]: error for n, error in errors_in(estimated(kind, method, columns)).items()}
    found = errors_in(estimated(kind, method, columns, backwards))
    assert found == pytest.approx(expected, abs=0.001)


@every_other_kind
def test_the_wording_of_answers_and_the_unit_of_values_do_not_matter(kind, method):
    columns = kinds.SIMULATIONS[kind](2000)
    convert, scale = {"answers": ("Not {}".format, 1), "values": (lambda c: 1.8 * c + 32, 1.8)}[
        kind
    ]

    def converted(table):
        return {name: list(map(convert, column)) for name, column in table.items()}

    expected = {
        n: scale * error for n, error in errors_in(estimated(kind, method, columns)).items()
    }
    assert errors_in(estimated(kind, method, columns, converted)) == pytest.approx(expected)


@pytest.mark.parametrize(("kind", "method"), [case for case in OFFERED if "calibrated" not in case])
def test_for_other_kinds_more_examples_mean_a_smaller_stderr(kind, method):
    few, many = (estimated(kind, method, kinds.SIMULATIONS[kind](n)) for n in (500, 12_500))
    for name, stderr in kinds.figures(many, "stderr").items():
        assert 3 < few.classifiers[name].stderr / stderr < 8


@pytest.mark.parametrize(("kind", "method"), [case for case in OFFERED if "calibrated" not in case])
def test_for_other_kinds_a_stream_that_a_classifier_joins_ends_as_a_table_does(kind, method):
    columns = kinds.outputs(kinds.SIMULATIONS[kind](2000))
    columns["d"][:500] = [None] * 500
    stream = Stream(defaults={"kind": kind, "methods": [method]})
    for rows, there in (slice(500), "abc"), (slice(500, 1500), "abcd"), (slice(1500, None), "abcd"):
        stream.send({"domain": "it", "outputs": {name: columns[name][rows] for name in there}})
        latest = errors_in(stream.refresh(after=10)["it"])
    assert latest == pytest.approx(errors_in(estimated(kind, method, columns)), abs=0.001)


@pytest.mark.parametrize(("kind", "method"), sorted(set(OTHER_KINDS) - set(OFFERED)))
def test_a_method_that_a_kind_lacks_is_refused(kind, method):
    found = estimated(kind, method, kinds.SIMULATIONS[kind](200))
    assert found.status == "unsupported"
    assert f"`kind: {kind}`; use auto" in found.reason


@every_other_kind
@settings(max_examples=12)
@given(
    rows=st.lists(st.tuples(*[st.sampled_from([0, 1, 1e-9, -1e40, None])] * 4), min_size=1),
    repeats=st.sampled_from([1, 40]),
)
def test_any_outputs_of_other_kinds_give_finite_numbers_or_a_status(kind, method, rows, repeats):
    columns = dict(
        zip("abcd", map(list, zip((1, 1, 0, 1), *rows * repeats, strict=True)), strict=True)
    )
    found = estimated(kind, method, columns, min_examples=0)
    assert found.status != "failed", found.reason
    assert (found.status == "ok") == (found.reason is None)
    figures = [getattr(c, f) for c in found.classifiers.values() for f in FIGURES]
    assert all(0 <= figure < np.inf for figure in figures if figure is not None)
    assert any(figure is not None for figure in figures) == (found.status == "ok")
