"""`auto` for real values, by the three-cornered hat (Gray and Allan, 1974).

Write x_j = truth + shared error + offset_j + noise_j, with the noises independent. The truth and
the shared error drop out of a gap, whose variance is V_jk = v_j + v_k. So any two others give

    v_j = (V_jk + V_jl − V_kl) / 2

We average these over all pairs of others, each by its precision, so that a wild predictor hardly
counts as a witness. An offset is measured from the median predictor's. The unshared mean squared
error is v_j + offset_j². What the predictors get wrong together is in no gap, and is not seen.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from streamacc._methods.confusion import Measured
from streamacc._methods.contract import Options, Problem, Refusal, Solution
from streamacc._methods.likeness import Triples, naming
from streamacc._metrics import Noise
from streamacc._results import Notice
from streamacc._summaries.agreement import Gaps
from streamacc._summaries.cells import Floats
from streamacc._summaries.moments import Moments
from streamacc._summaries.table import Table

_TINY = 1e-200

_CLEARLY = 4.0  # standard errors
_WILD = 0.5  # of the largest kurtosis there can be, which is that of one example alone

_CONSTANT = "The same value on every example, which says nothing of the truth."
_POOR_FIT = (
    "These lie closer to the others than independent errors allow, as an average of them would. "
    "Their unshared error is too low, and that of others too high."
)
_WILD_VALUE = (
    "One or two wild values make up most of the error of these, until they leave the window. "
    "If such a value is a code for none, list it under `abstain`."
)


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
        return np.sqrt(np.maximum(self.variance, 0) + self.offset**2)

    @property
    def stderr(self) -> Floats:
        """Of `rmse`: how far it rises with one standard error of its square."""
        of_square = np.hypot(self.variance_stderr, 2 * self.offset * self.offset_stderr)
        return np.sqrt(self.rmse**2 + of_square) - self.rmse


def solve(problem: Problem, options: Options) -> Solution:
    """A segment's scale may be its own, so it borrows nothing."""
    segments = {key: _solved(table, problem) for key, table in problem.segments.items()}
    return replace(_solved(problem.table, problem), segments=segments)


def _solved(table: Table, problem: Problem) -> Solution:
    moments = moments_of(table).select(problem.table.classifiers)
    hat = Hat.of(moments, problem.groups)
    known = ~np.isnan(hat.variance)
    return Solution(
        classifiers=tuple(compress(moments.classifiers, known)),
        error=hat.rmse[known],
        stderr=hat.stderr[known],
        posterior=np.ones((len(table), 1)),
        examples_used=table.examples,
        warnings=tuple(value_warnings(moments, hat)),
        measured=Measured(Noise(hat.rmse**2)),
    )


def moments_of(table: Table) -> Moments:
    if table.moments is None:
        raise Refusal("insufficient_data", "there are no values")
    return table.moments


def value_warnings(moments: Moments, hat: Hat) -> Iterator[Notice]:
    variance, count = moments.central(2), moments.count
    dominated = moments.central(4) > _WILD * np.maximum(count, 50) * variance**2
    others = ~np.eye(len(count), dtype=bool) & (count > 0)
    wild = (dominated & others).sum(axis=1) >= np.maximum(others.sum(axis=1), 1)
    names, constant = moments.classifiers, (variance.diagonal() == 0) & (count.diagonal() > 1)
    yield from naming("constant_classifier", _CONSTANT, names, constant)
    yield from naming("poor_fit", _POOR_FIT, names, hat.variance < -_CLEARLY * hat.variance_stderr)
    yield from naming("wild_values", _WILD_VALUE, names, wild)
