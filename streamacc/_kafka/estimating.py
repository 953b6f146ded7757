"""The estimating stage on Kafka: restore the windows from the counts topic, and keep them fresh."""

import logging
import threading
import time
from contextlib import closing

from streamacc._config.config import Config
from streamacc._estimating.board import Board
from streamacc._estimating.owner import Owner
from streamacc._estimating.publication import Refresh
from streamacc._kafka.clients import TopicPartition
from streamacc._kafka.clients.membership import Assignment, Membership
from streamacc._kafka.clients.reader import latest_values
from streamacc._kafka.partitioning import Stored, advice, stored_partitioning
from streamacc._kafka.publisher import Publisher
from streamacc._kafka.refresher import Refresher
from streamacc._kafka.stage import Stage, ThreadDied
from streamacc._telemetry import Telemetry
from streamacc._wire.counts import Gap, Message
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

    def _membership(self) -> Membership:
        kafka = self._config.kafka
        return Membership(kafka, f"{kafka.group_id}-owners", [self._own.counts])

    def _serve(self, group: Membership, assignment: Assignment) -> None:
        self.unready = "restoring its windows"
        stored = self._stored_state(group, assignment)
        self._partitioning = partitioning = stored_partitioning(stored) or self._partitioning
        if words := advice(self._config.kafka, partitioning, self._partitions | group.partitions()):
            log.warning("%s", words)
        owned = {partition.partition for partition in assignment.partitions}
        owner = Owner(self._config, owned, partitioning.counts)
        for partition in owned:
            owner.note_gap(partition, Gap(partitioning.changed, "partitioning"))
        self._restore_state(owner, stored)
        self._board.remove([domain for domain in self._board.snapshot() if not owner.owns(domain)])
        offsets = self._restore_counts(group, assignment, owner) if owned else {}
        self._board.remove(self._board.snapshot().keys() - owner.domains())
        publisher = Publisher(self._config, self._telemetry, assignment, offsets)

        def deliver(refresh: Refresh) -> None:
            refresh.record_in(self._board, self._telemetry)
            publisher.submit(refresh)

        refresher = Refresher(owner, self._config.estimation.interval, self._telemetry, deliver)
        with closing(publisher), closing(refresher):
            while not self._stop.is_set():
                self._read(group, owner, offsets)
                for thread in *refresher.threads, publisher.thread:
                    if not thread.is_alive():
                        raise ThreadDied(thread.name)
                if refresher.turning(time.monotonic()):
                    self._worked()

    def _stored_state(self, group: Membership, assignment: Assignment) -> Stored:
        for partition in assignment.partitions:
            group.committed(partition)  # the last owner's final transaction has then ended
        topic = self._own.state
        return latest_values(self._config.kafka, topic, range(self._partitions[topic]))

    def _restore_state(self, owner: Owner, stored: Stored) -> None:
        for (_, key), value in stored.items():
            if (state_key := StateKey.unpack(key)) and owner.owns(state_key.domain):
                try:
                    owner.restore(state_key, unpack(value, State))
                except Exception as error:  # noqa: BLE001 - whatever it holds must stop nothing else
                    log.warning("set aside %s of %s: %s", key.decode(), self._own.state, error)

    def _restore_counts(
        self, group: Membership, assignment: Assignment, owner: Owner
    ) -> dict[TopicPartition, int]:
        """Nothing is published until this is done, since part of a window is worse than none."""
        started, partitions = time.monotonic(), assignment.partitions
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
                    self._set_aside(partition, error)
                    owner.note_gap(partition.partition, Gap(record.timestamp / 1000, "unreadable"))
        for partition, offset in offsets.items():
            offsets[partition] = group.position(partition) or offset
