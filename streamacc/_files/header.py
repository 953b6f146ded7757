"""Finds how a table is laid out: what separates its cells, and which line names its columns."""

import csv
import io
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from streamacc._config.spelling import as_number
from streamacc._errors import InputError
from streamacc._files.rows import ID, INDEX
from streamacc._files.text import Text

_DELIMITERS = "\t;|,"  # the comma is last, so that decimal commas lose a tie
_SAMPLE_CHARACTERS = 2**16
_SAMPLE_ROWS = 100
_HABIT = 0.9  # the share of rows that must have one length for it to be the writer's habit

_Sample = dict[int, list[str]]  # the first rows that hold anything, by their last line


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
    delimiter = max(samples, key=lambda delimiter: _evenness(samples[delimiter]))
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


def _evenness(rows: _Sample) -> float:
    """How many rows have the usual width. A header of another width above them breaks a tie."""
    width, count = _usual_width(rows)
    widths = [len(row) for row in rows.values()]
    first = widths.index(width) if count else 0
    return count + 0.5 * (first > 0 and widths[first - 1] >= max(2, width - 1))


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
