"""Sends a decoded record on its way: into a pane's count, or to the join."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from streamacc._config.config import Config
from streamacc._engine.counting.admission import Admission
from streamacc._engine.counting.counter import DomainCounter
from streamacc._formats.record import Id, Record, checked_id, epoch_seconds
from streamacc._formats.rejection import Rejection
from streamacc._summaries.key import linked_column, linked_domain
from streamacc._wire.framing import MOST_BYTES
from streamacc._wire.join import Piece

_CELLS_PER_PIECE = 50


@dataclass(frozen=True, slots=True)
class Clock:
    """When records are read."""

    now: float  # by the windows' clock, which in a replay is the log's own
    latest: float  # a record dated after this is from the future
    watermark: float  # the stream time of the partition that they come from

    def seen(self, stamped: float) -> float:
        """The stream time at which a record with this Kafka timestamp is read."""
        return max(self.watermark, min(stamped, self.now))


class Intake:
    """A record is taken whole or not at all. `take` returns the work added, in cells."""

    def __init__(self, config: Config, admission: Admission) -> None:
        self.pieces: list[Piece] = []
        self._config = config
        self._admission = admission
        self._counters = admission.counters
        self._longest = config.limits.name_length

    def take(self, record: Record, stamped: float, clock: Clock) -> int:
        now, latest = clock.now, clock.latest
        time = stamped if record.timestamp is None else epoch_seconds(record.timestamp)
        counter = self._counters.get(record.domain) or self._admission.counter(record.domain, now)
        pane = counter.pane(time, now, latest)
        outputs = record.outputs
        if outputs is None:
            example_id, outputs = self._vetted(counter, record, now)
            piece = Piece(record.domain, example_id, outputs, time, clock.seen(stamped))
            self.pieces.append(piece)
            return _CELLS_PER_PIECE + (self._link(piece) if counter.linked else 0)
        if record.ids is not None or (record.id is None and list in map(type, outputs.values())):
            length = counter.reader.batch_length(record)
            if length is not None:
                return self._take_batch(counter, record, length, pane, time, clock.seen(stamped))
        if record.id is None or not (counter.needs_ids or counter.linked):
            return counter.count(outputs, None, pane)
        example_id = checked_id(record.id, self._longest)
        if not counter.linked:
            return counter.count(outputs, example_id, pane)
        _check_size(outputs)
        piece = Piece(record.domain, example_id, outputs, time, clock.seen(stamped))
        return counter.count(outputs, example_id, pane) + self._link(piece)

    def take_rows(self, rows: Sequence[Record], stamped: float, clock: Clock) -> int:
        """Take the rows that one mapped record stands for, if every one of them is sound."""
        now, latest = clock.now, clock.latest
        for row in rows[1:]:  # the first is checked as it is taken
            counter = self._admission.counter(row.domain, now)
            time = stamped if row.timestamp is None else epoch_seconds(row.timestamp)
            counter.pane(time, now, latest)
            if row.outputs is None:
                self._vetted(counter, row, now)
            else:
                counter.vet(row.outputs, now)
                self._ids(counter, [row.id])
                if counter.linked:
                    _check_size(row.outputs)
        return sum(self.take(row, stamped, clock) for row in rows)

    def _take_batch(
        self, counter: DomainCounter, record: Record, size: int, pane: int, time: float, seen: float
    ) -> int:
        columns = record.outputs or {}
        ids = self._ids(counter, record.ids or [None] * size)
        pieces = []
        for row, example_id in enumerate(ids if counter.linked else ()):
            if example_id is not None:
                outputs = {name: column and column[row] for name, column in columns.items()}
                _check_size(outputs)
                pieces.append(Piece(record.domain, example_id, outputs, time, seen))
        return counter.count_batch(columns, ids, pane) + sum(map(self._link, pieces))

    def _ids(self, counter: DomainCounter, ids: Sequence[Id | None]) -> list[str | None]:
        if not (counter.needs_ids or counter.linked):
            return [None] * len(ids)
        return [None if each is None else checked_id(each, self._longest) for each in ids]

    def _vetted(
        self, counter: DomainCounter, record: Record, now: float
    ) -> tuple[str, dict[str, Any]]:
        """The id and the output of one classifier's record, if they are fit to be joined."""
        if record.classifier is None:
            raise Rejection(
                "invalid_record",
                "the record has neither `outputs` nor `classifier`; `inputs` maps other shapes",
            )
        if record.id is None:
            raise Rejection("invalid_record", "one classifier's output needs an `id` to be joined")
        example_id = checked_id(record.id, self._longest)
        outputs = {record.classifier: record.output}
        _check_size(outputs)
        counter.vet(outputs, now)
        return example_id, outputs

    def _link(self, piece: Piece) -> int:
        """For `logic`, a family's outputs are joined again, as one domain with all its columns."""
        family = linked_domain(self._config.family(piece.domain))
        outputs = {linked_column(piece.domain, name): v for name, v in piece.outputs.items()}
        self.pieces.append(Piece(family, piece.id, outputs, piece.time, piece.seen))
        return _CELLS_PER_PIECE * len(outputs)


def _check_size(outputs: dict[str, Any]) -> None:
    """A piece that the join topic refused would fail every commit, for ever."""
    try:
        fits = len(msgspec.msgpack.encode(outputs)) <= MOST_BYTES
    except (OverflowError, RecursionError):
        fits = False
    if not fits:
        raise Rejection("too_large", "an example's outputs are too large to be joined")
