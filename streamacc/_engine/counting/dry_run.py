"""Puts records through the daemon's own intake and keeps nothing, to see how they would fare."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from streamacc._config.config import Config
from streamacc._engine.counting.admission import Admission
from streamacc._engine.counting.commit import Commit
from streamacc._engine.counting.intake import Clock, Intake
from streamacc._formats.record import Id, Record
from streamacc._summaries.cells import CELLS_PER_CLASS

_MOST_CELLS_HELD = 1_000_000


class Interpretation(NamedTuple):
    """What a record says of its first example."""

    domain: str
    id: Id | None
    examples: int
    outputs: dict[str, tuple[Any, str | None]]  # as written, and the class that it counts as


class DryRun:
    def __init__(self, config: Config) -> None:
        self._future = config.limits.future
        self._admission = Admission(config, "dry_run", ())
        self._intake = Intake(config, self._admission)
        self._held = 0

    def take(self, rows: Sequence[Record], stamped: float, now: float) -> None:
        """Raises the Rejection that the daemon would, for the rows of one Kafka record."""
        self._held += self._intake.take_rows(rows, stamped, Clock(now, now + self._future, now))
        if self._held > _MOST_CELLS_HELD:
            for counter in self._admission.all():
                counter.flush(Commit(), None, now)
            self._intake.pieces.clear()
            self._held = 0

    def reading(self, record: Record) -> Interpretation:
        """Of a record that has been taken."""
        reader = self._admission.counters[record.domain].reader
        outputs, example_id, examples = record.outputs, record.id, 1
        if outputs is None:
            outputs = {str(record.classifier): record.output}
        elif (length := reader.batch_length(record)) is not None:
            outputs = {name: column[0] if column else None for name, column in outputs.items()}
            example_id, examples = record.ids[0] if record.ids else None, length
        layout = reader.layout(tuple(outputs))
        names = (None, *reader.settings.class_names)
        meant = {
            classifier: (outputs.get(classifier), names[cell // CELLS_PER_CLASS])
            for classifier, cell in zip(layout.classifiers, layout.row(outputs), strict=True)
        }
        return Interpretation(record.domain, example_id, examples, meant)
