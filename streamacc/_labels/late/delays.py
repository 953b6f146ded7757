"""The curve of delays: F(a), the share of the labels that have come by the age a.

A young example can show only a short delay, so each label is weighed against those that could have
come in its place, as in the chain ladder of insurers. A batch hides when its labels were ready: at
some time since the batch before. Turnbull's estimator allows for both ("The empirical distribution
function with arbitrarily grouped, censored and truncated data"). Here F is linear between knots.

So F tells when labels are ready, and an example's age is counted up to the last delivery.
"""

import math

import numpy as np

from streamacc._labels.rates import ratio
from streamacc._summaries.cells import Floats

_OLD, _FEWEST_OLD = 0.75, 10  # an age, as a share of `within`, and the labels of examples past it
_MOST_LABELS = 2000
_PAUSE = 0.02  # of `within`: a silence this long parts two deliveries
_WRITING = 0.001  # of `within`: after a shorter silence, a batch may be only partly written
_INSTANT = 1e-6  # of `within`
_QUANTILES, _EVEN_KNOTS = 17, 9
_STEPS = 30
_RESAMPLES = 16


class Delays:
    """Of the labels that were `heard` by `now`, for examples of these `times`."""

    def __init__(self, times: Floats, heard: Floats, within: float, now: float) -> None:
        overdue, pause = times <= now - within, _PAUSE * within
        old = times <= now - _OLD * within
        # Only overdue examples can show the longest delays.
        self.is_whole = bool(overdue.any() and old.sum() >= _FEWEST_OLD)
        moments = np.append(-math.inf, np.unique(heard))
        resumed = np.flatnonzero(np.diff(moments) > pause)
        last = resumed[np.searchsorted(moments[resumed + 1], heard, "right") - 1]
        since = np.where(heard - moments[last + 1] < pause, moments[last], heard)
        self.delivered = float(moments[-1])
        if len(heard) and now - self.delivered < _WRITING * within:
            self.delivered = float(since[heard.argmax()])

        some = slice(None, None, 1 + len(times) // _MOST_LABELS)
        self.instant = instant = _INSTANT * within  # over which F rises for labels of one delay
        times = times[some]
        longest = np.minimum(heard[some] - times, within)
        least = longest.min(initial=0) - instant
        shortest = np.clip(since[some] - times, least, longest - instant)
        levels = np.linspace(0, 1, _QUANTILES)
        ends = np.empty(0)
        if len(times):
            ends = np.quantile([shortest, longest], levels, 1, method="nearest")
        self._knots = np.union1d(ends, [least, *np.linspace(0, within, _EVEN_KNOTS)])
        self._ready = self._below(longest) - self._below(shortest)
        ages = np.where(overdue[some] | (not self.is_whole), within, moments[-1] - times)
        self._possible = self._below(ages)
        self._curve = self._fitted(np.ones((len(times), 1)))[:, 0]

    def share_by(self, ages: Floats) -> Floats:
        return np.interp(ages, self._knots, self._curve)

    def doubt(self, ages: Floats) -> Floats:
        """The standard error of `share_by`, by the Bayesian bootstrap."""
        weights = np.random.default_rng(0).exponential(size=(len(self._ready), _RESAMPLES))
        errors = self._fitted(weights).std(axis=1, ddof=1)
        doubt: Floats = np.interp(ages, self._knots, errors)
        return doubt

    def _below(self, delays: Floats) -> Floats:
        """How much of each stretch between two knots is below each delay."""
        below: Floats = ((delays[:, None] - self._knots[:-1]) / np.diff(self._knots)).clip(0, 1)
        return below

    def _fitted(self, weights: Floats) -> Floats:
        """F at the knots, for each column of weights."""
        mass = np.outer(np.diff(self._knots) / np.ptp(self._knots), np.ones(weights.shape[1]))
        for _ in range(_STEPS if len(weights) else 0):
            came = mass * (self._ready.T @ ratio(weights, self._ready @ mass))
            mass = ratio(came, self._possible.T @ ratio(weights, self._possible @ mass))
            mass /= mass.sum(axis=0)
        return np.pad(mass.cumsum(axis=0), ((1, 0), (0, 0))).clip(0, 1)
