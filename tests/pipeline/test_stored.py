"""What a release has stored must open in every later one. Never regenerate a format's sample."""

import base64
import json
import pickle
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import streamacc
from streamacc._config.config import parse_config
from streamacc._counting.join.stream import Join, Joined, restored_chunks
from streamacc._counting.parts import slices
from streamacc._estimating.owner import Owner
from streamacc._summaries.key import TableKey
from streamacc._summaries.table import Table
from streamacc._wire.counts import Message
from streamacc._wire.framing import FormatError, StoredTable, pack, partition_of, unpack
from streamacc._wire.join import JoinMessage
from streamacc._wire.state import State, StateKey
from tests.support.simulate import simulate
from tests.support.stream import START, codes

SAMPLE = json.loads(Path(__file__).with_name("format-1.json").read_text())
CONFIG = parse_config(SAMPLE["config"])


def stored(topic):
    return [(key and key.encode(), base64.b64decode(value)) for key, value in SAMPLE[topic]]


def test_the_counts_and_state_of_format_1_restore_whole():
    owner, now = Owner(CONFIG, {0}, 1), START + 90
    for key, value in stored("state"):
        owner.restore(StateKey.unpack(key), unpack(value, State))
    for key, value in stored("counts"):
        message = unpack(value, Message)
        assert message.key == key
        owner.receive(0, message, now)
    spam, topic = (owner.refresh([name], now, time.perf_counter) for name in ("spam", "topic"))
    assert spam.requests == []  # those were made before
    (spam,), (topic,) = spam.estimates.values(), topic.estimates.values()
    assert (spam.status, spam.window.examples, topic.window.examples) == ("ok", 151, 2)
    assert (spam.audit.labels, spam.audit.pending) == (1, 4)
    assert spam.classifiers["c02"].coverage == 150 / 151
    assert "incomplete_window" not in codes(spam) | codes(topic)


def test_the_model_of_format_1_labels():
    (value,) = (value for key, value in stored("state") if StateKey.unpack(key).kind == "model")
    unanimous = np.array([[16, 16, 16], [32, 32, 32]], np.uint16)
    posterior = unpack(value, State).labeller().posterior(("c00", "c01", "c02"), unanimous)
    assert (posterior.diagonal() > 0.9).all()


def test_a_pending_join_of_format_1_closes():
    join = Join(CONFIG, "later", restored_chunks(0, dict(stored("join-state"))))
    closed = [join.receive(0, unpack(value, JoinMessage)) for _, value in stored("join")]
    assert closed == [
        [],
        [Joined(TableKey("topic"), "t", {"c00": "news", "c01": "sport"}, START, False)],
    ]


def test_pickled_counts_of_format_1_open_with_their_settings():
    ((_, value),) = stored("pickle")
    counts = pickle.loads(value)
    more = streamacc.Counts({"a": ["x"] * 50}, classes=["x", "y", "z"])
    assert (counts.examples, counts.estimate().status) == (150, "insufficient_data")
    assert (counts + more).examples == 200


def test_every_release_sends_a_family_to_the_same_partition():
    assert [partition_of(name, 1000) for name in ("spam", "größe")] == [661, 153]


@st.composite
def tables(draw):
    names = draw(st.lists(st.text(), max_size=6, unique=True))
    rows = draw(st.integers(0, 20))
    counts = draw(arrays(np.int64, rows, elements=st.integers(1, 2**50)))
    return Table.of(names, draw(arrays(np.uint16, (rows, len(names)))), counts)


@given(tables())
def test_a_table_comes_back_as_it_was_stored(table):
    assert unpack(pack(StoredTable.of(table)), StoredTable).table() == table


@given(st.sampled_from([value for _, value in stored("counts")]), st.data())
def test_a_damaged_record_is_a_format_error_and_no_other(value, data):
    at = data.draw(st.integers(0, len(value) - 1))
    with pytest.raises(FormatError):
        unpack(value[:at], Message)
    with suppress(FormatError):
        unpack(value[:at] + data.draw(st.binary(max_size=2)) + value[at + 1 :], Message)


def test_a_newer_format_is_refused_with_the_way_out():
    with pytest.raises(FormatError, match="upgrade"):
        unpack(b"\x02" + pack(1)[1:], int)


def test_a_table_too_large_for_a_record_is_written_in_slices_that_add_up():
    table = simulate([0.3] * 60, 20_000).table
    assert max(len(pack(StoredTable.of(part))) for part in slices(table)) < 10**6
    assert Table.sum(slices(table)) == table
