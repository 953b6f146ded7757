"""Follows the estimates topic: the latest record of each domain and method."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from streamacc._config.config import Config
from streamacc._estimating.board import DomainView
from streamacc._kafka.clients.reader import LogReader
from streamacc._results import SCHEMA, Estimate

log = logging.getLogger(__name__)


class Follower:
    """Starts with all that the topic holds."""

    def __init__(self, config: Config, partitions: Iterable[int]) -> None:
        self._config = config
        self._latest: dict[bytes | None, Estimate] = {}
        self._warned = False
        self._reader = LogReader(config.kafka, config.kafka.output_topic, partitions)
        self._apply(self._reader.to_the_end())

    def catch_up(self) -> bool:
        """Whether anything has arrived."""
        return self._apply(self._reader.arrived())

    def views(self) -> dict[str, DomainView]:
        """By name, with each domain's methods in the config's order."""
        by_domain: dict[str, dict[str, Estimate]] = {}
        for estimate in sorted(self._latest.values(), key=lambda e: (e.domain, e.method)):
            by_domain.setdefault(estimate.domain, {})[estimate.method] = estimate
        views = {}
        for domain, found in by_domain.items():
            leading = [found.pop(name) for name in self._config.methods(domain) if name in found]
            views[domain] = DomainView((*leading, *found.values()))
        return views

    def close(self) -> None:
        self._reader.close()

    def _apply(self, records: Iterable[Any]) -> bool:
        # By time, since a key moves to another partition when some are added.
        newest: dict[bytes | None, Any] = {}
        for record in records:
            seen = newest.setdefault(record.key, record)
            if record.partition == seen.partition or record.timestamp >= seen.timestamp:
                newest[record.key] = record
        for key, record in newest.items():
            self._latest.pop(key, None)
            if record.value is not None and (estimate := self._decoded(record.value)):
                self._latest[key] = estimate
        return bool(newest)

    def _decoded(self, value: bytes) -> Estimate | None:
        with suppress(ValueError, RecursionError):
            if (estimate := msgspec.json.decode(value, type=Estimate)).schema == SCHEMA:
                return estimate
        if not self._warned:
            topic = self._config.kafka.output_topic
            log.warning("skipping records of %s that are not estimates of schema %d", topic, SCHEMA)
            self._warned = True
        return None
