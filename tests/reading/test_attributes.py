"""Segments and context reach the tally beside their example, from every shape of record."""

import json

import msgspec
import pytest

from streamacc._cli.send import batched
from streamacc._config.config import parse_config
from streamacc._counting.parts import OpenPart
from streamacc._dataset.scan import Scan
from streamacc._dataset.survey import survey
from streamacc._records.attributes import MOST_CONTEXT
from streamacc._records.batch import Batch
from streamacc._records.record import Record
from streamacc._summaries.key import TableKey
from streamacc._wire.join import Piece
from tests.support.stream import Stream

KEYS = {"segments": ["country", "tier"], "audit": {"budget": 1, "context": ["text"]}}
ABOUT = {"segments": {"country": "DE", "tier": 2, "x": 1}, "context": {"text": "hi", "mail": "m"}}
KEPT = {"country": "DE", "tier": "2"}, {"text": "hi"}


@pytest.fixture
def counted(monkeypatch):
    """The segments and the context with which each id was counted."""
    found, count_new = {}, OpenPart.count_new

    def noting(part, decoder):
        for examples in (new := count_new(part, decoder)):
            for row, name in enumerate(examples.ids):
                fields = examples.segments, examples.context
                found[name] = tuple({k: v[row] for k, v in f.items()} for f in fields)
        return new

    monkeypatch.setattr(OpenPart, "count_new", noting)
    return found


def test_only_the_named_fields_travel_in_each_shape(counted):
    listed = {"segments": {"country": "DE", "tier": [2, None]}, "context": {"text": ["hi", ""]}}
    records = [
        {"id": "whole", "outputs": {"a": 1}} | ABOUT,
        {"ids": ["first", "second"], "outputs": {"a": [1, 1]}} | listed,
        {"id": "joined", "classifier": "a", "output": 1, "segments": {"country": "DE"}},
        {"id": "joined", "classifier": "b", "output": 1}
        | ABOUT
        | {"segments": {"country": "FR", "tier": 2}},
        {"id": "bare", "outputs": {"a": 1}, "context": "not an object"},
    ]
    Stream(defaults=KEYS).send(*({"domain": "d"} | r for r in records)).refresh(after=120)
    assert counted == dict.fromkeys(["whole", "first", "joined"], KEPT) | {
        "second": ({"country": "DE", "tier": None}, {"text": None}),
        "bare": ({"country": None, "tier": None}, {"text": None}),
    }


def test_what_send_packs_keeps_its_fields(counted):
    records = [Record("d", name, outputs={"a": 1}, **ABOUT) for name in "xy"]
    records.append(Record("d", "z", classifier="a", output=1, **ABOUT))
    Stream(defaults=KEYS).send(*batched(records, 10_000)).refresh(after=120)
    assert counted == dict.fromkeys("xyz", KEPT)


def test_long_context_is_cut_and_a_list_of_the_wrong_length_is_rejected(counted):
    long = {"domain": "d", "id": "x", "outputs": {"a": 1}, "context": {"text": "é" * 10**5}}
    uneven = {"domain": "d", "outputs": {"a": [1, 1]}, "segments": {"tier": [1]}}
    stream = Stream(defaults=KEYS).send(long, uneven)
    stream.refresh()
    assert counted["x"][1]["text"] == "é" * (MOST_CONTEXT // 2 - 2) + "…"  # two bytes each
    assert stream.rejected == {"invalid_record": 1}


def test_a_mapping_finds_them_without_starting_the_window_again(counted):
    plain = {"domain": "'d'", "id": "value.n", "outputs": {"a": "value.p"}}
    more = {"segments": {"country": "value.c", "tier": "value.t"}, "context": {"text": "value.m"}}
    stream = Stream(defaults=KEYS, inputs={"classifier-outputs": plain | more})
    stream.send(json.dumps({"n": "x", "p": 1, "c": "DE", "t": 2, "m": "hi"}).encode()).refresh()
    assert counted == {"x": KEPT}
    before = parse_config({"inputs": {"classifier-outputs": plain}})
    assert stream.config.panes_hash(TableKey("d")) == before.panes_hash(TableKey("d"))


def test_the_join_of_a_file_keeps_the_first_value_of_each_field():
    def piece(name, ids, countries):
        outputs, segments = {name: [1] * len(ids)}, {"country": countries}
        return Batch("f", range(len(ids)), "d", ids, outputs, partial=True, segments=segments)

    block = [piece("a", ["x", "y", "z"], ["DE", None, ""]), piece("b", ["y", "x"], ["IT", "FR"])]
    *_, (joined,) = Scan(survey([], parse_config())).examples([block])
    assert joined.segments == {"country": ["DE", "IT", None]}


def test_a_reader_that_knows_only_the_first_fields_of_a_piece_reads_it():
    released = msgspec.defstruct("Piece", Piece.__struct_fields__[:5], array_like=True)
    stored = msgspec.msgpack.encode(Piece("d", "x", {"a": 1}, 2, 3, {"country": "DE"}))
    assert msgspec.msgpack.decode(stored, type=released) == released("d", "x", {"a": 1}, 2, 3)
