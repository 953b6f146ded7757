from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from benchmarks.drift import (
    SHIFTED,
    Stream,
    after_change,
    alarms,
    flipped,
    monitor_of,
    nell,
    rare,
    with_prevalence,
    worsened,
)
from streamacc._drift.blocks import WeightedPatterns
from streamacc._drift.watch import Observation
from streamacc._results import Notice
from streamacc._summaries.cells import NO_OUTPUT, cells_of
from streamacc._summaries.table import Table
from streamacc._units import DAY, HOUR
from tests.support.simulate import simulate

ERRORS = [0.05, 0.1, 0.15, 0.1]
HEALTHY = simulate(ERRORS, 100_000, prevalence=0.2)
ONE_BAD = worsened(HEALTHY, [1])


def settled(population=HEALTHY, examples=2000, **settings):
    stream = Stream(examples, 0, population.classes, **settings)
    assert not alarms(stream.run(population, 3))
    return stream


def only(data, columns):
    names = tuple(data.classifiers[j] for j in columns)
    return replace(data, classifiers=names, cells=data.cells[:, columns])


def drift_of(records, name):
    return records[-1].classifiers[name].drift


def stored(monitor, before=None):
    return {key: value for key, value in ((before or {}) | monitor.changes()).items() if value}


def restored(entries, **settings):
    monitor = monitor_of(**settings)
    for key in sorted(entries, reverse=True):
        monitor.restore(key, entries[key])
    return monitor


def test_the_first_baseline_comes_once_the_window_has_left_it_behind():
    stream = Stream(5000, 0)
    assert drift_of(stream.run(HEALTHY, 1.4), "c01") is None
    assert drift_of(stream.run(HEALTHY, 0.1), "c01").baseline == pytest.approx(0.1, abs=0.02)


def test_an_unchanged_stream_is_quiet_and_its_state_is_small_and_seldom_written():
    stream, writes = settled(), 0
    entries = stored(stream.monitor)
    for _ in range(300):
        assert not alarms(stream.run(HEALTHY, 0.1))
        before, entries = entries, stored(stream.monitor, entries)
        writes += entries != before
    assert writes <= 60
    assert sum(map(len, entries.values())) < 8000


def test_a_bad_classifier_is_named_for_as_long_as_it_stays_bad():
    stream = settled()
    assert alarms(stream.run(ONE_BAD, 1)) == {"c01"}
    records = stream.run(ONE_BAD, 8)
    assert all(alarms([record]) == {"c01"} for record in records)
    assert "error" in drift_of(records, "c01").measures
    stream.run(HEALTHY, 1)
    records = stream.run(HEALTHY, 3)
    assert not alarms(records)
    assert drift_of(records, "c01").baseline == pytest.approx(0.1, abs=0.015)


def test_a_classifier_that_stays_bad_stays_named_past_the_baselines_span():
    stream = settled(baseline="4h")
    drift = drift_of(stream.run(ONE_BAD, 10), "c01")
    assert (drift.degraded, drift.basis) == (True, "agreement")
    assert drift.changes[0].metric == "error"
    assert drift.changes[0].baseline == drift.baseline == pytest.approx(0.1, abs=0.02)
    assert drift.changes[0].value == pytest.approx(0.2, abs=0.03)
    assert not alarms(stream.run(HEALTHY, 2)[-1:])


def test_a_lasting_shift_that_blames_nobody_becomes_the_baseline():
    stream, shifted = settled(baseline="4h"), worsened(HEALTHY, [0, 1])
    assert alarms(stream.run(shifted, 4.5)[-1:]) == {SHIFTED}
    assert not alarms(stream.run(shifted, 2.5)[-1:])


@pytest.mark.parametrize("width", [3, 4])
def test_two_that_fail_together_do_not_frame_a_healthy_one(width):
    before = only(HEALTHY, list(range(width)))
    assert after_change(before, worsened(before, [0, 1]), 2000, 0) == {SHIFTED}


def test_all_going_to_0_is_a_shift_with_no_culprit():
    silent = replace(HEALTHY, cells=cells_of(np.zeros(HEALTHY.cells.shape, np.int64)))
    assert after_change(HEALTHY, silent, 2000, 0) == {SHIFTED}


@pytest.mark.parametrize("odds", [0.1, 10])
def test_a_shift_in_prevalence_raises_nothing_and_hides_nothing(odds):
    before = simulate(ERRORS, 100_000, prevalence=0.3)
    before = flipped(before, [0], 0.4 * before.truth)  # so that its error follows the prevalence
    stream, after = settled(before, 10_000), with_prevalence(before, odds)
    assert not alarms(stream.run(after, 1))
    assert alarms(stream.run(worsened(after, [1]), 1)[-1:]) == {"c01"}


def test_a_classifier_that_improves_raises_nothing():
    assert not after_change(ONE_BAD, HEALTHY, 5000, 0)


def test_a_real_change_counts_only_if_it_is_as_large_as_the_settings_ask():
    slightly = worsened(HEALTHY, [1], by=0.02)
    assert not alarms(settled(examples=200_000).run(slightly, 1))
    assert alarms(settled(examples=200_000, min_error_rise=0.01).run(slightly, 1)) == {"c01"}


@pytest.mark.parametrize(
    ("recall", "false_positives", "measure"),
    [(0, 0, "recall"), (0.2, 0.002, "recall"), (0.8, 0.02, "precision"), (0, 0, "positive_rate")],
)
def test_a_rare_class_is_watched_by_more_than_the_error(recall, false_positives, measure):
    before = rare([0.8] * 3, [0.002] * 3)
    after = rare([recall, 0.8, 0.8], [false_positives, 0.002, 0.002])
    records = settled(before, 50_000).run(after, 1)
    assert alarms(records[-1:]) == {"c00"}
    assert measure in drift_of(records, "c00").measures
    assert "error" not in drift_of(records, "c00").measures


@pytest.mark.parametrize(
    ("key", "measure"),
    [
        ("min_recall_drop", "recall"),
        ("min_precision_drop", "precision"),
        ("min_positive_rate_change", "positive_rate"),
    ],
)
def test_each_measure_has_its_own_limit(key, measure):
    before, after = rare([0.8] * 3, [0.002] * 3), rare([0.3, 0.8, 0.8], [0.015, 0.002, 0.002])
    usual, lax = (settled(before, 50_000, **limit).run(after, 1) for limit in ({}, {key: 1}))
    assert measure in set(drift_of(usual, "c00").measures) - set(drift_of(lax, "c00").measures)


def test_classifiers_join_and_leave_without_an_alarm_and_a_new_one_is_then_watched():
    stream = settled(only(HEALTHY, [0, 1, 2]), 4000)
    assert not alarms(stream.run(HEALTHY, 1) + stream.run(only(HEALTHY, [1, 2, 3]), 3))
    assert alarms(stream.run(only(worsened(HEALTHY, [3]), [1, 2, 3]), 1)[-1:]) == {"c03"}


def test_a_classifier_that_answers_less_often_does_not_frame_the_others():
    cells = HEALTHY.cells.copy()
    cells[::2, 0] = NO_OUTPUT
    assert not after_change(HEALTHY, replace(HEALTHY, cells=cells), 20_000, 0)


@pytest.mark.parametrize(
    ("width", "classes", "examples"), [(4, 5, 4000), (4, 40, 4000), (100, 2, 2000)]
)
def test_many_classes_and_wide_ensembles_are_judged_with_bounded_state(width, classes, examples):
    before = simulate([0.15] * width, 30_000, classes=classes)
    stream = settled(before, examples, panes=2)
    assert alarms(stream.run(flipped(before, [1], 0.2), 1)[-1:]) == {before.classifiers[1]}
    assert max(map(len, stored(stream.monitor).values())) < 400_000


def test_thinning_keeps_totals_and_knows_its_own_noise():
    rows = WeightedPatterns.of(simulate([0.2] * 14, 20_000).table)
    thinned = [rows.thinned(1000, seed).thinned(300, seed + 1000) for seed in range(200)]
    totals = [each.examples for each in thinned]
    assert np.mean([len(each.weight) for each in thinned]) == pytest.approx(300, rel=0.05)
    assert np.mean(totals) == pytest.approx(20_000, rel=0.01)
    added = np.mean([each.variance.sum() for each in thinned]) - 20_000
    assert np.var(totals) == pytest.approx(added, rel=0.3)


def test_a_pin_needs_no_baseline_and_never_gives_way():
    stream = Stream(2000, 0, baseline="1h", pinned={"c00": 0.05, "c01": 0.1})
    assert alarms(stream.run(ONE_BAD, 1)[-1:]) == {"c01"}
    records = stream.run(ONE_BAD, 5)
    assert alarms(records[-1:]) == {"c01"}
    assert drift_of(records, "c01").baseline == 0.1
    assert not alarms(stream.run(HEALTHY, 2)[-1:])


def test_a_rise_that_stays_below_the_pin_is_allowed():
    stream = settled(pinned={"c01": 0.25}, min_precision_drop=0.5, min_recall_drop=0.5)
    assert not alarms(stream.run(ONE_BAD, 1)[-1:])


def test_several_above_their_pins_are_a_shift():
    stream = Stream(2000, 0, pinned={"c02": 0.01, "c03": 0.01})
    assert alarms(stream.run(HEALTHY, 1)) == {SHIFTED}


def test_restarts_change_nothing():
    steady, restarted, entries = Stream(2000, 0), Stream(2000, 0), {}
    for population in [HEALTHY] * 10 + [ONE_BAD] * 6 + [HEALTHY] * 6:
        assert restarted.run(population, 0.3) == steady.run(population, 0.3)
        entries = stored(restarted.monitor, entries)
        restarted.monitor = restored(entries)
    assert entries == stored(steady.monitor)


def test_a_reset_accepts_the_new_model_and_repeating_it_does_nothing():
    stream = settled()
    stream.run(ONE_BAD, 1)
    at = stream.now
    stream.monitor.reset(at)
    records = stream.run(ONE_BAD, 3)
    assert drift_of(records[:1], "c01") is None
    assert not alarms(records)
    assert drift_of(records, "c01").baseline == pytest.approx(0.2, abs=0.03)
    stream.monitor.changes()
    for stale in at, at - 1:
        stream.monitor.reset(stale)
    assert stream.monitor.changes() == {}


def test_a_reset_from_before_the_baseline_leaves_it_alone():
    stream = settled()
    stream.monitor.reset(-DAY)
    assert drift_of(stream.run(HEALTHY, 0.1), "c01") is not None


def test_nothing_is_learnt_from_an_incomplete_window_or_when_turned_off():
    stream = Stream(2000, 0, enabled=False)
    record = stream.run(HEALTHY, 3)[-1]
    assert (drift_of([record], "c01"), stream.monitor.changes()) == (None, {})
    window = Table.sum(table for _, _, table in stream.panes)
    seen = Observation(window, stream.solve(window), lambda: stream.panes, stream.now)
    monitor = restored({})
    monitor.observe(
        msgspec.structs.replace(record, warnings=(Notice("incomplete_window", ""),)), seen
    )
    assert monitor.changes() == {}
    monitor.observe(record, seen)
    assert monitor.changes() != {}


def test_a_silent_domain_is_forgotten_after_the_span():
    stream = settled()
    entries = stored(stream.monitor)
    assert not stream.monitor.idle(stream.now + DAY)
    assert not stream.monitor.idle(stream.now + 2 * DAY)
    assert stored(stream.monitor, entries) == {}
    assert stream.monitor.idle(stream.now + 2 * DAY)


def test_entries_of_version_1_are_still_read():
    stream = Stream(2000, 0)
    stream.now = 3 * HOUR
    stream.monitor = restored(
        msgspec.msgpack.decode((Path(__file__).parent / "monitor-1.msgpack").read_bytes())
    )
    records = stream.run(ONE_BAD, 1)
    assert alarms(records[-1:]) == {"c01"}
    assert drift_of(records, "c01").baseline == pytest.approx(0.1, abs=0.02)


def test_a_worsened_nell_classifier_is_named_alone(data):
    cases = [(domain, seed % 4, seed) for seed, domain in enumerate(nell())]
    named = [
        after_change(domain, worsened(domain, [j]), 2000, seed) - {SHIFTED}
        == {domain.classifiers[j]}
        for domain, j, seed in cases
    ]
    assert sum(named) >= len(cases) - 1
