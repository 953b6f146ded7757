"""Reads a CSV or TSV file: finds its delimiter and its header, and holds its rows to our rules.

Arrow splits the cells. What is ours: every row keeps its line, a quote that is left open is an
error and not a long cell, and a row of the wrong length is made right, skipped or refused.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from streamacc._config.spelling import as_number
from streamacc._errors import InputError
from streamacc._files.arrow_columns import Array, as_numpy
from streamacc._files.rows import ID, INDEX
from streamacc._files.text import Text
from streamacc._summaries.cells import Bools, Ints

_DELIMITERS = "\t;|,"  # the comma is last, so that decimal commas lose a tie
_SAMPLE_CHARACTERS = 2**16
_SAMPLE_ROWS = 100
_HABIT = 0.9  # the share of rows that must have one length for it to be the writer's habit

_Sample = dict[int, list[str]]  # the first rows that hold anything, by their last line

_CHARACTERS = 2**21
_SPACES = " \t\xa0"
_OPENED = r'"(?:[^"]++|"")*+'
_QUOTED = _OPENED + '"'


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]  # "" for a column that has none
    line: int
    usual: int  # how many cells the rows have, which is fewer where a tool leaves the last ones out


def read_header(text: Text) -> Header:
    """Leaves `text` at the line below the header."""
    head = text.peek(_SAMPLE_CHARACTERS)
    if not head.strip():
        raise InputError(f"{text.name} is empty")
    samples = {delimiter: _sample(head, delimiter) for delimiter in _DELIMITERS}
    lines = min((max(rows) for rows in samples.values() if rows), default=0)
    delimiter = max(samples, key=lambda delimiter: _evenness(samples[delimiter], lines))
    if _is_one_column(samples[delimiter]):
        delimiter, rows = ";", samples[";"]  # so that 0,93 stays one cell
        line = next((line for line, row in rows.items() if not row[0].startswith("#")), None)
    else:
        rows = samples[delimiter]
        width, _ = _usual_width(rows)
        used = len({column for row in rows.values() for column, cell in enumerate(row) if cell})
        line = next((line for line, row in rows.items() if not _is_title(row, width, used)), None)
    if line is None:
        raise InputError(
            f"{text.name}: found no line that names the columns, with commas, semicolons or tabs "
            "between them"
        )
    names = [" ".join(name.split()) for name in rows[line]]
    names[0] = names[0].removeprefix("# ")  # as numpy writes a header
    below = [row for at, row in rows.items() if at > line and row != rows[line]]
    header = Header(delimiter, *_fitted(names, line, below))
    _check(header, below, text)
    text.skip(line)
    return header


def _sample(head: str, delimiter: str) -> _Sample:
    reader = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True)
    rows = {}
    with suppress(csv.Error):  # reading the rows in earnest will name the line
        for row in islice((row for row in reader if "".join(row).strip()), _SAMPLE_ROWS):
            rows[reader.line_num] = [cell.strip() for cell in row]
    return rows


def _usual_width(rows: _Sample) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(row) for row in rows.values() if len(row) > 1)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _evenness(rows: _Sample, lines: int) -> float:
    """How many of the first lines are in rows of the usual width.

    Rows would not do, since a wrong delimiter makes many of a text that has line breaks.
    A header of another width above them breaks a tie.
    """
    width, count = _usual_width(rows)
    widths = [len(row) for row in rows.values()]
    spans = np.diff(np.minimum([0, *rows], lines))
    first = widths.index(width) if count else 0
    return int(spans[np.equal(widths, width)].sum()) + 0.5 * (
        first > 0 and widths[first - 1] >= max(2, width - 1)
    )


def _is_one_column(rows: _Sample) -> bool:
    """A name, and then single values, which decimal commas may seem to split."""
    lines = [row for row in rows.values() if not row[0].startswith("#")]
    single = (len(row) == 1 or (len(row) == 2 and row[0] == "0") for row in lines[1:])
    return len(lines) > 1 and len(lines[0]) == 1 and all(single)


def _is_title(row: list[str], width: int, used: int) -> bool:
    """Whether a row above the header is a title or a note, such as `Exported,2026-01-05`."""
    filled = sum(map(bool, row))
    if filled < 2 and not (len(row) == width == 2 and row[0] == INDEX):
        return True
    if row[0].startswith("#"):
        return len(row) != width or filled < used
    return filled == 2 and bool(row[0]) and used > 2


def _fitted(names: list[str], line: int, below: list[list[str]]) -> tuple[list[str], int, int]:
    """The names, their line and the usual width, where a tool's habit sets the two apart."""
    widths = [len(row) for row in below if not row[0].startswith("#")]
    usual = min(widths, default=len(names))
    if usual == len(names) or widths.count(usual) < _HABIT * len(widths):
        return names, line, len(names)
    if usual < len(names):  # as Mechanical Turk writes
        return names, line, usual
    if not any(any(row[len(names) :]) for row in below):  # a delimiter ends each row
        return names + [""] * (usual - len(names)), line, len(names)
    keys = 2 if names[0].casefold() == ID else 1
    distinct = (len({"".join(row[at : at + 1]) for row in below}) for at in range(keys))
    if usual == len(names) + 1 and min(distinct) == len(below) > 1:  # R's row names
        return [INDEX, *names], line, usual
    return names, line, len(names)


def _check(header: Header, below: list[list[str]], text: Text) -> None:
    names = [name for name in header.names if name]
    numbered = names == [str(number) for number in range(len(names))]
    figures = all(as_number(name.replace(",", ".")) is not None for name in names)
    recurring = [
        name
        for at, name in enumerate(header.names)
        if name and any(row[at : at + 1] == [name] for row in below)
    ]
    if not numbered and (figures or 2 * len(recurring) > len(names)):
        problem = "these are outputs; a line above them must name every column"
        raise text.error(header.line, problem)
    for name, count in Counter(names).items():
        if count > 1:
            problem = f'{count} columns are named "{name}"; the header must name each differently'
            raise text.error(header.line, problem)


@dataclass(frozen=True)
class CsvRows:
    lines: Ints
    numbers: Ints  # each row's number among the rows, from 0
    columns: list[Array]  # of trimmed text


class CsvReader:
    """Leaves out blank lines, comments, and the header where it comes again.

    A row needs `least` cells. One whose cells are all empty is left out unless `keep_empty`.
    """

    def __init__(self, text: Text, header: Header, least: int, keep_empty: bool = False) -> None:
        self._text = text
        self._header = header
        self._least = least
        self._keep_empty = keep_empty
        self._delimiter = header.delimiter
        self._width = len(header.names)
        within, edge = f"[^{self._delimiter}\n]", f"(?=[{self._delimiter}\n])"
        self._padded = re.compile(f'(?<!{within}) *({_OPENED}"?) *(?!{within})')
        self._sound = re.compile(f'(?:[^"]++|(?<={within})"|{_QUOTED}{edge})*+')

    def __iter__(self) -> Iterator[CsvRows]:
        count = 0
        for first, chunk in self._chunks():
            lines, columns, is_row = self._parsed(chunk, first)
            if any(space in chunk for space in _SPACES if space != self._delimiter):
                columns = list(map(pc.utf8_trim_whitespace, columns))
            if all(name in chunk for name in self._header.names):
                is_row &= ~self._is_header(columns)
            # A row of empty cells keeps its number: it may be an example that nobody answered.
            numbers = count + is_row.cumsum() - 1
            count += int(is_row.sum())
            if not self._keep_empty:
                is_row &= _holds_text(columns)
            if not is_row.all():
                columns = [column.filter(is_row) for column in columns]
                lines, numbers = lines[is_row], numbers[is_row]
            if len(lines):
                yield CsvRows(lines, numbers, columns)

    def _chunks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole rows, each with its first line. A quoted cell may span lines."""
        first, chunk = self._text.line, ""
        while more := self._text.read(_CHARACTERS):
            chunk += more
            if '"' in chunk and (' "' in chunk or '" ' in chunk):
                chunk = self._padded.sub(r"\1", chunk)
            end = self._sound_until(chunk, len(chunk))
            if end == len(chunk):
                yield first, chunk
                first, chunk = self._text.line, ""
            elif re.match(_QUOTED, chunk[end:]) or len(chunk) - end > self._text.longest_line:
                break
            elif cut := self._row_start(chunk, end):
                yield first, chunk[:cut]
                first, chunk = first + chunk.count("\n", 0, cut), chunk[cut:]
        if chunk:
            line = first + chunk.count("\n", 0, self._sound_until(chunk, len(chunk)))
            problem = "a quoted cell does not end as it should; double the quotes in it"
            raise self._text.error(line, problem)

    def _sound_until(self, chunk: str, end: int) -> int:
        """Where the first quoted cell opens that is not well closed before `end`; else `end`."""
        sound = self._sound.match(chunk, 0, end) if '"' in chunk else None
        return sound.end() if sound else end

    def _row_start(self, chunk: str, place: int) -> int:
        """The start of the row in which the quote at `place` opens a cell."""
        while True:
            start = chunk.rfind("\n", 0, place) + 1
            place = self._sound_until(chunk, start)
            if place == start:
                return start

    def _parsed(self, chunk: str, first: int) -> tuple[Ints, list[Array], Bools]:
        """Each row's line, the columns, and which rows are neither blank lines nor comments."""
        uneven: list[Any] = []
        table = self._table(chunk, uneven)
        is_row = np.ones(len(table) + len(uneven), np.bool_)
        places = np.array([row.number - 1 for row in uneven], np.int64)
        evened = list(map(self._evened, uneven))
        if uneven:
            is_row[places] = False
            order = np.argsort(np.concatenate([np.flatnonzero(is_row), places]))
            mended = self._table("".join(f"{row or ''}\n" for row in evened), [])
            table = pa.concat_tables([table, mended]).take(order)
            is_row[places] = list(map(bool, evened))
        columns = [column.combine_chunks() for column in table.columns]
        lines = np.arange(len(table))
        if '"' in chunk and chunk.count("\n") > len(table):
            breaks = sum(as_numpy(pc.count_substring(column, "\n")) for column in columns)
            lines += np.cumsum(breaks) - breaks
        if None in evened:
            wrong = evened.index(None)
            raise self._text.error(first + lines[places[wrong]], self._misfit(uneven[wrong]))
        # In a file of one column, a blank line is how a row with no output is written.
        if self._width > 1 and not _holds_text(columns).all():
            is_row &= np.array(list(map(bool, chunk.split("\n"))))[lines]
        return first + lines, columns, is_row

    def _table(self, chunk: str, uneven: list[Any]) -> Any:
        def set_aside(row: Any) -> str:
            uneven.append(row)
            return "skip"

        names, utf8 = list(map(str, range(self._width))), chunk.encode()
        all_text = dict.fromkeys(names, pa.string())
        return arrow_csv.read_csv(
            pa.BufferReader(utf8),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(utf8) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=all_text),
        )

    def _evened(self, row: Any) -> str | None:
        """A row of the wrong length made right; empty if it is no row, and None if it is wrong."""
        text, excess = row.text, row.actual_columns - self._width
        comment = text.lstrip(' "').startswith(("#", "```") if row.actual_columns == 1 else "# ")
        if comment or not text.strip(self._delimiter + _SPACES):  # "#17" is an id
            return ""
        if excess < 0:
            return text + self._delimiter * -excess if row.actual_columns >= self._least else None
        empty_cells = f'(?:[{self._delimiter}] *(?:"")?){{{excess}}}\\Z'
        shorter, cuts = re.subn(empty_cells, "", text)
        return shorter if cuts else None

    def _misfit(self, row: Any) -> str:
        cause = (
            f'a cell that holds "{self._delimiter}" needs quotes'
            if row.actual_columns > self._width
            else "leave an empty cell where there is no output"
        )
        return f"the header has {self._width} cells, and this row {row.actual_columns}; {cause}"

    def _is_header(self, columns: list[Array]) -> Bools:
        same = np.ones(len(columns[0]), np.bool_)
        for name, column in reversed(list(zip(self._header.names, columns, strict=True))):
            same &= _lengths(column) >= len(name)
            if not same.any():
                break
            equal = pc.match_substring_regex(column, f"^\\Q{name}\\E$")
            same &= as_numpy(equal.cast(pa.uint8())).view(np.bool_)
        return same


def _holds_text(columns: list[Array]) -> Bools:
    filled = np.zeros(len(columns[0]), np.bool_)
    for column in columns:
        filled |= _lengths(column) > 0
        if filled.all():
            break
    return filled


def _lengths(column: Array) -> Ints:
    return as_numpy(pc.binary_length(column))
