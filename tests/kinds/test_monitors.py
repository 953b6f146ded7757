"""Drift and audits of both kinds, through both stages."""

import time

import pytest

from streamacc._estimating.owner import Owner
from tests.support.kinds import ERRORS, NOISES, SIMULATIONS, answers, outputs, true_errors, values
from tests.support.stream import Stream, codes

WINDOW = {"duration": "4m", "pane": "1m"}


def stream_of(kind, **keys):
    return Stream(window=WINDOW, defaults={"kind": kind, **keys})


def minutes(stream, count, simulate, **settings):
    """The estimate after each minute of traffic."""
    found = []
    for _ in range(count):
        sample = simulate(300, seed=int(stream.now), **settings)
        found.append(stream.send({"domain": "d", "outputs": outputs(sample)}).refresh(60)["d"])
    return found


def alarms(estimates):
    named = {n for e in estimates for n, c in e.classifiers.items() if c.drift and c.drift.degraded}
    return named | {"agreement_shifted"}.intersection(set().union(*map(codes, estimates)))


@pytest.mark.parametrize(
    ("kind", "change", "alarm"),
    [
        ("answers", {"errors": ERRORS | {"b": 0.4}}, "b"),
        ("answers", {"stumped": 0.3}, "agreement_shifted"),
        ("values", {"biases": {"b": 2.5}}, "b"),
        ("values", {"noises": NOISES | {"a": 2.5}}, "a"),
        ("values", {"biases": {"a": 5, "b": 5}}, "agreement_shifted"),
    ],
)
def test_drift_names_the_one_that_wanders_off_and_only_if_it_is_one(kind, change, alarm):
    stream, simulate = stream_of(kind), SIMULATIONS[kind]
    assert alarms(minutes(stream, 14, simulate)) == set()
    assert alarms(minutes(stream, 6, simulate, **change)[-3:]) == {alarm}
    assert alarms(minutes(stream, 6, simulate)[-1:]) == set()


def test_a_move_of_the_truth_is_no_drift():
    stream = stream_of("values")
    assert alarms(minutes(stream, 10, values) + minutes(stream, 6, values, offset=1e6)) == set()


def test_a_new_version_is_held_to_the_old_one():
    stream, others = stream_of("values"), {"b": 1.5, "c": 2, "d": 3}
    minutes(stream, 12, values, noises=others | {"a@1": 1})
    assert alarms(minutes(stream, 3, values, noises=others | {"a@2": 4})) == {"a@2"}


def test_a_wild_value_neither_outlasts_its_window_nor_blinds_the_baseline():
    stream = stream_of("values")
    stream.send({"domain": "d", "outputs": {"a": 1e30, "b": 1, "c": 1, "d": 1}})
    found = minutes(stream, 10, values)
    assert found[0].classifiers["a"].unshared_rmse > 1e20
    assert found[5].classifiers["a"].unshared_rmse == pytest.approx(1, rel=0.2)
    assert found[-1].classifiers["a"].drift.baseline == pytest.approx(1, rel=0.3)
    assert alarms(found) == set()
    assert alarms(minutes(stream, 4, values, biases={"a": 3})) == {"a"}


@pytest.mark.parametrize("kind", SIMULATIONS)
def test_requested_labels_show_the_error_that_all_share_and_outlast_a_restart(kind):
    stream = stream_of(kind, audit={"budget": 3000}, methods=["auto", "calibrated"])
    sample = answers(3000, misled=0.2) if kind == "answers" else values(3000, shared=4)
    state = {}
    for start in range(0, 3000, 300):
        columns = {name: column[start : start + 300] for name, column in outputs(sample).items()}
        stream.send({"domain": "d", "ids": list(range(start, start + 300)), "outputs": columns})
        found = stream.refresh(60)["d"]
        state |= stream.published.state
        for request in stream.published.requests:
            stream.answer(domain="d", id=request.id, label=sample["truth"][int(request.id)])
    assert not stream.rejected
    calibrated, field = (
        stream.published.estimates["d", "calibrated"],
        "error" if kind == "answers" else "rmse",
    )
    for name, truth in true_errors(sample).items():
        assert getattr(found.classifiers[name].audited, field) == pytest.approx(truth, rel=0.15)
        assert getattr(calibrated.classifiers[name], field) == pytest.approx(truth, rel=0.2)
    assert ("audit_contradicts_estimate" in codes(found)) == (kind == "answers")
    assert "tem " not in repr(state)

    owner = Owner(stream.config, {0}, 1)
    for key, value in state.items():
        if value is not None:
            owner.restore(key, value)
    restored = owner.refresh(["d"], stream.now, time.perf_counter).estimates["d", "auto"]
    assert restored.audit == found.audit
