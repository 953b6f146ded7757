"""What Prometheus scrapes. A domain's series exists only while the figure behind it does.

There are dozens for each domain, so we write those lines ourselves: prometheus-client checks
and escapes every label of every sample anew, which takes several times as long.
"""

import platform
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from itertools import accumulate

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, core, generate_latest
from prometheus_client.registry import Collector

from streamacc._config.domain import KIND_RULES
from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import Figure, of_domain, of_each, of_segments
from streamacc._metrics import METRICS, bias, error, rmse
from streamacc._records.rejection import REASONS
from streamacc._results import (
    ClassifierEstimate,
    Estimate,
    Interval,
    Segment,
    SegmentName,
    SegmentVersus,
    Versus,
)
from streamacc._telemetry import JOIN_EVENTS, SOLVE_BUCKETS, Totals
from streamacc._views.conditions import degraded_segments
from streamacc._views.verdicts import metric_of
from streamacc._views.wording import bases

_MOST_CHANGES = 3  # of one degraded classifier, which its alert names
_DOMAINS_AT_ONCE = 100  # whose series are held as objects, which take several times their text
_BUILD = {"version": version("streamacc"), "python": platform.python_version()}
# Every one is a gauge, named streamacc_<key>. Those of METRICS are added below.
_MEANINGS = {
    "metric_info": "1 for each metric that this version can give.",
    "basis_info": "1 for the evidence behind the figures of a domain as a whole.",
    "label_age_seconds": "The age of the newest labelled examples behind a domain's figures.",
    "review_age_seconds": "The age of the newest reviewed examples that a classifier flagged.",
    "error_stderr_ratio": "Sampling noise in the error rate. It leaves out the method's bias.",
    "versus_verdict": "1 for the verdict on a challenger.",
    "segment_versus_verdict": "1 for the verdict on a segment against its baseline.",
    "segment_degraded": "1 while a classifier is worse than its baseline in a segment only.",
    "degraded_since_timestamp_seconds": "When a classifier was found degraded.",
    "degraded_value": "A figure that got worse. The gravest has rank 1.",
    "degraded_baseline": "What that figure would be in the baseline.",
    "breaches": "How many breaches a domain that has objectives has.",
    "breach_value": "A figure that misses its objective.",
    "breach_limit": "The limit that it misses.",
    "breach_since_timestamp_seconds": "When it was found to miss it.",
    "segment_examples": "Examples of a segment in the window.",
    "segment_examples_upper": "Where a segment's examples are a lower bound, the upper one.",
    "segment_labels": "Fresh labels of a segment's own.",
    "segment_label_age_seconds": "The age of the newest labelled examples of a segment.",
    "segment_basis_info": "1 for the evidence behind a segment's figures.",
    "coverage_ratio": "Share of the window's examples that a classifier answered.",
    "degraded": "1 while a classifier is worse than its baseline.",
    "positive_ratio": "Share of a classifier's answers that are positive.",
    "window_examples": "Examples in a domain's window.",
    "window_rejected_ratio": "Share of a window's input that was rejected, if any was.",
    "agreement_shifted": "1 while agreement has changed in a way that no one classifier explains.",
    "leading_method_info": "1 for the domain's leading method.",
    "leading_metric_info": "1 for the metric that the domain is judged by.",
    "estimate_status": "1 for the status of the latest estimate.",
    "estimate_warning": "1 for each warning on the latest estimate.",
    "last_estimate_timestamp_seconds": "The time of the latest estimate.",
    "pair_agreement_ratio": "How often two classifiers agree.",
    "pair_kappa": "Cohen's kappa between two classifiers.",
    "pair_joint_error_ratio": "How often two classifiers are both wrong, by the leading method.",
}


def _gauges(name: str, meaning: str, is_share: bool = True) -> tuple[str, str, str]:
    """Names those of a value and of its interval's ends, and notes their meanings."""
    value, lower, upper = (name + end + "_ratio" * is_share for end in ("", "_lower", "_upper"))
    _MEANINGS[value] = " ".join(meaning.split())
    _MEANINGS[lower] = f"Lower end of the interval of streamacc_{value}."
    _MEANINGS[upper] = f"Upper end of the interval of streamacc_{value}."
    return value, lower, upper


_AUDITED = _gauges("audited_error", "A classifier's error rate by true labels.")
_VERSUS = {
    (scope, is_share): _gauges(f"{scope}versus_difference", meaning, is_share)
    for scope, meaning in (
        ("", "A challenger's figure less the champion's."),
        ("segment_", "A segment's figure less its baseline's."),
    )
    for is_share in (True, False)
}
# Where the plain name is that of every method's figure, the best founded is the "headline".
_BY_METHOD = {
    m: _gauges(m.name, f"{m.meaning} By one method.", m.is_share)[0]
    for m in METRICS
    if m.of in (error, bias) or not m.interval_field
}
_BEST = {
    scope: {
        m: _gauges((scope or "headline_" * (m in _BY_METHOD)) + m.name, m.meaning, m.is_share)
        for m in METRICS
        if scope or m.interval_field
    }
    for scope in ("", "class_", "segment_", "segment_class_")
}
_OF_EVERY_METHOD = [(metric.name, gauge) for metric, gauge in _BY_METHOD.items()]
_WITH_BASIS = {m for m in METRICS if m in _BY_METHOD or m.of is rmse}


def domain_metrics(views: Mapping[str, DomainView], detailed: bool) -> Iterator[bytes]:
    """The domains' series, as pieces of Prometheus's text format."""
    gauges = _Gauges()
    for metric in METRICS:
        gauges["metric_info"][_label("metric", metric.name)] = 1
    for number, (name, view) in enumerate(views.items(), 1):
        _add_view(gauges, f'domain="{_escaped(name)}"', view, detailed)
        if number % _DOMAINS_AT_ONCE == 0:
            gauges.write()
    return gauges.pieces()


class _Gauges(dict[str, dict[str, float | None]]):
    """Each one's values by their labels, until they are written. None is no series."""

    def __init__(self) -> None:
        super().__init__({name: {} for name in _MEANINGS})
        self._lines: dict[str, list[bytes]] = {name: [] for name in _MEANINGS}

    def add_figures(self, scope: str, labels: str, figures: list[Figure], record: Estimate) -> None:
        plain, many = _BEST[scope], record.positive is None
        for figure in figures:
            own, names = labels, plain.get(figure.metric)
            if many and figure.class_name is not None:
                names = _BEST[f"{scope}class_"][figure.metric]
                own = f"{labels},{_label('class', figure.class_name)}"
            elif figure.metric in _WITH_BASIS and not scope:
                own = f'{labels},basis="{figure.basis}"'
            if names:
                self[names[0]][own] = figure.value
                if figure.interval:
                    self[names[1]][own], self[names[2]][own] = figure.interval

    def add_versus(self, scope: str, labels: str, versus: Versus | SegmentVersus) -> None:
        self.add_ranged(
            _VERSUS[scope, metric_of(versus).is_share], labels, versus.difference, versus.interval
        )
        self[f"{scope}versus_verdict"][f"{labels},{_label('verdict', versus.verdict)}"] = 1

    def add_ranged(
        self, names: tuple[str, str, str], labels: str, value: float | None, ends: Interval
    ) -> None:
        self[names[0]][labels] = value
        self[names[1]][labels], self[names[2]][labels] = ends

    def write(self) -> None:
        for key, samples in self.items():
            known = samples
            if None in samples.values():
                known = {labels: value for labels, value in samples.items() if value is not None}
            if known:
                start, numbers = f"streamacc_{key}{{", _written(list(known.values()))
                lines = f"\n{start}".join(map("} ".join, zip(known, numbers, strict=True)))
                self._lines[key].append(f"{start}{lines}\n".encode())
            samples.clear()

    def pieces(self) -> Iterator[bytes]:
        self.write()
        for key, lines in self._lines.items():
            if lines:
                name = f"streamacc_{key}"
                yield f"# HELP {name} {_MEANINGS[key]}\n# TYPE {name} gauge\n".encode()
                yield from lines


def _written(values: list[float | None]) -> list[str]:
    """JSON's encoder writes numbers several times as fast as `str`, but only finite ones."""
    text = msgspec.json.encode(values).decode()
    return list(map(str, values)) if "null" in text else text[1:-1].split(",")


@lru_cache(maxsize=4096)
def _label(key: str, value: str) -> str:
    return f'{key}="{_escaped(value)}"'


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


def _add_view(gauges: _Gauges, domain: str, view: DomainView, detailed: bool) -> None:
    leading, records = view.leading, view.records
    for estimate in view.estimates:
        _add_method(gauges, domain, estimate)
    _add_domain(gauges, domain, leading)
    for record in records:
        if record.label_age is not None:
            gauges["label_age_seconds"][domain] = record.label_age
    # Figures of one of many classes, and not of a positive one, are detail.
    every = detailed or leading.positive is not None
    if whole := [figure for figure in of_domain(records) if every or figure.class_name is None]:
        gauges["basis_info"][f'{domain},basis="{whole[0].basis}"'] = 1
        gauges.add_figures("", domain, whole, leading)
    for name, figures in of_each(records, detailed).items():
        labels = f"{domain},{_label('classifier', name)}"
        gauges.add_figures("", labels, figures, leading)
        _add_classifier(gauges, labels, leading.classifiers[name])
    if leading.segments:
        _add_segment_verdicts(gauges, domain, leading)
    _add_changes(gauges, domain, leading)
    _add_breaches(gauges, domain, leading)
    if detailed:
        _add_segments(gauges, domain, view)
        _add_pairs(gauges, domain, leading)


def _add_method(gauges: _Gauges, domain: str, estimate: Estimate) -> None:
    labels = f"{domain},{_label('method', estimate.method)}"
    gauges["estimate_status"][f"{labels},{_label('status', estimate.status)}"] = 1
    gauges["last_estimate_timestamp_seconds"][labels] = estimate.time.timestamp()
    for code in sorted({warning.code for warning in estimate.warnings}):
        gauges["estimate_warning"][f"{labels},{_label('code', code)}"] = 1
    for name, figures in estimate.classifiers.items():
        classifier = f"{labels},{_label('classifier', name)}"
        for field, gauge in _OF_EVERY_METHOD:
            if (value := getattr(figures, field)) is not None:
                gauges[gauge][classifier] = value
        if figures.error is not None:
            gauges["error_stderr_ratio"][classifier] = figures.stderr


def _add_domain(gauges: _Gauges, domain: str, estimate: Estimate) -> None:
    gauges["leading_method_info"][f"{domain},{_label('method', estimate.method)}"] = 1
    metric = estimate.metric or KIND_RULES[estimate.kind or "classes"].metrics[0]
    gauges["leading_metric_info"][f"{domain},{_label('metric', metric)}"] = 1
    gauges["window_examples"][domain] = estimate.window.examples
    if estimate.rejected:
        gauges["window_rejected_ratio"][domain] = estimate.rejected.share
    shifted = any(warning.code == "agreement_shifted" for warning in estimate.warnings)
    if shifted or estimate.status == "ok":  # without an estimate, 0 would claim a recovery
        gauges["agreement_shifted"][domain] = int(shifted)


def _add_classifier(gauges: _Gauges, labels: str, figures: ClassifierEstimate) -> None:
    gauges["coverage_ratio"][labels] = figures.coverage
    gauges["review_age_seconds"][labels] = figures.review_age
    gauges["positive_ratio"][labels] = figures.positive_rate
    if figures.drift:
        gauges["degraded"][labels] = int(figures.drift.degraded)
    if (audited := figures.audited) and audited.error is not None:
        gauges.add_ranged(_AUDITED, labels, audited.error, audited.interval)
    if versus := figures.versus:
        gauges.add_versus("", f"{labels},{_label('champion', versus.champion)}", versus)


def _segment_labels(segment: Segment | SegmentName) -> str:
    """A user's value can be any text, so the pooled segment has a label of its own."""
    value = 'pooled="true"' if segment.pooled else _label("value", segment.value or "")
    return f"{_label('field', segment.field)},{value}"


def _add_segment_verdicts(gauges: _Gauges, domain: str, estimate: Estimate) -> None:
    for segment, classifier in degraded_segments(estimate):
        labels = f"{domain},{_segment_labels(segment)},{_label('classifier', classifier)}"
        gauges["segment_degraded"][labels] = 1
    for segment in estimate.segments or ():
        if versus := segment.versus:
            labels = f"{domain},{_segment_labels(segment)},{_label('baseline', versus.baseline)}"
            gauges.add_versus("segment_", labels, versus)


def _add_changes(gauges: _Gauges, domain: str, estimate: Estimate) -> None:
    for segment in None, *(estimate.segments or ()):
        for name, figures in (segment or estimate).classifiers.items():
            if not ((drift := figures.drift) and drift.degraded):
                continue
            place = f"{domain},{_segment_labels(segment)}" if segment else domain
            labels = place + _labels_given({"classifier": name, "basis": drift.basis})
            since = drift.since or estimate.time
            gauges["degraded_since_timestamp_seconds"][labels] = since.timestamp()
            for rank, change in enumerate(drift.changes[:_MOST_CHANGES], 1):
                what = {"metric": change.metric, "class": change.class_name, "rank": str(rank)}
                gauges["degraded_value"][labels + _labels_given(what)] = change.value
                gauges["degraded_baseline"][labels + _labels_given(what)] = change.baseline


def _add_breaches(gauges: _Gauges, domain: str, estimate: Estimate) -> None:
    if estimate.breaches is not None:
        gauges["breaches"][domain] = len(estimate.breaches)
    for breach in estimate.breaches or ():
        place = f"{domain},{_segment_labels(breach.segment)}" if breach.segment else domain
        whose = {"classifier": breach.classifier, "class": breach.class_name}
        what = {"metric": breach.metric, "bound": breach.bound, "basis": breach.basis}
        labels, since = place + _labels_given(whose | what), breach.since or estimate.time
        gauges["breach_value"][labels] = breach.value
        gauges["breach_limit"][labels] = breach.limit
        gauges["breach_since_timestamp_seconds"][labels] = since.timestamp()


def _labels_given(labels: Mapping[str, str | None]) -> str:
    """To follow others."""
    return "".join(f",{_label(key, value)}" for key, value in labels.items() if value is not None)


def _add_segments(gauges: _Gauges, domain: str, view: DomainView) -> None:
    for segment, whole, classifiers in of_segments(view.records):
        labels = f"{domain},{_segment_labels(segment)}"
        gauges["segment_examples"][labels] = segment.examples
        gauges["segment_examples_upper"][labels] = segment.examples_upper
        gauges["segment_labels"][labels] = segment.labels
        gauges["segment_label_age_seconds"][labels] = segment.label_age
        gauges.add_figures("segment_", labels, whole, view.leading)
        for name, figures in classifiers.items():
            classifier = f"{labels},{_label('classifier', name)}"
            gauges.add_figures("segment_", classifier, figures, view.leading)
        for basis in bases(found[0] for found in (whole, *classifiers.values()) if found)[:1]:
            gauges["segment_basis_info"][f"{labels},{_label('basis', basis)}"] = 1


def _add_pairs(gauges: _Gauges, domain: str, estimate: Estimate) -> None:
    for pair in estimate.pairs:
        first, second = pair.classifiers
        labels = f"{domain},{_label('classifier', first)},{_label('other', second)}"
        gauges["pair_agreement_ratio"][labels] = pair.agreement
        gauges["pair_kappa"][labels] = pair.kappa
        gauges["pair_joint_error_ratio"][labels] = pair.joint_error


def daemon_metrics(totals: Totals, ready: bool) -> bytes:
    """The process's series, in Prometheus's text format."""
    registry = CollectorRegistry()
    registry.register(_Snapshot(totals, ready))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


@dataclass(frozen=True, eq=False)
class _Snapshot(Collector):
    totals: Totals
    ready: bool

    def collect(self) -> Iterator[core.Metric]:
        yield core.InfoMetricFamily("streamacc_build", "The versions that are running.", _BUILD)
        yield core.GaugeMetricFamily("streamacc_ready", "1 while /-/ready answers 200.", self.ready)
        yield from _reading(self.totals)
        yield from _estimating(self.totals)


def _reading(totals: Totals) -> Iterator[core.Metric]:
    yield core.CounterMetricFamily("streamacc_examples", "Examples counted.", totals.examples)
    yield _counter_by("reason", "records_rejected", "Records set aside.", totals.rejected, REASONS)
    yield _counter_by("event", "join_events", "What became of joins.", totals.joins, JOIN_EVENTS)
    yield core.GaugeMetricFamily(
        "streamacc_pending_joins", "Examples waiting for more outputs.", totals.pending_joins
    )
    yield core.CounterMetricFamily(
        "streamacc_commit_failures",
        "Transactions that failed, so that their records were read again.",
        totals.commit_failures,
    )
    lag = core.GaugeMetricFamily(
        "streamacc_consumer_lag_records", "Records not yet read.", labels=("topic", "partition")
    )
    for (topic, partition), records in totals.lag.items():
        lag.add_metric((topic, str(partition)), records)
    yield lag


def _estimating(totals: Totals) -> Iterator[core.Metric]:
    durations = core.HistogramMetricFamily(
        "streamacc_solve_duration_seconds", "Time to solve one domain.", labels=("method",)
    )
    bounds = (*map(str, SOLVE_BUCKETS), "+Inf")
    for method, solves in totals.solves.items():
        buckets = list(zip(bounds, accumulate(solves.counts), strict=True))
        durations.add_metric((method,), buckets, solves.total)
    yield durations
    yield core.CounterMetricFamily(
        "streamacc_solve_overruns",
        "Refreshes that fell due while the last one was still running.",
        totals.solve_overruns,
    )
    yield core.CounterMetricFamily(
        "streamacc_publish_failures", "Failures to write estimates.", totals.publish_failures
    )
    yield _counter_by("outcome", "audit_answers", "Audit answers read.", totals.audit_answers)


def _counter_by(
    label: str, name: str, meaning: str, counts: Mapping[str, int], known: Iterable[str] = ()
) -> core.Metric:
    """The `known` labels start at 0, since rate() cannot see a series's first step."""
    family = core.CounterMetricFamily(f"streamacc_{name}", meaning, labels=(label,))
    for value, count in {**dict.fromkeys(known, 0), **counts}.items():
        family.add_metric((value,), count)
    return family
