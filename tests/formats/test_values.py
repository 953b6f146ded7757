"""Binary values read as their JSON twins do. The registry here is a stand-in."""

import contextlib
import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from hypothesis import given
from hypothesis import strategies as st

from streamacc._config.config import parse_config
from streamacc._errors import ConfigError
from streamacc._records.decoding import as_written
from streamacc._records.reader import TopicReader
from streamacc._records.record import Record, epoch_seconds
from streamacc._records.rejection import Rejection
from streamacc._registry.store import SchemaStore
from tests.formats.messages import message_class
from tests.formats.producers import FORMATS, Producer

TOPIC = "classifier-outputs"
EXAMPLE = {"domain": "spam", "id": "m-1", "outputs": {"a": 0, "b": 0.7, "c": False}}
WHOLE = {"domain": "'any'", "outputs": "value"}  # a mapping that shows the whole value


def reader(stand_in=None, entry=None):
    registry = stand_in and {"url": stand_in.url}
    config = parse_config({"schema_registry": registry, "inputs": entry and {TOPIC: entry}})
    records = TopicReader(config, TOPIC, SchemaStore(config)).records
    return lambda value, headers=(): records(None, value, headers)


def framed(stand_in, schema, payload, kind=None, references=()):
    entry = {"schema": schema, "schemaType": kind, "references": list(references)}
    return b"\0" + stand_in.register("any", entry)["id"].to_bytes(4) + payload


def avro(stand_in, fields, value):
    fields = [{"name": name, "type": kind} for name, kind in fields.items()]
    schema, payload = {"type": "record", "name": "Value", "fields": fields}, io.BytesIO()
    fastavro.schemaless_writer(payload, schema, value)
    return framed(stand_in, json.dumps(schema), payload.getvalue())


@pytest.mark.parametrize("form", FORMATS)
def test_both_framings_and_both_versions_read_alike_with_each_schema_fetched_once(stand_in, form):
    read = reader(stand_in)
    for version, in_header in (1, False), (2, True):
        value, headers = Producer(stand_in.url, TOPIC, form, version, in_header).write(EXAMPLE)
        assert bool(headers) == in_header
        assert read(value, headers) == [Record(**EXAMPLE)]
        asked = len(stand_in.asked)
        assert read(value, headers) == read(json.dumps(EXAMPLE).encode())
        assert len(stand_in.asked) == asked
        for length in range(len(value)):  # cut short, it may be rejected, but may do no worse
            with contextlib.suppress(Rejection):
                assert form == "protobuf" or not read(value[:length], headers)


def test_a_bare_payload_may_start_with_a_zero_and_the_last_id_header_counts(stand_in):
    value = avro(stand_in, {"a": "int"}, {"a": 0})
    headers = [("__value_schema_id", b"\0\0\0\0\x63"), ("__value_schema_id", value[:5])]
    assert value[5:] == b"\0"
    assert reader(stand_in, WHOLE)(value[5:], headers)[0].outputs == {"a": 0}


def test_avro_s_logical_types_become_what_json_would_hold(stand_in):
    fields = {
        "time": {"type": "long", "logicalType": "timestamp-millis"},
        "score": {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2},
        "label": {"type": "enum", "name": "Label", "symbols": ["HAM", "SPAM"]},
        "scores": {"type": "array", "items": ["null", "float"]},
        "raw": "bytes",
    }
    time = datetime(2026, 1, 2, 3, tzinfo=UTC)
    value = {"time": time, "score": Decimal("0.93"), "label": "HAM", "scores": [0.1, None]}
    (record,) = reader(stand_in, WHOLE)(avro(stand_in, fields, value | {"raw": b"\xff"}))
    assert record.outputs == value | {"time": "2026-01-02T03:00:00Z", "score": 0.93, "raw": "/w=="}


@pytest.mark.parametrize(
    ("kind", "logical", "written", "read"),
    [
        ("long", "timestamp-millis", 2**63 - 1, 2**63 - 1),
        ("long", "local-timestamp-micros", -(2**63), -(2**63)),
        ("int", "date", 2**31 - 1, 2**31 - 1),
        ("int", "time-millis", 2**31 - 1, 2**31 - 1),
        ("string", "uuid", "", ""),
        ("long", "made-up", 5, 5),
        ("long", "timestamp-nanos", 60 * 10**9 + 1, "1970-01-01T00:01:00.000000001Z"),
    ],
)
def test_no_logical_type_rejects_an_avro_record(stand_in, kind, logical, written, read):
    payload = avro(stand_in, {"x": ["null", kind]}, {"x": written})[5:]
    field = {"name": "x", "type": ["null", {"type": kind, "logicalType": logical}], "default": []}
    schema = json.dumps({"type": "record", "name": "Value", "fields": [field]})
    assert reader(stand_in, WHOLE)(framed(stand_in, schema, payload))[0].outputs == {"x": read}


def test_a_native_record_may_be_dated_in_nanoseconds(stand_in):
    fields = {"domain": "string", "timestamp": {"type": "long", "logicalType": "timestamp-nanos"}}
    value = avro(stand_in, fields, {"domain": "spam", "timestamp": 1_800_000_000_500_000_001})
    assert epoch_seconds(reader(stand_in)(value)[0].timestamp) == 1_800_000_000.5


def test_an_avro_type_may_be_used_twice_in_a_namespace(stand_in):
    label = {"type": "enum", "name": "Label", "namespace": "acme", "symbols": ["HAM", "SPAM"]}
    said = {"type": "record", "name": "acme.Said", "fields": [{"name": "label", "type": label}]}
    fields = {"a": said, "b": ["null", "acme.Said"], "c": {"type": "map", "values": "acme.Label"}}
    value = {"a": {"label": "HAM"}, "b": {"label": "SPAM"}, "c": {"x": "SPAM"}}
    assert reader(stand_in, WHOLE)(avro(stand_in, fields, value))[0].outputs == value


def test_avro_with_bytes_to_spare_or_nested_without_end_is_rejected(stand_in):
    read = reader(stand_in, WHOLE)
    chain = avro(stand_in, {"next": ["null", "Value"]}, {"next": {"next": None}})
    assert read(chain)[0].outputs == {"next": {"next": None}}
    for value in chain + b"\0", chain[:5] + b"\2" * 500_000:
        with pytest.raises(Rejection, match="does not fit its Avro schema"):
            read(value)


KINDS = """
import "google/protobuf/struct.proto"; import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto"; import "google/type/date.proto";
import "confluent/meta.proto"; import "confluent/type/decimal.proto";
message First {}
message Outer {
  message Other {}
  message Kinds {
    enum Label { HAM = 0; SPAM = 1; }
    int64 class_number = 1 [(confluent.field_meta) = {doc: "From 0"}];
    Label label = 2;
    optional double absent = 3;
    oneof output { int32 chosen = 4; string other = 5; }
    map<int32, float> scores = 6;
    google.protobuf.FloatValue wrapped = 7;
    google.protobuf.Timestamp time = 8;
    google.protobuf.Struct free = 9;
    confluent.type.Decimal exact = 10;
    google.type.Date day = 11;
    repeated Kinds more = 12;
  }
}"""


def test_protobuf_text_is_compiled_and_no_zero_is_lost(stand_in):
    message = message_class("Outer.Kinds", KINDS)(chosen=0, scores={0: 0.7}, wrapped={"value": 0})
    message.time.FromSeconds(60)
    message.free.update({"n": 0})
    message.exact.value, message.exact.scale = bytes([93]), 2
    indexes = bytes([4, 2, 2])  # two of them: the second type, and the second within it
    value = framed(stand_in, f'syntax = "proto3"; {KINDS}', indexes, "PROTOBUF")
    read = reader(stand_in, WHOLE)
    assert read(value + message.SerializeToString())[0].outputs == {
        "class_number": 0,
        "label": "HAM",
        "absent": None,
        "chosen": 0,
        "other": None,
        "scores": {"0": 0.7},
        "wrapped": 0,
        "time": "1970-01-01T00:01:00Z",
        "free": {"n": 0},
        "exact": 0.93,
        "day": None,
        "more": [],
    }
    for broken, why in (b"\2\x08", "no such message type"), (b"\x7f", "no Protobuf message ind"):
        with pytest.raises(Rejection, match=why):
            read(value[:5] + broken)


@pytest.mark.parametrize(
    ("kind", "schema", "reference", "why"),
    [
        (None, '{"type": "nonsense"}', None, "Avro schema is not valid"),
        (None, '"Outputs"', {"name": "Outputs", "subject": "gone"}, "lacks the reference gone"),
        ("PROTOBUF", "message {", None, "not valid: .*Expected message name"),
        ("PROTOBUF", "", {"name": "../escape.proto", "subject": "any"}, "not a name"),
    ],
)
def test_a_schema_that_cannot_be_used_rejects_its_records(stand_in, kind, schema, reference, why):
    references = [reference | {"version": 1}] if reference else []
    with pytest.raises(Rejection, match=why):
        reader(stand_in)(framed(stand_in, schema, b"\0", kind, references))


def test_framed_values_with_no_registry_name_the_key_to_set():
    for value, headers in (b"\0\0\0\0\1avro", []), (b"\x08spam", [("__value_schema_id", b"\1")]):
        with pytest.raises(Rejection, match=r"set schema_registry\.url"):
            reader()(value, headers)


@pytest.mark.parametrize("has_registry", [False, True])
@pytest.mark.parametrize(
    ("value", "headers", "name"),
    [
        (b"\3\0" + bytes(range(16)) + b"avro", [], "AWS Glue"),
        (b"\3\5" + bytes(range(16)) + b"zlib", [], "AWS Glue"),
        (b"\0" + (7).to_bytes(8) + b"avro", [], "Apicurio"),
        (b"\0avro", [("apicurio.value.globalId", (7).to_bytes(8))], "Apicurio"),
    ],
)
def test_another_registry_s_framing_is_named(stand_in, has_registry, value, headers, name):
    read = reader(stand_in if has_registry else None)
    with pytest.raises(Rejection, match=name):
        read(value, headers)
    assert read(json.dumps(EXAMPLE).encode(), headers) == [Record(**EXAMPLE)]


NATIVE = """package acme; message Score { string domain = 1; string id = 2; repeated string ids = 3;
  map<string, double> outputs = 4; string classifier = 5; int32 output = 6;
  int64 timestamp = 7; }"""


def test_a_descriptor_file_serves_with_no_registry_and_unset_fields_are_absent(tmp_path):
    kind = message_class("acme.Score", NATIVE)
    (tmp_path / "score.proto").write_text(f'syntax = "proto3"; {NATIVE}')
    files = FileDescriptorSet()
    kind.DESCRIPTOR.file.CopyToProto(files.file.add())
    (tmp_path / "score.desc").write_bytes(files.SerializeToString())
    fields = {"domain": "spam", "id": "m-1", "classifier": "bert", "output": 0}
    for name in "score.proto", "score.desc":
        entry = {"descriptor": str(tmp_path / name), "message": "acme.Score"}
        assert reader(entry=entry)(kind(**fields).SerializeToString()) == [Record(**fields)]

    read = reader(entry=entry | {"domain": "topic", "outputs": {"bert": "value.output"}})
    assert read(b"")[0].outputs == {"bert": 0}  # a message of zeros has no bytes at all
    with pytest.raises(Rejection, match=r"not a Protobuf acme\.Score"):
        read(b'{"domain": "spam"}')
    with pytest.raises(ConfigError, match=r'message: "Score" is not in .* has acme\.Score'):
        reader(entry=entry | {"message": "Score"})
    with pytest.raises(ConfigError, match=r"descriptor: cannot use .*No such file"):
        reader(entry=entry | {"descriptor": str(tmp_path / "gone.desc")})


@given(st.integers(0, 10**6))
def test_a_score_of_six_decimals_survives_32_bits_and_its_neighbours_keep_their_side(millionths):
    score = millionths / 10**6
    narrow = np.float32(score)
    assert as_written(float(narrow)) == score
    assert as_written(float(np.nextafter(narrow, -1))) <= score
