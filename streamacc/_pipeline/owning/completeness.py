"""Whether the counts in a partition of the counts topic are all there."""

import math
from dataclasses import dataclass

from streamacc._pipeline.messages import Anchor, Progress
from streamacc._pipeline.sources import SourceTimes
from streamacc._results import Notice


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
        self._sources = SourceTimes()
        self._routing: str | None = None
        self._deleted_until = math.inf
        self._gap = 0.0, ""

    def receive(self, message: Progress | Anchor) -> None:
        if isinstance(message, Progress):
            self._sources.update(message.caught_up, message.partitions)
            return
        if self._routing is None:
            self._deleted_until = message.previous_commit
        elif self._routing != message.routing:
            self.note_gap(message.time, "families, or the partitions of our topics, changed")
        self._routing = message.routing
        self.note_gap(message.lost_until, "retention deleted input before it was read")

    def note_gap(self, until: float, why: str) -> None:
        self._gap = max(self._gap, (until, why))

    def coverage(self) -> Coverage:
        deleted = self._deleted_until, "the counts topic no longer holds its oldest counts"
        return Coverage(*max(self._gap, deleted), self._sources.earliest())
