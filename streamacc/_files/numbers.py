"""Numbers in the cells of a table."""

import re
from decimal import Decimal

import msgspec
import numpy as np

from streamacc._examples.batch import Column

_SPREADSHEET_NUMBER = re.compile(r"([+-]?\d*[.,]?\d+(?:[eE][+-]?\d+)?)\s?(%?)")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_BLANKS = dict.fromkeys(["", "NA", "N/A", "#N/A", "null", "NULL"], "nan")
_GLANCE = 64


def plain_numbers(cells: list[str], delimiter: str) -> list[str]:
    """The cells, with 0,93 and 93% written as 0.93."""
    joined = "".join(cells)
    if "," not in joined and "%" not in joined:
        return cells
    plain = {cell: _plain_number(cell, delimiter) for cell in set(cells)}
    return list(map(plain.__getitem__, cells))


def parsed_scores(cells: list[str]) -> Column:
    """A column of scores as an array, which is decoded at once. Any other stays as it is."""
    glance = set(cells[:: 1 + len(cells) // _GLANCE])
    if len(glance) < _GLANCE // 2 and "." not in "".join(glance):
        return cells
    scores = _floats(cells) or _floats(list(map(_BLANKS.get, cells, cells)))
    if scores is None:
        return cells
    array = np.fromiter(scores, np.float64, len(scores))
    return cells if (np.abs(array) >= 2**53).any() else array


def _floats(cells: list[str]) -> list[float] | None:
    try:
        return msgspec.convert(cells, list[float], strict=False)
    except msgspec.ValidationError:
        return None


def _plain_number(cell: str, delimiter: str) -> str:
    match = _SPREADSHEET_NUMBER.fullmatch(cell)
    if not match or (delimiter != ";" and _MAYBE_THOUSANDS.fullmatch(cell)):
        return cell
    number = match[1].replace(",", ".")
    if not match[2]:
        return number
    return cell if "e" in number.lower() else str(Decimal(number).scaleb(-2))
