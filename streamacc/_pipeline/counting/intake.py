"""Sends a decoded record on its way: into a pane's count, or to the join."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from streamacc._config.config import Config
from streamacc._counts.linked import linked_column, linked_domain
from streamacc._pipeline.counting.admission import Admission
from streamacc._pipeline.counting.domain import DomainCounter
from streamacc._pipeline.joining.pieces import Piece
from streamacc._pipeline.reading.record import Id, Record, checked_id, epoch_seconds
from streamacc._pipeline.reading.rejection import Rejection
from streamacc._pipeline.stored import MOST_BYTES

_CELLS_PER_PIECE = 50


class Moment(NamedTuple):
    """When records are read."""

    now: float  # by the windows' clock, which in a replay is the log's own
    latest: float  # a record dated after this is from the future
    reached: float  # the stream time of the partition that they come from


class Intake:
    """A record is taken whole or not at all. `take` returns the work added, in cells."""

    def __init__(self, config: Config, admission: Admission) -> None:
        self.pieces: list[Piece] = []
        self._config = config
        self._admission = admission
        self._counters = admission.counters
        self._longest = config.limits.name_length

    def take(self, record: Record, stamped: float, moment: Moment) -> int:
        now, latest, _ = moment
        time = stamped if record.timestamp is None else epoch_seconds(record.timestamp)
        if time > latest:
            raise Rejection("future", "the record is dated past limits.future from now", time)
        counter = self._counters.get(record.domain) or self._admission.counter(record.domain, now)
        pane = counter.pane(time, now)
        outputs = record.outputs
        if outputs is None:
            return self._forward(counter, self._piece(counter, record, time, stamped, moment))
        if record.id is None or record.ids is not None:
            listed = record.ids is not None or list in map(type, outputs.values())
            if listed and (length := counter.reader.batch_length(record)) is not None:
                return self._take_batch(counter, record, length, time, stamped, moment)
            return counter.count(outputs, None, pane)
        if not (counter.needs_ids or counter.linked):
            return counter.count(outputs, None, pane)
        example_id = checked_id(record.id, self._longest)
        if counter.linked:
            _check_size(outputs)
        cost = counter.count(outputs, example_id, pane)
        seen = _seen(stamped, moment)
        return cost + self._link(counter, Piece(record.domain, example_id, outputs, time, seen))

    def take_rows(self, rows: Sequence[Record], stamped: float, moment: Moment) -> int:
        """Take the rows that one mapped record stands for, if every one of them is sound."""
        for row in rows[1:]:
            time = stamped if row.timestamp is None else epoch_seconds(row.timestamp)
            if time > moment.latest:
                return self.take(row, stamped, moment)  # which rejects it
            counter = self._admission.counter(row.domain, moment.now)
            counter.pane(time, moment.now)
            if row.outputs is None:
                self._piece(counter, row, time, stamped, moment)
            else:
                counter.vet(row.outputs, moment.now)
                self._ids(counter, [row.id])
        return sum(self.take(row, stamped, moment) for row in rows)

    def _take_batch(
        self,
        counter: DomainCounter,
        record: Record,
        length: int,
        time: float,
        stamped: float,
        moment: Moment,
    ) -> int:
        columns = record.outputs or {}
        ids = self._ids(counter, record.ids or [None] * length)
        links = []
        for row, example_id in enumerate(ids if counter.linked else ()):
            if example_id is not None:
                outputs = {name: column and column[row] for name, column in columns.items()}
                _check_size(outputs)
                links.append(
                    Piece(record.domain, example_id, outputs, time, _seen(stamped, moment))
                )
        cost = counter.count_batch(columns, ids, counter.pane(time, moment.now))
        return cost + sum(self._link(counter, piece) for piece in links)

    def _ids(self, counter: DomainCounter, ids: Sequence[Id | None]) -> list[str | None]:
        if not (counter.needs_ids or counter.linked):
            return [None] * len(ids)
        return [None if each is None else checked_id(each, self._longest) for each in ids]

    def _piece(
        self, counter: DomainCounter, record: Record, time: float, stamped: float, moment: Moment
    ) -> Piece:
        if record.classifier is None:
            raise Rejection(
                "invalid_record",
                "the record has neither `outputs` nor `classifier`; `inputs` maps other shapes",
            )
        if record.id is None:
            raise Rejection("invalid_record", "one classifier's output needs an `id` to be joined")
        outputs = {record.classifier: record.output}
        example_id = checked_id(record.id, self._longest)
        _check_size(outputs)
        counter.vet(outputs, moment.now)
        return Piece(record.domain, example_id, outputs, time, _seen(stamped, moment))

    def _forward(self, counter: DomainCounter, piece: Piece) -> int:
        self.pieces.append(piece)
        return _CELLS_PER_PIECE + self._link(counter, piece)

    def _link(self, counter: DomainCounter, piece: Piece) -> int:
        """For `logic`, a family's outputs are joined again, as one domain with all its columns."""
        if not counter.linked:
            return 0
        family = linked_domain(self._config.family(piece.domain))
        outputs = {linked_column(piece.domain, name): v for name, v in piece.outputs.items()}
        self.pieces.append(Piece(family, piece.id, outputs, piece.time, piece.seen))
        return _CELLS_PER_PIECE * len(outputs)


def _seen(stamped: float, moment: Moment) -> float:
    return max(moment.reached, min(stamped, moment.now))


def _check_size(outputs: dict[str, Any]) -> None:
    """A piece that the join topic refused would fail every commit, for ever."""
    try:
        fits = len(msgspec.msgpack.encode(outputs)) <= MOST_BYTES
    except (OverflowError, RecursionError):
        fits = False
    if not fits:
        raise Rejection("too_large", "an example's outputs are too large to be joined")
