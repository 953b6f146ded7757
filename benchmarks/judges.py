"""The true pass rate of LLM judges beside ppi_py's and judgy's, and the metrics of their ratings.

    STREAMACC_DATA=path/to/data PPI_PYTHON=path/to/python python -m benchmarks.judges [--draws N]

Each cell is the mean width of a 90% interval over that from as many random labels alone, and how
often it holds the truth.
"""

import argparse
import json
import os
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import NormalDist, fmean, geometric_mean

import numpy as np

from benchmarks.sheets import Trial, read_set
from streamacc._methods.confusion import confusion
from streamacc._metrics import Scale, kappa, mae, mean

TUNED_ON = ("judges/summeval", "sets/llmjudge_dl23", "sets/api_imdb")
HELD_OUT = ("judges/trec_dl21", "judges/cebab_stars", "sets/llmbar", "sets/alttest_framing")
RATED = ("judges/summeval", "sets/llmjudge_dl23", "judges/trec_dl21", "judges/cebab_stars")
LABELS = 100
PEERS = Path(__file__).with_name("pass_rate_peers.py")
NO_PEERS = "set PPI_PYTHON to a Python that has ppi-python and judgy (see benchmarks/README.md)"
Z = NormalDist().inv_cdf(0.95)

Row = dict[str, tuple[float, float]]  # by column: the ratio of widths, and the share that hold


def numbers(name: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
    outputs, truth = read_set(name)
    ratings = {
        judge: np.array([r or "nan" for r in each], float) for judge, each in outputs.items()
    }
    return ratings, np.array(truth, int)


def scored(intervals, truth, width_alone) -> tuple[float, float]:
    low, high = np.moveaxis(np.array(intervals), -1, 0)
    held = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
    return np.mean(high - low) / np.mean(width_alone), held.mean()


def pass_rates(name: str, draws: int) -> Row:
    """Ratings are cut at their middle."""
    outputs, truth = numbers(name)
    low, high = int(truth.min()), int(truth.max())
    passes = (2 * truth >= low + high).astype(int)
    ratings = (np.column_stack(list(outputs.values())) - low) / (high - low)
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        np.savetxt(file.name, np.column_stack([passes, ratings]), delimiter=",")
        command = os.environ["PPI_PYTHON"], PEERS, file.name, str(LABELS), str(draws)
        found = json.loads(subprocess.check_output(command))

    scales = {judge: [low, high] for judge in outputs} if high - low > 1 else {}
    trial = Trial(outputs, passes, range=scales)
    found["streamacc"] = [trial.audit(LABELS, s).prevalence_interval["1"] for s in range(draws)]
    alone = np.ptp(found.pop("Labels alone"), axis=1)
    return {way: scored(intervals, passes.mean(), alone) for way, intervals in found.items()}


def rated(name: str, draws: int) -> Row:
    """The labels alone are given the width of their true spread."""
    outputs, truth = numbers(name)
    trial, said = Trial(outputs, truth, ordered=True), np.column_stack(list(outputs.values()))
    said = np.nan_to_num(said, nan=-1).astype(int)
    values, rng = np.arange(max(said.max(), truth.max()) + 1), np.random.default_rng(0)

    def table_of(rows):
        return confusion(said[rows], np.eye(len(values))[truth[rows]], Scale(tuple(values)))

    true = table_of(slice(None))
    alone, intervals = (
        [table_of(rng.choice(len(truth), LABELS)) for _ in range(500)],
        defaultdict(list),
    )
    for seed in range(draws):
        found = trial.audit(LABELS, seed)
        judges = [found.classifiers[judge] for judge in outputs]
        intervals[mean].append(found.mean_interval)
        intervals[mae].append([judge.mae_interval for judge in judges])
        intervals[kappa].append([judge.kappa_interval for judge in judges])
    return {
        metric.__name__: scored(ends, metric(true), 2 * Z * np.std([*map(metric, alone)], axis=0))
        for metric, ends in intervals.items()
    }


def print_table(title: str, rows: dict[str, Row]) -> None:
    def line(name: str, sets: list[Row]) -> None:
        columns = (zip(*(row[column] for row in sets), strict=True) for column in sets[0])
        cells = (f"{geometric_mean(ratios):.2f} ({fmean(held):.0%})" for ratios, held in columns)
        print("|", " | ".join([name, *cells]), "|")

    columns = next(iter(rows.values()))
    print("|", " | ".join([title, *columns]), "|")
    print("|---" * (1 + len(columns)) + "|")
    for name, row in rows.items():
        line(f"`{name.partition('/')[2]}`", [row])
    line("All", list(rows.values()))
    line("Held out", [row for name, row in rows.items() if name in HELD_OUT])
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=100)
    draws = parser.parse_args().draws
    if not os.environ.get("PPI_PYTHON"):
        raise SystemExit(NO_PEERS)
    print_table("Pass rate", {name: pass_rates(name, draws) for name in (*TUNED_ON, *HELD_OUT)})
    print_table("Ratings", {name: rated(name, max(1, draws // 2)) for name in RATED})


if __name__ == "__main__":
    main()
