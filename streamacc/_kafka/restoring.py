"""What a counting run takes from our compacted topics. What cannot be read stops nothing."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from streamacc._config.sections import KafkaSettings
from streamacc._counting.join.changelog import Chunk, restored_chunks
from streamacc._kafka.clients.reader import latest_values
from streamacc._kafka.clients.writer import Outgoing
from streamacc._kafka.topics import OwnTopics
from streamacc._wire.framing import FormatError, unpack
from streamacc._wire.state import PARTITIONING_KEY, Model, Partitioning, Published, State, StateKey

log = logging.getLogger(__name__)


@dataclass
class SharedState:
    """The little that counting needs of the state topic."""

    partitioning: Partitioning
    established: set[str] = field(default_factory=set)
    models: dict[str, Model] = field(default_factory=dict)

    def follow(self, records: Iterable[Any]) -> None:
        for record in records:
            with suppress(FormatError):  # the domain's owner warns of it
                self._take(record.key, record.value)

    def _take(self, key: bytes, value: bytes | None) -> None:
        domain, kind, _ = StateKey.unpack(key) or ("", None, "")
        if key == PARTITIONING_KEY:
            self.partitioning = unpack(value, Partitioning)
        elif kind == "listing":
            self.established.discard(domain)
            if value and isinstance(state := unpack(value, State), Published) and state.established:
                self.established.add(domain)
        elif kind == "model":
            self.models.pop(domain, None)
            if value and isinstance(state := unpack(value, State), Model):
                self.models[domain] = state


def pending_joins(kafka: KafkaSettings, held: list[int]) -> tuple[list[Chunk], list[Outgoing]]:
    """The chunks of these join partitions, and records that delete those that cannot be read."""
    topic = OwnTopics.of(kafka).join_state
    slices: dict[tuple[int, bytes], dict[bytes, bytes]] = defaultdict(dict)
    for (partition, key), value in (latest_values(kafka, topic, held) if held else {}).items():
        slices[partition, key.rpartition(b",")[0]][key] = value  # a key ends in its slice's number
    chunks: list[Chunk] = []
    deletions: list[Outgoing] = []
    for (partition, _), stored in slices.items():
        try:
            chunks += restored_chunks(partition, stored)
        except (FormatError, ValueError) as error:
            log.warning("set aside pending joins of %s[%d]: %s", topic, partition, error)
            deletions += [Outgoing(topic, key, None, partition) for key in stored]
    return chunks, deletions
