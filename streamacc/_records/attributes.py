"""What describes an example beside its outputs: its segments, and its context for a labeller.

Only the fields that a domain's settings name are kept, each as text of a bounded length or None.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from types import NoneType
from typing import Any, Protocol

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._records.batch import Coded, Column, coded, listed
from streamacc._records.rejection import Rejection
from streamacc._summaries.cells import Ints
from streamacc._summaries.segments import SegmentKey, Tags, largest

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
        self._short = longest // 4  # characters that fit whatever they are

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
        return list(map(self.text, map(written.get, self.names)))

    def present(self, written: Any) -> dict[str, str] | None:
        """Those of one example's fields that have a value, if any do."""
        values = zip(self.names, self.row(written), strict=True)
        return {name: value for name, value in values if value is not None} or None

    def columns(self, written: Any, examples: int, batch: bool) -> dict[str, Column]:
        """In a batch, a field has one value for all the examples, or a list."""
        columns: dict[str, Column] = {}
        for name in self.names:
            value = written.get(name) if type(written) is dict else None
            if not (batch and type(value) is list):
                columns[name] = self.column(Coded([value], np.zeros(examples, np.uint8)))
            elif len(value) == examples:
                columns[name] = self.column(value)
            else:
                message = f'in a batch, "{name}" is one value or a list as long as the outputs'
                raise Rejection("invalid_record", message)
        return columns

    def column(self, values: Column) -> Column:
        """Many examples' values of one field. Text that repeats is looked at once."""
        with suppress(TypeError):  # a list or an object among them
            few = coded(values)
            kinds = set(map(type, few.distinct))
            if kinds == {str} and all(few.distinct) and max(map(len, few.distinct)) <= self._short:
                return few
            if few is values or kinds <= {str, NoneType}:  # 1 and true would share a code
                return Coded(list(map(self.text, few.distinct)), few.codes)
        return list(map(self.text, listed(values)))

    def text(self, value: Any) -> str | None:
        if type(value) is str and len(value) <= self._short:
            return value or None
        if type(value) is not str and (value is None or value != value):
            return None
        if isinstance(value, float) and value.is_integer():
            value = int(value)  # a column of whole numbers with gaps is often held as floats
        text = value if type(value) is str else json.dumps(value, ensure_ascii=False, default=str)
        encoded = text.encode(errors="replace")
        if len(encoded) <= self._longest:
            return text or None
        return encoded[: self._longest - len(_CUT.encode())].decode(errors="ignore") + _CUT


def by_segment(field: str, parts: Sequence[Coded]) -> tuple[dict[SegmentKey, int], Ints]:
    """The size of each segment; and the rows of the parts put end to end, segment by segment."""
    values = dict.fromkeys(chain.from_iterable(part.distinct for part in parts))
    numbers: dict[SegmentKey, int] = {}
    number_of = {v: numbers.setdefault(SegmentKey.of(field, v), len(numbers)) for v in values}
    narrow = np.min_scalar_type(len(numbers))  # which sorts far faster
    numbered = [np.fromiter(map(number_of.get, p.distinct), narrow)[p.codes] for p in parts]
    segment = np.concatenate(numbered)
    sizes = dict(zip(numbers, np.bincount(segment, minlength=len(numbers)).tolist(), strict=True))
    if len(apart := largest(sizes)) < len(sizes):
        segment[np.array([key not in apart for key in sizes])[segment]] = len(sizes)
        sizes = {key: size for key, size in sizes.items() if key in apart}
        sizes[SegmentKey(field, None, pooled=True)] = len(segment) - sum(sizes.values())
    return sizes, segment.argsort(kind="stable")


def tags_of(fields: Mapping[str, Coded]) -> dict[str, Tags]:
    return {
        field: np.array([SegmentKey.of(field, v).tag for v in values.distinct], "u4")[values.codes]
        for field, values in fields.items()
    }
