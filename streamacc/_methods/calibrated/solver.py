"""The steps of a solve: choose base logits, correct them by fresh labels, and count the classes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from streamacc._methods.calibrated.base_logits import BaseLogits, FromAgreement, FromOutputs
from streamacc._methods.calibrated.correction import Correction, Unlabelled
from streamacc._methods.calibrated.crowding import crowded
from streamacc._methods.calibrated.fresh import Fresh, shifts_of_domains
from streamacc._methods.calibrated.learning import Lesson, Memory, learn
from streamacc._methods.calibrated.measuring import Measurement, Slice, measure
from streamacc._methods.calibrated.ranking import Scored, Taught
from streamacc._methods.calibrated.reference_check import ReferenceCheck, check_references
from streamacc._methods.calibrated.segments import Field, blended, reference_moves
from streamacc._methods.confusion import known_truths, unlabelled
from streamacc._methods.contract import Options, Outcome, Problem, Refusal, Solution
from streamacc._methods.draws import Shifts
from streamacc._methods.evidence import FEWEST_LABELS, TrueLabels, basis_of
from streamacc._methods.likeness import STRANGERS, UNSHARED, naming
from streamacc._methods.posterior import column_softmax, implied_error
from streamacc._methods.segments import Split
from streamacc._results import Notice
from streamacc._summaries.cells import NO_OUTPUT, Bools, Floats, has_output, labels_of, without_bins
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table

_FITTING = 0.9  # the share of a window's labels that its counts must have room for
_UNLIKELY = 0.01  # a chance that the reference still holds, below which labels contradict it
_NOTABLE = 0.02  # a gap in error
_FAVOURED = 3  # times as likely to get a label, from which some examples are a stratum

_CONTRADICTED = (
    "Fresh labels give these another error than the reference does. The figures follow the labels; "
    "a newer reference would make them surer."
)


def solve(problems: Sequence[Problem], options: Options) -> list[Outcome]:
    checks = check_references(problems)
    return solve_from(lambda problem: _begun(problem, checks.get(problem)), problems)


def solve_from(
    begin: "Callable[[Problem], Domain | Solution]", problems: Sequence[Problem]
) -> list[Outcome]:
    """Each step is taken for all the domains together."""
    begun: list[Domain | Outcome] = []
    for problem in problems:
        try:
            begun.append(begin(problem))
        except Refusal as refusal:
            begun.append(refusal)
    domains = [each for each in begun if isinstance(each, Domain)]
    learn([lesson for domain in domains for lesson in domain.lessons()])
    learn([lesson for domain in domains for lesson in domain.lessons_of_segments()])
    for domain in domains:
        domain.follow_segments()
    shifts = iter(shifts_of_domains([domain.doubted() for domain in domains if domain.fresh]))
    wholes = [domain.whole(next(shifts) if domain.fresh else None) for domain in domains]
    solutions = map(Domain.solution, domains, wholes, measure(wholes))
    return [next(solutions) if isinstance(each, Domain) else each for each in begun]


def _begun(problem: Problem, check: ReferenceCheck | None) -> "Domain | Solution":
    table, labels = problem.table, problem.labels
    base: BaseLogits | None = check.base() if check else None
    if base is None and (agreement := problem.agreement):
        if labels is None:
            return as_agreed(agreement, check.notices(agreement.classifiers) if check else ())
        base = FromAgreement(table, agreement.posterior, labels.amount)
    base = base or FromOutputs(table, problem.classes, labels)
    if labels:
        problem = _stratified(problem, labels)
    notices = check.notices(list(compress(table.classifiers, base.judged))) if check else ()
    return Domain(problem, base, labels, notices)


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


class Domain:
    """One on its way from base logits to a solution, by its methods in their order."""

    def __init__(
        self,
        problem: Problem,
        base: BaseLogits,
        labels: TrueLabels | None,
        warnings: tuple[Notice, ...],
        forgiven: tuple[str, ...] = (),
    ) -> None:
        """`labels` are the problem's, as patterns and class numbers."""
        table = problem.table
        self._problem, self._base, self._forgiven = problem, base, forgiven
        self._known, self._counts = np.zeros(base.window.T.shape), table.counts.astype(np.float64)
        heard, told = problem.pairs.overlap.diagonal() > 0, base.judged
        strangers = None
        if problem.agreement:
            strangers = heard & ~np.isin(table.classifiers, problem.agreement.classifiers)
            told = told & ~strangers
        if labels:
            self._own, self._known = _known(problem, labels, len(base.window))
            self._counts = unlabelled(table.counts, self._known)
            labels = labels.for_the_rest(self._own, table.examples)
            exact = self._counts @ has_output(table.cells) == 0
            told = told | exact | (labels.count @ has_output(labels.cells) >= FEWEST_LABELS)
        self._estimated = heard & told
        self._classifiers = tuple(compress(table.classifiers, self._estimated.tolist()))
        if not self._classifiers:
            raise lacking(problem)
        self._warnings, self._unshared = warnings, tuple[Notice, ...]()
        if strangers is not None:
            self._unshared = naming(UNSHARED, STRANGERS, table.classifiers, strangers & ~told)

        self._memory = memory = Memory(problem.previous and problem.previous.state)
        splits = Split.each(table, problem.segments)
        self._fields = [Field(problem, split, base, memory) for split in splits]
        self._posterior = self._before = column_softmax(base.window)[0].T
        by_reference = partial(reference_moves, self._fields)
        self.fresh = Fresh(problem, base, labels, by_reference, memory) if labels else None

    def lessons(self) -> Sequence[Lesson]:
        return self.fresh.lessons if self.fresh else ()

    def lessons_of_segments(self) -> Iterator[Lesson]:
        if fresh := self.fresh:
            logits = fresh.corrected(self._base.window, self._problem.table.labels)
            self._posterior = column_softmax(logits)[0].T
        for field in self._fields:
            field.start_from(self._posterior)
            yield from field.lessons(fresh, self._own) if fresh else ()

    def follow_segments(self) -> None:
        if self._fields:
            posterior, counts = self._posterior, self._counts
            moves = blended([field.moves_of_domain(posterior, counts) for field in self._fields])
            self._posterior = (posterior + moves / np.maximum(counts, 1e-12)[:, None]).clip(0, 1)

    def doubted(self) -> tuple[Sequence[Correction], Unlabelled]:
        """The corrections by its fresh labels, and the examples that their doubt bears on."""
        assert self.fresh
        window = self._base.window, self._problem.table.labels, self._posterior, self._counts
        one_slice = np.zeros(len(self._counts), np.int64)
        return self.fresh.corrections, self.fresh.unlabelled(*window, one_slice)

    def whole(self, shifts: Shifts | None) -> Slice:
        problem, fresh, table = self._problem, self.fresh, self._problem.table
        labels = None
        if fresh and table.scores:
            one_slice = np.zeros(len(self._own), np.int64)
            (labels,) = Taught.each(fresh, self._own, problem.evidence.start, one_slice, 1)
        starts = {name: each.curve for name, each in self._base.curves.items()}
        return Slice(
            problem=problem,
            forgiven=self._base.forgiven,
            cells=table.cells,
            known=self._known,
            counts=self._counts,
            posterior=self._posterior,
            scored=Scored(table.classifiers, problem.scores, starts, labels, bool(self._fields)),
            shifts=shifts,
            taught=fresh.taught(table.labels) if fresh else np.empty(0),
        )

    def solution(self, whole: Slice, found: Measurement) -> Solution:
        problem, base, estimated = self._problem, self._base, self._estimated
        measured, truths, errors, stderr, curves = found
        doubts = self._contradicted(errors, stderr) + self._unshared
        doubts += crowded(problem.table.classifiers, measured.ranking)
        domain = Solution(
            classifiers=self._classifiers,
            error=errors[estimated],
            stderr=stderr[estimated],
            posterior=whole.posterior,
            examples_used=problem.table.examples,
            basis=basis_of(base.basis, whole.counts, self.fresh),
            measured=measured,
            truths=truths,
            before_labels=problem.agreement.posterior if problem.agreement else self._before,
            warnings=self._warnings + doubts,
            forgiven=self._forgiven,
            state=self._memory.learnt,
        )
        segments = dict[SegmentKey, Solution]()
        for field in self._fields:
            slices = field.slices(truths, curves)
            segments |= field.solutions(domain, slices, measure(slices))
        return replace(domain, segments=segments) if segments else domain

    def _contradicted(self, errors: Floats, stderr: Floats) -> tuple[Notice, ...]:
        table, base, fresh = self._problem.table, self._base, self.fresh
        still = min(each.still for each in fresh.corrections) if fresh else 1
        if still >= _UNLIKELY or "reference" not in base.basis:
            return ()
        apart = np.abs(errors - implied_error(table, self._before)) > _NOTABLE + stderr
        apart &= base.judged
        return naming("labels_contradict_reference", _CONTRADICTED, table.classifiers, apart)


def _stratified(problem: Problem, labels: TrueLabels) -> Problem:
    """Sets apart the flagged examples, and a canary's, if they have far more than their share."""
    evidence, outputs = problem.evidence, labels_of(labels.cells).T.copy()
    if problem.classes == 2 and _are_favoured((outputs == 1).any(axis=0), labels):
        evidence = replace(evidence, flaggers=evidence.flaggers or ())
    favoured = tuple(
        name
        for name, answered in zip(labels.classifiers, outputs >= 0, strict=True)
        if FEWEST_LABELS <= np.count_nonzero(answered) <= len(labels) - FEWEST_LABELS
        and _are_favoured(answered, labels)
    )
    if favoured:
        evidence = replace(evidence, favoured=favoured)
    return problem if evidence is problem.evidence else problem.given(evidence=evidence)


def _are_favoured(rows: Bools, labels: TrueLabels) -> bool:
    """Whether the others' mean weight is so many times theirs."""
    (others, own), (many, few) = np.bincount(rows, labels.weight, 2), np.bincount(rows, None, 2)
    return bool(others * few > _FAVOURED * own * many)


def _known(problem: Problem, labels: TrueLabels, classes: int) -> tuple[Bools, Floats]:
    """Which labels are of the window's own examples, and how many each pattern has of each class.

    A few examples cannot show whether a silent classifier was deployed, so that is not compared.
    """
    table = problem.table
    own = problem.evidence.in_window(labels, table.examples)
    cells = without_bins(labels.cells) if table.unbinned else labels.cells
    heard = np.maximum(table.cells, NO_OUTPUT)
    merged = table if table.cells.all() else Table.of(table.classifiers, heard, table.counts)
    rows = np.where(own, merged.rows_of(np.maximum(cells, NO_OUTPUT)), -1)
    known = known_truths(table.counts, merged.rows_of(heard), rows, labels, classes)
    # If part of the window is missing, nobody knows which.
    whole = known.sum() >= _FITTING * np.rint(labels.count @ own)
    return own & whole, known * whole
