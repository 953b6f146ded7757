"""What both stages do alike: wait for the broker, join a group, and start again on any failure."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from contextlib import closing, suppress

from streamacc._config.config import Config
from streamacc._engine.telemetry import Telemetry
from streamacc._errors import ConfigError, StreamaccError
from streamacc._kafka import clients
from streamacc._kafka.clients.membership import Assignment, Membership, Reassigned
from streamacc._kafka.topics import OwnTopics, ensure_topics

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 5.0
_REPEAT_SECONDS = 60


class Complaints:
    """Logs a failure that repeats once a minute."""

    def __init__(self, config: Config, what: str) -> None:
        self._kafka = config.kafka
        self._what = what
        self._last = "", 0.0

    def note(self, error: Exception) -> str:
        line, now = clients.explain(error, self._kafka), time.monotonic()
        if line != self._last[0] or now - self._last[1] > _REPEAT_SECONDS:
            foreseen = isinstance(error, clients.KafkaError | StreamaccError | OSError)
            log.warning("%s will try again: %s", self._what, line, exc_info=not foreseen)
            self._last = line, now
        return line


class Stage(ABC):
    """Nothing in memory outlives an assignment, so recovery is always the same: begin again."""

    name: str

    def __init__(self, config: Config, telemetry: Telemetry, stop: threading.Event) -> None:
        self.unready: str | None = "starting"
        self.last_turn = time.monotonic()  # when it last did its work, or waited for the broker
        self._config = config
        self._own = OwnTopics.of(config.kafka)
        self._telemetry = telemetry
        self._stop = stop
        self._partitions: dict[str, int] = {}
        self._complaints = Complaints(config, self.name)
        self._has_worked = False
        self._pause = 0.0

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
                self.unready = self._complaints.note(error)
                self._pause = min(2 * self._pause + 0.25, _LONGEST_PAUSE)

    def _session(self) -> None:
        clients.probe(self._config.kafka)
        self._partitions = ensure_topics(self._config)
        self.unready = "joining its group"
        with closing(self._join()) as group:
            while assignment := group.next_assignment(self._stop):
                # An instance that was fenced keeps its consumer, or all would rebalance again.
                with suppress(Reassigned):
                    self._serve(group, assignment)
                self.unready = "joining its group"

    def _worked(self) -> None:
        self.unready, self.last_turn = None, time.monotonic()
        self._has_worked, self._pause = True, 0.0

    def _current_partitions(self, group: Membership) -> dict[str, int]:
        """Partitions can be added at any time, and the consumer keeps watch on its own topics."""
        for topic, known in group.partitions().items():
            self._partitions[topic] = max(self._partitions[topic], known)
        return self._partitions

    @abstractmethod
    def _join(self) -> Membership: ...

    @abstractmethod
    def _serve(self, group: Membership, assignment: Assignment) -> None:
        """Work on an assignment until it ends, or until told to stop."""
