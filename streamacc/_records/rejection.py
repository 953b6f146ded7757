"""Why a record is set aside."""

import reprlib
from collections.abc import Sequence
from typing import Any, Literal, Self, TypeAlias, get_args

Reason: TypeAlias = Literal[
    "empty",
    "too_large",
    "schema_registry",
    "not_json",
    "invalid_record",
    "invalid_name",
    "invalid_timestamp",
    "invalid_output",
    "late",
    "future",
    "too_many_domains",
    "too_many_classifiers",
]
REASONS: tuple[Reason, ...] = get_args(Reason)

_NO_VALUE = object()


class Rejection(Exception):
    """`message` holds none of the record's values, so it can be logged; `detail` adds the value."""

    def __init__(self, reason: Reason, message: str, value: object = _NO_VALUE) -> None:
        super().__init__(message)
        self.reason: Reason = reason
        self.message = message
        self._value = value
        self.row = 0
        self.column: str | None = None
        self.records: Sequence[Any] | None = None

    def of(self, records: Sequence[Any]) -> Self:
        """Note the records that it keeps out, once they have been read."""
        self.records = records
        return self

    def at(self, row: int, column: str | None = None) -> Self:
        """Note where in a batch the cause stands."""
        self.row, self.column = row, column
        return self

    @property
    def detail(self) -> str:
        if self._value is _NO_VALUE:
            return self.message
        return f"{reprlib.repr(self._value)}: {self.message}"
