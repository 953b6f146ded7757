"""Counts each domain's rejected input by pane, so that its window can say what it lacks."""

from msgspec.structs import replace

from streamacc._config.config import Config
from streamacc._config.fingerprint import Fingerprint
from streamacc._counting.admission import Admission
from streamacc._counting.intake import Clock
from streamacc._kinds.decoder import Decoder
from streamacc._records.record import Record, epoch_seconds
from streamacc._records.rejection import Reason, Rejection
from streamacc._summaries.key import TableKey
from streamacc._summaries.table import EMPTY
from streamacc._wire.counts import Part
from streamacc._wire.framing import StoredTable


class RejectedCounts:
    """They go in parts with an empty table, and so are committed and restored as counts are.

    Domains that have no outputs hold no place among those that do, and have a limit of their own.
    """

    def __init__(self, config: Config, run: str, admission: Admission) -> None:
        self._config, self._run, self._admission = config, run, admission
        self._parts: dict[str, dict[int, Part]] = {}  # by domain and pane
        self._changed: set[tuple[str, int]] = set()

    def add(self, record: Record, reason: Reason, stamped: float, clock: Clock) -> None:
        domain = record.domain
        try:
            if domain not in self._parts:
                held = None if self._admission.has_outputs(domain) else len(self._parts)
                Decoder(self._config, TableKey(domain), held)
        except Rejection:  # its name is unfit, or there are too many
            return
        window = self._config.domain(domain).window
        pane = window.pane_at(_time(record, reason, stamped, clock))
        if pane < window.oldest_pane(clock.now):
            return
        parts = self._parts.setdefault(domain, {})
        if pane not in parts:
            fingerprint = Fingerprint.of_panes(self._config, TableKey(domain))
            parts[pane] = Part(
                run=self._run,
                number=next(self._admission.numbers),
                name=domain,
                panes_hash=fingerprint.hash,
                hash_parts=fingerprint.parts,
                pane=pane,
                end=(pane + 1) * window.pane_seconds,
                table=StoredTable.of(EMPTY),
            )
        rejected, alone = parts[pane].rejected, record.outputs is None and bool(record.classifier)
        examples, outputs = rejected.get(reason, (0, 0))
        total = (examples, outputs + 1) if alone else (examples + _examples(record), outputs)
        parts[pane] = replace(parts[pane], rejected=rejected | {reason: total})
        self._changed.add((domain, pane))

    def flush(self, now: float) -> list[Part]:
        """The parts that changed. One whose pane is over is then let go."""
        changed, self._changed = [self._parts[name][pane] for name, pane in self._changed], set()
        for domain, parts in self._parts.items():
            self._parts[domain] = {pane: part for pane, part in parts.items() if part.end > now}
        self._parts = {domain: parts for domain, parts in self._parts.items() if parts}
        return changed


def _time(record: Record, reason: Reason, stamped: float, clock: Clock) -> float:
    """Its own, unless that is at fault. Stream time keeps an old backlog out of the window."""
    try:
        own = stamped if record.timestamp is None else epoch_seconds(record.timestamp)
    except Rejection:
        return clock.seen(stamped)
    return clock.seen(stamped) if reason == "late" or own > clock.latest else own


def _examples(record: Record) -> int:
    columns = record.outputs.values() if type(record.outputs) is dict and record.id is None else ()
    return max((len(each) for each in (record.ids, *columns) if type(each) is list), default=1)
