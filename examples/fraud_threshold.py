"""Choose a fraud model's threshold by what its mistakes cost, before this month's labels are in.

The payments are simulated. Last quarter's have their labels, and serve as the reference. This
month's labels are kept aside, to check the choice at the end.

    python examples/fraud_threshold.py
"""

import numpy as np

import streamacc

COSTS = {"false_positive": 5, "false_negative": 200}  # a review, and a chargeback


def payments(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The model's scores, and which payments are fraud: about 2%."""
    rng = np.random.default_rng(seed)
    fraud = rng.random(count) < 0.02
    return 1 / (1 + np.exp(4.5 - 1.5 * rng.normal(2.2 * fraud))), fraud


def true_cost(scores: np.ndarray, fraud: np.ndarray, threshold: float) -> float:
    flagged = scores >= threshold
    reviews, chargebacks = np.mean(flagged & ~fraud), np.mean(~flagged & fraud)
    return float(reviews * COSTS["false_positive"] + chargebacks * COSTS["false_negative"])


def main() -> None:
    old_scores, old_fraud = payments(40_000, seed=1)
    scores, fraud = payments(60_000, seed=2)
    settings = {"reference": {"model": old_scores, "truth": old_fraud}, "costs": COSTS}

    found = streamacc.thresholds({"model": scores}, **settings)
    best = found.best["model"]
    # Where people review what is flagged, their time may set a limit.
    within = min((row for row in found.rows if row.flagged <= 0.03), key=lambda row: row.cost)
    (now,) = (row for row in found.rows if row.threshold == 0.5)

    print("| Choice | Threshold | Flagged | Recall | Estimated cost | True cost |")
    print("|---|---|---|---|---|---|")
    for choice, row in ("today's", now), ("cheapest", best), ("cheapest within 3%", within):
        figures = f"{row.flagged:.1%} | {row.recall:.0%} | {row.cost:.2f}"
        true = true_cost(scores, fraud, row.threshold)
        print(f"| {choice} | {row.threshold} | {figures} | {true:.2f} |")


if __name__ == "__main__":
    main()
