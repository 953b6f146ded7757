"""Where a run stands in each partition that it reads: by offset, and in time."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import msgspec

from streamacc._config.config import Config
from streamacc._counting.join.watermarks import Watermarks
from streamacc._kafka.clients import TopicPartition
from streamacc._kafka.clients.membership import Membership
from streamacc._kafka.clients.reader import is_undated
from streamacc._kafka.resuming import starts_of
from streamacc._wire.counts import Gap, OffsetNote, Source
from streamacc._wire.framing import VERSION

_FRESH_SECONDS = 60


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
    """Making them moves the consumer to where the last run left off."""

    def __init__(
        self, config: Config, group: Membership, partitions: list[TopicPartition], now: float
    ) -> None:
        super().__init__()
        self._group = group
        self._starts = starts = starts_of(config, group, partitions, now)
        self._topic_ids = {topic: group.topic_id(topic) for topic, _ in partitions}
        self.previous_commit = max(start.committed for start in starts.values())
        self.gap = max(start.gap for start in starts.values())
        for partition, end in group.end_offsets(partitions).items():
            cursor = self[partition] = Cursor(starts[partition].offset, starts[partition].watermark)
            cursor.sight_end(end, now)
            group.seek(partition, cursor.offset)

    def note_gap(self, gap: Gap) -> None:
        self.gap = max(self.gap, gap)

    def note_undated(self, partition: TopicPartition, records: list[Any], now: float) -> None:
        """A record with no timestamp is dated when it is read, which is wrong if it has waited."""
        current = max(self[partition].caught_up, self._starts[partition].committed)
        if now - current > _FRESH_SECONDS and any(map(is_undated, records)):
            self.note_gap(Gap(now, "undated"))

    def wait_at(self, partition: TopicPartition, offset: int) -> None:
        """Leave the partition alone until the next survey, and then read on from this offset."""
        self[partition].offset = offset
        self._group.seek(partition, offset)
        self._group.pause(partition)

    def survey(self, now: float) -> None:
        """Learn the lag. Only when every polled record has been read, as it takes the consumer's
        own positions, which have also passed markers and aborted records."""
        ends = self._group.end_offsets(list(self))
        for partition, cursor in self.items():
            cursor.offset = max(cursor.offset, self._group.position(partition))
            cursor.sight_end(ends[partition], now)
        self._group.resume()

    def offsets(self, now: float) -> dict[TopicPartition, tuple[int, str]]:
        """For the group, each with its note."""
        notes = {p: OffsetNote(VERSION, now, c.watermark, c.offset) for p, c in self.items()}
        return {p: (self[p].offset, msgspec.json.encode(n).decode()) for p, n in notes.items()}

    def checkpoint(self) -> list[tuple[Source, str, int]]:
        """For the counts topic."""
        return [((t, number), self._topic_ids[t], c.offset) for (t, number), c in self.items()]
