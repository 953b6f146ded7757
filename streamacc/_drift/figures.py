"""Watches the figures that rest on a reference or on labels, for a domain and its segments."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import structs

from streamacc._config.config import Config
from streamacc._config.domain import for_version, last_version, unversioned
from streamacc._drift.comparison import FEWEST_EXAMPLES
from streamacc._drift.measures import Measures, Outputs, measures_of
from streamacc._drift.monitors import DriftMonitor
from streamacc._drift.outcomes import Outcomes
from streamacc._drift.standing import Alarm, Labelled, Look
from streamacc._drift.versions import Versions
from streamacc._drift.watch import Observation
from streamacc._methods.contract import Solution
from streamacc._methods.evidence import TrueLabels
from streamacc._methods.segments import Split
from streamacc._metrics import Confusion
from streamacc._results import Drift, Estimate, Segment
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.reference import FEWEST_OUTPUTS, Reference
from streamacc._summaries.segments import SegmentKey, by_field, owners
from streamacc._summaries.table import Table
from streamacc._wire.entries import Entries, Store
from streamacc._wire.monitors import Standing
from streamacc._wire.state import EntryKind

R = TypeVar("R", Estimate, Segment)

_LOOKS = 12  # in a window
_FALSE_ALARMS = 2e-4  # at one look, for a domain; and as many again for all its segments
_MOST_RETIRED = 2  # versions of a model
_REFERENCE = "reference"


class _Key(NamedTuple):
    segment: SegmentKey | None
    check: str  # `reference`, or the name of the measures that labels are read by
    classifier: str


@dataclass(frozen=True, eq=False)
class Founded:
    """A window as `calibrated` solved it, and the labels that can be compared over time."""

    table: Table
    segments: Mapping[SegmentKey, Table]
    solution: Solution
    comparable: Callable[[], TrueLabels | None]

    @cached_property
    def versions(self) -> Versions:
        return Versions.of(self.table)

    @cached_property
    def labels(self) -> TrueLabels | None:
        labels = self.comparable()
        return labels.select(self.table.classifiers) if labels else None

    @cached_property
    def rows(self) -> dict[SegmentKey | None, Ints]:
        """Of the labels."""
        assert self.labels
        rows: dict[SegmentKey | None, Ints] = {None: np.arange(len(self.labels))}
        for keys in by_field(self.segments).values():
            owner = owners(keys, self.labels.segments, len(self.labels))
            rows |= {key: np.flatnonzero(owner == at) for at, key in enumerate(keys)}
        return rows

    @cached_property
    def by_reference(self) -> dict[SegmentKey | None, tuple[Table, Floats]]:
        """The patterns, and their examples of each class as no fresh label has told them."""
        posterior = self.solution.without_labels
        each: dict[SegmentKey | None, tuple[Table, Floats]] = {None: (self.table, posterior)}
        for split in Split.each(self.table, self.segments):
            each |= {key: (table, own) for key, table, own in split.parts(split.means(posterior))}
        return {key: (table, own * table.counts[:, None]) for key, (table, own) in each.items()}

    def labelled(self, key: _Key, measures: Measures, start: float) -> Labelled | None:
        if not self.labels:
            return None
        labels = self.labels[self.rows[key.segment]]
        truth, outcome = measures.places(labels, labels.classifiers.index(key.classifier))
        kept, doubt = (outcome >= 0) & (labels.time > start), np.hypot(*labels.doubt.T)
        columns = truth, outcome, labels.time, labels.weight, labels.chance, doubt
        return Labelled._make(each[kept] for each in columns) if kept.any() else None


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
            if standing.seen_at < oldest or standing.born < self._drift.reset_at:
                self._stored.drop(self._numbers.pop(key))
        return self.gone

    def observe(self, estimate: Estimate, window: Observation, founded: Founded | None) -> Estimate:
        if (self.idle(window.now) and not founded) or not self._settings.drift.enabled:
            return estimate
        due = window.now >= self._next_look
        found: dict[_Key, Alarm] = {}
        if founded and all(warning.code != "incomplete_window" for warning in estimate.warnings):
            self._next_look = window.now + self._window / _LOOKS if due else self._next_look
            for key, look in self._looks(founded, window.now, due):
                found[key] = look.alarm(*self._judged(key, look, founded, due))
        alarms: dict[SegmentKey | None, list[Alarm]] = {}
        for key, standing in self._standings():
            seen = key in found or (standing.raised and key.classifier in estimate.classifiers)
            if seen and window.now > standing.seen_at + self._window:
                self._stored.put(self._numbers[key], structs.replace(standing, seen_at=window.now))
            if standing.raised:
                alarms.setdefault(key.segment, []).append(found.get(key, Alarm(standing)))
        if not alarms:
            return estimate
        keyed = zip(window.segments, estimate.segments or (), strict=False)
        segments = tuple(_alarmed(segment, alarms.get(key, [])) for key, segment in keyed)
        return structs.replace(_alarmed(estimate, alarms.get(None, [])), segments=segments or None)

    @cached_property
    def _measures(self) -> list[Measures]:
        return measures_of(self._settings)

    def _standings(self) -> list[tuple[_Key, Standing]]:
        return [(key, self._stored.held[number]) for key, number in self._numbers.items()]

    def _standing(self, key: _Key) -> Standing | None:
        return self._stored.held.get(self._numbers.get(key, -1))

    def _looks(self, founded: Founded, now: float, due: bool) -> Iterator[tuple[_Key, Look]]:
        """Between looks, only the alarms' figures are kept current."""
        names, basis = founded.table.classifiers, founded.solution.basis
        checks = [(each.name, each) for each in self._measures if "labels" in basis]
        if self._reference and isinstance(self._measures[0], Outputs):
            checks.append((_REFERENCE, self._measures[0]))
        alarmed = {key.segment for key, standing in self._standings() if standing.raised}
        for segment, solution in (None, founded.solution), *founded.solution.segments.items():
            if not solution.measured or not (due or segment in alarmed):
                continue
            tests = len(checks) * len(names) * (len(founded.segments) if segment else 1)
            for check, measures in checks:
                if (published := measures.published(solution.measured)) is None:
                    continue
                for name in solution.classifiers:
                    column, table = names.index(name), solution.measured.expected
                    mix = np.ones(1)
                    if isinstance(table, Confusion) and self._settings.class_names:
                        mix = table.support[column]
                    pin = None if segment else for_version(self._settings.drift.pinned, name)
                    about = pin, _FALSE_ALARMS / tests, now, self._window, self._span
                    yield _Key(segment, check, name), Look(measures, published[column], mix, *about)

    def _judged(
        self, key: _Key, look: Look, founded: Founded, due: bool
    ) -> tuple[Standing, Floats]:
        """With the baseline of the published figures."""
        stored = self._standing(key)
        standing = stored or Standing(*key, born=look.now, seen_at=look.now)
        if key.check == _REFERENCE:
            standing, baseline = self._by_reference(key, standing, look, founded, due)
        else:
            start = max(standing.trusted_from, self._drift.reset_at)
            labels = founded.labelled(key, look.measures, start) if due else None
            young = labels is not None and np.ptp(labels.time) < self._span
            first = self._predecessor(key, standing, look, founded) if labels else None
            if young and self._drift.reset_at == -np.inf and isinstance(look.measures, Outputs):
                first = first or self._in_reference(key)
            standing = look.by_labels(standing, labels, first)
            baseline = look.at_mix(Outcomes.unpacked(standing.usual, look.measures.shape))
        if stored is None:
            self._retire_others(key, founded)
            self._numbers[key] = self._stored.add(standing)
        elif standing != stored:
            self._stored.put(self._numbers[key], standing)
        return standing, baseline

    def _by_reference(
        self, key: _Key, standing: Standing, look: Look, founded: Founded, due: bool
    ) -> tuple[Standing, Floats]:
        assert self._reference
        shape, basis = look.measures.shape, founded.solution.basis
        table, truths = founded.by_reference[key.segment]
        window = Outcomes.of_outputs(table, truths, key.classifier)
        known = self._reference.answered.get(key.classifier, 0) >= FEWEST_OUTPUTS
        # Of a classifier that only labels have judged, the reference has nothing to say.
        tells = "reference" in basis and (known or "labels" not in basis)
        if not standing.usual and tells:
            first = self._predecessor(key, standing, look, founded)
            if key.segment is None and self._drift.on_first_baseline:
                first = first or self._in_reference(key)
            standing = structs.replace(standing, usual=first.packed()) if first else standing
        by_labels = self._standing(key._replace(check=look.measures.name))
        usual = by_labels.usual if by_labels and "labels" in basis else b""
        usual = usual or standing.usual
        if "labels" in basis and look.pin is not None:
            look = replace(look, pin=np.inf)  # a pin is of the figure by labels
        baseline = Outcomes.unpacked(usual, shape)
        if not tells:
            standing = structs.replace(standing, raised={}, since=0)
        elif due and window.examples.sum() >= FEWEST_EXAMPLES:
            standing = look.by_reference(standing, window, baseline)
        return standing, look.at_mix(baseline)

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

    def _in_reference(self, key: _Key) -> Outcomes | None:
        """Of the classifier, or else of the last version of it there."""
        if not (reference := self._reference):
            return None
        if key.segment:
            if not (rows := reference.labelled.segments.get(key.segment)):
                return None
            reference = Reference(rows, reference.classes)
        if (name := last_version(key.classifier, reference.table.classifiers)) is None:
            return None
        return Outcomes.of_outputs(reference.table, reference.truths, name)


def _seniority(standing: Standing) -> tuple[float, int, str]:
    return standing.born, len(standing.classifier), standing.classifier


def _alarmed(record: R, alarms: list[Alarm]) -> R:
    """Adds to what agreement has found. The strongest evidence gives each measure's figures."""
    classifiers = dict(record.classifiers)
    for alarm in sorted(alarms, key=lambda each: each.standing.check != _REFERENCE):
        standing, changes, usual = alarm.standing, alarm.changes, alarm.usual_error
        if (figures := classifiers.get(standing.classifier)) is None:
            continue
        was = figures.drift or Drift(figures.error or 0, degraded=False)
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
