"""The segments and the periods of a file whose headline stands out from the others'.

A file has no baseline, so each is compared with the median of its kind. It is named if the gap is
large, and beyond both its own noise and the usual scatter.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import NormalDist, median, median_high, median_low
from typing import NamedTuple, TypeAlias

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import (
    Figure,
    judged_by,
    key_of,
    of_domain,
    of_metric,
    of_segments,
)
from streamacc._metrics import Metric
from streamacc._results import Estimate
from streamacc._summaries.segments import SegmentKey
from streamacc._views import breaches, wording
from streamacc._views.wording import Name, Sentence, Value

_BY_LUCK = 0.01  # the chance that noise alone names any
_INTERVAL_Z = 1.645  # intervals are at least this many standard errors wide, on each side
_ENOUGH_FOR_SCATTER = 5
_SD_OF_MAD = 1.48
_FEWEST = 20  # examples behind a figure
_SPREAD_OF_SCORE = 0.7  # such as kappa or ROC AUC
_BY_AGREEMENT = 1.4  # times the noise of a count, for an error; and as much again for other metrics
_MOST_LISTED = 6


class Outlier(NamedTuple):
    figure: Figure  # it knows its classifier, segment and period
    usual: float

    @property
    def gap(self) -> float:
        return abs(self.figure.value - self.usual)

    @property
    def place(self) -> tuple[str | None, SegmentKey | None]:
        segment = self.figure.segment
        return self.figure.classifier, key_of(segment) if segment else None


_Sized: TypeAlias = tuple[Figure, float]  # with the examples that it is a mean of


def among_segments(view: DomainView) -> list[Outlier]:
    """The worst first. A field that has verdicts needs none of this."""
    compared = {segment.field for segment in view.leading.segments or () if segment.versus}
    series: dict[tuple[str, str | None, bool], list[_Sized]] = {}
    for figure, size in _in_segments(view):
        if figure.segment and figure.segment.field not in compared:
            key = figure.segment.field, figure.classifier, figure.basis == "truth"
            series.setdefault(key, []).append((figure, size))
    return sorted(_outliers(series.values()), key=lambda outlier: -outlier.gap)


def among_periods(periods: Sequence[DomainView]) -> list[Outlier]:
    """In order of time. Where a segment alone went bad, it is named in place of the domain."""
    series: dict[object, list[_Sized]] = {}
    for view in periods:
        for figure, size in (*_in_domain(view), *_in_segments(view)):
            place = figure.segment and key_of(figure.segment)
            key = place, figure.classifier, figure.metric, figure.basis == "truth"
            series.setdefault(key, []).append((figure, size))
    found = list(_outliers(series.values()))
    apart = {(each.place, each.figure.start) for view in periods for each in among_segments(view)}
    local = [outlier for outlier in found if (outlier.place, outlier.figure.start) in apart]
    explained = {(outlier.figure.classifier, outlier.figure.start) for outlier in local}
    wholes = (outlier for outlier in found if not outlier.figure.segment)
    return local + [o for o in wholes if (o.figure.classifier, o.figure.start) not in explained]


def of_segments_in_words(found: Sequence[Outlier], record: Estimate) -> list[Sentence]:
    """As in "m's error is 41.4% where land is BR, against 12.0% in the median land"."""
    said: list[Sentence] = []
    missed = {(b.classifier, key_of(b.segment)) for b in breaches.distinct(record) if b.segment}
    unsaid = (outlier for outlier in found if outlier.place not in missed)
    for group in _grouped(unsaid, by_value=False):
        field = Name(group[0].figure.segment.field if group[0].figure.segment else "")
        places = [(_value(each), *_where(each)) for each in group]
        subject, usual = _subject(group[0], record), _usual(group[0])
        said.append((*subject, " is ", *_listed(places), f"{usual} in the median ", field))
    return said


def of_periods_in_words(found: Sequence[Outlier], periods: Sequence[DomainView]) -> list[Sentence]:
    """As in "m's error was 41.4% on Mar 05, against 12.0% in the median period"."""
    said: list[Sentence] = []
    names = wording.period_names([view.leading.window for view in periods])
    for group in _grouped(found, by_value=True):
        first = group[0]
        times = [(_value(each), f" {names[each.figure.start]}") for each in group]
        subject = *_subject(first, periods[0].leading), *_where(first)
        said.append((*subject, " was ", *_listed(times), f"{_usual(first)} in the median period"))
    return said


def _in_domain(view: DomainView) -> Iterator[_Sized]:
    whole = view.true_domain_headline or view.domain_headline
    for figure in [whole] if whole else (view.headlines | view.true_headlines).values():
        yield figure, _size(figure, view.leading.window.examples, view)


def _in_segments(view: DomainView) -> Iterator[_Sized]:
    of_whole = view.true_domain_headline or view.domain_headline
    for segment, whole, each in of_segments(view.records):
        for name in [None] if of_whole else view.leading.classifiers:
            metric = judged_by(view.leading) if name is None else view.metric
            known = view.true_figures(name, segment) or (each.get(name, []) if name else whole)
            if figure := of_metric(known, metric):
                yield figure, _size(figure, segment.examples, view)


def _size(figure: Figure, examples: int, view: DomainView) -> float:
    """Most metrics of two classes rest mainly on the rarer one."""
    size = figure.labels or examples if figure.basis == "truth" else examples
    if figure.classifier is None:
        return size
    outputs, shares = view.leading.classifiers[figure.classifier], [1.0]
    if figure.metric.name != "error" and view.leading.positive is not None:
        whole = view.true_figures(None) or of_domain(view.records)
        shares += (each.value for each in whole if each.metric.name == "prevalence")
        shares += filter(None, [outputs.positive_rate])
    return size * min(shares) * outputs.coverage


def _outliers(every: Iterable[Sequence[_Sized]]) -> Iterator[Outlier]:
    """Of several series, each of one figure in several places."""
    tested = [[each for each in series if each[1] >= _FEWEST] for series in every]
    z = -NormalDist().inv_cdf(_BY_LUCK / max(1, sum(map(len, tested))))
    for series in filter(None, tested):
        metric, many = series[0][0].metric, len(series) >= _ENOUGH_FOR_SCATTER
        usual = (median_high if metric.better > 0 else median_low)(f.value for f, _ in series)
        scatter = _SD_OF_MAD * median(abs(f.value - usual) * math.sqrt(n) for f, n in series)
        # The median has noise of its own.
        typical = median(size for _, size in series) * len(series) / 2
        for figure, size in series:
            fall = usual - figure.value
            gap = fall * metric.better if metric.better else abs(fall) * (len(series) > 2)
            spread = max(scatter if many else 0, _spread(figure, usual))
            noise = max(spread * math.sqrt(1 / size + 1 / typical), _stated_noise(figure, usual))
            if gap >= max(_large(metric, usual), z * noise, 1e-9):
                yield Outlier(figure, usual)


def _spread(figure: Figure, usual: float) -> float:
    """About the least that one example's part in the figure varies by."""
    middle = (figure.value + usual) / 2
    if figure.metric.is_share:
        spread = math.sqrt(middle * (1 - middle))
    else:
        spread = _SPREAD_OF_SCORE if figure.metric.better > 0 else abs(middle)
    if figure.basis != "agreement":
        return spread
    return spread * (_BY_AGREEMENT if figure.metric.better < 0 else _BY_AGREEMENT**2)


def _stated_noise(figure: Figure, usual: float) -> float:
    low, high = figure.interval or (figure.value, figure.value)
    return (figure.value - low if figure.value > usual else high - figure.value) / _INTERVAL_Z


def _large(metric: Metric, usual: float) -> float:
    """Five points, or the doubling of a small error; a quarter of a loss; a tenth of a rating."""
    if metric.is_share or metric.better > 0:
        return min(0.05, max(usual, 0.01))
    return abs(usual) * (0.25 if metric.better else 0.1)


def _grouped(found: Iterable[Outlier], by_value: bool) -> list[list[Outlier]]:
    """By classifier and field, or by classifier and segment. The worst group comes first."""
    groups: dict[object, list[Outlier]] = {}
    for outlier in found:
        segment = outlier.figure.segment
        place = segment and (key_of(segment) if by_value else segment.field)
        groups.setdefault((outlier.figure.classifier, place), []).append(outlier)
    return sorted(groups.values(), key=lambda group: -max(each.gap for each in group))


def _subject(outlier: Outlier, record: Estimate) -> Sentence:
    figure = outlier.figure
    true = "true " * (figure.basis == "truth")
    if figure.classifier is None:
        return f"The {true}", Name(wording.metric_title(figure.metric, record))
    return Name(figure.classifier), f"'s {true}{wording.title(figure, record)}"


def _where(outlier: Outlier) -> Sentence:
    return wording.where(key_of(outlier.figure.segment)) if outlier.figure.segment else ()


def _value(outlier: Outlier) -> Value:
    return Value(wording.value_text(outlier.figure))


def _usual(outlier: Outlier) -> str:
    return f", against {wording.value_text(outlier.figure, outlier.usual)}"


def _listed(places: Sequence[Sentence]) -> Sentence:
    *first, last = places[:_MOST_LISTED]
    if more := len(places[_MOST_LISTED:]):
        first, last = [*first, last], (f"out of line in {more} more",)
    return (*wording.joined(first, ", "), " and ", *last) if first else last
