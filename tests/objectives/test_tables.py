"""Objectives in the library and on files, where there is one look."""

import json
import pickle

import numpy as np
import pytest
from scipy.stats import binom, norm

import streamacc
from streamacc._methods.limits import Sample
from streamacc._metrics import METRIC_NAMED, METRICS, Noise
from tests.deploy.test_schemas import validator
from tests.support.commands import streamacc as run
from tests.support.production import Model

RNG = np.random.default_rng
MODEL = Model.scoring()  # its recall is 0.76, and its error 0.12


def labelled(outputs, truth, **settings):
    gold = {"id": np.arange(len(truth)), "label": truth}
    outputs = outputs if isinstance(outputs, dict) else {"m": outputs}
    return streamacc.estimate(outputs, gold=gold, **settings)


def named(found):
    return {
        (b.metric, b.classifier, b.class_name, b.segment and b.segment.value)
        for b in found.breaches
    }


def test_a_breach_has_the_published_figure_and_fits_the_schema():
    outputs, truth = MODEL.mistaking(0.55, among=[1]).drawn(1000, RNG(0))
    found = labelled(outputs, truth, objectives={"recall": {"min": 0.6}, "error": {"max": 0.5}})
    recall = found.classifiers["m"].recall["1"]
    assert found.to_dict()["breaches"] == [
        {
            "metric": "recall",
            "classifier": "m",
            "class": "1",
            "value": recall,
            "interval": [recall, recall],
            "bound": "min",
            "limit": 0.6,
            "basis": "labels",
            "labels": 1000,
        }
    ]
    validator("estimate").validate(found.to_dict())
    assert labelled(outputs, truth, objectives={"recall": {"min": 0.3}}).breaches == ()
    assert labelled(outputs, truth).breaches is None


def of_metric(metric):
    """Outputs, their truth, and the settings under which they have that metric."""
    rng = RNG(0)
    if issubclass(metric.reads, Noise):
        truth = rng.normal(size=2000)
        outputs = {name: truth + 1 + rng.normal(size=2000) for name in "abc"}
        return outputs, truth, {"kind": "values"}
    if metric.name in ("mae", "mean"):
        outputs, truth = Model.of_classes(5, 0.3).drawn(2000, rng)
        return {"a": outputs}, truth, {"ordered": True, "classes": list(range(5))}
    outputs, truth = MODEL.drawn(2000, rng)
    return {"a": outputs}, truth, {"costs": {"false_positive": 1, "false_negative": 9}}


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
@pytest.mark.parametrize("evidence", ["labels", "reference"])
def test_any_metric_takes_either_bound_and_a_hair_is_no_breach(metric, evidence):
    outputs, truth, settings = of_metric(metric)

    def estimate(**more):
        if evidence == "labels":
            return labelled(outputs, truth, **settings, **more)
        return streamacc.estimate(outputs, reference=outputs | {"truth": truth}, **settings, **more)

    found = estimate()
    value = getattr(found.classifiers["a"] if metric.of_classifier else found, metric.name)
    value = value["1"] if metric.by_class else value
    own = {"classifiers": ["a"]} if metric.of_classifier else {}
    higher = (1 + value) / 2 if metric.better > 0 else value * 1.35
    for bound, far, near in ("min", higher, value * 1.002), ("max", value * 0.7, value * 0.998):
        (breach,) = estimate(objectives={metric.name: {bound: far} | own}).breaches
        assert (breach.value, breach.bound) == (value, bound)
        assert estimate(objectives={metric.name: {bound: near} | own}).breaches == ()


def test_agreement_alone_shows_a_breach_of_classes_and_of_answers():
    rng = RNG(0)
    truth = rng.integers(0, 2, 2000)
    errors = {"good": 0.05, "fair": 0.1, "bad": 0.3}
    outputs = {name: truth ^ (rng.random(2000) < error) for name, error in errors.items()}
    found = streamacc.estimate(outputs, objectives={"error": {"max": 0.1}})
    assert [(b.classifier, b.basis) for b in found.breaches] == [("bad", "agreement")]
    answers = {
        name: np.where(said == truth, np.arange(2000), rng.integers(2000, size=2000)).astype(str)
        for name, said in outputs.items()
    }
    found = streamacc.estimate(answers, kind="answers", objectives={"error": {"max": 0.1}})
    assert named(found) == {("error", "bad", None, None)}


@pytest.mark.parametrize(
    "objective", [{"error": {"max": 0}}, {"recall": {"min": 1}}, {"precision": {"min": 1}}]
)
def test_no_breach_rests_on_one_label(objective):
    for size in 12, 5000:
        truth = np.arange(size) % 2
        outputs = truth.copy()
        outputs[int("recall" in objective)] ^= 1
        assert labelled(outputs, truth, objectives=objective).breaches == ()
    outputs[:40] = 1 - truth[:40]
    assert labelled(outputs, truth, objectives=objective).breaches


def test_nor_does_a_breach_of_free_answers():
    outputs, objectives = {"m": [f"answer {n}" for n in range(500)]}, {"error": {"max": 0}}
    found = labelled(outputs, ["another"], kind="answers", objectives=objectives)
    assert (found.classifiers["m"].audited.error, found.breaches) == (1, ())


def test_of_many_classes_at_their_limit_only_the_dead_one_is_named():
    model, classes = Model.of_classes(40), list(range(40))
    outputs, truth = model.without_class(17).drawn(4000, RNG(0))
    found = labelled(outputs, truth, classes=classes, objectives={"recall": {"min": 0.9}})
    assert sum(recall < 0.9 for recall in found.classifiers["m"].recall.values()) > 10
    assert named(found) == {("recall", "m", "17", None)}
    others = {"recall": {"min": 0.9, "classes": [3, 4]}}
    assert labelled(outputs, truth, classes=classes, objectives=others).breaches == ()


def test_sureness_is_close_to_the_binomial_tail_and_never_above_it():
    for wrong, size, limit in (10, 100, 0.01), (59, 100, 0.4), (12, 12, 0.4), (600, 5000, 0.1):
        count = np.array([wrong, size - wrong], float)
        sample = Sample(METRIC_NAMED["error"], np.ones(2, int), np.eye(2), count, np.ones(2))
        exact = norm.isf(binom.sf(wrong - 1, size, limit))
        assert 0.7 * exact < sample.sureness(limit - wrong / size) < exact


def test_counts_keep_their_objectives_through_a_pickle():
    outputs, truth = MODEL.drawn(1000, RNG(0))
    reference, objectives = {"m": outputs, "truth": truth}, {"error": {"max": 0.02}}
    counts = streamacc.Counts({"m": outputs}, reference=reference, objectives=objectives)
    assert named(pickle.loads(pickle.dumps(counts)).estimate()) == {("error", "m", None, None)}


@pytest.mark.parametrize(
    ("objectives", "message"),
    [
        ({"recal": {"min": 0.6}}, "objectives.recal: unknown key; did you mean recall?"),
        ({"recall": {"min": 60}}, "objectives.recall.min: 60 is not from 0 to 1"),
        ({"recall": {}}, "objectives.recall: write its `min` or its `max`"),
        ({"recall": 0.6}, "objectives.recall: expected `key: value` pairs"),
        ({"error": {"min": 0.5, "max": 0.1}}, "objectives.error.min: 0.5 is above the max"),
        ({"error": {"max": 0.1, "classes": [1]}}, "error is not by class"),
        ({"mean": {"min": 3, "classifiers": ["a"]}}, "mean is of the domain as a whole"),
    ],
)
def test_a_bad_objective_is_refused(objectives, message):
    with pytest.raises(streamacc.ConfigError) as refusal:
        streamacc.estimate({"a": [1]}, objectives=objectives)
    assert message in str(refusal.value)


def test_the_terminal_and_the_record_name_a_segment(tmp_path):
    rng = RNG(0)
    outputs, truth = MODEL.drawn(3000, rng)
    lands = rng.choice(["[red]BR", "DE"], 3000, p=[0.1, 0.9])
    outputs = np.where(lands == "DE", outputs, outputs / 2)
    rows = zip(range(3000), outputs, lands, strict=True)
    files = {
        "outputs.csv": "id,m,land\n" + "".join(f"{n},{m},{land}\n" for n, m, land in rows),
        "gold.csv": "id,label\n" + "".join(f"{n},{label}\n" for n, label in enumerate(truth)),
        "config.yaml": "defaults: {segments: [land], objectives: {recall: {min: 0.6}}}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    outputs, gold, config = (tmp_path / name for name in files)
    command = "estimate", outputs, "--gold", gold, "-c", config
    (breach,) = json.loads(run(*command, "--json").out)["breaches"]
    assert breach["segment"] == {"field": "land", "value": "[red]BR"}
    said = "m's recall is 0.0% where land is [red]BR, below its minimum of 60.0%, by labels."
    assert f"Objective missed: {said}" in run(*command).out


def test_a_class_that_dies_keeps_a_recall_of_0_and_one_that_is_rare_has_none():
    outputs, truth = Model.scoring(0.015).drawn(20_000, RNG(0))
    settings = {"reference": {"m": outputs, "truth": truth}, "objectives": {"recall": {"min": 0.1}}}
    found = streamacc.estimate({"m": np.full(5000, 1e-6)}, **settings)
    assert found.classifiers["m"].recall["1"] == 0
    assert named(found) == {("recall", "m", "1", None)}
    few = streamacc.estimate({"m": np.full(200, 1e-6)}, **settings)
    assert few.classifiers["m"].recall["1"] is None
    none_came = labelled(np.full(5000, 1e-6), np.zeros(5000, int), **settings)
    assert (none_came.classifiers["m"].recall["1"], none_came.breaches) == (None, ())
