"""Produces records to an input topic, at a chosen rate or as fast as the broker takes them."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from streamacc._config.config import Config
from streamacc._config.mapping import input_of
from streamacc._errors import ConfigError, StreamaccError
from streamacc._kafka import clients
from streamacc._kafka.clients.admin import Admin, Plan
from streamacc._kafka.clients.writer import BATCH_BYTES, Outgoing, Producer
from streamacc._kafka.topics import create_topics
from streamacc._records.batching import batched
from streamacc._records.record import Record

_ROWS_AT_A_TIME = 10_000
_STEP_SECONDS = 0.1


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
    with clients.connected(kafka), closing(Admin(kafka)) as admin:
        if not admin.partitions([topic]):
            create_topics(admin, kafka, [Plan(topic, kafka.partitions, {})])
        producer = Producer(kafka)
    most_bytes = min(BATCH_BYTES, config.limits.record_bytes)
    step = _ROWS_AT_A_TIME if rate is None else int(min(rate * _STEP_SECONDS, _ROWS_AT_A_TIME))
    sent, start = 0, time.monotonic()
    try:
        while rows := list(islice(records, max(1, step))):
            if rate is not None:
                time.sleep(max(0, start + sent / rate - time.monotonic()))
            producer.send(Outgoing(topic, None, value) for value in batched(rows, most_bytes))
            sent += len(rows)
            yield from rows
    except clients.KafkaError as error:
        progress = f"{sent:,} rows were sent, and up to {len(rows):,} more may have been"
        raise StreamaccError(f"{clients.explain(error, kafka)}; {progress}") from None
    finally:
        producer.close()
