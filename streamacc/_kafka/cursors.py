"""Where a run stands in each partition that it reads, by offset and in time, and where it begins.

It must count nothing twice, and skip nothing in silence. As a rule it begins at the group's
committed offset. But offsets expire, and operators delete and reset them, while the counts stay.
So each commit writes its offsets beside its counts as well, and those decide whenever the group's
offset is not one that we wrote.
"""

import logging
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from streamacc._config.config import Config
from streamacc._counting.join.stream import Watermarks
from streamacc._kafka.clients import TopicPartition
from streamacc._kafka.clients.reader import Membership, by_topic, latest_records, undated
from streamacc._kafka.topics import stored_messages
from streamacc._wire.counts import Gap, InputPartition, OffsetNote, Progress
from streamacc._wire.framing import VERSION

log = logging.getLogger(__name__)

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
        self._starts = starts = _starts_of(config, group, partitions, now)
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
        if now - current > _FRESH_SECONDS and undated(records):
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

    def checkpoint(self) -> list[tuple[InputPartition, str, int]]:
        """For the counts topic."""
        return [((t, number), self._topic_ids[t], c.offset) for (t, number), c in self.items()]


class _Start(NamedTuple):
    offset: int
    committed: float = 0  # when the last run committed it
    watermark: float = 0
    gap: Gap = Gap()


class _Checkpoint(NamedTuple):
    time: float
    offset: int | None  # release 1.0.0 stored none, and one of a deleted topic means nothing


def _starts_of(
    config: Config, group: Membership, partitions: list[TopicPartition], now: float
) -> dict[TopicPartition, _Start]:
    committed = {partition: group.committed(partition) for partition in partitions}
    firsts, ends = group.first_offsets(partitions), group.end_offsets(partitions)
    starts = {p: start for p, stored in committed.items() if (start := _noted(stored))}
    unsure = [partition for partition in partitions if partition not in starts]
    for partition, checkpoint in _checkpoints(config, group, unsure).items():
        start = _at_checkpoint(group, partition, checkpoint, ends[partition])
        starts[partition] = _unless_moved_on(start, partition, committed[partition], now)

    deleted = [
        partition
        for partition, start in starts.items()
        if start.offset < firsts[partition]
        or (start.offset > ends[partition] and partition in group.out_of_range)
    ]
    group.out_of_range.clear()
    afresh = [p for p in partitions if p in deleted or p not in starts]
    for partition, oldest in group.first_since(afresh, now - config.longest_window).items():
        first, end = firsts[partition], ends[partition]
        start = _Start(end if oldest is None else oldest.offset)
        # If the oldest record is in the window, those deleted before it may have been too.
        cut = oldest is not None and oldest.offset == first > 0
        if partition in deleted:
            log.warning("records of %s[%d] were deleted before we read them", *partition)
            cut = cut or first == end or starts[partition].offset > end
        if cut:
            until = now if oldest is None else min(now, oldest.timestamp / 1000)
            start = start._replace(gap=Gap(until, "retention"))
        if partition not in deleted and (stored := committed[partition]):  # set for a new group
            start = _unless_moved_on(start, partition, stored, now)._replace(offset=stored.offset)
        starts[partition] = start
    passed = {p: starts[p].offset for p in afresh if starts[p].offset > firsts[p]}
    for partition in _undated_before(config, passed):
        if partition in deleted or not committed[partition]:
            starts[partition] = starts[partition]._replace(offset=firsts[partition])
    return starts


def _noted(stored: Any) -> _Start | None:
    """None unless we committed this offset ourselves."""
    with suppress(msgspec.DecodeError):
        note = stored and msgspec.json.decode(stored.metadata or "", type=OffsetNote)
        if note and note.offset in (None, stored.offset):
            return _Start(stored.offset, note.committed, note.reached)
    return None


def _checkpoints(
    config: Config, group: Membership, partitions: list[TopicPartition]
) -> dict[TopicPartition, _Checkpoint]:
    """The last commit of each partition that the counts topic still knows of."""
    found: dict[TopicPartition, _Checkpoint] = {}
    for record, progress in stored_messages(config.kafka, range(1)) if partitions else ():
        if not isinstance(progress, Progress):
            continue
        time = record.timestamp / 1000
        if progress.offsets is None:  # so any partition may have been among the run's
            read = (p for p in partitions if p.partition < progress.partitions.get(p.topic, 0))
            found |= dict.fromkeys(read, _Checkpoint(time, None))
        for (topic, number), topic_id, offset in progress.offsets or ():
            if (partition := TopicPartition(topic, number)) in partitions:
                same = topic_id in ("", group.topic_id(topic))
                found[partition] = _Checkpoint(time, offset if same else None)
    return found


def _at_checkpoint(
    group: Membership, partition: TopicPartition, checkpoint: _Checkpoint, end: int
) -> _Start:
    if checkpoint.offset is not None:
        return _Start(checkpoint.offset, checkpoint.time)
    later = group.first_since([partition], checkpoint.time)[partition]
    offset = end if later is None else later.offset
    return _Start(offset, checkpoint.time, gap=Gap(checkpoint.time, "offsets"))


def _unless_moved_on(start: _Start, partition: TopicPartition, stored: Any, now: float) -> _Start:
    """An operator may skip input, but may not have it counted again."""
    if stored and stored.offset > start.offset:
        log.warning("the offset of %s[%d] was moved on, so input is skipped", *partition)
        return _Start(stored.offset, start.committed, gap=Gap(now, "offsets"))
    if start.committed:
        lost = "the offset of %s[%d] was lost or reset; going on from %d, where the counts end"
        log.warning(lost, *partition, start.offset)
    return start


def _undated_before(config: Config, offsets: dict[TopicPartition, int]) -> set[TopicPartition]:
    """A search by time passes over records that have no timestamp, however new they are."""
    numbers = by_topic(offsets)
    return {
        TopicPartition(topic, record.partition)
        for topic in numbers.keys() - config.kafka.own_topics
        for record in undated(latest_records(config.kafka, topic, numbers[topic], offsets))
    }
