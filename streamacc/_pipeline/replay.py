"""The clock of `run --input`: the records' timestamps if they have them, else their arrival."""

import math
from collections.abc import Iterator

from streamacc._config.config import Config
from streamacc._pipeline.counting.rejections import Incoming
from streamacc._pipeline.local import LocalPipeline
from streamacc._pipeline.reading.mapping import mapper_for
from streamacc._pipeline.reading.record import epoch_seconds, json_decoder
from streamacc._pipeline.reading.rejection import Rejection
from streamacc._results import Estimate


class Replay:
    """Each method is given the real time as `wall`, and yields the estimates that fall due."""

    def __init__(self, config: Config, pipeline: LocalPipeline, name: str) -> None:
        self._pipeline = pipeline
        self._name = name
        self._interval = config.estimation.interval
        self._future = config.limits.future
        self._decode = json_decoder(config.limits.record_bytes)
        self._mapper = mapper_for(config, config.kafka.input_topics[0])
        self._clock: float | None = None
        self._last_stamp: float | None = None
        self._due = math.inf
        self._heard = 0.0
        self._replaying = False

    def line(self, number: int, value: bytes, wall: float) -> Iterator[Estimate]:
        self._heard = wall
        stamp = self._time_of(value, wall)
        if stamp is not None:
            # It takes two records in a row to move the clock, so one stray date empties nothing.
            if self._last_stamp is not None:
                yield from self._advance(min(stamp, self._last_stamp))
            self._last_stamp = stamp
        now = next(time for time in (self._clock, self._last_stamp, wall) if time is not None)
        arrived = now if stamp is None else stamp
        record = Incoming(self._name, 0, number, arrived * 1000, value)
        self._pipeline.read([record], now, wall + self._future)

    def silence(self, wall: float) -> Iterator[Estimate]:
        """While no input comes the clock keeps real time, so that windows still expire."""
        if self._last_stamp is not None:
            yield from self._advance(self._last_stamp + wall - self._heard)

    def end(self) -> Iterator[Estimate]:
        if self._last_stamp is not None:
            yield from self._refresh(max(self._clock or 0, self._last_stamp), final=True)

    def _time_of(self, value: bytes, wall: float) -> float | None:
        """None for a record that will be rejected, or that has no time of its own in an old log."""
        try:
            records = self._mapper(None, value, []) if self._mapper else [self._decode(value)]
            stamps = [epoch_seconds(r.timestamp) for r in records if r.timestamp is not None]
        except Rejection:
            return None
        if not stamps:
            return wall if records and not self._replaying else None
        if (stamp := max(stamps)) > wall + self._future:
            return None
        if self._last_stamp is None:
            self._replaying = stamp < wall - self._future
        return stamp

    def _advance(self, time: float) -> Iterator[Estimate]:
        if self._clock is None:
            self._clock, self._due = time, time + self._interval
        self._clock = max(self._clock, time)
        if self._clock >= self._due:
            self._due = self._clock + self._interval
            yield from self._refresh(self._clock)

    def _refresh(self, now: float, final: bool = False) -> Iterator[Estimate]:
        estimates = self._pipeline.refresh(now, final).estimates.values()
        return (estimate for estimate in estimates if estimate is not None)
