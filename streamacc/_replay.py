"""Both stages in one thread, for `run --input` and the demo, and the clock that a file sets."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from streamacc._config.config import Config
from streamacc._counting.intake import Clock
from streamacc._counting.run import Run
from streamacc._estimating.assess import MOST_FAMILIES
from streamacc._estimating.board import Board, DomainView, Publication, Silence
from streamacc._estimating.owner import Owner
from streamacc._records.decoding import json_decoder
from streamacc._records.reader import TopicReader
from streamacc._records.record import Incoming, LabelRecord, epoch_seconds
from streamacc._records.rejection import Rejection
from streamacc._results import Estimate
from streamacc._telemetry import Telemetry, Totals
from streamacc._wire.counts import Progress, RunMarker
from streamacc._wire.join import JoinMessage, Piece, Pieces, Watermark

_RUN = "local"


class LocalPipeline:
    """Lists stand for Kafka's topics, and the caller's records for those of the first input topic.

    The caller keeps the clock.
    """

    def __init__(self, config: Config, timer: Callable[[], float]) -> None:
        self._board, self._telemetry = Board(), Telemetry()
        self._config = config
        self._timer = timer
        self._topic = config.kafka.input_topics[0]
        self._run = Run(config, _RUN)
        self._owner = Owner(config, owned={0}, partitions=1)
        self._owner.receive(
            0, RunMarker(run=_RUN, number=0, time=0, previous_commit=0, routing_hash=""), 0
        )

    def read(self, records: Iterable[Incoming], now: float, latest: float) -> None:
        """Count records at `now`; any that is dated after `latest` is from the future."""
        unread = iter(records)
        while self._run.read(self._topic, unread, Clock(now, latest, now)) and self._run.full:
            self._commit(now, now)

    def read_answer(self, record: Incoming, now: float) -> None:
        self._run.read_answer(record, now)

    def read_label(self, record: Incoming, now: float) -> None:
        self._run.read_label(record, now, native=True)
        if self._run.full:
            self._commit(now, now)

    def refresh(self, now: float, final: bool = False) -> Publication:
        """Estimate from all that has been read. At the `final` refresh, joins wait no longer."""
        self._commit(now, math.inf if final else now)
        published = Publication()
        families = sorted(self._owner.families())
        for first in range(0, len(families), MOST_FAMILIES):
            refresh = self._owner.refresh(families[first : first + MOST_FAMILIES], now, self._timer)
            refresh.record_in(self._board, self._telemetry)
            published.merge(refresh)
        return published

    def views(self) -> dict[str, DomainView]:
        return self._board.snapshot()

    def silent(self) -> dict[str, Silence]:
        return self._board.silent()

    def totals(self) -> Totals:
        return self._telemetry.snapshot()

    def unhealthy(self) -> str | None:
        return None

    unready = unhealthy  # with no broker there is nothing to join or to wait for

    def _commit(self, now: float, reached: float) -> None:
        source, sources = (self._topic, 0), {self._topic: 1}
        messages: list[JoinMessage] = [
            Pieces(self._hand_over(now)),
            Watermark([(source, reached)], sources),
        ]
        for message in messages:
            self._run.read_join(Incoming("join", 0, 0, now * 1000, None), message, now)
        self._hand_over(now)
        progress = Progress(run=_RUN, caught_up=[(source, now)], partitions=sources)
        self._owner.receive(0, progress, now)

    def _hand_over(self, now: float) -> list[Piece]:
        commit = self._run.flush(now)
        commit.record_in(self._telemetry)
        for message in commit.messages:
            self._owner.receive(0, message, now)
        return commit.pieces


class Replay:
    """The clock of `run --input`: the records' timestamps if they have them, else their arrival.

    Each method is given the real time as `wall`, and yields the estimates that fall due. A record
    that is dated ahead of the clock is held until the next one bears it out, so one stray date
    empties nothing.
    """

    def __init__(self, config: Config, pipeline: LocalPipeline, name: str) -> None:
        self._pipeline = pipeline
        self._name = name
        self._interval = config.estimation.interval
        self._future = config.limits.future
        self._longest_leap = config.longest_window
        self._decode = json_decoder(config.limits.record_bytes, LabelRecord)
        self._mapper = TopicReader(config, config.kafka.input_topics[0]).mapper
        self._takes_labels = config.takes_late_labels
        self._clock = self._borne_out = self._due = -math.inf
        self._held: Incoming | None = None
        self._heard = 0.0
        self._replaying: bool | None = None

    def line(self, number: int, value: bytes, wall: float) -> Iterator[Estimate]:
        self._heard = wall
        stamp = self._time_of(value, wall)
        if stamp is not None:
            yield from self._release(stamp, wall)
        elif self._clock == -math.inf:
            yield from self._release(math.inf, wall)
        arrived = self._now(wall) if stamp is None else stamp
        record = Incoming(self._name, 0, number, arrived * 1000, value)
        if stamp is not None and stamp > self._clock:
            self._held = record
        else:
            self._read(record, self._now(wall), wall + self._future)

    def silence(self, wall: float) -> Iterator[Estimate]:
        """While no input comes the clock keeps real time, so that windows still expire."""
        if not self._holds_a_stray():
            yield from self._release(math.inf, wall)
        yield from self._advance(self._borne_out + wall - self._heard)

    def end(self, wall: float) -> Iterator[Estimate]:
        if self._held is not None and self._holds_a_stray():
            self._read(self._held, self._clock, latest=self._clock)
        else:
            yield from self._release(math.inf, wall)
        yield from self._refresh(self._now(wall), final=True)

    def _read(self, record: Incoming, now: float, latest: float) -> None:
        if self._late_label(record.value):
            self._pipeline.read_label(record, now)
        else:
            self._pipeline.read([record], now, latest)

    def _late_label(self, value: bytes | None) -> LabelRecord | None:
        """A native label. A line that the input's mapping can read is none, whatever it holds."""
        if value is None or b'"label"' not in value:
            return None
        with suppress(Rejection):
            if self._mapper and (not self._takes_labels or self._mapper(None, value, [])):
                return None
        with suppress(Rejection):
            record: LabelRecord = self._decode(value)
            if record.label is not None and record.outputs is None and record.classifier is None:
                return record
        return None

    def _now(self, wall: float) -> float:
        return wall if self._clock == -math.inf else self._clock

    def _holds_a_stray(self) -> bool:
        leap = self._held.timestamp / 1000 - self._clock if self._held else 0
        return self._longest_leap < leap < math.inf

    def _release(self, time: float, wall: float) -> Iterator[Estimate]:
        """Read the held record, once the clock is at its time or at most at `time`."""
        held, self._held = self._held, None
        if held is not None:
            self._borne_out = min(time, held.timestamp / 1000)
            yield from self._advance(self._borne_out)
            self._read(held, self._clock, wall + self._future)

    def _time_of(self, value: bytes, wall: float) -> float | None:
        """None for a record that will be rejected, or that has no time of its own in an old log."""
        label = self._late_label(value)
        if label and label.timestamp is None and self._replaying is None:
            return None  # it cannot tell whether this is an old log
        try:
            mapper = None if label else self._mapper
            records = mapper(None, value, []) if mapper else [self._decode(value)]
            stamps = [epoch_seconds(r.timestamp) for r in records if r.timestamp is not None]
        except Rejection:
            return None
        if not stamps:
            stamps = [wall] if records and not self._replaying else []
        if (stamp := max(stamps, default=math.inf)) > wall + self._future:
            return None
        if self._replaying is None:
            self._replaying = stamp < wall - self._future
        return stamp

    def _advance(self, time: float) -> Iterator[Estimate]:
        """Refresh when it is due. A gap in the log is skipped, once no join is pending."""
        if self._clock == -math.inf:
            self._due = time + self._interval
        while -math.inf < self._due <= time:
            yield from self._refresh(self._due)
            pending = self._pipeline.totals().pending_joins
            self._due = (self._due if pending else time) + self._interval
        self._clock = max(self._clock, time)

    def _refresh(self, now: float, final: bool = False) -> Iterator[Estimate]:
        estimates = self._pipeline.refresh(now, final).estimates.values()
        return (estimate for estimate in estimates if estimate is not None)
