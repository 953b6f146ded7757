"""Protobuf schemas as a registry serves them, and what their wire format leaves open."""

import pytest

from streamacc._config.config import parse_config
from streamacc._records.reader import TopicReader
from streamacc._records.rejection import Rejection
from streamacc._registry.store import SchemaStore
from tests.formats.messages import message_class
from tests.formats.test_values import TOPIC, WHOLE, framed, reader


def served(stand_in, text, message, indexes=b"\0", references=()):
    payload = indexes + message.SerializeToString()
    return framed(stand_in, f'syntax = "proto3"; {text}', payload, "PROTOBUF", references)


SPELT_OUT = """package acme;
message Example {
  string domain = 1;
  repeated .acme.Example.OutputsEntry outputs = 2;

  message OutputsEntry {
    option map_entry = true;

    string key = 1;
    double value = 2;
  }
}"""


def test_a_map_may_be_spelt_out_in_a_schema_that_is_only_imported(stand_in):
    kind = message_class("E", "message E { string domain = 1; map<string, double> outputs = 2; }")
    example, read = kind(domain="spam", outputs={"a": 0.9, "b": 0}), reader(stand_in)
    assert read(served(stand_in, SPELT_OUT, example))[0].outputs == {"a": 0.9, "b": 0}
    references = [{"name": "acme/example.proto", "subject": "example", "version": 1}]
    stand_in.register("example", {"schema": f'syntax = "proto3"; {SPELT_OUT}'})
    value = served(stand_in, 'import public "acme/example.proto";', example, b"\0", references)
    assert read(value)[0].outputs == {"a": 0.9, "b": 0}


def test_fields_that_we_have_no_use_for_reject_nothing(stand_in):
    text = """import "confluent/meta.proto"; import "confluent/type/variant.proto";
    import "google/protobuf/timestamp.proto";
    message E {
      double score = 1 [(confluent.field_meta) = {rules: [{name: "low", expr: "this < 1"}]}];
      confluent.type.Variant extra = 2;
      google.protobuf.Timestamp expires = 3;
    }"""
    example = message_class("E", text)(score=0.9, expires={"seconds": 2**62})
    (record,) = reader(stand_in, WHOLE)(served(stand_in, text, example))
    assert record.outputs == {"score": 0.9, "extra": None, "expires": None}


def test_message_indexes_that_producers_mean_differently_need_the_type_s_name(stand_in):
    text = """message Outer {
      message First { double first = 1; }
      map<string, string> tags = 1;
      message Config { double threshold = 1; }
      message Result { double score = 1; }
    }"""
    value = served(stand_in, text, message_class("Outer.Result", text)(score=0.9), b"")

    def outputs(index, **keys):
        indexes = bytes([4, 0, 2 * index])
        return reader(stand_in, WHOLE | keys)(value[:5] + indexes + value[5:])[0].outputs

    assert [outputs(n) for n in (0, 1, 3)] == [{"first": 0.9}, {"threshold": 0.9}, {"score": 0.9}]
    with pytest.raises(Rejection, match=r"Outer\.Config or Outer\.Result.*`message`"):
        outputs(2)
    assert outputs(2, message="Outer.Result") == {"score": 0.9}


SCORES = """message E {
  message Scores { enum Label { HAM = 0; } int32 a = 1; Label b = 2; optional float c = 3; }
  string domain = 1; int64 id = 2; Scores outputs = 3; repeated Scores items = 4;
}"""
ONE = {"domain": "topic", "id": "value.id", "classifier": "topic"}


@pytest.mark.parametrize(
    ("entry", "doubted", "zero", "absent"),
    [
        (
            {},
            "E.Scores.a, E.Scores.b;",
            {"a": 0, "b": "HAM", "c": 0},
            {"a": None, "b": None, "c": 0},
        ),
        (ONE | {"output": "value.outputs.a"}, "E.Scores.a;", 0, None),
        (ONE | {"rows": "value.items", "output": "row.b"}, "E.Scores.b;", "HAM", None),
        (ONE | {"output": "value.outputs.c"}, None, 0, 0),
    ],
)
def test_the_config_says_what_an_unset_output_means(stand_in, entry, doubted, zero, absent):
    example = message_class("E", SCORES)(domain="spam", outputs={"c": 0}, items=[{}])
    value = served(stand_in, SCORES, example)
    for unset, expected in (None, zero), ("zero", zero), ("absent", absent):
        inputs = {TOPIC: entry | {"unset": unset}} if entry or unset else None
        config = parse_config({"schema_registry": {"url": stand_in.url}, "inputs": inputs})
        topic = TopicReader(config, TOPIC, SchemaStore(config))
        (record,) = topic.records(None, value, [])
        assert (str(record.id), record.outputs or record.output) == ("0", expected)
        if doubted and not unset:
            assert f"no output in {doubted}" in topic.unset.doubt
        else:
            assert topic.unset.doubt is None
