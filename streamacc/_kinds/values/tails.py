"""When the tail of a predictor's errors is too heavy for a sample to bound their mean square.

A sample that missed the few largest errors looks both small and precise, and nothing in it says
how large they are. No interval holds then, so none is given.

For errors of kurtosis κ, the mean square of n labels has a relative variance of about κ / n. A
sample's own kurtosis is low just when it has missed the tail. So κ is the largest of:

- what the labels' bulk implies. Were errors normal with a lognormal scale, their RMSE over their
  mean absolute error, r, would give κ = 3·(2r²/π)⁴. A mix of a few scales has a large r and no
  tail, so this is held to the labels' own kurtosis, times a factor that falls to 1 as they grow;
- that of the gaps between predictors, which every example shows, labelled or not;
- that of the errors in the reference.
"""

from collections.abc import Sequence

import numpy as np

from streamacc._methods.likeness import naming
from streamacc._results import Notice
from streamacc._summaries.agreement import median_where
from streamacc._summaries.cells import Bools, Floats
from streamacc._summaries.moments import Moments

HEAVY_TAILS = "heavy_tails"

# These were chosen on simulated errors. Normal ones have a kurtosis of 3, and Laplace's 6.
_HEAVY = 20.0
_NEGLIGIBLE = 0.02  # a relative variance: so many labels have seen enough of any tail
_HALF_SEEN = 100  # so many labels may show only half of the true kurtosis
_TINY = 1e-60

_MESSAGE = (
    "A few large errors make up much of the RMSE of these, and so few labels seldom include the "
    "worst. Their figures are probably too low, and have no interval where none would hold. Label "
    "more, or send a logarithm or a square root of the values."
)


def kurtosis_by_labels(errors: Floats, weights: Floats) -> Floats:
    """`errors` is labelled examples × predictors. Errors of exactly 0 say nothing of the tail."""
    size = np.abs(np.nan_to_num(errors))
    size = size / np.maximum(size.max(axis=0, initial=0), _TINY)
    share = weights[:, None] * (size > 0)
    share = share / np.maximum(share.sum(axis=0), _TINY)
    first, second, fourth = (np.maximum((share * size**n).sum(axis=0), _TINY) for n in (1, 2, 4))
    implied = 3 * (2 * second / first**2 / np.pi) ** 4
    seen = fourth / second**2 * (1 + _HALF_SEEN * (share**2).sum(axis=0))
    kurtosis: Floats = np.where(size.any(axis=0), np.minimum(implied, seen), 0)
    return kurtosis


def kurtosis_by_gaps(moments: Moments, unshared: Floats) -> Floats:
    """`unshared` is the share of each predictor's mean squared error that is its own.

    A predictor's own tail shows in all its gaps. One that most of them have may be in the error
    that they share too, as when all are far off in a storm. A gap between two like errors has only
    half of their kurtosis beyond 3.
    """
    met = (moments.count > 0) & ~np.eye(len(moments.count), dtype=bool)
    own = np.nan_to_num(moments.kurtosis.min(axis=1, where=met, initial=np.inf), posinf=0)
    usual = median_where(own, own > 0, axis=0)
    kurtosis: Floats = np.fmax(2 * usual - 3, own * unshared.clip(0, 1) ** 2)
    return kurtosis


def too_heavy(kurtosis: Floats, noise: Floats) -> Bools:
    """`noise` is the relative variance for each unit of kurtosis: 1 / n, and 0 for a census."""
    return (kurtosis > _HEAVY) & (kurtosis * noise > _NEGLIGIBLE)


def tail_warnings(classifiers: Sequence[str], heavy: Bools) -> tuple[Notice, ...]:
    return naming(HEAVY_TAILS, _MESSAGE, classifiers, heavy)
