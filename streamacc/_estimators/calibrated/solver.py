"""The steps of a solve: choose a start, correct it by fresh labels, and count the errors."""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import expit, logit, ndtri

from streamacc._estimators.calibrated.correction import Correction, Patterns, learn
from streamacc._estimators.calibrated.lessons import lesson_of, usable
from streamacc._estimators.calibrated.standing import Standing
from streamacc._estimators.calibrated.starts import FromAgreement, FromOutputs, FromReference, Start
from streamacc._estimators.contract import Options, Problem, Refusal, Solution, TrueLabels
from streamacc._estimators.posterior import shares_of
from streamacc._results import Notice
from streamacc._summaries.cells import Bools, Floats, has_output
from streamacc._summaries.table import Table

_FEWEST_LABELS = 10  # for a classifier that nothing else can judge
_UNLIKELY = 0.01  # a chance that the reference still holds, below which labels contradict it
_NOTABLE = 0.02  # a gap in error

_CONTRADICTED = (
    "Fresh labels show that these are not wrong as often as the reference implies, or more often. "
    "The figures follow the labels; a newer reference would make them surer."
)


def solve(problem: Problem, options: Options) -> Solution:
    table, grounds = problem.table, problem.grounds
    labels = usable(grounds.labels, table.classifiers)
    standing = Standing(problem, grounds.reference) if grounds.reference else None
    start: Start | None = standing.start() if standing else None
    if start is None and (agreement := problem.agreement()):
        if labels is None:
            return _by_agreement(agreement, standing)
        start = FromAgreement(table, agreement.posterior, len(labels.truth))
    start = start or FromOutputs(table, problem.classes)

    estimated = start.judged.copy()
    if labels is not None:
        estimated |= has_output(labels.cells).sum(axis=0) >= _FEWEST_LABELS
    if not (estimated := estimated & (table.answered > 0)).any():
        raise _refusal(problem, labels)
    judged = list(compress(table.classifiers, start.judged))
    warnings = tuple(standing.notices(judged)) if standing else ()

    posterior, _ = shares_of(start.window)
    error, variance = _errors(table, posterior)
    correction = None
    if labels is not None:
        correction, posterior, uncertainty = _corrected(problem, start, labels)
        expected, (error, variance) = error, _errors(table, posterior)
        variance += uncertainty / np.maximum(table.answered, 1) ** 2
        if isinstance(start, FromReference) and correction.still < _UNLIKELY:
            apart = start.judged & (np.abs(error - expected) > _NOTABLE + np.sqrt(variance))
            warnings += _contradiction(table, apart)
    elif grounds.reference is not None:
        variance += error * (1 - error) / grounds.reference.table.examples
    stderr = np.minimum(np.sqrt(variance), 0.5)
    return Solution(
        classifiers=tuple(compress(table.classifiers, estimated)),
        error=error[estimated],
        stderr=stderr[estimated],
        interval=_intervals(error, stderr, grounds.confidence)[estimated] if labels else None,
        basis=start.basis + (("labels",) if labels else ()),
        posterior=posterior.T,
        examples_used=table.examples,
        models_classes=True,
        warnings=warnings,
        state=correction,
    )


def _by_agreement(agreement: Solution, standing: Standing | None) -> Solution:
    notices = tuple(standing.notices(agreement.classifiers)) if standing else ()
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


def _corrected(
    problem: Problem, start: Start, labels: TrueLabels
) -> tuple[Correction, Floats, Floats]:
    table = problem.table
    present = start.window @ table.counts / table.examples
    lesson, shift = lesson_of(labels, problem.grounds, start, present)
    last = problem.previous.state if problem.previous else None
    known = isinstance(last, Correction) and last.lesson.same_as(lesson)
    correction = last if known and isinstance(last, Correction) else learn(lesson)
    return correction, *correction.apply(Patterns(start.window, shift, table.labels), table.counts)


def _errors(table: Table, posterior: Floats) -> tuple[Floats, Floats]:
    """Each classifier's expected error, and the variance that the examples' own luck gives it."""
    labels = np.ascontiguousarray(table.labels.T)
    right = posterior.take(np.maximum(labels, 0) * len(table) + np.arange(len(table)))
    counts = table.counts.astype(np.float64)
    wrong, answered = (1 - right) * (labels >= 0), np.maximum((labels >= 0) @ counts, 1)
    return (wrong @ counts / answered).clip(0, 1), (wrong * right) @ counts / answered**2


def _contradiction(table: Table, apart: Bools) -> tuple[Notice, ...]:
    names = tuple(compress(table.classifiers, apart))
    return (Notice("labels_contradict_reference", _CONTRADICTED, names),) if names else ()


def _intervals(error: Floats, stderr: Floats, confidence: float) -> Floats:
    """Even on the logit scale, so that they lean away from 0 and 1: classifiers × 2."""
    error = error.clip(1e-9, 1 - 1e-9)
    reach = ndtri((1 + confidence) / 2) * stderr / (error * (1 - error))
    intervals: Floats = expit(logit(error)[:, None] + reach[:, None] * [-1, 1])
    return intervals
