"""Watches the figures that rest on a reference or on labels, for a domain and its segments."""

import math
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import chain, compress
from typing import TypeVar

import numpy as np
from msgspec import structs

from streamacc._config.config import Config
from streamacc._config.domain import DomainSettings, for_version, unversioned
from streamacc._drift import spells
from streamacc._drift.founded import Founded, Place, in_reference
from streamacc._drift.look import MOST_AT_ONCE, Alarm, Look
from streamacc._drift.measures import MOST_CLASSES, Measures, Outputs, by_labels
from streamacc._drift.monitors import DriftMonitor
from streamacc._drift.outcomes import Outcomes
from streamacc._drift.standings import Key, Standings
from streamacc._drift.upkeep import ONSETS, OwnOutputs, Upkeep
from streamacc._drift.verdict import FEWEST_EXAMPLES
from streamacc._drift.watch import Observation
from streamacc._methods.checks import SOURCES_NEEDED
from streamacc._results import Drift, Estimate, Segment
from streamacc._summaries.cells import Floats
from streamacc._summaries.reference import FEWEST_OUTPUTS
from streamacc._summaries.segments import by_field
from streamacc._wire.monitors import Standing
from streamacc._wire.state import EntryKind

R = TypeVar("R", Estimate, Segment)

_LOOKS = 12  # in a window
_FALSE_ALARMS = 2e-4  # at one look, for a domain; and as many again for all its segments
_LAG = 2  # windows, for which a figure by labels may still show a mix of segments that has passed
_REFERENCE = "reference"


_Standings = dict[Key, Standing]
_Excused = Callable[[Key], Floats | float]


class FigureMonitor:
    kind: EntryKind = "figures"

    def __init__(self, config: Config, domain: str, drift: DriftMonitor) -> None:
        self._standings = Standings()
        self.config_hash = config.decoding_hash(domain)
        self._settings, self._drift = config.domain(domain), drift
        self._reference = config.reference(domain)
        self._window = self._settings.window.duration
        self._span = self._settings.drift.baseline_seconds(self._window)
        truth, silence = self._settings.truth, self._settings.drift.longest_silence(self._window)
        self._longest_silence = silence + (truth.longest if truth else 0)
        self._checks = _checks(self._settings, bool(self._reference))
        self._next_look = -np.inf
        self._remixed: list[tuple[float, Key, Floats]] = []  # what was excused lately, and when

    def restore(self, key: str, value: bytes) -> None:
        self._standings.restore(key, value)

    def changes(self) -> dict[str, bytes | None]:
        return self._standings.changes()

    def idle(self, now: float) -> bool:
        self._standings.keep_only(self._checks, now - self._longest_silence, self._drift.reset_at)
        return self._standings.gone

    def observe(self, estimate: Estimate, window: Observation, founded: Founded | None) -> Estimate:
        """Alarms begin and end at a look. Between looks, only their figures are kept current."""
        now = window.now
        if (self.idle(now) and not founded) or not self._settings.drift.enabled:
            return estimate
        if now < self._next_look and not self._standings.any_raised:
            return estimate
        whole = all(warning.code != "incomplete_window" for warning in estimate.warnings)
        found = self._alarms(founded, now) if founded and whole else {}
        alarms: dict[Place, list[Alarm]] = {}
        for key, standing in self._standings.items():
            seen = key in found or (standing.raised and key.classifier in estimate.classifiers)
            if seen and now > standing.seen_at + self._window:
                self._standings.put(
                    key, structs.replace(standing, seen_at=now), estimate.classifiers
                )
            if standing.raised:
                alarms.setdefault(key.segment, []).append(found.get(key) or self._unseen(standing))
        if not alarms:
            return estimate
        keyed = zip(window.segments, estimate.segments or (), strict=False)
        segments = tuple(_alarmed(segment, alarms.get(key, [])) for key, segment in keyed)
        return structs.replace(_alarmed(estimate, alarms.get(None, [])), segments=segments or None)

    def _alarms(self, founded: Founded, now: float) -> dict[Key, Alarm | None]:
        """Of all that has figures now."""
        looks = list(self._looks(founded))
        for classifier in founded.table.classifiers:
            self._standings.forget_replaced(classifier, 2 * self._window)
        if now >= self._next_look:
            self._next_look = now + self._window / _LOOKS
            upkeep = Upkeep(now, self._window, self._span, self._settings.audit.span)
            for keys, look in looks:
                self._judge(keys, look, upkeep, founded)
        found: dict[Key, Alarm | None] = {}
        for keys, look in looks:
            for row, key in enumerate(keys):
                found[key] = None
                if (standing := self._standings.get(key)) and standing.raised:
                    usual = self._usual(key, standing, look, founded)
                    found[key] = look[row].alarm(standing, usual)
        return found

    def _unseen(self, standing: Standing) -> Alarm:
        """An alarm that has no figures now still has its baseline."""
        measures = self._checks[standing.check]
        usual = Outcomes.unpacked(standing.usual, measures.shape)
        return Alarm(standing, usual_error=measures.error(measures.of(usual.weight)))

    def _looks(self, founded: Founded) -> Iterator[tuple[list[Key], Look]]:
        """One for each check, with the whole domain's classifiers first."""
        labelled, pinned = "labels" in founded.solution.basis, self._settings.drift.pinned
        checks = {
            c: measures for c, measures in self._checks.items() if labelled or c == _REFERENCE
        }
        tests = len(checks) * len(founded.table.classifiers)
        for check, measures in checks.items():
            whose, published, mix = founded.figures(measures)
            if not whose:
                continue
            pins = [for_version(pinned, n) if pinned and not place else None for place, n in whose]
            pin = np.array(pins, np.float64)
            if labelled and check == _REFERENCE:
                pin += np.inf  # a pin is of the figure by labels
            shared = np.array([len(founded.segments) if place else 1 for place, _ in whose])
            look = Look(measures, published, mix, pin, _FALSE_ALARMS / (tests * shared))
            yield [Key(place, check, name) for place, name in whose], look

    def _judge(self, keys: list[Key], look: Look, upkeep: Upkeep, founded: Founded) -> None:
        excused = partial(self._excused, keys=keys, look=look, founded=founded, now=upkeep.now)
        judge, cells = self._by_reference, math.prod(look.measures.shape)
        if keys[0].check != _REFERENCE:
            judge, cells = self._by_labels, 2 * len(ONSETS) * cells + len(founded.labels or ())
        for rows in _together(keys, max(1, MOST_AT_ONCE // cells)):
            standings = {key: self._standings.of(key, upkeep.now) for key in keys[rows]}
            judged = judge(standings, look[rows], upkeep, founded, excused)
            for row, (key, standing) in enumerate(judged, rows.start):
                if (was := standings[key]).raised or standing.raised or standing.spell:
                    gravity = self._gravity(key, standing, look[row], founded)
                    standing = spells.followed(was, standing, gravity, upkeep.now)
                self._standings.put(key, standing, founded.table.classifiers)

    def _gravity(
        self, key: Key, standing: Standing, look: Look, founded: Founded
    ) -> dict[str, float]:
        gravity = look.gravity(look.at_mix(self._usual(key, standing, look, founded)))
        return dict(zip(look.measures.keys, gravity.tolist(), strict=True))

    def _usual(self, key: Key, standing: Standing, look: Look, founded: Founded) -> Outcomes:
        return Outcomes.unpacked(self._baseline(key, standing, look, founded), look.measures.shape)

    def _baseline(self, key: Key, standing: Standing, look: Look, founded: Founded) -> bytes:
        """Of the published figures, which rest on labels if there are any."""
        if "labels" not in founded.solution.basis:
            return standing.usual
        labelled = self._standings.get(Key(key.segment, look.measures.name, key.classifier))
        return (labelled and labelled.usual) or standing.usual

    def _excused(
        self, key: Key, keys: list[Key], look: Look, founded: Founded, now: float
    ) -> Floats | float:
        """The most gravity that the time of day, or the mix of segments, accounts for."""
        excuses = [*self._of_spells(key, look, now)]
        if founded.segments and not key.segment:
            remixed = self._of_remixing(key, keys, look)
            excuses += remixed if key.check == _REFERENCE else self._lately(key, remixed, now)
        most: Floats | float = 0
        for excuse in excuses:
            most = np.maximum(most, excuse)
        return most

    def _of_spells(self, key: Key, look: Look, now: float) -> Iterator[Floats | float]:
        """A segment also has that of the whole domain."""
        if for_version(self._settings.drift.pinned, key.classifier) is None:
            for place in {key.segment, None}:
                spell = self._standings.of(key._replace(segment=place), now).spell
                yield spells.excused(spell, look.measures.keys, now)

    def _of_remixing(self, key: Key, keys: list[Key], look: Look) -> Iterator[Floats]:
        """One for each field."""
        rows = {k.segment: row for row, k in enumerate(keys) if k.classifier == key.classifier}
        for segments in by_field({place: row for place, row in rows.items() if place}).values():
            own = list(segments.values())
            standings = (self._standings.get(keys[row]) for row in (rows[None], *own))
            stored = [standing.usual if standing else b"" for standing in standings]
            usual = Outcomes.each_unpacked(stored, look.measures.shape)
            yield look[rows[None]].from_remixing(usual[0], usual[1:], look.mix[own])

    def _lately(self, key: Key, remixed: Iterable[Floats], now: float) -> list[Floats]:
        """Remembers these, and gives them with those that a figure by labels may still show."""
        self._remixed = [each for each in self._remixed if each[0] > now - _LAG * self._window]
        self._remixed += [(now, key, gravity) for gravity in remixed]
        return [gravity for _, whose, gravity in self._remixed if whose == key]

    def _by_labels(
        self, standings: _Standings, look: Look, upkeep: Upkeep, founded: Founded, excused: _Excused
    ) -> Iterator[tuple[Key, Standing]]:
        if not founded.labels:
            return iter(standings.items())
        starts = np.maximum(
            [each.trusted_from for each in standings.values()], self._drift.reset_at
        )
        whose = [(key.segment, key.classifier) for key in standings]
        labels = founded.labelled(whose, look.measures, starts)
        some = labels.sizes > 0
        if keys := list(compress(standings, some)):
            labels = labels._replace(sizes=labels.sizes[some])
            oldest, newest = labels.times()
            young = (newest - oldest < self._span) & (self._drift.reset_at == -np.inf)
            firsts = [
                self._first(key, standings[key], founded, is_young and key.check == Outputs.name)
                for key, is_young in zip(keys, young.tolist(), strict=True)
            ]
            own = [standings[key] for key in keys]
            after = upkeep.by_labels(look[some], own, labels, firsts, lambda at: excused(keys[at]))
            standings = standings | dict(zip(keys, after, strict=True))
        return iter(standings.items())

    def _by_reference(
        self, standings: _Standings, look: Look, upkeep: Upkeep, founded: Founded, excused: _Excused
    ) -> Iterator[tuple[Key, Standing]]:
        """Each is stored before the next is judged, which asks whether the others are sound."""
        started = [self._started(key, standing, founded) for key, standing in standings.items()]
        keys, shape = list(standings), look.measures.shape
        known = Outcomes.each_unpacked(
            [self._baseline(*each, look, founded) for each in zip(keys, started, strict=True)],
            shape,
        )
        worse = look.may_be_worse(known)
        if not (worse.any() or any(s.raised or upkeep.is_due_a_window(s) for s in started)):
            yield from zip(keys, started, strict=True)
            return
        windows = founded.by_reference([(key.segment, key.classifier) for key in keys])
        if worse.any():
            usual = Outcomes.each_unpacked([standing.usual for standing in started], shape)
            worse &= look.as_read(windows).may_be_worse(usual)
        suspects, sizes = worse.sum(axis=1).tolist(), windows.size.tolist()
        for row, (key, standing) in enumerate(zip(keys, started, strict=True)):
            if sizes[row] >= FEWEST_EXAMPLES and self._in_reference(key.classifier, founded):
                if suspects[row] or standing.raised:
                    own = self._own_outputs(key, standing, look, founded)
                    outcomes = windows[row], known[row], own
                    standing = upkeep.by_reference(look[row], standing, *outcomes, excused(key))
                if upkeep.is_due_a_window(standing):
                    standing = upkeep.with_window(standing, windows[row])
            yield key, standing

    def _started(self, key: Key, standing: Standing, founded: Founded) -> Standing:
        """By the reference, with a first baseline where it has none yet."""
        if not self._in_reference(key.classifier, founded):
            return structs.replace(standing, raised={}, since=0)
        if standing.usual:
            return standing
        from_reference = key.segment is None and self._drift.on_first_baseline
        return structs.replace(standing, usual=self._first(key, standing, founded, from_reference))

    def _in_reference(self, classifier: str, founded: Founded) -> bool:
        """Of a classifier that only labels have judged, the reference has nothing to say."""
        assert self._reference
        basis = founded.solution.basis
        known = self._reference.answered.get(classifier, 0) >= FEWEST_OUTPUTS
        return "reference" in basis and (known or "labels" not in basis)

    def _first(self, key: Key, standing: Standing, founded: Founded, by_reference: bool) -> bytes:
        """The baseline that it starts from, if any."""
        reset = self._drift.reset_at > -np.inf
        inherited = self._standings.inherited(key, standing, founded.versions, reset)
        if inherited or not by_reference:
            return inherited
        return in_reference(self._reference, key.segment, key.classifier)

    def _own_outputs(
        self, key: Key, standing: Standing, look: Look, founded: Founded
    ) -> OwnOutputs | None:
        """Unless the others can be trusted. A fault in one of them makes this one look worse."""
        assert self._reference
        lineup = next(each for each in founded.versions.lineups if key.classifier in each)
        others = [
            self._standings.get(key._replace(classifier=n)) for n in lineup if n != key.classifier
        ]
        pair = 1 < len(lineup) < SOURCES_NEEDED
        if not (pair or any(other and other.raised for other in others)):
            return None
        mix = Outcomes.unpacked(standing.usual, look.measures.shape).weight.sum(axis=1)
        alone = founded.by_own_outputs(key.segment, key.classifier, self._reference, mix)
        return OwnOutputs(alone, decisive=pair)


@lru_cache(maxsize=4096)
def _checks(settings: DomainSettings, has_reference: bool) -> dict[str, Measures]:
    checks = {measures.name: measures for measures in by_labels(settings)}
    if has_reference and 0 < len(settings.class_names) <= MOST_CLASSES:
        checks[_REFERENCE] = Outputs(settings)
    return checks


def _together(keys: list[Key], most: int) -> Iterator[slice]:
    """Runs to judge at once. A version may take over the baseline of one in the run before."""
    start, models = 0, set[tuple[Place, str]]()
    for row, key in enumerate(keys):
        if (model := (key.segment, unversioned(key.classifier))) in models or row - start == most:
            yield slice(start, row)
            start, models = row, set()
        models.add(model)
    yield slice(start, None)


def _alarmed(record: R, alarms: list[Alarm]) -> R:
    """Adds to what agreement has found. The strongest evidence gives each measure's figures."""
    classifiers = dict(record.classifiers)
    for alarm in sorted(alarms, key=lambda each: each.standing.check != _REFERENCE):
        standing, changes, usual = alarm.standing, alarm.changes, alarm.usual_error
        if (figures := classifiers.get(standing.classifier)) is None:
            continue
        was = figures.drift or Drift(figures.error, degraded=False)
        said = {(change.metric, change.class_name) for change in changes}
        changes += tuple(each for each in was.changes if (each.metric, each.class_name) not in said)
        measures = chain((key.partition("/")[0] for key in standing.raised), was.measures)
        since = datetime.fromtimestamp(standing.since, UTC)
        drift = Drift(
            baseline=was.baseline if usual is None else usual,
            degraded=True,
            measures=tuple(dict.fromkeys(measures)),
            since=min(since, was.since or since),
            basis="reference" if standing.check == _REFERENCE else "labels",
            changes=changes,
        )
        classifiers[standing.classifier] = structs.replace(figures, drift=drift)
    return structs.replace(record, classifiers=classifiers)
