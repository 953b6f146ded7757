"""Lists what misses its objective. In a stream, a breach stands until it is clearly over."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from streamacc._config.domain import DomainSettings
from streamacc._drift.verdict import FEWEST_EXAMPLES, z_of
from streamacc._estimating.assess import Assessment
from streamacc._estimating.figures import Records
from streamacc._estimating.objectives.newest import NewestLabels
from streamacc._estimating.objectives.readings import Reading, covers, readings
from streamacc._estimating.objectives.sureness import Witnesses
from streamacc._methods.evidence import TrueLabels
from streamacc._results import Breach, Estimate
from streamacc._wire.entries import Entries, Store
from streamacc._wire.monitors import StoredBreach
from streamacc._wire.state import EntryKind

# The chance of a breach at one look, were every figure just at its limit. The domain's figures
# share it, and those of its segments share as much again.
_IN_A_FILE, _IN_A_STREAM = 0.02, 1e-3
_CLEAR = 2.0  # standard errors within the limit, at which a breach ends at once
_PATIENCE = 3  # windows: or else it ends once its figure has met the limit, or been gone, so long
_MOST_PATIENCE = 24  # windows, while the newest labels still show it
_MOST_BREACHES = 100  # of the domain, and of its segments, so that the record fits in a message

_Key = tuple[object, ...]


@dataclass
class _Course:
    """Of a breach, from one look to the next. A restart only starts its patience again."""

    number: int  # of its entry
    latest: Breach
    missed_at: float | None = None


class Objectives(Store):
    """A file has a new one for each window, which is not `watched`."""

    kind: EntryKind = "objectives"
    config_hash = ""  # a breach names its limit, and ends if the config no longer has that

    def __init__(self, settings: DomainSettings, watched: bool = False) -> None:
        self._stored = Entries("breach", StoredBreach)
        super().__init__(self._stored)
        self._settings, self._watched = settings, watched
        self._standing: dict[_Key, _Course] = {}
        self._ended: dict[_Key, float] = {}  # with the time of the newest label then
        self._looked_at: float | None = None

    def judged(
        self,
        records: Records,
        found: Sequence[Assessment],
        unmerged: Callable[[], TrueLabels | None] | None = None,
    ) -> Estimate:
        """The leading record, with its breaches. `NewestLabels` says what `unmerged` is for."""
        leading, now = records[0], records[0].time.timestamp()
        self._looked_at = now
        if not any(self._settings.objectives.values()):
            if self._standing:
                self._end(*self._standing)
            return leading
        every = readings(records, self._settings)
        tests = Counter(reading.figure.segment is None for reading in every)
        listed = Counter(course.latest.segment is None for course in self._standing.values())
        chance = _IN_A_STREAM if self._watched else _IN_A_FILE
        about = self._settings.class_names, self._settings.scale, unmerged
        by_method = {each.estimate.method: NewestLabels(each, *about) for each in found}
        unread = set(self._standing)
        for reading in every:
            if not (reading.missed or self._standing):
                continue
            breach, behind = reading.breach(), by_method[reading.figure.method]
            unread.discard(key := _key(breach))
            whole = breach.segment is None
            if course := self._standing.get(key):
                course.latest = replace(breach, since=course.latest.since)
                self._follow(key, reading, behind, now)
            elif reading.missed and listed[whole] < _MOST_BREACHES:
                after = self._ended.get(key, -math.inf)
                witnesses = Witnesses(reading, behind, self._settings.audit.confidence, after)
                if witnesses.are_sure(z_of(chance / tests[whole])):
                    listed[whole] += 1
                    self._begin(replace(breach, since=leading.time if self._watched else None), now)
        self._end(*[key for key in unread if self._has_lapsed(key, records, now)])
        breaches = (course.latest for course in self._standing.values())
        return replace(leading, breaches=tuple(sorted(breaches, key=_place)))

    def restore(self, key: str, value: bytes) -> None:
        super().restore(key, value)
        breach = self._stored.held[number := int(key.partition("/")[2])].breach
        self._standing[_key(breach)] = _Course(number, breach)

    def idle(self, now: float) -> bool:
        self._looked_at = self._looked_at or now
        if now - self._looked_at > self._settings.drift.longest_silence(self._window):
            self._end(*self._standing)
        return self.gone

    @property
    def _window(self) -> float:
        return self._settings.window.duration

    def _begin(self, breach: Breach, now: float) -> None:
        number = self._stored.add(StoredBreach(breach=breach))
        self._standing[_key(breach)] = _Course(number, breach, now)
        self._ended.pop(_key(breach), None)

    def _end(self, *keys: _Key) -> None:
        self._stored.drop(*[self._standing.pop(key).number for key in keys])

    def _follow(self, key: _Key, reading: Reading, behind: NewestLabels, now: float) -> None:
        if reading.missed:
            self._standing[key].missed_at = now
            return
        witnesses = Witnesses(reading, behind, self._settings.audit.confidence)
        over = self._has_waited(key, now) or witnesses.are_sure(_CLEAR)
        if over and not self._has_waited(key, now, _MOST_PATIENCE):
            over = not witnesses.labels_deny(_CLEAR)
        if over:
            self._end(key)
            if labels := behind.found.evidence.labels:  # which must not raise it again
                self._ended[key] = float(labels.time.max())
                self._ended = dict(list(self._ended.items())[-_MOST_BREACHES:])

    def _has_waited(self, key: _Key, now: float, windows: int = _PATIENCE) -> bool:
        course = self._standing[key]
        course.missed_at = course.missed_at or now
        return now - course.missed_at >= windows * self._window

    def _has_lapsed(self, key: _Key, records: Records, now: float) -> bool:
        """Of a breach that has no figure. A window with no figures at all says nothing of it."""
        breach = self._standing[key].latest
        objective = self._settings.objectives.get(breach.metric)
        if not objective or objective.limits.get(breach.bound) != breach.limit:
            return True
        if not covers(self._settings, breach.metric, breach.classifier, breach.class_name):
            return True
        leading = records[0]
        whole = all(warning.code != "incomplete_window" for warning in leading.warnings)
        absent = breach.classifier not in (None, *leading.classifiers)
        if absent and whole and leading.window.examples >= FEWEST_EXAMPLES:
            return True
        if all(record.status != "ok" for record in records):
            self._standing[key].missed_at = now
        return self._has_waited(key, now)


def _key(breach: Breach) -> _Key:
    whose = breach.classifier, breach.class_name, breach.segment
    return breach.metric, breach.bound, breach.limit, *whose


def _place(breach: Breach) -> tuple[bool, float]:
    return breach.segment is not None, breach.since.timestamp() if breach.since else 0
