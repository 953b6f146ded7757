"""What a sample of true values says of each predictor's RMSE and bias.

With w = 1 / (an example's chance of being labelled), the mean squared error is mean_w((x − y)²).
Squared errors have a long tail, and a sample that missed the tail looks both small and precise.
So the interval is a gamma interval, whose upper end allows for one more error as large as the
largest seen (after Fay and Feuer, Statistics in Medicine 1997). Where the `tails` are too
heavy for that, there is no audited figure.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamacc._kinds.values.tails import kurtosis_by_labels, too_heavy
from streamacc._results import Audited
from streamacc._special import gammaincinv
from streamacc._summaries.agreement import median_where
from streamacc._summaries.cells import Floats
from streamacc._summaries.moments import Moments

_FEWEST_LABELS = 5  # fewer say nothing of how errors vary


class Scatter(NamedTuple):
    """Of each predictor's errors in a weighted sample; NaN if it has none there."""

    bias: Floats
    square: Floats  # the mean
    # These are relative to `square`.
    variance: Floats  # that of `square` itself
    of_one: Floats  # the variance of one squared error
    largest: Floats  # the most that one example adds to `square`
    noise: Floats  # what `variance` would be, were `of_one` 1

    @classmethod
    def of(cls, errors: Floats, weights: Floats, unseen: Floats | float = 1.0) -> "Scatter":
        """`errors` is labelled examples × predictors, with NaN for no output.

        `unseen` is 1 less each example's chance of being labelled: a census has no sampling noise.
        """
        answered, errors = ~np.isnan(errors), np.nan_to_num(errors)
        total, labels = weights @ answered, answered.sum(axis=0)
        share = (answered.T * weights / np.where(total > 0, total, np.nan)[:, None]).T
        missing = np.where(total > 0, 0, np.nan)
        square = (share * errors**2).sum(axis=0) + missing
        relative = np.where(square > 0, errors**2 / np.where(square > 0, square, 1), 1)
        # A normal error's square has variance 2·mean², which steadies what a few labels show.
        scatter = (labels * (relative - 1) ** 2 + 4) / (labels + 1)
        noise = (share.T * unseen).T
        return cls(
            bias=(share * errors).sum(axis=0) + missing,
            square=square,
            variance=(share * noise * scatter).sum(axis=0) + missing,
            of_one=(share * scatter).sum(axis=0) + missing,
            largest=(noise * relative).max(axis=0, initial=0) + missing,
            noise=(share * noise).sum(axis=0) + missing,
        )


def audited_rmse(
    classifiers: Sequence[str], errors: Floats, weights: Floats, unseen: Floats, confidence: float
) -> tuple[dict[str, Audited], tuple[str, ...]]:
    """The figures, and the predictors that have none because their tails are too heavy."""
    labels, scatter = (~np.isnan(errors)).sum(axis=0), Scatter.of(errors, weights, unseen)
    enough = labels >= _FEWEST_LABELS
    heavy = enough & too_heavy(kurtosis_by_labels(errors, weights * unseen), scatter.noise)
    audited = {}
    for j in np.flatnonzero(enough & ~heavy).tolist():
        bias, square, variance, _, largest, _ = (float(each[j]) for each in scatter)
        low = _gamma_quantile(1, variance, (1 - confidence) / 2)
        high = _gamma_quantile(1 + largest, variance + largest**2, (1 + confidence) / 2)
        interval = (square * low) ** 0.5, (square * high) ** 0.5
        audited[classifiers[j]] = Audited(
            None, interval, int(labels[j]), rmse=square**0.5, bias=bias
        )
    return audited, tuple(compress(classifiers, heavy))


def discord(values: Floats, usual: Moments) -> Floats:
    """How far apart each row's values lie, against their usual gaps. An audit seeks such rows."""
    met = (usual.count > 0) & ~np.eye(len(usual.count), dtype=bool)
    scale = median_where(usual.mean_square, met, axis=1)
    middle = median_where(values, ~np.isnan(values), axis=1)
    squares = np.nan_to_num(values - middle[:, None]) ** 2
    discord: Floats = np.linalg.norm(squares / np.where(scale > 0, scale, np.inf), axis=1)
    return discord


def _gamma_quantile(mean: float, variance: float, share: float) -> float:
    if not variance > 0:
        return float(mean)
    return float(gammaincinv(mean**2 / variance, share) * variance / mean)
