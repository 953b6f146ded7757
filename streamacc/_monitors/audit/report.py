"""What a domain's labels say of each classifier, and whether that contradicts the estimate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamacc._config.monitors import AuditSettings
from streamacc._estimators.posterior import chance_wrong
from streamacc._monitors.audit.inference import Rates, ratio, wrong_rates
from streamacc._monitors.audit.population import ALL, OTHER, POSITIVE, groups_of
from streamacc._results import Audit, Audited, Estimate, Notice
from streamacc._summaries.cells import Floats, Ints

# A contradiction pages people, and is looked for after every answer, so it needs strong evidence.
_FALSE_CONTRADICTIONS = 0.002
_LABELS_TO_CONTRADICT = 30
_TOLERABLE_WITHOUT_IDS = 0.01


@dataclass(frozen=True, eq=False)
class Answers:
    """Labelled examples. The posterior is the model's, as it stood when each was requested."""

    outputs: Ints  # examples × classifiers, as class numbers
    truth: Ints
    posterior: Floats
    probability: Floats  # of being requested; 0 for a random label


@dataclass(frozen=True)
class Report:
    classifiers: dict[str, Audited]
    audit: Audit
    # For classifiers that the model misjudged over the audit's span: the errors still credible.
    disputed: dict[str, tuple[float, float]] = field(default_factory=dict)
    without_ids: float = 0.0  # the share of recent examples that could not be asked about


def weigh(
    classifiers: Sequence[str],
    totals: Floats,
    answers: Answers,
    audit: Audit,
    settings: AuditSettings,
) -> Report:
    """Correct the model's totals by the answers. Unanswered requests are taken to be random."""
    asked = answers.probability > 0
    response = asked.sum() / max(1, asked.sum() + audit.pending)
    z = NormalDist().inv_cdf((1 + settings.confidence) / 2)
    error = _group_rates(answers, ALL, totals, response)
    low, high = error.interval(z)
    details: list[dict[str, Any]] = [{}] * len(classifiers)
    if answers.posterior.shape[1] == 2:
        said = [_group_rates(answers, group, totals, response) for group in (POSITIVE, OTHER)]
        details = precision_and_recall(said[0], said[1], totals, z)
    audited = {
        name: Audited(
            float(error.value[j]),
            (float(low[j]), float(high[j])),
            int(error.labels[j]),
            **details[j],
        )
        for j, name in enumerate(classifiers)
        if error.labels[j]
    }
    return Report(audited, audit, _disputed(classifiers, error, totals, settings.tolerance))


def with_audit(estimate: Estimate, report: Report) -> Estimate:
    """The record with its audited figures, and the warnings that they call for."""
    classifiers = {
        name: replace(found, audited=report.classifiers.get(name))
        for name, found in estimate.classifiers.items()
    }
    warnings = list(estimate.warnings)
    contradicted = tuple(
        name
        for name, error in estimate.errors.items()
        if name in report.disputed
        and not report.disputed[name][0] <= error <= report.disputed[name][1]
    )
    if contradicted:
        message = (
            "True labels rule out the label-free error of these classifiers, as happens when "
            "classifiers are wrong together. Go by the audited error."
        )
        warnings.append(Notice("audit_contradicts_estimate", message, contradicted))
    if report.without_ids > _TOLERABLE_WITHOUT_IDS:
        message = (
            f"{report.without_ids:.0%} of recent examples have no id, so the audit leaves them "
            "out. Give each record an `id` or `ids`."
        )
        warnings.append(Notice("audit_without_ids", message))
    return replace(estimate, classifiers=classifiers, warnings=tuple(warnings), audit=report.audit)


def _group_rates(answers: Answers, group: int, totals: Floats, response: float) -> Rates:
    size, expected, _, variance = totals[:, group].T
    member = groups_of(answers.outputs)[group]
    wrong = answers.outputs != answers.truth[:, None]
    asked = answers.probability > 0
    probability = answers.probability[asked]
    requested = wrong_rates(
        member[asked],
        wrong[asked],
        chance_wrong(answers.outputs[asked], answers.posterior[asked]),
        1 / probability,
        1 - probability * response,
        ratio(expected, size),
        ratio(variance, size * size),
    )
    if asked.all():
        return requested
    member, wrong = member[~asked], wrong[~asked]
    even, no_model = np.ones(len(member)), np.zeros(len(size))
    random = wrong_rates(member, wrong, np.zeros(member.shape), even, even, no_model, no_model)
    return requested.pooled(random)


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
    return {
        classifiers[j]: (float(low[j]), float(high[j]))
        for j in np.flatnonzero(misjudged & (error.labels >= _LABELS_TO_CONTRADICT)).tolist()
    }


def precision_and_recall(
    positive: Rates, negative: Rates, totals: Floats, z: float
) -> list[dict[str, Any]]:
    """For each classifier, those fields of Audited that the labels bear on."""
    outputs, _, variance, _ = totals[:, [POSITIVE, OTHER]].T
    labelled = np.stack([positive.labels, negative.labels])
    counted = outputs.sum(axis=0) > 0  # if not, random labels are all that is known
    outputs, variance = np.where(counted, outputs, labelled), np.where(counted, variance, labelled)
    blur = z * ratio(np.sqrt(variance), outputs).sum(axis=0)
    precision = 1 - np.column_stack([positive.value, *reversed(positive.interval(z))])
    found = outputs[0, :, None] * precision
    missed = outputs[1, :, None] * np.column_stack([negative.value, *negative.interval(z)])
    both_sides = ((labelled > 0) | (outputs == 0)).all(axis=0)

    details: list[dict[str, Any]] = [{} for _ in counted]
    for j, fields in enumerate(details):
        if positive.labels[j]:
            value, low, high = precision[j].tolist()
            fields.update(precision=value, precision_interval=(low, high))
        hit, miss = found[j].tolist(), missed[j].tolist()
        if both_sides[j] and hit[0] + miss[0] > 0:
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
