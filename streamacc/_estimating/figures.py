"""Reads figures from records, and chooses the evidence to believe, so that no view has to."""

import math
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import cache
from typing import Literal, TypeAlias

import msgspec
from msgspec.structs import replace

from streamacc._metrics import METRIC_NAMED, METRICS, Metric
from streamacc._results import Basis, Estimate, Interval, Segment, SegmentName
from streamacc._summaries.segments import SegmentKey

# An audit is a mean over days. The truth is a column that only a file can have.
FigureBasis: TypeAlias = Literal["truth", "audit"] | Basis
BEST_FIRST: tuple[FigureBasis, ...] = "truth", "labels", "audit", "reference", "agreement"
Records: TypeAlias = Sequence[Estimate]  # a domain's, the leading one first
DEFAULT_METRICS = "error", "rmse"

_EVERY_METRIC = frozenset(METRICS)


class Figure(msgspec.Struct, frozen=True, gc=False):
    metric: Metric
    value: float
    interval: Interval | None
    basis: FigureBasis
    class_name: str | None
    method: str  # of the record that it comes from
    classifier: str | None = None
    segment: Segment | None = None
    start: datetime | None = None
    end: datetime | None = None
    labels: int | None = None
    label_age: int | None = None  # in seconds

    @property
    def badness(self) -> float:
        """To sort by, with the best first."""
        return -self.value if self.metric.better > 0 else self.value

    @property
    def exact(self) -> bool:
        """An interval closes once all the examples that bear on it have their labels."""
        rounding = 1e-9 if self.metric.is_share else 0
        return self.interval is not None and math.isclose(*self.interval, abs_tol=rounding)


_Each: TypeAlias = dict[str, list[Figure]]  # by classifier


def estimated(
    record: Estimate,
    classifier: str | None = None,
    segment: Segment | None = None,
    every_class: bool = False,
    wanted: Collection[Metric] = _EVERY_METRIC,
) -> list[Figure]:
    """What a record says of a classifier, or else of the domain or the segment as a whole.

    They are in the order of METRICS, so a classifier's first is its error, or the like of that.
    The first is given even if it is not `wanted`, since it shows what the record rests on.
    What is by class is of the positive class alone; with none, it is left out unless asked for.
    """
    part = segment or record
    fields = part if classifier is None else part.classifiers.get(classifier)
    basis, labels = basis_of(record, segment), None
    if segment:
        labels = segment.labels
    elif basis == "labels" and record.audit:
        labels = record.audit.labels
    whose = record.method, classifier, segment, record.window.start, record.window.end, labels
    age = record.label_age if part.label_age is None else part.label_age
    if basis == "labels" and age is None and review_age(record) is not None:
        basis = "reference" if "reference" in (record.basis or ()) else "agreement"
    figures = _read(fields, record.positive, every_class, basis, whose, age, wanted)
    return _with_reviews(figures, record, fields, classifier)


def key_of(segment: Segment | SegmentName) -> SegmentKey:
    return SegmentKey(segment.field, segment.value, segment.pooled)


def review_age(record: Estimate) -> int | None:
    ages = (each.review_age for each in record.classifiers.values())
    return next((age for age in ages if age is not None), None)


def _with_reviews(
    figures: list[Figure], record: Estimate, fields: object, classifier: str | None
) -> list[Figure]:
    """Reviews give the precision of what they review. All else needs the other labels too."""
    whole = record.classifiers.get(classifier or "")
    if whole is None or whole.review_age is None:
        return figures
    own = getattr(fields, "review_age", None)
    age = whole.review_age if own is None else own
    return [
        replace(each, basis="labels", label_age=age) if each.metric.name == "precision" else each
        for each in figures
    ]


def audited(record: Estimate, classifier: str) -> list[Figure]:
    found = record.classifiers.get(classifier)
    if found is None or found.audited is None:
        return []
    start, end = (record.audit.start, record.audit.end) if record.audit else (None, None)
    whose = record.method, classifier, None, start, end, found.audited.labels
    age, window = None, record.window
    if end and window.start and window.end and end < window.start:
        age = round((window.end - end).total_seconds())
    return _read(found.audited, record.positive, False, "audit", whose, age)


def true(
    record: Estimate, classifier: str | None, segment: Segment | None, values: object
) -> list[Figure]:
    """From what a file's column of true labels gives, in fields named as a record's."""
    whose = record.method, classifier, segment, record.window.start, record.window.end, None
    return _read(values, record.positive, classifier is None, "truth", whose)


def _read(
    fields: object,
    positive: str | None,
    every_class: bool,
    basis: FigureBasis,
    whose: tuple[str, str | None, Segment | None, datetime | None, datetime | None, int | None],
    label_age: int | None = None,
    wanted: Collection[Metric] = _EVERY_METRIC,
) -> list[Figure]:
    """`whose` has a figure's fields from `method` on."""
    figures: list[Figure] = []
    if fields is None:
        return figures
    names = getattr(fields, "__struct_fields__", None) or tuple(vars(fields))
    for metric, field, interval_field in _metrics_among(names):
        if figures and not wanted:
            break
        if (figures and metric not in wanted) or (value := getattr(fields, field)) is None:
            continue
        own, age, interval = basis, label_age, None
        if interval_field is None:
            own, age = "agreement", None
        elif (interval := getattr(fields, interval_field, None)) is None and not figures:
            interval = getattr(fields, "interval", None)  # the first one's, also where that is RMSE
        if not isinstance(value, dict):
            name = positive if metric.by_class else None  # an audit has no other class
            figures.append(Figure(metric, value, interval, own, name, *whose, age))
            continue
        for name in (positive,) if positive is not None else value if every_class else ():
            if (share := value.get(name)) is not None:
                ends = interval.get(name) if interval else None
                figures.append(Figure(metric, share, ends, own, name, *whose, age))
    return figures


@cache
def _metrics_among(fields: tuple[str, ...]) -> list[tuple[Metric, str, str | None]]:
    return [(m, m.name, m.interval_field) for m in METRICS if m.name in fields]


def basis_of(record: Estimate, segment: Segment | None = None) -> Basis:
    """The strongest of the evidence that a record, or one of its segments, rests on."""
    evidence = (segment.basis if segment and segment.basis is not None else record.basis) or ()
    # The segments of earlier releases have no basis, and made no use of their labels.
    if "labels" in evidence and (segment is None or segment.basis):
        return "labels"
    return "reference" if "reference" in evidence else "agreement"


def _best_founded_first(records: Records) -> Records:
    """The earlier listed wins a tie."""
    return sorted(records, key=lambda r: (r.status != "ok", BEST_FIRST.index(basis_of(r))))


def of_classifier(records: Records, name: str, every_class: bool = False) -> list[Figure]:
    """All from one source, the best founded."""
    return _best_of(records[0], _best_founded_first(records), name, every_class, _EVERY_METRIC)


def of_each(
    records: Records, every_class: bool = False, wanted: Collection[Metric] = _EVERY_METRIC
) -> _Each:
    """The same of every classifier."""
    leading, ranked = records[0], _best_founded_first(records)
    return {n: _best_of(leading, ranked, n, every_class, wanted) for n in leading.classifiers}


def _best_of(
    leading: Estimate, ranked: Records, name: str, every_class: bool, wanted: Collection[Metric]
) -> list[Figure]:
    for record in ranked:
        if best := estimated(record, name, None, every_class, wanted):
            break
    return best if best and best[0].basis == "labels" else audited(leading, name) or best


def judged_by(record: Estimate) -> Metric | None:
    """The domain's `metric`, unless that leads anyway."""
    return None if record.metric in DEFAULT_METRICS else METRIC_NAMED.get(record.metric or "")


def of_metric(figures: Sequence[Figure], metric: Metric | None) -> Figure | None:
    """With no metric, the error or the like of that; a review queue may give only a precision."""
    if metric is None:
        return figures[0] if figures and not figures[0].metric.by_class else None
    return next((figure for figure in figures if figure.metric is metric), None)


def of_classifiers(records: Records, metric: Metric | None = None) -> dict[str, Figure]:
    """Each one's figure of that metric, or else its error. One that has none is left out."""
    each = of_each(records, wanted=[metric] if metric else []).items()
    return {name: figure for name, figures in each if (figure := of_metric(figures, metric))}


def charted(record: Estimate) -> Metric | None:
    """What a history holds of each classifier. No error stands in for it, as one does in tables."""
    metric = judged_by(record)
    return metric if metric and metric.of_classifier else None


def domain_headline(records: Records) -> Figure | None:
    """Of a domain whose `metric` is of no classifier, such as a pass rate."""
    metric = judged_by(records[0])
    return of_metric(of_domain(records), metric) if metric else None


def of_domain(records: Records) -> list[Figure]:
    """Of the domain as a whole, from the best-founded record that has any."""
    each = (estimated(record, every_class=True) for record in _best_founded_first(records))
    return next(filter(None, each), [])


def of_segments(
    records: Records, every_class: bool = False, wanted: Collection[Metric] = _EVERY_METRIC
) -> Iterator[tuple[Segment, list[Figure], _Each]]:
    """Each segment of the best-founded record that has any: its figures, and its classifiers'."""
    record = next((r for r in _best_founded_first(records) if r.segments), records[0])
    for segment in record.segments or ():
        each = {n: estimated(record, n, segment, every_class, wanted) for n in segment.classifiers}
        yield segment, estimated(record, None, segment, every_class=True), each
