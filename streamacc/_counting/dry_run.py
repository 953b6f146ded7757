"""How records would fare, for the commands that check them or show them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamacc._config.config import Config
from streamacc._counting.admission import Admission
from streamacc._counting.commit import Commit
from streamacc._counting.counter import PaneCounter
from streamacc._counting.intake import Clock, Intake
from streamacc._records.mapper import SetAside
from streamacc._records.record import Id, Record
from streamacc._records.rejection import Rejection
from streamacc._records.shapes import batch_of

_MOST_CELLS_HELD = 1_000_000


class Interpretation(NamedTuple):
    """What a record says of its first example."""

    domain: str
    id: Id | None
    examples: int
    outputs: dict[str, tuple[Any, str | None]]  # as written, and what it counts as


class DryRun:
    """Puts records through the intake and keeps nothing, to see how they would fare."""

    def __init__(self, config: Config) -> None:
        self._limits = config.limits
        self._admission = Admission(config, "dry_run", ())
        self._intake = Intake(config, self._admission)
        self._held = 0

    def take(self, rows: Sequence[Record], stamped: float, now: float) -> None:
        """Raises the Rejection that the daemon would, for the rows of one Kafka record."""
        clock = Clock(now, now + self._limits.future, now)
        self._held += self._intake.take_rows(rows, stamped, clock, None)
        if self._held > _MOST_CELLS_HELD:
            PaneCounter.flush(self._admission.all(), Commit(), {}, now)
            self._intake.pieces.clear()
            self._held = 0

    def taken(
        self, rows: Sequence[Record], stamped: float, now: float, set_aside: SetAside | None
    ) -> list[Record]:
        """The rows that would count: all or none, unless bad ones can be set aside."""
        if set_aside is None:
            self.take(rows, stamped, now)
            return list(rows)
        sound = []
        for row in rows:
            try:
                self.take([row], stamped, now)
            except Rejection as rejection:
                set_aside(rejection)
            else:
                sound.append(row)
        return sound

    def reading(self, record: Record) -> Interpretation:
        """Of a record that has been taken."""
        counter = self._admission.domains[record.domain]
        batch = batch_of(record, counter.settings, self._limits, counter.habits)
        outputs = batch.example(0) if len(batch) else dict.fromkeys(batch.outputs)
        layout, kind = counter.decoder.layout_of(outputs), counter.decoder.kind
        cells = np.array(layout.row(outputs), kind.cell)
        read = kind.written(counter.settings, layout.classifiers, cells)
        meant = {
            classifier: (outputs.get(classifier), None if output is None else str(output))
            for classifier, output in zip(layout.classifiers, read, strict=True)
        }
        return Interpretation(record.domain, next(iter(batch.ids), None), len(batch), meant)
