"""Real classifier outputs with true labels, from the folder that STREAMACC_DATA names."""

import csv
import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from streamacc._methods.contract import Problem
from streamacc._methods.evidence import TrueLabels, weights_of
from streamacc._records.batch import TRUTH
from streamacc._summaries.cells import BIN_EDGES, cells_of, labels_of, without_bins
from streamacc._summaries.reference import Reference
from streamacc._summaries.table import Table

NELL_THRESHOLD = 0.05  # reproduces the published figures; the papers do not state theirs
NO_DATA = "set STREAMACC_DATA to the folder of real data sets (see benchmarks/data.md)"


def data_folder() -> Path | None:
    folder = os.environ.get("STREAMACC_DATA")
    return Path(folder) if folder and Path(folder).is_dir() else None


@dataclass(frozen=True, eq=False)
class Labelled:
    """One domain's examples, with sorted classifier names."""

    name: str
    classifiers: tuple[str, ...]
    cells: np.ndarray
    truth: np.ndarray
    classes: int = 2

    @cached_property
    def table(self) -> Table:
        return Table.of(self.classifiers, self.cells)

    @property
    def problem(self) -> Problem:
        return Problem(self.name, self.table, self.classes)

    @cached_property
    def reference(self) -> Reference:
        cells = np.column_stack([cells_of(self.truth), self.cells])
        return Reference(Table.of((TRUTH, *self.classifiers), cells), self.classes)

    def labels(self, rows, times, chances=None) -> TrueLabels:
        """Fresh labels of these rows, which are a random sample unless they have chances."""
        return TrueLabels(
            classifiers=self.classifiers,
            cells=self.cells[rows],
            truth=self.truth[rows],
            weight=np.ones(len(times)) if chances is None else weights_of(chances),
            time=times.astype(float),
            dated=np.ones(len(times), bool),
        )

    def hard(self) -> "Labelled":
        cells = without_bins(self.cells)
        return Labelled(self.name, self.classifiers, cells, self.truth, self.classes)

    def rows(self, chosen) -> "Labelled":
        cells, truth = self.cells[chosen], self.truth[chosen]
        return Labelled(self.name, self.classifiers, cells, truth, self.classes)

    def columns(self, names) -> "Labelled":
        cells = self.cells[:, [self.classifiers.index(name) for name in names]]
        return Labelled(self.name, tuple(names), cells, self.truth, self.classes)

    def true_errors(self, least_outputs: int = 20) -> dict[str, float]:
        labels = labels_of(self.cells)
        answered = (labels >= 0).sum(axis=0)
        wrong = ((labels >= 0) & (labels != self.truth[:, None])).sum(axis=0)
        columns = zip(self.classifiers, wrong, answered, strict=True)
        return {name: float(w / n) for name, w, n in columns if n >= least_outputs}

    def mad(self, errors: dict[str, float]) -> float:
        """The mean absolute gap to the true error rates, in percentage points."""
        return 100 * float(np.mean([abs(errors[n] - e) for n, e in self.true_errors().items()]))


def score_cells(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Cells for binary scores, where NaN is no output."""
    labels = np.where(np.isnan(scores), -1, scores >= threshold)
    bins = np.where((scores > 0) & (scores < 1), 1 + np.searchsorted(BIN_EDGES, scores, "right"), 0)
    return (cells_of(labels) + bins).astype(np.uint16)


@cache
def load(name: str) -> tuple[Labelled, ...]:
    """The domains of `nell`, `brain` or a file in `sets/`."""
    folder = data_folder()
    if folder is None:
        raise SystemExit(NO_DATA)
    if name in ("nell", "brain"):
        paths = sorted((folder / name).glob("*.csv"))
        return tuple(_read(path, NELL_THRESHOLD if name == "nell" else None) for path in paths)
    return (_read(folder / "sets" / f"{name}.csv", None),)


def baselines() -> dict[str, dict[str, float]]:
    """The MAD of other tools, by set and tool."""
    folder = data_folder()
    if folder is None:
        raise SystemExit(NO_DATA)
    rows = csv.DictReader((folder / "baselines.csv").read_text().splitlines())
    return {row["set"]: {k: float(v) for k, v in row.items() if k != "set" and v} for row in rows}


def _read(path: Path, threshold: float | None) -> Labelled:
    header, *rows = csv.reader(path.read_text().splitlines())
    values = np.array([[float(cell or "nan") for cell in row] for row in rows])
    truth = values[:, 0].astype(np.int64)
    order = 1 + np.argsort(header[1:])
    if threshold is None:
        cells = cells_of(np.nan_to_num(values[:, order], nan=-1).astype(np.int64))
    else:
        cells = score_cells(values[:, order], threshold)
    classes = max(2, int(truth.max()) + 1, int(labels_of(cells).max()) + 1)
    return Labelled(path.stem, tuple(sorted(header[1:])), cells, truth, classes)
