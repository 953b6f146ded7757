"""How close estimates, audits and references come to the truth on free answers and real values.

    python -m benchmarks.kinds [--draws N]

A gap is in points for answers, and a percentage of the true RMSE for values. Constants were
chosen on simulations, and the rule for twins on the sets of answers.
"""

import argparse
import csv
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import streamacc
from benchmarks.datasets import NO_DATA, data_folder
from streamacc._config.domain import DomainSettings
from streamacc._config.monitors import AuditSettings
from streamacc._estimating.figures import estimated
from streamacc._kinds import KINDS
from streamacc._kinds.answers import agreement
from streamacc._kinds.values.audited import discord
from streamacc._labels.audit import sheet
from streamacc._labels.audit.candidates import Sampler
from streamacc._labels.audit.running import RunningAudit
from streamacc._labels.audit.sheet import SheetRows
from streamacc._labels.audited import Report
from streamacc._methods import majority
from streamacc._methods.contract import Options, Problem
from streamacc._methods.posterior import Labeller
from streamacc._summaries.cells import has_output
from streamacc._summaries.table import Table
from streamacc._summaries.wide import values_of
from streamacc._units import HOUR

LABELS = 200
PANES = 10
REFERENCE_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Labelled:
    kind: str
    names: tuple[str, ...]  # sorted
    written: np.ndarray  # examples × the truth and then the classifiers, as text
    cells: np.ndarray

    @classmethod
    def read(cls, path: Path, kind: str) -> "Labelled":
        header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines(keepends=True))
        written = np.array(rows, object)[:, [0, *(1 + np.argsort(header[1:]))]]
        reader = KINDS[kind].reader(DomainSettings(kind=kind), "")
        cells = np.column_stack([reader.read_all(column) for column in written.T])
        if kind == "values":
            written = values_of(cells)
        return cls(kind, tuple(sorted(header[1:])), written, cells)

    def part(self, rows=slice(None), classifiers=None) -> "Labelled":
        kept = np.arange(len(self.names)) if classifiers is None else np.sort(classifiers)
        written, cells = (a[rows][:, [0, *(1 + kept)]] for a in (self.written, self.cells))
        return Labelled(self.kind, tuple(self.names[j] for j in kept), written, cells)

    def columns(self) -> dict:
        return dict(zip(("truth", *self.names), self.written.T, strict=True))

    def true_errors(self) -> np.ndarray:
        if self.kind == "values":
            return np.sqrt(np.nanmean((self.written[:, 1:] - self.written[:, :1]) ** 2, axis=0))
        outputs = self.cells[:, 1:]
        return np.mean(outputs != self.cells[:, :1], axis=0, where=has_output(outputs))

    def gap(self, errors) -> float:
        truth = self.true_errors()
        return 100 * np.mean(abs(errors - truth) / (truth if self.kind == "values" else 1))

    def estimated(self, **settings) -> float:
        outputs = {name: column for name, column in self.columns().items() if name != "truth"}
        found = streamacc.estimate(outputs, kind=self.kind, **settings)
        return self.gap([estimated(found, name)[0].value for name in self.names])


def _problem(table: Table) -> Problem:
    return Problem("", table, len(table.classifiers) + 1)


class Audits:
    def __init__(self, data: Labelled) -> None:
        self.data, self.kind = data, KINDS[data.kind]
        self.cells, self.truth = data.cells[:, 1:], data.cells[:, 0]
        self.table = table = self.kind.count(data.names, self.cells)
        self.settings = DomainSettings(kind=data.kind, audit=AuditSettings(budget=LABELS / PANES))
        if table.moments:
            self.posterior, rows = None, np.arange(len(self.cells))
            doubt = discord(values_of(self.cells), table.moments)
            self.design = np.zeros((len(rows), 1), np.int64), doubt, rows
        else:
            self.posterior = agreement.solve(_problem(table), Options()).posterior
            doubt = self.kind.uncertainty(data.names, table.cells, table.counts, self.posterior)
            rows = table.rows_of(self.kind.patterns(data.names, self.cells))
            self.design = table.labels, doubt, rows

    def of_file(self, seed: int) -> Report:
        chosen, chances = sheet.choose(*self.design, None, None, LABELS, seed)
        outputs, labels = (self.data.names, self.cells[chosen]), self.truth[chosen].tolist()
        filled = SheetRows.of(self.kind, outputs, labels, chances, {})
        return filled.report(self.table, self.posterior, self.settings)

    def of_stream(self, seed: int) -> Report:
        """The examples arrive in their own order, one pane an hour."""
        labeller = None if self.posterior is None else Labeller.fit(self.table, self.posterior)
        audit = RunningAudit(self.settings, seed)
        for hour, pane in enumerate(np.array_split(np.arange(len(self.truth)), PANES), 1):
            sampler, end = Sampler(seed * PANES + hour, self.kind), hour * HOUR
            ids = list(map(str, pane.tolist()))
            sampler.offer(self.data.names, self.cells[pane], ids, end, {}, {})
            for request in audit.draw(end - HOUR, end, [sampler.sample()], labeller, {}, end):
                audit.answer(request.id, int(self.truth[int(request.id)]), end)
        return audit.report(PANES * HOUR)

    def scores(self, draws: int) -> str:
        """The gap of random labels; then that of audits, and how often their intervals hold.

        Audits that meet heavy tails give no figures; `benchmarks.tails` measures that.
        """
        data, truth, rng = self.data, self.data.true_errors(), np.random.default_rng(0)
        samples = (rng.choice(len(self.truth), LABELS, replace=False) for _ in range(10 * draws))
        random = np.mean([data.gap(data.part(rows).true_errors()) for rows in samples])
        gaps, held = [], []
        for audit in self.of_file, self.of_stream:
            reports = [report for report in map(audit, range(draws)) if not report.heavy_tailed]
            if 2 * len(reports) < draws:
                return f"{random:.2f} | left out | "
            found = [[report.classifiers[name] for name in data.names] for report in reports]
            gaps.append(
                np.mean([data.gap([a.error or a.rmse or 0.0 for a in each]) for each in found])
            )
            low, high = np.array([[a.interval for a in each] for each in found]).transpose(2, 0, 1)
            held.append(100 * np.mean((low <= truth) & (truth <= high)))
        return f"{random:.2f} | {gaps[0]:.2f} / {gaps[1]:.2f} | {held[0]:.0f} / {held[1]:.0f}"


def with_reference(data: Labelled, windows: int) -> str:
    """The first rows are the reference: the gap of quoting its errors, and that of `calibrated`."""
    first = int(REFERENCE_SHARE * len(data.cells))
    reference = data.part(slice(first))
    rest = list(map(data.part, np.array_split(np.arange(first, len(data.cells)), windows)))
    stale = np.mean([window.gap(reference.true_errors()) for window in rest])
    found = np.mean([window.estimated(reference=reference.columns()) for window in rest])
    return f"{stale:.2f} | {found:.2f}"


def against_the_vote(data: Labelled, draws: int) -> np.ndarray:
    """The gaps of the vote and of `auto`: with all the systems, and with random fours."""
    rng = np.random.default_rng(0)
    fours = [data.part(classifiers=rng.permutation(len(data.names))[:4]) for _ in range(draws)]
    gaps = []
    for part in data, *fours:
        problem = _problem(KINDS["answers"].count(part.names, part.cells[:, 1:]))
        solved = (method.solve(problem, Options()) for method in (majority, agreement))
        gaps.append([part.gap(solution.error) for solution in solved])
    return np.array([gaps[0], np.mean(gaps[1:], axis=0)])


def independent_noise(draws: int) -> str:
    noise, rng, gaps = np.array([1, 1.5, 2, 3]), np.random.default_rng(0), []
    for _ in range(draws):
        values = rng.normal(1e9, 100, (5000, 1)) + rng.normal(0, noise, (5000, len(noise)))
        found = streamacc.estimate(values, kind="values").classifiers.values()
        gaps.append(100 * abs([each.unshared_rmse for each in found] / noise - 1))
    return f"{np.mean(gaps):.1f}% on average, and {np.max(gaps):.1f}% at worst"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=20)
    draws = parser.parse_args().draws
    print("With independent noise, unshared_rmse is off by", independent_noise(draws))
    if (folder := data_folder()) is None:
        raise SystemExit(NO_DATA)
    labelled = "Reference's own | `calibrated` | Random labels | Audit, file / stream | Holds, %"
    print(f"\n| Answers | Vote, `auto` | The same of four | {labelled} |")
    ratios = []
    for path in sorted(folder.glob("answers/*.csv")):
        gaps = against_the_vote(data := Labelled.read(path, "answers"), 3 * draws)
        ratios.append(gaps[:, 1] / gaps[:, 0])
        row = [f"{vote:.2f}, {auto:.2f}" for vote, auto in gaps]
        print("", path.stem, *row, with_reference(data, 1), Audits(data).scores(draws), sep=" | ")
    print("Ratio to the vote:", *(f"{geometric_mean(each):.2f}" for each in np.transpose(ratios)))
    print(f"\n| Values | `unshared_rmse` | {labelled} |")
    for path in sorted(folder.glob("values/*.csv")):
        data = Labelled.read(path, "values")
        row = f"{data.estimated():.0f}", with_reference(data, 10), Audits(data).scores(draws)
        print("", path.stem, *row, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
