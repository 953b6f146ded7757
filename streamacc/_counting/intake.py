"""Sends a record on its way: into a pane's count, or to the join."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from streamacc._config.config import Config
from streamacc._counting.admission import Admission
from streamacc._counting.commit import CELLS_PER_RECORD
from streamacc._counting.counter import PaneCounter
from streamacc._records.batch import checked_id
from streamacc._records.mapper import SetAside
from streamacc._records.record import Record, epoch_seconds
from streamacc._records.rejection import Rejection
from streamacc._records.shapes import batch_of, single_output
from streamacc._summaries.key import TableKey, linked_column
from streamacc._wire.framing import MOST_BYTES, stored_name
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
        self._counters = admission.domains
        self._longest = config.limits.name_length

    def take(self, record: Record, stamped: float, clock: Clock) -> int:
        try:
            now, domain, outputs = clock.now, record.domain, record.outputs
            time = stamped if record.timestamp is None else epoch_seconds(record.timestamp)
            counter = self._counters.get(domain) or self._admission.counter(TableKey(domain), now)
            pane = counter.pane(time, now, clock.latest)
            if outputs is None:
                example_id, outputs = self._vetted(counter, record, now)
            elif record.ids is not None or (
                record.id is None and list in map(type, outputs.values())
            ):
                return self._take_batch(counter, record, pane, time, clock.seen(stamped))
            elif record.id is None or not counter.needs_ids:
                return counter.count(outputs, None, pane, record)
            elif counter.joins_whole:
                example_id, outputs = self._vetted(counter, record, now)
            else:
                example_id = checked_id(record.id, self._longest)
                if not counter.feeds_link:
                    return counter.count(outputs, example_id, pane, record)
                piece = Piece(domain, example_id, _joinable(outputs), time, clock.seen(stamped))
                return counter.count(outputs, example_id, pane, record) + self._link(piece)
            piece = Piece(domain, example_id, outputs, time, clock.seen(stamped))
            if counter.described:
                piece.segments = counter.segments.present(record.segments)
                piece.context = counter.context.present(record.context)
            return self._join(counter, piece)
        except Rejection as rejection:
            raise rejection.of([record]) from None

    def take_rows(
        self, rows: Sequence[Record], stamped: float, clock: Clock, set_aside: SetAside | None
    ) -> int:
        """Take the rows of one mapped record: all or none, unless bad ones can be set aside."""
        if set_aside is not None:
            work = 0
            for row in rows:
                try:
                    work += self.take(row, stamped, clock)
                except Rejection as rejection:
                    set_aside(rejection)
            return work
        try:
            for row in rows[1:]:  # the first is checked as it is taken
                self._vet_row(row, stamped, clock)
            return sum(self.take(row, stamped, clock) for row in rows)
        except Rejection as rejection:
            raise rejection.of(rows) from None

    def _vet_row(self, row: Record, stamped: float, clock: Clock) -> None:
        counter = self._admission.counter(TableKey(row.domain), clock.now)
        time = stamped if row.timestamp is None else epoch_seconds(row.timestamp)
        counter.pane(time, clock.now, clock.latest)
        if row.outputs is None or (counter.joins_whole and row.id is not None):
            self._vetted(counter, row, clock.now)
        else:
            counter.vet(_joinable(row.outputs) if counter.feeds_link else row.outputs, clock.now)
            if counter.needs_ids and row.id is not None:
                checked_id(row.id, self._longest)

    def _take_batch(
        self, counter: PaneCounter, record: Record, pane: int, time: float, seen: float
    ) -> int:
        batch = batch_of(record, counter.settings, self._config.limits, counter.habits)
        if record.ids is None and record.id is None:
            return counter.count_batch(batch, pane)
        ids = [
            None if written is None else checked_id(written, self._longest)
            for written in (batch.ids if counter.needs_ids else ())
        ]
        pieces = [
            Piece(record.domain, example_id, _joinable(batch.example(row)), time, seen)
            for row, example_id in enumerate(
                ids if counter.feeds_link or counter.joins_whole else ()
            )
            if example_id is not None
        ]
        batch = replace(batch, ids=ids)
        if not counter.joins_whole:
            return counter.count_batch(batch, pane) + sum(map(self._link, pieces))
        counter.decoder.decode(batch)  # which rejects now what could not be counted later
        named = np.array([example_id is not None for example_id in ids], bool)
        for row, piece in zip(np.flatnonzero(named).tolist(), pieces, strict=True):
            piece.segments = {f: each[row] for f, each in batch.segments.items() if each[row]}
            piece.context = {f: each[row] for f, each in batch.context.items() if each[row]}
        work = counter.count_batch(batch.take(np.flatnonzero(~named)), pane)
        return work + sum(self._join(counter, piece) for piece in pieces)

    def _vetted(
        self, counter: PaneCounter, record: Record, now: float
    ) -> tuple[str, dict[str, Any]]:
        """The id and the outputs of one example's record, if they are fit to be joined."""
        outputs = _joinable(single_output(record) if record.outputs is None else record.outputs)
        example_id = checked_id(record.id, self._longest)
        counter.vet(outputs, now)
        return example_id, outputs

    def _join(self, counter: PaneCounter, piece: Piece) -> int:
        if not counter.settings.audit.budget:  # so no request will ever show it
            piece.context = None
        self.pieces.append(piece)
        cost = CELLS_PER_RECORD if piece.context else _CELLS_PER_PIECE
        return cost + (self._link(piece) if counter.feeds_link else 0)

    def _link(self, piece: Piece) -> int:
        """For `logic`, a family's outputs are joined again, into one table with all its columns."""
        table = stored_name(TableKey(self._config.family(piece.name), linked=True))
        outputs = {linked_column(piece.name, name): v for name, v in piece.outputs.items()}
        self.pieces.append(Piece(table, piece.id, outputs, piece.time, piece.seen))
        return _CELLS_PER_PIECE * len(outputs)


def _joinable(outputs: dict[str, Any]) -> dict[str, Any]:
    """A piece that the join topic refused would fail every commit, for ever."""
    try:
        if len(msgspec.msgpack.encode(outputs)) <= MOST_BYTES:
            return outputs
    except (OverflowError, RecursionError):
        pass
    raise Rejection("too_large", "an example's outputs are too large to be joined")
