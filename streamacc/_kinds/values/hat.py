"""The three-cornered hat (Gray and Allan, 1974): each predictor's error that the others lack.

Write x_j = truth + shared error + offset_j + noise_j, with the noises independent. The truth and
the shared error drop out of a gap, whose variance is V_jk = v_j + v_k. So any two others give

    v_j = (V_jk + V_jl − V_kl) / 2

We average these over all pairs of others, each by its precision, so that a wild predictor hardly
counts as a witness. An offset is measured from the median predictor's. The unshared mean squared
error is v_j + offset_j². What the predictors get wrong together is in no gap, and is not seen.
"""

from dataclasses import dataclass

import numpy as np

from streamacc._methods.likeness import Triples
from streamacc._summaries.cells import Floats
from streamacc._summaries.gaps import Gaps
from streamacc._summaries.moments import Moments

_TINY = 1e-200


@dataclass(frozen=True, eq=False)
class Hat:
    """For each predictor; NaN for one that has no two witnesses."""

    variance: Floats  # may be below 0, by chance or where errors are not independent
    variance_stderr: Floats
    offset: Floats
    offset_stderr: Floats

    @classmethod
    def of(cls, moments: Moments, groups: tuple[tuple[str, ...], ...]) -> "Hat":
        witnesses = Triples.of(Gaps.of_values(moments), groups).separate
        count, gap = moments.count, moments.central(2)
        kurtosis = moments.central(4) / np.maximum(gap**2, _TINY)
        found = np.full((4, len(count)), np.nan)
        for j, own in enumerate(witnesses):
            k, m = np.nonzero(np.triu(witnesses & own & own[:, None]))
            if not len(k):
                continue
            sides = np.array([gap[j, k], gap[j, m], gap[k, m]])
            corners = (sides[0] + sides[1] - sides[2]) / 2
            fewest = np.min([count[j, k], count[j, m], count[k, m]], axis=0)
            # Gaps that were measured on different examples do not cancel each other's noise.
            apart = 1 - fewest / np.maximum(count[j, j], np.maximum(count[k, k], count[m, m]))
            noise = (sides[0] * sides[1] + apart * (sides**2).sum(axis=0)) / fewest + _TINY
            most = gap[j, own].min()  # its noise is a part of each of its gaps
            variance = np.clip(np.average(corners, weights=noise.min() / noise), -most, most)
            tails = max(kurtosis[j, own].min() - 2, 0) * variance**2 / count[j, own].max()
            offset = np.median([0, *moments.mean[j, own]])
            offset_noise = np.median(gap[j, own] / count[j, own])
            stderr = min(np.sqrt(noise.min() + tails), most)
            found[:, j] = variance, stderr, offset, np.sqrt(offset_noise)
        return cls(*found)

    @property
    def rmse(self) -> Floats:
        rmse: Floats = np.sqrt(np.maximum(self.variance, 0) + self.offset**2)
        return rmse

    @property
    def stderr(self) -> Floats:
        """Of `rmse`: how far it rises with one standard error of its square."""
        of_square = np.hypot(self.variance_stderr, 2 * self.offset * self.offset_stderr)
        stderr: Floats = np.sqrt(self.rmse**2 + of_square) - self.rmse
        return stderr
