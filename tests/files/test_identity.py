"""Rows are matched by what identifies them, and by nothing else."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamacc
from streamacc._counting.join.memory import MemoryJoin
from streamacc._summaries.cells import labels_of
from tests.support import commands
from tests.support.simulate import simulate

WIDE = pd.DataFrame(labels_of(simulate([0.05, 0.1, 0.2], 400).cells), columns=list("abc"))
WIDE.insert(0, "id", [f"m-{number}" for number in range(400)])
LONG = WIDE.melt("id", var_name="classifier", value_name="output").sample(frac=1, random_state=0)
PIECES = pd.concat([WIDE[["id", name]] for name in "abc"])
WORDS = WIDE.replace({0: "ham", 1: "spam"})
EXPECTED = streamacc.estimate(WIDE)


def shuffled(name):
    return WIDE[name].sample(frac=1, random_state=ord(name))


def codes(estimate):
    return [warning.code for warning in estimate.warnings]


SAME = {
    "long": LONG,
    "long, with its roles in the index": LONG.set_index(["id", "classifier"]),
    "a row for each piece": PIECES,
    "columns in different orders": {name: shuffled(name) for name in "abc"},
    "a new column beside picked rows": {
        "a": WIDE["a"].set_axis(range(1000, 1400)),
        "b": WIDE["b"],
        "c": WIDE["c"].to_numpy(),
    },
    "Polars": pl.from_pandas(WORDS).with_columns(pl.col("a").cast(pl.Categorical)),
    "Polars, long": pl.from_pandas(LONG),
    "Arrow": pa.Table.from_pandas(WIDE),
    "Arrow, in pieces": pa.concat_tables([pa.Table.from_pandas(WORDS[n::2]) for n in (0, 1)]),
    "Arrow's columns": {name: pa.array(WIDE[name] == 1) for name in "abc"},
}


@pytest.mark.parametrize("table", SAME.values(), ids=SAME)
def test_the_library_gives_the_estimate_of_the_wide_frame(table):
    found = streamacc.estimate(table)
    assert (found.window.examples, found.warnings) == (400, ())
    assert found.errors == pytest.approx(EXPECTED.errors)


def test_nulls_are_no_output_in_polars_and_arrow():
    gaps = WIDE.astype({"a": "Int64"}).assign(a=lambda frame: frame["a"].mask(frame.index < 100))
    expected = streamacc.estimate(gaps).classifiers
    assert expected["a"].coverage == 0.75
    for table in pl.from_pandas(gaps), pa.Table.from_pandas(gaps):
        assert streamacc.estimate(table).classifiers == expected


def test_columns_whose_indexes_cannot_be_matched_are_refused():
    with pytest.raises(streamacc.InputError, match="indexes differ"):
        streamacc.estimate({"a": shuffled("a"), "b": shuffled("b"), "c": WIDE["c"].to_numpy()})


@pytest.mark.parametrize("table", [LONG, PIECES, pd.concat([WIDE, WIDE[:9]])])
def test_labels_come_in_the_tables_order_with_their_ids(table):
    expected = dict(zip(WIDE["id"], streamacc.label(WIDE).labels, strict=True))
    renamed = table.rename(columns={"id": "task"})
    found = streamacc.label(renamed, columns={"id": "task"})
    assert found.ids == list(table["id"].unique() if table is LONG else table["id"])
    assert list(found.labels) == [expected[key] for key in found.ids]


def test_a_row_that_comes_twice_counts_once_with_a_warning(tmp_path):
    again = WIDE[:200].assign(c=lambda frame: frame["c"] ^ (frame.index < 10))
    pd.concat([WIDE, again]).to_csv(path := tmp_path / "f.csv", index=False)
    (record,) = commands.streamacc("estimate", path, "--json").records
    assert record["window"]["examples"] == 400
    assert {name: c["error"] for name, c in record["classifiers"].items()} == EXPECTED.errors
    assert [warning["code"] for warning in record["warnings"]] == ["repeated_ids"]


def test_the_first_output_counts_even_if_it_is_the_class_that_silence_stands_for():
    again = WIDE[:200].assign(c=lambda frame: frame["c"] | (frame.index < 20))
    found = streamacc.estimate(pd.concat([WIDE, again]), missing={"c": 0})
    assert found.errors == EXPECTED.errors
    assert streamacc.estimate(PIECES, missing={"c": 0}).errors == EXPECTED.errors


def test_pickled_counts_keep_their_warnings():
    counts = streamacc.Counts(pd.concat([WIDE, WIDE[:20]]))
    assert codes(pickle.loads(pickle.dumps(counts)).estimate()) == ["repeated_ids"]


def test_different_examples_under_one_id_each_count_with_a_warning():
    found = streamacc.estimate(WIDE.assign(id=np.arange(400) % 150))
    assert (found.errors, codes(found)) == (EXPECTED.errors, ["repeated_ids"])


TWO_PROMPTS = pd.concat([WIDE.assign(prompt=prompt) for prompt in "AB"], ignore_index=True)


def test_one_id_in_two_segments_is_two_examples_though_their_outputs_are_alike():
    found = streamacc.estimate(TWO_PROMPTS, compare={"prompt": "A"})
    assert {each.value: each.examples for each in found.segments} == {"A": 400, "B": 400}


def test_a_long_table_with_one_id_in_two_segments_is_refused():
    long = TWO_PROMPTS.melt(["id", "prompt"], var_name="classifier", value_name="output")
    with pytest.raises(streamacc.InputError, match="share an id differ in prompt"):
        streamacc.estimate(long, compare={"prompt": "A"})
    apart = long.assign(id=long["id"] + long["prompt"])
    assert streamacc.estimate(apart, compare={"prompt": "A"}).window.examples == 800


def test_empty_ids_are_not_one_id():
    found = streamacc.estimate(WIDE.assign(id=WIDE["id"].mask(WIDE.index < 50)))
    assert (found.errors, found.warnings) == (EXPECTED.errors, ())


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.lists(st.text("a\0é", max_size=12), max_size=40), max_size=5))
def test_the_join_numbers_ids_as_a_dict_does(batches):
    join, known = MemoryJoin(), {}
    for ids in [*batches, [str(number) for number in range(700)], *batches]:
        assert join.rows(ids).tolist() == [known.setdefault(key, len(known)) for key in ids]
    assert [key for ids, _ in join.slices() for key in ids] == list(known)
