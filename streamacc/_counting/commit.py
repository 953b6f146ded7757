"""What a run has to show for the records since its last commit, the rejected ones included."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from streamacc._records.record import Incoming
from streamacc._records.rejection import Rejection
from streamacc._results import SCHEMA
from streamacc._telemetry import Telemetry
from streamacc._wire.counts import DomainMessage
from streamacc._wire.join import Piece
from streamacc._wire.published import MOST_DEAD_BYTES, CombinedLabel, DeadLetter

log = logging.getLogger(__name__)

# A commit is due early past this many records to write, or their cost in rows to sort. That
# bounds memory when the input outruns us, and keeps a transaction well inside its timeout.
_MOST_RECORDS = 10_000
CELLS_PER_RECORD = 1_000

_QUIET_SECONDS = 60
_LONGEST_MESSAGE = 1000


@dataclass(slots=True)
class Commit:
    messages: list[DomainMessage] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    changelog: list[tuple[int, bytes, bytes | None]] = field(default_factory=list)
    combined_labels: list[CombinedLabel] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    examples: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    joins: Counter[str] = field(default_factory=Counter)
    pending_joins: int = 0
    room: int = _MOST_RECORDS * CELLS_PER_RECORD  # in cells

    def record_in(self, telemetry: Telemetry) -> None:
        """Once it has succeeded, since the records of a failed commit are read again."""
        with telemetry as totals:
            totals.examples += self.examples
            totals.rejected.update(self.rejected)
            totals.joins.update(self.joins)
            totals.pending_joins = self.pending_joins


class Rejections:
    """Counts a bad record, keeps it for the dead-letter topic, and logs it rarely."""

    def __init__(self, keep_letters: bool) -> None:
        self._keep_letters = keep_letters
        self._logged: dict[str, float] = {}
        self._unlogged: Counter[str] = Counter()

    def set_aside(self, origin: Incoming, rejection: Rejection, commit: Commit, now: float) -> None:
        reason, value = rejection.reason, origin.value
        commit.rejected[reason] += 1
        if self._keep_letters:
            kept = value and value[:MOST_DEAD_BYTES]
            place = origin.topic, origin.partition, origin.offset
            message = rejection.detail[:_LONGEST_MESSAGE]
            commit.dead_letters.append(
                DeadLetter(SCHEMA, *place, reason, message, kept, truncated=kept != value)
            )
            commit.room -= CELLS_PER_RECORD + len(kept or b"")
        if now - self._logged.get(reason, -_QUIET_SECONDS) < _QUIET_SECONDS:
            self._unlogged[reason] += 1
            return
        self._logged[reason] = now
        more = self._unlogged.pop(reason, 0)
        log.warning(
            "rejected %s[%d] at %d as %s: %s%s",
            *(origin.topic, origin.partition, origin.offset),
            *(reason, rejection.message[:_LONGEST_MESSAGE]),
            f" (and {more:,} like it since the last such line)" if more else "",
        )
