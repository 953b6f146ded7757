"""The dependence that a fit leaves unexplained, and how much less sure that should make us."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamacc._methods.auto.arrays import TINY, Symbols, diagonal, outer, total
from streamacc._methods.auto.groups import Groups
from streamacc._methods.likeness import components
from streamacc._results import Notice
from streamacc._summaries.cells import Bools, Floats, Ints

_BY_CHANCE = 2.0  # standard errors of dependence are put down to chance
_WIDESPREAD = 0.04  # the median correlation of errors at which all of _UNSEEN applies
_UNSEEN = 3.0  # the fit mistakes most of a shared error for the truth; see benchmarks/methods.md
_FEW = 5  # examples that a pair shares
_COINCIDENCES = 2.0  # added to a count's variance, since a few rare events prove nothing


class Leftover(NamedTuple):
    """How pairs of classifiers are right and wrong together, given the fitted class."""

    correlation: Floats
    noise: Floats  # its standard error
    sureness: Floats  # how many standard errors it is from 0, with rare events discounted
    overlap: Floats
    weights: Floats  # each pair's part in the variance of the log-likelihood
    apart: Bools  # pairs that the model takes to be independent, the same in every domain

    @classmethod
    def of(cls, symbols: Symbols, counts: Floats, posterior: Floats, sources: Ints) -> "Leftover":
        present = (symbols >= 0).astype(np.float64)
        overlap = (present * counts) @ present.mT
        answered, masses = np.maximum(diagonal(overlap), 1), posterior * counts
        prevalence = masses.sum(axis=2) / counts.sum(axis=2)
        together, by_chance = np.zeros((2, *overlap.shape))
        explained = np.zeros(answered.shape)
        for label in range(masses.shape[1]):
            mass, right = masses[:, None, label], (symbols == label).astype(np.float64)
            heard = np.vecdot(present, mass) + TINY
            recall = np.vecdot(right, mass) / heard
            surprise = right - recall[:, :, None] * present
            together += (surprise * mass) @ surprise.mT
            variance = recall * (1 - recall)
            by_chance += outer(variance, variance * prevalence[:, label, None])
            explained += heard * (recall - np.vecdot(right, counts) / answered)
        deviation = np.sqrt(diagonal(together) / answered + TINY)
        overall = np.sqrt(np.abs(explained) / answered + deviation**2)
        # A source has a say by its correlation with the class, which its members divide.
        say = explained / answered / overall / np.bincount(sources)[sources]
        examples, spread = np.maximum(overlap, 1), outer(deviation, deviation)
        return cls(
            correlation=together / examples / spread,
            noise=np.sqrt(by_chance / examples) / spread,
            sureness=together / np.sqrt(by_chance * overlap + _COINCIDENCES),
            overlap=overlap,
            weights=outer(say, say) * overlap,
            apart=sources[:, None] != sources,
        )

    def temperatures(self) -> tuple[Floats, Floats]:
        """The log-likelihood's divisor; and the same were dependence a standard error higher.

        The first factor is the design effect: the variance of the sum over the sources, over what
        it would be were they independent. The second comes in when most pairs are dependent,
        which is the mark of examples that are hard for everyone.
        """
        signed = self.weights[:, self.apart]
        weight = np.abs(signed).sum(axis=1)
        if not (weighed := weight >= TINY).any():
            return np.ones(len(weight)), np.ones(len(weight))
        shares = np.abs(signed) / np.maximum(weight, TINY)[:, None]
        correlations = self.correlation[:, self.apart] * np.sign(signed)
        mean, median = np.vecdot(shares, correlations), _median(correlations, shares)
        stderr = np.sqrt(2 * np.square(shares * self.noise[:, self.apart]).sum(axis=1))
        # Most pairs that seldom meet are both right each time, which looks like dependence.
        seldom = np.vecdot(shares, self.overlap[:, self.apart] < _FEW) > 0.5
        median = np.where(seldom, np.minimum(median, mean), median)
        partners = weight / np.maximum(total(self.weights, self.correlation * ~self.apart), TINY)
        margins = stderr * np.array([[_BY_CHANCE], [_BY_CHANCE - 1]])
        design_effect = 1 + partners * np.maximum(mean - margins, 0)
        unseen = 1 + (_UNSEEN - 1) * ((median - margins) / _WIDESPREAD).clip(0, 1)
        likely, higher = np.where(weighed, design_effect * unseen, 1)
        return likely, higher


def _median(values: Floats, shares: Floats) -> Floats:
    each, order = np.arange(len(values)), values.argsort(axis=1)
    middle = (shares[each[:, None], order].cumsum(axis=1) >= 0.5).argmax(axis=1)
    median: Floats = values[each, order[each, middle]]
    return median


_DEPENDENT = 0.5  # correlations of errors
_MISFIT = 0.1
_SURE = 5.0  # standard errors: there are up to 20,000 pairs, and a window every few seconds
_CONFIRMED = 2.0  # the same, for a group that has already passed its own test
_SOFTENED = 1.5  # a temperature
_MOVED = 0.005  # in the mean error; where errors are rare, one odd example can raise a temperature

_ONE_SOURCE = "These tend to be wrong on the same examples, so they are counted as one source."
_LEFT_OVER = (
    "These seem to be wrong on the same examples, so they may be worse than estimated. "
    "If they are related, list them under the domain's groups."
)
_POOR_FIT = (
    "The classifiers do not err independently. The estimates allow for that, but may be off by "
    "several points, and only an audit can tell."
)


def dependence_notices(
    residuals: Leftover, names: Sequence[Sequence[str]], groups: Sequence[Groups], pooled: bool
) -> list[tuple[Notice, ...]]:
    """Name the groups that were found, and any others whose errors are as alike."""
    # A pooled group speaks with one voice, so it has no residuals to confirm it.
    found = ~residuals.apart & (pooled | (np.abs(residuals.sureness) >= _CONFIRMED))
    left_over = (residuals.correlation >= _DEPENDENT) & (residuals.sureness >= _SURE)
    left_over |= np.array([own.suspects for own in groups])
    linked = (found | left_over) & ~np.array([own.declared for own in groups])
    notices: list[tuple[Notice, ...]] = [()] * len(names)
    for domain in np.flatnonzero(linked.any(axis=(1, 2))).tolist():
        for members in components(linked[domain]):
            message = _LEFT_OVER if residuals.apart[members][:, members].any() else _ONE_SOURCE
            named = tuple(names[domain][member] for member in members)
            notices[domain] += (Notice("dependent_classifiers", message, named),)
    return notices


def fit_notices(
    residuals: Leftover, temperature: Floats, moved: Floats
) -> list[tuple[Notice, ...]]:
    """`moved` is what the temperature added to each error rate."""
    misfit = (np.abs(residuals.correlation) >= _MISFIT) & (np.abs(residuals.sureness) >= _SURE)
    softened = (temperature >= _SOFTENED) & (np.abs(moved).mean(axis=1) >= _MOVED)
    poor = softened | (misfit & residuals.apart).any(axis=(1, 2))
    return [(Notice("poor_fit", _POOR_FIT),) if is_poor else () for is_poor in poor.tolist()]
