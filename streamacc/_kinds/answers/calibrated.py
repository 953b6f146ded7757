"""`calibrated` for free answers: the blocks of equal answers take the place of classes.

The base is a conditional logit with a ridge. A block's score is the sum of a weight for each of
its members, plus terms for its size; the score of "none is right" grows with how split the
answers are. Fitted to a reference, it learns how often even a large block is wrong. With none, it
is fitted to `auto`'s posterior. Fresh labels then correct it as they do for classes.

Where a question has several right answers, the largest right block is taken for the right one.
Each system is then forgiven the share of its other answers that the labels show to be right too.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from streamacc._kinds.answers.blocks import block_sums
from streamacc._kinds.reference import reference_warnings
from streamacc._methods.calibrated import base_logits
from streamacc._methods.calibrated.correction import Terms
from streamacc._methods.calibrated.solver import Domain, as_agreed, solve_from
from streamacc._methods.contract import Options, Outcome, Problem, Solution
from streamacc._methods.evidence import TrueLabels
from streamacc._metrics import Scale
from streamacc._results import Notice
from streamacc._summaries.cells import (
    NO_OUTPUT,
    Bools,
    Cells,
    Floats,
    Ints,
    has_output,
    labels_of,
    pairs_among,
)
from streamacc._summaries.reference import UNMET, Reference, once_per_reference, unmet
from streamacc._summaries.table import aligned, thinned
from streamacc._summaries.wide import is_right, partitions

_MEMBER_SPREAD, _SHAPE_SPREAD = 0.7, 4.0  # of the normal priors
_PLAIN_SHAPES = 2.0, 1.0, 0.0, 0.0, 1.0, 0.0  # with nothing known, a larger block is likelier
_MOST_CELLS = 60_000  # that are fitted to
_OFTEN = 0.15
_NO_BLOCK = -300.0  # the logit of a block that a pattern does not have


class _Choices:
    """Each pattern's blocks, and last the choice of none."""

    def __init__(self, blocks: Ints) -> None:
        self.blocks = blocks
        sizes = block_sums(blocks, np.ones(blocks.shape[1]))
        answered = np.maximum(sizes.sum(axis=1, keepdims=True), 1)
        none = np.broadcast_to(np.arange(sizes.shape[1]) == sizes.shape[1] - 1, sizes.shape)
        split, largest = (sizes > 0).sum(axis=1, keepdims=True), sizes.max(axis=1, keepdims=True)
        of_blocks = sizes / answered, np.log(np.maximum(sizes, 1)), sizes == 1
        of_none = none, none * split / answered, none * largest / answered
        self.shapes = np.stack([*of_blocks, *of_none], axis=2)
        self._possible = (sizes > 0) | none

    def log_chances(self, weights: Floats) -> Floats:
        members, shapes = np.split(weights, [-len(_PLAIN_SHAPES)])
        scores = block_sums(self.blocks, members) + self.shapes @ shapes
        chances: Floats = log_softmax(np.where(self._possible, scores, _NO_BLOCK), axis=1)
        return chances

    def fit(self, truths: Floats) -> Floats:
        """The weights, from how often each choice was the right one."""
        blocks, width = self.blocks, self.shapes.shape[1]
        truths = np.column_stack([truths[:, : width - 1], truths[:, width - 1 :].sum(axis=1)])
        spread = np.repeat([_MEMBER_SPREAD, _SHAPE_SPREAD], [blocks.shape[1], len(_PLAIN_SHAPES)])

        def cost(weights: Floats) -> tuple[float, Floats]:
            log_chances = self.log_chances(weights)
            excess = np.exp(log_chances) * truths.sum(axis=1, keepdims=True) - truths
            members = (np.take_along_axis(excess, blocks, axis=1) * (blocks >= 0)).sum(axis=0)
            gradient = np.concatenate([members, np.tensordot(excess, self.shapes)])
            value = ((weights / spread) ** 2).sum() / 2 - np.vdot(truths, log_chances)
            return value, gradient + weights / spread**2

        weights: Floats = minimize(cost, np.zeros(len(spread)), jac=True, method="L-BFGS-B").x
        return weights


def _classed(classifiers: tuple[str, ...], labelled: Cells) -> tuple[Cells, Ints]:
    """The patterns, and the right block of each, of rows whose first cell is the truth."""
    patterns = partitions(classifiers, labelled[:, 1:])
    right = is_right(labelled[:, 1:], labelled[:, 0]).astype(np.float64)
    sizes = block_sums(labels_of(patterns), right)
    return patterns, np.where(sizes.any(axis=1), sizes.argmax(axis=1), len(classifiers))


def _outvoted(labelled: Cells, patterns: Cells, block: Ints, weights: Floats | Ints) -> Floats:
    """Each system's answers in other blocks than the right one, and the right ones among those."""
    others = has_output(patterns) & (labels_of(patterns) != block[:, None])
    each = np.array([others, others & is_right(labelled[:, 1:], labelled[:, 0])], np.float64)
    return weights @ each


@once_per_reference
def _of_reference(reference: Reference, names: tuple[str, ...]) -> tuple[Floats, Floats]:
    """The weights, and the answers that are `_outvoted`."""
    rows = thinned(reference.labelled, _MOST_CELLS // len(names))
    cells = aligned(rows.classifiers, rows.cells, (rows.classifiers[0], *names), NO_OUTPUT)
    patterns, block = _classed(names, cells)
    truths = np.eye(len(names) + 1)[block] * rows.counts[:, None]
    return _Choices(labels_of(patterns)).fit(truths), _outvoted(cells, patterns, block, rows.counts)


class _FromBlocks(base_logits.BaseLogits):
    """The classes are as many blocks as there can be, and last that none is right."""

    echoes = False  # a block's number means nothing from one example to the next

    def __init__(self, problem: Problem, labels: int) -> None:
        table, reference, agreement = problem.table, problem.evidence.reference, problem.agreement
        names, self._classes = table.classifiers, len(table.classifiers) + 1
        self._weights = np.append(np.zeros(len(names)), _PLAIN_SHAPES)
        self.basis, self.judged, self._least = (), np.zeros(len(names), bool), -np.inf
        doubt = np.full(1 + len(names), base_logits.UNTRIED_DOUBT)
        self._outvoted = np.zeros((2, len(names)))
        self.forgiven: Floats = np.zeros(len(names))
        if reference and (known := reference.knows(table)).any():
            self._weights, outvoted = _of_reference(reference, names)
            self.source = reference, names
            if labels < table.examples:
                self.forgive(outvoted)
            self.basis, self.judged = ("reference",), problem.pairs.overlap @ known > 0
            noise = base_logits.REFERENCE_DOUBT / np.sqrt(reference.table.examples)
            doubt[np.append(True, known)] = noise
        elif agreement:
            rows = thinned(table, _MOST_CELLS // len(names))
            truths = agreement.posterior[table.rows_of(rows.cells)] * rows.counts[:, None]
            self._weights = _Choices(rows.labels).fit(truths)
            self.basis, self.judged = ("agreement",), table.answered > 0
            doubt[:] = base_logits.AGREEMENT_DOUBT
            self._least = np.log(base_logits.unseen(labels))
        self.doubt, self.window = doubt, self.logits(table.cells, np.empty(0, bool))

    def logits(self, cells: Cells, current: Bools) -> Floats:
        logits, step = np.full((self._classes, len(cells)), _NO_BLOCK), _MOST_CELLS // self._classes
        for first in range(0, len(cells), step):
            rows = slice(first, first + step)
            found = _Choices(labels_of(cells[rows])).log_chances(self._weights).T
            logits[: len(found) - 1, rows], logits[-1, rows] = found[:-1], found[-1]
        logits[-1] = np.logaddexp(logits[-1], self._least)
        return logits

    def classed(self, classifiers: tuple[str, ...], labelled: Cells) -> tuple[Cells, Ints]:
        return _classed(classifiers, labelled)

    def forgive(self, outvoted: Floats) -> None:
        self._outvoted += outvoted
        self.forgiven = self._outvoted[1] / np.maximum(self._outvoted[0], 1e-12)

    def terms(self, labels: TrueLabels, most_votes: int, scale: Scale) -> Terms:
        return Terms(np.eye(self._classes)[-1:], np.empty(0, np.int64))


def solve(problems: Sequence[Problem], options: Options) -> list[Outcome]:
    return solve_from(_begun, problems)


def _begun(problem: Problem) -> Domain | Solution:
    labels, doubts = problem.labels, tuple(reference_warnings(problem))
    if labels is None and problem.agreement:
        return as_agreed(problem.agreement, doubts)
    base = _FromBlocks(problem, len(labels or ()))
    if labels:
        labelled = np.column_stack([labels.truth, labels.cells])
        cells, truth = _classed(labels.classifiers, labelled)
        base.forgive(_outvoted(labelled, cells, truth, labels.weight))
        labels = replace(labels, cells=cells, truth=truth)
    forgiven = tuple(compress(problem.table.classifiers, base.forgiven > _OFTEN))
    return Domain(problem, base, labels, (*doubts, *_unmet(problem)), forgiven)


def _unmet(problem: Problem) -> tuple[Notice, ...]:
    if (reference := problem.evidence.reference) is None or not len(reference.table):
        return ()
    names = problem.table.classifiers
    before = pairs_among(reference.table.classifiers, reference.pairs.overlap, names)
    apart = tuple(compress(names, unmet(before, problem.pairs.overlap).sum(axis=1)))
    return (Notice("incomplete_reference", UNMET, apart),) if apart else ()
