import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamacc._config.config import parse_config
from streamacc._files.arrow_columns import as_scores
from streamacc._kinds.classes.kind import OutputReader
from streamacc._records.rejection import Rejection
from streamacc._summaries.cells import NO_OUTPUT, cell_of, labels_of

TOPICS = {"classes": ["101", "1", "sport"]}
SETTINGS = [
    {},
    TOPICS,
    {"threshold": 0},
    {"range": {"c": [-5, 5]}, "thresholds": {"c": 2}},
    {"missing": {"c": 0}, "abstain": [-1, "unsure"]},
    {"classes": ["ham", "spam"], "positive": "spam", "aliases": {"0.25": "spam"}},
]
NUMBERS = st.floats() | st.floats(0, 1) | st.integers() | st.sampled_from([0, 1, -1, 101, 0.25])
WORDS = st.sampled_from(["", "NA", "Yes.", "sport", "unsure", "spam", "1", "0.5", "1e400"])
SCALARS = NUMBERS | st.none() | st.booleans() | WORDS | st.text(max_size=3)
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(WORDS, SCALARS, max_size=2)


def reader(**keys):
    return OutputReader(parse_config({"defaults": keys}).domain("d"), "c")


def label(value, **keys):
    return labels_of(np.uint32(reader(**keys).read(value)))


def attempt(read):
    try:
        return list(read())
    except Rejection:
        return None


@pytest.mark.parametrize("value", [1, 1.0, True, "1", "1.0", "TRUE", "Yes.", " **yes** ", 0.5])
def test_ways_of_saying_positive(value):
    assert label(value) == 1


@pytest.mark.parametrize("value", [0, -0.0, False, "0", "false", "No", "0.49", 0.49])
def test_ways_of_saying_negative(value):
    assert label(value) == 0


@pytest.mark.parametrize("keys", [{}, TOPICS])
@pytest.mark.parametrize("value", [None, math.nan, "", " ", "NaN", "null", "N/A"])
def test_blanks_are_no_output(value, keys):
    assert reader(**keys).read_all([value] * 10_000).tolist() == [NO_OUTPUT] * 10_000


def test_a_class_is_the_same_however_it_is_written():
    values = ["101", 101, 101.0, 1.0, True, "Sport.", "ｓｐｏｒｔ"]
    assert [label(value, **TOPICS) for value in values] == [0, 0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("value", "keys", "way_out"),
    [
        ("Yes.", TOPICS, "`aliases`"),
        (0.7, TOPICS, "`classes`"),
        ("maybe", {}, "`abstain`"),
        (2, {}, "`range`"),
        (math.inf, {}, "`range`"),
        (0.7, {"classes": ["ham", "spam"]}, "`positive`"),
        ([0.1, 0.9], TOPICS, "3 scores"),
        ({"news": 0.9}, TOPICS, "`classes`"),
    ],
)
def test_a_rejection_names_the_key_that_would_accept_the_value(value, keys, way_out):
    with pytest.raises(Rejection, match=way_out):
        reader(**keys).read(value)


def test_a_rejection_keeps_the_value_out_of_what_is_logged():
    with pytest.raises(Rejection) as caught:
        reader().read("private")
    assert "private" in caught.value.detail
    assert "private" not in caught.value.message


def test_a_threshold_of_zero_is_zero():
    assert label(1e-9, threshold=0) == 1


def test_scores_in_a_range_of_their_own_include_zero_and_one():
    keys = {"range": {"c": [0, 100]}, "thresholds": {"c": 80}}
    assert [label(score, **keys) for score in (0, 1, 79, 80)] == [0, 0, 0, 1]


def test_silence_may_stand_for_a_class_while_an_abstention_does_not():
    rule = reader(missing={"c": 0}, abstain=["unsure"])
    assert rule.read_all([None, "Unsure", 1]).tolist() == [cell_of(0), NO_OUTPUT, cell_of(1)]


def test_the_highest_score_for_a_class_wins():
    assert label([0.1, 0.2, 0.7], **TOPICS) == label({"sport": 0.6, "1": 0.4}, **TOPICS) == 2


@pytest.mark.parametrize("keys", SETTINGS)
@given(st.lists(VALUES, max_size=4) | st.lists(NUMBERS, max_size=4) | st.lists(WORDS, max_size=4))
def test_a_column_reads_as_its_values_do(keys, values):
    one_by_one = attempt(lambda: map(reader(**keys).read, values))
    assert attempt(lambda: reader(**keys).read_all(values)) == one_by_one


@pytest.mark.parametrize("keys", SETTINGS)
@given(st.lists(st.floats(0, 1) | st.sampled_from([math.nan, -1, 0.25, 101]), max_size=4))
def test_an_array_reads_as_its_values_do(keys, values):
    one_by_one = attempt(lambda: map(reader(**keys).read, values))
    assert attempt(lambda: reader(**keys).read_all(np.array(values))) == one_by_one


@given(st.lists(st.floats(0, 1).map(str) | WORDS | st.text("01.e-_n", max_size=4), min_size=1))
def test_parsing_a_files_scores_first_changes_nothing(cells):
    one_by_one = attempt(lambda: map(reader().read, cells))
    scores = as_scores(pa.array(cells))
    assert attempt(lambda: reader().read_all(cells if scores is None else scores)) == one_by_one
