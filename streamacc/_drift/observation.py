"""What every monitor is given, and what it must do."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from streamacc._methods.contract import Solution
from streamacc._methods.segments import SegmentFit
from streamacc._results import Estimate
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table
from streamacc._wire.counts import DomainMessage
from streamacc._wire.published import AuditRequest
from streamacc._wire.state import EntryKind


@dataclass(frozen=True, eq=False)
class Observation:
    """A domain's window at one refresh."""

    table: Table
    solution: Solution | None  # the leading method's
    finished_panes: Callable[[], Sequence[tuple[float, float, Table]]]  # start, end and counts
    counted: float  # every instance has read its input up to this time
    now: float
    segments: Mapping[SegmentKey, SegmentFit] = field(default_factory=dict)  # as in the record


class Outbox(Protocol):
    """What monitors have to say besides the record."""

    requests: list[AuditRequest]
    answers: Counter[str]  # by outcome


class Durable(Protocol):
    """What a domain's owner keeps on the state topic."""

    kind: EntryKind  # its name on the state topic
    config_hash: str  # entries that were stored under another start again

    def changes(self) -> dict[str, bytes | None]:
        """The entries to store since the last call; None deletes one."""

    def restore(self, key: str, value: bytes) -> None:
        """Take back an entry that `changes` gave, here or on another instance."""

    def idle(self, now: float) -> bool:
        """Whether everything has expired, and `changes` has handed over the deletions."""


class Monitor(Durable, Protocol):
    """Each is made from the config and a domain's name, and is listed in MONITORS."""

    def receive(self, message: DomainMessage, now: float, out: Outbox) -> None:
        """Take a message from counting, if it is this monitor's."""

    def observe(self, estimate: Estimate, window: Observation, out: Outbox) -> Estimate:
        """The leading record, with what the monitor finds."""
