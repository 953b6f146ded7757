"""Reads the rows of a CSV or TSV file with Arrow, and holds them to our rules.

Arrow splits the cells. What is ours: every row keeps its line, a quote that is left open is an
error and not a long cell, and a row of the wrong length is made right, skipped or refused.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from streamacc._files.arrow_columns import Array, as_numpy
from streamacc._files.header import Header
from streamacc._files.text import Text
from streamacc._summaries.cells import Bools, Ints

_CHARACTERS = 2**21
_SPACES = " \t\xa0"
_OPENED = r'"(?:[^"]++|"")*+'
_QUOTED = _OPENED + '"'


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
        return csv.read_csv(
            pa.BufferReader(utf8),
            csv.ReadOptions(use_threads=False, block_size=len(utf8) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self._delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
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
            equal = pc.match_substring_regex(column, f"^\ufeff?\\Q{name}\\E$")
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
