"""What a sample of true values says of each predictor's RMSE and bias.

With w = 1 / (an example's chance of being labelled), the mean squared error is mean_w((x − y)²).
Squared errors have a long tail, and a sample that missed the tail looks both small and precise.
So the interval is a gamma interval, whose upper end allows for one more error as large as the
largest seen (after Fay and Feuer, Statistics in Medicine 1997).
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.special import gammaincinv

from streamacc._results import Audited
from streamacc._summaries.cells import Floats

_FEWEST_LABELS = 5  # fewer say nothing of how errors vary
# The RMSE over the mean absolute error is 1.25 for normal errors, and 1.41 for Laplace's.
_HEAVY_TAIL = 1.6
_NEAR_CENSUS = 0.1  # the share of examples left unlabelled


def audited_rmse(
    classifiers: Sequence[str], errors: Floats, weights: Floats, unseen: Floats, confidence: float
) -> dict[str, Audited]:
    """`errors` is labelled examples × predictors, with NaN for no output.

    `unseen` is 1 less each example's chance of being labelled: a census has no sampling noise.
    """
    audited = {}
    for name, column in zip(classifiers, errors.T, strict=True):
        answered = ~np.isnan(column)
        if (labels := int(answered.sum())) < _FEWEST_LABELS:
            continue
        error, share = column[answered], weights[answered] / weights[answered].sum()
        mean = share @ error**2
        # A normal error's square has variance 2·mean², which steadies what a few labels show.
        scatter = (labels * (error**2 - mean) ** 2 + 4 * mean**2) / (labels + 1)
        variance = (share**2 * unseen[answered]) @ scatter
        largest = (share * error**2 * unseen[answered]).max()
        low = _gamma_quantile(mean, variance, (1 - confidence) / 2)
        high = _gamma_quantile(mean + largest, variance + largest**2, (1 + confidence) / 2)
        audited[name] = Audited(
            None, (low**0.5, high**0.5), labels, rmse=float(mean**0.5), bias=float(share @ error)
        )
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


def _gamma_quantile(mean: float, variance: float, share: float) -> float:
    if not variance > 0:
        return float(mean)
    return float(gammaincinv(mean**2 / variance, share) * variance / mean)
