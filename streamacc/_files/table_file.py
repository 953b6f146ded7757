"""Reads a table of outputs: wide, with a column for each classifier, or long, with a row."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from streamacc._files.header import Header, read_header
from streamacc._files.rows import RowReader, Rows
from streamacc._files.text import Text
from streamacc._pipeline.offline.batch import DOMAIN, ID, TIMESTAMP, Batch, Block

_CLASSIFIER, _OUTPUT = "classifier", "output"
_MOST_CHARACTERS = 2**21
_SPREADSHEET_NUMBER = re.compile(r"([+-]?\d*[.,]?\d+(?:[eE][+-]?\d+)?)\s?(%?)")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class _Roles:
    """What each column holds, by its position."""

    id: int | None
    domain: int | None
    truth: int | None
    classifier: int | None  # only in a long table
    outputs: dict[str, int]
    unnamed: list[int]


def table_blocks(text: Text, ignore: Collection[str], truth: str | None) -> Iterator[Block]:
    header = read_header(text)
    roles = _roles(text, header, ignore, truth)
    reader = RowReader(text, header)
    for rows in reader:
        _check_unnamed(text, rows, roles)
        block = _batches(text, rows, roles, header.delimiter)
        if len(block) > 1 and len(rows.lines) < 1000 * len(block):  # each batch has a fixed cost
            reader.characters = min(2 * reader.characters, _MOST_CHARACTERS)
        yield [b for b in block if not (b.partial and next(iter(b.outputs)) in ignore)]


def spreadsheet_numbers(cells: list[str], delimiter: str) -> list[str]:
    """The cells, with 0,93 and 93% written as 0.93."""
    joined = "".join(cells)
    if "," not in joined and "%" not in joined:
        return cells
    plain = {cell: _plain_number(cell, delimiter) for cell in set(cells)}
    return list(map(plain.__getitem__, cells))


def _plain_number(cell: str, delimiter: str) -> str:
    match = _SPREADSHEET_NUMBER.fullmatch(cell)
    if not match or (delimiter != ";" and _MAYBE_THOUSANDS.fullmatch(cell)):
        return cell
    number = match[1].replace(",", ".")
    return str(Decimal(number).scaleb(-2)) if match[2] and "e" not in number.lower() else number


def _roles(text: Text, header: Header, ignore: Collection[str], truth: str | None) -> _Roles:
    left = {name: at for at, name in enumerate(header.names) if name and name not in ignore}

    def take(wanted: str) -> int | None:
        alike = (name for name in left if name.casefold() == wanted.casefold())
        found = wanted if wanted in left else next(alike, None)
        return None if found is None else left.pop(found)

    truth_at = None if truth is None else take(truth)
    if truth is not None and truth_at is None:
        listing = ", ".join(left)
        raise text.error(header.line, f'--truth "{truth}" is not one of the columns: {listing}')
    id_at, domain_at, _ = take(ID), take(DOMAIN), take(TIMESTAMP)
    classifier_at = None
    if {_CLASSIFIER, _OUTPUT} <= set(map(str.casefold, left)):
        classifier_at, output_at = take(_CLASSIFIER), take(_OUTPUT)
        left = {_OUTPUT: output_at or 0}
        if id_at is None:
            raise text.error(header.line, "a row for each output needs an id column to join them")
    if not left:
        raise text.error(header.line, "no column is left to be a classifier")
    # A first column with no name is the row index that pandas and R write.
    unnamed = [at for at, name in enumerate(header.names) if at and not name and "" not in ignore]
    return _Roles(id_at, domain_at, truth_at, classifier_at, left, unnamed)


def _check_unnamed(text: Text, rows: Rows, roles: _Roles) -> None:
    for at in roles.unnamed:
        for line, cell in zip(rows.lines, rows.columns[at], strict=True):
            if cell:
                problem = f'column {at + 1} has a value but no name; name it, or pass --ignore ""'
                raise text.error(line, problem)


def _batches(text: Text, rows: Rows, roles: _Roles, delimiter: str) -> list[Batch]:
    columns = rows.columns
    ids: Sequence[Any] = rows.numbers if roles.id is None else columns[roles.id]
    outputs = {n: spreadsheet_numbers(columns[at], delimiter) for n, at in roles.outputs.items()}
    truth = None if roles.truth is None else spreadsheet_numbers(columns[roles.truth], delimiter)

    def batch(domain: str, classifier: str | None, chosen: Sequence[int] | None) -> Batch:
        given = {name: _picked(cells, chosen) for name, cells in outputs.items()}
        if classifier is not None:
            given = {classifier: given[_OUTPUT]}
        elif roles.domain is not None:  # a column may belong to other domains only
            given = {name: cells for name, cells in given.items() if any(cells)}
        lines, known = _picked(rows.lines, chosen), truth and _picked(truth, chosen)
        partial = classifier is not None
        return Batch(text.name, lines, domain, _picked(ids, chosen), given, known, partial)

    domains = {text.stem: None} if roles.domain is None else _groups(columns[roles.domain], None)
    if roles.classifier is None:
        return [batch(domain, None, chosen) for domain, chosen in domains.items()]
    return [
        batch(domain, classifier, chosen)
        for domain, within in domains.items()
        for classifier, chosen in _groups(columns[roles.classifier], within).items()
    ]


def _groups(names: list[str], within: Sequence[int] | None) -> dict[str, Sequence[int] | None]:
    """The rows that hold each name. Here and below, None is all the rows."""
    if names[0] == names[-1] and names.count(names[0]) == len(names):
        return {names[0]: within}
    groups: dict[str, list[int]] = defaultdict(list)
    for row in range(len(names)) if within is None else within:
        groups[names[row]].append(row)
    return dict(groups)


def _picked(cells: Sequence[Any], rows: Sequence[int] | None) -> Sequence[Any]:
    return cells if rows is None else [cells[row] for row in rows]
