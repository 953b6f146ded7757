"""Drift of real values whose errors come in spells, and the baseline's figure."""

import numpy as np
import pytest

from benchmarks import seasons
from benchmarks.datasets import NO_DATA, data_folder
from tests.kinds.test_monitors import alarms, minutes, stream_of
from tests.support.kinds import SIMULATIONS, outputs, true_errors

NAMES = "abcde"
BIASES = np.array([0, 0.5, -0.5, 4, -4])
FAULTS = {
    "an offset that lands on a biased other": lambda values, _minute: values + 4,
    "a gain": lambda values, _minute: 5 * values,
    "noise": lambda values, minute: np.random.default_rng(minute).normal(values, 8),
    "stuck at a likely value": lambda values, _minute: 0 * values,
    "a slow drift": lambda values, minute: values + 2 * minute,
}


def weather(stream, count, faults=None, storm=1.0, names=NAMES):
    """The estimate after each minute. Each minute has its own scale of errors, and offsets."""
    found = []
    for minute in range(count):
        rng = np.random.default_rng(int(stream.now))
        scale = 0.5 * storm * rng.lognormal(0, 0.4) * rng.lognormal(0, 0.2, len(NAMES))
        errors = rng.normal(rng.normal(0, 0.5, len(NAMES)), 1, (200, len(NAMES)))
        values = rng.normal(0, 2 * storm, (200, 1)) + BIASES * storm + scale * errors
        columns = dict(zip(names, values.T, strict=False))
        columns |= {name: fault(columns[name], minute) for name, fault in (faults or {}).items()}
        record = {"domain": "d", "outputs": {name: each.tolist() for name, each in columns.items()}}
        found.append(stream.send(record).refresh(60)["d"])
    return found


@pytest.mark.parametrize("names", [NAMES, "ab"])
def test_neither_weather_nor_a_storm_that_the_baseline_never_saw_is_drift(names):
    stream = stream_of("values")
    assert alarms(weather(stream, 30, names=names)) == set()
    assert alarms(weather(stream, 8, storm=20, names=names)) == set()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_one_is_named_within_two_windows_and_until_it_is_mended(fault):
    stream = stream_of("values")
    weather(stream, 20)
    found = weather(stream, 14, {"a": FAULTS[fault]})
    assert [alarms([estimate]) for estimate in found[7:]] == [{"a"}] * 7
    assert alarms(weather(stream, 4)[-1:]) == set()


def test_one_of_only_two_that_breaks_is_a_shift():
    stream = stream_of("values")
    weather(stream, 20, names="ab")
    found = weather(stream, 4, {"a": FAULTS["noise"]}, names="ab")
    assert alarms(found) == {"agreement_shifted"}


def test_one_stays_named_when_a_second_breaks():
    stream, stuck = stream_of("values"), FAULTS["stuck at a likely value"]
    weather(stream, 12)
    weather(stream, 4, {"a": stuck})
    assert alarms(weather(stream, 4, {"a": stuck, "b": stuck})[-1:]) == {"a", "agreement_shifted"}


@pytest.mark.parametrize("night", [1e-3, 0])
def test_a_stuck_one_stays_named_through_the_night(night):
    stream, stuck = stream_of("values"), {"a": FAULTS["stuck at a likely value"]}
    weather(stream, 12)
    weather(stream, 4, stuck)
    assert alarms(weather(stream, 5, stuck, storm=night)[-1:]) == {"a"}


def test_the_first_morning_is_no_drift():
    stream = stream_of("values")
    weather(stream, 16, storm=0)
    assert alarms(weather(stream, 8)) == set()


def test_neither_stillness_nor_a_repair_is_a_fault():
    stream = stream_of("values")
    weather(stream, 16)
    assert alarms(weather(stream, 5, {"d": lambda values, _minute: values - 4})) == set()
    assert alarms(weather(stream, 5, storm=1e-3)) == set()


@pytest.mark.skipif(data_folder() is None, reason=NO_DATA)
def test_real_sensors_are_quiet_for_a_year_and_one_that_sticks_is_named():
    values, rmse = seasons.read("air_co_sensors")
    stuck = next(run for run in seasons.faulty(values, rmse, [200], 1) if run.fault == "Stuck")
    healthy, broken = seasons.alarms([seasons.Run(values, 400), stuck])
    assert not any(healthy)
    assert seasons.named_soon(stuck, broken)


@pytest.mark.skipif(data_folder() is None, reason=NO_DATA)
def test_rain_after_a_dry_spell_is_no_drift_in_the_smallest_window():
    values, _ = seasons.read("precipitation")
    assert not any(*seasons.alarms([seasons.Run(values[:1000], 100)]))


@pytest.mark.parametrize(
    ("kind", "shared", "field"),
    [("answers", {"misled": 0.2}, "error"), ("values", {"shared": 4}, "rmse")],
)
def test_the_baseline_compares_with_a_figure_by_labels_as_soon_as_they_come(kind, shared, field):
    stream = stream_of(kind, audit={"budget": 6000}, methods=["calibrated"])
    simulate = SIMULATIONS[kind]
    minutes(stream, 8, simulate, **shared)
    sample = simulate(3000, **shared)
    for start in range(0, 3000, 300):
        columns = {name: column[start : start + 300] for name, column in outputs(sample).items()}
        stream.send({"domain": "d", "ids": list(range(start, start + 300)), "outputs": columns})
        found = stream.refresh(60)["d"]
        for request in stream.published.requests:
            stream.answer(domain="d", id=request.id, label=sample["truth"][int(request.id)])
        if start >= 900:
            assert "labels" in found.basis
            best = found.classifiers["a"]
            assert getattr(best, field) == pytest.approx(true_errors(sample)["a"], rel=0.25)
            assert best.drift.baseline == pytest.approx(getattr(best, field), rel=0.25)
