"""What the daemon counts about its own work."""

import threading
from bisect import bisect_left
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

SOLVE_BUCKETS = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
JOIN_EVENTS = ("complete", "timed_out", "evicted", "duplicate", "straggler")


@dataclass
class Durations:
    """A histogram: `counts` has one entry for each of SOLVE_BUCKETS, and one for longer."""

    counts: list[int] = field(default_factory=lambda: [0] * (len(SOLVE_BUCKETS) + 1))
    total: float = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(SOLVE_BUCKETS, seconds)] += 1
        self.total += seconds


@dataclass
class Totals:
    """Counters run from the start of the process. Records count only once they are committed."""

    examples: int = 0
    rejected: Counter[str] = field(default_factory=Counter)  # by reason
    joins: Counter[str] = field(default_factory=Counter)  # by JOIN_EVENTS
    audit_answers: Counter[str] = field(default_factory=Counter)  # by outcome
    solves: dict[str, Durations] = field(default_factory=dict)  # by method
    solve_overruns: int = 0  # refreshes that were due while the last was still running
    commit_failures: int = 0
    publish_failures: int = 0
    pending_joins: int = 0
    lag: dict[tuple[str, int], int] = field(default_factory=dict)  # by topic and partition


class Telemetry:
    """Totals that several threads change: `with telemetry as totals`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals = Totals()

    def __enter__(self) -> Totals:
        self._lock.acquire()
        return self._totals

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def snapshot(self) -> Totals:
        with self as totals:
            return deepcopy(totals)
