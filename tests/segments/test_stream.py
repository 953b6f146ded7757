"""Segments in both stages of the daemon, with no broker."""

import json

import numpy as np
import pytest

from benchmarks.segments import BAD, as_record, degraded, population, watched
from streamacc._counting.parts import slices
from streamacc._kinds.tally import Tally
from streamacc._records.batch import coded
from streamacc._summaries.table import Table
from streamacc._wire.framing import MOST_BYTES, StoredTable, pack
from tests.support.simulate import simulate
from tests.support.stream import Stream, batch, codes

OUTPUTS = {"a": 1, "b": 1, "c": 0}


def sizes(estimate):
    return {(s.field, "*" if s.pooled else s.value): s.examples for s in estimate.segments}


def test_every_shape_of_record_is_counted_in_each_field_and_a_missing_value_is_a_segment():
    stream = Stream(defaults={"segments": ["country", "tier"], "classifiers": ["a", "b"]})
    piece = {"domain": "spam", "id": 1, "output": 1}
    records = [
        {"domain": "spam", "outputs": OUTPUTS, "segments": {"country": "DE", "tier": 1}},
        {"domain": "spam", "outputs": OUTPUTS, "segments": {"country": " DE ", "tier": 1.0}},
        {"domain": "spam", "outputs": OUTPUTS, "segments": {"country": "", "tier": None}},
        {"domain": "spam", "outputs": OUTPUTS},
        {"domain": "spam", "outputs": {"a": None}, "segments": {"country": "no output"}},
        {
            "domain": "spam",
            "outputs": {"a": [1, 1]},
            "segments": {"country": ["FR", None], "tier": 2},
        },
        piece | {"classifier": "a", "segments": {"country": "FR"}},
        piece | {"classifier": "b", "segments": {"tier": "1"}},
    ]
    stream.send(
        *(record | {"id": n} if "id" in record else record for n in range(10) for record in records)
    )
    assert sizes(stream.refresh()["spam"]) == {
        ("country", "DE"): 20,
        ("country", "FR"): 20,
        ("country", None): 30,
        ("tier", "1"): 30,
        ("tier", "2"): 20,
        ("tier", None): 20,
    }
    assert stream.rejected == {}


def test_segments_slide_with_the_window_and_only_the_leading_record_has_them():
    stream = Stream(window={"duration": "2m", "pane": "1m"}, defaults={"segments": ["country"]})
    for country in "DE", "FR", "IT":
        estimate = stream.send(batch(200, segments={"country": country})).refresh(60)["spam"]
    assert sizes(estimate) == {("country", "FR"): 200, ("country", "IT"): 200}
    assert [e.method for e in stream.published.estimates.values() if e.segments] == ["auto"]


def test_the_largest_are_reported_and_the_rest_pooled():
    stream = Stream(defaults={"segments": ["country"], "max_segments": 2})
    held = {"DE": 50, "FR": 300, "IT": 50, "ES": 10, None: 5}
    stream.send(*(batch(n, segments={"country": value}) for value, n in held.items()))
    found = [(s.value, s.pooled, s.examples) for s in stream.refresh()["spam"].segments]
    assert found == [("FR", False, 300), ("DE", False, 50), (None, False, 5), (None, True, 60)]


def tallied(sample, values, rows):
    tally = Tally(max_binned=5)
    tally.add(sample.classifiers, sample.cells[rows], {"user": coded(values[rows])})
    return tally.table()


def test_a_part_too_large_for_one_record_is_stored_in_several_that_add_up():
    sample = simulate([0.3] * 40, 20_000)
    whole = tallied(sample, np.array(["a", "a", "b", "c"] * 5000), slice(None))
    stored = [StoredTable.of(piece) for piece in slices(whole)]
    assert max(len(pack(piece)) for piece in stored) < 1.01 * MOST_BYTES
    assert Table.sum(piece.table() for piece in stored) == whole


def test_a_wide_ensembles_record_still_fits_a_message():
    stream = Stream(defaults={"segments": ["user"], "max_segments": 500, "methods": ["majority"]})
    users = [str(n % 400) for n in range(4000)]
    estimate = stream.send(batch(4000, errors=[0.2] * 60, segments={"user": users})).refresh()[
        "spam"
    ]
    assert len(estimate.to_json()) < MOST_BYTES
    assert sum(sizes(estimate).values()) == 4000


def test_a_classifier_that_goes_bad_in_one_of_forty_is_named_with_it():
    stream, raised = watched(panes=2), []
    for pane in range(9):
        record = as_record(population(10_000, pane, bad=0.05 if pane < 6 else 0.35))
        estimate = stream.send(record).refresh(after=60)["spam"]
        raised.append(degraded(estimate))
        assert not any(c.drift and c.drift.degraded for c in estimate.classifiers.values())
    assert set().union(*raised[:6]) == set()
    assert raised[-1] == {(BAD, "c00")}
    figures = estimate.segments[0].classifiers["c00"]
    assert figures.error == pytest.approx(0.35, abs=0.03)
    assert figures.drift.baseline == pytest.approx(0.05, abs=0.02)
    assert figures.drift.since <= estimate.time


def test_a_lone_model_that_sticks_in_one_segment_raises_a_warning_that_names_it():
    stream = watched(panes=2)
    for pane in range(10):
        records = [
            batch(n, errors=[0.1], seed=pane, segments={"country": c})
            for c, n in (("DE", 200), ("FR", 4000))
        ]
        if pane > 6:
            records[0]["outputs"]["c00"] = [0] * 200
        estimate = stream.send(*records).refresh(after=60)["spam"]
        assert pane > 6 or "outputs_shifted" not in codes(estimate)
    (warning,) = (w for w in estimate.warnings if w.code == "outputs_shifted")
    assert warning.message.startswith("In the segment country=DE: ")
    assert json.loads(estimate.to_json())["segments"][1]["classifiers"] == {"c00": {}}
