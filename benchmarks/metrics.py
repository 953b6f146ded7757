"""The metrics of a scoring model, beside scikit-learn's and NannyML's, on real models under shift.

STREAMACC_DATA=path/to/data NANNYML_PYTHON=path/to/python python -m benchmarks.metrics
"""

import argparse

import numpy as np
from sklearn import metrics

import streamacc
from benchmarks.calibrated import HELD_OUT, LABELS, TUNED_ON
from benchmarks.shifted import Shifted, nannyml_python
from streamacc._metrics import METRIC_NAMED

NAMES = "roc_auc", "average_precision", "f1", "precision", "recall"


def by_scikit_learn(truth: np.ndarray, scores: np.ndarray) -> list[float]:
    """NaN where the examples have one class, or the model flags nothing."""
    flagged = scores >= 0.5
    if truth.min() == truth.max() or not flagged.any():
        return [np.nan] * len(NAMES)
    ranks = metrics.roc_auc_score(truth, scores), metrics.average_precision_score(truth, scores)
    of_flags = metrics.f1_score, metrics.precision_score, metrics.recall_score
    return [*ranks, *(metric(truth, flagged) for metric in of_flags)]


def widest_gaps_with_every_label(shifted: Shifted) -> np.ndarray:
    outputs = dict(zip(shifted.classifiers, shifted.scores.T, strict=True))
    gold = {"id": np.arange(len(shifted.truth)), "label": shifted.truth}
    gaps = []
    for name, found in streamacc.estimate(outputs, gold=gold).classifiers.items():
        ours = found.roc_auc, found.average_precision
        ours += found.f1["1"], found.precision["1"], found.recall["1"]
        gaps.append(np.subtract(ours, by_scikit_learn(shifted.truth, outputs[name])))
    return np.abs(gaps).max(axis=0)


def figures(solutions: list) -> np.ndarray:
    """Of one model: values and the ends of their 90% intervals × windows × metrics."""
    found = np.full((3, len(solutions), len(NAMES)), np.nan)
    for window, solution in enumerate(solutions):
        for column, metric in enumerate(map(METRIC_NAMED.get, NAMES)):
            table, own = solution.measured.serving(metric), (0, 1) if metric.by_class else 0
            found[0, window, column] = metric.of(table)[own]
            if solution.measured.intervals:
                found[1:, window, column] = solution.measured.intervals[metric.name][own]
    return found


def compared(shifted: Shifted, draws: int) -> np.ndarray:
    """Rows: the gaps of CBPE, of the reference and with labels; and the intervals that hold."""
    models, theirs = shifted.one_at_a_time(), shifted.by_cbpe(*NAMES).T
    rows = []
    for first, (model, cbpe) in enumerate(zip(models, theirs, strict=True)):
        true = np.array([by_scikit_learn(model.truth[r], model.scores[r, 0]) for r in model.rows])
        seeds = range(first, draws, len(models))
        values, lows, highs = np.stack(
            [figures(model.by_random_labels(LABELS, seed)) for seed in seeds], axis=1
        )
        held = (lows - 1e-9 <= true) & (true <= highs + 1e-9)
        estimates = cbpe[None], figures(model.by_reference())[:1], values
        gaps = (100 * np.nanmean(np.abs(each - true), axis=(0, 1)) for each in estimates)
        rows.append([*gaps, held[:, ~np.isnan(true[:, 0])].mean(axis=(0, 1))])
    return np.mean(rows, axis=0)


def row(title: str, values: np.ndarray, form: str = ".2f") -> None:
    print("|", title, "|", " | ".join(f"{value:{form}}" for value in values), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=40, help="of labels; a multiple of 4")
    draws = parser.parse_args().draws
    nannyml_python()
    sets = [Shifted.load(name) for name in (*TUNED_ON, *HELD_OUT)]
    print("| |", " | ".join(f"`{name}`" for name in NAMES), "|\n" + "|---" * 6 + "|")
    widest = np.max([widest_gaps_with_every_label(shifted) for shifted in sets], axis=0)
    row("All labels known: the widest gap to scikit-learn", widest, ".4f")
    found = np.array([compared(shifted, draws) for shifted in sets])
    for which, rows in ("", found), (", held-out sets", found[len(TUNED_ON) :]):
        ratios = np.exp(np.log(rows[:, 1:3] / rows[:, :1]).mean(axis=0))
        row(f"The reference ÷ CBPE{which}", ratios[0])
        row(f"With {LABELS} labels a window ÷ CBPE{which}", ratios[1])
        row(f"Intervals that hold{which}", rows[:, 3].mean(axis=0), ".0%")
    for shifted, each in zip(sets, found, strict=True):
        row(f"`{shifted.name}`, with labels ÷ CBPE", each[2] / each[0])
        row(f"`{shifted.name}`, intervals that hold", each[3], ".0%")


if __name__ == "__main__":
    main()
