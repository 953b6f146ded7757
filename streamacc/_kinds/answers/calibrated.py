"""`calibrated` for free answers: learn from true answers which block tends to be the right one.

The model is a conditional logit with a ridge. A block's score is the sum of a weight for each of
its members, plus terms for its size; the score of "none is right" grows with how split the
answers are. Unlike `auto`, it learns how often even a large block is wrong. The assumption is that
a pattern of agreement means in the window what it meant among the labelled examples.
"""

from itertools import compress

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from streamacc._kinds.answers.blocks import block_sums, by_slices
from streamacc._kinds.labelled_examples import LabelledExamples
from streamacc._methods.contract import Options, Problem, Solution
from streamacc._methods.posterior import binomial_stderr, implied_error
from streamacc._results import Notice
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.reference import UNMET
from streamacc._summaries.table import Table, thinned
from streamacc._summaries.wide import count_answers

_MEMBER_SPREAD, _SHAPE_SPREAD = 0.7, 4.0  # of the normal priors
_MOST_CELLS = 60_000  # that are fitted to


class _Choices:
    """Each pattern's blocks, and last the choice of none."""

    SHAPES = 6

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
        members, shapes = np.split(weights, [-self.SHAPES])
        scores = block_sums(self.blocks, members) + self.shapes @ shapes
        chances: Floats = log_softmax(np.where(self._possible, scores, -np.inf), axis=1)
        return chances


def solve(problem: Problem, options: Options) -> Solution:
    table, labelled = problem.table, LabelledExamples.of(problem)
    # Labels are asked for by their pattern alone, so the fit needs no weights.
    parts = count_answers(labelled.names, labelled.labels), labelled.reference
    examples = Table.sum(filter(None, parts))
    weights = _fit(thinned(examples, _MOST_CELLS // len(labelled.names)))
    posterior = by_slices(problem, lambda blocks: np.exp(_Choices(blocks).log_chances(weights)))

    estimated = problem.pairs.overlap @ labelled.known > 0
    error = implied_error(table, posterior)[estimated]
    return Solution(
        classifiers=tuple(compress(table.classifiers, estimated)),
        error=error,
        stderr=binomial_stderr(error, np.minimum(table.answered, examples.examples)[estimated]),
        basis=labelled.basis,
        posterior=posterior,
        examples_used=table.examples,
        warnings=(*labelled.doubts(table), *_unmet(problem)),
    )


def _unmet(problem: Problem) -> tuple[Notice, ...]:
    if (reference := problem.grounds.reference) is None or not len(reference.table):
        return ()
    names = problem.table.classifiers
    unmet = tuple(compress(names, reference.unmet(names, problem.pairs).sum(axis=1)))
    return (Notice("incomplete_reference", UNMET, unmet),) if unmet else ()


def _fit(examples: Table) -> Floats:
    truth, blocks = np.split(examples.labels, [1], axis=1)
    choices, rows, counts = _Choices(blocks), np.arange(len(examples)), examples.counts
    chosen = np.where((blocks == truth).any(axis=1), truth[:, 0], -1)
    spread = np.repeat([_MEMBER_SPREAD, _SHAPE_SPREAD], [blocks.shape[1], _Choices.SHAPES])

    def cost(weights: Floats) -> tuple[float, Floats]:
        log_chances = choices.log_chances(weights)
        excess = np.exp(log_chances)
        excess[rows, chosen] -= 1
        excess *= counts[:, None]
        members = (np.take_along_axis(excess, blocks, axis=1) * (blocks >= 0)).sum(axis=0)
        gradient = np.concatenate([members, np.tensordot(excess, choices.shapes)])
        value = ((weights / spread) ** 2).sum() / 2 - counts @ log_chances[rows, chosen]
        return value, gradient + weights / spread**2

    weights: Floats = minimize(cost, np.zeros(len(spread)), jac=True, method="L-BFGS-B").x
    return weights
