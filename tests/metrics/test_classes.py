"""The metrics of classes, beside scikit-learn's."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

import streamacc

COSTS = {"false_positive": 5, "false_negative": 200}
STARS = [1, 2, 3, 4, 5]


def flags(examples=3000, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.random(examples) < 0.2
    errors = {"a": 0.05, "b": 0.1, "c": 0.2}
    outputs = {name: truth ^ (rng.random(examples) < error) for name, error in errors.items()}
    return {name: each.astype(int) for name, each in outputs.items()}, truth.astype(int)


def ratings(examples=3000, seed=0):
    """The judges share a kindness that agreement cannot see."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(STARS, examples, p=[0.15, 0.3, 0.3, 0.15, 0.1])
    seen = truth + rng.normal(0.6, 0.6, examples)
    noise = {"a": 0.3, "b": 0.6, "c": 1.2}
    rated = {name: (seen + rng.normal(0, sd, examples)).round() for name, sd in noise.items()}
    return {name: each.clip(1, 5).astype(int) for name, each in rated.items()}, truth


def gold(truth, rows=None):
    rows = np.arange(len(truth)) if rows is None else rows
    return {"id": rows, "label": truth[rows]}


def test_with_every_label_kappa_and_cost_are_exact_in_the_domain_and_its_segments():
    outputs, truth = flags()
    land = np.where(np.arange(len(truth)) % 3, "DE", "FR")
    found = streamacc.estimate(
        outputs | {"land": land}, gold=gold(truth), costs=COSTS, segments=["land"]
    )
    for part, rows in (found, land != ""), *((s, land == s.value) for s in found.segments):
        for name, figures in part.classifiers.items():
            said, true = outputs[name][rows], truth[rows]
            assert figures.kappa == pytest.approx(metrics.cohen_kappa_score(said, true))
            assert figures.cost == pytest.approx(np.mean(5 * (said > true) + 200 * (said < true)))
            assert figures.cost_interval == pytest.approx((figures.cost,) * 2)
            assert figures.kappa_interval == pytest.approx((figures.kappa,) * 2)


def test_with_every_label_the_metrics_of_ratings_are_exact():
    outputs, truth = ratings()
    found = streamacc.estimate(outputs, gold=gold(truth), ordered=True)
    assert (found.mean, *found.mean_interval) == pytest.approx((truth.mean(),) * 3)
    for name, figures in found.classifiers.items():
        weighted = metrics.cohen_kappa_score(outputs[name], truth, weights="quadratic")
        assert (figures.kappa, *figures.kappa_interval) == pytest.approx((weighted,) * 3)
        distance = metrics.mean_absolute_error(truth, outputs[name])
        assert (figures.mae, *figures.mae_interval) == pytest.approx((distance,) * 3)


@pytest.mark.parametrize("ordered", [False, True])
def test_a_pair_s_kappa_is_of_the_examples_that_both_answered(ordered):
    outputs, truth = ratings()
    silent = {"a": truth == 1, "b": np.arange(len(truth)) % 4 == 0, "c": truth > 9}
    gappy = {name: np.where(silent[name], np.nan, each) for name, each in outputs.items()}
    for pair in streamacc.estimate(gappy, classes=STARS, ordered=ordered).pairs:
        one, other = pair.classifiers
        both, weights = ~(silent[one] | silent[other]), "quadratic" if ordered else None
        expected = metrics.cohen_kappa_score(
            outputs[one][both], outputs[other][both], labels=STARS, weights=weights
        )
        assert pair.kappa == pytest.approx(expected)


def test_agreement_gives_kappa_and_cost_but_no_interval():
    outputs, truth = flags(20_000)
    for name, figures in streamacc.estimate(outputs, costs=COSTS).classifiers.items():
        said = outputs[name]
        assert figures.kappa == pytest.approx(metrics.cohen_kappa_score(said, truth), abs=0.03)
        cost = np.mean(5 * (said > truth) + 200 * (said < truth))
        assert figures.cost == pytest.approx(cost, rel=0.2)
        assert figures.kappa_interval is figures.cost_interval is figures.mae is None


def test_a_few_labels_give_narrow_intervals_of_ratings_that_hold():
    """By the labels alone, the three intervals would be 0.32, 0.16 and 0.10 wide."""
    outputs, truth = ratings()
    held, widths, means, rng = [], [], [], np.random.default_rng(1)
    for _ in range(30):
        rows = rng.choice(len(truth), 150, replace=False)
        found = streamacc.estimate(outputs, gold=gold(truth, rows), ordered=True)
        best, weighted = found.classifiers["a"], {"weights": "quadratic"}
        true = (
            (found.mean_interval, truth.mean()),
            (best.mae_interval, metrics.mean_absolute_error(truth, outputs["a"])),
            (best.kappa_interval, metrics.cohen_kappa_score(truth, outputs["a"], **weighted)),
        )
        held.append([low <= value <= high for (low, high), value in true])
        widths.append([high - low for (low, high), _ in true])
        means.append(found.mean)
    assert np.mean(held, axis=0).min() >= 0.85
    assert (np.mean(widths, axis=0) < [0.2, 0.18, 0.11]).all()
    assert np.mean(means) == pytest.approx(truth.mean(), abs=0.03)  # the judges are 0.55 too kind


@pytest.mark.parametrize("highest", [1, 0.018])
def test_precision_follows_the_labels_of_flagged_examples_however_many_they_are(highest):
    rng = np.random.default_rng(0)
    truth = rng.random(30_000) < 0.015
    scores = highest * expit(rng.normal(-6 + 6 * truth, 2))
    flagged = scores >= 0.3 * highest
    chances = np.where(flagged, 160 / flagged.sum(), 40 / (~flagged).sum())
    gaps, widths = [], []
    for _ in range(5):
        (rows,) = np.nonzero(rng.random(len(truth)) < chances)
        sheet = gold(truth.astype(int), rows) | {"probability": chances[rows]}
        found = streamacc.estimate({"m": scores}, gold=sheet, threshold=0.3 * highest)
        figures, true = found.classifiers["m"], truth[flagged].mean()
        gaps.append([figures.precision["1"] - true, figures.audited.precision - true])
        widths.append(np.ptp(figures.precision_interval["1"]))
    ours, audited = np.abs(gaps).mean(axis=0)
    assert ours < audited + 0.01
    assert max(widths) < 0.13


def test_named_classes_are_worth_their_places():
    outputs, truth = ratings(500)
    names = np.array(["", "awful", "poor", "fair", "good", "fine"])
    named = {name: names[each] for name, each in outputs.items()}
    found = streamacc.estimate(named, gold=gold(names[truth]), ordered=True, classes=names[1:])
    assert found.mean == pytest.approx(truth.mean() - 1)
    with pytest.raises(streamacc.InputError, match="`classes`, from the lowest to the highest"):
        streamacc.estimate(named, ordered=True)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"metric": "acuracy"}, 'metric: "acuracy" is not one of error, precision'),
        ({"metric": "cost"}, "cost needs `costs"),
        ({"metric": "mae"}, "mae needs `ordered: true`"),
        ({"metric": "recall", "classes": ["a", "b", "c"]}, "recall needs two classes"),
        ({"metric": "f1", "kind": "values"}, "not one of rmse, for `kind: values`"),
        ({"costs": {"false_positive": 5}}, "costs: write both"),
        ({"costs": dict.fromkeys(COSTS, 0)}, "costs: at least one must be above 0"),
        ({"costs": COSTS, "classes": ["cat", "dog"]}, "`positive` to say which"),
        ({"costs": COSTS, "kind": "answers"}, "`kind: answers` does not take it"),
        ({"ordered": True, "classes": [1, 3, 2]}, "put 1, 3, 2 in order"),
    ],
)
def test_a_metric_that_cannot_be_had_is_refused_with_its_cause(settings, cause):
    with pytest.raises(streamacc.ConfigError, match=cause):
        streamacc.estimate(flags(50)[0], **settings)
