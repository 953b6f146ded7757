"""Fields that format 1 gained after release 1.0.0, as first stored. Never regenerate the sample."""

import base64
import json
import time
from pathlib import Path

import msgspec

from streamacc._config.config import parse_config
from streamacc._counting.join.stream import Join, restored_chunks
from streamacc._estimating.completeness import CAUSES
from streamacc._estimating.owner import Owner
from streamacc._kafka.partitioning import stored_partitioning
from streamacc._wire.counts import Message, OffsetNote
from streamacc._wire.framing import unpack
from streamacc._wire.join import JoinMessage
from streamacc._wire.state import Partitioning
from tests.support.stream import START

SAMPLE = json.loads(Path(__file__).with_name("format-1-added-fields.json").read_text())
CONFIG = parse_config(SAMPLE["config"])


def stored(topic):
    return [(key and key.encode(), base64.b64decode(value)) for key, value in SAMPLE[topic]]


def messages():
    return [unpack(value, Message) for _, value in stored("counts")]


def test_the_cause_of_a_gap_and_scores_that_do_not_sum_to_1_are_still_warned_of():
    owner, now = Owner(CONFIG, {0}, 1), START + 90
    for message in messages():
        owner.receive(0, message, now)
    (estimate,) = owner.refresh(["topic"], now, time.perf_counter).estimates.values()
    warnings = {warning.code: warning.message for warning in estimate.warnings}
    assert estimate.window.examples == 200
    assert CAUSES["offsets"] in warnings["incomplete_window"]
    assert "scores_not_exclusive" in warnings


def test_a_table_still_says_that_its_bins_were_dropped():
    _, part, _ = messages()
    assert part.table.table().unbinned


def test_a_commit_keeps_its_offsets():
    *_, progress = messages()
    assert progress.offsets == [(("outputs", 0), "topic-id", 200)]


def test_a_note_keeps_the_offset_that_it_was_written_for():
    note = msgspec.json.decode(SAMPLE["offset-note"], type=OffsetNote)
    assert (note.committed, note.reached, note.offset) == (START + 90, START + 80, 200)


def test_the_partitions_in_use_are_found_under_their_key():
    state = {(0, key): value for key, value in stored("state")}
    assert stored_partitioning(state) == Partitioning(counts=6, join=4, changed=START)


def test_segments_and_context_come_from_a_pending_example_and_from_a_piece():
    join = Join(CONFIG, "later", restored_chunks(0, dict(stored("join-state"))))
    ((_, value),) = stored("join")
    closed = join.receive(0, unpack(value, JoinMessage))
    assert [(example.id, example.segments, example.context) for example in closed] == [
        ("t", {"country": "DE"}, {"text": "Grüße"}),
        ("u", {"country": "FR"}, {"text": "salut"}),
    ]
