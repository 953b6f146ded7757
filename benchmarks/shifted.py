"""Real models under shift, cut into windows, and the ways to estimate their errors."""

import csv
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.datasets import NO_DATA, Labelled, data_folder
from streamacc._config.domain import DomainSettings
from streamacc._kinds import KINDS
from streamacc._labels.audit import sheet
from streamacc._methods.contract import Options, Solution
from streamacc._methods.evidence import Evidence
from streamacc._summaries.reference import Reference
from tests.support.assessing import solved_alone

WINDOWS = 20
CBPE = Path(__file__).with_name("cbpe.py")
NO_NANNYML = "set NANNYML_PYTHON to a Python that has NannyML (see benchmarks/README.md)"
_READER = KINDS["classes"].reader(DomainSettings(), "model")


def nannyml_python() -> str:
    if not (python := os.environ.get("NANNYML_PYTHON")):
        raise SystemExit(NO_NANNYML)
    return python


def write_days(path: Path, columns: dict[str, np.ndarray], days: int) -> Path:
    """A table whose rows are spread evenly over so many days."""
    rows = len(next(iter(columns.values())))
    seconds = (np.arange(rows) * days * 86_400 // rows).astype("timedelta64[s]")
    times = np.datetime_as_string(np.datetime64("2025-01-01T00:00:00") + seconds)
    with path.open("w", newline="") as out:
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(["timestamp", *columns])
        writer.writerows(zip(times.tolist(), *(c.tolist() for c in columns.values()), strict=True))
    return path


@dataclass(frozen=True, eq=False)
class Shifted:
    """A set's scores and true labels in order of time, of which the first are the reference."""

    name: str
    classifiers: tuple[str, ...]
    scores: np.ndarray
    truth: np.ndarray
    first_live: int

    @classmethod
    def load(cls, name: str) -> "Shifted":
        if (folder := data_folder()) is None:
            raise SystemExit(NO_DATA)
        rows = list(csv.DictReader((folder / "shift" / f"{name}.csv").read_text().splitlines()))
        first_live = sum(row["period"] == "reference" for row in rows)
        rows = rows[: len(rows) - (len(rows) - first_live) % WINDOWS]
        names = tuple(sorted(rows[0].keys() - {"period", "truth", "segment"}))
        scores = np.array([[float(row[name]) for name in names] for row in rows])
        return cls(name, names, scores, np.array([int(row["truth"]) for row in rows]), first_live)

    def one_at_a_time(self) -> list["Shifted"]:
        return [
            replace(self, classifiers=(name,), scores=self.scores[:, [column]])
            for column, name in enumerate(self.classifiers)
        ]

    @cached_property
    def whole(self) -> Labelled:
        cells = np.column_stack([_READER.read_all(column) for column in self.scores.T])
        return Labelled(self.name, self.classifiers, cells, self.truth)

    @cached_property
    def reference(self) -> Reference:
        return self.whole.rows(slice(self.first_live)).reference

    @cached_property
    def rows(self) -> np.ndarray:
        """Of each window."""
        return np.arange(self.first_live, len(self.truth)).reshape(WINDOWS, -1)

    @cached_property
    def windows(self) -> list[Labelled]:
        return [self.whole.rows(rows) for rows in self.rows]

    @cached_property
    def wrong(self) -> np.ndarray:
        return (self.scores >= 0.5) != self.truth[:, None]

    @cached_property
    def errors(self) -> np.ndarray:
        """The truth: windows × classifiers."""
        return self.wrong[self.rows].mean(axis=1)

    def mad(self, estimated: np.ndarray) -> float:
        return 100 * float(np.abs(estimated - self.errors).mean())

    def random_rows(self, count: int, seed: int) -> list[np.ndarray]:
        rng = np.random.default_rng(seed)
        return [rng.choice(rows, count, replace=False) for rows in self.rows]

    def solved(self, window: int, rows: list[np.ndarray], chances: list[np.ndarray]) -> Solution:
        """`calibrated` on a window, given the labels of these rows. A row's number is its time."""
        labels = None
        if rows:
            known = np.concatenate(rows)
            labels = self.whole.labels(known, known, np.concatenate(chances))
        own = self.rows[window]
        evidence = Evidence(self.reference, labels, own[0] - 1, own[-1] + 1, len(own))
        problem = self.windows[window].problem.given(evidence=evidence)
        return solved_alone("calibrated", problem, Options())

    def by_reference(self) -> list[Solution]:
        return [self.solved(window, [], []) for window in range(WINDOWS)]

    def by_random_labels(self, count: int, seed: int, late: int = 0) -> list[Solution]:
        rows, chances = self.random_rows(count, seed), [np.zeros(count)] * WINDOWS
        return [
            self.solved(w, rows[: w + 1 - late], chances[: w + 1 - late]) for w in range(WINDOWS)
        ]

    def by_requested_labels(self, count: int, seed: int) -> list[Solution]:
        """Each window's labels are those that an audit asks for, given all that came before."""
        rows, chances, solutions = [], [], []
        for index, window in enumerate(self.windows):
            table, posterior = window.table, self.solved(index, rows, chances).posterior
            unsure = KINDS["classes"].uncertainty(
                table.classifiers, table.cells, table.counts.astype(float), posterior
            )
            examples, luck = table.rows_of(window.cells), seed * WINDOWS + index
            chosen, chance = sheet.choose(table.labels, unsure, examples, None, None, count, luck)
            rows.append(self.rows[index, chosen])
            chances.append(chance)
            solutions.append(self.solved(index, rows, chances))
        return solutions

    def by_labels_alone(self, count: int, seed: int, memory: float) -> np.ndarray:
        """The share of wrong outputs among the labels, with older windows fading by `memory`."""
        shares = np.array([self.wrong[rows].mean(axis=0) for rows in self.random_rows(count, seed)])
        ages = np.subtract.outer(range(WINDOWS), range(WINDOWS))
        weights = np.tril(memory ** np.abs(ages))
        return weights @ shares / weights.sum(axis=1, keepdims=True)

    def by_cbpe(self, *metrics: str) -> np.ndarray:
        """Metrics × windows × classifiers."""
        columns = dict(zip(self.classifiers, self.scores.T, strict=True))
        before = {n: c[: self.first_live] for n, c in (columns | {"truth": self.truth}).items()}
        live = {name: column[self.first_live :] for name, column in columns.items()}
        with tempfile.TemporaryDirectory() as folder:
            reference = write_days(Path(folder, "reference.csv"), before, days=6)
            outputs = write_days(Path(folder, "outputs.csv"), live, WINDOWS)
            printed = subprocess.check_output(
                [nannyml_python(), CBPE, reference, outputs, *metrics]
            )
        return np.stack([json.loads(printed)[name] for name in self.classifiers], axis=-1)
