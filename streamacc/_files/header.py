"""Finds how a table is laid out: what separates its cells, and which line names its columns."""

import csv
import io
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from streamacc._config.spelling import as_number
from streamacc._errors import InputError
from streamacc._files.text import Text

_DELIMITERS = "\t;|,"  # the comma is last, so that decimal commas lose a tie
_SAMPLE_CHARACTERS = 2**16
_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]  # "" for a column that has none
    line: int


def read_header(text: Text) -> Header:
    """Leaves `text` at the line below the header."""
    head = text.peek(_SAMPLE_CHARACTERS)
    samples = {delimiter: _sample(head, delimiter) for delimiter in _DELIMITERS}
    if not any(samples.values()):
        raise InputError(f"{text.name} is empty")
    delimiter = max(samples, key=lambda delimiter: _usual_width(samples[delimiter])[1])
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
    header = Header(delimiter, names, line)
    _check(header, [row for at, row in rows.items() if at > line and row != rows[line]], text)
    text.skip(line)
    return header


def _sample(head: str, delimiter: str) -> dict[int, list[str]]:
    """The first rows that hold anything, by their last line."""
    reader = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True)
    rows = {}
    with suppress(csv.Error):  # reading the rows in earnest will name the line
        for row in islice((row for row in reader if "".join(row).strip()), _SAMPLE_ROWS):
            rows[reader.line_num] = [cell.strip() for cell in row]
    return rows


def _usual_width(rows: dict[int, list[str]]) -> tuple[int, int]:
    """The commonest number of cells above one, and how many rows have it."""
    widths = Counter(len(row) for row in rows.values() if len(row) > 1)
    return max(widths.items(), key=lambda item: item[::-1], default=(0, 0))


def _is_title(row: list[str], width: int, used: int) -> bool:
    """Whether a row above the header is a title or a note, such as `Exported,2026-01-05`."""
    filled = sum(map(bool, row))
    if filled < 2:
        return True
    if row[0].startswith("#"):
        return len(row) != width or filled < used
    return filled == 2 and bool(row[0]) and used > 2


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
