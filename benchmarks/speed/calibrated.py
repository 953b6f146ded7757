"""`estimate --every` with a reference, beside NannyML's CBPE."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.shifted import CBPE, NO_NANNYML, write_days
from benchmarks.speed.measure import report

_ROWS, _DAYS = 1_000_000, 30


def scored(rows: int, models: int, rng: np.random.Generator) -> tuple[dict, np.ndarray]:
    """The scores of models that err together, and the truth."""
    evidence = rng.normal(0, 3, rows)
    scores = 1 / (1 + np.exp(-evidence - rng.normal(size=(models, rows))))
    truth = (rng.logistic(size=rows) < evidence).astype(int)
    return dict(zip("abcd", scores.round(4), strict=False)), truth


def written_reference(folder: Path, models: int) -> Path:
    outputs, truth = scored(10_000, models, np.random.default_rng(0))
    return write_days(folder / "reference.csv", outputs | {"truth": truth}, days=10)


def cpu_of(*command) -> tuple[float, str]:
    before = os.times()
    output = subprocess.check_output(command, text=True)
    return sum(os.times()[2:4]) - sum(before[2:4]), output


def periods(folder: Path, python: str) -> None:
    for models in 1, 4:
        reference = written_reference(folder, models)
        live = write_days(
            folder / "live.csv", scored(_ROWS, models, np.random.default_rng(1))[0], _DAYS
        )
        flags = "--reference", reference, "--every", "1d", "--json"
        ours, printed = cpu_of(sys.executable, "-m", "streamacc", "estimate", live, *flags)
        theirs, expected = cpu_of(python, CBPE, reference, live)
        errors = [json.loads(line)["classifiers"]["a"]["error"] for line in printed.splitlines()]
        np.testing.assert_allclose(errors, 1 - np.array(json.loads(expected)["a"][0]), atol=0.015)
        work = f"CBPE ÷ estimate --every, {_ROWS:,} rows × {models}"
        report(work, theirs / ours, "≥", 4, f"{theirs:.1f} s ÷ {ours:.1f} s")


def run(_, folder: Path) -> None:
    if python := os.environ.get("NANNYML_PYTHON"):
        periods(folder, python)
    else:
        print(f"CBPE is skipped: {NO_NANNYML}")
