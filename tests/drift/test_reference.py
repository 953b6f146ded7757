"""Drift where `calibrated` leads, and where a reference is the first baseline."""

import pytest

from benchmarks.drift import OUTPUTS_SHIFTED, WARNINGS, alarms, worsened
from benchmarks.drift_few import only, stuck
from streamacc._config.config import parse_config
from streamacc._drift.monitors import DriftMonitor
from streamacc._wire.counts import Reset
from tests.support.commands import rows_of, write_csv
from tests.support.simulate import simulate
from tests.support.stream import Stream, batch_of

ERRORS = [0.05, 0.1, 0.15, 0.1]


def sample(seed, examples=1000):
    return simulate(ERRORS, examples, seed=seed, prevalence=0.3, domain="spam")


@pytest.fixture
def stream_of(tmp_path):
    def stream(columns):
        path = write_csv(tmp_path / "known.csv", rows_of(only(sample(99, 3000), columns)))
        return Stream(
            window={"duration": "2m", "pane": "1m"},
            defaults={"reference": str(path), "methods": ["calibrated"]},
        )

    return stream


def run(stream, change, seeds):
    return [stream.send(batch_of(change(sample(seed)))).refresh(60)["spam"] for seed in seeds]


def raised(records):
    """Without the warnings of `calibrated` itself."""
    return alarms(records) & {*WARNINGS, *records[0].classifiers}


def test_a_classifier_that_is_bad_from_the_start_is_named_against_the_reference(stream_of):
    records = run(stream_of([0, 1, 2, 3]), lambda data: worsened(data, [0], 0.2), range(1, 7))
    assert all(raised([record]) == {"c00"} for record in records)
    figures = records[-1].classifiers["c00"]
    assert figures.drift.baseline == pytest.approx(0.05, abs=0.01)
    assert figures.drift.since == records[0].time
    assert figures.error == pytest.approx(0.25, abs=0.03)


def test_a_healthy_ensemble_is_quiet_and_is_still_watched_on_a_baseline_of_its_own(stream_of):
    stream = stream_of([0, 1, 2, 3])
    assert not raised(run(stream, lambda data: data, range(1, 9)))
    assert raised(run(stream, lambda data: worsened(data, [2], 0.2), range(9, 12))) == {"c02"}


def test_a_lone_model_is_held_to_the_reference_and_a_healthy_one_is_quiet(stream_of):
    assert not raised(run(stream_of([0]), lambda data: only(data, [0]), range(1, 7)))
    records = run(stream_of([0]), lambda data: stuck(only(data, [0])), range(1, 7))
    assert all(raised([record]) == {"c00", OUTPUTS_SHIFTED} for record in records)


def test_a_reference_that_was_reset_is_no_baseline_after_a_long_silence(stream_of):
    stream = stream_of([0, 1, 2, 3])

    def bad(data):
        return worsened(data, [0], 0.2)

    assert raised(run(stream, bad, range(1, 3))) == {"c00"}
    stream.pipeline._owner.receive(0, Reset("spam", stream.now), stream.now)
    for _ in range(4):
        stream.refresh(3600)
    assert not raised(run(stream, bad, range(3, 6)))


def test_an_alarm_names_nobody_once_drift_is_turned_off(stream_of):
    stream = stream_of([0, 1, 2, 3])
    run(stream, lambda data: worsened(data, [0], 0.2), [1])
    stored = {k.name: e.payload for k, e in stream.published.state.items() if k.kind == "drift"}
    for enabled, culprit in (True, "c00"), (False, None):
        monitor = DriftMonitor(parse_config({"defaults": {"drift": {"enabled": enabled}}}), "spam")
        for name, payload in stored.items():
            monitor.restore(name, payload)
        assert monitor.culprit == culprit
