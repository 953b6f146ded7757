"""Watch a domain and each of its segments for drift, and write what they find into its record."""

from functools import cache, partial

import msgspec
from msgspec.structs import replace

from streamacc._config.config import Config
from streamacc._config.domain import for_version
from streamacc._drift.judge import verdicts
from streamacc._drift.verdict import FALSE_ALARMS, FEWEST_EXAMPLES
from streamacc._drift.watch import Extent, Findings, Observation, Panes, Watch
from streamacc._results import Estimate, Notice
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.small import in_full
from streamacc._summaries.table import EMPTY, Table
from streamacc._wire.state import EntryKind

_MOST_NAMED = 5  # segments in a warning


class DriftMonitor(Watch):
    kind: EntryKind = "drift"

    def __init__(self, config: Config, domain: str) -> None:
        reference = config.reference(domain)
        usable = reference and reference.classes and len(reference.table)
        super().__init__(config.domain(domain), reference if usable else None)
        self.config_hash = config.decoding_hash(domain)

    def observe(self, estimate: Estimate, window: Observation) -> Estimate:
        if not self._settings.drift.enabled:
            return estimate
        pinned, names = self._settings.drift.pinned, window.table.classifiers
        pins = {n: pin for n in names if pinned and (pin := for_version(pinned, n)) is not None}
        extent = Extent.of(estimate, window.now, self._settings.window.duration)
        enough = estimate.window.examples >= FEWEST_EXAMPLES
        (verdict,) = verdicts([self.ask(window, extent, enough, FALSE_ALARMS)])
        found = self.conclude(verdict, window, extent, enough, pins)
        warnings = (*estimate.warnings, found.warning) if found.warning else estimate.warnings
        return replace(found.written_into(estimate), warnings=warnings)


class SegmentMonitor:
    """Each has a baseline, stored under its key as JSON, as in `["tier","gold",false]/era/0`."""

    kind: EntryKind = "segments"

    def __init__(self, config: Config, domain: str) -> None:
        self.config_hash = config.decoding_hash(domain)
        self._settings = config.domain(domain)
        self._watches: dict[SegmentKey, Watch] = {}

    def reset(self, time: float) -> None:
        for watch in self._watches.values():
            watch.reset(time)

    def observe(self, estimate: Estimate, window: Observation) -> Estimate:
        self._drop_idle(window.now)
        if not (estimate.segments and self._settings.drift.enabled):
            return estimate
        shown, solutions = window.segments, window.solution.segments if window.solution else {}
        records = dict(zip(shown, estimate.segments, strict=False))
        watched = [key for key, segment in records.items() if segment.examples >= FEWEST_EXAMPLES]
        extent = Extent.of(estimate, window.now, self._settings.window.duration)
        window = window._replace(finished_panes=cache(window.finished_panes))
        looks, asked = [], []
        for key in watched:
            panes = partial(_panes_of, key, window)
            own = Observation(shown[key], solutions.get(key), panes, window.now)
            looks.append((watch := self._watch(key), own))
            # Together, the segments raise a false alarm as seldom as a domain does.
            asked.append(watch.ask(own, extent, True, FALSE_ALARMS / len(watched)))
        found = {
            key: watch.conclude(verdict, own, extent, True, {})
            for key, (watch, own), verdict in zip(watched, looks, verdicts(asked), strict=True)
        }
        segments = tuple(found[k].written_into(s) if k in found else s for k, s in records.items())
        return replace(estimate, segments=segments, warnings=_warned(estimate.warnings, found))

    def changes(self) -> dict[str, bytes | None]:
        return {
            f"{msgspec.json.encode(key).decode()}/{name}": entry
            for key, watch in self._watches.items()
            for name, entry in watch.changes().items()
        }

    def restore(self, key: str, value: bytes) -> None:
        written, kind, number = key.rsplit("/", 2)
        segment = msgspec.json.decode(written, type=SegmentKey)
        self._watch(segment).restore(f"{kind}/{number}", value)

    def idle(self, now: float) -> bool:
        self._drop_idle(now)
        return not self._watches

    def _watch(self, key: SegmentKey) -> Watch:
        if key not in self._watches:
            self._watches[key] = Watch(self._settings)
        return self._watches[key]

    def _drop_idle(self, now: float) -> None:
        for key in [key for key, watch in self._watches.items() if watch.idle(now)]:
            del self._watches[key]


def _panes_of(key: SegmentKey, window: Observation) -> Panes:
    """The pool of a pane is all that the record pools."""
    panes = []
    for start, end, held in window.finished_panes():
        table = in_full(held)
        segments = Table.sum_segments([table], window.segments) if key.pooled else table.segments
        panes.append((start, end, segments.get(key, EMPTY)))
    return panes


def _warned(warnings: tuple[Notice, ...], found: dict[SegmentKey, Findings]) -> tuple[Notice, ...]:
    """One warning of each kind that the whole domain lacks, naming the segments that raised it."""
    raised: dict[str, dict[SegmentKey, Notice]] = {}
    for key, findings in found.items():
        if (notice := findings.warning) and all(w.code != notice.code for w in warnings):
            raised.setdefault(notice.code, {})[key] = notice
    return (*warnings, *map(_one_warning, raised.values()))


def _one_warning(notices: dict[SegmentKey, Notice]) -> Notice:
    first, *others = notices
    message = f"In the segment {first}: {notices[first].message}"
    if others:
        more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
        message += f" Also in {', '.join(map(str, others[:_MOST_NAMED]))}{more}."
    since = min(notice.since for notice in notices.values() if notice.since)
    return replace(notices[first], message=message, since=since)
