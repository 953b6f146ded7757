"""The counting stage on Kafka: read the inputs, and commit the counts with the offsets.

A run takes little from our compacted topics, and what it cannot read there stops nothing.
"""

import logging
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from operator import length_hint
from typing import Any

from streamacc._config.config import Config
from streamacc._config.sections import KafkaSettings
from streamacc._counting.intake import Clock
from streamacc._counting.join.stream import Chunk, restored_chunks
from streamacc._counting.run import Run
from streamacc._kafka.clients import TopicPartition
from streamacc._kafka.clients.batches import rejection_of
from streamacc._kafka.clients.reader import Assignment, LogReader, Membership, latest_values
from streamacc._kafka.clients.writer import Outgoing, Writer
from streamacc._kafka.commits import CommitRecords
from streamacc._kafka.cursors import Cursors
from streamacc._kafka.stage import Complaints, Stage
from streamacc._kafka.unsent import DivertingWriter
from streamacc._records.decoding import SchemaUnavailable
from streamacc._registry.store import SchemaStore
from streamacc._telemetry import Telemetry
from streamacc._wire.counts import Gap
from streamacc._wire.framing import FormatError, unpack
from streamacc._wire.join import JoinMessage, Watermark
from streamacc._wire.state import PARTITIONING_KEY, Model, Partitioning, Published, State, StateKey

log = logging.getLogger(__name__)


class CountingStage(Stage):
    name = "counting"

    def __init__(self, config: Config, telemetry: Telemetry, stop: threading.Event) -> None:
        super().__init__(config, telemetry, stop)
        self._schemas = SchemaStore(config)
        self._waiting = Complaints(config, "a record that needs a schema waits, and counting")

    @cached_property
    def _writer(self) -> Writer:
        """One for every run, so that each ends the last one's transaction and keeps its timeout."""
        return DivertingWriter(self._config.kafka, self.refusals)

    def _membership(self) -> Membership:
        kafka = self._config.kafka
        answers = [kafka.audit_answers_topic] if self._config.audited else []
        topics = [*kafka.input_topics, *kafka.truth_topics, self._own.join, *answers]
        return Membership(kafka, kafka.group_id, topics)

    def _serve(self, group: Membership, assignment: Assignment) -> None:
        try:
            if assignment.partitions:
                self._count(group, assignment)
            while not self._stop.is_set():  # there are more instances than partitions
                self._worked()
                group.poll()
        finally:
            with self._telemetry as totals:
                totals.lag, totals.pending_joins = {}, 0

    def _count(self, group: Membership, assignment: Assignment) -> None:
        config = self._config
        self.unready = "starting a run"
        with ExitStack() as stack:
            writer = stack.enter_context(closing(self._writer))
            writer.open()
            # In this order: the committed offsets wait for open transactions, which write the rest.
            cursors = Cursors(config, group, assignment.partitions, time.time())
            state_partitions = range(self._partitions[self._own.state])
            reader = LogReader(config.kafka, self._own.state, state_partitions)
            stack.enter_context(closing(reader))
            state = _SharedState(self._partitioning)
            state.follow(reader.to_the_end())
            held = [n for topic, n in assignment.partitions if topic == self._own.join]
            in_use = [number for number in held if number < state.partitioning.join]
            chunks, deletions = pending_joins(config.kafka, in_use)
            if deletions:
                cursors.note_gap(Gap(time.time(), "unreadable_join"))
            run = Run(config, uuid.uuid4().hex[:16], chunks, state.established, self._schemas)
            del chunks  # the run lets each go when it is done with
            run.models = state.models
            records = CommitRecords(config, run.name, cursors, state.partitioning)
            log.info("counting %s", assignment)

            def commit() -> None:
                if config.kafka.labels_topic is not None or config.takes_late_labels:
                    state.follow(reader.arrived())
                now = time.time()
                try:
                    work = run.flush(now)
                    # Partitions can be added to an input at any time.
                    for topic, size in group.partitions().items():
                        self._partitions[topic] = max(self._partitions[topic], size)
                    outgoing = chain(deletions, records.of(work, self._partitions, now))
                    writer.commit(outgoing, cursors.offsets(now), assignment)
                except Exception:
                    with self._telemetry as totals:
                        totals.commit_failures += 1
                    raise
                deletions.clear()
                work.record_in(self._telemetry)
                with self._telemetry as totals:
                    totals.lag = {(p.topic, p.partition): c.lag for p, c in cursors.items()}
                self._worked()

            due = time.monotonic() + min(config.kafka.commit_interval, 0.5)
            while not self._stop.is_set():
                for partition, polled in group.poll().items():
                    for _ in self._take(run, partition, polled, cursors):
                        commit()
                if time.monotonic() >= due:
                    cursors.survey(time.time())
                    commit()
                    due = time.monotonic() + config.kafka.commit_interval
            commit()

    def _take(
        self, run: Run, partition: TopicPartition, polled: list[Any], cursors: Cursors
    ) -> Iterator[None]:
        """Give the run what a poll brought from one partition, yielding whenever it is full."""
        cursors.note_undated(partition, polled, time.time())
        last = polled[-1]  # only that one can stand for a batch that is too large
        rejection = rejection_of(last)
        records = polled[:-1] if rejection else polled
        unread = iter(records)
        try:
            while self._read(run, partition, unread, cursors):
                yield
        except SchemaUnavailable as error:
            self._waiting.note(error)
            cursors.wait_at(partition, records[-1 - length_hint(unread)].offset)
            return
        if rejection:
            run.set_aside(last, rejection, last.value.records, time.time())
            cursors[partition].passed(last, time.time())

    def _read(
        self, run: Run, partition: TopicPartition, records: Iterator[Any], cursors: Cursors
    ) -> bool:
        """Give the run records until they end or it is full, and say whether it is."""
        now, cursor = time.time(), cursors[partition]
        if partition.topic in self._config.kafka.input_topics:
            clock = Clock(now, now + self._config.limits.future, cursor.watermark)
            if (last := run.read(partition.topic, records, clock)) is not None:
                cursor.passed(last, now)
            return run.full
        for record in records:
            if partition.topic == self._own.join:
                self._read_join(run, partition, record, cursors, now)
            elif partition.topic in self._config.kafka.truth_topics:
                run.read_label(record, now)
            else:
                run.read_answer(record, now)
            cursor.passed(record, now)
            if run.full:
                break
        return run.full

    def _read_join(
        self, run: Run, partition: TopicPartition, record: Any, cursors: Cursors, now: float
    ) -> None:
        try:
            message = unpack(record.value, JoinMessage)
        except FormatError as error:
            self._set_aside(partition, error)
            cursors.note_gap(Gap(min(now, record.timestamp / 1000), "unreadable_join"))
            return
        run.read_join(record, message, now)
        if isinstance(message, Watermark):
            cursors[partition].inputs.update(message.reached, message.partitions)


@dataclass
class _SharedState:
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
    topic = kafka.own_topics.join_state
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
