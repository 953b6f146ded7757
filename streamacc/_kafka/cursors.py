"""Where a run stands in each partition that it reads: by offset, and in time."""

import logging
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import msgspec

from streamacc._join.watermarks import Watermarks
from streamacc._kafka.clients import TopicPartition
from streamacc._kafka.clients.membership import Membership
from streamacc._wire.framing import VERSION

log = logging.getLogger(__name__)


class _Note(msgspec.Struct):
    """The metadata of a committed offset, which is how one run hands its times to the next."""

    version: int
    committed: float
    reached: float


@dataclass(slots=True)
class Cursor:
    offset: int  # of the next record
    watermark: float = 0  # stream time: the records' own, or the clock's when none are waiting
    caught_up: float = 0  # all that the partition held at this time has been read
    lag: int = 0
    ends: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=1000))
    inputs: Watermarks = field(default_factory=Watermarks)  # that feed a join partition

    def passed(self, record: Any, now: float) -> None:
        self.offset = record.offset + 1
        if (stamped := record.timestamp / 1000) <= now:
            self.watermark = max(self.watermark, stamped)

    def sight_end(self, end: int, time: float) -> None:
        self.ends.append((time, end))
        self.lag = max(0, end - self.offset)
        while self.ends and self.ends[0][1] <= self.offset:
            self.caught_up = self.ends.popleft()[0]
        self.watermark = max(self.watermark, self.caught_up)


class Cursors(dict[TopicPartition, Cursor]):
    """Making them moves the consumer to the committed offsets, or else to the window's start."""

    def __init__(
        self, group: Membership, partitions: list[TopicPartition], window_start: float, now: float
    ) -> None:
        super().__init__()
        self.previous_commit = 0.0
        self.lost_until = 0.0
        self._group = group
        committed = {partition: group.committed(partition) for partition in partitions}
        firsts, ends = group.first_offsets(partitions), group.end_offsets(partitions)
        starts = group.first_since(partitions, window_start)
        for partition, stored in committed.items():
            first, end, start = firsts[partition], ends[partition], starts[partition]
            cursor = self[partition] = Cursor(end if start is None else start.offset)
            # If the oldest record is in the window, those deleted before it may have been too.
            cut = start is not None and start.offset == first > 0
            if stored is not None:
                remade = partition in group.out_of_range and stored.offset > end
                if stored.offset >= first and not remade:
                    self._resume(cursor, stored)
                    cut = False
                else:
                    log.warning("records of %s[%d] were deleted before we read them", *partition)
                    cut = cut or remade or first == end
            if cut:
                until = now if start is None else min(now, start.timestamp / 1000)
                self.lost_until = max(self.lost_until, until)
            cursor.sight_end(end, now)
            group.seek(partition, cursor.offset)
        group.out_of_range.clear()

    def survey(self, now: float) -> None:
        """Learn the lag. Only when every polled record has been read, as it takes the consumer's
        own positions, which have also passed markers and aborted records."""
        ends = self._group.end_offsets(list(self))
        for partition, cursor in self.items():
            cursor.offset = max(cursor.offset, self._group.position(partition))
            cursor.sight_end(ends[partition], now)

    def offsets(self, now: float) -> dict[TopicPartition, tuple[int, str]]:
        return {
            partition: (c.offset, msgspec.json.encode(_Note(VERSION, now, c.watermark)).decode())
            for partition, c in self.items()
        }

    def _resume(self, cursor: Cursor, stored: Any) -> None:
        cursor.offset = stored.offset
        try:
            note = msgspec.json.decode(stored.metadata or "", type=_Note)
        except msgspec.DecodeError:  # an operator set the offset
            return
        cursor.watermark = note.reached
        self.previous_commit = max(self.previous_commit, note.committed)
