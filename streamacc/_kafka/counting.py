"""The counting stage on Kafka: read the inputs, and commit the counts with the offsets."""

import logging
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any

from streamacc._engine.counting.intake import Clock
from streamacc._engine.counting.run import Run
from streamacc._join.changelog import Chunk, restored_chunks
from streamacc._kafka.clients import TopicPartition
from streamacc._kafka.clients.membership import Assignment, Membership
from streamacc._kafka.clients.reader import LogReader, latest_values
from streamacc._kafka.clients.writer import Writer
from streamacc._kafka.commits import CommitRecords
from streamacc._kafka.cursors import Cursor, Cursors
from streamacc._kafka.stage import Stage
from streamacc._wire.framing import unpack
from streamacc._wire.join import JoinMessage, Watermark
from streamacc._wire.state import Model, Published, State, StateKey

log = logging.getLogger(__name__)


class CountingStage(Stage):
    name = "counting"

    @cached_property
    def _writer(self) -> Writer:
        """One for every run, so that each ends the last one's transaction and keeps its timeout."""
        return Writer(self._config.kafka)

    def _join(self) -> Membership:
        kafka = self._config.kafka
        answers = [kafka.audit_answers_topic] if self._config.audited else []
        return Membership(kafka, kafka.group_id, [*kafka.input_topics, self._own.join, *answers])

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
            now = time.time()
            cursors = Cursors(group, assignment.partitions, now - config.longest_window, now)
            state_partitions = range(self._partitions[self._own.state])
            state = LogReader(config.kafka, self._own.state, state_partitions)
            stack.enter_context(closing(state))
            established: set[str] = set()
            models: dict[str, Model] = {}
            _follow(state.to_the_end(), established, models)
            run = Run(config, uuid.uuid4().hex[:16], self._pending_joins(assignment), established)
            run.models = models
            records = CommitRecords(config, run.name, cursors)
            log.info("counting %s", _listing(assignment.partitions))

            def commit() -> None:
                if config.kafka.labels_topic is not None:
                    _follow(state.arrived(), set(), models)
                now = time.time()
                try:
                    work = run.flush(now)
                    outgoing = records.of(work, self._current_partitions(group), now)
                    writer.commit(outgoing, cursors.offsets(now), assignment)
                except Exception:
                    with self._telemetry as totals:
                        totals.commit_failures += 1
                    raise
                work.record_in(self._telemetry)
                with self._telemetry as totals:
                    totals.lag = {(p.topic, p.partition): c.lag for p, c in cursors.items()}
                self._worked()

            due = time.monotonic() + min(config.kafka.commit_interval, 0.5)
            while not self._stop.is_set():
                for partition, polled in group.poll().items():
                    unread = iter(polled)
                    while self._read(run, partition, unread, cursors[partition]):
                        commit()
                if time.monotonic() >= due:
                    cursors.survey(time.time())
                    commit()
                    due = time.monotonic() + config.kafka.commit_interval
            commit()

    def _read(
        self, run: Run, partition: TopicPartition, records: Iterator[Any], cursor: Cursor
    ) -> bool:
        """Give the run records until they end or it is full, and say whether it is."""
        now = time.time()
        if partition.topic in self._config.kafka.input_topics:
            clock = Clock(now, now + self._config.limits.future, cursor.watermark)
            if (last := run.read(partition.topic, records, clock)) is not None:
                cursor.passed(last, now)
            return run.full
        for record in records:
            if partition.topic == self._own.join:
                message = unpack(record.value, JoinMessage)
                run.read_join(record, message, now)
                if isinstance(message, Watermark):
                    cursor.inputs.update(message.reached, message.partitions)
            else:
                run.read_answer(record, now)
            cursor.passed(record, now)
            if run.full:
                break
        return run.full

    def _pending_joins(self, assignment: Assignment) -> list[Chunk]:
        held = [p.partition for p in assignment.partitions if p.topic == self._own.join]
        latest: dict[int, dict[bytes, bytes]] = defaultdict(dict)
        stored = latest_values(self._config.kafka, self._own.join_state, held) if held else {}
        for (partition, key), value in stored.items():
            latest[partition][key] = value
        return [chunk for p, values in latest.items() for chunk in restored_chunks(p, values)]


def _follow(records: Iterable[Any], established: set[str], models: dict[str, Model]) -> None:
    """Take from the state topic the two things that counting needs of the owners."""
    for record in records:
        domain, kind, _ = StateKey.unpack(record.key) or ("", None, "")
        if kind == "listing":
            established.discard(domain)
        elif kind == "model":
            models.pop(domain, None)
        else:
            continue
        state = record.value and unpack(record.value, State)
        if isinstance(state, Model):
            models[domain] = state
        elif isinstance(state, Published) and state.established:
            established.add(domain)


def _listing(partitions: list[TopicPartition]) -> str:
    numbers: dict[str, list[int]] = defaultdict(list)
    for topic, number in partitions:
        numbers[topic].append(number)
    return ", ".join(f"{topic}{held}" for topic, held in numbers.items())
