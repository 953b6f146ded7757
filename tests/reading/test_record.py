import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamacc._config.config import parse_config
from streamacc._kinds.decoder import Decoder
from streamacc._records.decoding import json_decoder
from streamacc._records.record import Record, checked_name, epoch_seconds
from streamacc._records.rejection import Rejection
from streamacc._records.shapes import batch_of
from streamacc._summaries.cells import cell_of
from streamacc._summaries.key import TableKey

decode = json_decoder(most_bytes=100_000)

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
JSON = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=6,
)
RECORDS = st.fixed_dictionaries(
    {"outputs": st.dictionaries(st.text("ab\n", max_size=2), JSON, max_size=3)},
    optional={"id": SCALARS, "ids": st.lists(SCALARS, max_size=2), "timestamp": SCALARS},
)
CONFIGS = [parse_config(), parse_config({"defaults": {"classes": ["a", "b", "c"]}})]


def reason(read, *arguments):
    with pytest.raises(Rejection) as caught:
        read(*arguments)
    return caught.value.reason


@given(st.binary(max_size=30) | JSON.map(lambda value: json.dumps(value).encode()))
def test_any_bytes_give_a_record_or_a_rejection(value):
    with suppress(Rejection):
        assert isinstance(decode(value), Record)


@settings(max_examples=300)
@given(RECORDS, st.sampled_from(CONFIGS))
def test_any_record_gives_a_cell_for_each_output_or_a_rejection(written, config):
    reader = Decoder(config, TableKey("d"))
    with suppress(Rejection):
        record = decode(json.dumps(written).encode())
        batch = batch_of(record, reader.settings, config.limits)
        cells = reader.decode(batch).cells
        assert cells.shape == (len(batch), len(record.outputs))
        for row, decoded in enumerate(cells.tolist()):
            assert reader.layout_of(record.outputs).row(batch.example(row)) == decoded
        assert record.timestamp is None or epoch_seconds(record.timestamp) >= 0


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, "empty"),
        (b"", "empty"),
        (b" " * 100_001, "too_large"),
        (b"\0\0\0\0\1{}", "schema_registry"),
        (b"{", "not_json"),
        (b'{"domain": "\xff"}', "not_json"),
        (b'{"output": ' + b"[" * 40_000 + b"]" * 40_000 + b"}", "not_json"),
        (b"null", "invalid_record"),
        (b'{"outputs": [1]}', "invalid_record"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_poison_is_rejected_with_its_reason(value, expected):
    assert reason(decode, value) == expected


def test_nan_as_python_writes_it_and_unknown_fields_are_accepted():
    record = decode(b'{"domain": "d", "outputs": {"a": NaN, "b": 1}, "trace": 7}')
    assert (record.domain, record.outputs["b"]) == ("d", 1)


@pytest.mark.parametrize("time", [86400, "86400", "1970-01-02T00:00:00Z", "1970-01-02 01:00+01:00"])
def test_ways_of_writing_a_time(time):
    assert epoch_seconds(time) == 86400


@pytest.mark.parametrize("time", [1.8e12, -1, "yesterday", "nan"])
def test_milliseconds_and_words_are_not_times(time):
    assert reason(epoch_seconds, time) == "invalid_timestamp"


@pytest.mark.parametrize("name", ["", "a\nb", "a" * 11])
def test_unfit_names_are_rejected(name):
    assert reason(checked_name, name, "domain", 10) == "invalid_name"


def test_a_batch_needs_lists_of_one_length():
    config = parse_config()
    rest = config.domain("d"), config.limits
    assert len(batch_of(Record(outputs={"a": [1, 1], "b": None}), *rest)) == 2
    assert reason(batch_of, Record(outputs={"a": [0, 1], "b": [1]}), *rest) == "invalid_record"


def test_classifiers_that_leave_make_room_under_the_limit():
    reader = Decoder(parse_config({"limits": {"classifiers": 2}}), TableKey("d"))
    reader.layout(("a", "b"))
    assert reason(reader.layout, ("c",)) == "too_many_classifiers"
    reader.forget_unused()
    reader.layout(("a",))
    reader.forget_unused()
    assert reader.layout(("c",)).classifiers == ("c",)


def test_a_rule_whose_silence_is_a_class_answers_where_it_is_not_named():
    layout = Decoder(parse_config({"defaults": {"missing": {"rule": 0}}}), TableKey("d")).layout(
        ("a",)
    )
    assert (layout.classifiers, layout.row({"a": 1})) == (("a", "rule"), [cell_of(1), cell_of(0)])
