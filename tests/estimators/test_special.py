"""What is written in place of scipy's functions gives the same values."""

import numpy as np
import pytest
from scipy import special

from streamacc._special import expit, logit, ndtri

CHANCES = np.array([1e-300, 1e-9, 0.01, 0.3, 0.5, 0.8, 1 - 1e-9])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("ours", "theirs", "values"),
    [
        (expit, special.expit, np.array([-np.inf, -800, -600, -30, -1, 0, 2, 40, 800, np.inf])),
        (logit, special.logit, CHANCES),
        (ndtri, special.ndtri, CHANCES),
    ],
)
def test_they_agree_with_scipy_into_the_tails(ours, theirs, values):
    np.testing.assert_allclose(ours(values), theirs(values), rtol=1e-13, atol=1e-300)
