"""Admits a record's domain, and sends it on its way: into a pane's count, or to the join."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamacc._config.config import Config
from streamacc._counting.commit import CELLS_PER_RECORD, Commit
from streamacc._counting.counter import PaneCounter
from streamacc._kinds.decoder import Decoder
from streamacc._records.batch import checked_id
from streamacc._records.mapper import SetAside
from streamacc._records.record import Id, Record, epoch_seconds
from streamacc._records.rejection import Rejection
from streamacc._records.shapes import batch_of, single_output
from streamacc._summaries.key import TableKey, linked_column
from streamacc._wire.framing import MOST_BYTES, stored_name
from streamacc._wire.join import Piece

_CELLS_PER_PIECE = 50

_MOST_CELLS_HELD = 1_000_000


class Admission:
    """Which domains are counted, once there are more names than limits.domains allows.

    First come, first served; but a flood of names cannot take the place of a domain that the
    config names, or of one that was `established` before this run began.
    """

    def __init__(self, config: Config, run: str, established: Iterable[str]) -> None:
        self.domains: dict[str, PaneCounter] = {}  # by the name that records give
        self._linked: dict[str, PaneCounter] = {}
        self._config = config
        self._run = run
        self.numbers = count()  # of parts
        self._awaited = set(established)
        self._awaited_until = math.inf

    def counter(self, key: TableKey, now: float) -> PaneCounter:
        counters = self._linked if key.linked else self.domains
        if key.name not in counters:
            privileged = key.linked or self.has_outputs(key.name)
            held = None if privileged else len(self.domains) + len(self._awaited)
            decoder = Decoder(self._config, key, held)
            counters[key.name] = PaneCounter(self._config, decoder, self._run, self.numbers, now)
            if not key.linked:
                self._awaited.discard(key.name)
        return counters[key.name]

    def has_outputs(self, domain: str) -> bool:
        """Whether it is known to have them, or is meant to. Such a domain is never crowded out."""
        counter = self.domains.get(domain)
        return (
            bool(counter and counter.used)
            or domain in self._awaited
            or domain in self._config.domains
        )

    def all(self) -> list[PaneCounter]:
        return [*self.domains.values(), *self._linked.values()]

    def release_idle(self, now: float) -> None:
        self._awaited_until = min(self._awaited_until, now + self._config.longest_window)
        if now > self._awaited_until:
            self._awaited.clear()
        for domain in [name for name, counter in self.domains.items() if counter.idle(now)]:
            del self.domains[domain]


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


class Interpretation(NamedTuple):
    """What a record says of its first example."""

    domain: str
    id: Id | None
    examples: int
    outputs: dict[str, tuple[Any, str | None]]  # as written, and what it counts as


class DryRun:
    """Puts records through the intake and keeps nothing, to see how they would fare."""

    def __init__(self, config: Config) -> None:
        self._limits = config.limits
        self._admission = Admission(config, "dry_run", ())
        self._intake = Intake(config, self._admission)
        self._held = 0

    def take(self, rows: Sequence[Record], stamped: float, now: float) -> None:
        """Raises the Rejection that the daemon would, for the rows of one Kafka record."""
        clock = Clock(now, now + self._limits.future, now)
        self._held += self._intake.take_rows(rows, stamped, clock, None)
        if self._held > _MOST_CELLS_HELD:
            for counter in self._admission.all():
                counter.flush(Commit(), None, now)
            self._intake.pieces.clear()
            self._held = 0

    def taken(
        self, rows: Sequence[Record], stamped: float, now: float, set_aside: SetAside | None
    ) -> list[Record]:
        """The rows that would count: all or none, unless bad ones can be set aside."""
        if set_aside is None:
            self.take(rows, stamped, now)
            return list(rows)
        sound = []
        for row in rows:
            try:
                self.take([row], stamped, now)
            except Rejection as rejection:
                set_aside(rejection)
            else:
                sound.append(row)
        return sound

    def reading(self, record: Record) -> Interpretation:
        """Of a record that has been taken."""
        counter = self._admission.domains[record.domain]
        batch = batch_of(record, counter.settings, self._limits, counter.habits)
        outputs = batch.example(0) if len(batch) else dict.fromkeys(batch.outputs)
        layout, kind = counter.decoder.layout_of(outputs), counter.decoder.kind
        cells = np.array(layout.row(outputs), kind.cell)
        read = kind.written(counter.settings, layout.classifiers, cells)
        meant = {
            classifier: (outputs.get(classifier), None if output is None else str(output))
            for classifier, output in zip(layout.classifiers, read, strict=True)
        }
        return Interpretation(record.domain, next(iter(batch.ids), None), len(batch), meant)
