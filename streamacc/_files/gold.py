"""Reads an audit's sheet back, with the labels that people have filled in."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamacc._config.spelling import NO, YES, as_number, spelling
from streamacc._dataset.audit import LocatedExample, locate
from streamacc._dataset.dataset import Dataset
from streamacc._dataset.periods import CountedPeriod
from streamacc._errors import InputError
from streamacc._files.examples import read_cells
from streamacc._files.rows import AS_WRITTEN, ID, ReadOptions
from streamacc._files.sheets import OWN_COLUMNS, SKIPPED_COLUMN, unmarked
from streamacc._files.text import name_of
from streamacc._kinds import KINDS
from streamacc._kinds.reader import CellReader
from streamacc._labels.audit import sheet
from streamacc._labels.audited import Report
from streamacc._labels.champion import Contest
from streamacc._labels.evidence import SKIPPED, label_array
from streamacc._methods.contract import TrueLabels
from streamacc._records.batch import Examples
from streamacc._summaries.cells import NO_OUTPUT, Cells, Floats
from streamacc._summaries.table import aligned
from streamacc._wire.monitors import UNANSWERED

_LEAST_REPRESENTED = 0.7

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Answer:
    line: int
    probability: float  # 0 for a random label that the sheet did not ask for
    label: int  # or UNANSWERED, or SKIPPED


class Gold:
    def __init__(self, path: Path, dataset: Dataset, options: ReadOptions = AS_WRITTEN) -> None:
        self._name = name_of(path)
        self._dataset = dataset
        self._answers: dict[str, dict[str, _Answer]] = {}
        self._readers: dict[str, CellReader] = {}
        columns: set[str] = set()
        for line, cells in read_cells(path, dataset.config, options.encoding):
            columns.update(cells)
            named = {role: cells[name] for role, name in options.columns.items() if name in cells}
            self._add(line, named | {name.casefold(): cell for name, cell in cells.items()})
        if not any(a.label >= 0 for answers in self._answers.values() for a in answers.values()):
            raise InputError(f"{self._name} has no labels; fill in some of its label column")
        self._rows = locate(dataset, self._answers)
        for domain, answers in self._answers.items():
            for key in (key for key in answers if key not in self._rows[domain]):
                problem = (
                    f'"{domain}" has no example with the id "{key}"; use the file that the sheet '
                    "was made from, and see that a spreadsheet has not rewritten the id"
                )
                raise self._error(answers[key].line, problem)
            self._warn_if_partial(domain)
        self._warn_of_context(columns)

    def true_labels(self, domain: str, before: float) -> TrueLabels | None:
        """Those of the examples before a time."""
        known = [(a, e) for a, e in self._between(domain, -math.inf, before) if a.label >= 0]
        if not known:
            return None
        kind = self._dataset.config.domain(domain).kind
        return TrueLabels(
            self._dataset.tables[domain].classifiers,
            np.array([example.cells for _, example in known], KINDS[kind].cell),
            label_array([answer.label for answer, _ in known], kind),
            np.array([answer.probability for answer, _ in known]),
            np.array([example.time for _, example in known]),
        )

    def report(self, domain: str, period: CountedPeriod, posterior: Floats | None) -> Report | None:
        asked = self._between(domain, period.start, period.end)
        if not any(answer.label >= 0 and example.row >= 0 for answer, example in asked):
            return None
        table, settings = period.totals.tables[domain], self._dataset.config.domain(domain)
        classes, names = len(settings.class_names), self._dataset.tables[domain].classifiers
        cells: Cells = np.array([example.cells for _, example in asked], KINDS[settings.kind].cell)
        rows = period.totals.rows(Examples(domain, names, cells, ()))
        chances = np.array([answer.probability for answer, _ in asked])
        answered = rows, chances, [answer.label for answer, _ in asked]
        contest = Contest.of(settings, table, watched=False)
        outputs = None if classes else aligned(names, cells, table.classifiers, NO_OUTPUT)
        return sheet.report(
            table, posterior, *answered, settings.audit, classes, contest, settings.kind, outputs
        )

    def _between(
        self, domain: str, start: float, end: float
    ) -> list[tuple[_Answer, LocatedExample]]:
        answers = self._answers.get(domain, {}).items()
        pairs = ((answer, self._rows[domain][key]) for key, answer in answers)
        return [(answer, example) for answer, example in pairs if start <= example.time < end]

    def _warn_of_context(self, columns: set[str]) -> None:
        """A sheet shows no outputs, so such a column was `--context` when the sheet was made."""
        classifiers = {
            name for table in self._dataset.tables.values() for name in table.classifiers
        }
        for name in sorted(classifiers & columns - set(OWN_COLUMNS)):
            log.warning(
                '"%s" is a column of the sheet, but counts as a classifier here; '
                'if it is not one, pass --context "%s"',
                name,
                name,
            )

    def _warn_if_partial(self, domain: str) -> None:
        answers = self._answers[domain].values()
        chances = np.array([answer.probability for answer in answers])
        if not (chances.all() and any(answer.label >= 0 for answer in answers)):
            return
        share = (1 / chances).sum() / max(1, self._dataset.tables[domain].examples)
        if share < _LEAST_REPRESENTED:
            log.warning(
                "the sheet stands for only %s of %s, which biases the audit; "
                "keep the rows that have no label, and use the file that it was made from",
                f"{share:.0%}",
                domain,
            )

    def _add(self, line: int, cells: dict[str, str]) -> None:
        if not {ID, "label"} <= cells.keys():
            raise self._error(line, "a sheet needs the columns id and label, as `audit` writes")
        tables = self._dataset.tables
        domain = unmarked(cells.get("domain", next(iter(tables)) if len(tables) == 1 else ""))
        if domain not in tables:
            listing = ", ".join(list(tables)[:20])
            problem = (
                f"the domain {domain!r} is not among the input's: {listing}; a file with no domain "
                "column gives its name to the domain, so keep that name or edit the sheet's column"
            )
            raise self._error(line, problem)
        settings = self._dataset.config.domain(domain)
        if domain not in self._readers:
            self._readers[domain] = KINDS[settings.kind].reader(settings, "")
        if (label := self._readers[domain].label(unmarked(cells["label"]))) is None:
            listing = ", ".join(settings.class_names)
            wanted = f"one of the classes: {listing}" if listing else self._readers[domain].expected
            problem = f"the label {cells['label']!r} is not {wanted}"
            raise self._error(line, f"{problem}; leave it empty if there is no answer")
        if label < 0:
            label = SKIPPED if self._skipped(line, cells) else UNANSWERED
        probability = self._probability(line, cells, settings.audit.random_labels)
        key = unmarked(cells["id"])
        if not key:
            raise self._error(line, "the id is empty")
        answers = self._answers.setdefault(domain, {})
        earlier = answers.get(key)
        if earlier is None or earlier.label == UNANSWERED or earlier.label < 0 <= label:
            answers[key] = _Answer(line, probability, label)
        elif label >= 0 and label != earlier.label:
            raise self._error(line, f'line {earlier.line} gives "{key}" another label; keep one')

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._name}, line {line}: {problem}")

    def _skipped(self, line: int, cells: dict[str, str]) -> bool:
        written = cells.get(SKIPPED_COLUMN, "")
        if (said := spelling(written)) not in {"", *YES, *NO}:
            raise self._error(
                line, f'{SKIPPED_COLUMN} is "{written}"; write yes, or leave it empty'
            )
        return said in YES

    def _probability(self, line: int, cells: dict[str, str], random_labels: bool) -> float:
        if not (written := cells.get("probability")):
            if random_labels:
                return 0.0
            problem = (
                "there is no probability, and labels that `audit` did not ask for may be a biased "
                "sample; if they are random, set `defaults: {audit: {random_labels: true}}`"
            )
            raise self._error(line, problem)
        if not 0 < (probability := as_number(written) or 0.0) <= 1:
            problem = f'the probability "{written}" is not above 0 and at most 1'
            raise self._error(
                line, f"{problem}; keep the one that `audit` wrote, with all its digits"
            )
        return probability
