"""Whether a comparison with a champion holds on each metric, on shared traffic and on split.

    python -m benchmarks.champion_metrics [--draws N]

Each pair of models in the sets under `shift/` gets 200 random labels. On split traffic each example
keeps the output of one of them. Two models are made equal by swapping their outputs at random.
"""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn import metrics as sk

import streamacc
from benchmarks.champion import score_pairs

LABELS, EXAMPLES = 200, 3000
COSTS = {"false_positive": 5, "false_negative": 200}


def of_flags(metric):
    return lambda truth, scores: metric(truth, scores >= 0.5)


def cost(truth, flagged):
    each = COSTS["false_positive"] * (flagged > truth) + COSTS["false_negative"] * (flagged < truth)
    return each.mean()


TRUE = {
    "error": of_flags(sk.zero_one_loss),
    "precision": of_flags(sk.precision_score),
    "recall": of_flags(sk.recall_score),
    "f1": of_flags(sk.f1_score),
    "macro_f1": of_flags(partial(sk.f1_score, average="macro")),
    "kappa": of_flags(sk.cohen_kappa_score),
    "cost": of_flags(cost),
    "roc_auc": sk.roc_auc_score,
    "average_precision": sk.average_precision_score,
}


def true_difference(metric: str, scores: np.ndarray, truth: np.ndarray) -> float:
    """`scores` are examples × the champion and the challenger, with NaN for no output."""
    prod, challenger = (TRUE[metric](truth[own >= 0], own[own >= 0]) for own in scores.T)
    return challenger - prod


def split(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.integers(2, size=(len(scores), 1)) == [0, 1], scores, np.nan)


def versus(metric: str, scores: np.ndarray, truth: np.ndarray, labels: int):
    """The first examples are labelled."""
    outputs = {"prod": scores[:, 0], "next": scores[:, 1]}
    gold = {"id": np.arange(labels), "label": truth[:labels]}
    found = streamacc.estimate(outputs, gold=gold, champion="prod", metric=metric, costs=COSTS)
    return found.classifiers["next"].versus


def trials(metric: str, paired: bool, draws: int) -> Iterator[tuple[bool, bool]]:
    """Whether an interval holds the truth, and whether equal models are told apart."""
    rng = np.random.default_rng(0)
    for _, _, all_scores, all_truth in score_pairs():
        for _ in range(draws):
            rows = rng.permutation(np.flatnonzero((all_scores >= 0).all(axis=1)))[:EXAMPLES]
            scores, truth = all_scores[rows], all_truth[rows]
            equal = rng.permuted(scores, axis=1)
            if not paired:
                scores, equal = split(scores, rng), split(equal, rng)
            low, high = versus(metric, scores, truth, LABELS).interval
            held = low <= true_difference(metric, scores, truth) <= high
            yield held, versus(metric, equal, truth, LABELS).verdict in ("better", "worse")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=4, help="for each pair of models")
    draws = parser.parse_args().draws
    print("Each pair of figures is shared / split.\n")
    print("| Metric | Holds the truth, % | Equal models told apart, % |\n|---|---|---|")
    for metric in TRUE:
        found = [np.mean([*trials(metric, paired, draws)], axis=0) for paired in (True, False)]
        cells = (f"{100 * shared:.0f} / {100 * apart:.0f}" for shared, apart in np.transpose(found))
        print(f"| {metric} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
