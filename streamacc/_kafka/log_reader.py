"""Reads a compacted topic from its start, outside any group."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError

from streamacc._config.sections import KafkaSettings
from streamacc._kafka import clients

_STALLED_SECONDS = 120


class LogReader:
    def __init__(self, kafka: KafkaSettings, topic: str, partitions: Iterable[int]) -> None:
        self._topic = topic
        self._partitions = [TopicPartition(topic, partition) for partition in partitions]
        self._consumer = clients.consumer(kafka, fetch_min_bytes=1)
        self._consumer.assign(self._partitions)

    def to_the_end(self) -> Iterator[Any]:
        """Every record committed so far.

        The end is the high watermark, not the last stable offset: a transaction that has been
        committed may not have its marker in this partition yet.
        """
        ends: dict[TopicPartition, int] = {}
        unread, moved = list(self._partitions), time.monotonic()
        while unread:
            for records in self._consumer.poll(50).values():
                yield from records
                moved = time.monotonic()
            for partition in list(unread):
                if (end := self._consumer.highwater(partition)) is not None:
                    position = self._consumer.position(partition, timeout_ms=50) or 0
                    if position >= ends.setdefault(partition, end):
                        unread.remove(partition)
            if time.monotonic() - moved > _STALLED_SECONDS:
                raise KafkaTimeoutError(f"could not read {self._topic} to its end")

    def arrived(self) -> Iterator[Any]:
        """The records that have been fetched since, without waiting for more."""
        while polled := self._consumer.poll(0):
            for records in polled.values():
                yield from records

    def close(self) -> None:
        self._consumer.close(timeout_ms=1_000)


def latest_values(
    kafka: KafkaSettings, topic: str, partitions: Iterable[int]
) -> dict[tuple[int, bytes], bytes]:
    """What compaction would leave: the last value of each partition's keys, less the deleted."""
    latest = {}
    with closing(LogReader(kafka, topic, partitions)) as reader:
        for record in reader.to_the_end():
            latest[record.partition, record.key] = record.value
    return {place: value for place, value in latest.items() if value is not None}
