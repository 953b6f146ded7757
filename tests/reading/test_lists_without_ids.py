"""With no id, a list may be a batch or one example's scores. A producer means one of them."""

import json
import random

import pytest

from tests.support.commands import streamacc
from tests.support.stream import Stream

NAMED, THREE = {"classes": ["x", "y"], "positive": "y"}, {"classes": [0, 1, 2]}
X, Y = ({"label": name, "score": 0.51} for name in "xy")


def records(first, *others):
    """The first list could be either."""
    lists = [first] * 3 + random.Random(0).choices([first, *others], k=117)
    return [{"domain": "d", "outputs": dict.fromkeys("abc", each)} for each in lists]


@pytest.mark.parametrize(
    ("keys", "written", "examples"),
    [
        ({}, records([0, 1], [1, 0], [0, 0], [1, 1]), 240),
        ({}, records([0.01, 0.99], [0.2, 0.1]), 240),
        (NAMED, records([X, Y], [X, X]), 240),
        (THREE, records([0, 0, 1], [2, 0, 1]), 360),
        (THREE, records([0.0, 0.0, 1.0], [0.1, 0.2, 0.7]), 120),
    ],
)
def test_a_producers_records_are_all_read_in_one_way(keys, written, examples, tmp_path):
    stream = Stream(defaults=keys, estimation={"methods": ["majority"]}).send(*written)
    assert (stream.examples(), stream.rejected) == ({"d": examples}, {})
    (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, written)))
    (tmp_path / "c.yaml").write_text(json.dumps({"defaults": keys}))
    done = streamacc("estimate", tmp_path / "d.jsonl", "-c", tmp_path / "c.yaml", "--json")
    assert done.records[0]["window"]["examples"] == examples


@pytest.mark.parametrize("scores", [[0, 1], [0.3, 0.7]])
def test_scores_by_class_are_not_taken_for_batches_because_of_a_stray_or_a_neighbour(scores):
    neighbour = {"domain": "d", "outputs": {"other": [1, 1]}}
    stream = Stream().send(
        *records(scores), records([0, 0])[0], *[neighbour] * 30, *records(scores)
    )
    assert (stream.examples(), stream.rejected) == ({"d": 62}, {"invalid_record": 240})
