"""Reads partitions and finds places in them, outside any consumer group or as a member of one."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition, errors
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.structs import MemberState

from streamacc._config.sections import KafkaSettings
from streamacc._kafka.clients import factory, workarounds

_PATIENCE_MS = 30_000  # for one request; past it we begin again
_NO_TIMESTAMP = -1
_STALLED_SECONDS = 120
_LATEST_RECORDS = 100
_FEWEST_A_PARTITION = 4  # the last offsets may be the markers of transactions

_POLL_MS = 100

Offsets = dict[TopicPartition, int]
LatestValues = dict[tuple[int, bytes], bytes]  # by partition and key


def by_topic(partitions: Iterable[TopicPartition]) -> dict[str, list[int]]:
    numbers = defaultdict(list)
    for topic, number in partitions:
        numbers[topic].append(number)
    return numbers


def dated(records: list[Any]) -> list[Any]:
    """A record with no timestamp is given the present time, and `undated` tells it apart."""
    now = {"timestamp": round(time.time() * 1000), "timestamp_type": _NO_TIMESTAMP}
    return [r if r.timestamp and r.timestamp > 0 else r._replace(**now) for r in records]


def undated(records: Iterable[Any]) -> list[Any]:
    return [record for record in records if record.timestamp_type == _NO_TIMESTAMP]


class _Consumer:
    def __init__(self, consumer: KafkaConsumer) -> None:
        self._consumer = consumer

    def first_offsets(self, partitions: list[TopicPartition]) -> Offsets:
        return dict(self._consumer.beginning_offsets(partitions, _PATIENCE_MS))

    def end_offsets(self, partitions: list[TopicPartition], wait_ms: int = _PATIENCE_MS) -> Offsets:
        return dict(self._consumer.end_offsets(partitions, wait_ms))

    def first_since(self, partitions: list[TopicPartition], time: float) -> dict[Any, Any]:
        """The `offset` and `timestamp` of each one's first record that is not older, or None."""
        times = dict.fromkeys(partitions, max(0, time) * 1000)
        return dict(self._consumer.offsets_for_times(times, _PATIENCE_MS))

    def position(self, partition: TopicPartition) -> int:
        """The next offset to be polled, past markers and aborted records; 0 if not yet known."""
        return self._consumer.position(partition, timeout_ms=100) or 0

    def seek(self, partition: TopicPartition, offset: int) -> None:
        self._consumer.seek(partition, offset)

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2_000)


class LogReader(_Consumer):
    """Reads a topic from its start, outside any group."""

    def __init__(self, kafka: KafkaSettings, topic: str, partitions: Iterable[int]) -> None:
        super().__init__(factory.consumer(kafka, fetch_min_bytes=1))
        self._topic = topic
        self.partitions = [TopicPartition(topic, partition) for partition in partitions]
        self._consumer.assign(self.partitions)

    def to_the_end(self, ends: Offsets | None = None) -> Iterator[Any]:
        """Every record committed so far, or every one before `ends`.

        The end is the high watermark, not the last stable offset: a transaction that has been
        committed may not have its marker in this partition yet.
        """
        if ends is None:  # this waits until a newly elected leader knows its high watermark
            self.end_offsets(self.partitions)
        ends, unread, moved = dict(ends or {}), list(self.partitions), time.monotonic()
        while unread:
            for records in self._consumer.poll(50).values():
                yield from dated(records)
                moved = time.monotonic()
            for partition in list(unread):
                end = ends.get(partition, self._consumer.highwater(partition))
                if end is not None and self.position(partition) >= ends.setdefault(partition, end):
                    unread.remove(partition)
                    self._consumer.pause(partition)
            if time.monotonic() - moved > _STALLED_SECONDS:
                break
        self._consumer.resume(*self.partitions)
        if unread:
            raise errors.KafkaTimeoutError(f"could not read {self._topic} to its end")

    def arrived(self, wait_ms: int = 0) -> Iterator[Any]:
        """The records that have been fetched since."""
        while polled := self._consumer.poll(wait_ms):
            wait_ms = 0
            for records in polled.values():
                yield from dated(records)


def latest_values(kafka: KafkaSettings, topic: str, partitions: Iterable[int]) -> LatestValues:
    """What compaction would leave: the last value of each partition's keys, less the deleted."""
    with closing(LogReader(kafka, topic, partitions)) as reader:
        latest = {(record.partition, record.key): record.value for record in reader.to_the_end()}
    return {place: value for place, value in latest.items() if value is not None}


def latest_records(
    kafka: KafkaSettings, topic: str, partitions: Sequence[int], ends: Offsets | None = None
) -> list[Any]:
    """Up to about a hundred from before the partitions' `ends`, the newest first."""
    each = max(_FEWEST_A_PARTITION, _LATEST_RECORDS // len(partitions))
    with closing(LogReader(kafka, topic, partitions)) as reader:
        ends = ends or reader.end_offsets(reader.partitions)
        for partition, first in reader.first_offsets(reader.partitions).items():
            reader.seek(partition, max(first, ends[partition] - each))
        records = [r for r in reader.to_the_end(ends) if r.offset < ends[topic, r.partition]]
    return sorted(records, key=lambda record: (record.timestamp, record.offset), reverse=True)


class Reassigned(Exception):
    """The assignment is over. Whatever was not committed under it is read again."""


@dataclass(frozen=True)
class Assignment:
    partitions: list[TopicPartition]
    member: Any  # as it was at the start, so that the broker fences us once it is out of date

    def __str__(self) -> str:
        return ", ".join(f"{name}{numbers}" for name, numbers in by_topic(self.partitions).items())


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, where almost nothing may be done; so it only counts."""

    events = 0

    def on_partitions_assigned(self, partitions: object) -> None:
        self.events += 1

    on_partitions_revoked = on_partitions_assigned


class Membership(_Consumer):
    """Of a consumer group, as a series of assignments that each end with an exception."""

    def __init__(self, kafka: KafkaSettings, group: str, topics: list[str]) -> None:
        consumer = factory.consumer(
            kafka,
            group_id=group,
            auto_offset_reset="none",  # a jump must be noticed, since it leaves a gap
            partition_assignment_strategy=(RoundRobinPartitionAssignor,),  # eager
            session_timeout_ms=15_000,
            heartbeat_interval_ms=500,
            metadata_max_age_ms=10_000,  # how soon added partitions are found
            max_poll_records=2_000,
        )
        super().__init__(consumer)
        workarounds.finish_joins_within_a_poll(consumer)
        workarounds.rest_while_a_heartbeat_is_overdue(consumer)
        self.out_of_range: set[TopicPartition] = set()
        self._listener = _Listener()
        self._events = 0
        self._consumer.subscribe(topics, listener=self._listener)

    def next_assignment(self, stop: threading.Event) -> Assignment | None:
        """Wait to be a member. Records are dropped meanwhile, so the caller must seek."""
        deadline = time.monotonic() + _PATIENCE_MS / 1000
        while not stop.is_set():
            with suppress(errors.NoOffsetForPartitionError, errors.OffsetOutOfRangeError):
                self._consumer.poll(_POLL_MS, max_records=1)
            member = self._consumer.group_metadata()
            if member.state == MemberState.STABLE:
                self._events = self._listener.events
                return Assignment(sorted(self._consumer.assignment()), member)
            if time.monotonic() > deadline:
                raise errors.KafkaTimeoutError("the consumer group has no coordinator")
        return None

    def poll(self) -> dict[TopicPartition, list[Any]]:
        try:
            polled: dict[TopicPartition, list[Any]] = self._consumer.poll(_POLL_MS)
        except errors.NoOffsetForPartitionError:
            raise Reassigned from None
        except errors.OffsetOutOfRangeError as error:
            self.out_of_range.update(error.args[0])
            raise Reassigned from None
        if self._listener.events != self._events:
            raise Reassigned
        return {partition: dated(records) for partition, records in polled.items()}

    def pause(self, partition: TopicPartition) -> None:
        self._consumer.pause(partition)

    def resume(self) -> None:
        if paused := self._consumer.paused():
            self._consumer.resume(*paused)

    def committed(self, partition: TopicPartition) -> Any:
        """The committed offset, once any transaction that would change it has ended."""
        return self._consumer.committed(partition, metadata=True, timeout_ms=4 * _PATIENCE_MS)

    def topic_id(self, topic: str) -> str:
        """A topic that is deleted and made again gets another. Empty before Kafka 2.8."""
        return str(self._consumer._cluster.topic_id(topic) or "")

    def partitions(self) -> dict[str, int]:
        """How many each of the group's topics has now."""
        topics = self._consumer.subscription()
        return {topic: len(self._consumer.partitions_for_topic(topic)) for topic in topics}
