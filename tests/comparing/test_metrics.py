"""A challenger is judged by the domain's metric, on shared traffic or on its own."""

import numpy as np
import pytest
from sklearn import metrics as sk

import streamacc
from benchmarks import champion_metrics as benchmark
from tests.support.labelled import Batch


def gold(truth, rows=slice(None)):
    return {"id": np.arange(len(truth))[rows], "label": truth[rows]}


def versus(outputs, labels, **settings):
    found = streamacc.estimate(outputs, gold=labels, champion="prod", **settings)
    return found.classifiers["next"].versus


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize("metric", benchmark.TRUE)
def test_every_metric_tells_the_better_model_by_the_true_difference(metric, paired):
    prod, better = (Batch.of(1500, positives=0.3, skill=skill) for skill in (1.2, 3.2))
    scores = np.column_stack([prod.scores, better.scores])
    if not paired:
        scores = benchmark.split(scores, np.random.default_rng(1))
    found = benchmark.versus(metric, scores, prod.truth, labels=1500)
    assert (found.metric, found.paired, found.verdict) == (metric, paired, "better")
    binned = 0.01 if metric in ("roc_auc", "average_precision") else 1e-9
    true = benchmark.true_difference(metric, scores, prod.truth)
    assert found.difference == pytest.approx(true, abs=binned)
    assert found.interval == pytest.approx([found.difference] * 2)


@pytest.mark.parametrize("metric", ["mae", "kappa"])
def test_ratings_are_compared_by_how_far_off_they_are(metric):
    rng = np.random.default_rng(0)
    truth, wrong = rng.integers(1, 6, 1000), rng.random(1000) < 0.3
    near, far = (np.where(wrong, (truth + step - 1) % 5 + 1, truth) for step in (1, 2))
    near = np.where(wrong & (truth == 5), 4, near)
    settings = {"classes": [1, 2, 3, 4, 5], "ordered": True, "metric": metric}
    found = versus({"prod": near, "next": far}, gold(truth, slice(200)), **settings)
    kappas = [sk.cohen_kappa_score(truth, said, weights="quadratic") for said in (near, far)]
    maes = [np.abs(truth - said).mean() for said in (near, far)]
    assert found.verdict == "worse"
    assert found.interval[0] < np.diff(maes if metric == "mae" else kappas) < found.interval[1]


@pytest.mark.parametrize(
    ("false_alarms", "metric", "verdict", "lacks"),
    [
        (9, "error", "worse", None),
        (37, "error", "undecided", "metric"),
        (37, "recall", "worse", None),
        (37, "precision", "undecided", "metric"),
    ],
)
def test_a_challenger_that_never_fires_is_not_equivalent(false_alarms, metric, verdict, lacks):
    rows = np.arange(50_000)
    truth, prod = rows < 43, (rows >= 6) & (rows < 43 + false_alarms)
    labelled = (rows < 100) | (rows % 100 == 0)
    labels = gold(1 * truth, labelled) | {"probability": np.where(rows < 100, 1, 0.01)[labelled]}
    found = versus({"prod": 1 * prod, "next": 0 * prod}, labels, metric=metric, margin=0.01)
    assert (found.verdict, found.lacks) == (verdict, lacks)


def test_a_point_of_error_is_no_small_difference_where_positives_are_rare():
    rows = np.arange(5000)
    truth = 1 * (rows < 43)
    found = versus({"prod": truth, "next": np.roll(truth, 15)}, gold(truth))
    assert (found.difference, found.verdict) == (pytest.approx(0.006), "worse")


def test_a_metric_of_ranking_lacks_the_scores_of_a_challenger_that_gives_none():
    batch = Batch.of(500, positives=0.3)
    outputs = {"prod": batch.scores, "next": 1 * batch.flagged}
    found = versus(outputs, gold(batch.truth), metric="roc_auc")
    assert (found.verdict, found.lacks, found.difference) == ("undecided", "scores", None)


def test_each_further_challenger_asks_for_more_evidence():
    rows = np.arange(1000)
    truth = rows % 2
    outputs = {"prod": truth ^ (rows < 40), "next": truth ^ (rows >= 980)}
    assert versus(outputs, gold(truth)).verdict == "better"
    copies = {f"copy{n}": outputs["next"] for n in range(19)}
    assert versus(outputs | copies, gold(truth)).verdict == "undecided"
