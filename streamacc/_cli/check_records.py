"""How the latest records of a topic would fare, for `streamacc check`."""

import reprlib
import time
from collections.abc import Iterator, Sequence

from streamacc._config.config import Config
from streamacc._counting.dry_run import DryRun, Interpretation
from streamacc._kafka.clients.batches import rejection_of
from streamacc._kafka.clients.reader import is_undated
from streamacc._labels.late.intake import LabelIntake
from streamacc._records.reader import TopicReader
from streamacc._records.record import Origin
from streamacc._records.rejection import Rejection

_SHOWN = 5  # of the records that are understood, and of the reasons for rejection


class Trial:
    """A record whose rows stand alone can be both understood and rejected."""

    def __init__(
        self, config: Config, topic: str, reader: TopicReader, records: Sequence[Origin]
    ) -> None:
        self._topic, self._reader, self._records = topic, reader, records
        self._dry_run = DryRun(config)
        self._labels = LabelIntake(config, "check") if topic in config.kafka.truth_topics else None
        self._understood: list[str] = []
        self._rejected: dict[str, list[str]] = {}
        self._filtered = 0
        for record in records:
            self._try(record)

    @property
    def passed(self) -> bool:
        return bool(self._understood) or not self._rejected

    def lines(self) -> Iterator[str]:
        if not self._records:
            yield f"{self._topic}: no records yet"
            return
        refused = sum(map(len, self._rejected.values()))
        tally = f"{len(self._understood)} understood, {refused} rejected"
        tally += f", {self._filtered} filtered out" * bool(self._filtered)
        yield f"{self._topic}: of the latest records, {tally}"
        if count := sum(map(is_undated, self._records)):
            yield f"  {count} have no Kafka timestamp, and are dated when read unless they hold one"
        yield from (f"  {line}" for line in self._understood[:_SHOWN])
        for first, *others in list(self._rejected.values())[:_SHOWN]:
            yield f"  {first}" + f" (and {len(others)} like it)" * bool(others)

    def _try(self, record: Origin) -> None:
        place, reading = f"[{record.partition}] at {record.offset}", None
        faults: list[Rejection] = []
        try:
            reading = self._read(record, faults)
        except Rejection as rejection:
            faults.append(rejection)
        if reading:
            self._understood.append(f"{place}: {reading}")
        if faults:
            line = f"{place}: rejected as {faults[0].reason}: {faults[0].detail}"
            self._rejected.setdefault(faults[0].message, []).append(line)
        self._filtered += not reading and not faults

    def _read(self, record: Origin, faults: list[Rejection]) -> str | None:
        if oversized := rejection_of(record):
            raise oversized
        set_aside = faults.append if self._reader.rows_stand_alone else None
        rows = self._reader.records(record.key, record.value, record.headers, set_aside)
        if rows and self._labels:
            self._labels.take(rows)
            return f"domain {rows[0].domain}, id {rows[0].id}: label {reprlib.repr(rows[0].label)}"
        stamped = record.timestamp / 1000
        now = min(stamped, time.time())  # as if it were read when it was written
        taken = self._dry_run.taken(rows, stamped, now, set_aside)
        return described(self._dry_run.reading(taken[0]), len(taken)) if taken else None


def described(reading: Interpretation, rows: int) -> str:
    outputs = ", ".join(
        f"{classifier} {'null' if written is None else reprlib.repr(written)} -> "
        + ("no output" if label is None else f"class {label}")
        for classifier, (written, label) in reading.outputs.items()
    )
    example = "no id" if reading.id is None else f"id {reading.id}"
    count = rows * reading.examples
    batch = f" (the first of {count:,} rows)" if count > 1 else ""
    return f"domain {reading.domain}, {example}: {outputs}{batch}"
