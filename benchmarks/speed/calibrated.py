"""A refresh of many domains with `calibrated`, and `estimate --every` beside NannyML's CBPE."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.shifted import CBPE, NO_NANNYML, write_days
from benchmarks.speed.measure import report
from tests.support.stream import Stream

_DOMAINS, _ROWS, _DAYS = 1000, 1_000_000, 30
_FILLING_ROUNDS, _LABELS_A_ROUND = 10, 20


def scored(rows: int, models: int, rng: np.random.Generator) -> tuple[dict, np.ndarray]:
    """The scores of models that err together, and the truth."""
    evidence = rng.normal(0, 3, rows)
    scores = 1 / (1 + np.exp(-evidence - rng.normal(size=(models, rows))))
    truth = (rng.logistic(size=rows) < evidence).astype(int)
    return dict(zip("abcd", scores.round(4), strict=False)), truth


def written_reference(folder: Path, models: int) -> Path:
    outputs, truth = scored(10_000, models, np.random.default_rng(0))
    return write_days(folder / "reference.csv", outputs | {"truth": truth}, days=10)


def refreshes(folder: Path, domains: int = _DOMAINS) -> None:
    """Two scoring models in each domain, and a window that has new examples at every refresh."""
    rng, truths = np.random.default_rng(1), {}
    settings = {"reference": str(written_reference(folder, 2)), "champion": "a"}
    stream = Stream(
        estimation={"methods": ["calibrated"]},
        defaults=settings | {"audit": {"budget": _LABELS_A_ROUND * 2}},
    )

    def refresh(after: float) -> tuple[float, float]:
        outputs, truth = scored(200, 2, rng)
        ids = [f"{stream.now}-{row}" for row in range(len(truth))]
        truths.update(zip(ids, truth.tolist(), strict=True))
        record = {"ids": ids, "outputs": {name: s.tolist() for name, s in outputs.items()}}
        stream.send(*(record | {"domain": f"d{number}"} for number in range(domains)))
        started = time.process_time()
        found = stream.refresh(after).values()
        solving = sum(estimate.solver.seconds for estimate in found if estimate.solver)
        return time.process_time() - started, solving

    def answer() -> None:
        for request in stream.published.requests:
            stream.answer(domain=request.domain, id=request.id, label=truths[request.id])

    for _ in range(_FILLING_ROUNDS):
        refresh(1800)
        answer()
    for work in "new labels in each", "no new labels":
        whole, solving = refresh(1)
        detail = f"{solving / domains * 1000:.1f} ms a solve"
        report(f"{domains:,} calibrated domains, {work}: CPU s", whole, "≤", 5, detail)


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
    with threadpool_limits(1):
        refreshes(folder)
    if python := os.environ.get("NANNYML_PYTHON"):
        periods(folder, python)
    else:
        print(f"CBPE is skipped: {NO_NANNYML}")
