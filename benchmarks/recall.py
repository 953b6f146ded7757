"""Recall at 1.5% positives from 200 requests, beside release 1.1.0.

    python -m benchmarks.recall [--draws N]

Both audit the same simulated files through the command line. Each cell is the mean width of a 90%
interval, and how often it holds the truth.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from tests.upgrade.conftest import Release

EXAMPLES, POSITIVES, BUDGET = 10_000, 0.015, 200
ROUNDS = Path(__file__).with_name("sheet_rounds.py")


class World(NamedTuple):
    """The first model is the one that is judged."""

    apart: float = 3.0  # a positive from a negative, in standard deviations
    models: int = 1
    hidden: float = 0.0  # the share of positives that score as negatives do; none in the reference
    highest: float = 1.0  # of the scores
    reference: bool = False

    @property
    def threshold(self) -> float:
        return 0.3 * self.highest

    def drawn(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Scores, which are calibrated unless some positives hide, and the truth."""
        truth = rng.random(EXAMPLES) < POSITIVES
        shown = truth & (rng.random(EXAMPLES) >= self.hidden)
        noise = 0.8 * rng.normal(size=EXAMPLES) + 0.6 * rng.normal(size=(self.models, EXAMPLES))
        logits = logit(POSITIVES) + self.apart * (noise + self.apart * (shown - 0.5))
        return self.highest * expit(logits.T), truth.astype(int)


# The constants were chosen on the first three.
WORLDS = {
    "One model": World(),
    "With a reference": World(reference=True),
    "Scores under 0.02": World(highest=0.018),
    "Three models": World(models=3),
    "A weaker model": World(apart=2.5),
}


def write(path: Path, first: str, column: np.ndarray, scores: np.ndarray) -> None:
    header = ",".join([first, *(f"m{number}" for number in range(scores.shape[1]))])
    np.savetxt(path, np.column_stack([column, scores]), "%.6g", ",", header=header, comments="")


def intervals(python: tuple, folder: Path, audit_flags: str, flags: str) -> np.ndarray:
    """Of the best-founded recall that the release gives."""
    found = []
    command = *python, ROUNDS, folder, str(BUDGET), audit_flags, flags
    for record in map(json.loads, subprocess.check_output(command).splitlines()):
        model = record["classifiers"]["m0"]
        leading = model.get("recall_interval", {}).get("1")
        found.append(leading or model["audited"].get("recall_interval", (0, 1)))
    return np.array(found)


def measure(world: World, draws: int, release: Release) -> list[tuple[float, float]]:
    """The width and the share that hold: of the release, and then of this tree."""
    rng, recalls, flags = np.random.default_rng(0), [], f"--threshold {world.threshold}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number in range(draws):
            scores, truth = world.drawn(rng)
            write(folder / f"outputs-{number}.csv", "id", np.arange(EXAMPLES), scores)
            (folder / f"truth-{number}.json").write_text(json.dumps(truth.tolist()))
            recalls.append(np.mean(scores[truth == 1, 0] >= world.threshold))
        if world.reference:
            scores, truth = world._replace(hidden=0).drawn(rng)
            write(folder / "reference.csv", "truth", truth, scores)
            flags += f" --reference {folder}/reference.csv"
        runs = (release.python, ""), ((sys.executable,), "--metric recall")
        ends = [intervals(python, folder, aim, flags).T for python, aim in runs]
    return [
        (np.mean(high - low), np.mean((low <= recalls) & (recalls <= high))) for low, high in ends
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=100)
    draws, release, ratios = parser.parse_args().draws, Release("1.1.0"), []
    print("| | 1.1.0 | Now | Ratio | Half hidden: 1.1.0 | Now | Ratio |")
    print("|---" * 7 + "|")
    for name, world in WORLDS.items():
        cells = []
        for hidden in 0, 0.5:
            both = measure(world._replace(hidden=hidden), draws, release)
            ratios.append(both[1][0] / both[0][0])
            cells += [*(f"{width:.2f} ({held:.0%})" for width, held in both), f"{ratios[-1]:.2f}"]
        print("|", " | ".join([name, *cells]), "|", flush=True)
    plain, hidden = geometric_mean(ratios[::2]), geometric_mean(ratios[1::2])
    print(f"| Geometric mean | | | {plain:.2f} | | | {hidden:.2f} |")


if __name__ == "__main__":
    main()
