"""Writes the CSV files that people open: the audit's sheet, mistakes, and combined labels."""

import calendar
import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import IO, Any

from streamacc._dataset.audit import ShownExample
from streamacc._dataset.combiner import Combiner
from streamacc._dataset.dataset import Dataset
from streamacc._dataset.mistakes import Mistake

SHEET_COLUMNS = ("domain", "id", "probability", "label")
SKIPPED_COLUMN = "skipped"
OWN_COLUMNS = (*SHEET_COLUMNS, SKIPPED_COLUMN)  # any other is context

_MARK = "'"  # a spreadsheet leaves a cell alone if it starts with this
_FORMULA = re.compile(r"[=@'\t\r]|[+-](?![0-9.]+$)")
_SHORT_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")  # longer ones are saved as 1.23457E+11
_WORD = re.compile(r"[^\W\d_]+")
_DATE_WORDS = {m.lower() for m in (*calendar.month_name, *calendar.month_abbr, "sept")}
_NUMBER_WORDS = {"e", "a", "p", "am", "pm", "t", "z"}  # as in 1e5, 3 pm and 2026-01-05T10:00Z


def write_sheet(
    out: IO[str],
    requests: Mapping[str, Sequence[tuple[ShownExample, float]]],
    context: Sequence[str],
) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow([*SHEET_COLUMNS, *map(inert, context)])
    for domain, chosen in requests.items():
        for example, chance in chosen:
            cells = marked(domain), marked(example.id), f"{chance:.6g}", ""
            writer.writerow([*cells, *_context_cells(example, context)])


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
    for block in dataset.examples():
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
