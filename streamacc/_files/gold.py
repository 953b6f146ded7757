"""The true labels that `--gold` or the library's `gold` gives, and the estimates with them."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from streamacc._config.config import Config
from streamacc._dataset.assess import Estimated, estimated, is_complete
from streamacc._dataset.audit import LocatedExample, locate
from streamacc._dataset.by_example import Combiner
from streamacc._dataset.dataset import Dataset
from streamacc._dataset.late import LateLabel, feeds_of
from streamacc._dataset.survey import WrittenLabels
from streamacc._dataset.totals import DatasetTotals
from streamacc._dataset.vetting import vetted_sheet
from streamacc._errors import InputError
from streamacc._files.sheets import OWN_COLUMNS, Sheet
from streamacc._kinds import KINDS
from streamacc._labels.audit.sheet import SheetRows
from streamacc._records.batch import TRUTH
from streamacc._summaries.cells import Floats
from streamacc._wire.monitors import SKIPPED, UNANSWERED

_LEAST_REPRESENTED = 0.7

Sheets: TypeAlias = Mapping[str | None, Sheet]

log = logging.getLogger(__name__)


class _Row(NamedTuple):
    sheet: Sheet
    line: int
    probability: float  # 0 if it has none
    label: int  # or UNANSWERED, or SKIPPED


class Gold:
    """`rows` has each domain's examples that are on the sheets, and `labels` theirs by id.

    In a domain that has `truth`, the labels that no audit asked for are `late` ones.
    """

    def __init__(self, sheets: Sheets, dataset: Dataset) -> None:
        """The sheet under None says itself which domains it is of. There may be no sheet."""
        self.dataset = dataset
        self._read: dict[str, dict[str, _Row]] = {}
        self._readers: dict[str, tuple[Callable[[str], int | None], str]] = {}
        self._came: dict[str, list[LateLabel]] = defaultdict(list)
        for domain, sheet in sheets.items():
            lines = defaultdict(list)
            for line in sheet.rows:
                lines[self._domain_of(sheet, line, domain)].append(line)
            for name, own in lines.items():
                self._take(sheet, name, sheet.labels(own, dataset.config.domain(name)))
            self._warn_of_context(sheet)
        self.labels = {
            domain: {
                k: row.label for k, row in self._read.get(domain, {}).items() if row.label >= 0
            }
            for domain in dataset.tables
        }
        self.late = {
            domain: feeds_of(dataset, domain, came, list(self.labels[domain]))
            for domain, came in self._came.items()
        }
        for domain, came in self._came.items():
            self.labels[domain] |= {c.id: c.label for c in sorted(came, key=lambda c: c.time or 0)}
        if sheets and not any(self.labels.values()):
            name = next(iter(sheets.values())).name
            raise InputError(f"{name} has no labels; fill in some of its label column")
        located = locate(dataset, self._read) if sheets else {}
        self.rows = {domain: self._rows(domain, found) for domain, found in located.items()}

    def estimated(self, totals: DatasetTotals) -> Iterator[tuple[str, Estimated]]:
        """Each domain as it is done: of the whole dataset, or of one of its periods."""
        counts = totals.windows(), totals.linked, totals.config
        return estimated(*counts, self.rows, self.late, clock(), totals.period, totals.labelled)

    def combiners(self, found: Mapping[str, Estimated]) -> dict[str, Combiner]:
        """For the domains that have an estimate."""
        return {
            domain: Combiner(self.dataset, domain, each.solution, self.labels[domain])
            for domain, each in found.items()
            if each.solution
        }

    def _rows(self, domain: str, located: Mapping[str, LocatedExample]) -> SheetRows:
        read, settings = self._read[domain], self.dataset.config.domain(domain)
        for key in (key for key in read if key not in located):
            problem = (
                f'"{domain}" has no example with the id "{key}"; use the file that the sheet '
                "was made from, and see that a spreadsheet has not rewritten the id"
            )
            raise read[key].sheet.error(read[key].line, problem)
        kind, table = KINDS[settings.kind], self.dataset.tables[domain]
        cells, times, tags = zip(*map(located.__getitem__, read), strict=True)
        rows = SheetRows.of(
            kind,
            (table.classifiers, np.array(cells, kind.cell)),
            [row.label for row in read.values()],
            np.array([row.probability for row in read.values()]),
            dict(zip(settings.segments, np.array(tags, np.uint32).T, strict=True)),
            np.array(times),
        )
        if rows.labels and not is_complete(rows, table):
            self._check_sample(domain, rows.probability)
            return vetted_sheet(self.dataset, domain, rows)
        return rows

    def _check_sample(self, domain: str, chances: Floats) -> None:
        examples = self.dataset.tables[domain].examples
        if not self.dataset.config.domain(domain).audit.random_labels:
            for row in (row for row in self._read[domain].values() if not row.probability):
                problem = (
                    f"{len(self.labels[domain]):,} of {examples:,} examples have a label, but "
                    "there is no probability, and labels that `audit` did not ask for may be a "
                    "biased sample; if they are random, set "
                    "`defaults: {audit: {random_labels: true}}`, and if they are reviews or "
                    "reports, describe them under `truth`"
                )
                raise row.sheet.error(row.line, problem)
        truth = self.dataset.config.domain(domain).truth
        if truth and truth.reported == "never":
            return  # its audit leaves out what was flagged
        if chances.all() and (share := (1 / chances).sum() / examples) < _LEAST_REPRESENTED:
            log.warning(
                "the sheet stands for only %s of %s, which biases the audit; "
                "keep the rows that have no label, and use the file that it was made from",
                f"{share:.0%}",
                domain,
            )

    def _warn_of_context(self, sheet: Sheet) -> None:
        """A sheet shows no outputs, so such a column was `--context` when the sheet was made."""
        tables = self.dataset.tables.values()
        classifiers = {name for table in tables for name in table.classifiers}
        for name in sorted(classifiers.intersection(sheet.columns) - set(OWN_COLUMNS)):
            problem = f'"{name}" is a column of the sheet, but counts as a classifier here'
            log.warning('%s; if it is not one, pass --context "%s"', problem, name)

    def _domain_of(self, sheet: Sheet, line: int, domain: str | None) -> str:
        tables, named = self.dataset.tables, sheet.cell(line, "domain")
        domain = domain or named or (next(iter(tables)) if len(tables) == 1 else "")
        if domain not in tables:
            listing = ", ".join(list(tables)[:20])
            problem = (
                f"the domain {domain!r} is not among the input's: {listing}; a file with no domain "
                "column gives its name to the domain, so keep that name or edit the sheet's column"
            )
            raise sheet.error(line, problem)
        return domain

    def _take(self, sheet: Sheet, domain: str, labels: Mapping[int, str]) -> None:
        """If every example has a label, it does not matter how they came."""
        late = self.dataset.config.domain(domain).truth is not None
        if late:
            labelled = {sheet.key(line) for line, written in labels.items() if written}
            late = len(labelled) < self.dataset.tables[domain].examples
        for line, written in labels.items():
            key, label = self._labelled(sheet, line, domain, written)
            if not late or sheet.probability(line):
                self._add(sheet, line, domain, key, label)
            elif label >= 0:
                self._came[domain].append(LateLabel(key, label, sheet.time(line)))

    def _labelled(self, sheet: Sheet, line: int, domain: str, written: str) -> tuple[str, int]:
        if domain not in self._readers:
            settings = self.dataset.config.domain(domain)
            reader = KINDS[settings.kind].reader(settings, TRUTH)
            self._readers[domain] = cache(reader.label), reader.expected + reader.advice
        (label_of, expected), (_, key) = self._readers[domain], sheet.key(line)
        if (label := label_of(written)) is None:
            problem = f"the label {written!r} is not {expected}"
            raise sheet.error(line, f"{problem}; leave it empty if there is no answer")
        if label < 0:
            label = SKIPPED if sheet.skipped(line) else UNANSWERED
        if not key:
            raise sheet.error(line, "the id is empty")
        return key, label

    def _add(self, sheet: Sheet, line: int, domain: str, key: str, label: int) -> None:
        read = self._read.setdefault(domain, {})
        earlier = read.get(key)
        if earlier is None or earlier.label == UNANSWERED or earlier.label < 0 <= label:
            read[key] = _Row(sheet, line, sheet.probability(line), label)
        elif label >= 0 and label != earlier.label:
            problem = f'{sheet.unit} {earlier.line} gives "{key}" another label; keep one'
            raise sheet.error(line, problem)


def written_labels(sheets: Sheets, config: Config) -> WrittenLabels:
    """Those of ordered domains, among whose classes are ratings that only people give."""
    found = defaultdict[str, set[str]](set)
    for domain, sheet in sheets.items():
        for named, lines in sheet.lines_by_domain().items():
            name = domain or named
            if (settings := config.domain(name)).ordered:
                found[name].update(sheet.labels(lines, settings).values())
    return found


def clock() -> tuple[datetime, Callable[[], float]]:
    return datetime.now(UTC), time.perf_counter
