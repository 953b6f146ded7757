"""True answers: which outputs each accepts, and when they cannot be of these questions."""

import calendar
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, timedelta

import msgspec
import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._methods.evidence import UNUSABLE_LABELS
from streamacc._results import Notice
from streamacc._summaries.cells import Bools, Cells, has_output
from streamacc._summaries.wide import is_right

_LISTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")
_MONTHS = [name.lower() for name in calendar.month_abbr]
_DAY_AND_MONTH = re.compile(r"(\d+)[-. ]+([a-z]{3})|([a-z]{3})[-. ]+(\d+)")
_DATE = re.compile(r"(\d+)[-/.](\d+)[-/.](\d+)(?: 0?0:00(?::00)?)?")
_TIME = re.compile(r"(\d\d?):(\d\d)(?::00)?")
_SERIAL, _SERIAL_ZERO = re.compile(r"[45]\d{4}"), date(1899, 12, 30)
LOST = re.compile(r"-?\d[.,]\d{5}E\+\d\d|#[A-Z/0]+[?!]")  # as in 1.23457E+11 and #NAME?

_FEWEST = 20
_HARDLY, _SELDOM = 0.02, 0.1  # of all the labels, and of those where the systems are as one
_FEWEST_REPEATS = 5


def listed(text: str) -> list[str]:
    """The answers of a list as a file writes it: ['a', 'b'], ["a", "b"] or a|b."""
    if text[:1] + text[-1:] == "[]":
        with suppress(msgspec.DecodeError):
            return list(map(str, msgspec.json.decode(text, type=list[str | int | float])))
        return [re.sub(r"\\(.)", r"\1", "".join(item)) for item in _LISTED.findall(text[1:-1])]
    return parts if len(parts := text.split("|")) > 1 and all(map(str.strip, parts)) else []


def before_a_spreadsheet(text: str) -> Iterator[str]:
    """What may have been typed, where a spreadsheet makes a date of 3/4 and a time of 3:4."""
    text, pair = text.lower(), None
    if (found := _DAY_AND_MONTH.fullmatch(text)) and (month := found[2] or found[3]) in _MONTHS:
        pair = _MONTHS.index(month), int(found[1] or found[4])
        name, day = calendar.month_name[pair[0]], pair[1]
        yield from (f"{name} {day}", f"{day} {name}", f"{name} 19{day:02}", f"{name} 20{day:02}")
    elif found := _DATE.fullmatch(text):
        first, second, third = map(int, found.groups())
        pair, year = ((second, third), first) if first > 31 else ((first, second), third)
        yield f"{year}-{pair[0]:02}-{pair[1]:02}"
    elif found := _TIME.fullmatch(text):
        yield from (f"{int(found[1])}:{found[2]}", f"{int(found[1])}:{int(found[2])}")
    elif _SERIAL.fullmatch(text):
        pair = (_SERIAL_ZERO + timedelta(int(text))).timetuple()[1:3]
    for one, other in (pair, pair[::-1]) if pair else ():
        yield from (f"{one}/{other}", f"{one}-{other}")


def vetted(
    settings: DomainSettings, truth: Cells, cells: Cells, texts: Mapping[int, str]
) -> tuple[Bools, Notice | None]:
    answered = has_output(cells)
    met, right = has_output(truth) & answered.any(axis=1), is_right(cells, truth).sum(axis=1) > 0
    as_one = ((cells == cells.max(axis=1, keepdims=True)) | ~answered).all(axis=1)
    for rows, least in (met, _HARDLY), (met & as_one & (answered.sum(axis=1) > 1), _SELDOM):
        if rows.sum() >= _FEWEST and right[rows].mean() < least:
            message = (
                f"Only {right[met].sum():,} of {met.sum():,} true answers match any system's. "
                "Check that they are of the same questions, and written as the answers are; "
                'several right answers are a list, as in ["a", "b"].'
            )
            return ~met, Notice(UNUSABLE_LABELS, message)
    never, counts = np.unique(truth[met & ~right & ~np.isin(truth, cells)], return_counts=True)
    if (most := counts.max(initial=0)) >= max(_FEWEST_REPEATS, _HARDLY * met.sum()):
        text = texts.get(int(never[counts.argmax()]))
        message = (
            f"{most:,} true answers are {repr(text) if text else 'one and the same'}, which no "
            "system ever gives. If it means that there is no label, list it under `abstain`, or "
            "skip those examples. If it is one of a fixed set of choices, list them as `classes`, "
            "with `kind: classes`."
        )
        return ~met, Notice(UNUSABLE_LABELS, message)
    return np.ones(len(truth), bool), None
