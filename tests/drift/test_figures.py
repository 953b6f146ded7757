"""One model is named when its figures by a reference or by labels get worse."""

from itertools import groupby
from pathlib import Path

import msgspec
import numpy as np
import pytest

from streamacc._drift.outcomes import Outcomes, surety
from streamacc._drift.upkeep import Labelled
from tests.support.production import Model, Production, degraded
from tests.support.stream import Stream, codes

MODEL = Model.scoring()
RARE = Model.scoring(prevalence=0.015, separation=3, told=0.1)
STUCK = Model(MODEL.outputs * 0 + 0.01, MODEL.truth, MODEL.mix)
QUEUE = {"flagged": {"by": "m", "reported": "random", "within": "1h"}}
QUEUE |= {"reported": "positives", "within": "1h", "share": 0.6}
WHOLE = "m", None


def settled(model, folder, hours=2, **keys):
    production = Production(model, folder, **{"hourly": 1000, "steps": 2} | keys)
    assert not any(map(degraded, production.run(hours)))
    return production


def change(drift, metric, class_name=None):
    (found,) = (c for c in drift.changes if (c.metric, c.class_name) == (metric, class_name))
    return found.baseline, found.value


@pytest.mark.parametrize("labels", [{}, {"labelled": 0.6, "truth": QUEUE}], ids=["all", "queue"])
def test_lost_recall_of_a_rare_class_is_named_until_it_is_mended(labels, tmp_path):
    production = settled(RARE, tmp_path, hourly=6000, **labels)
    production.model = RARE.mistaking(0.5, among=[1])
    drift = degraded(production.run(2.5)[-1])[WHOLE]
    assert (drift.basis, drift.measures[0]) == ("labels", "recall")
    assert change(drift, "recall", "1") == pytest.approx((0.78, 0.39), abs=0.13)
    production.model = RARE
    assert not degraded(production.run(2.5)[-1])


@pytest.mark.parametrize("labelled", [0, 1])
def test_a_change_in_the_mix_of_classes_blames_no_model(labelled, tmp_path):
    production = settled(MODEL, tmp_path, hourly=2000, labelled=labelled)
    healthy = production.run(0.5)[0].classifiers["m"]
    production.tilt = -2.5
    rarer = production.run(2)
    assert rarer[-1].classifiers["m"].precision["1"] < healthy.precision["1"] - 0.05
    production.tilt = 2.5
    assert not any(map(degraded, rarer + production.run(2)))


@pytest.mark.parametrize(
    ("fault", "named"), [(MODEL.mistaking(0.25), set()), (STUCK, {WHOLE})], ids=["guesses", "stuck"]
)
def test_the_reference_blames_no_model_for_the_fault_of_another(fault, named, tmp_path):
    production = settled(MODEL, tmp_path, hourly=2000, labelled=0, beside={"b": MODEL})
    production.model = fault
    records = production.run(2)
    assert set().union(*map(degraded, records)) == named
    assert "outputs_shifted" in codes(records[-1])


@pytest.mark.parametrize("labelled", [0, 1])
def test_more_of_a_hard_segment_blames_no_model_and_hides_no_fault(labelled, tmp_path):
    keys = {"hourly": 2000, "steps": 2, "labelled": labelled, "segments": ["land"]}
    production, hard = Production(MODEL, tmp_path, **keys), Model.scoring(separation=1)
    production.in_brazil, production.land_shares = hard, [0.1, 0, 0, 0.9]
    production.reset_baseline()
    by_day = production.run(3)
    production.land_shares = [0.6, 0, 0, 0.4]
    by_night = production.run(2)
    assert by_night[-1].errors["m"] > by_day[-1].errors["m"] + 0.05
    assert not any(map(degraded, by_day + by_night))
    production.model = hard
    assert set(degraded(production.run(2)[-1])) == {WHOLE, ("m", "US")}


def test_an_alarm_ends_once_and_leaves_its_fault_out_of_the_baseline():
    """With several refreshes between looks, as in the daemon."""
    production = settled(MODEL, None, 1.5, hourly=720)
    production.model = MODEL.mistaking(0.3)
    production.run(3)
    production.model = MODEL
    production.run(1)
    production.steps = 36
    standing = [bool(degraded(record)) for record in production.run(1)]
    assert [key for key, _ in groupby(standing)] == [True, False]
    production.steps = 2
    production.run(2)
    production.model = MODEL.mistaking(0.15)
    drift = degraded(production.run(2)[-1])[WHOLE]
    assert change(drift, "error") == pytest.approx((0.12, 0.23), abs=0.035)


@pytest.mark.parametrize("reference", [False, True])
def test_reviews_alone_name_more_false_alarms_but_not_rarer_positives(reference, tmp_path):
    truth = {"flagged": QUEUE["flagged"], "reported": "never"}
    production = settled(MODEL, tmp_path if reference else None, 3, truth=truth)
    production.tilt = -2
    rarer = production.run(3)
    assert rarer[-1].classifiers["m"].precision["1"] < 0.6
    production.tilt = 0
    assert not any(map(degraded, rarer + production.run(2)))
    production.model = MODEL.mistaking(0.3, among=[0])
    drift = degraded(production.run(3)[-1])[WHOLE]
    assert (drift.basis, drift.measures) == ("labels", ("precision",))
    assert change(drift, "precision", "1") == pytest.approx((0.83, 0.54), abs=0.07)
    production.model = MODEL
    assert not degraded(production.run(3)[-1])


def test_with_few_labels_an_alarm_stands_while_the_published_error_is_far_up(tmp_path):
    production = settled(MODEL, tmp_path, 4, hourly=200, labelled=0.1, seed=4)
    production.model = MODEL.mistaking(0.4)
    assert degraded(production.run(5)[-1])
    production.model = MODEL
    ended = next(record for record in production.run(4) if not degraded(record))
    assert ended.errors["m"] < 0.145


def test_labels_that_show_what_was_always_so_raise_nothing():
    stream = Stream(defaults={"audit": {"random_labels": True}}, window={"duration": "10m"})
    rng, records = np.random.default_rng(0), []
    for step in range(10):
        truth = rng.random(300) < 0.5
        shared = truth ^ (rng.random(300) < 0.2)
        outputs = {name: (shared ^ (rng.random(300) < 0.02)).tolist() for name in "abc"}
        stream.send({"domain": "d", "outputs": outputs})
        for row in range(100 * (step > 4)):
            own = {name: column[row] for name, column in outputs.items()}
            stream.answer(domain="d", id=f"{step}-{row}", label=bool(truth[row]), outputs=own)
        records.append(stream.refresh(300)["d"])
    assert records[4].errors["a"] < 0.05 < 0.15 < records[-1].errors["a"]
    assert not any(map(degraded, records))


def test_a_dead_class_among_dozens_is_named(tmp_path):
    model = Model.of_classes()
    production = settled(model, tmp_path)
    production.model = model.without_class(30)
    drift = degraded(production.run(2)[-1])[WHOLE]
    assert change(drift, "recall", "30") == pytest.approx((0.9, 0), abs=0.1)
    assert drift.changes[0].class_name == "30"


@pytest.mark.parametrize(("release", "named"), [(MODEL.mistaking(0.15), {"m@2"}), (MODEL, set())])
def test_a_canary_is_held_to_the_version_that_it_replaces(release, named, tmp_path):
    production = settled(MODEL, tmp_path, hourly=3000)
    production.canary = "m@2", release, 0.1
    assert {name for name, _ in degraded(production.run(2.5)[-1])} == named
    production.reset_baseline()
    assert not degraded(production.run(1.5)[-1])


def test_a_release_is_held_to_a_version_that_has_left_before_its_labels_come():
    production = settled(MODEL, None, truth={"reported": "random", "within": "2h"}, labelled=0.5)
    production.run(2)
    production.name, production.model = "m@2", MODEL.mistaking(0.2)
    record = production.run(3.5)[-1]
    assert list(record.classifiers) == ["m@2"]
    assert change(degraded(record)["m@2", None], "error") == pytest.approx((0.12, 0.27), abs=0.06)


@pytest.mark.parametrize(
    ("first", "second", "named"),
    [(MODEL.mistaking(0.2), MODEL, {"m@1"}), (MODEL, MODEL.mistaking(0.2), set())],
    ids=["to a worse one", "to a better one"],
)
def test_a_rollback_is_held_to_the_version_that_it_replaces(first, second, named):
    production = Production(first, hourly=1000, steps=2)
    for production.name, production.model in ("m@1", first), ("m@2", second):
        production.run(5)
    production.name, production.model = "m@1", first
    assert {name for name, _ in degraded(production.run(3)[-1])} == named


@pytest.mark.parametrize(
    ("labelled", "fault", "basis"),
    [(1, MODEL.mistaking(0.35), "labels"), (0, Model.scoring(separation=1), "reference")],
)
def test_a_small_segment_is_named_alone(labelled, fault, basis, tmp_path):
    production = settled(MODEL, tmp_path, 2.5, hourly=3000, labelled=labelled, segments=["land"])
    production.in_brazil = fault
    alarms = degraded(production.run(2.5)[-1])
    assert {place: drift.basis for place, drift in alarms.items()} == {("m", "BR"): basis}


@pytest.mark.parametrize(
    ("keys", "least"),
    [
        ({"metric": "roc_auc"}, {"min_metric_drop": 0.5}),
        (
            {"metric": "cost", "costs": {"false_positive": 1, "false_negative": 9}},
            {"min_loss_rise": 5},
        ),
    ],
)
def test_the_domains_own_metric_is_watched(keys, least):
    blunt = dict.fromkeys(["min_error_rise", "min_recall_drop", "min_precision_drop"], 1)
    found = []
    for drift in blunt, blunt | least:
        production = settled(MODEL, None, drift=drift, **keys)
        production.model = MODEL.mistaking(0.4, among=[1])
        found.append([each.measures for each in degraded(production.run(2)[-1]).values()])
    assert found == [[(keys["metric"],)], []]


def test_a_baseline_remembers_the_labels_that_have_left_a_short_span():
    production = settled(MODEL, None, hours=8, hourly=200, audit={"span": "2h"})
    production.model = MODEL.mistaking(0.17)
    drift = degraded(production.run(3)[-1])[WHOLE]
    assert change(drift, "error")[0] == pytest.approx(0.12, abs=0.03)


def test_a_pin_holds_from_the_first_labels():
    production = Production(MODEL, hourly=1000, steps=2, drift={"pinned": {"m": 0.05}})
    drift = degraded(production.run(1.5)[-1])[WHOLE]
    assert change(drift, "error") == pytest.approx((0.05, 0.12), abs=0.03)


def test_an_alarm_outlasts_its_baseline_its_labels_and_a_restart_but_not_a_reset():
    production = settled(MODEL, None, hourly=400, drift={"baseline": "2h"}, audit={"span": "3h"})
    production.model = MODEL.mistaking(0.3)
    first = degraded(production.run(2)[-1])[WHOLE]
    production.restart()
    assert {degraded(record)[WHOLE].since for record in production.run(7)} == {first.since}
    production.reset_baseline()
    assert not any(map(degraded, production.run(3)))


def test_a_stored_alarm_still_stands():
    """Of MODEL with 30% more mistakes, as first stored. Never regenerate the sample."""
    stored = msgspec.msgpack.decode(Path(__file__).with_name("figures-1.msgpack").read_bytes())
    production = settled(MODEL.mistaking(0.3), None)
    production.restore(stored)
    drift = degraded(production.run(0.5)[-1])[WHOLE]
    assert change(drift, "error") == pytest.approx((0.12, 0.35), abs=0.04)


@pytest.mark.parametrize("kind", ["answers", "values"])
def test_labels_name_a_lone_system_of_any_kind(kind):
    keys = {"kind": kind, "audit": {"random_labels": True}}
    stream, rng, records = (
        Stream(defaults=keys, window={"duration": "10m"}),
        np.random.default_rng(0),
        [],
    )
    for step, noise in enumerate([0.4] * 5 + [1.0] * 3):
        truth = rng.integers(1000, size=150)
        said = (truth + rng.normal(0, noise, 150)).round(0 if kind == "answers" else 3).tolist()
        stream.send({"domain": "d", "outputs": {"m": said}})
        for row, (label, output) in enumerate(zip(truth.tolist(), said, strict=True)):
            stream.answer(domain="d", id=f"{step}-{row}", label=label, outputs={"m": output})
        records.append(stream.refresh(300)["d"])
    assert not any(map(degraded, records[:5]))
    assert degraded(records[-1])[WHOLE].measures == ("error" if kind == "answers" else "rmse",)


@pytest.mark.parametrize(("labels", "error"), [(10, 0.01), (40, 0.1), (300, 0.002)])
def test_luck_is_no_surer_than_a_normal_tail_allows_however_few_the_mistakes(labels, error):
    rng, mix = np.random.default_rng(0), np.array([0.7, 0.3])
    chances = (mix[:, None] * [[1 - error, error], [error, 1 - error]]).ravel()
    before, after = (
        Outcomes(*[rng.multinomial(size, chances, 50_000).reshape(-1, 2, 2) * 1.0] * 2)
        for size in (20 * labels, labels)
    )
    assert (surety(before, after, mix, 1 - np.eye(2)) > 3.1).mean() < 0.002


@pytest.mark.parametrize("due", [0.05, 0.1])
def test_young_flags_are_no_false_alarms_because_their_reports_are_late_by_luck(due):
    """Each of 125 flags has had that share of its chance of a report, and 2,000 have had all."""
    rng, runs, young = np.random.default_rng(0), 400, np.arange(17 * (125 + 150)) < 125
    flagged, chance = np.arange(len(young)) < 2125, np.where(young, due, 1)
    young[-150:] = True  # as many were passed for each flag
    truth = rng.random((runs, len(young))) < flagged * 0.86 * chance
    columns = (np.tile(c, runs) for c in (flagged * 1, young * 1.0, np.where(flagged, 1.0, 16)))
    doubts = np.tile(chance, runs), np.zeros(truth.size)
    labels = Labelled(np.full(runs, len(young)), truth.ravel() * 1, *columns, *doubts)
    before, after = labels.by_onset(np.array([0.5]), np.ones(runs), np.full(runs, -1), (2, 2))
    z = surety(before, after, np.array([0.95, 0.05]), np.array([[0, 1.0], [0, 0]]))
    assert (z > 2.33).mean() < 0.01


@pytest.mark.parametrize("reported", [1, 0.3])
def test_a_baseline_is_not_flawless_because_its_few_heavy_examples_were_right(reported):
    """One unflagged example in 16 is remembered, and only a share of the missed is reported."""
    rng, mix = np.random.default_rng(0), np.array([0.985, 0.015])
    weights = np.array([[16, 1], [16 / reported, 1]])
    chances = mix[:, None] * [[0.87, 0.13], [0.16, 0.84]] / weights
    counts = (rng.poisson(size * chances, (20_000, 2, 2)) for size in (20_000, 500_000))
    before, after = (Outcomes(each * weights, each * weights**2) for each in counts)
    assert (surety(before, after, mix, np.array([[0, 0], [1.0, 0]])) > 3.1).mean() < 0.002
