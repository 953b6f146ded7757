"""Produces records to an input topic, at a chosen rate or as fast as the broker takes them."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from kafka.errors import KafkaError

from streamacc._config.config import Config
from streamacc._config.mapping import input_of
from streamacc._errors import ConfigError, StreamaccError
from streamacc._formats.batching import batched
from streamacc._formats.record import Record
from streamacc._kafka import clients, workarounds
from streamacc._kafka.topics import Plan, create_topics

_ROWS_AT_A_TIME = 10_000
_STEP_SECONDS = 0.1
_BATCH_BYTES = 256 * 1024
_PATIENCE_MS = 30_000


def native_topic(config: Config) -> str:
    for topic in config.kafka.input_topics:
        if input_of(config.inputs, topic) is None:
            return topic
    raise ConfigError(
        "`send` writes native records, but `inputs` maps every input topic; "
        "add one that it does not map to kafka.input_topics"
    )


def send(
    config: Config, topic: str, records: Iterator[Record], rate: float | None = None
) -> Iterator[Record]:
    """Yields each record once the broker has it. `rate` is in records a second."""
    kafka = config.kafka
    with clients.connected(kafka):
        if not clients.partitions_of(kafka, topic):
            with closing(clients.admin(kafka)) as admin:
                create_topics(admin, kafka, [Plan(topic, kafka.partitions)])
        producer = clients.producer(
            kafka, linger_ms=5, batch_size=_BATCH_BYTES, max_block_ms=_PATIENCE_MS
        )
    patience = int(kafka.client.get("delivery_timeout_ms", _PATIENCE_MS)) / 1000
    most_bytes = min(_BATCH_BYTES, config.limits.record_bytes)
    step = _ROWS_AT_A_TIME if rate is None else int(min(rate * _STEP_SECONDS, _ROWS_AT_A_TIME))
    sent, start = 0, time.monotonic()
    try:
        while rows := list(islice(records, max(1, step))):
            if rate is not None:
                time.sleep(max(0, start + sent / rate - time.monotonic()))
            for delivery in [producer.send(topic, value) for value in batched(rows, most_bytes)]:
                delivery.get(patience)
            sent += len(rows)
            yield from rows
    except KafkaError as error:
        progress = f"{sent:,} rows were sent, and up to {len(rows):,} more may have been"
        raise StreamaccError(f"{clients.explain(error, kafka)}; {progress}") from None
    finally:
        workarounds.discard(producer)
