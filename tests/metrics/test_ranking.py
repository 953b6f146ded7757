"""ROC AUC and average precision, beside scikit-learn's."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

import streamacc
from tests.support.stream import PANE, Stream, codes


def scored(examples, seed=0, mean=-1.5, spread=1.5):
    """A model that is well calibrated."""
    rng = np.random.default_rng(seed)
    scores = expit(rng.normal(mean, spread, examples))
    return scores, (rng.random(examples) < scores).astype(int)


def under_two_percent(examples, seed=0, mean=-1.0):
    scores, truth = scored(examples, seed, mean)
    return scores / 50, truth


def gold(truth, count=None, seed=0):
    rows = np.random.default_rng(seed).permutation(len(truth))[:count]
    return {"id": rows, "label": truth[rows]}


def true_figures(truth, scores):
    return roc_auc_score(truth, scores), average_precision_score(truth, scores)


SHAPES = {
    "spread": lambda scores: scores,
    "under 0.02": lambda scores: scores / 50,
    "saturated": lambda scores: expit(12 * (scores - 0.3) / 0.3),
    "in tenths, with bare 0 and 1": lambda scores: scores.round(1),
    "near a half": lambda scores: 0.48 + scores / 25,
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_with_every_label_they_are_the_true_ones_in_the_domain_and_its_segments(shape):
    scores, truth = scored(6000)
    scores, land = shape(scores), np.where(np.arange(6000) % 3, "DE", "FR")
    found = streamacc.estimate({"m": scores, "land": land}, gold=gold(truth), segments=["land"])
    for part, rows in (found, land != ""), *((s, land == s.value) for s in found.segments):
        auc, precision = true_figures(truth[rows], scores[rows])
        figures = part.classifiers["m"]
        assert figures.roc_auc == pytest.approx(auc, abs=0.003)
        assert figures.average_precision == pytest.approx(precision, abs=0.01)
        assert figures.roc_auc_interval == pytest.approx((figures.roc_auc,) * 2)
        assert np.ptp(figures.average_precision_interval) < 1e-6


@pytest.mark.parametrize("model", [scored, under_two_percent])
def test_a_reference_follows_a_shift_of_the_scores(model):
    (before, was), (scores, truth) = model(30_000, 1, mean=-2.5), model(30_000, 2, mean=-1.0)
    found = streamacc.estimate({"m": scores}, reference={"m": before, "truth": was})
    figures = found.classifiers["m"]
    expected = true_figures(truth, scores)
    assert (figures.roc_auc, figures.average_precision) == pytest.approx(expected, abs=0.02)
    assert found.prevalence["1"] == pytest.approx(truth.mean(), abs=0.015)
    assert figures.roc_auc_interval is None


def test_segments_whose_low_scores_differ_have_their_own_prevalence():
    parts = {"DE": under_two_percent(20_000, 1, mean=-2.5), "FR": under_two_percent(20_000, 2)}
    before, was = under_two_percent(30_000, 3, mean=-1.8)
    outputs = {
        "m": np.concatenate([s for s, _ in parts.values()]),
        "land": np.repeat([*parts], 20_000),
    }
    found = streamacc.estimate(outputs, reference={"m": before, "truth": was}, segments=["land"])
    for segment in found.segments:
        assert segment.prevalence["1"] == pytest.approx(parts[segment.value][1].mean(), abs=0.02)


@pytest.mark.parametrize("model", [scored, under_two_percent])
@pytest.mark.parametrize("with_reference", [False, True])
def test_labels_show_a_model_whose_scores_have_turned_to_noise(model, with_reference):
    """On either side of its threshold, so that precision and recall show nothing."""
    (before, was), (scores, truth) = model(10_000, 1), model(40_000, 2)
    good, rng = scores.copy(), np.random.default_rng(0)
    for side in scores < 0.5, scores >= 0.5:
        scores[side] = rng.permutation(scores[side])
    reference = {"good": before, "m": before, "truth": was}
    found = streamacc.estimate(
        {"good": good, "m": scores},
        gold=gold(truth, 2000),
        reference=reference if with_reference else None,
    )
    for name, outputs in ("good", good), ("m", scores):
        figures, (auc, precision) = found.classifiers[name], true_figures(truth, outputs)
        assert figures.roc_auc == pytest.approx(auc, abs=0.03)
        assert figures.average_precision == pytest.approx(precision, abs=0.04)
        assert np.ptp(figures.roc_auc_interval) < 0.09


@pytest.mark.parametrize("model", [scored, under_two_percent])
def test_intervals_from_a_few_labels_hold(model):
    scores, truth = model(5000)
    counts, held = true_figures(truth, scores), []
    for seed in range(80):
        figures = streamacc.estimate({"m": scores}, gold=gold(truth, 150, seed)).classifiers["m"]
        ends = figures.roc_auc_interval, figures.average_precision_interval
        held.append([low <= true <= high for (low, high), true in zip(ends, counts, strict=True)])
        assert np.ptp(figures.roc_auc_interval) < 0.25
    assert np.mean(held, axis=0).min() >= 0.8


def test_they_are_given_only_where_true_labels_have_tried_the_scores():
    (before, was), (scores, truth) = scored(3000, 1), scored(3000, 2)
    noise = np.random.default_rng(0).normal(0, 0.05, (2, 3000))
    outputs = {"m": scores, "new": (scores + noise[0]).clip(0, 1), "rule": scores + noise[1] > 0.5}
    reference = {"m": before, "rule": before > 0.5, "truth": was}

    def ranked(**evidence):
        found = streamacc.estimate(outputs, **evidence).classifiers
        return {name for name, figures in found.items() if figures.roc_auc is not None}

    assert ranked() == set()
    assert ranked(reference=reference) == {"m"}
    assert ranked(reference=reference, gold=gold(truth, 100)) == {"m", "new"}


def test_many_scorers_keep_them_though_their_patterns_lose_their_bins():
    def seven(examples, seed):
        scores, truth = scored(examples, seed)
        noise = np.random.default_rng(seed + 9).normal(size=(7, examples))
        logits = np.log(scores / (1 - scores))
        return {f"m{n}": expit(logits + (n + 1) / 3 * noise[n]) for n in range(7)}, truth

    (before, was), (outputs, truth) = seven(10_000, 1), seven(10_000, 2)
    found = streamacc.estimate(outputs, reference=before | {"truth": was})
    for name, figures in found.classifiers.items():
        assert figures.roc_auc == pytest.approx(roc_auc_score(truth, outputs[name]), abs=0.025)


def test_the_daemon_gives_the_figures_of_a_file(tmp_path):
    scores, truth = scored(2000)
    reference = tmp_path / "validation.csv"
    np.savetxt(reference, np.c_[scores, truth], "%.6f,%d", header="m,truth", comments="")
    live, lands = scored(900, seed=1, mean=-0.5)[0], ["DE", "FR", "IT"] * 300
    stream = Stream(domains={"fraud": {"reference": str(reference), "segments": ["land"]}})
    for score, land in zip(live, lands, strict=True):
        stream.send({"domain": "fraud", "outputs": {"m": score}, "segments": {"land": land}})
    published = stream.refresh(after=PANE)["fraud"]
    of_file = streamacc.estimate(
        {"m": live, "land": lands}, reference=str(reference), segments=["land"]
    )
    parts = zip([published, *published.segments], [of_file, *of_file.segments], strict=True)
    for ours, theirs in ((a.classifiers["m"], b.classifiers["m"]) for a, b in parts):
        assert 0.7 < ours.roc_auc == pytest.approx(theirs.roc_auc)
        assert 0.5 < ours.average_precision == pytest.approx(theirs.average_precision)


def test_a_reference_does_not_vouch_for_a_model_that_has_changed_alone():
    def judged(examples, seed):
        rng = np.random.default_rng(seed)
        truth = (rng.random(examples) < 0.2).astype(int)
        return {name: expit(rng.normal(4 * truth - 3.4, 2)) for name in "abcd"}, truth

    (before, truth), (outputs, _) = judged(3000, 0), judged(3000, 1)
    outputs["a"] = outputs["a"][::-1]
    found = streamacc.estimate(outputs, reference=before | {"truth": truth}).classifiers
    assert found["a"].roc_auc is None
    assert found["b"].roc_auc == pytest.approx(roc_auc_score(truth, before["b"]), abs=0.02)


def rare_and_well_ranked():
    return scored(20_000, mean=-7, spread=2.7)


@pytest.mark.parametrize("champion", ["plain", "squeezed"])
def test_crowded_scores_are_named_and_lose_no_verdict_until_they_have_a_range(champion):
    scores, truth = rare_and_well_ranked()
    outputs = {"plain": scores, "squeezed": 0.4 + 0.2 * scores}
    keys = {"gold": gold(truth), "metric": "roc_auc", "champion": champion}
    (challenger,) = outputs.keys() - {champion}
    found = streamacc.estimate(outputs, **keys)
    assert [w.classifiers for w in found.warnings if w.code == "crowded_scores"] == [("squeezed",)]
    assert found.classifiers[challenger].versus.lacks == "scores"

    found = streamacc.estimate(outputs, range={"squeezed": [0.4, 0.6]}, **keys)
    assert "crowded_scores" not in codes(found)
    assert found.classifiers[challenger].versus.difference == pytest.approx(0, abs=0.001)
    exact = roc_auc_score(truth, scores)
    assert found.classifiers["squeezed"].roc_auc == pytest.approx(exact, abs=0.001)


@pytest.mark.parametrize("tied", [lambda s: s.clip(0.05, 0.95), lambda s: (0.3 + 0.4 * s).round(2)])
def test_scores_that_are_truly_equal_are_not_crowded(tied):
    scores, truth = rare_and_well_ranked()
    found = streamacc.estimate({"m": tied(scores)}, gold=gold(truth))
    assert "crowded_scores" not in codes(found)
    exact = roc_auc_score(truth, tied(scores))
    assert found.classifiers["m"].roc_auc == pytest.approx(exact, abs=0.003)
