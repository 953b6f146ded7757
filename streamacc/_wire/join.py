"""What goes through the join topic, which brings the pieces of an example to one partition."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import msgspec

from streamacc._wire.counts import InputPartition
from streamacc._wire.framing import MOST_BYTES, pack, partition_of


class Piece(msgspec.Struct, array_like=True, gc=False):
    """Some of an example's outputs, as they were written.

    They become cells only once the example closes, so one that is pending across a change of
    config is still read by a single set of rules.
    """

    name: str  # of its table, as `stored_name` gives it
    id: str
    outputs: dict[str, Any]
    time: float  # which decides the example's pane
    seen: float  # the stream time of its source when it was read, which starts its timeout
    segments: dict[str, str] | None = None
    context: dict[str, str] | None = None

    def partition(self, partitions: int) -> int:
        return partition_of(self.name + self.id, partitions)


class Pieces(msgspec.Struct, frozen=True, tag="pieces"):
    pieces: Sequence[Piece]


class Watermark(msgspec.Struct, frozen=True, tag="stream_time"):
    """Follows a commit's pieces: how far in time each of the run's inputs has been read."""

    reached: list[tuple[InputPartition, float]]
    partitions: dict[str, int]  # of every input topic, whoever reads them


JoinMessage: TypeAlias = Pieces | Watermark


def packed(pieces: Sequence[Piece]) -> Iterator[bytes]:
    """The pieces in order, in as few records as fit."""
    value = pack(Pieces(pieces))
    if len(value) <= MOST_BYTES or len(pieces) == 1:
        yield value
    else:
        yield from packed(pieces[: len(pieces) // 2])
        yield from packed(pieces[len(pieces) // 2 :])


class Example(msgspec.Struct, array_like=True, gc=False):
    name: str  # of its table, as `stored_name` gives it
    id: str
    time: float
    deadline: float  # in stream time: to close if pending, else to be forgotten
    outputs: dict[str, Any] | None  # None once closed
    segments: dict[str, str] | None = None
    context: dict[str, str] | None = None
