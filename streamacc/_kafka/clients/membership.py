"""Membership of a consumer group, as a series of assignments that each end with an exception."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kafka import ConsumerRebalanceListener, TopicPartition, errors
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.structs import MemberState

from streamacc._config.sections import KafkaSettings
from streamacc._kafka.clients import factory, workarounds
from streamacc._kafka.clients.reader import PATIENCE_MS, Reader, dated

_POLL_MS = 100


class Reassigned(Exception):
    """The assignment is over. Whatever was not committed under it is read again."""


@dataclass(frozen=True)
class Assignment:
    partitions: list[TopicPartition]
    member: Any  # as it was at the start, so that the broker fences us once it is out of date


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, where almost nothing may be done; so it only counts."""

    events = 0

    def on_partitions_revoked(self, revoked: object) -> None:
        self.events += 1

    def on_partitions_assigned(self, assigned: object) -> None:
        self.events += 1


class Membership(Reader):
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
        deadline = time.monotonic() + PATIENCE_MS / 1000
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
        return self._consumer.committed(partition, metadata=True, timeout_ms=4 * PATIENCE_MS)

    def topic_id(self, topic: str) -> str:
        """A topic that is deleted and made again gets another. Empty before Kafka 2.8."""
        return str(self._consumer._cluster.topic_id(topic) or "")

    def partitions(self) -> dict[str, int]:
        """How many each of the group's topics has now."""
        topics = self._consumer.subscription()
        return {topic: len(self._consumer.partitions_for_topic(topic)) for topic in topics}
