"""Reads a domain's latest examples from the input topics, outside any group."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from streamacc._config.config import Config
from streamacc._counting.dry_run import DryRun
from streamacc._kafka import clients
from streamacc._kafka.clients.admin import Admin
from streamacc._kafka.clients.batches import rejection_of
from streamacc._kafka.clients.reader import LogReader, latest_records
from streamacc._kafka.topics import inspect_topics
from streamacc._records.reader import TopicReader
from streamacc._records.record import Record
from streamacc._records.rejection import Rejection
from streamacc._registry.store import SchemaStore

_MOST_RECORDS = 100_000  # of each topic
_MOST_BYTES = 20_000_000


def recent_records(config: Config, domain: str) -> Iterator[Record]:
    """Those that have ids, and that the daemon would count in its window now."""
    kafka, dry_run, now = config.kafka, DryRun(config), time.time()
    schemas = SchemaStore(config)
    with clients.connected(kafka):
        with closing(Admin(kafka)) as admin:
            sizes = inspect_topics(admin, config).partitions
        for topic in filter(sizes.__contains__, kafka.input_topics):
            reader = TopicReader(config, topic, schemas)
            pass_over = _ignore if reader.rows_stand_alone else None
            for record in _latest(config, topic, sizes[topic], now - config.longest_window):
                with suppress(Rejection):
                    rows = reader.records(record.key, record.value, record.headers, pass_over)
                    rows = [r for r in rows if r.domain == domain and (r.id is not None or r.ids)]
                    stamped = now if record.timestamp < 0 else record.timestamp / 1000
                    yield from dry_run.taken(rows, stamped, now, pass_over)


def _ignore(_: Rejection) -> None:
    """The daemon is the one to report it."""


def _latest(config: Config, topic: str, partitions: int, since: float) -> Iterator[Any]:
    glimpse = [
        r for r in latest_records(config.kafka, topic, range(partitions)) if not rejection_of(r)
    ]
    typical = sum(len(record.value or b"") for record in glimpse) / max(len(glimpse), 1)
    each = int(min(_MOST_RECORDS, _MOST_BYTES / max(typical, 1)) / partitions) + 1
    with closing(LogReader(config.kafka, topic, range(partitions))) as reader:
        ends = reader.end_offsets(reader.partitions)
        for partition, first in reader.first_since(reader.partitions, since).items():
            end = ends[partition]
            reader.seek(partition, end if first is None else max(first.offset, end - each))
        yield from (record for record in reader.to_the_end(ends) if not rejection_of(record))
