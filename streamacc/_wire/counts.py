"""What counting tells the owners, through the counts topic.

The latest message with each key stands, so compaction never changes what an owner concludes.
"""

from typing import NamedTuple, TypeAlias

import msgspec

from streamacc._results import Notice
from streamacc._summaries.key import TableKey
from streamacc._wire.framing import StoredTable, key_of, table_key
from streamacc._wire.monitors import RejectedLabels, Sample, StoredRows

InputPartition: TypeAlias = tuple[str, int]  # a topic and a partition


class Gap(NamedTuple):
    """Counts up to a time are in doubt. `cause` is a key of `completeness.CAUSES`."""

    until: float = 0
    cause: str = "retention"


class OffsetNote(msgspec.Struct, frozen=True):
    """The metadata of a committed offset, in JSON: how one run hands its times to the next."""

    version: int
    committed: float
    reached: float
    offset: int | None = None  # the one that it was written for


class _Message(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    pass


class Part(_Message, frozen=True, tag="part"):
    """All that one run has counted, under one part number, for a pane of a table."""

    run: str
    number: int
    name: str = msgspec.field(name="domain")  # of its table, as `stored_name` gives it
    panes_hash: str = msgspec.field(name="fingerprint")
    pane: int
    end: float  # of the pane, for an owner whose panes are of another size
    table: StoredTable
    closed_early: int = 0  # examples that a full join gave up waiting for
    closed_alone: int = 0  # examples that a join closed with one classifier's output
    hash_parts: dict[str, str] | None = None  # see `Fingerprint`
    not_exclusive: bool = False  # whether scores by class were seen not to sum to 1
    warnings: tuple[Notice, ...] = ()  # of what only the text of its answers showed
    # By reason: whole examples, and outputs that came alone. A part with these has no counts.
    rejected: dict[str, tuple[int, int]] = {}
    sealed: bool = False  # whether it will grow no more

    @property
    def key(self) -> bytes:
        return key_of(self.run, self.name, self.pane, self.number)


class Sampled(_Message, frozen=True, tag="sampled"):
    """A sample of the ids that one run counted for an audited domain between two times.

    The times are those of counting, not the examples' own. So however late an example comes, it
    is in a sample that has yet to be drawn from.
    """

    run: str
    domain: str
    classes_hash: str = msgspec.field(name="labelling")
    start: float
    end: float
    sample: Sample
    reading: str = ""  # see `_labels/reading.py`

    @property
    def key(self) -> bytes:
        return key_of(self.run, "sampled", self.domain, str(self.end))


class Answer(_Message, frozen=True, tag="answer"):
    """A true label, on its way to the owner of its domain. A skip has the label SKIPPED."""

    domain: str
    classes_hash: str = msgspec.field(name="labelling")
    id: str
    label: int
    outputs: tuple[tuple[str, ...], tuple[int, ...]] | None = None
    segments: dict[str, int] | None = None  # with `outputs`: its tag, by field
    reading: str = ""
    time: float | None = None  # when counting read it
    also: tuple[int, ...] = ()  # the other free answers that the label accepts
    reopen: bool = False  # an undo, which 1.1.0 takes for the skip that it comes as
    number: float | None = None  # the label as it came, where it may be a rating
    steps: bytes = b""  # of `outputs`, as in a Sample

    @property
    def key(self) -> bytes:
        return key_of("answer", self.domain, self.id)


class Remembered(_Message, frozen=True, tag="remembered"):
    """A page of one run's sample of a domain's examples, or of its late labels, up to `end`."""

    run: str
    domain: str
    classes_hash: str
    only_positives: bool
    labels: bool
    end: float
    number: int
    level: int  # rows of a lower rank were left out
    rows: StoredRows
    reading: str = ""
    rejected: RejectedLabels | None = None  # in place of rows

    @property
    def key(self) -> bytes:
        kind = "labels" if self.labels else "examples"
        kind = "rejected" if self.rejected else kind
        return key_of(self.run, kind, self.domain, str(self.end), self.number)


class Reset(_Message, frozen=True, tag="reset"):
    """An operator's word that the domain's drift baseline starts again."""

    domain: str
    time: float

    @property
    def key(self) -> bytes:
        return key_of("reset", self.domain)


class Progress(_Message, frozen=True, tag="progress"):
    """Ends every commit, even an idle one: it is how an owner tells backlog from silence."""

    run: str
    # When each of the run's sources was last known to hold nothing unread; 0 if never.
    caught_up: list[tuple[InputPartition, float]]
    partitions: dict[str, int]  # of every source topic, whoever reads them
    # The offsets of this commit, each with its topic's id; only in the topic's first partition.
    offsets: list[tuple[InputPartition, str, int]] | None = None

    @property
    def key(self) -> bytes:
        return key_of(self.run, "progress")


class RunMarker(_Message, frozen=True, tag="anchor"):
    """Starts a run's commits, and now and then again. It is never overwritten.

    Retention deletes from the front of the log, so the oldest marker left tells how far back
    the counts are whole: whatever is gone was written no later than its `previous_commit`.
    """

    run: str
    number: int
    time: float
    previous_commit: float
    routing_hash: str = msgspec.field(name="routing")  # changes when domains change partition
    lost_until: float = 0  # these two are a Gap
    lost_to: str = "retention"

    @property
    def key(self) -> bytes:
        return key_of(self.run, "anchor", self.number)


DomainMessage: TypeAlias = Part | Sampled | Answer | Remembered | Reset
Message: TypeAlias = DomainMessage | Progress | RunMarker


def addressee(message: DomainMessage) -> TableKey:
    return table_key(message.name) if isinstance(message, Part) else TableKey(message.domain)
