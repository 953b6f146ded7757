"""The steps of a solve: choose base logits, correct them by fresh labels, and count the classes."""

from dataclasses import replace
from functools import partial
from itertools import chain, compress

import numpy as np

from streamacc._methods.calibrated.base_logits import BaseLogits, FromAgreement, FromOutputs
from streamacc._methods.calibrated.fresh import Fresh
from streamacc._methods.calibrated.ranking import Ranker
from streamacc._methods.calibrated.reference_check import ReferenceCheck
from streamacc._methods.calibrated.segments import Field, blended, reference_moves
from streamacc._methods.calibrated.training_set import Learner
from streamacc._methods.confusion import confusion, drawn, known_truths, unlabelled
from streamacc._methods.contract import Options, Problem, Refusal, Solution
from streamacc._methods.evidence import FEWEST_LABELS, TrueLabels, basis_of
from streamacc._methods.likeness import STRANGERS, UNSHARED, naming
from streamacc._methods.posterior import chance_wrong, column_softmax, implied_error
from streamacc._methods.segments import Split
from streamacc._metrics import error
from streamacc._results import Notice
from streamacc._summaries.cells import Bools, Floats, has_output, labels_of, without_bins

_FITTING = 0.9  # the share of a window's labels that its counts must have room for
_UNLIKELY = 0.01  # a chance that the reference still holds, below which labels contradict it
_NOTABLE = 0.02  # a gap in error
_FAVOURED = 3  # times as likely to get a label, from which some examples are a stratum

_CONTRADICTED = (
    "Fresh labels give these another error than the reference does. The figures follow the labels; "
    "a newer reference would make them surer."
)


def solve(problem: Problem, options: Options) -> Solution:
    table, reference, labels = problem.table, problem.evidence.reference, problem.labels
    check = ReferenceCheck(problem, reference) if reference else None
    base: BaseLogits | None = check.base() if check else None
    if base is None and (agreement := problem.agreement):
        if labels is None:
            return as_agreed(
                agreement, tuple(check.notices(agreement.classifiers)) if check else ()
            )
        base = FromAgreement(table, agreement.posterior, labels.amount)
    base = base or FromOutputs(table, problem.classes, labels)
    if labels:
        problem = _stratified(problem, labels)
    found = corrected(problem, base, labels)
    notices = check.notices(list(compress(table.classifiers, base.judged))) if check else ()
    return replace(found, warnings=(*notices, *found.warnings))


def as_agreed(agreement: Solution, warnings: tuple[Notice, ...] = ()) -> Solution:
    """Until there is something to go by, the figures are `auto`'s."""
    return replace(agreement, warnings=warnings + agreement.warnings, of_witnesses=None, state=None)


def lacking(problem: Problem) -> Refusal:
    """Of a window that has nothing to go by."""
    if reference := problem.evidence.reference:
        if not len(reference.table):
            reason = "the reference has nothing of use for this domain; the log says why"
            return Refusal("unidentifiable", reason)
        here, there = (", ".join(t.classifiers[:10]) for t in (problem.table, reference.table))
        return Refusal(
            "unidentifiable",
            f"the reference has outputs of {there}, but too few or none of {here}; "
            "add theirs under the same names, or give fresh labels",
        )
    return Refusal(
        "insufficient_data",
        f"calibrated needs a reference, or {FEWEST_LABELS} true labels for a classifier, "
        f"and has {len(problem.labels or ())}",
    )


def corrected(problem: Problem, base: BaseLogits, labels: TrueLabels | None) -> Solution:
    """`labels` are the problem's, as patterns and class numbers."""
    table = problem.table
    own, known = _known(problem, labels, len(base.window))
    counts = unlabelled(table, known)
    if labels and own:
        recent = problem.evidence.in_window(labels, table.examples)
        labels = labels.for_the_rest(recent, table.examples)
    labelled = labels.count @ has_output(labels.cells) if labels else 0
    exact = counts @ has_output(table.cells) == 0
    heard = table.answered > 0
    unjudged = heard & ~np.isin(table.classifiers, (problem.agreement or table).classifiers)
    estimated = heard & (base.judged & ~unjudged | (labelled >= FEWEST_LABELS) | exact)
    if not estimated.any():
        raise lacking(problem)

    learner = Learner(problem.previous and problem.previous.state)
    fields = [Field(problem, split, base, learner) for split in Split.each(table, problem.segments)]
    before = column_softmax(base.window)[0].T
    by_reference = partial(reference_moves, fields)
    fresh = Fresh(problem, base, labels, by_reference, learner) if labels else None
    posterior = fresh.posterior if fresh else before
    for field in fields:
        field.start_from(posterior)
        if fresh and own is not None:
            field.learn_labels(fresh, own)
    if fields:
        moves = blended([field.moves_of_domain(posterior, counts) for field in fields])
        posterior = (posterior + moves / np.maximum(counts, 1e-12)[:, None]).clip(0, 1)

    truths = known + posterior * counts[:, None]
    expected, draws = confusion(table.labels, truths, problem.scale), None
    errors = np.nan_to_num(error(expected))
    if fresh:
        shifts = fresh.shifts(base.window, table.labels, posterior, counts)
        taught = fresh.taught(table.labels)
        draws = drawn(table.labels, known, counts, posterior, shifts, taught, problem.scale)
        stderr = np.nan_to_num(error(draws)).std(axis=0)
    else:
        stderr = _stderr_by_reference(problem, posterior, errors)
    apart = base.judged & (np.abs(errors - implied_error(table, before)) > _NOTABLE + stderr)
    apart &= bool(fresh and "reference" in base.basis and fresh.still < _UNLIKELY)
    warnings = naming("labels_contradict_reference", _CONTRADICTED, table.classifiers, apart)
    warnings += naming(UNSHARED, STRANGERS, table.classifiers, unjudged & ~estimated)
    ranker = Ranker.of(problem, base, fresh, own)
    ranking, ranker = ranker.ranked(table, table, truths, draws)
    found = Solution(
        classifiers=tuple(compress(table.classifiers, estimated)),
        error=errors[estimated],
        stderr=stderr[estimated].clip(0, 0.5),
        posterior=posterior,
        examples_used=table.examples,
        basis=basis_of(base.basis, counts, labels),
        measured=base.measured(expected, draws, problem)._replace(ranking=ranking),
        truths=truths,
        before_labels=problem.agreement.posterior if problem.agreement else before,
        warnings=warnings,
        state=learner.learnt,
    )
    solved = (field.solutions(found, truths, fresh, ranker) for field in fields)
    return replace(found, segments=dict(chain.from_iterable(solved)))


def _stratified(problem: Problem, labels: TrueLabels) -> Problem:
    """Sets apart the flagged examples, and a canary's, if they have far more than their share."""
    evidence, outputs = problem.evidence, labels_of(labels.cells)
    if problem.classes == 2 and _are_favoured((outputs == 1).any(axis=1), labels):
        evidence = replace(evidence, flaggers=evidence.flaggers or ())
    favoured = tuple(
        name
        for name, answered in zip(labels.classifiers, outputs.T >= 0, strict=True)
        if min(answered.sum(), (~answered).sum()) >= FEWEST_LABELS
        and _are_favoured(answered, labels)
    )
    if favoured:
        evidence = replace(evidence, favoured=favoured)
    return problem if evidence is problem.evidence else problem.given(evidence=evidence)


def _are_favoured(rows: Bools, labels: TrueLabels) -> bool:
    if rows.all() or not rows.any():
        return False
    return bool(labels.weight[~rows].mean() > _FAVOURED * labels.weight[rows].mean())


def _known(
    problem: Problem, labels: TrueLabels | None, classes: int
) -> tuple[TrueLabels | None, Floats]:
    """The labels of the window's own examples, and how many each pattern has of each class."""
    table = problem.table
    if labels is None:
        return None, np.zeros((len(table), classes))
    own = labels[problem.evidence.in_window(labels, table.examples)]
    cells = without_bins(own.cells) if table.unbinned else own.cells
    known = known_truths(table, cells, own, classes)
    if known.sum() < _FITTING * own.amount:  # part of the window is missing, and nobody knows which
        return own[np.zeros(len(own), bool)], np.zeros_like(known)
    return own, known


def _stderr_by_reference(problem: Problem, posterior: Floats, errors: Floats) -> Floats:
    """The luck of the window's examples, and that of the reference's."""
    table, reference = problem.table, problem.evidence.reference
    wrong = chance_wrong(table.labels, posterior)
    variance = table.counts @ (wrong * (1 - wrong)) / np.maximum(table.answered, 1) ** 2
    if reference:
        variance += errors * (1 - errors) / reference.table.examples
    stderr: Floats = np.sqrt(variance.clip(0))
    return stderr
