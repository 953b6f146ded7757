"""The schedule on which an owner's families are refreshed."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from queue import SimpleQueue

from streamacc._estimating.assess import MOST_FAMILIES
from streamacc._estimating.board import Refresh
from streamacc._estimating.owner import Owner
from streamacc._methods.batches import batched
from streamacc._telemetry import Telemetry

log = logging.getLogger(__name__)

_SECONDS_PER_CELL = 2e-6  # a guess, until a family has been timed
_SLOW_SHARE = 0.1  # of the interval, for one family and for one batch of them
_FAST_SHARE = 0.8  # of the interval, for the whole first lane
_STUCK_SECONDS = 60
_LONGEST_SOLVE_SECONDS = 30 * 60


class Refresher:
    """Refreshes an owner's families on a schedule, away from the threads that poll.

    There are two lanes. The cheapest families that fit in the interval are refreshed on time in the
    first; the rest take turns in the second. So a slow domain delays only other slow ones.
    """

    def __init__(
        self,
        owner: Owner,
        interval: float,
        telemetry: Telemetry,
        deliver: Callable[[Refresh], None],
    ) -> None:
        self._owner, self._interval = owner, interval
        self._telemetry, self._deliver = telemetry, deliver
        self._costs: dict[str, float] = {}  # CPU seconds
        self._slow: SimpleQueue[list[str] | None] = SimpleQueue()
        self._waiting: set[str] = set()
        self._closed = threading.Event()
        self._delivering = threading.Lock()
        self._turned = time.monotonic()
        self._slow_since = math.inf
        lanes = {"fast lane": self._fast_lane, "slow lane": self._slow_lane}
        self.threads = [threading.Thread(target=f, name=n, daemon=True) for n, f in lanes.items()]
        for thread in self.threads:
            thread.start()

    def turning(self, now: float) -> bool:
        on_time = now - self._turned < self._interval + _STUCK_SECONDS
        return on_time and now - self._slow_since < _LONGEST_SOLVE_SECONDS

    def close(self) -> None:
        """A solve cannot be interrupted, but nothing is delivered once this returns."""
        with self._delivering:
            self._closed.set()
        self._slow.put(None)

    def _fast_lane(self) -> None:
        due = time.monotonic()
        while not self._closed.wait(max(0, due - time.monotonic())):
            self._turned = time.monotonic()
            overruns = self._round()
            due += self._interval
            if time.monotonic() > due:
                overruns, due = overruns + 1, time.monotonic()
            with self._telemetry as totals:
                totals.solve_overruns += overruns

    def _round(self) -> int:
        """Refresh or queue every family, and say how many were still waiting from last time."""
        waiting, families = set(self._waiting), self._owner.families()
        for gone in self._costs.keys() - families:
            del self._costs[gone]
        due, cells = [name for name in families if name not in waiting], self._owner.cells
        costs = {name: self._costs.get(name) or _SECONDS_PER_CELL * cells(name) for name in due}
        fast, slow, room = [], [], _FAST_SHARE * self._interval
        for name in sorted(costs, key=costs.__getitem__):
            room -= costs[name]
            if room >= 0 and costs[name] <= _SLOW_SHARE * self._interval:
                fast.append(name)
            else:
                slow.append(name)
        self._waiting.update(slow)
        for batch in self._batches(slow, costs):
            self._slow.put(batch)
        for batch in self._batches(sorted(fast), costs):  # a steady order gives a steady period
            self._refresh(batch, self._fast_timer)
        return len(waiting)

    def _batches(self, names: list[str], costs: Mapping[str, float]) -> Iterator[list[str]]:
        """Nothing of a batch is published until all of it is solved, so each is kept short."""
        longest = _SLOW_SHARE * self._interval
        return batched(names, lambda name: max(costs[name] / longest, 1 / MOST_FAMILIES))

    def _slow_lane(self) -> None:
        while (batch := self._slow.get()) is not None:
            self._refresh(batch, self._slow_timer)
            self._slow_since = math.inf
            self._waiting.difference_update(batch)

    def _fast_timer(self) -> float:
        """A refresh reads its timer between steps, which shows that a long batch is not stuck."""
        self._turned = time.monotonic()
        return time.perf_counter()

    def _slow_timer(self) -> float:
        self._slow_since = time.monotonic()
        return time.perf_counter()

    def _refresh(self, batch: Sequence[str], timer: Callable[[], float]) -> None:
        if self._closed.is_set():
            return
        started = time.thread_time()
        try:
            refresh = self._owner.refresh(batch, time.time(), timer)
        except Exception:
            log.exception("could not refresh %s; the other domains go on", ", ".join(batch[:5]))
            return
        # What the families did together is shared out as what they did apart.
        scale = (time.thread_time() - started) / (sum(refresh.seconds.values()) or math.inf)
        for name, seconds in refresh.seconds.items():
            # One cheap turn, on counts that had not changed, does not make a slow family fast.
            self._costs[name] = max(scale * seconds, 0.8 * self._costs.get(name, 0))
        with self._delivering:
            if not self._closed.is_set():
                self._deliver(refresh)
