"""The records of a counting commit, in the order in which readers must meet them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count

import msgspec
from msgspec.structs import replace

from streamacc._config.config import Config
from streamacc._counting.commit import Commit
from streamacc._kafka.clients.writer import Outgoing
from streamacc._kafka.cursors import Cursors
from streamacc._kafka.topics import MARKERS_PER_WINDOW
from streamacc._wire.counts import DomainMessage, Gap, Progress, RunMarker, addressee
from streamacc._wire.framing import key_of, pack, partition_of
from streamacc._wire.join import Piece, Watermark, packed
from streamacc._wire.state import Partitioning


def addressed(message: DomainMessage, config: Config, partitioning: Partitioning) -> Outgoing:
    """The message, for the partition of the counts topic that its domain's owner reads."""
    topic = config.kafka.own_topics.counts
    partition = partition_of(config.family_of(addressee(message)), partitioning.counts)
    return Outgoing(topic, message.key, pack(message), partition)


class CommitRecords:
    def __init__(
        self, config: Config, run: str, cursors: Cursors, partitioning: Partitioning
    ) -> None:
        self._config, self._run = config, run
        self._cursors, self._partitioning = cursors, partitioning
        self._markers = count()
        self._marker_due = 0.0
        self._marked_gap = Gap()
        self._previous_commit = cursors.previous_commit

    def of(self, commit: Commit, partitions: Mapping[str, int], now: float) -> Iterator[Outgoing]:
        """`partitions` gives how many each input topic has."""
        kafka, joins = self._config.kafka, self._partitioning.join
        own = kafka.own_topics
        inputs = {topic: partitions[topic] for topic in kafka.input_topics}
        # Late labels count as a source, since silence means nothing until they have been read.
        read = inputs | {topic: partitions[topic] for topic in kafka.truth_topics}
        sources = read | {own.join: joins}
        cursors = [((topic, number), c) for (topic, number), c in self._cursors.items()]

        owners = range(self._partitioning.counts)
        if now >= self._marker_due or self._cursors.gap != self._marked_gap:
            yield from self._to_owners(self._marker(now), owners)
        self._previous_commit = now
        for message in commit.messages:
            yield addressed(message, self._config, self._partitioning)
        # A join partition that is read to its end still lacks what the inputs have yet to send it.
        times = {s: c.caught_up for s, c in cursors if s[0] in read}
        times |= {s: min(c.caught_up, c.inputs.earliest()) for s, c in cursors if s[0] == own.join}
        # Until this run knows a time, the last run's stands.
        caught_up = [(source, time) for source, time in times.items() if time]
        progress = Progress(run=self._run, caught_up=caught_up, partitions=sources)
        checkpoint = replace(progress, offsets=self._cursors.checkpoint())
        yield from self._to_owners(checkpoint, owners[:1])
        yield from self._to_owners(progress, owners[1:])

        shares: dict[int, list[Piece]] = defaultdict(list)
        for piece in commit.pieces:
            shares[piece.partition(joins)].append(piece)
        for partition, pieces in shares.items():
            yield from (Outgoing(own.join, None, value, partition) for value in packed(pieces))
        if reached := [(source, c.watermark) for source, c in cursors if source[0] in inputs]:
            mark = pack(Watermark(reached, inputs))
            yield from (Outgoing(own.join, None, mark, p) for p in range(joins))
        for partition, key, value in commit.changelog:
            yield Outgoing(own.join_state, key, value, partition)

        encode = msgspec.json.encode
        for label in commit.combined_labels:
            yield Outgoing(str(kafka.labels_topic), key_of(label.domain, label.id), encode(label))
        for letter in commit.dead_letters:
            origin = key_of(letter.topic, letter.partition, letter.offset)
            yield Outgoing(str(kafka.dead_letter_topic), origin, encode(letter))

    def _marker(self, now: float) -> RunMarker:
        self._marker_due = now + self._config.longest_window / MARKERS_PER_WINDOW
        self._marked_gap, in_use = self._cursors.gap, self._partitioning
        return RunMarker(
            run=self._run,
            number=next(self._markers),
            time=now,
            previous_commit=self._previous_commit,
            routing_hash=f"{self._config.routing_hash}/{in_use.counts}/{in_use.join}",
            lost_until=self._marked_gap.until,
            lost_to=self._marked_gap.cause,
        )

    def _to_owners(self, message: Progress | RunMarker, numbers: range) -> Iterator[Outgoing]:
        topic, value = self._config.kafka.own_topics.counts, pack(message)
        return (Outgoing(topic, message.key, value, number) for number in numbers)
