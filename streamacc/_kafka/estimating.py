"""The estimating stage on Kafka: restore the windows from the counts topic, and keep them fresh."""

import logging
import threading
import time
from contextlib import closing

from streamacc._config.config import Config
from streamacc._engine.board import Board
from streamacc._engine.estimating.owner import Owner
from streamacc._engine.estimating.publication import Refresh
from streamacc._engine.telemetry import Telemetry
from streamacc._kafka.clients import TopicPartition
from streamacc._kafka.clients.membership import Assignment, Membership
from streamacc._kafka.clients.reader import latest_values
from streamacc._kafka.publisher import Publisher
from streamacc._kafka.refresher import Refresher
from streamacc._kafka.stage import Stage
from streamacc._wire.counts import Message
from streamacc._wire.framing import FormatError, unpack
from streamacc._wire.state import State, StateKey

log = logging.getLogger(__name__)

_ABSORB_SECONDS = 1.0


class EstimatingStage(Stage):
    name = "estimating"

    def __init__(
        self, config: Config, telemetry: Telemetry, stop: threading.Event, board: Board
    ) -> None:
        super().__init__(config, telemetry, stop)
        self._board = board

    def _join(self) -> Membership:
        kafka = self._config.kafka
        return Membership(kafka, f"{kafka.group_id}-owners", [self._own.counts])

    def _serve(self, group: Membership, assignment: Assignment) -> None:
        owned = {partition.partition for partition in assignment.partitions}
        owner = Owner(self._config, owned, self._current_partitions(group)[self._own.counts])
        self._board.remove([domain for domain in self._board.snapshot() if not owner.owns(domain)])
        offsets = self._restore(group, assignment, owner) if owned else {}
        self._board.remove(self._board.snapshot().keys() - owner.domains())
        publisher = Publisher(self._config, self._telemetry, assignment, offsets)

        def deliver(refresh: Refresh) -> None:
            refresh.record_in(self._board, self._telemetry, self._config)
            publisher.submit(refresh)

        refresher = Refresher(owner, self._config.estimation.interval, self._telemetry, deliver)
        with closing(publisher), closing(refresher):
            while not self._stop.is_set():
                self._read(group, owner, offsets)
                if refresher.turning:
                    self._worked()

    def _restore(
        self, group: Membership, assignment: Assignment, owner: Owner
    ) -> dict[TopicPartition, int]:
        """Nothing is published until this is done, since part of a window is worse than none."""
        self.unready, started = "restoring its windows", time.monotonic()
        partitions = assignment.partitions
        for partition in partitions:
            group.committed(partition)  # the last owner's final transaction has then ended
        state = self._own.state
        stored = latest_values(self._config.kafka, state, range(self._partitions[state]))
        for (_, key), value in stored.items():
            if state_key := StateKey.unpack(key):
                owner.restore(state_key, unpack(value, State))
        offsets, ends = group.first_offsets(partitions), group.end_offsets(partitions)
        for partition, offset in offsets.items():
            group.seek(partition, offset)
        absorbed = started
        while not self._stop.is_set() and any(offsets[p] < ends[p] for p in partitions):
            self._read(group, owner, offsets)
            if time.monotonic() - absorbed > _ABSORB_SECONDS:
                owner.absorb(time.time())
                absorbed = self.last_turn = time.monotonic()
        owner.absorb(time.time())
        domains, seconds = len(owner.domains()), time.monotonic() - started
        numbers = [partition.partition for partition in partitions]
        log.info(
            "restored %d domains of %s%s in %.2f s", domains, self._own.counts, numbers, seconds
        )
        return offsets

    def _read(self, group: Membership, owner: Owner, offsets: dict[TopicPartition, int]) -> None:
        for partition, records in group.poll().items():
            now = time.time()
            for record in records:
                try:
                    owner.receive(partition.partition, unpack(record.value, Message), now)
                except FormatError as error:
                    self._complaints.note(error)
                    owner.note_unreadable(partition.partition, record.timestamp / 1000)
        for partition, offset in offsets.items():
            offsets[partition] = group.position(partition) or offset
