"""The headline figures of a domain over time."""

import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import isnan, nan

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamacc._config.config import Config
from streamacc._estimating.figures import (
    DEFAULT_METRICS,
    Records,
    charted,
    domain_headline,
    of_classifiers,
)
from streamacc._summaries.cells import Floats
from streamacc._units import DAY, MINUTE
from streamacc._wire.entries import Entries
from streamacc._wire.framing import shared
from streamacc._wire.monitors import StoredHistory
from streamacc._wire.state import EntryKind

WHOLE = ""  # among the classifiers, the domain itself, where its `metric` is of none of them

_MOST_CLASSIFIERS = 64
_THINNED_EVERY = 6  # points
_STEPS_OF_AGE = 16  # a point stands for a sixteenth to an eighth of its age
_LONGEST_STEP = 1024.0  # seconds; steps are powers of two, so that each holds whole shorter ones
_STEPS = np.exp2(np.arange(-9, math.log2(_LONGEST_STEP) + 1))
_TIME = struct.Struct("<d")
_UNKNOWN = nan, nan


@dataclass(frozen=True, slots=True)
class Point:
    """The headline figures at one moment. There are none while the domain had no estimate."""

    time: datetime
    errors: Mapping[str, float]
    intervals: Mapping[str, tuple[float, float]]
    truth: Mapping[str, float] = field(default_factory=dict)  # which only files can know

    @classmethod
    def of(cls, estimates: Records, truth: Mapping[str, float] | None = None) -> "Point":
        found = of_classifiers(estimates, charted(estimates[0]))
        if whole := domain_headline(estimates):
            found[WHOLE] = whole
        return cls(
            estimates[0].window.end or estimates[0].time,
            {name: headline.value for name, headline in found.items()},
            {name: headline.interval for name, headline in found.items() if headline.interval},
            truth or {},
        )


class History(msgspec.Struct, frozen=True, gc=False):
    """The last day's points, packed, since a daemon keeps one for each of 10,000 domains.

    Points thin out as they age, so that both the last minute and the whole day can be drawn
    from under 200 of them, whatever the window.
    """

    # These four are as in `StoredHistory`. NaN is unknown.
    classifiers: tuple[str, ...] = ()
    width: int = 1
    packed_times: bytes = b""
    packed_figures: bytes = b""
    unthinned: int = 0  # points added since it was last thinned

    @property
    def times(self) -> Floats:
        return np.frombuffer(self.packed_times, "<f8")

    @property
    def figures(self) -> NDArray[np.float32]:
        """Points × classifiers × the error, and then its interval once any has one."""
        shape = len(self.packed_times) // _TIME.size, len(self.classifiers), self.width
        return np.frombuffer(self.packed_figures, "<f4").reshape(shape)

    @property
    def span(self) -> tuple[float, float] | None:
        """The times of the first point and of the last, if there is any."""
        if not (times := self.packed_times):
            return None
        return _TIME.unpack_from(times)[0], _TIME.unpack_from(times, -_TIME.size)[0]

    def __iter__(self) -> Iterator[Point]:
        for time, rows in zip(self.times.tolist(), self.figures.tolist(), strict=True):
            named = list(zip(self.classifiers, rows, strict=True))
            errors = {name: row[0] for name, row in named if _known(row[:1])}
            intervals = {name: (row[1], row[2]) for name, row in named if _known(row[1:])}
            yield Point(datetime.fromtimestamp(time, UTC), errors, intervals)

    def extended(self, point: Point) -> "History":
        now, past = point.time.timestamp(), self._fitted_to(point)
        _, last = past.span or (now, now)
        if now - last > 2 * _LONGEST_STEP:  # nobody was watching
            past = past._with(last + _LONGEST_STEP, Point(point.time, {}, {}))._thinned(now)
        elif now <= last or past.unthinned >= _THINNED_EVERY:
            past = past._thinned(now)
        return past._with(now, point)

    def _with(self, time: float, point: Point) -> "History":
        row: list[float] = []
        for name in self.classifiers:
            row += (point.errors.get(name, nan), *point.intervals.get(name, _UNKNOWN))[: self.width]
        times = self.packed_times + _TIME.pack(time)
        figures = self.packed_figures + np.array(row, "<f4").tobytes()
        return History(self.classifiers, self.width, times, figures, self.unthinned + 1)

    def _thinned(self, now: float) -> "History":
        """Keeps the first point of each step. A clock that was set back drops the points ahead."""
        if not self.packed_times:
            return self
        times = self.times
        ages = now - times
        steps = _STEPS[_STEPS[:-1].searchsorted(ages[1:] / _STEPS_OF_AGE)]
        kept = (ages > 0) & (ages <= DAY)
        kept[1:] &= np.floor(times[1:] / steps) != np.floor(times[:-1] / steps)
        figures = self.figures[kept].tobytes()
        return History(self.classifiers, self.width, times[kept].tobytes(), figures)

    def _fitted_to(self, point: Point) -> "History":
        """With room for the point's figures. The highest have first claim on it."""
        width = 3 if point.intervals else self.width
        if point.errors.keys() <= set(self.classifiers) and width == self.width:
            return self
        worst_first = sorted(point.errors, key=lambda name: (name != WHOLE, -point.errors[name]))
        if not self.packed_times:
            return History(tuple(worst_first[:_MOST_CLASSIFIERS]), width)
        past = self.figures
        drawn = np.isfinite(past[:, :, 0]).sum(axis=0)
        columns = {name: j for j, name in enumerate(self.classifiers) if drawn[j]}
        names = tuple(dict.fromkeys([*worst_first, *columns]))[:_MOST_CLASSIFIERS]
        figures = np.full((len(past), len(names), width), np.nan, "<f4")
        for j, name in enumerate(names):
            if name in columns:
                figures[:, j, : self.width] = past[:, columns[name]]
        return History(names, width, self.packed_times, figures.tobytes(), self.unthinned)


def _known(values: list[float]) -> bool:
    return bool(values) and not isnan(values[0])


_KEY = "day"
_MOST_UNSTORED = 5 * MINUTE
_SHARE_UNSTORED = 1 / 4  # of a young history, which is therefore stored more often
_NO_HISTORY = History()


class HistoryKeeper:
    kind: EntryKind = "history"

    def __init__(self, config: Config, domain: str) -> None:
        settings = config.domain(domain)
        # A new threshold is worth seeing, but one line cannot join the figures of two metrics.
        self.config_hash = config.classes_hash(domain)
        if settings.metric not in (None, *DEFAULT_METRICS):
            self.config_hash += f" {settings.metric}"
        self.history = _NO_HISTORY
        self._stored_until = -math.inf
        # A silent domain is forgotten with its baseline, or passing names would pile up for a day.
        self._longest_silence = min(DAY, settings.drift.longest_silence(settings.window.duration))

    def record(self, estimates: Records) -> History:
        """A domain that has never had a figure gets no history, so stray names cost nothing."""
        point = Point.of(estimates)
        if point.errors or self.history.classifiers:
            self.history = self.history.extended(point)
        return self.history

    def changes(self) -> dict[str, bytes | None]:
        history = self.history
        if not (span := history.span):
            was_stored, self._stored_until = self._stored_until > -math.inf, -math.inf
            return {_KEY: None} if was_stored else {}
        first, last = span
        if abs(last - self._stored_until) <= min(_MOST_UNSTORED, _SHARE_UNSTORED * (last - first)):
            return {}
        self._stored_until = last
        packed = history.packed_times, history.packed_figures
        return {
            _KEY: msgspec.msgpack.encode(StoredHistory(history.classifiers, history.width, *packed))
        }

    def restore(self, key: str, value: bytes) -> None:
        stored = Entries(_KEY, StoredHistory).decode(key, value)
        history = History(shared(stored.classifiers), stored.width, stored.times, stored.figures)
        _ = history.figures  # raises here, and not at every refresh, if they do not fit the times
        self._stored_until, self.history = float(history.times[-1]), history

    def idle(self, now: float) -> bool:
        if (span := self.history.span) and now - span[1] > self._longest_silence:
            self.history = _NO_HISTORY
        return not self.history.packed_times and self._stored_until == -math.inf
