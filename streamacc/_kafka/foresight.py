"""Reads our own topics, to tell beforehand what a new config would cost."""

from collections.abc import Iterator, Mapping
from contextlib import closing, suppress

from streamacc._config.config import Config
from streamacc._estimating.restarts import restarts
from streamacc._kafka.clients.reader import LogReader, latest_values
from streamacc._kafka.partitioning import stored_partitioning
from streamacc._kafka.topics import OwnTopics
from streamacc._wire.counts import Message, Part
from streamacc._wire.framing import FormatError, unpack
from streamacc._wire.state import MonitorEntry, State, StateKey


def foreseen_restarts(config: Config, sizes: Mapping[str, int]) -> dict[str, set[str]]:
    own = OwnTopics.of(config.kafka)
    state = latest_values(config.kafka, own.state, range(sizes[own.state]))
    partitioning = stored_partitioning(state)
    in_use = partitioning.counts if partitioning else sizes[own.counts]
    with closing(LogReader(config.kafka, own.counts, range(in_use))) as reader:
        return restarts(config, _parts(reader), in_use, _entries(state))


def _parts(reader: LogReader) -> Iterator[tuple[int, Part]]:
    for record in reader.to_the_end():
        with suppress(FormatError):  # the daemon warns of what it cannot read
            if isinstance(message := unpack(record.value, Message), Part):
                yield record.partition, message


def _entries(state: Mapping[tuple[int, bytes], bytes]) -> Iterator[tuple[StateKey, MonitorEntry]]:
    for (_, written), value in state.items():
        with suppress(FormatError):
            key = StateKey.unpack(written)
            if key and isinstance(entry := unpack(value, State), MonitorEntry):
                yield key, entry
