"""The series about domains. Each exists only while the figure behind it does.

There are dozens for each domain, so we write the lines ourselves: prometheus-client checks
and escapes every label of every sample anew, which takes several times as long.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import msgspec

from streamacc._estimating.board import DomainView
from streamacc._estimating.headline import Headline, of_positive
from streamacc._results import ClassifierEstimate, Estimate, Segment, Versus
from streamacc._views.standing import degraded_segments

# Every one is a gauge, named streamacc_<key>.
_MEANINGS = {
    "headline_error_ratio": "A classifier's error rate by the best evidence, which basis names.",
    "headline_error_lower_ratio": "Lower end of the headline's interval, which takes labels.",
    "headline_error_upper_ratio": "Upper end of the headline's interval, which takes labels.",
    "error_ratio": "Share of its answers that a classifier gets wrong, by one method.",
    "error_stderr_ratio": "Sampling noise in the error rate. It leaves out the method's bias.",
    "audited_error_ratio": "A classifier's error rate by true labels.",
    "audited_error_lower_ratio": "Lower end of the audited error rate's interval.",
    "audited_error_upper_ratio": "Upper end of the audited error rate's interval.",
    "versus_difference_ratio": "A challenger's error rate less the champion's.",
    "versus_difference_lower_ratio": "Lower end of the difference's interval.",
    "versus_difference_upper_ratio": "Upper end of the difference's interval.",
    "versus_verdict": "1 for the verdict on a challenger.",
    "unshared_rmse": "The part of a predictor's error that the others do not share.",
    "rmse": "A predictor's root mean squared error by the best evidence, which basis names.",
    "rmse_lower": "Lower end of that error's interval, which takes labels.",
    "rmse_upper": "Upper end of that error's interval, which takes labels.",
    "bias": "The mean of a predictor's output less the truth.",
    "segment_degraded": "1 while a classifier is worse than its baseline in a segment only.",
    "segment_error_ratio": "A classifier's error rate in a segment, by the leading method.",
    "segment_unshared_rmse": "A predictor's unshared error in a segment.",
    "segment_examples": "Examples of a segment in the window.",
    "coverage_ratio": "Share of the window's examples that a classifier answered.",
    "degraded": "1 while a classifier is worse than its baseline.",
    "precision_ratio": "Precision for the positive class, by the leading method.",
    "recall_ratio": "Recall of the positive class, by the leading method.",
    "positive_ratio": "Share of a classifier's answers that are positive.",
    "window_examples": "Examples in a domain's window.",
    "prevalence_ratio": "Share of examples that are truly positive, by the leading method.",
    "agreement_shifted": "1 while agreement has changed in a way that no one classifier explains.",
    "leading_method_info": "The method behind the series that have no method label.",
    "estimate_status": "1 for the status of the latest estimate.",
    "estimate_warning": "1 for each warning on the latest estimate.",
    "last_estimate_timestamp_seconds": "The time of the latest estimate.",
    "pair_agreement_ratio": "How often two classifiers agree.",
    "pair_joint_error_ratio": "How often two classifiers are both wrong, by the leading method.",
    "class_precision_ratio": "Precision for one of many classes, by the leading method.",
    "class_recall_ratio": "Recall of one of many classes, by the leading method.",
    "class_prevalence_ratio": "Share of examples in one of many classes, by the leading method.",
}


def domain_metrics(views: Mapping[str, DomainView], detailed: bool) -> Iterator[bytes]:
    """The domains' series, as pieces of Prometheus's text format."""
    gauges = _Gauges()
    for name, view in views.items():
        domain = _label("domain", name)
        for estimate in view.estimates:
            _add_method(gauges, domain, estimate)
        leading = view.leading
        _add_domain(gauges, domain, leading)
        for classifier, figures in leading.classifiers.items():
            labels = f"{domain},{_label('classifier', classifier)}"
            _add_classifier(gauges, labels, figures, leading)
            if headline := view.headlines.get(classifier):
                _add_headline(gauges, labels, headline, leading)
            if figures.versus:
                _add_versus(gauges, labels, figures.versus)
        for segment, classifier in degraded_segments(leading):
            labels = f"{domain},{_segment_labels(segment)},{_label('classifier', classifier)}"
            gauges.add("segment_degraded", labels, 1)
        if detailed:
            _add_segments(gauges, domain, leading)
            _add_pairs(gauges, domain, leading)
            if leading.positive is None:
                _add_classes(gauges, domain, leading)
    return gauges.pieces()


class _Gauges:
    def __init__(self) -> None:
        self._samples: dict[str, dict[str, float]] = {name: {} for name in _MEANINGS}

    def add(self, name: str, labels: str, value: float | None) -> None:
        if value is not None:
            self._samples[name][labels] = value

    def pieces(self) -> Iterator[bytes]:
        for key, samples in self._samples.items():
            if samples:
                name, numbers = f"streamacc_{key}", _written(list(samples.values()))
                yield f"# HELP {name} {_MEANINGS[key]}\n# TYPE {name} gauge\n".encode()
                lines = zip(samples, numbers, strict=True)
                yield "".join([f"{name}{{{labels}}} {n}\n" for labels, n in lines]).encode()


def _written(values: list[float]) -> list[str]:
    """JSON's encoder writes numbers several times as fast as `str`, but only finite ones."""
    text = msgspec.json.encode(values).decode()
    return list(map(str, values)) if "null" in text else text[1:-1].split(",")


@lru_cache(maxsize=4096)
def _label(key: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return f'{key}="{escaped}"'


def _add_method(gauges: _Gauges, domain: str, estimate: Estimate) -> None:
    labels = f"{domain},{_label('method', estimate.method)}"
    gauges.add("estimate_status", f"{labels},{_label('status', estimate.status)}", 1)
    gauges.add("last_estimate_timestamp_seconds", labels, estimate.time.timestamp())
    for code in sorted({warning.code for warning in estimate.warnings}):
        gauges.add("estimate_warning", f"{labels},{_label('code', code)}", 1)
    for name, figures in estimate.classifiers.items():
        classifier = f"{labels},{_label('classifier', name)}"
        gauges.add("error_ratio", classifier, figures.error)
        if figures.error is not None:
            gauges.add("error_stderr_ratio", classifier, figures.stderr)
        gauges.add("unshared_rmse", classifier, figures.unshared_rmse)
        gauges.add("bias", classifier, figures.bias)


def _add_domain(gauges: _Gauges, domain: str, estimate: Estimate) -> None:
    gauges.add("leading_method_info", f"{domain},{_label('method', estimate.method)}", 1)
    gauges.add("window_examples", domain, estimate.window.examples)
    gauges.add("prevalence_ratio", domain, of_positive(estimate.prevalence, estimate))
    shifted = any(warning.code == "agreement_shifted" for warning in estimate.warnings)
    if shifted or estimate.status == "ok":  # without an estimate, 0 would claim a recovery
        gauges.add("agreement_shifted", domain, int(shifted))


def _add_classifier(
    gauges: _Gauges, labels: str, figures: ClassifierEstimate, estimate: Estimate
) -> None:
    gauges.add("coverage_ratio", labels, figures.coverage)
    gauges.add("positive_ratio", labels, figures.positive_rate)
    gauges.add("precision_ratio", labels, of_positive(figures.precision, estimate))
    gauges.add("recall_ratio", labels, of_positive(figures.recall, estimate))
    if figures.drift:
        gauges.add("degraded", labels, int(figures.drift.degraded))
    if figures.audited and estimate.kind != "values":
        gauges.add("audited_error_ratio", labels, figures.audited.error)
        gauges.add("audited_error_lower_ratio", labels, figures.audited.interval[0])
        gauges.add("audited_error_upper_ratio", labels, figures.audited.interval[1])


def _add_headline(gauges: _Gauges, labels: str, headline: Headline, estimate: Estimate) -> None:
    if estimate.kind != "values":
        names = "headline_error_ratio", "headline_error_lower_ratio", "headline_error_upper_ratio"
    elif headline.basis != "agreement":
        names = "rmse", "rmse_lower", "rmse_upper"
    else:
        return  # unshared error must not pass for the whole
    labels = f"{labels},{_label('basis', headline.basis)}"
    for name, value in zip(names, (headline.error, *(headline.interval or ())), strict=False):
        gauges.add(name, labels, value)


def _add_versus(gauges: _Gauges, labels: str, versus: Versus) -> None:
    labels = f"{labels},{_label('champion', versus.champion)}"
    gauges.add("versus_difference_ratio", labels, versus.difference)
    gauges.add("versus_difference_lower_ratio", labels, versus.interval[0])
    gauges.add("versus_difference_upper_ratio", labels, versus.interval[1])
    gauges.add("versus_verdict", f"{labels},{_label('verdict', versus.verdict)}", 1)


def _segment_labels(segment: Segment) -> str:
    """A user's value can be any text, so the pooled segment has a label of its own."""
    value = 'pooled="true"' if segment.pooled else _label("value", segment.value or "")
    return f"{_label('field', segment.field)},{value}"


def _add_segments(gauges: _Gauges, domain: str, estimate: Estimate) -> None:
    for segment in estimate.segments or ():
        labels = f"{domain},{_segment_labels(segment)}"
        gauges.add("segment_examples", labels, segment.examples)
        for name, figures in segment.classifiers.items():
            classifier = f"{labels},{_label('classifier', name)}"
            gauges.add("segment_error_ratio", classifier, figures.error)
            gauges.add("segment_unshared_rmse", classifier, figures.unshared_rmse)


def _add_pairs(gauges: _Gauges, domain: str, estimate: Estimate) -> None:
    for pair in estimate.pairs:
        first, second = pair.classifiers
        labels = f"{domain},{_label('classifier', first)},{_label('other', second)}"
        gauges.add("pair_agreement_ratio", labels, pair.agreement)
        gauges.add("pair_joint_error_ratio", labels, pair.joint_error)


def _add_classes(gauges: _Gauges, domain: str, estimate: Estimate) -> None:
    def add_each(name: str, labels: str, by_class: Mapping[str, float | None] | None) -> None:
        for class_name, value in (by_class or {}).items():
            gauges.add(name, f"{labels},{_label('class', class_name)}", value)

    add_each("class_prevalence_ratio", domain, estimate.prevalence)
    for name, figures in estimate.classifiers.items():
        classifier = f"{domain},{_label('classifier', name)}"
        add_each("class_precision_ratio", classifier, figures.precision)
        add_each("class_recall_ratio", classifier, figures.recall)
