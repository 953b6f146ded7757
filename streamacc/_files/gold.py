"""Finds the examples of a sheet's true labels, which `--gold` or the library's `gold` gives."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamacc._dataset.audit import locate
from streamacc._dataset.dataset import Dataset
from streamacc._errors import InputError
from streamacc._files.sheets import OWN_COLUMNS, Sheet
from streamacc._kinds import KINDS
from streamacc._kinds.reader import CellReader
from streamacc._labels.audit.sheet import SheetRows
from streamacc._records.batch import TRUTH
from streamacc._summaries.cells import Floats
from streamacc._wire.monitors import SKIPPED, UNANSWERED

_LEAST_REPRESENTED = 0.7

log = logging.getLogger(__name__)


class _Row(NamedTuple):
    sheet: Sheet
    line: int
    probability: float  # 0 if it has none
    label: int  # or UNANSWERED, or SKIPPED


class Gold:
    """`rows` has each domain's examples that are on the sheets."""

    def __init__(self, sheets: Mapping[str | None, Sheet], dataset: Dataset) -> None:
        """The sheet under None says itself which domains it is of."""
        self._dataset = dataset
        self._read: dict[str, dict[str, _Row]] = {}
        self._readers: dict[str, CellReader] = {}
        for domain, sheet in sheets.items():
            for line in sheet.rows:
                self._add(sheet, line, domain)
            self._warn_of_context(sheet)
        if not any(map(self.labels, self._read)):
            name = next(iter(sheets.values())).name
            raise InputError(f"{name} has no labels; fill in some of its label column")
        located = locate(dataset, self._read)
        self.rows: dict[str, SheetRows] = {}
        for domain, read in self._read.items():
            for key in (key for key in read if key not in located[domain]):
                problem = (
                    f'"{domain}" has no example with the id "{key}"; use the file that the sheet '
                    "was made from, and see that a spreadsheet has not rewritten the id"
                )
                raise read[key].sheet.error(read[key].line, problem)
            settings, examples = (
                dataset.config.domain(domain),
                [located[domain][key] for key in read],
            )
            kind, labels = KINDS[settings.kind], [row.label for row in read.values()]
            labelled = sum(e.row >= 0 <= label for e, label in zip(examples, labels, strict=True))
            cells = np.array([example.cells for example in examples], kind.cell)
            tags = np.array([example.tags for example in examples], np.uint32).T
            self.rows[domain] = SheetRows.of(
                kind,
                (dataset.tables[domain].classifiers, cells),
                labels,
                self._probabilities(domain, labelled),
                dict(zip(settings.segments, tags, strict=True)),
                np.array([example.time for example in examples]),
            )

    def labels(self, domain: str) -> dict[str, int]:
        """By id."""
        return {key: row.label for key, row in self._read.get(domain, {}).items() if row.label >= 0}

    def _probabilities(self, domain: str, labelled: int) -> Floats:
        """Labels need none if they are random, or if every example has one."""
        rows, examples = self._read[domain].values(), self._dataset.tables[domain].examples
        chances = np.array([row.probability for row in rows])
        if labelled == examples:
            return np.ones(len(chances))
        if not self._dataset.config.domain(domain).audit.random_labels:
            for row in (row for row in rows if not row.probability):
                problem = (
                    "there is no probability, and labels that `audit` did not ask for may be a "
                    "biased sample; if they are random, set "
                    "`defaults: {audit: {random_labels: true}}`"
                )
                raise row.sheet.error(row.line, problem)
        if (
            labelled
            and chances.all()
            and (share := (1 / chances).sum() / examples) < _LEAST_REPRESENTED
        ):
            log.warning(
                "the sheet stands for only %s of %s, which biases the audit; "
                "keep the rows that have no label, and use the file that it was made from",
                f"{share:.0%}",
                domain,
            )
        return chances

    def _warn_of_context(self, sheet: Sheet) -> None:
        """A sheet shows no outputs, so such a column was `--context` when the sheet was made."""
        tables = self._dataset.tables.values()
        classifiers = {name for table in tables for name in table.classifiers}
        for name in sorted(classifiers.intersection(sheet.columns) - set(OWN_COLUMNS)):
            log.warning(
                '"%s" is a column of the sheet, but counts as a classifier here; '
                'if it is not one, pass --context "%s"',
                name,
                name,
            )

    def _add(self, sheet: Sheet, line: int, domain: str | None) -> None:
        tables, (named, key) = self._dataset.tables, sheet.key(line)
        domain = domain or named or (next(iter(tables)) if len(tables) == 1 else "")
        if domain not in tables:
            listing = ", ".join(list(tables)[:20])
            problem = (
                f"the domain {domain!r} is not among the input's: {listing}; a file with no domain "
                "column gives its name to the domain, so keep that name or edit the sheet's column"
            )
            raise sheet.error(line, problem)
        if domain not in self._readers:
            settings = self._dataset.config.domain(domain)
            self._readers[domain] = KINDS[settings.kind].reader(settings, TRUTH)
        reader, written = self._readers[domain], sheet.cell(line, "label")
        if (label := reader.label(written)) is None:
            problem = f"the label {written!r} is not {reader.expected}"
            raise sheet.error(line, f"{problem}; leave it empty if there is no answer")
        if label < 0:
            label = SKIPPED if sheet.skipped(line) else UNANSWERED
        if not key:
            raise sheet.error(line, "the id is empty")
        read = self._read.setdefault(domain, {})
        earlier = read.get(key)
        if earlier is None or earlier.label == UNANSWERED or earlier.label < 0 <= label:
            read[key] = _Row(sheet, line, sheet.probability(line), label)
        elif label >= 0 and label != earlier.label:
            raise sheet.error(
                line, f'{sheet.unit} {earlier.line} gives "{key}" another label; keep one'
            )
