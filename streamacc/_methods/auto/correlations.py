"""How alike two classifiers' outputs are, before any model is fitted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamacc._summaries.cells import Floats, Ints

_LEAST_OVERLAP = 30  # fewer shared examples say nothing about a pair


@dataclass(frozen=True, eq=False)
class Correlations:
    """Matrices over pairs of classifiers, each taken on the examples that both answered."""

    overlap: Floats
    agreement: Floats
    correlation: Floats  # Pearson's, pooled over the symbols; 0 where it cannot be measured
    spread: Floats  # the product of the two standard deviations: 0.5 if two classes are even

    @classmethod
    def of(cls, symbols: Ints, counts: Floats) -> "Correlations":
        """Compare columns of symbols, where -1 is nothing."""
        present = (symbols >= 0).astype(np.float64)
        overlap = (present.T * counts) @ present
        examples = np.maximum(overlap, 1)
        agreement, by_chance, variance = np.zeros((3, *overlap.shape))
        for symbol in range(int(symbols.max()) + 1):
            gave = (symbols == symbol).astype(np.float64)
            weighted = gave.T * counts
            share = weighted @ present / examples
            agreement += weighted @ gave / examples
            by_chance += share * share.T
            variance += share * (1 - share)
        spread = np.sqrt(variance * variance.T)
        measured = (spread > 0) & (overlap >= _LEAST_OVERLAP)
        correlation = np.divide(
            agreement - by_chance, spread, out=np.zeros_like(spread), where=measured
        )
        return cls(overlap, agreement, correlation.clip(-1, 1), spread)  # rounding can overshoot

    @cached_property
    def examples(self) -> Floats:
        """What each overlap is worth in even classes: a rare output's correlation rests on few."""
        strength = np.abs(self.correlation)
        rarity = (0.5 / np.maximum(self.spread, 1e-12) - 1).clip(0)
        worth: Floats = self.overlap / (1 + 4 * strength * (1 - strength).clip(0) * rarity)
        return worth
