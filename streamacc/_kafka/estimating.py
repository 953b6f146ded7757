"""The estimating stage on Kafka: restore the windows from the counts topic, and keep them fresh."""

import logging
import threading
import time
from contextlib import closing

from streamacc._config.config import Config
from streamacc._estimating.board import Board, Refresh
from streamacc._estimating.owner import Owner
from streamacc._kafka.clients.reader import Assignment, Membership, Offsets, latest_values
from streamacc._kafka.expiry import Expiry, Sweeper
from streamacc._kafka.partitioning import partitioning_advice, stored_partitioning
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
        self._expiries: dict[int, Expiry] = {}

    def _membership(self) -> Membership:
        kafka = self._config.kafka
        return Membership(kafka, f"{kafka.group_id}-owners", [self._own.counts])

    def _serve(self, group: Membership, assignment: Assignment) -> None:
        self.unready = "restoring its windows"
        for held in assignment.partitions:
            group.committed(held)  # the last owner's final transaction has then ended
        topic = self._own.state
        stored = latest_values(self._config.kafka, topic, range(self._partitions[topic]))
        self._partitioning = partitioning = stored_partitioning(stored) or self._partitioning
        sizes = self._partitions | group.partitions()
        if advice := partitioning_advice(self._config.kafka, partitioning, sizes):
            log.warning("%s", advice)
        owned = {partition.partition for partition in assignment.partitions}
        owner = Owner(self._config, owned, partitioning.counts)
        self._expiries = {partition: Expiry(self._config, partition) for partition in owned}
        for partition in owned:
            owner.note_gap(partition, Gap(partitioning.changed, "partitioning"))
        for (_, key), value in stored.items():
            self._restore_state(owner, key, value)
        shown = *self._board.snapshot(), *self._board.silent()
        self._board.remove([domain for domain in shown if not owner.owns(domain)])
        offsets = self._restore_counts(group, assignment, owner) if owned else {}
        self._board.remove(self._board.snapshot().keys() - owner.domains())
        publisher = Publisher(self._config, self._telemetry, assignment, offsets, self.refusals)
        sweeper = Sweeper(self._config, self._expiries, partitioning.join, self.refusals)

        def deliver(refresh: Refresh) -> None:
            refresh.record_in(self._board, self._telemetry)
            publisher.submit(refresh)

        refresher = Refresher(owner, self._config.estimation.interval, self._telemetry, deliver)
        with closing(sweeper), closing(publisher), closing(refresher):
            while not self._stop.is_set():
                self._read(group, owner, offsets)
                for thread in *refresher.threads, publisher.thread, sweeper.thread:
                    if not thread.is_alive():
                        raise ThreadDied(thread.name)
                if refresher.turning(time.monotonic()):
                    self._worked()

    def _restore_state(self, owner: Owner, key: bytes, value: bytes) -> None:
        if (state_key := StateKey.unpack(key)) and owner.owns(state_key.domain):
            try:
                owner.restore(state_key, unpack(value, State))
            except Exception as error:  # noqa: BLE001 - whatever it holds must stop nothing else
                log.warning("set aside %s of %s: %s", key.decode(), self._own.state, error)

    def _restore_counts(self, group: Membership, assignment: Assignment, owner: Owner) -> Offsets:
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
        seconds = time.monotonic() - started
        log.info("restored %d domains of %s in %.2f s", len(owner.domains()), assignment, seconds)
        return offsets

    def _read(self, group: Membership, owner: Owner, offsets: Offsets) -> None:
        for partition, records in group.poll().items():
            now = time.time()
            for record in records:
                message = None
                try:
                    if record.value is not None:
                        message = unpack(record.value, Message)
                        owner.receive(partition.partition, message, now)
                except FormatError as error:
                    self._set_aside(partition, error)
                    owner.note_gap(partition.partition, Gap(record.timestamp / 1000, "unreadable"))
                self._expiries[partition.partition].note(record, message)
        for partition, offset in offsets.items():
            offsets[partition] = group.position(partition) or offset
