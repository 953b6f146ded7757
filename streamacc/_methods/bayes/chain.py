"""The Gibbs sampler of `ee`, `cee` and `hcee`, and the check that it has run long enough.

A sweep draws how many of each pattern's examples belong to each class, then which rates are
shared, then the rates and the prevalences. Its cost follows the patterns, not the examples.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from streamacc._methods.bayes.flips import PRIOR_RIGHT, PRIOR_WRONG, Flips, rate_variance
from streamacc._methods.bayes.start import ChainStart
from streamacc._summaries.cells import Bools, Floats, Ints

SEGMENTS = 4
_SWEEPS_PER_REGROUPING = 5  # regrouping goes one member at a time, and so costs several sweeps
_LARGEST_R_HAT = 1.1
_NEGLIGIBLE_SPREAD = 2e-4  # a chain that wanders less than this has settled, for any purpose


class Sharing(Protocol):
    """A prior on which rates are equal, and its present draw."""

    @property
    def clusters(self) -> Ints:
        """Each rate's cluster, as the method understands the word."""

    @property
    def ties(self) -> Ints:
        """A number for each rate: those with the same number are one and the same."""

    def regroup(self, wrong: Floats, right: Floats, rng: np.random.Generator) -> None:
        """Draw the clusters again given the labels, with the rates integrated out."""


@dataclass(frozen=True, eq=False)
class Summary:
    """Posterior means and spreads over a stretch of sweeps."""

    error: Floats
    stderr: Floats
    posterior: Floats
    settled: Bools  # for each rate


class Chain:
    def __init__(self, flips: Flips, start: ChainStart, sharing: Sharing, seed: int) -> None:
        self.error = start.error
        self.prevalence = start.prevalence
        self.sharing = sharing
        self.sweeps = 0
        self._flips = flips
        # A continued chain must not replay the random numbers that brought it here.
        self._rng = np.random.default_rng([seed, start.sweeps])

    def run(self, sweeps: int) -> Summary:
        """Take so many sweeps, a multiple of SEGMENTS, and summarise them.

        The error is the share of the outputs that were wrong, averaged over the labels. Its
        variance is that of the labels, plus that of a share of so many outputs.

        A rate has settled if split R̂ is small: the segments' means differ little beside the
        variance within one. That is the median segment's, or a chain that was still on its way
        in the first segment would excuse itself.
        """
        flips = self._flips
        shares = np.empty((sweeps, len(self.error)))
        posterior = np.zeros((flips.classes, len(flips.counts)))
        for sweep in range(sweeps):
            chances, wrong = self._sweep()
            posterior += chances
            shares[sweep] = wrong / flips.answered
        posterior /= posterior.sum(axis=0)
        wrong = flips.wrong(posterior * flips.counts)
        binomial = rate_variance(wrong, flips.answered)
        segments = shares.reshape(SEGMENTS, sweeps // SEGMENTS, -1)
        within = np.median(segments.var(axis=1), axis=0) + binomial
        between = segments.mean(axis=1).var(axis=0, ddof=1)
        return Summary(
            error=wrong / flips.answered,
            stderr=np.sqrt(shares.var(axis=0) + binomial),
            posterior=posterior,
            settled=between <= (_LARGEST_R_HAT**2 - 1) * within + _NEGLIGIBLE_SPREAD**2,
        )

    def _sweep(self) -> tuple[Floats, Floats]:
        """P(class | pattern), and each rate's wrong outputs under labels drawn from it."""
        flips, rng = self._flips, self._rng
        chances = flips.posterior(self.error, self.prevalence)
        examples = rng.multinomial(flips.counts, chances.T).T
        wrong = flips.wrong(examples)
        right = flips.answered - wrong
        if self.sweeps % _SWEEPS_PER_REGROUPING == 0:
            self.sharing.regroup(wrong, right, rng)
        ties = self.sharing.ties
        self.error = rng.beta(
            PRIOR_WRONG + np.bincount(ties, wrong), PRIOR_RIGHT + np.bincount(ties, right)
        )[ties]
        self.prevalence = rng.standard_gamma(flips.class_totals(examples))  # Dirichlet, unscaled
        self.sweeps += 1
        return chances, wrong


def choose(log_weights: Floats, rng: np.random.Generator) -> int:
    """An index drawn in proportion to the weights, by the Gumbel trick."""
    return int((log_weights + rng.gumbel(size=len(log_weights))).argmax())
