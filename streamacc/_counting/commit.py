"""What a run has to show for the records that it read since its last commit."""

from collections import Counter
from dataclasses import dataclass, field

from streamacc._telemetry import Telemetry
from streamacc._wire.counts import DomainMessage
from streamacc._wire.join import Piece
from streamacc._wire.published import CombinedLabel, DeadLetter

# A commit is due early past this many records to write, or their cost in rows to sort. That
# bounds memory when the input outruns us, and keeps a transaction well inside its timeout.
_MOST_RECORDS = 10_000
CELLS_PER_RECORD = 1_000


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
