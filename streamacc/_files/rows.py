"""Reads the rows of a CSV or TSV file some thousands at a time, as columns of trimmed text."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, compress
from operator import iadd

from streamacc._files.header import Header
from streamacc._files.numbers import plain_numbers
from streamacc._files.text import Text

_GLANCE = 2**13
_SPACES = " \t\xa0"


@dataclass(frozen=True)
class Rows:
    lines: Sequence[int]
    numbers: Sequence[int]  # each row's number among the rows, from 0
    columns: list[list[str]]
    decorated: bool  # whether any cell may hold a comma or a per cent sign

    def values(self, column: int, delimiter: str) -> list[str]:
        """A column of outputs or figures, with its numbers written plainly."""
        cells = self.columns[column]
        return plain_numbers(cells, delimiter) if self.decorated else cells

    def where(self, kept: Sequence[bool]) -> "Rows":
        lines, numbers = list(compress(self.lines, kept)), list(compress(self.numbers, kept))
        columns = [list(compress(column, kept)) for column in self.columns]
        return Rows(lines, numbers, columns, self.decorated)


class RowReader:
    """Leaves out empty rows, comments, and the header where it comes again."""

    def __init__(self, text: Text, header: Header) -> None:
        self.characters = 2**17  # how much to read at a time; this much stays in the CPU's cache
        self._text = text
        self._header = header
        self._delimiter = header.delimiter
        self._width = len(header.names)

    def __iter__(self) -> Iterator[Rows]:
        count, names = 0, self._header.names
        while True:
            first = self._text.line
            if not (chunk := self._text.read(self.characters)):
                return
            lines, columns = self._split(chunk, first) or self._parse(chunk, first)
            if any(space in chunk for space in _SPACES if space != self._delimiter):
                columns = [list(map(str.strip, column)) for column in columns]
            decorated = any(sign in chunk for sign in '",%' if sign != self._delimiter)
            rows = Rows(lines, range(len(lines)), columns, decorated)
            if all(name in chunk for name in names) and names[-1] in columns[-1]:
                rows = rows.where([not self._is_header(row) for row in zip(*columns, strict=True)])
            rows = replace(rows, numbers=range(count, count + len(rows.lines)))
            count += len(rows.lines)
            # A row of empty cells keeps its number: it may be an example that nobody answered.
            if not any(map(all, rows.columns)):
                rows = rows.where(list(map(any, zip(*rows.columns, strict=True))))
            if rows.lines:
                yield rows

    def _is_header(self, row: tuple[str, ...]) -> bool:
        names = self._header.names
        return row[-1] == names[-1] and [row[0].lstrip("\ufeff"), *row[1:]] == names

    def _split(self, chunk: str, first: int) -> tuple[Sequence[int], list[list[str]]] | None:
        """The usual case, several times quicker than `csv`: no quotes, and no uneven row."""
        if '"' in chunk:
            return None
        count, step = self._text.line - first, self._width + 1
        if columns := self._split_repetitive(chunk):
            return range(first, first + count), columns
        cells = chunk.replace("\n", f"{self._delimiter}\n{self._delimiter}").split(self._delimiter)
        cells.pop()
        if len(cells) != count * step or cells[self._width :: step].count("\n") != count:
            return None
        return range(first, first + count), [cells[column::step] for column in range(self._width)]

    def _split_repetitive(self, chunk: str) -> list[list[str]] | None:
        """Rows of words repeat, and splitting each only once saves making most of their cells."""
        glance = chunk[:_GLANCE].split("\n")
        if 4 * len(set(glance)) > len(glance) or len(glance[0]) < 3 * self._width:
            return None
        lines = chunk.split("\n")[:-1]
        rows = {line: line.split(self._delimiter) for line in set(lines)}
        if set(map(len, rows.values())) != {self._width}:
            return None
        cells: list[str] = reduce(iadd, map(rows.__getitem__, lines), [])
        return [cells[column :: self._width] for column in range(self._width)]

    def _parse(self, chunk: str, first: int) -> tuple[Sequence[int], list[list[str]]]:
        # A quoted cell may run on past the chunk's last line.
        source = chain(io.StringIO(chunk), iter(self._text.read, ""))
        reader = csv.reader(source, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        lines: list[int] = []
        cells: list[str] = []
        line, end, width = first, self._text.line, self._width
        try:
            for row in reader:
                if len(row) == width or (row := self._evened(row, line)):
                    cells += row
                    lines.append(line)
                if (line := first + reader.line_num) >= end:
                    break
        except csv.Error as error:
            problem = f"a quoted cell does not end as it should ({error}); double the quotes in it"
            raise self._text.error(line, problem) from None
        return lines, [cells[column::width] for column in range(width)]

    def _evened(self, row: list[str], line: int) -> list[str]:
        """A row of the wrong length made right, or empty if it is no row at all."""
        comment = row[:1] and row[0].startswith("#" if len(row) == 1 else "# ")  # "#17" is an id
        if comment or not "".join(row).strip():
            return []
        if "".join(row[self._width :]).strip() or any(self._header.names[len(row) :]):
            cause = (
                f'a cell that holds "{self._delimiter}" needs quotes'
                if len(row) > self._width
                else "leave an empty cell where there is no output"
            )
            problem = f"the header has {self._width} cells, and this row {len(row)}; {cause}"
            raise self._text.error(line, problem)
        return (row + [""] * self._width)[: self._width]
