"""What describes an example beside its outputs: its segments, and its context for a labeller.

Only the fields that a domain's settings name are kept, each as text of a bounded length or None.
"""

import json
from collections.abc import Mapping
from typing import Any, Protocol

from streamacc._config.domain import DomainSettings
from streamacc._formats.rejection import Rejection

MOST_CONTEXT = 8_000  # bytes for one example, shared evenly among its fields
_LONGEST_SEGMENT = 200
_CUT = "…"


class Described(Protocol):
    """A record, or a piece of one. A value that is not an object by field holds no field."""

    @property
    def segments(self) -> Any: ...
    @property
    def context(self) -> Any: ...


class Fields:
    """The named fields of `segments`, or of `context`."""

    def __init__(self, names: tuple[str, ...], longest: int) -> None:
        self.names = names
        self._longest = longest

    @classmethod
    def of(cls, settings: DomainSettings) -> "tuple[Fields, Fields]":
        """Its segments, and its context."""
        context = settings.audit.context
        share = MOST_CONTEXT // max(1, len(context))
        return cls(settings.segments, _LONGEST_SEGMENT), cls(context, share)

    def row(self, written: Any) -> list[str | None]:
        """One example's values."""
        if type(written) is not dict:
            return [None] * len(self.names)
        return [self.text(written.get(name)) for name in self.names]

    def present(self, written: Any) -> dict[str, str] | None:
        """Those of one example's fields that have a value, if any do."""
        values = zip(self.names, self.row(written), strict=True)
        return {name: value for name, value in values if value is not None} or None

    def columns(self, written: Any, examples: int, batch: bool) -> Mapping[str, list[str | None]]:
        """In a batch, a field has one value for all the examples, or a list."""
        columns = {}
        for name in self.names:
            value = written.get(name) if type(written) is dict else None
            if not (batch and type(value) is list):
                columns[name] = [self.text(value)] * examples
            elif len(value) == examples:
                columns[name] = list(map(self.text, value))
            else:
                message = f'in a batch, "{name}" is one value or a list as long as the outputs'
                raise Rejection("invalid_record", message)
        return columns

    def text(self, value: Any) -> str | None:
        if type(value) is not str and (value is None or value != value):
            return None
        text = value if type(value) is str else json.dumps(value, ensure_ascii=False, default=str)
        encoded = text.encode(errors="replace")
        if len(encoded) <= self._longest:
            return text or None
        return encoded[: self._longest - len(_CUT.encode())].decode(errors="ignore") + _CUT
