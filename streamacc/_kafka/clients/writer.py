"""Writes records, either plainly or in one transaction with a group's offsets."""

import time
import uuid
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import closing
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition, errors

from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError
from streamacc._kafka.clients import factory, workarounds
from streamacc._kafka.clients.failures import WriteRefused, explain
from streamacc._kafka.clients.reader import Assignment, Reassigned
from streamacc._kafka.clients.settings import client_options

# A killed writer holds up every reader until its transaction times out, so this is short.
_TIMEOUT_SECONDS = 10
_LONGEST_TIMEOUT_SECONDS = 80
_COMMITS_TIMED = 5
_PATIENCE_MS = 30_000
BATCH_BYTES = 256 * 1024


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int | None = None
    time: float | None = None


class Producer:
    def __init__(self, kafka: KafkaSettings) -> None:
        self._patience = int(kafka.client.get("delivery_timeout_ms", _PATIENCE_MS)) / 1000
        self._producer = factory.producer(kafka, batch_size=BATCH_BYTES, max_block_ms=_PATIENCE_MS)

    def send(self, records: Iterable[Outgoing]) -> None:
        """Returns once the broker has them all."""
        _deliver(self._producer, records, self._patience)

    def close(self) -> None:
        workarounds.discard(self._producer)


class Timeout:
    """A transaction's time: doubled when a commit overruns it, and halved when they are quick."""

    def __init__(self, fixed: float | None) -> None:
        self.seconds = self.shortest = fixed or _TIMEOUT_SECONDS
        self._longest = fixed or _LONGEST_TIMEOUT_SECONDS
        self._durations: deque[float] = deque(maxlen=_COMMITS_TIMED)

    def failed_after(self, duration: float) -> None:
        self._durations.clear()
        if duration > self.seconds:  # the same work must fit next time
            self.seconds = min(2 * self.seconds, self._longest)

    def succeeded_after(self, duration: float) -> None:
        self._durations.append(duration)
        if len(self._durations) == _COMMITS_TIMED and max(self._durations) < self.seconds / 4:
            self.seconds = max(self.shortest, self.seconds / 2)
            self._durations.clear()

    def refused(self) -> None:
        """The broker allows none so long."""
        if self.seconds == self.shortest:
            raise ConfigError(
                f"kafka.client.transaction_timeout_ms: {round(self.seconds * 1000)} is over the "
                "broker's transaction.max.timeout.ms; write a lower one"
            ) from None
        self.seconds = self._longest = max(self.shortest, self.seconds / 2)


class Writer:
    """Writes in transactions: all of it or none."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        self._id = f"{kafka.group_id}-{uuid.uuid4()}"
        self._refused = False
        self._timeout = Timeout(client_options(kafka).get("transaction_timeout_ms", 0) / 1000)
        self._producer: KafkaProducer | None = None

    def open(self) -> KafkaProducer:
        """Get ready to write. That also ends any transaction that our last producer left open."""
        if self._producer is None:
            self._producer = factory.producer(
                self._kafka,
                transactional_id=self._id,
                transaction_timeout_ms=round(self._timeout.seconds * 1000),
                max_block_ms=_TIMEOUT_SECONDS * 1000,
                batch_size=2**17,
                linger_ms=1_000,  # a commit flushes
            )
            workarounds.refuse_to_split_batches(self._producer)
            try:
                self._producer.init_transactions()
            except BaseException as error:
                self.close()
                if errors.InvalidTransactionTimeoutError.__name__ in str(error):
                    self._timeout.refused()
                refused, self._refused = self._refused, False
                if refused and isinstance(error, errors.KafkaTimeoutError):
                    # A topic that lacks replicas refuses the abort too, which ties up this id.
                    self._id = f"{self._kafka.group_id}-{uuid.uuid4()}"
                    return self.open()
                raise
            self._refused = False
        return self._producer

    def commit(
        self,
        records: Iterable[Outgoing],
        offsets: Mapping[TopicPartition, tuple[int, str]],
        assignment: Assignment | None,
    ) -> None:
        """Each offset comes with a note. If this raises, only the offsets tell what happened."""
        noted = {p: OffsetAndMetadata(offset, note, -1) for p, (offset, note) in offsets.items()}
        producer, seconds, started = self.open(), self._timeout.seconds, time.monotonic()
        try:
            producer.begin_transaction()
            # First, so that an instance that has lost its partitions is stopped before it writes.
            if assignment:
                workarounds.send_offsets(producer, noted, assignment.member, seconds)
            # A topic at a time, since one failure fails every record that is on its way.
            for topic, its_records in groupby(records, attrgetter("topic")):
                try:
                    _deliver(producer, its_records, seconds)
                except errors.KafkaError as error:
                    self._refused = True
                    cause = next((a for a in error.args if isinstance(a, Exception)), error)
                    reason = explain(cause, self._kafka)
                    if isinstance(cause, errors.KafkaTimeoutError):
                        reason += "; see that the topic exists, and has its min.insync.replicas"
                    raise WriteRefused(topic, reason) from error
            workarounds.commit(producer, seconds)
        except BaseException as error:
            # Offsets of a failed transaction stay in the producer, and would join its next one.
            self.close()
            self._timeout.failed_after(time.monotonic() - started)
            if isinstance(error, errors.CommitFailedError):
                raise Reassigned from error
            raise
        self._timeout.succeeded_after(time.monotonic() - started)
        if self._timeout.seconds != seconds:  # only a new producer can tell the broker
            self.close()

    def close(self) -> None:
        if self._producer is not None:
            workarounds.discard(self._producer)
            self._producer = None


def try_transactions(kafka: KafkaSettings) -> str | None:
    """Get ready for one, and write nothing. Gives the cluster's denial if we may not."""
    try:
        with closing(Writer(kafka)) as writer:
            writer.open()
    except errors.AuthorizationError as error:
        return explain(error, kafka)
    return None


def _deliver(producer: KafkaProducer, records: Iterable[Outgoing], seconds: float) -> None:
    sent = [
        producer.send(topic, value, key, None, partition, dated and round(dated * 1000))
        for topic, key, value, partition, dated in records
    ]
    producer.flush(seconds)
    for future in sent:
        future.get(seconds)
