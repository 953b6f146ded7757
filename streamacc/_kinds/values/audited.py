"""What a sample of true values says of each predictor's RMSE and bias.

With w = 1 / (an example's chance of being labelled), the mean squared error is mean_w((x − y)²).
Squared errors have a long tail, and a sample that missed the tail looks both small and precise.
So the interval is a gamma interval, whose upper end allows for one more error as large as the
largest seen (after Fay and Feuer, Statistics in Medicine 1997).
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamacc._results import Audited
from streamacc._special import gammaincinv
from streamacc._summaries.agreement import median_where
from streamacc._summaries.cells import Floats
from streamacc._summaries.moments import Moments

_FEWEST_LABELS = 5  # fewer say nothing of how errors vary
# The RMSE over the mean absolute error is 1.25 for normal errors, and 1.41 for Laplace's.
_HEAVY_TAIL = 1.6
_NEAR_CENSUS = 0.1  # the share of examples left unlabelled


class Scatter(NamedTuple):
    """Of each predictor's errors in a weighted sample; NaN if it has none there."""

    bias: Floats
    square: Floats  # the mean
    # These are relative to `square`.
    variance: Floats  # that of `square` itself
    of_one: Floats  # the variance of one squared error
    largest: Floats  # the most that one example adds to `square`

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
        )


def audited_rmse(
    classifiers: Sequence[str], errors: Floats, weights: Floats, unseen: Floats, confidence: float
) -> dict[str, Audited]:
    audited, counts = {}, (~np.isnan(errors)).sum(axis=0).tolist()
    found = np.transpose(Scatter.of(errors, weights, unseen)).tolist()
    for name, labels, (bias, square, variance, _, largest) in zip(
        classifiers, counts, found, strict=True
    ):
        if labels >= _FEWEST_LABELS:
            low = _gamma_quantile(1, variance, (1 - confidence) / 2)
            high = _gamma_quantile(1 + largest, variance + largest**2, (1 + confidence) / 2)
            interval = (square * low) ** 0.5, (square * high) ** 0.5
            audited[name] = Audited(None, interval, labels, rmse=square**0.5, bias=bias)
    return audited


def heavy_tailed(
    classifiers: Sequence[str], errors: Floats, weights: Floats, unseen: Floats
) -> tuple[str, ...]:
    """The predictors whose errors are so uneven that the sample has likely missed the largest.

    Kurtosis would show that only once the sample held one of them; this ratio shows it sooner.
    """
    if weights @ unseen <= _NEAR_CENSUS * weights.sum():
        return ()
    answered, size = ~np.isnan(errors), np.abs(np.nan_to_num(errors))
    uneven = (weights @ size**2) * (weights @ answered) > (_HEAVY_TAIL * (weights @ size)) ** 2
    return tuple(compress(classifiers, uneven & (answered.sum(axis=0) >= _FEWEST_LABELS)))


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
