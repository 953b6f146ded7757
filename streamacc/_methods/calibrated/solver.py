"""The steps of a solve: choose base logits, correct them by fresh labels, and count errors."""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import expit, logit, ndtri

from streamacc._methods.calibrated.base_logits import BaseLogits, FromAgreement, FromOutputs
from streamacc._methods.calibrated.correction import Correction, Patterns, learn
from streamacc._methods.calibrated.reference_check import ReferenceCheck
from streamacc._methods.calibrated.training_set import training_set, usable
from streamacc._methods.contract import Options, Problem, Refusal, Solution, TrueLabels
from streamacc._methods.posterior import column_softmax
from streamacc._results import Basis, Notice
from streamacc._summaries.cells import Floats, has_output
from streamacc._summaries.table import Table

_FEWEST_LABELS = 10  # for a classifier that nothing else can judge
_UNLIKELY = 0.01  # a chance that the reference still holds, below which labels contradict it
_NOTABLE = 0.02  # a gap in error

_CONTRADICTED = (
    "Fresh labels give these another error than the reference does. The figures follow the labels; "
    "a newer reference would make them surer."
)


def solve(problem: Problem, options: Options) -> Solution:
    table, grounds = problem.table, problem.grounds
    labels = usable(grounds.labels, table.classifiers)
    check = ReferenceCheck(problem, grounds.reference) if grounds.reference else None
    base: BaseLogits | None = check.base() if check else None
    if base is None and (agreement := problem.agreement()):
        if labels is None:
            return _by_agreement(agreement, check)
        base = FromAgreement(table, agreement.posterior, len(labels.truth))
    base = base or FromOutputs(table, problem.classes)

    labelled = has_output(labels.cells).sum(axis=0) if labels else 0
    estimated = (base.judged | (labelled >= _FEWEST_LABELS)) & (table.answered > 0)
    if not estimated.any():
        raise _refusal(problem, labels)
    found = _with_labels(problem, base, labels) if labels else _without_labels(problem, base)
    judged = list(compress(table.classifiers, base.judged))
    return replace(
        found,
        classifiers=tuple(compress(table.classifiers, estimated)),
        error=found.error[estimated],
        stderr=found.stderr[estimated],
        interval=None if found.interval is None else found.interval[estimated],
        warnings=(*(check.notices(judged) if check else ()), *found.warnings),
    )


def _without_labels(problem: Problem, base: BaseLogits) -> Solution:
    posterior, _ = column_softmax(base.window)
    error, variance = _errors(problem.table, posterior)
    if reference := problem.grounds.reference:
        variance += error * (1 - error) / reference.table.examples
    return _solution(problem.table, posterior, error, variance, base.basis)


def _with_labels(problem: Problem, base: BaseLogits, labels: TrueLabels) -> Solution:
    table = problem.table
    present = base.window @ table.counts / table.examples
    training, shift = training_set(labels, problem.grounds, base, present)
    last = problem.previous.state if problem.previous else None
    if isinstance(last, Correction) and last.training.same_as(training):
        correction = last
    else:
        correction = learn(training)
    posterior, doubt = correction.apply(Patterns(base.window, shift, table.labels), table.counts)
    error, luck = _errors(table, posterior)
    variance = luck + doubt / np.maximum(table.answered, 1) ** 2
    found = _solution(table, posterior, error, variance, (*base.basis, "labels"))
    contradicted = "reference" in base.basis and correction.still < _UNLIKELY
    return replace(
        found,
        interval=_intervals(error, found.stderr, problem.grounds.confidence),
        warnings=_contradiction(table, base, found) if contradicted else (),
        state=correction,
    )


def _solution(
    table: Table, posterior: Floats, error: Floats, variance: Floats, basis: tuple[Basis, ...]
) -> Solution:
    """Of every classifier, whether or not there are grounds for its figures."""
    return Solution(
        classifiers=table.classifiers,
        error=error,
        stderr=np.minimum(np.sqrt(variance), 0.5),
        basis=basis,
        posterior=posterior.T,
        examples_used=table.examples,
        models_classes=True,
    )


def _by_agreement(agreement: Solution, check: ReferenceCheck | None) -> Solution:
    notices = tuple(check.notices(agreement.classifiers)) if check else ()
    warnings = notices + agreement.warnings
    return replace(
        agreement, basis=("agreement",), warnings=warnings, of_witnesses=None, state=None
    )


def _refusal(problem: Problem, labels: TrueLabels | None) -> Refusal:
    if reference := problem.grounds.reference:
        if not len(reference.table):
            reason = "the reference has nothing of use for this domain; the log says why"
            return Refusal("unidentifiable", reason)
        here, there = (", ".join(t.classifiers[:10]) for t in (problem.table, reference.table))
        return Refusal(
            "unidentifiable",
            f"the reference has outputs of {there}, but too few or none of {here}; "
            "add theirs under the same names, or give fresh labels",
        )
    have = 0 if labels is None else len(labels.truth)
    return Refusal(
        "insufficient_data",
        f"calibrated needs a reference, or {_FEWEST_LABELS} true labels for a classifier, "
        f"and has {have}",
    )


def _errors(table: Table, posterior: Floats) -> tuple[Floats, Floats]:
    """Each classifier's expected error, and the variance that the examples' own luck gives it."""
    labels = np.ascontiguousarray(table.labels.T)
    right = posterior.take(np.maximum(labels, 0) * len(table) + np.arange(len(table)))
    counts = table.counts.astype(np.float64)
    wrong, answered = (1 - right) * (labels >= 0), np.maximum((labels >= 0) @ counts, 1)
    return (wrong @ counts / answered).clip(0, 1), (wrong * right) @ counts / answered**2


def _contradiction(table: Table, base: BaseLogits, corrected: Solution) -> tuple[Notice, ...]:
    expected, _ = _errors(table, column_softmax(base.window)[0])
    apart = base.judged & (np.abs(corrected.error - expected) > _NOTABLE + corrected.stderr)
    names = tuple(compress(table.classifiers, apart))
    return (Notice("labels_contradict_reference", _CONTRADICTED, names),) if names else ()


def _intervals(error: Floats, stderr: Floats, confidence: float) -> Floats:
    """Even on the logit scale, so that they lean away from 0 and 1: classifiers × 2."""
    inside = error.clip(1e-9, 1 - 1e-9)
    reach = ndtri((1 + confidence) / 2) * stderr / (inside * (1 - inside))
    low, high = expit(logit(inside) - reach), expit(logit(inside) + reach)
    intervals: Floats = np.column_stack([np.minimum(low, error), np.maximum(high, error)])
    return intervals
