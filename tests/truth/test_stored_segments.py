"""The times and segments of labelled examples, as first stored. Never regenerate the sample.

Of 56 examples every fourth is French and every eighth positive, and the one model always says 0.
The first 32 have late labels, the next 16 requested ones, and the last 8 random ones.
"""

from pathlib import Path

import msgspec
import pytest

from streamacc._wire.counts import Answer, Message, Part
from streamacc._wire.framing import unpack
from streamacc._wire.monitors import Page
from streamacc._wire.state import State, StateKey
from tests.support.stream import START, Stages

SAMPLE = msgspec.msgpack.decode(Path(__file__).with_name("tagged-labels-1.msgpack").read_bytes())


def restored(state, kinds):
    stages = Stages(
        segments=["land"],
        audit={"budget": 10**6, "random_labels": True},
        truth={"reported": "random", "within": "1d"},
    )
    stages.now = START + 122
    stages.state = {StateKey.unpack(key): unpack(value, State) for key, value in state}
    messages = ((unpack(value, Message), value) for value in SAMPLE["counts"])
    stages.counts = {m.key: (value, stages.now) for m, value in messages if kinds(m)}
    stages.restart()
    return stages


def check(found):
    assert (found.basis, found.audit.labels) == (("labels",), 56)
    segments = {s.value: (s.labels, s.classifiers["a"].error) for s in found.segments}
    assert segments == {"DE": (42, 0), "FR": (14, pytest.approx(0.5))}


def test_the_state_topic_keeps_the_segments_of_labels_of_every_origin():
    check(restored(SAMPLE["state"], lambda message: isinstance(message, Part)).step(1))


def test_the_counts_topic_keeps_them_too():
    stages = restored([], lambda message: not isinstance(message, Answer) or message.outputs)
    stages.step(1)
    for request in (request for request in stages.requests if int(request.id) >= 32):
        stages.answer(id=request.id, label=int(request.id) % 8 == 0)
    check(stages.step(1))
    pages = (state.payload for key, state in stages.state.items() if key.name.startswith("page"))
    items = [item for page in pages for item in msgspec.msgpack.decode(page, type=Page).items]
    assert {item.time - START for item in items if item.probability} == {1, 61}
