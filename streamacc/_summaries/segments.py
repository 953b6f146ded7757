"""The segments of a table: which values of a field are counted apart, and which are pooled.

A field may have any number of values, and memory may not follow it. So only its largest values
are counted apart, as in the Space-Saving summary (Metwally, Agrawal and El Abbadi, 2005). A value
that was pooled in one part of a window may be apart in another, so each segment's table says how
many examples it may have `missed`. Ranking by the most that a value may have means that one which
comes a few at a time still wins a place, and that none misses more than 1 / MOST_COUNTED of all.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

from streamacc._summaries.cells import Ints

MOST_COUNTED = 500  # values of one field; instances must agree on it, so it is not a setting
FEWEST_SHOWN = 10  # examples: fewer tell nothing, and their value may name a person
MOST_BINNED = 2  # scorers: with more, their labels say nearly all, in far fewer patterns

# A labelled example keeps a hash of each field's value, so that it holds no user's text.
Tags: TypeAlias = NDArray[np.uint32]
UNTAGGED = 0  # it was counted before the field was named

T = TypeVar("T")


class SegmentKey(NamedTuple):
    field: str
    value: str | None  # None: the examples have none, or are pooled
    pooled: bool = False

    @property
    def pool(self) -> "SegmentKey":
        return SegmentKey(self.field, None, pooled=True)

    @classmethod
    def of(cls, field: str, written: str | None) -> "SegmentKey":
        """Outer spaces do not count."""
        return cls(field, (written or "").strip() or None)

    @property
    def tag(self) -> int:
        return xxh32_intdigest((self.value or "").encode(errors="surrogatepass")) or 1

    def __str__(self) -> str:
        value = "(other)" if self.pooled else "(none)" if self.value is None else self.value
        return f"{self.field}={value}"


def stored_tags(tags: Mapping[str, Tags]) -> dict[str, bytes] | None:
    return {field: each.astype("<u4").tobytes() for field, each in tags.items()} or None


def read_tags(stored: Mapping[str, bytes] | None) -> dict[str, Tags]:
    return {field: np.frombuffer(each, "<u4") for field, each in (stored or {}).items()}


def joined_tags(parts: Sequence[tuple[Mapping[str, Tags], int]]) -> dict[str, Tags]:
    """The tags of several runs of examples, each given with its length, end to end."""
    return {
        field: np.concatenate([tags.get(field, np.full(n, UNTAGGED, "u4")) for tags, n in parts])
        for field in sorted({field for tags, _ in parts for field in tags})
    }


def owners(keys: Iterable[SegmentKey], tags: Mapping[str, Tags], examples: int) -> Ints:
    """Each example's place among the segments of one field; -1 if it is in none of them."""
    keys = list(keys)
    places = {key.tag: place for place, key in enumerate(keys) if not key.pooled} | {UNTAGGED: -1}
    pool = next((place for place, key in enumerate(keys) if key.pooled), -1)
    distinct, codes = np.unique(tags.get(keys[0].field, [UNTAGGED] * examples), return_inverse=True)
    return np.array([places.get(tag, pool) for tag in distinct.tolist()], np.int64)[codes]


def by_field(segments: Mapping[SegmentKey, T]) -> dict[str, dict[SegmentKey, T]]:
    fields: dict[str, dict[SegmentKey, T]] = {}
    for key, held in segments.items():
        fields.setdefault(key.field, {})[key] = held
    return fields


def largest(sizes: Mapping[SegmentKey, int], most: int = MOST_COUNTED) -> set[SegmentKey]:
    """Of each field. Having no value is a segment that is never pooled, and takes no place."""
    if len(sizes) <= most:
        return set(sizes)
    kept = {key for key in sizes if key.value is None}
    for field in by_field(sizes).values():
        ranked = sorted((-size, key.value, key) for key, size in field.items() if key not in kept)
        kept.update(key for _, _, key in ranked[:most])
    return kept
