"""Writes records, either plainly or in one transaction with a group's offsets."""

import time
import uuid
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition, errors

from streamacc._config.sections import KafkaSettings
from streamacc._kafka.clients import factory, workarounds
from streamacc._kafka.clients.membership import Assignment, Reassigned

# A killed writer holds up every reader until its transaction times out, so this is short.
_TIMEOUT_SECONDS = 10
_LONGEST_TIMEOUT_SECONDS = 80
_PATIENCE_MS = 30_000
BATCH_BYTES = 256 * 1024


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int | None = None


class Producer:
    def __init__(self, kafka: KafkaSettings) -> None:
        self._patience = int(kafka.client.get("delivery_timeout_ms", _PATIENCE_MS)) / 1000
        self._producer = factory.producer(kafka, batch_size=BATCH_BYTES, max_block_ms=_PATIENCE_MS)

    def send(self, records: Iterable[Outgoing]) -> None:
        """Returns once the broker has them all."""
        _deliver(self._producer, records, self._patience)

    def close(self) -> None:
        workarounds.discard(self._producer)


class Writer:
    """Writes in transactions: all of it or none."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        self._id = f"{kafka.group_id}-{uuid.uuid4()}"
        self._timeout = _TIMEOUT_SECONDS
        self._producer: KafkaProducer | None = None

    def open(self) -> KafkaProducer:
        """Get ready to write. That also ends any transaction that our last producer left open."""
        if self._producer is None:
            self._producer = factory.producer(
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
        offsets: Mapping[TopicPartition, tuple[int, str]],
        assignment: Assignment,
    ) -> None:
        """Each offset comes with a note. If this raises, only the offsets tell what happened."""
        noted = {p: OffsetAndMetadata(offset, note, -1) for p, (offset, note) in offsets.items()}
        producer, started = self.open(), time.monotonic()
        try:
            producer.begin_transaction()
            # First, so that an instance that has lost its partitions is stopped before it writes.
            workarounds.send_offsets(producer, noted, assignment.member, self._timeout)
            _deliver(producer, records, self._timeout)
            workarounds.commit(producer, self._timeout)
        except BaseException as error:
            # Offsets of a failed transaction stay in the producer, and would join its next one.
            self.close()
            if time.monotonic() - started > self._timeout:  # the same work must fit next time
                self._timeout = min(2 * self._timeout, _LONGEST_TIMEOUT_SECONDS)
            if isinstance(error, errors.CommitFailedError):
                raise Reassigned from error
            raise

    def close(self) -> None:
        if self._producer is not None:
            workarounds.discard(self._producer)
            self._producer = None


def _deliver(producer: KafkaProducer, records: Iterable[Outgoing], seconds: float) -> None:
    sent = [producer.send(r.topic, r.value, r.key, partition=r.partition) for r in records]
    producer.flush(seconds)
    for future in sent:
        future.get(seconds)
