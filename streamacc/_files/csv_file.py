"""Reads a CSV or TSV file of outputs."""

import logging
from collections.abc import Iterator
from functools import cache

import numpy as np

from streamacc._config.config import Config
from streamacc._config.spelling import as_number
from streamacc._files.arrow_columns import (
    Array,
    as_figures,
    as_ids,
    as_nested_scores,
    as_scores,
    as_values,
    as_written_times,
)
from streamacc._files.csv_rows import CsvReader, CsvRows, Header, read_header
from streamacc._files.rows import (
    ReadOptions,
    Roles,
    TableRows,
    batches_of,
    find_roles,
    holds_any,
)
from streamacc._files.text import Text
from streamacc._kinds import KINDS
from streamacc._records.batch import Batches, Coded, Column
from streamacc._summaries.cells import Floats

_FEWEST_SUMMED = 10  # rows, among which one may well be the sum of the others

log = logging.getLogger(__name__)


def csv_batches(text: Text, config: Config, options: ReadOptions) -> Iterator[Batches]:
    header = read_header(text)
    # Only a first column with no name is the row index.
    places = {name: at for at, name in enumerate(header.names) if name or not at}
    roles = find_roles(list(places), config, options, f"{text.name}, line {header.line}")
    read = {name: at for name, at in places.items() if name in roles.names}
    # A tool may leave the last cells out of every row, but not those that the rest depend on.
    needed = (roles.id, roles.domain, roles.classifier, *roles.outputs[:1])
    usual = max(header.usual, *(1 + read[name] for name in needed if name in read))
    if lacking := tuple(name for name in roles.outputs if read[name] >= usual):
        _warn_of_short_rows(text.name, lacking)
    settings = config.all_domain_settings
    # Under some settings a cell's very text matters: 1.1 and 1.10 may be two classes.
    scores = all(
        (domain.known_positive is not None or not KINDS[domain.kind].right_or_wrong)
        and not domain.has_numerals
        and not (domain.abstain and domain.missing)
        for domain in settings
    )
    verbatim = _has_free_answers(config)
    # A row of empty cells is an example if silence has a meaning, and nothing need tell its place.
    keep_empty = any(d.missing for d in settings) and roles.id is roles.domain is None
    least = min(usual, 1 + max(read.values()))
    sums = np.zeros(len(roles.outputs))
    for rows in CsvReader(text, header, least, keep_empty):
        if "" not in options.ignore:
            _check_unnamed(text, header, rows)
        columns = {
            n: _column(n, rows.columns[at], roles, header, scores, verbatim)
            for n, at in read.items()
        }
        if roles.outputs and len(rows.lines) and not verbatim:
            numbers = [_numbers(columns[name]) for name in roles.outputs]
            sums += [np.nansum(column) for column in numbers]
            last = np.array([column[-1] for column in numbers])
            if rows.numbers[-1] >= _FEWEST_SUMMED and _is_total(last, sums - last):
                raise text.error(rows.lines[-1], "this row is a total of those above; delete it")
        unused = [name for name in lacking if not holds_any(columns[name])]
        present = roles.without(unused)
        yield batches_of(
            TableRows(text.name, rows.lines, rows.numbers, columns), present, config, options
        )


def csv_cells(text: Text, header: Header) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with its line, as text by column name."""
    # People write notes in columns that have no name, and each must survive a save.
    names = [
        n if header.names.index(n) == at else f"column {at + 1}"
        for at, n in enumerate(header.names)
    ]
    for rows in CsvReader(text, header, header.usual):
        columns = (cells.to_pylist() for cells in rows.columns)
        for line, row in zip(rows.lines.tolist(), zip(*columns, strict=True), strict=True):
            yield line, dict(zip(names, row, strict=True))


def _has_free_answers(config: Config) -> bool:
    """They stay as written, where other cells lose a spreadsheet's `%` and decimal comma."""
    return any(KINDS[domain.kind].verbatim for domain in config.all_domain_settings)


def _column(
    name: str, cells: Array, roles: Roles, header: Header, scores: bool, verbatim: bool
) -> Column:
    if name == roles.id:
        return as_ids(cells)
    if name == roles.timestamp:
        return as_written_times(cells)
    if verbatim or (name != roles.truth and name not in roles.outputs):
        return as_values(cells)
    if name != roles.truth and (nested := as_nested_scores(cells)) is not None:
        return nested
    parsed = as_scores(cells) if scores and name != roles.truth else None
    return as_figures(cells, header.delimiter) if parsed is None else parsed


def _numbers(column: Column) -> Floats:
    """NaN stands for any other value."""
    if isinstance(column, Coded):
        return _numbers(column.distinct).take(column.codes)
    if not isinstance(column, np.ndarray):
        column = np.array([as_number(str(value)) for value in column], np.float64)
    return np.where(np.isinf(column), np.nan, column)


def _is_total(row: Floats, above: Floats) -> bool:
    """A spreadsheet's sums would pass for rare classes, or for wild values."""
    return bool((np.abs(row) > 1).any()) and np.allclose(row, above, rtol=1e-3, equal_nan=True)


def _check_unnamed(text: Text, header: Header, rows: CsvRows) -> None:
    for at, name in enumerate(header.names):
        if at and not name and holds_any(cells := as_values(rows.columns[at])):
            line = next(line for line, cell in zip(rows.lines, cells, strict=True) if cell)
            problem = f'column {at + 1} has a value but no name; name it, or pass --ignore ""'
            raise text.error(line, problem)


@cache
def _warn_of_short_rows(file: str, lacking: tuple[str, ...]) -> None:
    """Once, though a file is read several times."""
    log.warning("%s: its rows end before the columns %s", file, ", ".join(lacking))
