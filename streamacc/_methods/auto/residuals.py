"""The dependence that a fit leaves unexplained, and how much less sure that should make us."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamacc._methods.auto.groups import Grouping, sources_of
from streamacc._methods.auto.model import TINY
from streamacc._methods.likeness import components
from streamacc._results import Notice
from streamacc._summaries.cells import Bools, Floats, Ints

_BY_CHANCE = 2.0  # standard errors of dependence are put down to chance
_WIDESPREAD = 0.04  # the median correlation of errors at which all of _UNSEEN applies
_UNSEEN = 3.0  # the fit mistakes most of a shared error for the truth; see docs/auto.md
_FEW = 5  # examples that a pair shares
_COINCIDENCES = 2.0  # added to a count's variance, since a few rare events prove nothing


@dataclass(frozen=True, eq=False)
class Leftover:
    """How pairs of classifiers are right and wrong together, given the fitted class."""

    correlation: Floats
    noise: Floats  # its standard error
    sureness: Floats  # how many standard errors it is from 0, with rare events discounted
    apart: Bools  # pairs that the model takes to be independent
    overlap: Floats
    weights: Floats  # each pair's part in the variance of the log-likelihood

    @classmethod
    def of(cls, symbols: Ints, counts: Floats, posterior: Floats, sources: Ints) -> "Leftover":
        present = (symbols >= 0).astype(np.float64)
        overlap = (present.T * counts) @ present
        answered = np.maximum(overlap.diagonal(), 1)
        together, by_chance = np.zeros((2, *overlap.shape))
        explained = np.zeros(len(overlap))
        for label, mass in enumerate(posterior * counts):
            right = (symbols == label).astype(np.float64)
            heard = mass @ present + TINY
            recall = mass @ right / heard
            surprise = right - recall * present
            together += (surprise.T * mass) @ surprise
            variance = recall * (1 - recall)
            by_chance += np.outer(variance, variance) * (mass.sum() / counts.sum())
            explained += heard * (recall - counts @ right / answered)
        deviation = np.sqrt(together.diagonal() / answered + TINY)
        total = np.sqrt(np.abs(explained) / answered + deviation**2)
        # A source has a say by its correlation with the class, which its members divide.
        say = explained / answered / total / np.bincount(sources)[sources]
        return cls(
            correlation=together / np.maximum(overlap, 1) / np.outer(deviation, deviation),
            sureness=together / np.sqrt(by_chance * overlap + _COINCIDENCES),
            apart=sources[:, None] != sources,
            overlap=overlap,
            weights=np.outer(say, say) * overlap,
            noise=np.sqrt(by_chance / np.maximum(overlap, 1)) / np.outer(deviation, deviation),
        )

    def temperatures(self) -> tuple[float, float]:
        """The log-likelihood's divisor; and the same were dependence a standard error higher.

        The first factor is the design effect: the variance of the sum over the sources, over what
        it would be were they independent. The second comes in when most pairs are dependent,
        which is the mark of examples that are hard for everyone.
        """
        signed = self.weights[self.apart]
        weights = np.abs(signed)
        if weights.sum() < TINY:
            return 1.0, 1.0
        shares = weights / weights.sum()
        correlations = self.correlation[self.apart] * np.sign(signed)
        stderr = np.sqrt(2 * np.square(shares * self.noise[self.apart]).sum())
        order = np.argsort(correlations)
        median = correlations[order[np.searchsorted(shares[order].cumsum(), 0.5)]]
        if shares @ (self.overlap[self.apart] < _FEW) > 0.5:
            # Most pairs that seldom meet are both right each time, which looks like dependence.
            median = min(median, shares @ correlations)
        partners = weights.sum() / max((self.weights * self.correlation)[~self.apart].sum(), TINY)
        margins = stderr * np.array([_BY_CHANCE, _BY_CHANCE - 1])
        design_effect = 1 + partners * np.maximum(shares @ correlations - margins, 0)
        unseen = 1 + (_UNSEEN - 1) * ((median - margins) / _WIDESPREAD).clip(0, 1)
        likely, higher = design_effect * unseen
        return float(likely), float(higher)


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


def dependence_notices(residuals: Leftover, grouping: Grouping, pooled: bool) -> Iterator[Notice]:
    """Name the groups that were found, and any others whose errors are as alike."""
    # A pooled group speaks with one voice, so it has no residuals to confirm it.
    found = ~residuals.apart & (pooled | (np.abs(residuals.sureness) >= _CONFIRMED))
    left_over = (residuals.correlation >= _DEPENDENT) & (residuals.sureness >= _SURE)
    names = grouping.names
    suspected, known = (sources_of(g, len(names)) for g in (grouping.suspects, grouping.declared))
    left_over |= suspected[:, None] == suspected
    for members in components((found | left_over) & (known[:, None] != known)):
        message = _LEFT_OVER if residuals.apart[members][:, members].any() else _ONE_SOURCE
        yield Notice("dependent_classifiers", message, tuple(names[i] for i in members))


def fit_notices(residuals: Leftover, temperature: float, moved: Floats) -> Iterator[Notice]:
    """`moved` is what the temperature added to each error rate."""
    misfit = (np.abs(residuals.correlation) >= _MISFIT) & (np.abs(residuals.sureness) >= _SURE)
    softened = temperature >= _SOFTENED and np.abs(moved).mean() >= _MOVED
    if softened or (misfit & residuals.apart).any():
        yield Notice("poor_fit", _POOR_FIT)
