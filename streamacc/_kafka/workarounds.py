"""Every place where we reach inside kafka-python, each for a fault of version 3.0.13."""

from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.consumer.fetcher import Fetcher
from kafka.errors import KafkaTimeoutError
from kafka.net.manager import KafkaConnectionManager

JOIN_SECONDS = 120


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


def read_past_empty_markers() -> None:
    """Compaction leaves a transaction's marker as an empty batch, on which the fetcher raises."""

    def contains_abort_marker(_: object, batch: Any) -> bool:
        return bool(batch.is_control_batch and getattr(next(batch, None), "abort", False))

    Fetcher.PartitionRecords._contains_abort_marker = contains_abort_marker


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
