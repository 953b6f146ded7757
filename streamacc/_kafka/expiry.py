"""Deletes from our topics what has served its time, since Kafka's retention does not.

Retention deletes a file once its newest record is old, and compaction keeps merging new records
into the first file of the counts topic. So an owner deletes each key of its partitions itself.
"""

import threading
import time
from collections.abc import Mapping
from contextlib import closing
from functools import lru_cache, partial
from typing import Any

from streamacc._config.config import Config
from streamacc._config.fingerprint import Fingerprint
from streamacc._errors import ConfigError
from streamacc._kafka.clients.admin import Admin
from streamacc._kafka.clients.writer import Outgoing, Writer
from streamacc._kafka.stage import Complaints, Refusals
from streamacc._kafka.topics import retention, unsent_topic
from streamacc._units import MINUTE
from streamacc._wire.counts import Message, Part, Progress, RunMarker, Sampled
from streamacc._wire.framing import StoredTable, key_of, pack, table_key

_MOST_RECORDS = 10_000  # in a transaction
_TICK = key_of("tick", 0)
_NO_COUNTS = StoredTable((), b"", b"")


class Expiry:
    """When each key of one partition of the counts topic may go.

    It keeps the counting instances' time, so their last checkpoint stays while they are stopped.
    """

    def __init__(self, config: Config, partition: int) -> None:
        self._config, self._partition = config, partition
        self._retention = retention(config, config.longest_window)
        self._longest = _lifetime(config, config.longest_window)
        self._rules = lru_cache(maxsize=2**14)(partial(_rules, config))
        self._lock = threading.Lock()
        self._deadlines: dict[bytes, float] = {}
        self._last_parts: dict[str, Part] = {}  # by table, emptied
        self._now = 0.0

    def note(self, record: Any, message: Message | None) -> None:
        """The message is None for a deletion, and for a record that cannot be read."""
        written = record.timestamp / 1000
        with self._lock:
            if record.value is None:
                self._deadlines.pop(record.key, None)
                return
            self._deadlines[record.key] = self._deadline(message, written)
            if isinstance(message, Part):
                last = self._last_parts.get(message.name)
                if last is None or last.end <= message.end:
                    self._last_parts[message.name] = _emptied(message)
            elif isinstance(message, Progress):
                self._now = max(self._now, written)

    def due(self, now: float) -> list[Outgoing]:
        """A key stays due until its deletion has been read back.

        A table's last part is only emptied, while it could still show a longer window to lack it.
        """
        with self._lock:
            now = min(now, self._now)
            due = dict.fromkeys(key for key, time in self._deadlines.items() if time < now)
            parts = self._last_parts.items()
            self._last_parts = {name: p for name, p in parts if p.end + self._longest >= now}
            due |= {p.key: pack(p) for p in self._last_parts.values() if p.key in due}
        # An earlier release takes a deletion for lost counts of its date, so that is long ago.
        topic, dated = self._config.kafka.own_topics.counts, now - self._retention
        return [Outgoing(topic, key, value, self._partition, dated) for key, value in due.items()]

    def _deadline(self, message: Message | None, written: float) -> float:
        if isinstance(message, Part):
            lifetime, fingerprint = self._rules(message.name)
            ours = fingerprint and fingerprint.accepts(message.panes_hash, message.hash_parts)
            if not ours or (message.table == _NO_COUNTS and message == _emptied(message)):
                lifetime = self._longest
            return _shared_time(max(written, message.end) + lifetime)
        if isinstance(message, Sampled):
            return max(written, message.end) + self._rules(message.domain)[0]
        if isinstance(message, RunMarker):
            return written + self._longest
        return written + self._retention  # so a checkpoint outlasts all that its run counted


@lru_cache(maxsize=2**10)
def _shared_time(time: float) -> float:
    """One copy of it: the parts of a pane mostly have one deadline, and there are very many."""
    return time


def _emptied(part: Part) -> Part:
    """It says only when, and under what config, something was counted."""
    return Part(
        run=part.run,
        number=part.number,
        name=part.name,
        panes_hash=part.panes_hash,
        hash_parts=part.hash_parts,
        pane=part.pane,
        end=part.end,
        table=_NO_COUNTS,
    )


def _rules(config: Config, name: str) -> tuple[float, Fingerprint | None]:
    table = table_key(name)
    try:
        window = config.settings(table).window
        seconds = window.duration + window.pane_seconds
        return _lifetime(config, seconds), Fingerprint.of_panes(config, table)
    except ConfigError:  # stored under a config in which its globs did not clash
        return _lifetime(config, config.longest_window), None


def _lifetime(config: Config, window: float) -> float:
    return min(2 * window, retention(config, window))


class Sweeper:
    """Deletes from a thread of its own. The owner of partition 0 also tends the other topics."""

    def __init__(
        self, config: Config, expiries: Mapping[int, Expiry], joins: int, refusals: Refusals
    ) -> None:
        self._config, self._expiries = config, expiries
        self._joins, self._refusals = joins, refusals
        self._writer, self._closed = Writer(config.kafka), threading.Event()
        self.thread = threading.Thread(target=self._run, name="sweeper", daemon=True)
        self.thread.start()

    def close(self) -> None:
        self._closed.set()
        self.thread.join(1)

    def _run(self) -> None:
        config = self._config
        chores = [self._expire, *([self._tick, self._trim] if 0 in self._expiries else [])]
        complaints = Complaints(config, "deleting old records")
        shortest = min(settings.window.duration for settings in config.all_domain_settings)
        while not self._closed.wait(min(max(shortest / 2, 1), MINUTE)):
            for chore in chores:
                try:
                    chore()
                except Exception as error:  # noqa: BLE001 - logged, and the thread must outlive it
                    complaints.note(error)
        self._writer.close()

    def _expire(self) -> None:
        if self._config.kafka.own_topics.state in self._refusals:
            return  # the counts topic has the only copy of the labels that came since
        due = [record for each in self._expiries.values() for record in each.due(time.time())]
        for start in range(0, len(due), _MOST_RECORDS):
            if not self._closed.is_set():
                self._writer.commit(due[start : start + _MOST_RECORDS], {}, None)

    def _tick(self) -> None:
        """Kafka never compacts a topic's open file, and closes it only to write a later record."""
        own = self._config.kafka.own_topics
        ticks = [Outgoing(own.join_state, _TICK, None, number) for number in range(self._joins)]
        self._writer.commit([*ticks, Outgoing(own.state, _TICK, None, 0)], {}, None)

    def _trim(self) -> None:
        """Nothing reads these queues again from before the committed offsets."""
        kafka, unsent = self._config.kafka, unsent_topic(self._config.kafka)
        with closing(Admin(kafka)) as admin:
            admin.delete_what_was_read(kafka.own_topics.join, kafka.group_id)
            admin.delete_what_was_read(unsent, group=unsent)
