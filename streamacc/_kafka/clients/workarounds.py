"""What we replace inside kafka-python, each for a fault of version 3.0.13.

`network.py` and `batches.py` hold the two largest replacements. For each fault, a test in
tests/kafka/test_client_faults.py fails once the client no longer has it.
"""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

import kafka
from kafka import KafkaConsumer, KafkaProducer
from kafka.consumer.fetcher import Fetcher
from kafka.errors import KafkaTimeoutError
from kafka.net.sasl import register_sasl_mechanism
from kafka.record.default_records import DefaultRecordBatch

from streamacc._errors import ConfigError
from streamacc._kafka.clients.batches import WholeBatch, records_in
from streamacc._kafka.clients.sasl import IamSignIn

CLIENT_VERSION = "3.0.13"
JOIN_SECONDS = 120
_POLL_BYTES = 16 * 2**20
_SHORTEST_WAIT_SECONDS = 0.05

_unpack_committed = Fetcher.PartitionRecords._unpack_records


@cache
def install() -> None:
    """We rely on private names, on the layout of what they hold, and on when each is called.

    No look at another version could vouch for all that, and exact counts rest on it.
    """
    if kafka.__version__ != CLIENT_VERSION:
        raise ConfigError(
            f"kafka-python {kafka.__version__} is installed; install kafka-python=={CLIENT_VERSION}"
        )
    register_sasl_mechanism("AWS_MSK_IAM", IamSignIn, overwrite=True)
    Fetcher.PartitionRecords._contains_abort_marker = contains_abort_marker
    Fetcher.PartitionRecords.take = _take
    Fetcher.PartitionRecords._unpack_records = _unpack_records
    DefaultRecordBatch.__iter__ = lambda batch: iter([WholeBatch(batch)])


def contains_abort_marker(_: object, batch: Any) -> bool:
    """Compaction leaves a transaction's marker as an empty batch, on which the fetcher raises."""
    return bool(batch.is_control_batch and getattr(next(batch, None), "abort", False))


def _unpack_records(fetched: Any, *arguments: Any) -> Iterator[Any]:
    """The client reads the records of formats from before Kafka 0.11 by itself."""
    for found in _unpack_committed(fetched, *arguments):
        yield from records_in(found.value[0], fetched) if type(found.value) is tuple else [found]


def _take(fetched: Any, most: int) -> list[Any]:
    """Stops at a number of bytes too. After a failure the client's own would spin for ever."""
    records, enough = [], fetched.bytes_read + _POLL_BYTES
    try:
        for record in islice(fetched.record_iterator, most):
            records.append(record)
            if fetched.bytes_read > enough:
                break
    except Exception:
        fetched.drain()  # the rest is fetched again, and then fails at once
        if not records:
            raise
    return records


def bound_the_bytes_of_a_poll(consumer: KafkaConsumer) -> None:
    """The client bounds what it fetches, but not what that unpacks to."""
    append = consumer._fetcher._append

    def append_until_full(polled: Any, fetched: Any, most: int, update_offsets: bool) -> int:
        before = fetched.bytes_read
        taken: int = append(polled, fetched, most, update_offsets)
        return most if fetched.bytes_read - before > _POLL_BYTES else taken

    consumer._fetcher._append = append_until_full


def wait_for_every_leader(consumer: KafkaConsumer) -> None:
    """Asked for offsets during an election, the client leaves that partition out of its answer."""
    by_leader = consumer._fetcher._group_list_offset_requests

    def all_or_none(wanted: Any) -> Any:
        found = by_leader(wanted)
        return found if sum(map(len, found.values())) == len(wanted) else {}

    consumer._fetcher._group_list_offset_requests = all_or_none


def rest_while_a_heartbeat_is_overdue(consumer: KafkaConsumer) -> None:
    """Otherwise a poll spins, and each turn adds callbacks to the fetch that it waits for."""
    until_due = consumer._coordinator.time_to_next_poll
    consumer._coordinator.time_to_next_poll = lambda: max(until_due(), _SHORTEST_WAIT_SECONDS)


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
    result = producer._transaction_manager.send_offsets_to_transaction(offsets, member)
    _wait(producer, result, seconds)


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
