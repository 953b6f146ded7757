"""The input record, and its decoding from JSON."""

import json
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol, TypeAlias

import msgspec

from streamacc._config.spelling import as_number
from streamacc._records.rejection import Rejection

Id: TypeAlias = str | int
Headers: TypeAlias = Sequence[tuple[str, bytes | None]]

ID_HEADER = "__value_schema_id"  # Schema Registry's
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


class Decode(Protocol):
    def __call__(self, value: bytes | None, headers: Headers = ()) -> Any: ...


def json_decoder(most_bytes: int, shape: Any = Record) -> Decode:
    """Decodes a value of at most `most_bytes` as `shape`, or rejects it."""
    strict = msgspec.json.Decoder(shape).decode

    def decode(value: bytes | None, headers: Headers = ()) -> Any:
        if not value or len(value) > most_bytes:
            raise wrong_size(value, most_bytes)
        try:
            return strict(value)
        except msgspec.ValidationError as error:
            raise Rejection("invalid_record", str(error)) from None
        except (ValueError, RecursionError) as error:
            refuse_framed(value, headers)
            return _decode_with_nan(value, shape, error)

    return decode


def wrong_size(value: bytes | None, most_bytes: int) -> Rejection:
    if not value:
        return Rejection("empty", "the record has no value")
    return Rejection("too_large", f"over limits.record_bytes, {most_bytes:,}")


def refuse_framed(value: bytes, headers: Headers) -> None:
    if value.startswith(b"\0") or any(name == ID_HEADER for name, _ in headers):
        message = "the value has Schema Registry framing; to read it, set schema_registry.url"
        raise Rejection("schema_registry", message)


def _decode_with_nan(value: bytes, shape: Any, failure: Exception) -> Any:
    """NaN is not JSON, but it is how Python's own encoder writes a missing score."""
    try:
        if b"NaN" in value:
            plain = json.loads(value.decode())
            json.dumps(plain, ensure_ascii=False).encode()  # no half of a surrogate pair
            return msgspec.convert(plain, shape)
    except msgspec.ValidationError as error:
        raise Rejection("invalid_record", str(error)) from None
    except (ValueError, RecursionError):
        pass
    if isinstance(failure, RecursionError):
        raise Rejection("not_json", "the JSON is nested too deeply")
    if isinstance(failure, UnicodeError):
        raise Rejection("not_json", "the text is not UTF-8")
    raise Rejection("not_json", str(failure))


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


class Origin(Protocol):
    """A record as it came. kafka-python's own records fit, which saves copying each."""

    @property
    def topic(self) -> str: ...
    @property
    def partition(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> float: ...  # in milliseconds
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> list[tuple[str, bytes | None]]: ...


class Incoming(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: float
    value: bytes | None
    key: bytes | None = None
    headers: list[tuple[str, bytes | None]] = []  # noqa: RUF012 - never changed


class AnswerRecord(msgspec.Struct):
    domain: str
    id: Id
    label: str | bool | float | None = None
    outputs: dict[str, Any] | None = None
    skip: bool = False
    segments: Any = None  # as in a Record
