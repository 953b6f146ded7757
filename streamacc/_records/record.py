"""The records that come in, and the checks of their names and times."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeAlias

import msgspec

from streamacc._config.spelling import as_number
from streamacc._records.rejection import Rejection

Id: TypeAlias = str | int
Headers: TypeAlias = Sequence[tuple[str, bytes | None]]

_YEAR_9999 = 253_370_764_800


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
        try:
            moment = datetime.fromisoformat(str(timestamp).strip().upper())
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            seconds = math.nan
    if not 0 <= seconds < _YEAR_9999:
        message = "a timestamp is RFC 3339, or seconds (not milliseconds) since 1970"
        raise Rejection("invalid_timestamp", message, timestamp)
    return seconds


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
    topic: str
    partition: int
    offset: int
    timestamp: float  # in milliseconds
    value: bytes | None
    key: bytes | None = None
    headers: list[tuple[str, bytes | None]] = []  # noqa: RUF012 - never changed


Origin: TypeAlias = Incoming  # or kafka-python's own record, which fits and so needs no copy


class AnswerRecord(msgspec.Struct):
    domain: str
    id: Id
    label: str | bool | float | None = None
    outputs: dict[str, Any] | None = None
    skip: bool = False
    segments: Any = None  # as in a Record
