"""Degraded classifiers and missed objectives in words: what, where and since when.

One fault shows in many places of a record: in several metrics, in a segment and in the domain
that holds it, and as a missed objective. Here it becomes one claim, with the rest as its details.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import estimated, key_of, of_classifier, of_metric
from streamacc._metrics import METRIC_NAMED, Metric
from streamacc._results import Basis, Breach, Change, Drift, Estimate, Segment
from streamacc._views import breaches, wording
from streamacc._views.wording import Name, Sentence, Value

_MOST_SAID = 3  # of a fault's figures, places or objectives
_APART = 2  # times the move of the other examples, from which a segment has a fault of its own
_MOST_OF_DOMAIN = 0.8  # a fault in segments that hold more than this is the domain's


class Fault(NamedTuple):
    claim: Sentence
    details: list[Sentence]
    classifier: str | None
    basis: Basis
    since: datetime | None
    in_segment: bool
    metric: Metric | None  # that of the claim, if a table has a column for it


def of_drift(view: DomainView) -> list[Fault]:
    """One for each degraded classifier, the gravest first."""
    record = view.leading
    alarms = {name: found for name in record.classifiers if (found := _alarms(record, name))}
    gravest = sorted(alarms, key=lambda name: (alarms[name][0].rank(), name))
    return [_fault(view, name, alarms[name]) for name in gravest]


def of_objectives(view: DomainView) -> list[Fault]:
    """Those that no degraded classifier accounts for."""
    record, found = view.leading, []
    names = {breach.classifier for breach in record.breaches or () if breach.classifier}
    said = [breach for name in names for breach in _missed_with_drift(record, name)]
    for breach in breaches.distinct(record):
        if breach not in said:
            claim = breaches.sentence(breach, record), *_grounds(breach.basis, breach.since, record)
            metric = _tabled(breach.metric, breach.class_name, record)
            facts = breach.classifier, breach.basis, breach.since, breach.segment is not None
            found.append(Fault(claim, _worst_part(breach, record), *facts, metric))
    return found


def leading_change(record: Estimate, name: str) -> Change | None:
    alarm = _alarm(record, name, None)
    return alarm.changes[0] if alarm and alarm.changes else None


class _Alarm(NamedTuple):
    """Of one classifier, in a segment or in the whole domain."""

    segment: Segment | None
    drift: Drift
    changes: list[Change]  # the most telling first

    def rank(self) -> tuple[bool, float]:
        first = self.changes[0] if self.changes else None
        move = _move(first) / (max(abs(first.baseline), abs(first.value)) or 1) if first else 0
        return bool(self.segment and self.segment.pooled), -move

    def of_same_figure(self, change: Change) -> Change | None:
        wanted = change.metric, change.class_name
        return next((c for c in self.changes if (c.metric, c.class_name) == wanted), None)


def _alarm(record: Estimate, name: str, segment: Segment | None) -> _Alarm | None:
    figures = (segment or record).classifiers.get(name)
    if not (figures and figures.drift and figures.drift.degraded):
        return None
    drift, changes = figures.drift, list(figures.drift.changes)
    now = of_metric(estimated(record, name, segment), None)
    before = None if drift.basis else drift.baseline  # of an earlier release's record
    if now and before is not None and now.value > before:
        named = now.metric.name in drift.measures or not drift.measures
        changes = changes or [Change(now.metric.name, before, now.value)] * named
    error = next((_move(change) for change in changes if change.metric == "error"), None)

    def place(change: Change) -> tuple[bool, bool]:
        """The error understates a fault that is in one class."""
        lopsided = change.metric == "recall" and error and _move(change) > _APART * error
        return change.metric != record.metric, not lopsided

    return _Alarm(segment, drift, sorted(changes, key=place))


def _alarms(record: Estimate, name: str) -> list[_Alarm]:
    """The segments in which the fault lies, the gravest first, and then the domain."""
    whole = _alarm(record, name, None)
    parts = list(filter(None, (_alarm(record, name, each) for each in record.segments or ())))
    if whole:
        parts = [part for part in parts if _stands_apart(part, parts, whole, record)]
    return sorted(parts, key=_Alarm.rank) + ([whole] if whole else [])


def _stands_apart(part: _Alarm, parts: Sequence[_Alarm], whole: _Alarm, record: Estimate) -> bool:
    """A fault that is everywhere shows first in the largest segments, which are not to blame."""
    assert part.segment
    shares = [
        (each, each.segment.examples / max(record.window.examples, 1))
        for each in parts
        if each.segment and each.segment.field == part.segment.field
    ]
    held = sum(share for _, share in shares)
    for change in part.changes:
        if overall := whole.of_same_figure(change):
            theirs = sum(share * _move(each.of_same_figure(change)) for each, share in shares)
            rest = (_move(overall) - theirs) / (1 - held) if held <= _MOST_OF_DOMAIN else None
            return _move(change) >= _APART * (_move(overall) if rest is None else rest)
    return held <= 1 / 2


def _move(change: Change | None) -> float:
    return abs(change.value - change.baseline) if change else 0


def _fault(view: DomainView, name: str, alarms: Sequence[_Alarm]) -> Fault:
    record, (segment, drift, changes) = view.leading, alarms[0]
    since = min(filter(None, (alarm.drift.since for alarm in alarms)), default=None)
    basis, metric = drift.basis or "agreement", None
    if changes:
        metric = _tabled(changes[0].metric, changes[0].class_name, record)
        what = Name(name), "'s ", *_moved(changes[0], record)
    else:
        measures = [_title(measure) for measure in drift.measures] or ["its outputs"]
        what = Name(name), f" has changed in {wording.listed(measures)}"
    claim = *what, *_where(segment), *_grounds(basis, since, record)
    return Fault(
        claim, list(_details(view, name, alarms)), name, basis, since, bool(segment), metric
    )


def _details(view: DomainView, name: str, alarms: Sequence[_Alarm]) -> Iterator[Sentence]:
    record, (first, *others) = view.leading, alarms
    if also := [_moved(change, record) for change in first.changes[1:_MOST_SAID]]:
        yield "Its ", *wording.joined(also, "; its ")
    elsewhere = [alarm for alarm in others if alarm.segment]
    for alarm in (*elsewhere[:_MOST_SAID], *others[len(elsewhere) :]):
        same = alarm.of_same_figure(first.changes[0]) if first.changes else None
        change = same or next(iter(alarm.changes), None)
        what = ("its ", *_moved(change, record)) if change else ("it has changed",)
        yield ("Also, ", *what, *_where(alarm.segment)) if alarm.segment else ("Overall, ", *what)
    if more := len(elsewhere[_MOST_SAID:]):
        yield (f"The tables mark {wording.counted(more, 'more segment')}",)
    best = None if first.segment else of_metric(of_classifier(view.records, name), None)
    if best and (best.basis == "audit" or best.method != record.method):
        said = f", its {wording.title(best, record)} is {wording.value_text(best)}"
        yield (wording.capitalised(wording.basis_text(best)) + said,)
    for breach in _missed_with_drift(record, name):
        if _is_claimed(breach, first):
            limit = _number(METRIC_NAMED.get(breach.metric), breach.limit)
            yield (f"Its objective, a {breach.bound}imum of {limit}, is missed too",)
        else:
            yield ("An objective is missed: " + breaches.sentence(breach, record),)


def _is_claimed(breach: Breach, alarm: _Alarm) -> bool:
    """Whether it is of the very figure that the alarm leads with."""
    places = [part and key_of(part) for part in (breach.segment, alarm.segment)]
    claimed = [(change.metric, change.class_name) for change in alarm.changes[:1]]
    return places[0] == places[1] and (breach.metric, breach.class_name) in claimed


def _worst_part(whole: Breach, record: Estimate) -> list[Sentence]:
    """Where a domain's miss is worst, if its segments have the same one."""
    same = whole.metric, whole.bound, whole.classifier, whole.class_name
    parts = [
        (abs(each.value - each.limit), key_of(each.segment), each.value)
        for each in record.breaches or ()
        if each.segment and (each.metric, each.bound, each.classifier, each.class_name) == same
    ]
    if whole.segment or not parts:
        return []
    _, segment, value = max(parts, key=lambda part: part[0])
    figure = Value(_number(METRIC_NAMED.get(whole.metric), value))
    return [("It is worst", *wording.where(segment), ", at ", figure)]


def _missed_with_drift(record: Estimate, name: str) -> list[Breach]:
    """The first few objectives that it misses in, or around, a place where it is degraded."""
    degraded = [part for part in (None, *(record.segments or ())) if _alarm(record, name, part)]
    places = {part and key_of(part) for part in degraded}
    own = (each for each in breaches.distinct(record) if each.classifier == name and places)
    found = [b for b in own if not b.segment or not places.isdisjoint((None, key_of(b.segment)))]
    return found[:_MOST_SAID]


def _moved(change: Change, record: Estimate) -> Sentence:
    """As in "recall fell from 74.0% to 37.0%"."""
    metric = METRIC_NAMED.get(change.metric)
    way = "rose" if change.value > change.baseline else "fell"
    before, now = (_number(metric, each) for each in (change.baseline, change.value))
    return *_subject(change, record), f" {way} from {before} to ", Value(now)


def _subject(change: Change, record: Estimate) -> Sentence:
    if change.class_name in (None, record.positive):
        return (_title(change.metric),)
    what = "share" if change.metric == "positive_rate" else _title(change.metric)
    name = change.class_name or ""
    return f"{what} of {'class ' * name.isdigit()}", Name(name)


def _number(metric: Metric | None, value: float) -> str:
    """The positive rate is no metric."""
    return wording.number(metric, value) if metric else wording.percent(value)


def _title(measure: str) -> str:
    return METRIC_NAMED[measure].title if measure in METRIC_NAMED else measure.replace("_", " ")


def _tabled(metric: str, class_name: str | None, record: Estimate) -> Metric | None:
    found = METRIC_NAMED.get(metric)
    return (
        found if found and found.of_classifier and class_name in (None, record.positive) else None
    )


def _where(segment: Segment | None) -> Sentence:
    return wording.where(key_of(segment)) if segment else ()


def _grounds(basis: Basis, since: datetime | None, record: Estimate) -> Sentence:
    """Labels that raise an alarm need not be fresh."""
    evidence = "by labels" if basis == "labels" else wording.BASES[basis]
    return f", {evidence}", *wording.since(since, record.time)
