"""Reads a topic's latest records, outside any group."""

import time
from contextlib import closing
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError

from streamacc._config.sections import KafkaSettings
from streamacc._kafka import clients

_RECORDS = 100
_FEWEST_A_PARTITION = 4  # the last offsets may be the markers of transactions
_PATIENCE_SECONDS = 20


def latest_records(kafka: KafkaSettings, topic: str, partitions: int) -> list[Any]:
    """Up to about a hundred, from all partitions, the newest first."""
    places = [TopicPartition(topic, partition) for partition in range(partitions)]
    each = max(_FEWEST_A_PARTITION, _RECORDS // partitions)
    records = []
    with closing(clients.consumer(kafka, fetch_min_bytes=1)) as consumer:
        consumer.assign(places)
        starts, ends = consumer.beginning_offsets(places), consumer.end_offsets(places)
        for place in places:
            consumer.seek(place, max(starts[place], ends[place] - each))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while any(consumer.position(place) < ends[place] for place in places):
            if time.monotonic() > deadline:
                raise KafkaTimeoutError(f"could not read {topic}")
            for place, polled in consumer.poll(100).items():
                records += [record for record in polled if record.offset < ends[place]]
                if polled[-1].offset + 1 >= ends[place]:
                    consumer.pause(place)
    return sorted(records, key=lambda record: (record.timestamp, record.offset), reverse=True)
