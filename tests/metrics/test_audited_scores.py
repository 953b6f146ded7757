"""What a few requested labels give, with no reference, for a rare class or a small canary."""

import numpy as np
from scipy.special import expit
from sklearn.metrics import average_precision_score, precision_score, roc_auc_score

import streamacc
from tests.support import commands
from tests.support.fraud import QUEUE, Fraud

THRESHOLD = 0.01


def capped(examples, seed):
    """Two good models of 2% positives, whose scores stay under 0.02."""
    rng = np.random.default_rng(seed)
    truth, (shared, own) = rng.random(examples) < 0.02, rng.normal(size=(2, examples))
    signals = {"prod": shared + 2.2 * truth, "next": 0.7 * (shared + own) + 2.8 * truth}
    return {name: 0.02 * expit(signal - 2) for name, signal in signals.items()}, truth.astype(int)


def audited(folder, outputs, truth, *flags):
    """The sheet that `streamacc audit` prints, filled in."""
    table = np.column_stack(list(outputs.values()))
    np.savetxt(folder / "o.csv", table, "%g", ",", header=",".join(outputs), comments="")
    sheet = commands.streamacc("audit", folder / "o.csv", *flags).rows
    rows = np.array([int(row["id"]) for row in sheet])
    chances = [float(row["probability"]) for row in sheet]
    return {"id": rows, "label": truth[rows], "probability": chances}


def test_low_scores_are_not_taken_for_chances():
    outputs, truth = capped(10_000, 0)
    scores, found = outputs["prod"], []
    for seed in range(30):
        rows = np.random.default_rng(seed).choice(len(truth), 400, replace=False)
        gold = {"id": rows, "label": truth[rows]}
        estimate = streamacc.estimate({"prod": scores}, gold=gold, threshold=THRESHOLD)
        found.append(estimate.classifiers["prod"].average_precision)
    mean = np.mean([each for each in found if each is not None])
    assert abs(mean - average_precision_score(truth, scores)) < 0.05


def test_a_champion_leaves_requests_for_what_both_models_flag(tmp_path):
    gaps = []
    for seed in range(8):
        outputs, truth = capped(10_000, seed)
        flags = "--threshold", str(THRESHOLD), "--champion", "prod"
        gold = audited(tmp_path, outputs, truth, *flags)
        prod, challenger = (outputs[name][gold["id"]] >= THRESHOLD for name in outputs)
        assert (prod & challenger).sum() >= 7
        assert (prod != challenger).sum() >= 115
        found = streamacc.estimate(outputs, gold=gold, threshold=THRESHOLD).classifiers["prod"]
        gaps.append(found.precision["1"] - precision_score(truth, outputs["prod"] >= THRESHOLD))
    assert np.abs(gaps).mean() < 0.12


def test_a_small_canary_has_the_interval_that_its_own_labels_give(tmp_path):
    held = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        truth, canary = (rng.random(4000) < 0.3).astype(int), rng.random(4000) < 0.1
        wrong = rng.random(4000) < np.where(canary, 0.3, 0.1)
        sides = {"prod": ~canary, "canary": canary}
        outputs = {name: np.where(own, truth ^ wrong, np.nan) for name, own in sides.items()}
        gold = audited(tmp_path, outputs, truth, "--champion", "prod")
        low, high = streamacc.estimate(outputs, gold=gold).classifiers["canary"].interval
        assert high - low < 0.17  # 0.15 from 100 random labels
        held.append(low <= wrong[canary].mean() <= high)
    assert np.mean(held) >= 0.8


def test_the_ranking_of_a_whole_log_does_not_lean_to_its_end():
    outputs, gold, log = Fraud(per_day=1000, attack=40).log(60)
    truth = {"flagged": QUEUE, "reported": "positives", "within": "12d", "share": 0.6}
    found = streamacc.estimate(outputs, gold=gold, truth=truth).classifiers["prod"]
    assert abs(found.roc_auc - roc_auc_score(log.truth, log.scores)) < 0.03


def test_a_model_that_never_flags_has_a_kappa_of_exactly_zero():
    (before, was), (outputs, _) = capped(3000, 0), capped(3000, 1)
    found = streamacc.estimate(outputs, reference=before | {"truth": was})
    assert [figures.kappa for figures in found.classifiers.values()] == [0, 0]
