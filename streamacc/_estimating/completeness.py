"""Whether the counts in a partition of the counts topic are all there."""

import math
from dataclasses import dataclass

from streamacc._counting.join.stream import Watermarks
from streamacc._results import Notice
from streamacc._wire.counts import Gap, Progress, RunMarker

CAUSES = {
    "retention": "retention deleted input before it was read",
    "offsets": "the group's offsets were lost or moved, so input may have been skipped",
    "undated": "records with no Kafka timestamp waited in the input, so their times are unknown",
    "partitioning": "families, or the partitions of our topics, changed",
    "expired": "the counts topic no longer holds its oldest counts",
    "unreadable": "some stored counts cannot be read",
    "unreadable_join": "some stored outputs that waited to be joined cannot be read",
}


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
        self._gap = Gap()

    def receive(self, message: Progress | RunMarker) -> None:
        if isinstance(message, Progress):
            self._sources.update(message.caught_up, message.partitions)
            return
        if self._routing_hash is None:
            self._deleted_until = message.previous_commit
        elif self._routing_hash != message.routing_hash:
            self.note_gap(Gap(message.time, "partitioning"))
        self._routing_hash = message.routing_hash
        self.note_gap(Gap(message.lost_until, message.lost_to))

    def note_gap(self, gap: Gap) -> None:
        self._gap = max(self._gap, gap)

    def coverage(self) -> Coverage:
        until, cause = max(self._gap, Gap(self._deleted_until, "expired"))
        return Coverage(until, CAUSES.get(cause, cause), self._sources.earliest())
