"""Writes records and offsets in one transaction: all of them or none."""

import time
import uuid
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition

from streamacc._config.sections import KafkaSettings
from streamacc._kafka import clients, workarounds
from streamacc._kafka.membership import Assignment

# A killed writer holds up every reader until its transaction times out, so this is short.
_TIMEOUT_SECONDS = 10
_LONGEST_TIMEOUT_SECONDS = 80


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int | None = None


class Writer:
    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        self._id = f"{kafka.group_id}-{uuid.uuid4()}"
        self._timeout = _TIMEOUT_SECONDS
        self._producer: KafkaProducer | None = None

    def open(self) -> KafkaProducer:
        """Get ready to write. That also ends any transaction that our last producer left open."""
        if self._producer is None:
            self._producer = clients.producer(
                self._kafka,
                transactional_id=self._id,
                transaction_timeout_ms=self._timeout * 1000,
                max_block_ms=self._timeout * 1000,
                batch_size=2**17,
                linger_ms=1_000,  # a commit flushes
            )
            workarounds.refuse_to_split_batches(self._producer)
            try:
                self._producer.init_transactions()
            except BaseException:
                self.close()
                raise
        return self._producer

    def commit(
        self,
        records: Iterable[Outgoing],
        offsets: Mapping[TopicPartition, OffsetAndMetadata],
        assignment: Assignment,
    ) -> None:
        """If this raises, the transaction may still have been committed; the offsets tell."""
        producer, started = self.open(), time.monotonic()
        try:
            producer.begin_transaction()
            # First, so that an instance that has lost its partitions is stopped before it writes.
            workarounds.send_offsets(producer, dict(offsets), assignment.member, self._timeout)
            sent = [producer.send(r.topic, r.value, r.key, partition=r.partition) for r in records]
            producer.flush(self._timeout)
            for future in sent:
                future.get(self._timeout)
            workarounds.commit(producer, self._timeout)
        except BaseException:
            # Offsets of a failed transaction stay in the producer, and would join its next one.
            self.close()
            if time.monotonic() - started > self._timeout:  # the same work must fit next time
                self._timeout = min(2 * self._timeout, _LONGEST_TIMEOUT_SECONDS)
            raise

    def close(self) -> None:
        if self._producer is not None:
            workarounds.discard(self._producer)
            self._producer = None
