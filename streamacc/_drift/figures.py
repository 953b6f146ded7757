"""Watches the figures that rest on a reference or on labels, for a domain and its segments."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import structs

from streamacc._config.config import Config
from streamacc._config.domain import for_version, unversioned
from streamacc._drift.founded import Founded, Place, in_reference
from streamacc._drift.measures import MOST_CLASSES, Measures, Outputs, by_labels
from streamacc._drift.monitors import DriftMonitor
from streamacc._drift.outcomes import Outcomes
from streamacc._drift.standing import Alarm, Look, OwnOutputs
from streamacc._drift.verdict import FEWEST_EXAMPLES
from streamacc._drift.watch import Observation
from streamacc._methods.checks import SOURCES_NEEDED
from streamacc._results import Drift, Estimate, Segment
from streamacc._summaries.cells import Floats
from streamacc._summaries.reference import FEWEST_OUTPUTS
from streamacc._summaries.segments import by_field
from streamacc._wire.entries import Entries, Store
from streamacc._wire.monitors import Standing
from streamacc._wire.state import EntryKind

R = TypeVar("R", Estimate, Segment)

_LOOKS = 12  # in a window
_FALSE_ALARMS = 2e-4  # at one look, for a domain; and as many again for all its segments
_MOST_RETIRED = 2  # versions of a model
_REFERENCE = "reference"


class _Key(NamedTuple):
    segment: Place
    check: str  # `reference`, or the name of the measures that labels are read by
    classifier: str


class FigureMonitor(Store):
    kind: EntryKind = "figures"

    def __init__(self, config: Config, domain: str, drift: DriftMonitor) -> None:
        self._stored = Entries("standing", Standing)
        super().__init__(self._stored)
        self.config_hash = config.decoding_hash(domain)
        self._settings, self._drift = config.domain(domain), drift
        self._reference = config.reference(domain)
        self._window = self._settings.window.duration
        self._span = self._settings.drift.baseline_seconds(self._window)
        self._numbers: dict[_Key, int] = {}
        self._next_look = -np.inf

    def restore(self, key: str, value: bytes) -> None:
        super().restore(key, value)
        held = self._stored.held[number := int(key.partition("/")[2])]
        self._numbers[_Key(held.segment, held.check, held.classifier)] = number

    def idle(self, now: float) -> bool:
        truth, drift = self._settings.truth, self._settings.drift
        oldest = now - drift.longest_silence(self._window) - (truth.longest if truth else 0)
        for key, standing in self._standings():
            unchecked = standing.check not in self._checks  # since the config changed
            if unchecked or standing.seen_at < oldest or standing.born < self._drift.reset_at:
                self._stored.drop(self._numbers.pop(key))
        return self.gone

    def observe(self, estimate: Estimate, window: Observation, founded: Founded | None) -> Estimate:
        if (self.idle(window.now) and not founded) or not self._settings.drift.enabled:
            return estimate
        whole = all(warning.code != "incomplete_window" for warning in estimate.warnings)
        found = self._alarms(founded, window.now) if founded and whole else {}
        alarms: dict[Place, list[Alarm]] = {}
        for key, standing in self._standings():
            seen = key in found or (standing.raised and key.classifier in estimate.classifiers)
            if seen and window.now > standing.seen_at + self._window:
                self._stored.put(self._numbers[key], structs.replace(standing, seen_at=window.now))
            if standing.raised:
                alarms.setdefault(key.segment, []).append(found.get(key) or self._unseen(standing))
        if not alarms:
            return estimate
        keyed = zip(window.segments, estimate.segments or (), strict=False)
        segments = tuple(_alarmed(segment, alarms.get(key, [])) for key, segment in keyed)
        return structs.replace(_alarmed(estimate, alarms.get(None, [])), segments=segments or None)

    @cached_property
    def _checks(self) -> dict[str, Measures]:
        checks = {measures.name: measures for measures in by_labels(self._settings)}
        if self._reference and 0 < len(self._settings.class_names) <= MOST_CLASSES:
            checks[_REFERENCE] = Outputs(self._settings)
        return checks

    def _standings(self) -> list[tuple[_Key, Standing]]:
        return [(key, self._stored.held[number]) for key, number in self._numbers.items()]

    def _standing(self, key: _Key) -> Standing | None:
        return self._stored.held.get(self._numbers.get(key, -1))

    def _alarms(self, founded: Founded, now: float) -> dict[_Key, Alarm]:
        """Alarms begin and end at a look. Between looks, only their figures are kept current."""
        if due := now >= self._next_look:
            self._next_look = now + self._window / _LOOKS
        elif not any(standing.raised for standing in self._stored.held.values()):
            return {}
        looks = dict(self._looks(founded, now))
        for key, look in looks.items() if due else ():
            if key.segment is None:
                look = replace(look, excused=self._excused(key, looks, founded))
            standing = self._standing(key) or Standing(*key, born=now, seen_at=now)
            judge = self._by_reference if key.check == _REFERENCE else self._by_labels
            self._store(key, judge(key, standing, look, founded), founded)
        return {
            key: looks[key].alarm(standing, self._baseline(key, standing, looks[key], founded))
            for key, standing in self._standings()
            if key in looks
        }

    def _unseen(self, standing: Standing) -> Alarm:
        """An alarm that has no figures now still has its baseline."""
        measures = self._checks[standing.check]
        usual = Outcomes.unpacked(standing.usual, measures.shape)
        return Alarm(standing, usual_error=measures.error(measures.of(usual.weight[None])[0]))

    def _looks(self, founded: Founded, now: float) -> Iterator[tuple[_Key, Look]]:
        names, basis = founded.table.classifiers, founded.solution.basis
        checks = [
            (check, measures)
            for check, measures in self._checks.items()
            if check == _REFERENCE or "labels" in basis
        ]
        for segment, solution in (None, founded.solution), *founded.solution.segments.items():
            if not solution.measured:
                continue
            tests = len(checks) * len(names) * (len(founded.segments) if segment else 1)
            for check, measures in checks:
                if (published := measures.published(solution.measured)) is None:
                    continue
                examples = (founded.segments[segment] if segment else founded.table).examples
                for name in filter(measures.judges, solution.classifiers):
                    column = names.index(name)
                    mix = measures.mix(solution.measured.expected, column, examples)
                    pin = None if segment else for_version(self._settings.drift.pinned, name)
                    if pin is not None and check == _REFERENCE and "labels" in basis:
                        pin = np.inf  # a pin is of the figure by labels
                    times = now, self._window, self._span, self._settings.audit.span
                    about = pin, _FALSE_ALARMS / tests, *times
                    yield _Key(segment, check, name), Look(measures, published[column], mix, *about)

    def _store(self, key: _Key, standing: Standing, founded: Founded) -> None:
        if (stored := self._standing(key)) is None:
            self._retire_others(key, founded)
            self._numbers[key] = self._stored.add(standing)
        elif standing != stored:
            self._stored.put(self._numbers[key], standing)

    def _usual(self, key: _Key, measures: Measures) -> Outcomes:
        standing = self._standing(key)
        return Outcomes.unpacked(standing.usual if standing else b"", measures.shape)

    def _baseline(self, key: _Key, standing: Standing, look: Look, founded: Founded) -> Outcomes:
        """Of the published figures, which rest on labels if there are any."""
        labelled = self._standing(key._replace(check=look.measures.name))
        usual = labelled.usual if labelled and "labels" in founded.solution.basis else b""
        return Outcomes.unpacked(usual or standing.usual, look.measures.shape)

    def _excused(self, key: _Key, looks: Mapping[_Key, Look], founded: Founded) -> Floats:
        """The gravity that a change in the mix of one field's segments accounts for."""
        look, excused = looks[key], np.zeros(1)
        usual = self._usual(key, look.measures)
        for segments in by_field(founded.segments).values():
            keys = [each for s in segments if (each := key._replace(segment=s)) in looks]
            parts = [(self._usual(each, look.measures), looks[each].mix) for each in keys]
            excused = np.maximum(excused, look.from_remixing(usual, parts))
        return excused

    def _by_labels(self, key: _Key, standing: Standing, look: Look, founded: Founded) -> Standing:
        start = max(standing.trusted_from, self._drift.reset_at)
        if not (labels := founded.labelled(key.segment, key.classifier, look.measures, start)):
            return standing
        first = self._predecessor(key, standing, look, founded)
        young = np.ptp(labels.time) < self._span and self._drift.reset_at == -np.inf
        if young and key.check == Outputs.name:
            first = first or in_reference(self._reference, key.segment, key.classifier)
        return look.by_labels(standing, labels, first)

    def _by_reference(
        self, key: _Key, standing: Standing, look: Look, founded: Founded
    ) -> Standing:
        assert self._reference
        basis = founded.solution.basis
        known = self._reference.answered.get(key.classifier, 0) >= FEWEST_OUTPUTS
        # Of a classifier that only labels have judged, the reference has nothing to say.
        if "reference" not in basis or ("labels" in basis and not known):
            return structs.replace(standing, raised={}, since=0)
        if not standing.usual:
            first = self._predecessor(key, standing, look, founded)
            if key.segment is None and self._drift.on_first_baseline:
                first = first or in_reference(self._reference, None, key.classifier)
            standing = structs.replace(standing, usual=first.packed()) if first else standing
        window = founded.by_reference(key.segment, key.classifier)
        if window.examples.sum() < FEWEST_EXAMPLES:
            return standing
        baseline = self._baseline(key, standing, look, founded)
        own = self._own_outputs(key, standing, look, founded)
        return look.by_reference(standing, window, baseline, own)

    def _own_outputs(
        self, key: _Key, standing: Standing, look: Look, founded: Founded
    ) -> OwnOutputs | None:
        """Unless the others can be trusted. A fault in one of them makes this one look worse."""
        assert self._reference
        lineup = next(each for each in founded.versions.lineups if key.classifier in each)
        others = [self._standing(key._replace(classifier=n)) for n in lineup if n != key.classifier]
        pair = 1 < len(lineup) < SOURCES_NEEDED
        if not (pair or any(other and other.raised for other in others)):
            return None
        mix = Outcomes.unpacked(standing.usual, look.measures.shape).weight.sum(axis=1)
        alone = founded.by_own_outputs(key.segment, key.classifier, self._reference, mix)
        return OwnOutputs(alone, decisive=pair)

    def _siblings(self, key: _Key) -> list[Standing]:
        """The other versions of its model, oldest first."""
        model = unversioned(key.classifier)
        same = (s for k, s in self._standings() if k[:2] == key[:2] and k != key)
        return sorted((s for s in same if unversioned(s.classifier) == model), key=_seniority)

    def _predecessor(
        self, key: _Key, standing: Standing, look: Look, founded: Founded
    ) -> Outcomes | None:
        """The baseline of the last version whose examples it takes over."""
        for elder in reversed(self._siblings(key) if "@" in key.classifier else []):
            replaced = founded.versions.alternatives(key.classifier, [elder.classifier])
            # A reset accepts all the versions that are there.
            accepted = elder.born == standing.born and self._drift.reset_at > -np.inf
            if (
                replaced
                and elder.usual
                and _seniority(elder) < _seniority(standing)
                and not accepted
            ):
                return Outcomes.unpacked(elder.usual, look.measures.shape)
        return None

    def _retire_others(self, key: _Key, founded: Founded) -> None:
        siblings = self._siblings(key) if "@" in key.classifier else []
        gone = [each for each in siblings if each.classifier not in founded.table.classifiers]
        for standing in sorted(gone, key=lambda each: bool(each.usual))[:-_MOST_RETIRED]:
            self._stored.drop(self._numbers.pop(key._replace(classifier=standing.classifier)))


def _seniority(standing: Standing) -> tuple[float, int, str]:
    return standing.born, len(standing.classifier), standing.classifier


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
