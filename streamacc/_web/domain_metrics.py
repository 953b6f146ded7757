"""The series about domains. Each exists only while the figure behind it does.

There are dozens for each domain, so we write the lines ourselves: prometheus-client checks
and escapes every label of every sample anew, which takes several times as long.
"""

from collections.abc import Mapping
from functools import lru_cache

from streamacc._engine.board import DomainView
from streamacc._results import ClassifierEstimate, Estimate

# Every one is a gauge, named streamacc_<key>.
_MEANINGS = {
    "error_ratio": "Share of its answers that a classifier gets wrong, by agreement alone.",
    "error_stderr_ratio": "Sampling noise in the error rate. It leaves out the method's bias.",
    "audited_error_ratio": "A classifier's error rate by true labels.",
    "audited_error_lower_ratio": "Lower end of the audited error rate's interval.",
    "audited_error_upper_ratio": "Upper end of the audited error rate's interval.",
    "coverage_ratio": "Share of the window's examples that a classifier answered.",
    "degraded": "1 while a classifier is worse than its baseline.",
    "precision_ratio": "Precision for the positive class, by agreement alone.",
    "recall_ratio": "Recall of the positive class, by agreement alone.",
    "positive_ratio": "Share of a classifier's answers that are positive.",
    "window_examples": "Examples in a domain's window.",
    "prevalence_ratio": "Share of examples that are truly positive, by agreement alone.",
    "agreement_shifted": "1 while agreement has changed in a way that no one classifier explains.",
    "leading_method_info": "The method behind the series that have no method label.",
    "estimate_status": "1 for the status of the latest estimate.",
    "estimate_warning": "1 for each warning on the latest estimate.",
    "last_estimate_timestamp_seconds": "The time of the latest estimate.",
    "pair_agreement_ratio": "How often two classifiers agree.",
    "pair_joint_error_ratio": "How often two classifiers are both wrong, by agreement alone.",
    "class_precision_ratio": "Precision for one of many classes, by agreement alone.",
    "class_recall_ratio": "Recall of one of many classes, by agreement alone.",
    "class_prevalence_ratio": "Share of examples in one of many classes, by agreement alone.",
}


def domain_metrics(views: Mapping[str, DomainView], detailed: bool) -> bytes:
    """The domains' series, in Prometheus's text format."""
    gauges = _Gauges()
    for name, view in views.items():
        domain = _label("domain", name)
        for estimate in view.estimates:
            _add_method(gauges, domain, estimate)
        leading = view.estimates[0]
        _add_domain(gauges, domain, leading)
        for classifier, figures in leading.classifiers.items():
            labels = f"{domain},{_label('classifier', classifier)}"
            _add_classifier(gauges, labels, figures, leading.positive)
        if detailed:
            _add_pairs(gauges, domain, leading)
            if leading.positive is None:
                _add_classes(gauges, domain, leading)
    return gauges.text().encode()


class _Gauges:
    def __init__(self) -> None:
        self._lines: dict[str, list[str]] = {name: [] for name in _MEANINGS}

    def add(self, name: str, labels: str, value: float | None) -> None:
        if value is not None:
            self._lines[name].append(f"streamacc_{name}{{{labels}}} {value}\n")

    def text(self) -> str:
        return "".join(
            f"# HELP streamacc_{name} {_MEANINGS[name]}\n# TYPE streamacc_{name} gauge\n"
            + "".join(lines)
            for name, lines in self._lines.items()
            if lines
        )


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
        gauges.add("error_stderr_ratio", classifier, figures.stderr)


def _add_domain(gauges: _Gauges, domain: str, estimate: Estimate) -> None:
    gauges.add("leading_method_info", f"{domain},{_label('method', estimate.method)}", 1)
    gauges.add("window_examples", domain, estimate.window.examples)
    gauges.add("prevalence_ratio", domain, _of_class(estimate.prevalence, estimate.positive))
    shifted = any(warning.code == "agreement_shifted" for warning in estimate.warnings)
    if shifted or estimate.status == "ok":  # without an estimate, 0 would claim a recovery
        gauges.add("agreement_shifted", domain, int(shifted))


def _add_classifier(
    gauges: _Gauges, labels: str, figures: ClassifierEstimate, positive: str | None
) -> None:
    gauges.add("coverage_ratio", labels, figures.coverage)
    gauges.add("positive_ratio", labels, figures.positive_rate)
    gauges.add("precision_ratio", labels, _of_class(figures.precision, positive))
    gauges.add("recall_ratio", labels, _of_class(figures.recall, positive))
    if figures.drift:
        gauges.add("degraded", labels, int(figures.drift.degraded))
    if figures.audited:
        gauges.add("audited_error_ratio", labels, figures.audited.error)
        gauges.add("audited_error_lower_ratio", labels, figures.audited.interval[0])
        gauges.add("audited_error_upper_ratio", labels, figures.audited.interval[1])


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


def _of_class(by_class: Mapping[str, float | None] | None, name: str | None) -> float | None:
    return None if by_class is None or name is None else by_class.get(name)
