"""Keeps a domain's history on the state topic, so that it outlives a restart and a move."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from streamacc._config.config import Config
from streamacc._engine.history import History, Point
from streamacc._monitors.entries import Entries
from streamacc._results import Estimate
from streamacc._units import DAY, MINUTE
from streamacc._wire.monitors import StoredHistory
from streamacc._wire.state import EntryKind

_KEY = "day"
_MOST_UNSTORED = 5 * MINUTE
_SHARE_UNSTORED = 1 / 4  # of a young history, which is therefore stored more often
_NO_HISTORY = History()


class HistoryKeeper:
    kind: EntryKind = "history"

    def __init__(self, config: Config, domain: str) -> None:
        self.config_hash = config.classes_hash(domain)  # a new threshold is worth seeing
        self.history = _NO_HISTORY
        self._stored_until = -math.inf
        # A silent domain is forgotten with its baseline, or passing names would pile up for a day.
        settings = config.domain(domain)
        self._longest_silence = min(DAY, settings.drift.longest_silence(settings.window.duration))

    def record(self, estimates: Sequence[Estimate]) -> History:
        """A domain that has never had a figure gets no history, so stray names cost nothing."""
        point = Point.of(estimates)
        if point.errors or self.history.classifiers:
            self.history = self.history.extended(point)
        return self.history

    def changes(self) -> dict[str, bytes | None]:
        times, figures = self.history.times, self.history.figures
        if not len(times):
            was_stored, self._stored_until = self._stored_until > -math.inf, -math.inf
            return {_KEY: None} if was_stored else {}
        patience = min(_MOST_UNSTORED, _SHARE_UNSTORED * (times[-1] - times[0]))
        if abs(times[-1] - self._stored_until) <= patience:
            return {}
        self._stored_until = float(times[-1])
        stored = StoredHistory(
            self.history.classifiers,
            figures.shape[2],
            times.astype("<f8").tobytes(),
            figures.astype("<f4").tobytes(),
        )
        return {_KEY: msgspec.msgpack.encode(stored)}

    def restore(self, key: str, value: bytes) -> None:
        stored = Entries(_KEY, StoredHistory).decode(key, value)
        times = np.frombuffer(stored.times, "<f8")
        shape = len(times), len(stored.classifiers), stored.width
        figures = np.frombuffer(stored.figures, "<f4").reshape(shape)
        self.history = History(stored.classifiers, times, figures)
        self._stored_until = float(times[-1])

    def idle(self, now: float) -> bool:
        if len(self.history.times) and now - self.history.times[-1] > self._longest_silence:
            self.history = _NO_HISTORY
        return not len(self.history.times) and self._stored_until == -math.inf
