"""Functions of scipy, for the modules that every command loads.

Loading scipy takes far longer than estimating a small file. So what every estimate needs is written
here, and the rest loads scipy at its first call.
"""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamacc._deferred import deferred

_LEAST_LOGIT = -700.0  # below which `exp` would soon overflow

chdtri = deferred("scipy.special:chdtri")
gammaincinv = deferred("scipy.special:gammaincinv")
minimize_scalar = deferred("scipy.optimize:minimize_scalar")
rel_entr = deferred("scipy.special:rel_entr")

ndtri = np.vectorize(NormalDist().inv_cdf, otypes=[float])  # of chances strictly between 0 and 1


def expit(logits: ArrayLike) -> Any:
    return 1 / (1 + np.exp(-np.maximum(logits, _LEAST_LOGIT)))


def logit(chances: Any) -> Any:
    """Of chances strictly between 0 and 1."""
    return np.log(chances / (1 - chances))
