"""Reads partitions, and finds places in them."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors

from streamacc._config.sections import KafkaSettings
from streamacc._kafka.clients import factory

PATIENCE_MS = 30_000  # for one request; past it we begin again
_NO_TIMESTAMP = -1
_STALLED_SECONDS = 120
_LATEST_RECORDS = 100
_FEWEST_A_PARTITION = 4  # the last offsets may be the markers of transactions


def dated(records: list[Any]) -> list[Any]:
    """A record with no timestamp is given the present time, and `is_undated` tells it apart."""
    now = {"timestamp": round(time.time() * 1000), "timestamp_type": _NO_TIMESTAMP}
    return [r if r.timestamp and r.timestamp > 0 else r._replace(**now) for r in records]


def is_undated(record: Any) -> bool:
    return bool(record.timestamp_type == _NO_TIMESTAMP)


class Reader:
    def __init__(self, consumer: KafkaConsumer) -> None:
        self._consumer = consumer

    def first_offsets(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        return dict(self._consumer.beginning_offsets(partitions, PATIENCE_MS))

    def end_offsets(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        return dict(self._consumer.end_offsets(partitions, PATIENCE_MS))

    def first_since(self, partitions: list[TopicPartition], time: float) -> dict[Any, Any]:
        """The `offset` and `timestamp` of each one's first record that is not older, or None."""
        times = dict.fromkeys(partitions, max(0, time) * 1000)
        return dict(self._consumer.offsets_for_times(times, PATIENCE_MS))

    def position(self, partition: TopicPartition) -> int:
        """The next offset to be polled, past markers and aborted records; 0 if not yet known."""
        return self._consumer.position(partition, timeout_ms=100) or 0

    def seek(self, partition: TopicPartition, offset: int) -> None:
        self._consumer.seek(partition, offset)

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=2_000)


class LogReader(Reader):
    """Reads a topic from its start, outside any group."""

    def __init__(self, kafka: KafkaSettings, topic: str, partitions: Iterable[int]) -> None:
        super().__init__(factory.consumer(kafka, fetch_min_bytes=1))
        self._topic = topic
        self.partitions = [TopicPartition(topic, partition) for partition in partitions]
        self._consumer.assign(self.partitions)

    def to_the_end(self, ends: dict[TopicPartition, int] | None = None) -> Iterator[Any]:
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
                raise errors.KafkaTimeoutError(f"could not read {self._topic} to its end")
        self._consumer.resume(*self.partitions)

    def arrived(self, wait_ms: int = 0) -> Iterator[Any]:
        """The records that have been fetched since."""
        while polled := self._consumer.poll(wait_ms):
            wait_ms = 0
            for records in polled.values():
                yield from dated(records)


def latest_values(
    kafka: KafkaSettings, topic: str, partitions: Iterable[int]
) -> dict[tuple[int, bytes], bytes]:
    """What compaction would leave: the last value of each partition's keys, less the deleted."""
    with closing(LogReader(kafka, topic, partitions)) as reader:
        latest = {(record.partition, record.key): record.value for record in reader.to_the_end()}
    return {place: value for place, value in latest.items() if value is not None}


def latest_records(
    kafka: KafkaSettings, topic: str, partitions: Sequence[int], ends: dict[Any, int] | None = None
) -> list[Any]:
    """Up to about a hundred from before the partitions' `ends`, the newest first."""
    each = max(_FEWEST_A_PARTITION, _LATEST_RECORDS // len(partitions))
    with closing(LogReader(kafka, topic, partitions)) as reader:
        ends = ends or reader.end_offsets(reader.partitions)
        for partition, first in reader.first_offsets(reader.partitions).items():
            reader.seek(partition, max(first, ends[partition] - each))
        records = [r for r in reader.to_the_end(ends) if r.offset < ends[topic, r.partition]]
    return sorted(records, key=lambda record: (record.timestamp, record.offset), reverse=True)
