"""Every place where we reach inside kafka-python, each for a fault of version 3.0.13."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
from kafka import KafkaConsumer, KafkaProducer
from kafka.consumer.fetcher import Fetcher
from kafka.coordinator.consumer import ConsumerCoordinator
from kafka.errors import CorruptRecordError, KafkaTimeoutError
from kafka.net.manager import KafkaConnectionManager
from kafka.net.transport import KafkaTCPTransport
from kafka.producer.sender import Sender
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import decode_varint

from streamacc._errors import ConfigError

JOIN_SECONDS = 120

# To replace a name that is gone would quietly do nothing.
_REPLACED = (
    (ConsumerCoordinator, "ensure_active_group"),
    (DefaultRecordBatch, "__iter__"),
    (Fetcher.PartitionRecords, "_contains_abort_marker"),
    (KafkaConnectionManager, "_build_transport"),
    (KafkaTCPTransport, "_sock_recv"),
    (Sender, "_can_split"),
)


@cache
def install() -> None:
    for owner, name in _REPLACED:
        if not hasattr(owner, name):
            raise ConfigError(f"this kafka-python has no {owner.__name__}.{name}; install 3.0.13")
    Fetcher.PartitionRecords._contains_abort_marker = contains_abort_marker
    DefaultRecordBatch.__iter__ = records_in


class AttentiveManager(KafkaConnectionManager):  # type: ignore[misc]
    """A broker gives its reason and hangs up. kafka-python drops the reason if both are in."""

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        receive = transport._sock_recv

        def last_words_first() -> tuple[bytes, Exception | None]:
            received, ending = receive()
            return received, None if received else ending

        transport._sock_recv = last_words_first
        return transport


def contains_abort_marker(_: object, batch: Any) -> bool:
    """Compaction leaves a transaction's marker as an empty batch, on which the fetcher raises."""
    return bool(batch.is_control_batch and getattr(next(batch, None), "abort", False))


class _BatchRecord(msgspec.Struct, gc=False):
    """What the fetcher asks of a record, without the cost of the client's properties."""

    size_in_bytes: int
    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    checksum: None = None

    def validate_crc(self) -> bool:
        return True  # the batch has the checksum, and the fetcher has checked it


def records_in(batch: Any) -> Iterator[_BatchRecord]:
    """Kafka takes a header key that is not UTF-8, and the client's reader never gets past it."""
    batch._maybe_uncompress()
    data, at, clock = bytes(batch._buffer), batch._pos, batch.timestamp_type
    first_offset, first_time = batch.base_offset, batch.first_timestamp
    appended = batch.max_timestamp if clock == batch.LOG_APPEND_TIME else None
    try:
        for _ in range(batch.records_count):
            size, start = decode_varint(data, at)
            later, at = decode_varint(data, start + 1)  # past a byte of attributes, never used
            further, at = decode_varint(data, at)
            key, at = _field(data, at)
            value, at = _field(data, at)
            count, at = decode_varint(data, at)
            headers: list[tuple[str, bytes | None]] = []
            while len(headers) < count:
                name, at = _field(data, at)
                content, at = _field(data, at)
                if name is None:
                    raise ValueError("a header has no key")
                headers.append((name.decode(errors="replace"), content))
            if count < 0 or at - start != size or at > len(data):
                raise ValueError("a record does not have the size that it states")
            time = appended or first_time + later
            yield _BatchRecord(size, first_offset + further, time, clock, key, value, headers)
        if at != len(data):
            raise ValueError("bytes follow the last record")
    except (ValueError, IndexError) as error:
        raise CorruptRecordError(f"the batch at offset {first_offset}: {error}") from None


def _field(data: bytes, at: int) -> tuple[bytes | None, int]:
    length, at = decode_varint(data, at)
    return (None, at) if length < 0 else (data[at : at + length], at + length)


def finish_joins_within_a_poll(consumer: KafkaConsumer) -> None:
    """A join that ends between two polls is thrown away, and the group rebalances again.

    So a poll that starts a join waits for its end, whatever its own timeout.
    """
    join = consumer._coordinator.ensure_active_group

    def join_to_the_end(timeout_ms: float | None = None) -> bool:
        if not join(timeout_ms=JOIN_SECONDS * 1000):
            raise KafkaTimeoutError("the consumer group did not finish rebalancing")
        return True

    consumer._coordinator.ensure_active_group = join_to_the_end


def refuse_to_split_batches(producer: KafkaProducer) -> None:
    """Splitting a batch that was too large makes `flush` raise an error that hides the cause, and
    winds back sequence numbers that batches in flight may already hold."""
    producer._sender._can_split = lambda batch, error: False


def send_offsets(producer: KafkaProducer, offsets: Any, member: Any, seconds: float) -> None:
    """The client's own transaction calls wait for ever for a broker that has gone."""
    _wait(
        producer,
        producer._transaction_manager.send_offsets_to_transaction(offsets, member),
        seconds,
    )


def commit(producer: KafkaProducer, seconds: float) -> None:
    _wait(producer, producer._transaction_manager.begin_commit(), seconds)


def discard(producer: KafkaProducer) -> None:
    """`close` raises before it stops the sender if anything is unsent, and so leaks a thread."""
    producer._unregister_cleanup()
    producer._closed = True
    producer._sender.force_close()


def _wait(producer: KafkaProducer, result: Any, seconds: float) -> None:
    producer._sender.wakeup()
    if not result.wait(timeout_ms=seconds * 1000):
        raise KafkaTimeoutError("a transaction got no answer")
