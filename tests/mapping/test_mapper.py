import contextlib
import json

import jmespath
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamacc._config.config import parse_config
from streamacc._config.expressions import Expression
from streamacc._config.presets import PRESETS
from streamacc._records.reader import TopicReader
from streamacc._records.record import Record
from streamacc._records.rejection import Rejection
from tests.support.mapped import TOPIC, mapped

ONE = {"domain": "'spam'", "id": "value.id", "classifier": "'bert'", "output": "value.y"}
BATCH = ONE | {"rows": "value.y", "output": "row"}


def test_fields_come_from_the_value_a_header_the_key_the_topic_or_a_constant():
    entry = {
        "domain": "'spam'",
        "id": "key",
        "classifier": "topic",
        "version": 'headers."model-version"',
        "output": "value.result.scores[1]",
        "timestamp": "value.at",
    }
    value = {"result": {"scores": [0.1, 0.9]}, "at": "2026-01-02T03:04:05Z"}
    assert mapped(entry, value, {"model-version": "7"}, key=b"m-1") == [
        {
            "domain": "spam",
            "id": "m-1",
            "classifier": f"{TOPIC}@7",
            "output": 0.9,
            "timestamp": "2026-01-02T03:04:05Z",
        }
    ]


@pytest.mark.parametrize(("version", "name"), [(2, "bert@2"), (1.5, "bert@1.5"), (None, "bert")])
def test_a_version_joins_the_name_when_there_is_one(version, name):
    (record,) = mapped(ONE | {"version": "value.v"}, {"id": "a", "y": 1, "v": version})
    assert record["classifier"] == name


@pytest.mark.parametrize("outputs", ["value.by", {"a": "value.by.a", "b.1": 'value.by."b.1"'}])
def test_one_record_may_hold_several_classifiers_and_needs_no_id(outputs):
    value = {"by": {"a": 0, "b.1": 0.7}}
    assert mapped({"domain": "'d'", "outputs": outputs}, value) == [
        {"domain": "d", "outputs": {"a": 0, "b.1": 0.7}}
    ]


def test_a_numeric_id_meets_the_same_id_in_a_header():
    assert mapped(ONE, {"id": 17, "y": 1}) == mapped(
        ONE | {"id": "headers.id"}, {"y": 1}, {"id": "17"}
    )


def test_a_key_or_a_header_must_be_text_if_it_is_read():
    def read(id_):
        mapper = TopicReader(parse_config({"inputs": {TOPIC: ONE | {"id": id_}}}), TOPIC).mapper
        return mapper(b"\xfe", b"{}", [("id", "é".encode()), ("trace", b"\xff")])[0].id

    assert read("headers.id") == "é"
    for path, name in ("key", "key"), ("headers.trace", '"trace"'):
        with pytest.raises(Rejection, match=f"{name} is not UTF-8"):
            read(path)


def test_rows_are_numbered_by_position_even_past_a_null_or_a_filtered_row():
    records = mapped(BATCH | {"filter": "row != 'skip'"}, {"id": "r", "y": [1, None, "skip", 0]})
    assert [(r["id"], r.get("output")) for r in records] == [("r/0", 1), ("r/1", None), ("r/3", 0)]


def test_a_batch_of_one_keeps_its_id():
    assert mapped(BATCH, {"id": "r", "y": [1]}) == mapped(ONE, {"id": "r", "y": 1})


def test_rows_with_ids_of_their_own_keep_them():
    entry = BATCH | {"id": "row.id", "output": "row.p"}
    records = mapped(entry, {"y": [{"id": "a", "p": 1}, {"id": "b", "p": 0}]})
    assert [record["id"] for record in records] == ["a", "b"]


def test_rows_that_are_classifiers_share_the_id():
    entry = BATCH | {"classifier": "row.by", "output": "row.p"}
    records = mapped(entry, {"id": "r", "y": [{"by": "a", "p": 1}, {"by": "b", "p": 0}]})
    assert [(r["id"], r["classifier"]) for r in records] == [("r", "a"), ("r", "b")]


def test_a_filter_on_headers_spares_a_value_that_is_not_json():
    assert mapped(ONE | {"filter": "headers.kind == 'out'"}, b"\x89PNG", {"kind": "in"}) == []


@pytest.mark.parametrize(("flag", "kept"), [(True, 1), (0, 1), (False, 0), ("", 0), (None, 0)])
def test_a_filter_follows_jmespaths_truth(flag, kept):
    assert len(mapped(ONE | {"filter": "value.on"}, {"id": "a", "on": flag})) == kept


@pytest.mark.parametrize(
    ("expression", "given_output", "output"),
    [
        ("value.y", "label_1", "spam"),
        ("value.y", 2, "news"),
        ("value.y", 0.25, 0.25),
        ("value.y", [0.25], 0.25),
        ("value.y", {"LABEL_1": 0.8, "ham": 0.2}, {"spam": 0.8, "ham": 0.2}),
        ("argmax(value.y)", [-3.5, 0.2, 7], "news"),
        ("max_by(value.y, &p).is", [{"is": "ham", "p": 0.3}, {"is": "LABEL_1", "p": 0.7}], "spam"),
        ("from_json(value.y).verdict", '{"verdict": "ham"}', "ham"),
    ],
)
def test_outputs_are_picked_and_renamed(expression, given_output, output):
    entry = ONE | {"output": expression, "aliases": {"LABEL_1": "spam", "2": "news"}}
    assert mapped(entry, {"id": "a", "y": given_output})[0]["output"] == output


@pytest.mark.parametrize(("unit", "stamp"), [("ms", 1_700_000_000_500), ("us", "1700000000500000")])
def test_a_timestamp_is_scaled_to_seconds(unit, stamp):
    entry = ONE | {"timestamp": "value.t", "timestamp_unit": unit}
    assert mapped(entry, {"id": "a", "t": stamp})[0]["timestamp"] == 1_700_000_000.5


@pytest.mark.parametrize(
    ("entry", "value", "reason", "message"),
    [
        (ONE, None, "empty", "no value"),
        (ONE, b"\0\0\0\0\7private", "schema_registry", "Schema Registry"),
        (ONE, {"y": "private"}, "invalid_record", f"inputs.{TOPIC}.id finds nothing"),
        (ONE, {"id": ["private"]}, "invalid_record", "id must find text"),
        (BATCH, {"id": "a", "y": "private"}, "invalid_record", "rows must find a list"),
        (ONE | {"timestamp": "value.t"}, {"id": "a"}, "invalid_timestamp", "finds nothing"),
        (ONE | {"output": "abs(value.y)"}, {"y": "private"}, "invalid_record", "cannot take"),
        (ONE | {"output": "argmax(value.y)"}, {"y": ["private"]}, "invalid_record", "cannot take"),
        (ONE | {"filter": "value.y > `1`"}, {"y": "private"}, "invalid_record", "cannot take"),
    ],
)
def test_a_rejection_names_the_key_and_keeps_values_out_of_its_message(
    entry, value, reason, message
):
    with pytest.raises(Rejection, match=message) as rejection:
        mapped(entry, value)
    assert rejection.value.reason == reason
    assert "private" not in rejection.value.message


NAMES = ["id", "y", "data", "shape", "outputs", "predictions", "model_name", "specversion"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.sampled_from(NAMES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner),
    max_leaves=10,
)


@given(JSON)
def test_plain_paths_find_what_jmespath_finds(value):
    for path in "value", "value.data", "value.data.y":
        scope = {"value": value}
        assert Expression(path).find(scope) is jmespath.search(path, scope)


@pytest.mark.parametrize("entry", [ONE, BATCH, *({"preset": name} for name in PRESETS)])
def test_any_json_gives_well_formed_records_or_a_rejection(entry):
    mapper = TopicReader(
        parse_config({"inputs": {TOPIC: entry | {"domain": "topic"}}}), TOPIC
    ).mapper
    headers = [
        ("ce_type", b"org.kubeflow.serving.inference.response"),
        ("type", b"io.seldon.serving.inference.response"),
        ("ce_id", None),
    ]

    @given(JSON, st.sampled_from([headers, []]))
    def check(value, headers):
        with contextlib.suppress(Rejection):
            for record in mapper(None, json.dumps(value).encode(), headers):
                assert msgspec.json.decode(msgspec.json.encode(record), type=Record).id

    check()
