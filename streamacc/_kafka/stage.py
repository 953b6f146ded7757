"""What both stages do alike: wait for the broker, join a group, and start again on any failure."""

import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import closing

from streamacc._config.config import Config
from streamacc._errors import ConfigError, StreamaccError
from streamacc._kafka import clients
from streamacc._kafka.clients import TopicPartition
from streamacc._kafka.clients.failures import WriteRefused
from streamacc._kafka.clients.reader import Assignment, Membership, Reassigned
from streamacc._kafka.partitioning import settle_partitioning
from streamacc._kafka.topics import ensure_topics
from streamacc._telemetry import Telemetry
from streamacc._wire.state import Partitioning

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 5.0
_REPEAT_SECONDS = 60
_TRIES_AS_A_MEMBER = 3
_STUCK_SECONDS = 180  # longer than any one wait that a stage makes
_MOURNING_SECONDS = 60  # long enough for a probe to see


class ThreadDied(Exception):
    """One of a stage's threads has ended before its time."""


class Complaints:
    """Logs a failure that repeats once a minute."""

    def __init__(self, config: Config, what: str) -> None:
        self._kafka = config.kafka
        self._what = what
        self._logged: dict[str, float] = {}

    def note(self, error: Exception) -> str:
        line, now = clients.explain(error, self._kafka), time.monotonic()
        logged = {said: at for said, at in self._logged.items() if now - at <= _REPEAT_SECONDS}
        if line not in logged:
            foreseen = isinstance(error, clients.KafkaError | StreamaccError | OSError)
            log.warning("%s will try again: %s", self._what, line, exc_info=not foreseen)
            self._logged = logged | {line: now}
        return line


class Refusals:
    """The topics that a stage cannot write to just now. Its threads share it."""

    def __init__(self, complaints: Complaints) -> None:
        self._complaints = complaints
        self._held: dict[str, tuple[str, float]] = {}  # the reason, and until when it holds

    def note(self, refusal: WriteRefused, seconds: float) -> None:
        self._held[refusal.topic] = self._complaints.note(refusal), time.monotonic() + seconds

    def clear(self, topics: Iterable[str] | None = None) -> None:
        for topic in list(self._held) if topics is None else topics:
            self._held.pop(topic, None)

    def __contains__(self, topic: object) -> bool:
        return topic in self._current()

    def reason(self) -> str:
        return "; ".join(self._current().values())

    def _current(self) -> dict[str, str]:
        now = time.monotonic()
        return {topic: why for topic, (why, until) in self._held.copy().items() if until > now}


class Stage(ABC):
    """Nothing in memory outlives an assignment, so recovery is always the same: begin again."""

    name: str
    _partitioning: Partitioning

    def __init__(self, config: Config, telemetry: Telemetry, stop: threading.Event) -> None:
        self.unready: str | None = "starting"
        self.last_turn = time.monotonic()  # when it last did its work, or waited for the broker
        self._config = config
        self._own = config.kafka.own_topics
        self._telemetry = telemetry
        self._stop = stop
        self._partitions: dict[str, int] = {}
        self._complaints = Complaints(config, self.name)
        self.refusals = Refusals(self._complaints)
        self._has_worked = False
        self._pause = 0.0
        self._failures = 0
        self._set_aside_at = -math.inf
        self._death = "", -math.inf

    def unhealthy(self, now: float) -> str | None:
        thread, died = self._death
        if now - died < _MOURNING_SECONDS:
            return f"{self.name} lost its thread {thread} {now - died:.0f} s ago"
        if now - self.last_turn > _STUCK_SECONDS + self._config.kafka.commit_interval:
            return f"{self.name} has got nowhere for {now - self.last_turn:.0f} s"
        return None

    def run(self) -> None:
        """Until told to stop. Raises ConfigError if the first start meets one."""
        while not self._stop.wait(self._pause):
            try:
                self._session()
            except Exception as error:
                if isinstance(error, ConfigError) and not self._has_worked:
                    raise
                if isinstance(error, clients.Unreachable):
                    self.last_turn = time.monotonic()
                if isinstance(error, ThreadDied):
                    self._death = str(error), time.monotonic()
                self.unready = self._complaints.note(error)
                self._pause = min(2 * self._pause + 0.25, _LONGEST_PAUSE)

    def _session(self) -> None:
        clients.probe(self._config.kafka)
        self._partitions = ensure_topics(self._config)
        self._partitioning = settle_partitioning(self._config.kafka, self._partitions, time.time())
        self.unready = "joining its group"
        with closing(self._membership()) as group:
            # It stays a member if it can: to leave and join again would stop every instance.
            while assignment := group.next_assignment(self._stop):
                try:
                    self._serve(group, assignment)
                except Reassigned:
                    self.refusals.clear()
                    self.unready = "joining its group"
                except clients.KafkaError as error:
                    self._failures += 1
                    if self._failures >= _TRIES_AS_A_MEMBER:
                        raise
                    self.unready = self._complaints.note(error)
                    clients.probe(self._config.kafka)

    def _worked(self) -> None:
        self.unready, self.last_turn = None, time.monotonic()
        self._has_worked, self._pause, self._failures = True, 0.0, 0

    def _set_aside(self, partition: TopicPartition, error: Exception) -> None:
        """Warn, once a minute, of stored messages that cannot be read."""
        if (now := time.monotonic()) - self._set_aside_at > _REPEAT_SECONDS:
            log.warning("set aside a message of %s[%d]: %s", *partition, error)
            self._set_aside_at = now

    @abstractmethod
    def _membership(self) -> Membership: ...

    @abstractmethod
    def _serve(self, group: Membership, assignment: Assignment) -> None:
        """Work on an assignment until it ends, or until told to stop."""
