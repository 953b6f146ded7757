"""Whether drift is quiet on real values through the seasons, and names a predictor that breaks.

    python -m benchmarks.seasons [--starts N] [SET ...]

Each set goes through `streamacc run --input` in order of time, for this tree and for release 1.1.0.
The constants were chosen on `air_co_sensors`, `temperature_srft` and simulated rainfall. The other
two sets each led to one correction.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.datasets import NO_DATA, data_folder
from tests.upgrade.conftest import Release

SETS = ("air_co_sensors", "temperature_srft", "london_no2", "precipitation")
WINDOWS = (100, 200, 400, 1000)  # examples
PANES = 4  # of a minute each, in a window; there is a look after each
HEALTHY, BROKEN, SOON = 10, 8, 2  # windows
SHIFTED = "agreement_shifted"
START = 1_700_000_040  # of a minute
CONFIG = {
    "window": {"duration": f"{PANES}m", "pane": "1m"},
    "http": {"port": 0},
    "estimation": {"interval": "1m"},
    "defaults": {"kind": "values"},
}

# Of a predictor's values, and of `rmse`, its own true RMSE with either sign.
FAULTS = {
    "Small offset": lambda values, rmse, _rng: values + rmse,
    "Offset": lambda values, rmse, _rng: values + 3 * rmse,
    "Gain": lambda values, _rmse, _rng: 2 * values,
    "Noise": lambda values, rmse, rng: rng.normal(values, 3 * abs(rmse)),
    "Stuck": lambda values, _rmse, _rng: np.full_like(values, values[0]),
    "Slow drift": lambda values, rmse, _rng: values + np.linspace(0, 4 * rmse, len(values)),
}

Alarms = list[set[str]]  # at each look: the predictors named, and SHIFTED


@dataclass(frozen=True, eq=False)
class Run:
    values: np.ndarray  # examples × predictors, which are named by their columns
    window: int
    fault: str | None = None
    culprit: str | None = None

    @property
    def panes(self) -> np.ndarray:
        size = self.window // PANES
        return self.values[: len(self.values) // size * size].reshape(
            -1, size, self.values.shape[1]
        )


def read(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The predictions, and each predictor's true RMSE."""
    rows = np.loadtxt(data_folder() / "values" / f"{name}.csv", delimiter=",", skiprows=1)
    return rows[:, 1:], np.sqrt(np.mean((rows[:, 1:] - rows[:, :1]) ** 2, axis=0))


def faulty(
    values: np.ndarray, rmse: np.ndarray, windows: Sequence[int], starts: int
) -> Iterator[Run]:
    """Stretches from all over the set, in which the predictors take turns to break."""
    rng, length = np.random.default_rng(0), HEALTHY + BROKEN
    stretches = [
        (window, start)
        for window in windows
        if length * window <= len(values)
        for start in np.linspace(0, len(values) - length * window, starts, dtype=int)
    ]
    for (turn, (window, start)), fault in product(enumerate(stretches), FAULTS):
        stretch, j = values[start : start + length * window].copy(), turn % len(rmse)
        after = stretch[HEALTHY * window :, j]
        after[:] = FAULTS[fault](after, (-1) ** turn * rmse[j], rng)
        yield Run(stretch, window, fault, str(j))


def alarms(
    runs: Sequence[Run], command: Sequence = (sys.executable, "-m", "streamacc")
) -> list[Alarms]:
    """Each run is a domain of one stream."""
    records = [
        {
            "domain": str(number),
            "timestamp": START + 60 * at,
            "outputs": dict(enumerate(pane.T.tolist())),
        }
        for number, run in enumerate(runs)
        for at, pane in enumerate(run.panes)
    ]
    records.sort(key=lambda record: record["timestamp"])
    with TemporaryDirectory() as folder:
        config, log = Path(folder, "config.yaml"), Path(folder, "log.jsonl")
        config.write_text(json.dumps(CONFIG))
        log.write_text("\n".join(map(json.dumps, records)))
        arguments = [*command, "run", "-c", config, "--input", log]
        printed = subprocess.run(arguments, stdout=subprocess.PIPE, check=True).stdout
    found: list[Alarms] = [[set() for _ in run.panes] for run in runs]
    for estimate in map(json.loads, printed.splitlines()):
        looks = found[int(estimate["domain"])]
        at = int(datetime.fromisoformat(estimate["time"]).timestamp() - START) // 60 - 1
        if at < len(looks):
            each = estimate["classifiers"].items()
            looks[at] |= {name for name, one in each if one.get("drift", {}).get("degraded")}
            looks[at] |= {warning["code"] for warning in estimate.get("warnings", ())} & {SHIFTED}
    return found


def named_soon(run: Run, looks: Alarms) -> bool:
    """It does not count if it was named before it broke."""
    onset = HEALTHY * PANES
    soon = looks[onset:] if run.fault == "Slow drift" else looks[onset : onset + SOON * PANES]
    return run.culprit not in looks[onset - 1] and any(run.culprit in look for look in soon)


def scores(runs: Sequence[Run], found: Sequence[Alarms]) -> dict[str, list[bool]]:
    """For each column of the report, the cases that it is a share of."""
    cases: dict[str, list[bool]] = {}
    for run, looks in zip(runs, found, strict=True):
        if run.fault is None:
            cases[f"Named, {run.window}"] = [bool(look - {SHIFTED}) for look in looks]
            cases[f"Shifted, {run.window}"] = [SHIFTED in look for look in looks]
            continue
        cases.setdefault(run.fault, []).append(named := named_soon(run, looks))
        others = set().union(*looks) - {run.culprit, SHIFTED}
        cases.setdefault("Another named", []).append(bool(others))
        if named:
            cases.setdefault("Named to the end", []).append(run.culprit in looks[-2])
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=SETS, metavar="SET")
    parser.add_argument("--starts", type=int, default=5, help="stretches for each size of window")
    options = parser.parse_args()
    if data_folder() is None:
        sys.exit(NO_DATA)
    release = Release("1.1.0")
    for name in options.sets:
        values, rmse = read(name)
        runs = [*(Run(values, w) for w in WINDOWS), *faulty(values, rmse, WINDOWS, options.starts)]
        ours, theirs = scores(runs, alarms(runs)), scores(runs, alarms(runs, release.command))
        print(f"\n| {name} | Cases | This tree | 1.1.0 |\n|---|---|---|---|")
        for row, cases in ours.items():
            before = f"{np.mean(theirs[row]):.1%}" if row in theirs else "-"
            print(f"| {row} | {len(cases)} | {np.mean(cases):.1%} | {before} |", flush=True)


if __name__ == "__main__":
    main()
