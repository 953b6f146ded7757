"""While an id is remembered it is one example, in the daemon as in a file."""

import json

import pytest

from tests.support.commands import streamacc
from tests.support.stream import Stream, batch

NAMES = ["c00", "c01", "c02"]
JOINED = {"classifiers": NAMES, "join": {"whole_records": True}, "segments": ["land"]}
BATCH = batch(200, ids=[*range(200)], segments={"land": ["DE", None] * 100})
WHOLE = [
    {"domain": "spam", "id": n, "outputs": {name: BATCH["outputs"][name][n] for name in NAMES}}
    | {"segments": {"land": BATCH["segments"]["land"][n]}}
    for n in range(200)
]
APART = [
    {"domain": "spam", "id": record["id"], "classifier": name, "output": output}
    | {"segments": record["segments"]}
    for record in WHOLE
    for name, output in record["outputs"].items()
]


@pytest.mark.parametrize(
    ("first", "then"),
    [([BATCH], [BATCH]), (WHOLE, WHOLE[:50]), (WHOLE, APART), (APART[::3], [BATCH])],
    ids=["batches", "whole", "whole, then apart", "one output, then a batch"],
)
def test_copies_count_once_as_in_a_file(first, then, tmp_path):
    stream = Stream(defaults=JOINED).send(*first)
    stream.refresh(10)
    found = stream.send(*then).refresh(10)["spam"].to_dict()
    (path := tmp_path / "spam.jsonl").write_text("\n".join(map(json.dumps, first + then)))
    expected = streamacc("estimate", path, "--by", "land", "--json").records[0]
    for record in found, expected:
        assert [(s["value"], s["examples"]) for s in record["segments"]] == [
            (None, 100),
            ("DE", 100),
        ]
    assert [p["agreement"] for p in found["pairs"]] == [p["agreement"] for p in expected["pairs"]]


def test_an_id_that_is_not_remembered_counts_again():
    assert Stream().send(BATCH, BATCH).examples() == {"spam": 400}
    stream = Stream(defaults=JOINED).send(BATCH)
    for _ in range(2):
        stream.refresh(400)
    assert stream.send(BATCH).examples() == {"spam": 400}


def test_rows_with_no_id_count_and_a_bad_batch_is_rejected_whole():
    some = BATCH | {"ids": [None, 1] * 100}
    bad = BATCH | {"outputs": BATCH["outputs"] | {"c02": [1] * 199 + ["?"]}}
    stream = Stream(defaults=JOINED).send(some, bad)
    assert (stream.examples(), stream.rejected) == ({"spam": 101}, {"invalid_output": 1})
