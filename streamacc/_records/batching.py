"""Packs examples into batch records, which cost far less to send and to count."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from streamacc._records.record import Record

_MOST_EXAMPLES = 500


def batched(records: Iterable[Record], most_bytes: int) -> Iterator[bytes]:
    """The values of records that count exactly as these single examples and outputs do."""
    # A classifier that is not named is not one that is null, so only like examples share a batch.
    alike: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for record in records:
        if record.outputs is None:
            fields = ("domain", "id", "classifier", "output")
            written = {name: getattr(record, name) for name in fields}
            yield msgspec.json.encode(written | _attributes([record], batch=False))
        else:
            alike[record.domain, *record.outputs].append(record)
    for examples in alike.values():
        for start in range(0, len(examples), _MOST_EXAMPLES):
            yield from _packed(examples[start : start + _MOST_EXAMPLES], most_bytes)


def _packed(examples: list[Record], most_bytes: int) -> Iterator[bytes]:
    rows = [example.outputs or {} for example in examples]
    if len(examples) == 1 and examples[0].id is not None:
        fields: dict[str, object] = {"id": examples[0].id, "outputs": rows[0]}
        fields |= _attributes(examples, batch=False)
    else:
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        fields = {"ids": [example.id for example in examples], "outputs": columns}
        fields |= _attributes(examples, batch=True)
    value = msgspec.json.encode({"domain": examples[0].domain, **fields})
    if len(value) <= most_bytes or len(examples) == 1:
        yield value
    else:
        yield from _packed(examples[: len(examples) // 2], most_bytes)
        yield from _packed(examples[len(examples) // 2 :], most_bytes)


def _attributes(examples: list[Record], batch: bool) -> dict[str, object]:
    """The examples' `segments` and `context`, where they have any."""
    found: dict[str, object] = {}
    for key in "segments", "context":
        rows = [getattr(example, key) or {} for example in examples]
        if names := {name: None for row in rows for name in row}:
            found[key] = {n: [row.get(n) for row in rows] for n in names} if batch else rows[0]
    return found
