"""`auto` for free answers, from who agrees with whom.

These are the cliques of Platanios, Blum and Mitchell (UAI 2014), with more than two. On each
example one block of equal answers is right, or none is. The model:

    with chance π the example stumps them all; otherwise
    z ~ Normal(0, 1)                            how easy it is
    P(j is right) = σ(skill_j + spread · z)     independently, given z
    the wrong ones fall into blocks by a Chinese restaurant process of concentration θ

A large θ means that wrong answers seldom meet. The fit maximises the posterior, with z summed
over nine nodes. The assumption is that no classifiers share wrong answers more than others do,
once twins count as one.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, gammaln, log_expit, logit, psi

from streamacc._kinds.answers.blocks import as_one, block_sums, copies, find_twins
from streamacc._methods.contract import Options, Problem, Solution
from streamacc._methods.likeness import strangers
from streamacc._methods.posterior import implied_error
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.table import thinned

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
_NODE_WEIGHTS /= _NODE_WEIGHTS.sum()
# The parameters are each classifier's skill, then the spread, logit π and log θ.
_PRIORS = [(1.0, 3.0), (1.5, 1.5), (-4.0, 2.0), (2.0, 3.0)]  # normal: mean and deviation
# Three cannot tell hard examples from wrong answers that meet, so we assume as few as will fit.
_PRIORS_OF_THREE = [(1.0, 3.0), (0.0, 0.5), (-6.0, 2.0), (2.0, 5.0)]
_BOUNDS = [(-15.0, 15.0), (0.05, 6.0), (-15.0, 3.0), (-3.0, 12.0)]
_START = [1.0, -3.0, 2.0]
_TOLERANCE = 1e-4  # in log posterior
_MOST_CELLS = 60_000  # that are fitted to, or judged at once


@dataclass(frozen=True, eq=False)
class _Expectation:
    """What some parameters make of each pattern."""

    log_likelihood: Floats
    posterior: Floats  # that each block is the right one; the last stands for none
    scores: Floats  # the gradient of the log likelihood


class _Partitions:
    def __init__(self, blocks: Ints) -> None:
        self.blocks = blocks
        self.answered = (blocks >= 0).astype(np.float64)
        self.sizes = sizes = block_sums(blocks, self.answered)
        # If a block is the right one: how many answers are wrong, and in how many blocks.
        self._wrong = (sizes.sum(axis=1, keepdims=True) - sizes).astype(np.int64)
        self._wrong_blocks = (sizes > 0).sum(axis=1, keepdims=True) - (sizes > 0)
        self._seatings = np.where(sizes > 0, -gammaln(np.maximum(sizes, 1)), -np.inf)
        self._seatings[:, -1] = 0

    def expect(self, parameters: Floats) -> _Expectation:
        skill, (spread, logit_pi, log_theta) = parameters[:-3], parameters[-3:]
        theta, wrong = np.exp(log_theta), np.arange(len(skill) + 1)
        logits = skill[:, None] + spread * _NODES
        crp = self._seatings + self._wrong_blocks * log_theta
        crp += (gammaln(theta) - gammaln(theta + wrong))[self._wrong]
        by_block = crp + block_sums(self.blocks, skill)
        by_node = self.answered @ log_expit(-logits) + np.log(_NODE_WEIGHTS * expit(-logit_pi))
        joint = by_block[..., None] + by_node[:, None] + self.sizes[..., None] * (spread * _NODES)
        stumped = crp[:, -1] + log_expit(logit_pi)
        peak = np.maximum(joint.max(axis=(1, 2)), stumped)
        joint, stumped = np.exp(joint - peak[:, None, None]), np.exp(stumped - peak)
        total = joint.sum(axis=(1, 2)) + stumped
        joint, stumped = joint / total[:, None, None], stumped / total

        posterior, ease, chance = joint.sum(axis=2), joint.sum(axis=1), expit(logits)
        posterior[:, -1] += stumped
        right = np.take_along_axis(posterior, self.blocks, axis=1)
        d_skill = self.answered * (right - ease @ chance.T)
        d_spread = (joint @ _NODES * self.sizes).sum(axis=1)
        d_spread -= (self.answered @ chance * ease) @ _NODES
        d_crp = self._wrong_blocks + theta * (psi(theta) - psi(theta + wrong))[self._wrong]
        scores = d_skill, d_spread, stumped - expit(logit_pi), (posterior * d_crp).sum(axis=1)
        return _Expectation(peak + np.log(total), posterior, np.column_stack(scores))


def solve(problem: Problem, options: Options) -> Solution:
    table = problem.table
    width, heard = len(table.classifiers), (table.answered > 0) & ~strangers(problem.pairs.overlap)
    sample = thinned(table, at_once := _MOST_CELLS // width)
    counts = sample.counts.astype(np.float64)
    twins = find_twins(sample.labels, counts)
    patterns = _Partitions(as_one(sample.labels, twins))
    priors = _PRIORS if heard.sum() > 3 else _PRIORS_OF_THREE
    mean, deviation = np.repeat(priors, [width, 1, 1, 1], axis=0).T

    def cost(parameters: Floats) -> tuple[float, Floats]:
        found, pull = patterns.expect(parameters), (parameters - mean) / deviation
        value = pull @ pull / 2 - counts @ found.log_likelihood
        return value / counts.sum(), (pull / deviation - counts @ found.scores) / counts.sum()

    start = np.concatenate([_skill_by_company(patterns, counts), _START])
    bounds = np.repeat(_BOUNDS, [width, 1, 1, 1], axis=0)
    tolerance = _TOLERANCE / counts.sum()
    fit = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=tolerance)

    # A column for every block that there could be, and the last for none.
    blocks, posterior = table.labels, np.zeros((len(table), problem.classes))
    for first in range(0, len(table), at_once):
        rows = slice(first, first + at_once)
        found = _Partitions(as_one(blocks[rows], twins)).expect(fit.x).posterior
        posterior[rows, : found.shape[1] - 1], posterior[rows, -1] = found[:, :-1], found[:, -1]
    scores = patterns.expect(fit.x).scores
    information = (scores.T * counts) @ scores + np.diag(deviation**-2)
    stderr = _stderr(fit.x, information)
    for first, twin in reversed(twins):
        stderr[twin] = stderr[first]
    return Solution(
        classifiers=tuple(compress(table.classifiers, heard)),
        error=implied_error(table, posterior)[heard],
        stderr=stderr[heard],
        posterior=posterior,
        examples_used=table.examples,
        warnings=copies(table, posterior),
        iterations=fit.nit,
    )


def _skill_by_company(patterns: _Partitions, counts: Floats) -> Floats:
    """A start: a classifier is right when it is in a largest block, and not alone there."""
    company = np.take_along_axis(patterns.sizes, patterns.blocks, axis=1)
    right = (company > 1) & (company == company.max(axis=1, keepdims=True))
    skill: Floats = logit((counts @ right + 1) / (counts @ patterns.answered + 2))
    return skill


def _stderr(parameters: Floats, information: Floats) -> Floats:
    """Of each error rate, by the delta method."""
    skill, spread, pi = parameters[:-3], parameters[-3], expit(parameters[-2])
    chance = expit(skill[:, None] + spread * _NODES)
    slope = (1 - pi) * chance * (1 - chance) * _NODE_WEIGHTS
    d_pi = -pi * (1 - pi) * chance @ _NODE_WEIGHTS
    gradient = np.column_stack([np.diag(slope.sum(axis=1)), slope @ _NODES, d_pi, 0 * skill])
    stderr: Floats = np.sqrt((gradient * np.linalg.solve(information, gradient.T).T).sum(axis=1))
    return stderr
