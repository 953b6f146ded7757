"""Reads a table of outputs: wide, with a column for each classifier, or long, with a row."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np

from streamacc._config.config import Config
from streamacc._examples.batch import DOMAIN, ID, TIMESTAMP, Batch, Block, Column
from streamacc._files.header import Header, read_header
from streamacc._files.numbers import parsed_scores
from streamacc._files.rows import RowReader, Rows
from streamacc._files.text import Text
from streamacc._summaries.cells import Ints

_CLASSIFIER, _OUTPUT = "classifier", "output"
_ROWS_A_BATCH = 250  # fewer, and each batch's fixed cost begins to show
_MOST_CHARACTERS = 2**21


@dataclass(frozen=True)
class _Roles:
    """What each column holds, by its position."""

    id: int | None
    domain: int | None
    truth: int | None
    classifier: int | None  # only in a long table
    outputs: dict[str, int]
    unnamed: list[int]


def table_blocks(
    text: Text, config: Config, ignore: Collection[str], truth: str | None
) -> Iterator[Block]:
    header = read_header(text)
    roles = _roles(text, header, ignore, truth)
    # Under some settings a cell's very text matters: 1.1 and 1.10 may be two classes.
    scores = all(
        settings.known_positive is not None
        and not settings.has_numerals
        and not (settings.abstain and settings.missing)
        for settings in config.all_domain_settings
    )
    parse: Callable[[list[str]], Column] = parsed_scores if scores else list
    reader = RowReader(text, header)
    for rows in reader:
        _check_unnamed(text, rows, roles)
        outputs = {n: parse(rows.values(at, header.delimiter)) for n, at in roles.outputs.items()}
        known = None if roles.truth is None else rows.values(roles.truth, header.delimiter)
        ids = rows.numbers if roles.id is None else rows.columns[roles.id]
        block = _split(Batch(text.name, rows.lines, text.stem, ids, outputs, known), rows, roles)
        if len(rows.lines) < _ROWS_A_BATCH * len(block):
            reader.characters = min(2 * reader.characters, _MOST_CHARACTERS)
        yield [b for b in block if not (b.partial and next(iter(b.outputs)) in ignore)]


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


def _split(whole: Batch, rows: Rows, roles: _Roles) -> list[Batch]:
    """A batch for each domain, and in a long table for each of its classifiers."""
    if roles.domain is None and roles.classifier is None:
        return [whole]
    domains, domain_of = _numbered(rows, roles.domain, whole.domain)
    classifiers, classifier_of = _numbered(rows, roles.classifier, "")
    keys = domain_of * len(classifiers) + classifier_of
    order = np.argsort(keys, kind="stable")
    batches = []
    for chosen in np.split(order, 1 + np.flatnonzero(np.diff(keys[order]))):
        outputs = {name: _picked(column, chosen) for name, column in whole.outputs.items()}
        if partial := roles.classifier is not None:
            outputs = {classifiers[classifier_of[chosen[0]]]: outputs[_OUTPUT]}
        else:  # a column may belong to other domains only
            outputs = {name: column for name, column in outputs.items() if _holds_any(column)}
        domain = domains[domain_of[chosen[0]]]
        lines, ids = _picked(whole.lines, chosen), _picked(whole.ids, chosen)
        truth = None if whole.truth is None else _picked(whole.truth, chosen)
        batches.append(Batch(whole.file, lines, domain, ids, outputs, truth, partial))
    return batches


def _numbered(rows: Rows, column: int | None, default: str) -> tuple[list[str], Ints]:
    """A column's distinct names, and each row's number among them."""
    if column is None:
        return [default], np.zeros(len(rows.lines), np.int64)
    numbers: dict[str, int] = defaultdict(count().__next__)
    numbered = np.fromiter(map(numbers.__getitem__, rows.columns[column]), np.int64)
    return list(numbers), numbered


def _picked(column: Column, rows: Ints) -> Any:
    if isinstance(column, np.ndarray):
        return column[rows]
    if isinstance(column, range):
        return (column.start + rows).tolist()
    return itemgetter(*rows.tolist())(column) if len(rows) > 1 else (column[rows[0]],)


def _holds_any(column: Column) -> bool:
    return not np.isnan(column).all() if isinstance(column, np.ndarray) else any(column)
