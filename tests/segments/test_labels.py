"""A segment uses the true labels that are its own, and a field's segments add up to the domain."""

import csv

import numpy as np
import pytest

import streamacc
from tests.support import kinds
from tests.support.stream import Stream

LANDS, LAND_SHARES = np.array(["a", "b", "c", "d", "e", ""]), [0.4, 0.25, 0.15, 0.06, 0.04, 0.1]
FIELDS = {"segments": ["land", "tier"], "max_segments": 3}


def world(rng, examples, kind, width, silent=0.0):
    """Each land has its own error and mix of classes. `kind` may be a number of classes."""
    land = rng.choice(len(LANDS), examples, p=LAND_SHARES)
    table = {"land": LANDS[land], "tier": rng.choice(["free", "paid"], examples)}
    hard = np.array([0.05, 0.4, 0.15, 0.3, 0.1, 0.2])[land]
    classes = kind if isinstance(kind, int) else 2 if kind == "scores" else 50
    truth = np.where(rng.random(examples) < land / 8, 0, rng.integers(classes, size=examples))
    shared = rng.random(examples)
    for number in range(width):
        wrong = np.where(rng.random(examples) < 0.5, shared, rng.random(examples)) < hard
        given = (truth + wrong * rng.integers(1, classes, examples)) % classes
        if kind == "scores":
            given = np.abs(given - rng.uniform(0.01, 0.49, examples))
        elif kind == "values":
            given = truth + rng.normal(10 * hard, 30 * hard)
        table[f"m{number}"] = np.where(rng.random(examples) < silent * number, np.nan, given)
    return table, truth


def settings_of(kind):
    if isinstance(kind, int):
        return {"classes": list(map(str, range(kind)))}
    return {} if kind == "scores" else {"kind": kind}


def gold_of(truth, chance, rng):
    rows = np.flatnonzero(rng.random(len(truth)) < chance)
    return {"id": rows, "label": truth[rows], "probability": (chance + 0 * truth)[rows]}


def rows_in(segment, table, found):
    named = [s.value or "" for s in found.segments if s.field == segment.field and not s.pooled]
    values = table[segment.field]
    return ~np.isin(values, named) if segment.pooled else values == (segment.value or "")


def totals(figures, table, rows):
    """The counts and sums that a slice's figures stand for."""
    found = {("examples", k): share * rows.sum() for k, share in (figures.prevalence or {}).items()}
    for name, own in figures.classifiers.items():
        outputs = table[name][rows & ~np.isnan(table[name])]
        if own.rmse is not None:
            found |= {(name, 2): own.rmse**2 * len(outputs), (name, 1): own.bias * len(outputs)}
        else:
            found[name, "wrong"] = own.error * len(outputs)
        for label, precision in (own.precision or {}).items():
            found[name, label] = (precision or 0) * (outputs.round() == int(label)).sum()
    return found


KINDS = 2, 3, "scores", "answers", "values"


@pytest.mark.parametrize("evidence", ["labels", "reference", "both"])
@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_a_fields_segments_add_up_to_the_domain(kind, width, evidence):
    rng = np.random.default_rng(0)
    (table, truth), (past, its_truth) = (world(rng, 1500, kind, width, 0.1) for _ in range(2))
    known = {} if evidence == "reference" else {"gold": gold_of(truth, 0.2, rng)}
    known |= {} if evidence == "labels" else {"reference": past | {"truth": its_truth}}
    found = streamacc.estimate(table, **settings_of(kind), **FIELDS, **known)
    whole = totals(found, table, np.ones(len(truth), bool))
    assert any(segment.pooled for segment in found.segments)
    for field in FIELDS["segments"]:
        segments = [segment for segment in found.segments if segment.field == field]
        parts = [totals(s, table, rows_in(s, table, found)) for s in segments]
        summed = {key: sum(part.get(key, 0) for part in parts) for key in whole}
        assert summed == pytest.approx(whole, rel=1e-5, abs=1e-3)


def true_error(table, truth, rows, kind):
    outputs, truth = table["m0"][rows], truth[rows]
    if kind == "values":
        return np.mean((outputs - truth) ** 2) ** 0.5
    return np.mean(outputs.round() != truth)


def headline(figures):
    own = figures.classifiers["m0"]
    return (own.error, own.interval) if own.rmse is None else (own.rmse, own.rmse_interval)


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_a_segment_with_every_label_is_exact_while_the_others_are_not(kind, width):
    rng = np.random.default_rng(1)
    table, truth = world(rng, 1500, kind, width)
    gold = gold_of(truth, np.where(table["land"] == "b", 1, 0.1), rng)
    found = streamacc.estimate(table, **settings_of(kind), **FIELDS, gold=gold)
    largest, labelled, *_ = found.segments
    value, interval = headline(labelled)
    assert (labelled.value, labelled.basis) == ("b", ("labels",))
    assert labelled.labels == labelled.examples
    true = true_error(table, truth, table["land"] == "b", kind)
    assert (value, *interval) == pytest.approx([true] * 3, rel=1e-5)
    assert np.ptp(headline(largest)[1]) > 0


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_a_segment_is_as_its_own_rows_of_the_reference_say(kind, width):
    rng = np.random.default_rng(2)
    (table, truth), (past, its_truth) = (world(rng, 6000, kind, width) for _ in range(2))
    reference = past | {"truth": its_truth}
    found = streamacc.estimate(table, **settings_of(kind), **FIELDS, reference=reference)
    for segment in found.segments[:3]:
        true = true_error(table, truth, table["land"] == segment.value, kind)
        assert headline(segment) == (pytest.approx(true, rel=0.1, abs=0.03), None)
        assert segment.basis == ("reference",)


@pytest.mark.parametrize("kind", [2, "values"])
def test_labels_whose_segments_are_unknown_still_make_the_domain_exact(kind):
    table, truth = world(np.random.default_rng(3), 200, kind, 3)
    outputs = {name: table[name].tolist() for name in ("m0", "m1", "m2")}
    keys = {"segments": ["land"], "audit": {"random_labels": True}, **settings_of(kind)}
    stream = Stream(defaults=keys)
    stream.send({"domain": "d", "outputs": outputs, "segments": {"land": table["land"].tolist()}})
    stream.refresh()
    for number, (row, label) in enumerate(zip(kinds.rows(outputs), truth.tolist(), strict=True)):
        stream.answer(domain="d", id=number, label=label, outputs=row)
    value, interval = headline(stream.refresh(1)["d"])
    true = true_error(table, truth, slice(None), kind)
    assert (value, *interval) == pytest.approx([true] * 3, rel=1e-5)


@pytest.mark.parametrize("kind", [2, "values"])
def test_segments_intervals_hold_and_few_labels_borrow(kind):
    held, ours, alone = [], [], []
    for seed in range(15):
        table, truth = world(rng := np.random.default_rng(seed), 3000, kind, 3)
        del table["tier"]
        gold = gold_of(truth, 0.05, rng)
        found = streamacc.estimate(table, **settings_of(kind), segments=["land"], gold=gold)
        for segment in found.segments:
            rows = rows_in(segment, table, found)
            true, (value, (low, high)) = true_error(table, truth, rows, kind), headline(segment)
            held.append(low <= true <= high)
            if len(own := np.intersect1d(np.flatnonzero(rows), gold["id"])):
                ours.append(abs(value - true))
                alone.append(abs(true_error(table, truth, own, kind) - true))
    assert np.mean(held) >= 0.87
    assert np.mean(ours) < 0.9 * np.mean(alone)


@pytest.mark.parametrize("kind", [2, "answers"])
def test_the_references_segments_are_read_once_and_a_restart_changes_nothing(
    kind, tmp_path, monkeypatch
):
    rng = np.random.default_rng(4)
    past, truth = world(rng, 1000, kind, 3)
    with (path := tmp_path / "reference.csv").open("w", newline="") as out:
        columns = {name: [str(v).removesuffix(".0") for v in past[name]] for name in past}
        csv.writer(out).writerows(
            [[*columns, "truth"], *zip(*columns.values(), truth, strict=True)]
        )
    keys = {"segments": ["land"], "reference": str(path), "methods": ["calibrated"]}
    running, restarted = (Stream(defaults=keys | settings_of(kind)) for _ in range(2))

    def record(examples, lands):
        table, _ = world(rng, examples, kind, 3)
        outputs = {name: table[name].astype(int).tolist() for name in ("m0", "m1", "m2")}
        return {
            "domain": "d",
            "outputs": outputs,
            "segments": {"land": rng.choice(lands, examples).tolist()},
        }

    first, second = record(600, ["a", "a", "b"]), record(600, ["b"])
    running.send(first).refresh()
    expected = restarted.send(first, second).refresh()["d"].segments
    monkeypatch.delattr("streamacc._methods.calibrated.segments.labels_by_segment")
    found = running.send(second).refresh()["d"].segments
    assert [segment.value for segment in found] == ["b", "a"]
    assert found == expected


def test_the_interval_of_a_small_arm_holds_though_the_judges_favour_it():
    held = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        prompt, passes = rng.choice(["A", "B"], 4000, p=[0.8, 0.2]), rng.random(4000) < 0.85
        seems = passes | (rng.random(4000) < np.where(prompt == "A", 0.05, 0.6))
        outputs = {"prompt": prompt} | {name: seems ^ (rng.random(4000) < 0.02) for name in "abc"}
        gold = {"id": range(100), "label": passes[:100]}
        found = streamacc.estimate(outputs, compare={"prompt": "A"}, gold=gold)
        low, high = next(s for s in found.segments if s.value == "B").prevalence_interval["1"]
        held.append(low <= passes[prompt == "B"].mean() <= high)
    assert np.mean(held) >= 0.8
