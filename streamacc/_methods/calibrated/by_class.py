"""What labels say of each class, where a correction has too many to give each its own terms.

Each classifier gets a vote for each class that it gives, and each class an offset for the patterns
in which nobody gives it. They have independent normal priors and do not move with time, so they
can be fitted in turn, as in iterative scaling. That brings the precision and the recall of every
class towards what its own labels show.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import Bools, Floats, Ints

_SWEEPS = 4


class ByClass(NamedTuple):
    terms: Floats  # each classifier's votes, and last the offsets: (classifiers + 1) × classes
    spread: float  # of their prior
    labels: float

    @classmethod
    def fit(
        cls, logits: Floats, outputs: Ints, truth: Ints, weight: Floats, spread: float
    ) -> "ByClass":
        terms = np.zeros((outputs.shape[1] + 1, len(logits)))
        true, (before, _) = truth == np.arange(len(logits))[:, None], column_softmax(logits)
        for _ in range(_SWEEPS if len(truth) else 0):
            for own, bears in zip(terms, _bearings(outputs, len(logits)), strict=True):
                chances, _ = column_softmax(logits)
                score = (bears * (true - chances)) @ weight - own / spread**2
                seen = (bears * chances * (1 - chances)) @ weight
                step = (score / (seen + 1 / spread**2)).clip(-1, 1)
                # Their total is the correction's business, and so stays as it was.
                excess = ((bears * (chances - before)) @ weight).sum() + seen @ step
                step -= np.clip(excess / max(seen.sum(), 1), -1, 1)
                own += step
                logits = logits + bears * step[:, None]
        return cls(terms, spread, float(weight.sum()))

    def moves(self, outputs: Ints) -> Floats:
        moves = np.zeros((self.terms.shape[1], len(outputs)))
        for own, bears in zip(self.terms, _bearings(outputs, len(moves)), strict=True):
            moves += bears * own[:, None]
        return moves


def _bearings(outputs: Ints, classes: int) -> Iterator[Bools]:
    """The logits on which each row of terms bears: classes × patterns."""
    unnamed = np.ones((classes, len(outputs)), bool)
    for column in outputs.T:
        yield (given := column == np.arange(classes)[:, None])
        unnamed &= ~given
    yield unnamed
