"""A run: all that one instance counts between two rebalances, restarts or failed commits.

It begins empty at the committed offsets and writes under keys of its own. So counting never
restores, and a run whose commit fails is simply thrown away.
"""

from collections.abc import Collection, Iterable, Iterator

import msgspec

from streamacc._config.config import Config
from streamacc._counting.admission import Admission
from streamacc._counting.commit import CELLS_PER_RECORD, Commit, Rejections
from streamacc._counting.counter import PaneCounter
from streamacc._counting.intake import Clock, Intake
from streamacc._counting.join.stream import Chunk, Join
from streamacc._counting.rejected import RejectedCounts
from streamacc._labels.intake import LabelIntake, read_answer
from streamacc._records.decoding import Schemas, json_decoder
from streamacc._records.reader import TopicReader
from streamacc._records.record import AnswerRecord, Incoming, LabelRecord, Record
from streamacc._records.rejection import Rejection
from streamacc._records.shapes import Ambiguous
from streamacc._wire.join import JoinMessage
from streamacc._wire.state import Model

_CELLS_PER_LABEL = 200  # so that a commit holds at most 50,000 ids


class Run:
    def __init__(
        self,
        config: Config,
        name: str,
        restored: Iterable[Chunk] = (),
        established: Collection[str] = (),
        schemas: Schemas | None = None,
    ) -> None:
        """`established` domains have outputs on some instance. The caller may add to them."""
        self.name, self._established = name, established
        self.models: dict[str, Model] = {}
        self._config = config
        self._decode_answer = json_decoder(config.limits.record_bytes, AnswerRecord)
        self._decode_label = json_decoder(config.limits.record_bytes, LabelRecord)
        topics = (*config.kafka.input_topics, *config.kafka.truth_topics)
        self._readers = {topic: TopicReader(config, topic, schemas) for topic in topics}
        self._rejections = Rejections(config.kafka.dead_letter_topic is not None)
        self._admission = Admission(config, name, established)
        self._intake = Intake(config, self._admission)
        self._rejected = RejectedCounts(config, name, self._admission)
        self._ambiguous: list[tuple[Record, Incoming, Clock]] = []  # tried again at the commit
        self._late_labels = LabelIntake(config, name, self._has_outputs)
        self._join = Join(config, name, restored)
        self._commit = Commit()

    @property
    def full(self) -> bool:
        """Whether it is time to commit, whatever the clock says."""
        return self._commit.room <= 0

    def read(self, topic: str, records: Iterator[Incoming], clock: Clock) -> Incoming | None:
        """Count records until they end or the commit is full, and return the last one read.

        SchemaUnavailable leaves the run sound, with the record that raised it not counted.
        """
        commit, reader, take = self._commit, self._readers[topic], self._intake.take
        decode = reader.decode
        origin = None
        for origin in records:
            try:
                if reader.mapper is None:
                    record = decode(origin.value, origin.headers)
                    commit.room -= take(record, origin.timestamp / 1000, clock)
                else:
                    self._read_rows(reader, origin, clock)
            except Rejection as rejection:
                if rejection.records is None:
                    rejection.of(reader.remains(origin.key, origin.value, origin.headers))
                if isinstance(rejection, Ambiguous) and len(rows := rejection.records or ()) == 1:
                    self._ambiguous.append((rows[0], origin, clock))
                    commit.room -= CELLS_PER_RECORD + len(origin.value or b"")
                else:
                    self._reject(origin, rejection, clock)
            if commit.room <= 0:
                break
        return origin

    def set_aside(self, last: Incoming, rejection: Rejection, records: int, now: float) -> None:
        """Reject a batch of records that could not even be unpacked."""
        self._rejections.set_aside(last, rejection, self._commit, now)
        self._commit.rejected[rejection.reason] += records - 1

    def read_answer(self, origin: Incoming, now: float) -> None:
        commit = self._commit
        try:
            answer = self._decode_answer(origin.value)
            commit.messages.append(read_answer(answer, self._config, now))
            commit.room -= CELLS_PER_RECORD
        except Rejection as rejection:
            self._rejections.set_aside(origin, rejection, commit, now)

    def read_label(self, origin: Incoming, now: float, native: bool = False) -> None:
        """A `native` label is not of a topic, whatever its origin is called."""
        reader = None if native else self._readers.get(origin.topic)
        try:
            if reader is None:
                rows = [self._decode_label(origin.value)]
            else:
                rows = reader.records(origin.key, origin.value, origin.headers)
            self._late_labels.take(rows, origin.timestamp / 1000, now)
            self._commit.room -= _CELLS_PER_LABEL * len(rows)
        except Rejection as rejection:
            self._rejections.set_aside(origin, rejection, self._commit, now)

    def read_join(self, origin: Incoming, message: JoinMessage, now: float) -> None:
        """Count the examples that a message on the join topic closes."""
        for joined in self._join.receive(origin.partition, message):
            try:
                counter = self._admission.counter(joined.key, now)
                pane = counter.pane(joined.time, now)
                self._commit.room -= counter.count(joined.outputs, joined.id, pane, joined)
                if (alone := len(joined.outputs) == 1) or joined.early:
                    counter.note_incomplete(pane, joined.early, alone)
            except Rejection as rejection:
                whole = Record(joined.key.name, joined.id, None, joined.outputs)
                place = origin.topic, origin.partition, origin.offset, origin.timestamp
                example = Incoming(*place, msgspec.json.encode(whole))
                self._rejections.set_aside(example, rejection, self._commit, now)
                if not joined.key.linked:
                    self._rejected.add(whole, rejection.reason, joined.time, Clock(now, now, 0))

    def flush(self, now: float) -> Commit:
        """Hand over all that is to be written. If writing it fails, the run is over."""
        for record, origin, clock in self._ambiguous:
            try:
                self._intake.take(record, origin.timestamp / 1000, clock)
            except Rejection as rejection:
                self._reject(origin, rejection, clock)
        commit, self._commit, self._ambiguous = self._commit, Commit(), []
        PaneCounter.flush(self._admission.all(), commit, self.models, now)
        counters = self._admission.domains.items()
        levels = {name: c.remembering.level(now) for name, c in counters if c.remembering}
        commit.messages += self._late_labels.flush(levels, now)
        commit.messages += self._rejected.flush(now)
        self._admission.release_idle(now)
        commit.pieces, self._intake.pieces = self._intake.pieces, []
        commit.changelog = self._join.changes()
        commit.joins = self._join.take_events()
        commit.pending_joins = self._join.pending
        return commit

    def _has_outputs(self, domain: str) -> bool:
        return domain in self._established or self._admission.has_outputs(domain)

    def _read_rows(self, reader: TopicReader, origin: Incoming, clock: Clock) -> None:
        """Where rows stand alone, the sound ones count even if the record is rejected."""
        faults: list[Rejection] = []
        set_aside = faults.append if reader.rows_stand_alone else None
        rows = reader.records(origin.key, origin.value, origin.headers, set_aside)
        self._commit.room -= self._intake.take_rows(rows, origin.timestamp / 1000, clock, set_aside)
        for fault in faults[1:]:
            self._count_rejected(origin, fault, clock)
        if faults:
            raise faults[0]

    def _reject(self, origin: Incoming, rejection: Rejection, clock: Clock) -> None:
        self._rejections.set_aside(origin, rejection, self._commit, clock.now)
        self._count_rejected(origin, rejection, clock)

    def _count_rejected(self, origin: Incoming, rejection: Rejection, clock: Clock) -> None:
        for record in rejection.records or ():
            self._rejected.add(record, rejection.reason, origin.timestamp / 1000, clock)
