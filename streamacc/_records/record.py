"""The records that come in, and the checks of their names and times."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeAlias, cast

import msgspec

from streamacc._config.spelling import as_number
from streamacc._deferred import deferred
from streamacc._records.rejection import Rejection

Id: TypeAlias = str | int | float
Headers: TypeAlias = Sequence[tuple[str, bytes | None]]

_YEAR_9999 = 253_370_764_800
_LONGEST_TIME = 64
_UNSTATED = datetime(1, 1, 1, tzinfo=UTC)
_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[+-])")  # dateutil would turn the offset's sign round
_parse_time = deferred("dateutil.parser:parse")


class Record(msgspec.Struct, gc=False):
    """One example or a batch (`outputs`), or one classifier's `output`, to be joined by id."""

    domain: str = ""
    id: Id | None = None
    ids: list[Id | None] | None = None
    outputs: dict[str, Any] | None = None
    classifier: str | None = None
    output: Any = None
    timestamp: float | str | None = None
    segments: Any = None  # these two are objects by field, and anything else in them is ignored
    context: Any = None


class LabelRecord(Record, gc=False):
    """A late label: the true class of the example with this id."""

    label: Any = None


def epoch_seconds(timestamp: float | str) -> float:
    """The time that a record's `timestamp` gives. One with no zone is in UTC."""
    seconds = as_number(timestamp) if isinstance(timestamp, str) else timestamp
    if seconds is None:
        seconds = _moment(str(timestamp).strip().upper()).timestamp()
    if not 0 <= seconds < _YEAR_9999:
        message = "a timestamp is RFC 3339, or seconds (not milliseconds) since 1970"
        raise Rejection("invalid_timestamp", message, timestamp)
    return seconds


def _moment(text: str) -> datetime:
    with suppress(ValueError):  # the usual form, which Python reads a hundred times as fast
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC)
    problem = "a timestamp needs a date with its year, and as its zone UTC or an offset"
    with suppress(ValueError, ArithmeticError):
        plain = _BEFORE_OFFSET.sub(" ", text) if len(text) <= _LONGEST_TIME else ""
        moment, *others = {
            _parse_time(plain, default=_UNSTATED, dayfirst=day_first, tzinfos=_offset)
            for day_first in ((False,) if text[:4].isdecimal() else (False, True))
        }
        if others:
            problem = "the day and the month could be either way round"
        elif f"{moment.year:04}" in text:
            return cast(datetime, moment)
    raise Rejection("invalid_timestamp", f"{problem}; write it as 2026-01-05T10:00:00Z", text)


def _offset(zone: str | None, seconds: int | None) -> int:
    if zone and seconds is None:  # a name such as CST or IST stands for several
        raise ValueError(zone)
    return seconds or 0


def checked_name(name: str, kind: str, longest: int) -> str:
    """A domain's or a classifier's name, if it is fit to be one."""
    if len(name) > longest:
        raise Rejection("invalid_name", f"a {kind}'s name is over limits.name_length, {longest}")
    if not name:
        raise Rejection("invalid_name", f"the {kind} has no name")
    if min(name) < " " or "\x7f" in name:
        raise Rejection("invalid_name", f"a {kind}'s name holds a control character", name)
    return name


class Incoming(NamedTuple):
    """A record as it comes. kafka-python's own fits too, and so needs no copy."""

    topic: str
    partition: int
    offset: int
    timestamp: float  # in milliseconds
    value: bytes | None
    key: bytes | None = None
    headers: list[tuple[str, bytes | None]] = []  # noqa: RUF012 - never changed


class AnswerRecord(msgspec.Struct):
    domain: str
    id: Id
    label: str | bool | float | list[str | bool | float] | None = None
    outputs: dict[str, Any] | None = None
    skip: bool = False
    reopen: bool = False  # beside `skip`: an undo, after which the request is open again
    segments: Any = None  # as in a Record
