"""Names the settings that can have no effect in a domain, each with the reason.

Only a setting that differs from its default counts. Those of streams, such as `drift`, are not
held against a file, since one config serves both. A name that no classifier has is in `names.py`.
"""

from collections.abc import Iterator
from dataclasses import fields
from functools import lru_cache
from itertools import chain
from operator import attrgetter

from streamacc._config.config import LOGIC, Config
from streamacc._config.domain import KIND_RULES, DomainSettings, unversioned
from streamacc._config.monitors import DriftSettings
from streamacc._config.spelling import spelling
from streamacc._drift.verdict import FEWEST_EXAMPLES
from streamacc._estimating.assess import Assessment
from streamacc._estimating.figures import Records
from streamacc._estimating.objectives.readings import readings
from streamacc._kinds import KINDS
from streamacc._methods.checks import SOURCES_NEEDED
from streamacc._methods.registry import find_method
from streamacc._metrics import METRIC_NAMED, Metric, Noise, Priced, Ranking, Ratings, Residuals
from streamacc._results import Notice
from streamacc._summaries.cells import bins_of
from streamacc._summaries.table import Table

_Reasons = Iterator[tuple[str, str]]  # keys, with spaces between them, and what they share

_DEFAULTS = DomainSettings()
_DRIFT = " ".join(f"drift.{key.name}" for key in fields(DriftSettings) if key.name != "enabled")
_BY_CLASS = "drift.min_recall_drop drift.min_precision_drop"
_OF_OUTPUTS = "drift.min_positive_rate_change drift.min_output_shift"
# All that `_by_examples` and `_by_figures` may name.
_SHOWN_BY_WINDOWS = (
    "threshold thresholds max_binned metric segments objectives "
    f"drift.pinned {_BY_CLASS} {_OF_OUTPUTS}"
)
_NO_TRUTH = "a `reference`, an `audit` or `truth`"


def unused_notice(
    records: Records, found: Assessment, settings: DomainSettings, watched: bool, truth_column: bool
) -> Notice | None:
    has_labels = settings.takes_labels or bool(found.evidence.labels)
    has_truth = has_labels or bool(settings.reference or found.evidence.reference)
    unused = unused_settings(settings, has_labels, watched, has_truth)
    if truth_column:  # it gives the metric's true figures, though no estimate
        unused = {key: why for key, why in unused.items() if key != "metric"}
    if records[0].window.examples >= FEWEST_EXAMPLES and _any_set(settings, _SHOWN_BY_WINDOWS):
        shown = chain(
            _by_examples(found.table, settings), _by_figures(records, settings, has_truth)
        )
        unused = _written(settings, shown, watched) | unused
    said = (f"`{key}` has no effect here: {why}." for key, why in unused.items())
    return Notice("unused_setting", " ".join(said)) if unused else None


@lru_cache(maxsize=4096)
def unused_settings(
    settings: DomainSettings, has_labels: bool, watched: bool, has_truth: bool = False
) -> dict[str, str]:
    """Those that the config shows to be so. A reference that it does not name `has_truth`."""
    has_truth = has_truth or has_labels or bool(settings.reference)
    reasons = chain(_of_the_rest(settings), _of_metrics(settings, has_truth))
    return _written(settings, chain(reasons, _of_drift(settings, has_labels, has_truth)), watched)


def unused_in_deployment(config: Config, settings: DomainSettings) -> dict[str, str]:
    """For `check`. The daemon says these in its own ways."""
    found = {}
    if settings.truth and not config.kafka.truth_topics:
        found["truth"] = "no label can come; name their topics under `kafka.truth_topics`"
    for name in settings.methods or ():
        method = KINDS[settings.kind].method(name)
        if method is None or (method.binary_only and not settings.binary):
            needs = "two classes" if find_method(name) and settings.class_names else "classes"
            found[f"methods: {name}"] = f"it needs {needs}"
        elif name == LOGIC and not config.constraints:
            found[f"methods: {name}"] = "it needs `constraints`"
    return found


def _written(settings: DomainSettings, reasons: _Reasons, watched: bool) -> dict[str, str]:
    """Each with the first of its reasons."""
    found: dict[str, str] = {}
    for keys, why in reasons:
        for key in keys.split(" "):
            of_streams = key.startswith(("drift.", "audit.", "family"))
            if (watched or not of_streams) and _is_set(settings, key):
                found.setdefault(key, why)
    return found


@lru_cache(maxsize=4096)
def _any_set(settings: DomainSettings, keys: str) -> bool:
    return any(_is_set(settings, key) for key in keys.split(" "))


def _is_set(settings: DomainSettings, key: str) -> bool:
    if key.startswith("objectives."):
        return True
    return bool(attrgetter(key)(settings) != attrgetter(key)(_DEFAULTS))


def _of_the_rest(settings: DomainSettings) -> _Reasons:
    if not settings.binary:
        yield "threshold thresholds", "it cuts scores into two classes, and the domain has others"
    if not settings.class_names:
        yield "max_binned", f"`kind: {settings.kind}` has no scores"
    if not settings.segments:
        yield "max_segments", "there are no `segments`"
    if not (settings.champion or settings.compare):
        yield "margin", "it needs a `champion`, or `compare`"
    if not settings.takes_labels:
        yield "audit.span audit.confidence audit.tolerance", "it needs `audit.budget` or `truth`"
    if not settings.audit.enabled:
        yield "audit.max_labels", "it needs `audit.budget`"
    methods = (KINDS[settings.kind].method(name) for name in settings.methods or ())
    if not any(method and method.solve_family for method in methods):
        yield "family", "none of the domain's `methods` solves a family"


def _of_metrics(settings: DomainSettings, has_truth: bool) -> _Reasons:
    if settings.judged_by.reads is Ranking and not has_truth:
        yield "metric", f"{settings.metric} needs {_NO_TRUTH}"
    for name, objective in settings.objectives.items():
        if objective and (why := _lacking(METRIC_NAMED[name], settings, has_truth)):
            yield f"objectives.{name}", why
        for label in objective.classes if objective else ():
            if spelling(label) not in settings.class_numbers:
                yield f"objectives.{name}.classes", f'"{label}" is not one of the `classes`'


def _lacking(metric: Metric, settings: DomainSettings, has_truth: bool) -> str | None:
    """Why a domain can have no figure of that metric."""
    of_values = issubclass(metric.reads, Noise) and not KINDS[settings.kind].right_or_wrong
    if not (of_values or metric.name in KIND_RULES[settings.kind].metrics):
        return f"`kind: {settings.kind}` has no {metric.name}"
    if metric.reads is Priced and not settings.costs:
        return "it needs `costs`"
    if metric.reads is Ratings and not settings.ordered:
        return "it needs `ordered: true`"
    if metric.reads is Ranking and settings.known_positive is None:
        return "it needs two classes, and `positive` to say which"
    if metric.reads in (Ranking, Residuals) and not has_truth:
        return f"{metric.name} needs {_NO_TRUTH}"
    return None


def _of_drift(settings: DomainSettings, has_labels: bool, has_truth: bool) -> _Reasons:
    if not settings.drift.enabled:
        yield _DRIFT, "`drift.enabled` is false"
    if not settings.class_names:
        yield f"{_BY_CLASS} {_OF_OUTPUTS}", f"`kind: {settings.kind}` has no classes"
    if KINDS[settings.kind].right_or_wrong:
        yield "drift.min_gap_rise", "it is for `kind: values`"
    else:
        yield "drift.min_error_rise", "real values have `min_gap_rise` and `min_loss_rise`"
    if not has_truth:
        yield "drift.min_metric_drop drift.min_loss_rise", f"it needs {_NO_TRUTH}"
    telling = has_labels and not (settings.truth and settings.truth.reported == "never")
    others = [m for m in settings.watched_metrics if m.name not in ("error", "precision", "recall")]
    for key, better in ("drift.min_metric_drop", 1), ("drift.min_loss_rise", -1):
        if not (own := [metric for metric in others if metric.better == better]):
            like = "f1 or roc_auc" if better > 0 else "cost or mae"
            yield key, f"it needs a `metric`, or an objective, such as {like}"
        elif not telling and all(metric.reads in (Ranking, Residuals) for metric in own):
            yield key, f"{own[0].name} is watched only by fresh labels of all kinds of examples"


def _by_examples(table: Table, settings: DomainSettings) -> _Reasons:
    if settings.class_names and not (table.unbinned or table.scorers):
        if not settings.range:
            yield "threshold thresholds max_binned", "no classifier gives scores"
        if settings.judged_by.reads is Ranking:
            yield "metric", "no classifier gives scores"
    elif settings.thresholds and not table.unbinned:
        scored = dict(zip(table.classifiers, bins_of(table.cells).sum(axis=0), strict=True))
        for name in settings.thresholds:
            own = [scored[whole] for whole in scored if name in (whole, unversioned(whole))]
            if own and not any(own) and not settings.score_range(name):
                yield "thresholds", f'"{name}" gives no scores'
    for field in settings.segments:
        if not any(key.field == field and (key.value or key.pooled) for key in table.segments):
            yield "segments", f'no example has a value of "{field}"'


def _by_figures(records: Records, settings: DomainSettings, has_truth: bool) -> _Reasons:
    too_few = f"fewer than {SOURCES_NEEDED} independent classifiers need {_NO_TRUTH}"
    unjudged = not has_truth and all(record.status == "unidentifiable" for record in records)
    if unjudged:
        yield "drift.pinned", too_few
    if not has_truth and len(set(map(unversioned, records[0].classifiers))) < SOURCES_NEEDED:
        yield _BY_CLASS, too_few
    if any(record.basis == ("agreement",) for record in records):
        yield "drift.min_output_shift", "there are classifiers enough to be compared"
    if settings.objectives and (unjudged or any(record.status == "ok" for record in records)):
        read = {reading.figure.metric.name for reading in readings(records, settings)}
        for name in (n for n, it in settings.objectives.items() if it and n not in read):
            yield f"objectives.{name}", too_few if unjudged else f"there is no figure of {name}"
