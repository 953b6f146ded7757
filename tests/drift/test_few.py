"""Drift with one or two classifiers, and across versions."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.drift import (
    OUTPUTS_SHIFTED,
    Stream,
    after_change,
    alarms,
    with_prevalence,
    worsened,
)
from benchmarks.drift_few import only, released, scorers, steady_windows, stuck
from streamacc._summaries.cells import NO_OUTPUT
from tests.drift.test_monitor import HEALTHY, drift_of, restored, settled, stored
from tests.support.simulate import with_copy

PAIR = scorers({"a": 0.08, "b": 0.1})
LONE = only(PAIR, [0])
THREE = only(HEALTHY, [0, 1, 2])


def sharing(old, new, share):
    """The last classifier of `new` takes this share of the examples from that of `old`."""
    taken = np.random.default_rng(5).random(len(old.truth)) < share
    cells = np.column_stack([old.cells, new.cells[:, -1]])
    cells[taken, -2] = cells[~taken, -1] = NO_OUTPUT
    return replace(old, classifiers=(*old.classifiers, new.classifiers[-1]), cells=cells)


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (LONE, stuck(LONE), 'a says "1" 0.0% of the time, against 2'),
        (LONE.hard(), stuck(LONE, 1), 'a says "1" 100.0% of the time'),
        (PAIR, stuck(PAIR), 'b says "1" 0.0%'),
        (LONE, scorers({"a": 0.25}), "a scores below 0."),
        (PAIR.hard(), worsened(PAIR, [1]), "a and b disagree 2"),
    ],
    ids=["sticks at 0", "sticks at 1", "both stick", "grows unsure", "two part"],
)
def test_outputs_that_move_are_described_and_nobody_is_blamed(before, after, words):
    records = settled(before).run(after, 3)
    assert alarms(records) == {OUTPUTS_SHIFTED}
    (warning,) = records[-1].warnings
    assert words in warning.message
    assert warning.classifiers == ()


def test_the_warning_clears_within_a_window_of_recovery():
    stream = settled(LONE)
    stream.run(stuck(LONE), 2)
    assert not alarms(stream.run(LONE, 1)[-1:])


@pytest.mark.parametrize("examples", [120, 30_000])
@pytest.mark.parametrize("population", [LONE, PAIR], ids=["one", "two"])
def test_steady_outputs_are_quiet(population, examples):
    assert not any(steady_windows(population, examples, 5, seed=0))


def test_small_moves_and_two_that_draw_together_raise_nothing():
    assert not after_change(LONE, with_prevalence(LONE, 1.4), 50_000, 0)
    assert not after_change(worsened(PAIR, [1]), PAIR.hard(), 50_000, 0)


def test_a_cycle_that_the_baseline_has_seen_raises_nothing():
    odds = 1, 1.6, 2.4, 1.6, 1, 1, 1, 1, 1, 1
    stream, peak = settled(LONE, 20_000, panes=2), with_prevalence(LONE, 3.3)
    assert not alarms([r for each in odds for r in stream.run(with_prevalence(LONE, each), 1)])
    assert not alarms(stream.run(peak, 1))
    assert alarms(settled(LONE, 20_000, panes=2).run(peak, 1))


def test_copies_that_fail_together_do_not_outvote_a_healthy_classifier():
    before = with_copy(PAIR.hard(), "a", "a-copy")
    after = with_copy(worsened(PAIR, [0]), "a", "a-copy")
    assert after_change(before, after, 4000, 0) == {OUTPUTS_SHIFTED}


def test_two_that_are_left_of_three_are_still_watched():
    stream, two = settled(THREE), only(THREE, [0, 1])
    assert not alarms(stream.run(two, 1))
    assert alarms(stream.run(stuck(two), 1)) == {OUTPUTS_SHIFTED}


@pytest.mark.parametrize("old", ["c02", "c02@1"])
def test_a_new_version_is_held_to_the_baseline_of_the_old(old):
    before = replace(THREE, classifiers=("c00", "c01", old))
    assert not after_change(before, released(THREE, 2), 2000, 0)
    records = settled(before).run(released(worsened(THREE, [2]), 2), 4)
    assert alarms(records) == alarms(records[-1:]) == {"c02@2"}
    assert drift_of(records, "c02@2").baseline == pytest.approx(0.15, abs=0.02)


def test_a_lone_models_new_version_is_held_to_it_too():
    assert not after_change(LONE, released(LONE, 0), 2000, 0)
    assert after_change(LONE, released(scorers({"a": 0.25}), 0), 2000, 0) == {OUTPUTS_SHIFTED}
    labels = released(worsened(LONE, [0], by=0.17), 0)
    assert after_change(LONE.hard(), labels, 4000, 0) == {OUTPUTS_SHIFTED}


@pytest.mark.parametrize(("by", "raised"), [(0, set()), (0.2, {"c02@2"})])
def test_a_canary_is_judged_on_its_own_outputs(by, raised):
    canary = sharing(THREE, released(worsened(THREE, [2], by), 2), 0.1)
    assert alarms(settled(THREE, 10_000).run(canary, 3)) == raised


def test_a_fix_is_not_blamed_for_the_version_that_it_replaces():
    stream = settled(THREE)
    assert alarms(stream.run(worsened(THREE, [2]), 2)) == {"c02"}
    records = stream.run(released(THREE, 2), 2)
    assert alarms(records) == {"c02"}
    assert not alarms(records[-10:])


def test_a_version_that_runs_beside_the_old_is_held_to_it_only_once_that_leaves():
    worse = replace(worsened(HEALTHY, [3], 0.2), classifiers=("c00", "c01", "c02", "c02@2"))
    stream = settled(THREE, 4000)
    assert not alarms(stream.run(worse, 1))
    assert alarms(stream.run(only(worse, [0, 1, 3]), 1.5)) == {"c02@2"}


def test_a_pin_holds_for_any_version():
    stream = Stream(2000, 0, pinned={"c02": 0.15})
    assert alarms(stream.run(released(worsened(THREE, [2]), 2), 1)) == {"c02@2"}


def since(record):
    dates = [warning.since for warning in record.warnings]
    return dates + [c.drift.since for c in record.classifiers.values() if c.drift and c.drift.since]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (LONE, stuck(LONE)),
        (HEALTHY, worsened(HEALTHY, [1])),
        (HEALTHY, stuck(HEALTHY)),
    ],
    ids=["outputs", "degraded", "agreement"],
)
def test_an_alarm_says_when_it_began_through_restarts(before, after):
    stream, entries, records = settled(before), {}, []
    for _ in range(20):
        records += stream.run(after, 0.1)
        entries = stored(stream.monitor, entries)
        stream.monitor = restored(entries)
    first = next(record for record in records if alarms([record]) == alarms(records[-1:]))
    assert since(records[-1]) == [first.time]
    assert since(stream.run(before, 1.5)[-1]) == []
    assert since(stream.run(after, 1)[-1]) > [records[-1].time]
