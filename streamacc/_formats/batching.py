"""Packs examples into batch records, which cost far less to send and to count."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from streamacc._formats.record import Record

_MOST_EXAMPLES = 500


def batched(records: Iterable[Record], most_bytes: int) -> Iterator[bytes]:
    """The values of records that count exactly as these single examples and outputs do."""
    # A classifier that is not named is not one that is null, so only like examples share a batch.
    alike: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for record in records:
        if record.outputs is None:
            fields = ("domain", "id", "classifier", "output")
            yield msgspec.json.encode({name: getattr(record, name) for name in fields})
        else:
            alike[record.domain, *record.outputs].append(record)
    for examples in alike.values():
        for start in range(0, len(examples), _MOST_EXAMPLES):
            yield from _packed(examples[start : start + _MOST_EXAMPLES], most_bytes)


def _packed(examples: list[Record], most_bytes: int) -> Iterator[bytes]:
    rows = [example.outputs or {} for example in examples]
    if len(examples) == 1 and examples[0].id is not None:
        fields: dict[str, object] = {"id": examples[0].id, "outputs": rows[0]}
    else:
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        fields = {"ids": [example.id for example in examples], "outputs": columns}
    value = msgspec.json.encode({"domain": examples[0].domain, **fields})
    if len(value) <= most_bytes or len(examples) == 1:
        yield value
    else:
        yield from _packed(examples[: len(examples) // 2], most_bytes)
        yield from _packed(examples[len(examples) // 2 :], most_bytes)
