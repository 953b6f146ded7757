"""Whether the counts in a partition of the counts topic are all there."""

import math
from dataclasses import dataclass

from streamacc._join.watermarks import Watermarks
from streamacc._results import Notice
from streamacc._wire.counts import Progress, RunMarker


def incomplete(why: str) -> Notice:
    return Notice("incomplete_window", f"Part of the window is missing: {why}.")


@dataclass(frozen=True)
class Coverage:
    """The counts are whole from `since` up to `until`; `why` says what happened before."""

    since: float
    why: str
    until: float

    def doubt(self, start: float, now: float, grace: float) -> Notice | None:
        if self.until < now - grace:
            return incomplete("counting has not caught up with the input")
        return incomplete(self.why) if start < self.since else None


class Completeness:
    def __init__(self) -> None:
        self._sources = Watermarks()
        self._routing_hash: str | None = None
        self._deleted_until = math.inf
        self._gap = 0.0, ""

    def receive(self, message: Progress | RunMarker) -> None:
        if isinstance(message, Progress):
            self._sources.update(message.caught_up, message.partitions)
            return
        if self._routing_hash is None:
            self._deleted_until = message.previous_commit
        elif self._routing_hash != message.routing_hash:
            self.note_gap(message.time, "families, or the partitions of our topics, changed")
        self._routing_hash = message.routing_hash
        self.note_gap(message.lost_until, "retention deleted input before it was read")

    def note_gap(self, until: float, why: str) -> None:
        self._gap = max(self._gap, (until, why))

    def coverage(self) -> Coverage:
        deleted = self._deleted_until, "the counts topic no longer holds its oldest counts"
        return Coverage(*max(self._gap, deleted), self._sources.earliest())
