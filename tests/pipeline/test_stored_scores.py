"""Scores by step, ratings and an undo, as first stored. Never regenerate the sample.

Of 60 examples, the first 24 have late labels, the next 24 requested ones, and the last 12 random
ones. Two judges score from 0 to 3, and people's ratings came as bare numbers.
"""

import pickle
from pathlib import Path
from zlib import crc32

import msgspec
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from streamacc._summaries.scores import EDGES
from streamacc._wire.counts import Answer, Message, Part
from streamacc._wire.framing import unpack
from streamacc._wire.state import State, StateKey
from tests.support.stream import START, Stages

SAMPLE = msgspec.msgpack.decode(Path(__file__).with_name("scores-1.msgpack").read_bytes())
MESSAGES = [(unpack(value, Message), value) for value in SAMPLE["counts"]]
ROWS = np.arange(60)
PEOPLE, GERMAN = ROWS % 4, ROWS % 3 > 0
SCORES = {"a": 0.3 * PEOPLE + 0.03 * (ROWS * 7 % 60), "b": 0.003 * (1 + PEOPLE + ROWS % 5)}


def restored(state, kinds):
    stages = Stages(**SAMPLE["keys"])
    stages.now = START + 122
    stages.state = {StateKey.unpack(key): unpack(value, State) for key, value in state}
    stages.counts = {m.key: (value, stages.now) for m, value in MESSAGES if kinds(m)}
    stages.restart()
    return stages


def check(found):
    (germany,) = (segment for segment in found.segments if segment.value == "DE")
    for each, rows in (found, ROWS), (germany, GERMAN):
        for name, scores in SCORES.items():
            expected = roc_auc_score(PEOPLE[rows] >= 2, scores[rows].round(6))
            assert each.classifiers[name].roc_auc == pytest.approx(expected, abs=1e-5)


def test_the_edges_of_the_steps_are_part_of_the_format():
    assert crc32(np.array(EDGES, "<f8").tobytes()) == SAMPLE["edges"]


def test_the_state_topic_keeps_steps_and_ratings():
    check(restored(SAMPLE["state"], lambda message: isinstance(message, Part)).step(1))


def test_the_counts_topic_keeps_them_too():
    stages = restored([], lambda message: not isinstance(message, Answer) or message.outputs)
    stages.step(1)
    for row in range(24, 48):
        stages.answer(id=row, label=int(PEOPLE[row]))
    check(stages.step(1))


def test_a_part_still_says_that_it_is_sealed_and_an_undo_that_it_is_no_skip():
    assert {message.sealed for message, _ in MESSAGES if isinstance(message, Part)} == {True}
    assert unpack(SAMPLE["undo"], Message).reopen


def test_pickled_counts_keep_the_steps_of_their_labels_and_of_their_reference():
    check(pickle.loads(SAMPLE["with gold"]).estimate())
    found = pickle.loads(SAMPLE["with a reference"]).estimate().classifiers["b"]
    assert found.roc_auc == pytest.approx(
        roc_auc_score(PEOPLE >= 2, SCORES["b"].round(6)), abs=0.03
    )
