import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import streamacc
from streamacc._summaries.cells import labels_of
from tests.support.simulate import simulate

SAMPLE = simulate([0.1, 0.2, 0.25, 0.15], examples=3000, seed=1)
ROWS = labels_of(SAMPLE.cells)
COLUMNS = dict(zip(SAMPLE.classifiers, ROWS.T, strict=True))


def errors(outputs, method="majority", **settings):
    return list(streamacc.estimate(outputs, method, **settings).errors.values())


def test_the_default_method_finds_the_error_rates():
    found = streamacc.estimate(COLUMNS)
    assert (found.method, found.status, found.window.examples) == ("auto", "ok", 3000)
    assert found.errors == pytest.approx(SAMPLE.true_errors(), abs=0.02)


FORMS = {
    "array": ROWS,
    "booleans": ROWS.astype(bool),
    "lists": ROWS.tolist(),
    "words": np.array(["ham", "spam"])[ROWS],
    "scores": 0.2 + 0.6 * ROWS,
    "scores by class": np.stack([0.8 - 0.6 * ROWS, 0.2 + 0.6 * ROWS], axis=2),
    "frame": pd.DataFrame(COLUMNS | {"id": range(3000), "domain": "d"}, index=range(5, 3005)),
    "records": pd.DataFrame(COLUMNS).to_dict("records"),
    "structured": pd.DataFrame(COLUMNS).to_records(index=False),
}


@pytest.mark.parametrize("outputs", FORMS.values(), ids=FORMS)
def test_every_form_of_table_gives_the_same_estimate(outputs):
    assert errors(outputs) == pytest.approx(errors(COLUMNS))


@pytest.mark.parametrize("dtype", ["float64", "Int64", "boolean", "string", "category", object])
def test_missing_values_of_every_kind_are_no_output(dtype):
    holed = [None if row % 4 == 0 else value for row, value in enumerate(ROWS[:, 0].tolist())]
    frame = pd.DataFrame(COLUMNS | {"c00": pd.Series(holed, dtype="Int64").astype(dtype)})
    assert streamacc.estimate(frame, "majority").classifiers["c00"].coverage == 0.75


def test_masked_values_are_no_output():
    masked = np.ma.masked_array(ROWS, np.arange(ROWS.size).reshape(ROWS.shape) % 8 == 0)
    assert streamacc.estimate(masked, "majority").classifiers["0"].coverage == 0.5


def test_settings_are_the_configs_keys():
    assert errors(0.01 + 0.1 * ROWS, threshold=0.05) == pytest.approx(errors(ROWS))
    assert streamacc.estimate(ROWS, min_examples=3001).status == "insufficient_data"


@pytest.mark.parametrize(
    ("outputs", "status"),
    [(ROWS[:0], "insufficient_data"), ({}, "insufficient_data"), (ROWS[:, :2], "unidentifiable")],
)
def test_what_cannot_be_estimated_is_a_result_but_cannot_be_labelled(outputs, status):
    assert (streamacc.estimate(outputs).status, streamacc.estimate(outputs).errors) == (status, {})
    with pytest.raises(streamacc.InputError, match=status):
        streamacc.label(outputs)


@pytest.mark.parametrize(
    ("outputs", "settings", "message"),
    [
        ([0, 1], {}, "expected a data frame"),
        ({"a": 1}, {}, '"a" is a single value'),
        ({"a": [0], "b": [0, 1]}, {}, "a has 1, b has 2"),
        ({"a": [0, 1.5], "b": [0, 1]}, {}, "row 1: 1.5"),
        ({"a": [0, 1], "domain": ["x", "y"]}, {}, "estimate_domains"),
        (ROWS, {"treshold": 1}, "did you mean threshold"),
        (ROWS, {"threshold": 2}, '^threshold: "2" is not'),
        (ROWS, {"method": "best"}, '^method: "best" is not'),
    ],
)
def test_bad_input_says_what_is_wrong(outputs, settings, message):
    with pytest.raises(streamacc.StreamaccError, match=message):
        streamacc.estimate(outputs, **settings)


def test_counts_of_parts_add_up_to_the_whole_and_survive_pickling():
    parts = [pickle.loads(pickle.dumps(streamacc.Counts(part))) for part in np.split(ROWS, 3)]
    total = sum(parts)
    assert (total.examples, parts[0].examples) == (3000, 1000)
    assert total.estimate("ar").errors == streamacc.estimate(ROWS, "ar").errors


def test_counts_add_whether_or_not_their_one_reference_was_counted_by_segment():
    part = {"part": ["x", "y"] * 1500}
    reference = COLUMNS | part | {"truth": SAMPLE.truth}
    whole = streamacc.Counts(COLUMNS, reference=reference)
    parted = streamacc.Counts(COLUMNS | part, reference=reference, segments=["part"])
    assert (parted + whole).estimate().errors == pytest.approx(SAMPLE.true_errors(), abs=0.01)


def test_counts_that_mean_different_things_do_not_add():
    with pytest.raises(streamacc.InputError, match="same settings"):
        streamacc.Counts(ROWS) + streamacc.Counts(ROWS, threshold=0.1)


@pytest.mark.parametrize("method", ["auto", "majority", "ar", "map", "ee", "cee", "ar-coupled"])
def test_every_method_labels_each_example(method):
    combined = streamacc.label(COLUMNS, method)
    right = combined.labels == SAMPLE.truth
    assert right.mean() > 0.9
    assert combined.confidence[right].mean() > combined.confidence[~right].mean()
    assert combined.estimate.method == method


def test_labels_come_back_as_the_classes_were_written():
    sample = simulate([0.1, 0.1, 0.1], examples=500, classes=3)
    for classes in np.array(["news", "sport", "other"]), np.array([10, 20, 30]):
        combined = streamacc.label(classes[labels_of(sample.cells)])
        assert (combined.labels == classes[sample.truth]).mean() > 0.95


def test_logic_links_domains_by_id_and_gives_no_label_against_a_constraint():
    rng = np.random.default_rng(0)
    kind, order = rng.integers(3, size=2000), rng.permutation(2000)

    def outputs(truth):
        return {name: truth ^ (rng.random(2000) < 0.2) for name in "abc"}

    tables = {
        "animal": outputs(kind > 0) | {"id": range(2000)},
        "bird": outputs(kind[order] == 2) | {"id": order},
    }
    constraints = [{"implies": ["bird", "animal"]}]

    def broken(method):
        found = streamacc.label_domains(tables, method, constraints=constraints)
        return (found["bird"].labels > found["animal"].labels[order]).sum()

    assert broken("logic") == 0 < broken("majority")
    found = streamacc.estimate_domains(tables, "logic", constraints=constraints)
    assert found["bird"].errors == pytest.approx(dict.fromkeys("abc", 0.2), abs=0.03)


def test_the_library_imports_neither_kafka_nor_pandas():
    code = "import sys, streamacc; streamacc.estimate([[0, 1, 1]]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" in loaded
    assert not {"kafka", "pandas"} & set(loaded)
