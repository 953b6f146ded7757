"""Watches each segment for drift against a baseline of its own."""

from collections.abc import Callable, Container, Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from streamacc._config.config import Config
from streamacc._drift.comparison import FEWEST_EXAMPLES
from streamacc._drift.observation import Observation
from streamacc._drift.verdict import FALSE_ALARMS
from streamacc._drift.watch import Findings, Watch
from streamacc._results import Estimate, Notice, Segment
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import EMPTY, Table
from streamacc._wire.state import EntryKind

_MOST_NAMED = 5  # segments in a warning

_Panes = Sequence[tuple[float, float, Table]]


class SegmentMonitor:
    """A segment's entries are stored under its key as JSON, as in `["tier","gold",false]/era/0`."""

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
        watched = [key for key, table in shown.items() if table.examples >= FEWEST_EXAMPLES]
        found = {}
        for key in watched:
            panes = partial(_panes_of, key, window.finished_panes, shown)
            own = Observation(shown[key], solutions.get(key), panes, window.now)
            # Together, the segments raise a false alarm as seldom as a domain does.
            found[key] = self._watch(key).look(estimate, own, {}, FALSE_ALARMS / len(watched))
        segments = tuple(map(_with_drift, estimate.segments, map(found.get, shown)))
        return replace(estimate, segments=segments, warnings=_warned(estimate.warnings, found))

    def changes(self) -> dict[str, bytes | None]:
        return {
            f"{msgspec.json.encode(key).decode()}/{name}": entry
            for key, watch in self._watches.items()
            for name, entry in watch.changes().items()
        }

    def restore(self, key: str, value: bytes) -> None:
        written, kind, number = key.rsplit("/", 2)
        self._watch(msgspec.json.decode(written, type=SegmentKey)).restore(
            f"{kind}/{number}", value
        )

    def idle(self, now: float) -> bool:
        self._drop_idle(now)
        return not self._watches

    def _watch(self, key: SegmentKey) -> Watch:
        if key not in self._watches:
            self._watches[key] = Watch(self._settings)
        return self._watches[key]

    def _drop_idle(self, now: float) -> None:
        self._watches = {key: watch for key, watch in self._watches.items() if not watch.idle(now)}


def _panes_of(
    key: SegmentKey, finished_panes: Callable[[], _Panes], shown: Container[SegmentKey]
) -> _Panes:
    """The pool of a pane is all that the record pools."""
    panes = []
    for start, end, table in finished_panes():
        segments = Table.sum_segments([table], shown) if key.pooled else table.segments
        panes.append((start, end, segments.get(key, EMPTY)))
    return panes


def _with_drift(segment: Segment, found: Findings | None) -> Segment:
    if found is None:
        return segment
    classifiers = {
        name: replace(figures, drift=found.drifts.get(name))
        for name, figures in segment.classifiers.items()
    }
    return replace(segment, classifiers=classifiers)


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
