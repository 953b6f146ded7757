"""`calibrated` for real values: each predictor's whole error, from true values and the window.

True values give each predictor's bias, and the variance of its error. The hat gives the part of
that variance which is its own, both there and in the window. We assume that the rest, which the
predictors share, is still as it was, and that the median predictor has kept its bias:

    variance_j = its variance then + (v_j now − v_j then)
    bias_j = the median over k of (bias_k then + the mean of x_j − x_k now)

So a predictor that wanders off shows at once, and a change that moves them all alike does not.
"""

from itertools import compress

import numpy as np

from streamacc._kinds.labelled_examples import LabelledExamples
from streamacc._kinds.values.agreement import doubts, moments_of
from streamacc._kinds.values.hat import Hat
from streamacc._methods.contract import Options, Problem, Solution
from streamacc._summaries.gaps import median_where
from streamacc._summaries.moments import Moments
from streamacc._summaries.wide import values_of

_REFERENCE_WORTH = 100  # labels, where there are fresh ones too


def solve(problem: Problem, options: Options) -> Solution:
    table, labelled = problem.table, LabelledExamples.of(problem)
    window = moments_of(table)
    past, known = _moments(labelled, window), labelled.known
    now, then = (Hat.of(m, problem.groups) for m in (window, past.select(table.classifiers)))
    bias, variance = past.mean[1:, 0], past.central(2)[1:, 0]

    comparable = ~np.isnan(now.variance + then.variance)
    variance = variance + np.where(comparable, now.variance - then.variance, 0)
    # One that has no true values is taken to share what those that have them share.
    shared = median_where(variance - now.variance, known & ~np.isnan(now.variance), axis=0)
    variance = np.where(known, variance, shared + now.variance)
    by_others = median_where(
        window.mean - np.diag(window.mean.diagonal()) + bias, known & (window.count > 0), axis=1
    )
    bias = np.where(np.isnan(now.variance), bias, by_others)
    rmse = np.sqrt(np.maximum(variance, 0) + bias**2)

    estimated = ~np.isnan(rmse) & (known | (window.count[:, known] > 0).any(axis=1))
    figures = {"rmse": rmse, "bias": bias, "unshared_rmse": now.rmse}
    return Solution(
        classifiers=tuple(compress(table.classifiers, estimated)),
        error=rmse[estimated],
        stderr=np.nan_to_num(now.stderr[estimated]),
        basis=labelled.basis,
        posterior=np.ones((len(table), 1)),
        examples_used=table.examples,
        warnings=(*labelled.doubts(table), *doubts(window, now)),
        figures={field: figure[estimated] for field, figure in figures.items()},
    )


def _moments(labelled: LabelledExamples, window: Moments) -> Moments:
    """Without the wild labels, whose outputs lie further apart than any in the window can."""
    values = values_of(labelled.labels)
    gaps = values[:, 1:, None] - values[:, None, 1:]
    widest = np.where(window.count > 0, window.mean_square * window.count, np.inf)
    tame = ~(gaps**2 > widest * (1 + 1e-9)).any(axis=(1, 2))
    parts = [Moments.of(labelled.names, values[tame], labelled.weights[tame])]
    if labelled.reference is not None:
        share = min(1, _REFERENCE_WORTH / labelled.reference.examples) if len(values) else 1
        parts.append(moments_of(labelled.reference).scaled(share))
    return Moments.sum(parts)
