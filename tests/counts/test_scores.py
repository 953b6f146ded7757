"""Scores by step: where a score falls, and that the counts add up whatever befalls a table."""

import pickle
from bisect import bisect_right

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import streamacc
from streamacc._config.config import parse_config
from streamacc._counting import parts
from streamacc._kinds.classes.kind import OutputReader
from streamacc._kinds.tally import Tally
from streamacc._records.batch import TRUTH, coded
from streamacc._summaries.cells import BIN_EDGES, NO_OUTPUT, cell_of, cells_of, coarse
from streamacc._summaries.reference import Reference
from streamacc._summaries.scores import (
    BIN_OF_STEP,
    CELL_OF_STEP,
    EDGES,
    LOWEST_SCORE,
    STEPS,
    steps_of,
)
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table
from streamacc._wire.framing import StoredTable, pack, unpack

NAMES = "a", "b", "c"
OUTPUTS = st.sampled_from([None, 0, 1, 0.001, 0.0015, 0.3, 0.31, 0.99])
EXAMPLES = st.lists(st.tuples(st.tuples(OUTPUTS, OUTPUTS, OUTPUTS), st.sampled_from("xy")))


def decoded(scores, **keys):
    reader = OutputReader(parse_config({"defaults": keys}).domain("d"), "a")
    return reader.read_all(np.asarray(scores, float).ravel()).reshape(np.shape(scores))


def tallied(examples, max_binned=5):
    tally = Tally(max_binned)
    if examples:
        outputs, lands = zip(*examples, strict=True)
        tally.add(NAMES, decoded(outputs), {"land": coded(list(lands))})
    return tally.table()


def sent(table):
    return unpack(pack(StoredTable.of(table)), StoredTable).table()


def as_stored_earlier(stored):
    segments = tuple((key, as_stored_earlier(part)) for key, part in stored.segments)
    return msgspec.structs.replace(stored, scores=None, segments=segments)


def by_hand(examples):
    counts = {}
    for name, column in zip(NAMES, zip(*(row for row, _ in examples), strict=True), strict=False):
        given = [output for output in column if output is not None]
        if any(0 < output < 1 for output in given):
            counts[name] = np.bincount(steps_of(decoded(given)), minlength=STEPS).tolist()
    return counts


def listed(table):
    return {name: counts.tolist() for name, counts in table.score_counts().items()}


@given(st.floats(0, 1, exclude_min=True, exclude_max=True), st.sampled_from([0.5, 0.0123, 0.7]))
def test_a_step_lies_in_the_cell_that_its_score_always_had(score, threshold):
    cells = decoded([score], threshold=threshold)
    cell = cell_of(score >= threshold * (1 - 2**-23 * (threshold != 0.5)))
    assert (
        coarse(cells) == CELL_OF_STEP[steps_of(cells)] == cell + 1 + bisect_right(BIN_EDGES, score)
    )


@given(st.lists(st.floats(0, 1), min_size=2))
def test_steps_ascend_with_the_score(scores):
    steps = steps_of(decoded(sorted(scores), threshold=0.333)).astype(int)
    assert (np.diff(steps) >= 0).all()


def test_many_numbers_read_as_each_does_alone():
    reader = OutputReader(parse_config({"defaults": {"threshold": 0.123}}).domain("d"), "a")
    about = [np.nextafter(EDGES, side) for side in (-1, 2)]
    numbers = np.concatenate([EDGES, *about, [-0.0, -3, 2, np.inf, -np.inf, np.nan, -np.nan]])
    alone = [reader.read(n) if reader.accepts(n) else 0 for n in numbers.tolist()]
    assert reader.read_plain_numbers(numbers.tolist()).tolist() == alone


@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_a_score_that_is_a_round_edge_is_in_the_bin_that_starts_there(precision):
    edges = np.unique(LOWEST_SCORE)
    edges = edges if precision is np.float64 else edges[edges <= 1 - 1e-6]
    assert (LOWEST_SCORE[steps_of(decoded(edges.astype(precision)))] == edges).all()
    assert set(np.arange(101) / 100) <= set(LOWEST_SCORE)


def test_as_a_threshold_an_edge_flags_its_own_bin_and_those_above():
    scores = expit(np.random.default_rng(0).normal(0, 12, 3000))
    lowest = LOWEST_SCORE[steps_of(decoded(scores))]
    for edge in np.unique(LOWEST_SCORE)[1:].tolist():
        flagged = coarse(decoded(scores, threshold=edge)) >= cell_of(1)
        assert (flagged == (lowest >= edge)).all()


def test_a_verdict_keeps_its_label_and_ranks_by_its_confidence():
    reader = OutputReader(parse_config({}).domain("d"), "a")
    cells = np.array([reader.read({"label": 1, "score": 0.2}), reader.read(0.2)], np.uint32)
    verdict, score = steps_of(cells)
    assert BIN_OF_STEP[verdict] == BIN_OF_STEP[score]
    assert CELL_OF_STEP[verdict] - CELL_OF_STEP[score] == cell_of(1) - cell_of(0)


@given(st.lists(EXAMPLES, max_size=4), st.sampled_from([1, 5]))
def test_counts_add_up_however_the_examples_are_cut(cuts, max_binned):
    total = Table.sum(sent(tallied(cut, max_binned)) for cut in cuts)
    examples = [example for cut in cuts for example in cut]
    assert listed(total) == listed(total.hard()) == by_hand(examples)
    for key, segment in total.segments.items():
        assert listed(segment) == by_hand([each for each in examples if each[1] == key.value])
    chosen = {name: counts for name, counts in by_hand(examples).items() if name != "b"}
    assert listed(total.select(["c", "new", "a"], NO_OUTPUT)) == chosen


def test_tables_differ_if_only_their_steps_do():
    assert tallied([((0.3, 0, 0), "x")]) != tallied([((0.31, 0, 0), "x")])


@pytest.mark.parametrize("max_binned", [1, 5])
def test_scores_of_an_earlier_release_leave_a_sum_with_no_counts(max_binned):
    new = tallied([((0.3, 0.4, 0.9), "x"), ((0.1, 0.4, 0.9), "y")], max_binned)
    old = as_stored_earlier(StoredTable.of(new)).table()
    for total in old, old + new, sent(old + new) + new, old.hard() + new:
        assert not any(table.score_counts() for table in (total, *total.segments.values()))


def test_bare_labels_of_an_earlier_release_count():
    scored, bare = [((0.3, 0.4, 0.9), "x")], [((0, 1, None), "x")]
    old = as_stored_earlier(StoredTable.of(tallied(bare))).table()
    assert listed(old + tallied(scored)) == by_hand(scored + bare)


def test_a_large_part_goes_in_slices_that_fit_and_add_up(monkeypatch):
    monkeypatch.setattr(parts, "MOST_BYTES", 1000)
    scores = expit(np.random.default_rng(0).normal(0, 4, (2000, 3)))
    table = tallied([(row, "xy"[number % 2]) for number, row in enumerate(scores.tolist())])
    slices = list(parts.slices(table))
    assert max(len(pack(StoredTable.of(each))) for each in slices) < 1300
    assert Table.sum(map(sent, slices)) == table
    assert Table.sum(map(sent, slices)).segments[SegmentKey("land", "x")].score_counts()


def test_a_reference_counts_by_true_class_and_weight():
    outputs, truth = decoded([[0.2, 1], [0.2, 0], [0, 0], [0.7, 1]]), np.array([0, 1, 0, 1])
    cells, weights = np.column_stack([cells_of(truth), outputs]), np.array([0.5, 2, 0.25, 1.25])
    reference = Reference(sent(Table.of((TRUTH, "a", "hard"), cells, weights)), 2)
    expected = np.zeros((STEPS, 2))
    np.add.at(expected, (steps_of(outputs[:, 0]), truth), weights)
    assert list(reference.score_counts()) == ["a"]
    assert (reference.score_counts()["a"] == expected).all()
    assert reference.table == Table.of(("a", "hard"), outputs, weights)


def test_pickled_counts_add_up_with_their_reference_and_labels():
    rng = np.random.default_rng(0)
    scores, truth = rng.random(400), rng.integers(2, size=400)

    def counts(rows):
        gold = {"id": np.arange(400)[rows], "label": truth[rows]}
        outputs = {"id": gold["id"], "a": scores[rows]}
        return streamacc.Counts(outputs, reference={"a": scores, "truth": truth}, gold=gold)

    halves = (pickle.dumps(counts(rows)) for rows in (slice(150), slice(150, None)))
    total, steps = sum(map(pickle.loads, halves)), steps_of(decoded(scores))
    assert listed(total._table) == {"a": np.bincount(steps, minlength=STEPS).tolist()}
    positive = np.bincount(steps, truth, STEPS)
    assert (total._reference.score_counts()["a"][:, 1] == positive).all()
    assert (total._gold.steps[:, 0] == steps).all()
    assert (total._gold.cells[:, 0] == CELL_OF_STEP[steps]).all()


@pytest.mark.parametrize("each", [1, 300])
def test_many_segments_keep_their_own_scores_however_few_each_has(each):
    scores = np.random.default_rng(0).random((40 * each, len(NAMES))).tolist()
    examples = [(row, f"land {number % 40}") for number, row in enumerate(scores)]
    table = tallied(examples[:25]) + tallied(examples[25:])
    assert len(table.segments) == 40
    for key, segment in table.segments.items():
        assert listed(segment) == by_hand([e for e in examples if e[1] == key.value])
