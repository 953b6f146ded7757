"""Segments and shares of outputs outlast restarts and releases. Never regenerate the sample."""

import pickle
import time
from pathlib import Path

import msgspec

import streamacc
from streamacc._config.config import parse_config
from streamacc._estimating.owner import Owner
from streamacc._summaries.key import TableKey
from streamacc._wire.counts import Message, Reset
from streamacc._wire.framing import unpack
from streamacc._wire.state import State, StateKey
from tests.support.stream import START

# A lone model that has stuck in one of two countries.
SAMPLE = msgspec.msgpack.decode(Path(__file__).with_name("segments-1.msgpack").read_bytes())
NOW = SAMPLE["now"]


def restored(*messages, **keys):
    written = SAMPLE["config"] | {"defaults": SAMPLE["config"]["defaults"] | keys}
    owner = Owner(parse_config(written), {0}, 1)
    for key, value in SAMPLE["state"]:
        owner.restore(StateKey.unpack(key), unpack(value, State))
    for message in (*(unpack(value, Message) for value in SAMPLE["counts"]), *messages):
        owner.receive(0, message, NOW)
    return owner.refresh(["spam"], NOW, time.perf_counter).estimates["spam", "auto"]


def test_counts_baselines_and_the_date_of_an_alarm_are_restored():
    estimate = restored()
    assert [(s.value, s.examples) for s in estimate.segments] == [("FR", 8000), ("DE/AT", 400)]
    (warning,) = estimate.warnings
    assert warning.code == "outputs_shifted"
    assert "country=DE/AT" in warning.message
    assert warning.since.timestamp() == START + 8 * 60


def test_a_reset_reaches_the_segments():
    assert restored(Reset(domain="spam", time=NOW)).warnings == ()


def test_turning_segments_off_keeps_the_window():
    estimate = restored(segments=[])
    assert (estimate.window.examples, estimate.segments, estimate.warnings) == (8400, None, ())


def test_turning_segments_on_keeps_the_hashes_of_the_window_and_the_baseline():
    mapping = {"domain": "value.domain", "outputs": "value.outputs"}
    off = parse_config({"inputs": {"*": mapping}})
    on = parse_config(
        {
            "inputs": {"*": mapping | {"segments": {"country": "value.country"}}},
            "defaults": {"segments": ["country"], "max_segments": 5},
        }
    )
    assert on.decoding_hash("spam") == off.decoding_hash("spam")
    assert on.panes_hash(TableKey("spam")) == off.panes_hash(TableKey("spam"))


def test_counts_with_segments_add_and_pickle():
    def counts(country):
        return streamacc.Counts(
            {"a": [0, 1, 1] * 10, "country": country * 10}, segments=["country"]
        )

    total = pickle.loads(pickle.dumps(counts(["DE", "FR", None]) + counts(["DE"] * 3)))
    found = [(segment.value, segment.examples) for segment in total.estimate().segments]
    assert found == [("DE", 40), (None, 10), ("FR", 10)]
