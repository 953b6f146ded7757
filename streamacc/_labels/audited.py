"""The `audited` figures: what labels say of their whole span, with no model of time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import compress
from statistics import NormalDist
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamacc._config.domain import DomainSettings
from streamacc._kinds.values.audited import audited_rmse
from streamacc._kinds.values.tails import HEAVY_TAILS, tail_warnings
from streamacc._labels.comparing.differences import Differences, differences
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.rates import Rates, ratio
from streamacc._labels.sample import ALL, OTHER, POSITIVE, LabelSample, counted_once, pooled_rates
from streamacc._methods.evidence import having_habits, named_by
from streamacc._results import Audit, Audited, Estimate, Notice
from streamacc._summaries.cells import Bools, Floats, has_output
from streamacc._summaries.wide import values_of

# A contradiction pages people, and is looked for after every answer, so it needs strong evidence.
_FALSE_CONTRADICTIONS = 0.002
_LABELS_TO_CONTRADICT = 30
_TOLERABLE_WITHOUT_IDS = 0.01
_TOLERABLE_SKIPS = 0.1
_FEWEST_SKIPS = 5


@dataclass(frozen=True)
class Report:
    classifiers: dict[str, Audited]
    audit: Audit
    # For classifiers that the model misjudged over the audit's span: the errors still credible.
    disputed: dict[str, tuple[float, float]] = field(default_factory=dict)
    without_ids: float = 0.0  # the share of recent examples that could not be asked about
    differences: Differences = field(default_factory=dict)
    heavy_tailed: tuple[str, ...] = ()  # predictors of values whose error the labels cannot bound
    warnings: tuple[Notice, ...] = ()


def weigh(
    samples: Sequence[LabelSample], settings: DomainSettings, comparison: Comparison | None = None
) -> Report:
    """Correct the model's totals by the labels. Only the first sample has a model, or requests."""
    classifiers = sorted({name for sample in samples for name in sample.labels.classifiers})
    samples = [sample.widened(classifiers) for sample in samples]
    labels = counted_once([sample.labels for sample in samples])
    spans = [time for sample in samples for time in (sample.audit.start, sample.audit.end) if time]
    start, end = min(spans, default=None), max(spans, default=None)
    audit = replace(samples[0].audit, labels=len(labels), start=start, end=end)
    if not audit.labels:
        return Report({}, audit)
    if not samples[0].labels.kind.right_or_wrong:
        return _of_values(samples[0], settings)
    totals = reduce(np.add, [sample.totals for sample in samples])
    z = NormalDist().inv_cdf((1 + settings.audit.confidence) / 2)
    champion = comparison.column(classifiers) if comparison else None
    views = pooled_rates(samples, [None] if champion is None else [None, champion])
    rates = views[0]
    error, ends = rates[ALL], rates.interval(z)
    low, high = ends[:, ALL]
    details: list[dict[str, Any]] = [{}] * len(classifiers)
    answered = has_output(labels.cells)
    if settings.binary:
        met_positive = (labels.truth == 1) @ answered
        details = _precision_and_recall(rates, ends, totals, met_positive, z)
    counts = answered.sum(axis=0).tolist()
    found = zip(classifiers, error.value.tolist(), low.tolist(), high.tolist(), strict=True)
    audited = {
        name: Audited(value, (least, most), counts[j], **details[j])
        for j, (name, value, least, most) in enumerate(found)
        if counts[j]
    }
    disputed = _disputed(classifiers, error, samples[0].totals, settings.audit.tolerance)
    compared = differences(samples, comparison, views[-1]) if comparison else {}
    return Report(audited, audit, disputed, differences=compared)


def _of_values(sample: LabelSample, settings: DomainSettings) -> Report:
    labels, drawn = sample.labels, (sample.labels.probability > 0).sum()
    labels = labels[labels.kind.vetted(settings, labels.truth, labels.cells, {})[0]]
    errors = values_of(labels.cells) - values_of(labels.truth)[:, None]
    unseen = 1 - labels.probability * drawn / max(1, drawn + sample.unanswered)
    found = labels.classifiers, errors, labels.weight, unseen
    audited, heavy_tailed = audited_rmse(*found, settings.audit.confidence)
    return Report(audited, sample.audit, heavy_tailed=heavy_tailed)


def with_audit(records: Sequence[Estimate], report: Report) -> Estimate:
    """The leading record with its audited figures, and the warnings that they call for."""
    estimate = records[0]
    heavy = {*report.heavy_tailed, *_unbounded(records)}
    left_out = having_habits(estimate.warnings) | heavy
    classifiers = estimate.classifiers | {
        name: replace(found, audited=report.classifiers.get(name))
        for name, found in estimate.classifiers.items()
        if name not in left_out
    }
    warnings = [*estimate.warnings, *report.warnings]
    contradicted = tuple(
        name
        for name, error in estimate.errors.items()
        if name in report.disputed
        and not report.disputed[name][0] <= error <= report.disputed[name][1]
    )
    if contradicted and "labels" not in (estimate.basis or ()):
        message = (
            "True labels rule out the label-free error of these classifiers, as happens when "
            "classifiers are wrong together. Go by the audited error."
        )
        warnings.append(Notice("audit_contradicts_estimate", message, contradicted))
    if heavy:  # one warning names these, and those that the method has named
        heavy.update(named_by(HEAVY_TAILS, warnings))
        warnings = [warning for warning in warnings if warning.code != HEAVY_TAILS]
        warnings += tail_warnings(list(classifiers), np.isin(list(classifiers), list(heavy)))
    if report.without_ids > _TOLERABLE_WITHOUT_IDS:
        message = (
            f"{report.without_ids:.0%} of recent examples have no id, so the audit leaves them "
            "out. Give each record an `id` or `ids`."
        )
        warnings.append(Notice("audit_without_ids", message))
    skipped = report.audit.skipped
    share = skipped / max(1, skipped + report.audit.labels)
    if skipped >= _FEWEST_SKIPS and share > _TOLERABLE_SKIPS:
        message = (
            f"Labellers skipped {skipped:,} examples, {share:.0%} of those that they saw. If these "
            "are the hard ones, the audited errors are too low; give them more to go on."
        )
        warnings.append(Notice("many_skips", message))
    return replace(estimate, classifiers=classifiers, warnings=tuple(warnings), audit=report.audit)


def _unbounded(records: Sequence[Estimate]) -> Iterator[str]:
    """The predictors for which `calibrated`, which also sees the counts, found no bound."""
    for record in records:
        if "labels" in (record.basis or ()):
            each = record.classifiers.items()
            yield from (name for name, its in each if its.rmse and not its.rmse_interval)


def _disputed(
    classifiers: Sequence[str], error: Rates, totals: Floats, tolerance: float
) -> dict[str, tuple[float, float]]:
    """Judge the model over the audit's own span: the window may differ from it for good reason."""
    z = -NormalDist().inv_cdf(_FALSE_CONTRADICTIONS / (2 * max(1, len(classifiers))))
    low, high = error.interval(z)
    low, high = np.minimum(low, error.value - tolerance), np.maximum(high, error.value + tolerance)
    size, expected, _, _ = totals[:, ALL].T
    modelled = ratio(expected, size)
    misjudged = (modelled < low) | (modelled > high) | (size == 0)
    each = zip(classifiers, zip(low.tolist(), high.tolist(), strict=True), strict=True)
    return dict(compress(each, misjudged & (error.labels >= _LABELS_TO_CONTRADICT)))


def _precision_and_recall(
    rates: Rates, ends: Floats, totals: Floats, met_positive: Bools, z: float
) -> list[dict[str, Any]]:
    """For each classifier, those fields of Audited that the labels bear on.

    Until it has met an example that is labelled positive, its recall would be noise over noise.
    """
    outputs, _, variance, _ = totals[:, [POSITIVE, OTHER]].T
    labelled = rates.labels[[POSITIVE, OTHER]]
    counted = outputs.sum(axis=0) > 0  # if not, random labels are all that is known
    outputs, variance = np.where(counted, outputs, labelled), np.where(counted, variance, labelled)
    blur = z * ratio(np.sqrt(variance), outputs).sum(axis=0)
    wrong = np.array([rates.value, *ends]).T
    precision = 1 - wrong[:, POSITIVE, [0, 2, 1]]
    found, missed = outputs[0, :, None] * precision, outputs[1, :, None] * wrong[:, OTHER]
    both_sides = ((labelled > 0) | (outputs == 0)).all(axis=0)

    details: list[dict[str, Any]] = [{} for _ in counted]
    for j, fields in enumerate(details):
        if labelled[0, j]:
            value, low, high = precision[j].tolist()
            fields.update(precision=value, precision_interval=(low, high))
        hit, miss = found[j].tolist(), missed[j].tolist()
        if met_positive[j] and both_sides[j] and hit[0] + miss[0] > 0:
            value = hit[0] / (hit[0] + miss[0])
            low, high = _least_share(hit, miss, blur[j]), 1 - _least_share(miss, hit, blur[j])
            fields.update(recall=value, recall_interval=(min(low, value), max(high, value)))
    return details


def _least_share(a: list[float], b: list[float], blur: float) -> float:
    """The least credible a / (a + b), for independent amounts given as (value, low, high).

    That is the share s at which (1 − s)·a − s·b is just credibly 0, as in Fieller's interval.
    `blur` is the relative uncertainty in the numbers of outputs that they were scaled up to.
    """
    down, up = min(a[0], math.hypot(a[0] - a[1], blur * a[0])), b[2] - b[0]
    top = a[0] ** 2 - down**2
    bottom = a[0] * b[0] + math.sqrt((down * b[0]) ** 2 + up**2 * top)
    return top / (top + bottom) if top > 0 else 0.0
