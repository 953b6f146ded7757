"""The join of a stream, and its changelog.

An example closes when its domain's declared classifiers have all answered, when stream time
passes its timeout, or when the join is full and it is the oldest. A piece of an example that
has closed is dropped, for as long as its id is remembered.

A record for each id would cost more than the join itself. So examples are saved a chunk at a
time, in the same transaction as the offsets of the pieces that changed them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import msgspec

from streamacc._config.config import Config
from streamacc._config.domain import unversioned
from streamacc._summaries.key import TableKey, linked_column
from streamacc._wire.counts import InputPartition
from streamacc._wire.framing import MOST_BYTES, key_of, pack, table_key, unpack
from streamacc._wire.join import Example, JoinMessage, Piece, Watermark

_CHUNK_EXAMPLES = 1000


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


class Watermarks:
    """A time for each input partition, gathered from the several instances that read them."""

    def __init__(self) -> None:
        self._times: dict[InputPartition, float] = {}
        self._partitions: Mapping[str, int] = {}

    def update(
        self, times: Iterable[tuple[InputPartition, float]], partitions: Mapping[str, int]
    ) -> None:
        self._times.update(times)
        self._partitions = partitions

    def earliest(self) -> float:
        """The time that every partition has reached; 0 until all of them have been heard from."""
        sources = ((topic, p) for topic, count in self._partitions.items() for p in range(count))
        return min((self._times.get(source, 0.0) for source in sources), default=0.0)


class Joined(NamedTuple):
    key: TableKey
    id: str
    outputs: dict[str, Any]
    time: float
    early: bool
    segments: dict[str, str] | None = None
    context: dict[str, str] | None = None


@dataclass(frozen=True, slots=True)
class _Rules:
    key: TableKey
    expected: frozenset[str]
    timeout: float
    remember: float

    def met_by(self, outputs: dict[str, Any]) -> bool:
        unmet = self.expected.difference(outputs)
        return not unmet or unmet.issubset(map(unversioned, outputs))


class Join:
    """The join of the partitions that one run holds."""

    def __init__(self, config: Config, run: str, restored: Iterable[Chunk] = ()) -> None:
        self._events: Counter[str] = Counter()
        self._most = config.limits.pending_joins
        self._rules = lru_cache(maxsize=2**14)(lambda name: _rules(config, table_key(name)))
        self._names = (f"{run}-{number}" for number in count())
        self._times: dict[int, Watermarks] = defaultdict(Watermarks)
        self._chunks = sorted(restored, key=lambda chunk: chunk.opened)
        self._filling: dict[int, Chunk] = {}
        self._changed: set[Chunk] = set()
        self._closed: list[Joined] = []
        self._known = {(e.name, e.id): (e, c) for c in self._chunks for e in c.examples}
        self.pending = sum(chunk.pending for chunk in self._chunks)

    def receive(self, partition: int, message: JoinMessage) -> list[Joined]:
        """Take the partition's next message, and give the examples that it closes."""
        if isinstance(message, Watermark):
            self._times[partition].update(message.reached, message.partitions)
            self._expire(partition, self._times[partition].earliest())
        else:
            for piece in message.pieces:
                self._add(partition, piece)
                if self.pending > self._most:
                    self._close_oldest()
            self._forget_oldest()
        closed, self._closed = self._closed, []
        return closed

    def changes(self) -> list[tuple[int, bytes, bytes | None]]:
        """Partitions, keys and values for the changelog, since the last call."""
        changed, self._changed = self._changed, set()
        self._chunks = [chunk for chunk in self._chunks if chunk.examples]
        self._filling = {p: chunk for p, chunk in self._filling.items() if chunk.examples}
        return [(c.partition, key, value) for c in changed for key, value in c.records()]

    def take_events(self) -> Counter[str]:
        events, self._events = self._events, Counter()
        return events

    def _add(self, partition: int, piece: Piece) -> None:
        rules = self._rules(piece.name)
        known = self._known.get((piece.name, piece.id))
        example, chunk = known or self._open(partition, piece, rules)
        outputs = example.outputs
        if outputs is None:
            self._events["straggler"] += 1
            return
        if not outputs.keys().isdisjoint(new := piece.outputs):
            self._events["duplicate"] += 1
            if not (new := {name: new[name] for name in new if name not in outputs}):
                return
        outputs.update(new)
        if piece.segments:
            example.segments = piece.segments | (example.segments or {})
        if piece.context:
            example.context = piece.context | (example.context or {})
        example.time = min(example.time, piece.time)
        self._changed.add(chunk)
        if len(outputs) >= len(rules.expected) > 0 and rules.met_by(outputs):
            self._close(example, chunk, "complete")

    def _open(self, partition: int, piece: Piece, rules: _Rules) -> tuple[Example, Chunk]:
        chunk = self._filling.get(partition)
        if chunk is None or len(chunk.examples) >= _CHUNK_EXAMPLES:
            chunk = self._filling[partition] = Chunk(partition, next(self._names), piece.seen)
            self._chunks.append(chunk)
        example = Example(piece.name, piece.id, piece.time, piece.seen + rules.timeout, {})
        chunk.examples.append(example)
        chunk.pending += 1
        chunk.due = min(chunk.due, example.deadline)
        self.pending += 1
        self._known[piece.name, piece.id] = example, chunk
        return example, chunk

    def _close(self, example: Example, chunk: Chunk, event: str) -> None:
        outputs, early = example.outputs or {}, event == "evicted"
        rules = self._rules(example.name)
        about = example.segments, example.context
        self._closed.append(Joined(rules.key, example.id, outputs, example.time, early, *about))
        example.outputs = example.segments = example.context = None
        example.deadline += rules.remember
        chunk.pending -= 1
        self.pending -= 1
        self._events[event] += 1
        self._changed.add(chunk)

    def _forget(self, chunk: Chunk, until: float) -> None:
        kept = []
        for example in chunk.examples:
            if example.outputs is None and example.deadline <= until:
                del self._known[example.name, example.id]
                self._changed.add(chunk)
            else:
                kept.append(example)
        chunk.examples = kept
        chunk.due = min((example.deadline for example in kept), default=math.inf)

    def _expire(self, partition: int, time: float) -> None:
        for chunk in self._chunks:
            if chunk.partition == partition and chunk.due <= time:
                for example in chunk.examples:
                    if example.outputs is not None and example.deadline <= time:
                        self._close(example, chunk, "timed_out")
                self._forget(chunk, time)

    def _close_oldest(self) -> None:
        """Make room for a hundredth of the limit, so that finding the oldest is not paid often."""
        for chunk in self._chunks:
            for example in chunk.examples if chunk.pending else ():
                if self.pending <= self._most - self._most // 100:
                    return
                if example.outputs is not None:
                    self._close(example, chunk, "evicted")

    def _forget_oldest(self) -> None:
        """As many closed ids are remembered as may be pending, but always a few chunks' worth."""
        for chunk in self._chunks:
            if len(self._known) - self.pending <= max(self._most, 10 * _CHUNK_EXAMPLES):
                return
            if len(chunk.examples) > chunk.pending:
                self._forget(chunk, math.inf)


def _rules(config: Config, key: TableKey) -> _Rules:
    settings = config.settings(key)
    expected = frozenset(settings.classifiers)
    if key.linked:
        declared = {
            name: config.domain(name).classifiers for name in config.linked_domains(key.name)
        }
        columns = (linked_column(name, c) for name, among in declared.items() for c in among)
        expected = frozenset(columns if all(declared.values()) else ())
    return _Rules(key, expected, settings.join_timeout, settings.join.remember)
