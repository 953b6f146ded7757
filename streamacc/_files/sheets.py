"""The tables that people open: the audit's sheet, which we read back; mistakes; combined labels."""

import calendar
import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from streamacc._config.config import Config
from streamacc._config.convert import convert
from streamacc._config.domain import DomainSettings
from streamacc._config.spelling import NO, YES, as_number, plain_figure, spelling
from streamacc._dataset.audit import ShownExample
from streamacc._dataset.by_example import Combiner, Mistake
from streamacc._dataset.dataset import Dataset
from streamacc._errors import ConfigError, InputError
from streamacc._files.arrays import columns_of
from streamacc._files.examples import read_cells
from streamacc._files.rows import AS_WRITTEN, TIMESTAMP, TRUTH_COLUMN, ReadOptions, keys_of
from streamacc._files.text import name_of
from streamacc._files.times import seconds_of
from streamacc._kinds import KINDS
from streamacc._kinds.classes.ratings import PeoplesRatings
from streamacc._records.batch import id_key
from streamacc._records.rejection import Rejection

SHEET_COLUMNS = ("domain", "id", "probability", "label")
SKIPPED_COLUMN = "skipped"
SETTINGS_COLUMN = "label_settings"  # a stored format: these keys of the config, as a JSON object
_SETTINGS = "kind", "classes", "positive", "aliases", "abstain"
_SETTINGS_OF_RATINGS = "range", "thresholds", "threshold"
OWN_COLUMNS = (*SHEET_COLUMNS, SKIPPED_COLUMN, SETTINGS_COLUMN)  # any other is context

_MARK = "'"  # a spreadsheet leaves a cell alone if it starts with this
_FORMULA = re.compile(r"[=@'\t\r]|[+-](?![0-9.]+$)")
_SHORT_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")  # longer ones are saved as 1.23457E+11
_WORD = re.compile(r"[^\W\d_]+")
_DATE_WORDS = {m.lower() for m in (*calendar.month_name, *calendar.month_abbr, "sept")}
_NUMBER_WORDS = {"e", "a", "p", "am", "pm", "t", "z"}  # as in 1e5, 3 pm and 2026-01-05T10:00Z


class Sheet:
    """Its cells as they are written, so that saving it again changes only the answers."""

    def __init__(
        self,
        name: str,
        rows: dict[int, dict[str, str]],
        options: ReadOptions,
        unit: str,
        delimiter: str | None = None,
    ) -> None:
        roles = {**options.columns, "label": options.truth or TRUTH_COLUMN}
        self.name, self.unit, self.rows, self.delimiter = name, unit, rows, delimiter
        names = {name.casefold(): name for name in self.columns}
        self._names = {
            role: names[n.casefold()] for role, n in roles.items() if n.casefold() in names
        }
        self._names |= names
        if self.rows and not {"id", "label"} <= self._names.keys():
            problem = "a sheet needs the columns id and label, as `audit` writes"
            if unit == "line" and options.truth:  # only then does the command have these flags
                problem += "; name others with --column id=NAME and --truth NAME"
            raise self.error(next(iter(self.rows)), problem)

    @classmethod
    def read(cls, path: Path, config: Config, options: ReadOptions = AS_WRITTEN) -> "Sheet":
        rows, delimiter = read_cells(path, config, options.encoding)
        return cls(name_of(path), rows, options, "line", delimiter)

    @classmethod
    def of(cls, table: Any, options: ReadOptions) -> "Sheet":
        """A table in memory, whose ids are never marked."""
        try:
            columns = columns_of(table, {*OWN_COLUMNS, TIMESTAMP, *options.columns.values()})
        except InputError as error:
            raise InputError("gold: give a table with the columns id and label") from error
        if len(set(map(len, columns.values()))) > 1:
            raise InputError("gold: the columns differ in length; None is no label")
        texts = ([_MARK + text if text else "" for text in keys_of(c)] for c in columns.values())
        rows = (dict(zip(columns, cells, strict=True)) for cells in zip(*texts, strict=True))
        return cls("gold", dict(enumerate(rows)), options, "row")

    @property
    def columns(self) -> list[str]:
        return list({name: None for cells in self.rows.values() for name in cells})

    def cell(self, line: int, column: str) -> str:
        return unmarked(self._written(line, column))

    def labels(self, lines: Iterable[int], settings: DomainSettings) -> dict[int, str]:
        """Those of all a domain's lines, since only together do they show if they are ratings."""
        read = self.cell if KINDS[settings.kind].verbatim else self._figure
        labels = {line: read(line, "label") for line in lines}
        if (ratings := PeoplesRatings.of(settings)) is None:
            return labels
        rated = ratings.announced(ratings.tally(labels.values()), self.name)
        return {line: ratings.spelt_out(label, rated) for line, label in labels.items()}

    def lines_by_domain(self) -> dict[str, list[int]]:
        lines = defaultdict(list)
        for line in self.rows:
            lines[self.cell(line, "domain")].append(line)
        return lines

    def key(self, line: int) -> tuple[str, str]:
        return self.cell(line, "domain"), id_key(self.cell(line, "id"))

    def skipped(self, line: int) -> bool:
        written = self.cell(line, SKIPPED_COLUMN)
        if (said := spelling(written)) not in {"", *YES, *NO}:
            raise self.error(line, f'{SKIPPED_COLUMN} is "{written}"; write yes, or leave it empty')
        return said in YES

    def probability(self, line: int) -> float:
        """0 if it has none."""
        written = self._figure(line, "probability")
        probability = as_number(written.replace(",", ".")) or 0.0
        if written and not 0 < probability <= 1:
            problem = f'the probability "{written}" is not above 0 and at most 1'
            way_out = "keep the one that `audit` wrote, with all its digits"
            raise self.error(line, f"{problem}; {way_out}")
        return probability

    def time(self, line: int) -> float | None:
        """When its label came, if it says."""
        try:
            return seconds_of(written) if (written := self.cell(line, TIMESTAMP)) else None
        except Rejection as rejection:
            raise self.error(line, rejection.detail) from None

    def context(self, line: int) -> dict[str, str]:
        cells = self.rows[line].items()
        return {n: unmarked(cell) for n, cell in cells if cell and n.casefold() not in OWN_COLUMNS}

    def settings(self, config: Config) -> dict[str, DomainSettings]:
        """What each domain's labels can be. A config that names classes or a kind goes first."""
        found = {}
        for domain, lines in self.lines_by_domain().items():
            found[domain] = config.domain(domain)
            given = _label_settings(found[domain])
            line = next((line for line in lines if self.cell(line, SETTINGS_COLUMN)), None)
            if line is not None and not given.keys() & {"kind", "classes"}:
                found[domain] = self._stated_settings(line, given)
        return found

    def answer(self, line: int, label: str, skipped: bool) -> None:
        cells, column = self.rows[line], self._names.get(SKIPPED_COLUMN, SKIPPED_COLUMN)
        cells[self._names["label"]] = label and marked(label)
        if skipped or column in cells:
            cells[column] = "yes" if skipped else ""

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.unit} {line}: {problem}")

    def _written(self, line: int, column: str) -> str:
        return self.rows[line].get(self._names.get(column, column), "")

    def _figure(self, line: int, column: str) -> str:
        written = self._written(line, column)
        return unmarked(plain_figure(written, self.delimiter) if self.delimiter else written)

    def _stated_settings(self, line: int, given: dict[str, Any]) -> DomainSettings:
        try:
            stated = msgspec.json.decode(self.cell(line, SETTINGS_COLUMN), type=dict[str, Any])
            known = {key: stated.get(key) for key in (*_SETTINGS, *_SETTINGS_OF_RATINGS)}
            return convert(DomainSettings, known | given, SETTINGS_COLUMN)
        except (msgspec.DecodeError, ConfigError) as error:
            problem = f"{SETTINGS_COLUMN} is not as `audit` wrote it ({error})"
            raise self.error(line, f"{problem}; restore it, or pass --classes or --kind") from None


def probability_cell(probability: float) -> str:
    """A spreadsheet would keep only three digits of 1.23457e-05."""
    return np.format_float_positional(probability, 6, fractional=False, trim="-")


def settings_cell(settings: DomainSettings) -> str:
    """Empty if the labels are plain 0 and 1."""
    keys = _label_settings(settings)
    return json.dumps(keys, ensure_ascii=False) if keys else ""


def _label_settings(settings: DomainSettings) -> dict[str, Any]:
    keys, usual = (*_SETTINGS, *(_SETTINGS_OF_RATINGS if settings.range else ())), DomainSettings()
    return {key: value for key in keys if (value := getattr(settings, key)) != getattr(usual, key)}


def write_sheet(
    out: IO[str],
    requests: Mapping[str, Sequence[tuple[ShownExample, float]]],
    context: Sequence[str],
    config: Config,
) -> None:
    """The settings are in every row, since people sort and delete rows."""
    settings = {domain: settings_cell(config.domain(domain)) for domain in requests}
    stated = any(settings.values())
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([*SHEET_COLUMNS, *map(inert, context), *[SETTINGS_COLUMN] * stated])
    for domain, chosen in requests.items():
        for example, chance in chosen:
            cells = marked(domain), marked(example.id), probability_cell(chance), ""
            last = [settings[domain]] * stated
            writer.writerow([*cells, *_context_cells(example, context), *last])


def write_mistakes(out: IO[str], mistakes: Iterable[Mistake], context: Sequence[str]) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["domain", "id", "output", "likely", "chance_wrong", *map(inert, context)])
    for domain, example, output, likely, chance in mistakes:
        cells = map(inert, (domain, example.id, output, likely))
        writer.writerow([*cells, f"{chance:.4g}", *_context_cells(example, context)])


def write_labels(out: IO[str], dataset: Dataset, combiners: Mapping[str, Combiner]) -> None:
    """In the order of the input, with joined examples last. With no combiner, they are empty."""
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["domain", "id", "label", "confidence"])
    for block in dataset.blocks():
        rows: list[tuple[Any, ...]] = []
        for examples in block:
            labels = confidences = [""] * len(examples.cells)
            if combiner := combiners.get(examples.domain):
                names = list(map(inert, dataset.config.domain(examples.domain).class_names))
                numbers, confidence = combiner(examples)
                labels = [names[number] for number in numbers.tolist()]
                confidences = confidence.round(6).tolist()
            domains, ids = [inert(examples.domain)] * len(labels), map(inert, examples.keys)
            rows += zip(examples.order, domains, ids, labels, confidences, strict=True)
        writer.writerows(row[1:] for row in sorted(rows, key=itemgetter(0)))


def marked(text: str) -> str:
    """The text, marked if a spreadsheet would take it for a formula, a number or a date."""
    if _SHORT_NUMBER.fullmatch(text):
        return text
    words = set(_WORD.findall(text.lower()))
    harmless = words - _DATE_WORDS - {"true", "false"}
    if not text[:1].isalpha():
        harmless -= _NUMBER_WORDS
    return text if harmless and text[:1].isalnum() else _MARK + text


def unmarked(cell: str) -> str:
    return cell.removeprefix(_MARK)


def _context_cells(example: ShownExample, names: Sequence[str]) -> list[str]:
    return [marked(text) if (text := example.context.get(name)) else "" for name in names]


def inert(text: str) -> str:
    """Labels are mostly read by programs, so only what would run as a formula is marked."""
    return _MARK + text if _FORMULA.match(text) else text
