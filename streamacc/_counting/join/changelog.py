"""The join's examples, in the chunks by which they are saved.

A record for each id would cost more than the join itself. So examples are saved a chunk at a
time, in the same transaction as the offsets of the pieces that changed them.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import msgspec

from streamacc._wire.framing import MOST_BYTES, key_of, pack, unpack
from streamacc._wire.join import Example

CHUNK_EXAMPLES = 1000


@dataclass(eq=False, slots=True)
class Chunk:
    """Examples that were opened one after another in a partition."""

    partition: int
    name: str
    opened: float
    examples: list[Example] = field(default_factory=list)
    pending: int = 0
    due: float = math.inf  # no deadline in it is earlier
    slices: int = 0  # records that it has on the changelog

    def records(self) -> Iterator[tuple[bytes, bytes | None]]:
        """The keys and values that bring the changelog up to date."""
        whole = pack((self.opened, self.examples)) if self.examples else b""
        slices = [whole[start : start + MOST_BYTES] for start in range(0, len(whole), MOST_BYTES)]
        for number in range(max(len(slices), self.slices)):
            yield key_of(self.name, number), slices[number] if number < len(slices) else None
        self.slices = len(slices)


def restored_chunks(partition: int, latest: Mapping[bytes, bytes]) -> Iterator[Chunk]:
    """The chunks in a changelog partition, given the latest value of each of its keys."""
    slices: dict[str, dict[int, bytes]] = defaultdict(dict)
    for key, value in latest.items():
        name, number = msgspec.json.decode(key, type=tuple[str, int])
        slices[name][number] = value
    for name, found in slices.items():
        whole = b"".join(found[number] for number in sorted(found))
        opened, examples = unpack(whole, tuple[float, list[Example]])
        pending = sum(example.outputs is not None for example in examples)
        due = min(example.deadline for example in examples)
        yield Chunk(partition, name, opened, examples, pending, due, len(found))
