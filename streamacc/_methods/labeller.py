"""Combines an example's outputs into one label, from a solution that may never have seen them.

A pattern that was in the window gets the method's own posterior. Any other gets naive Bayes,
fitted to those posteriors, so that every method labels every example in the same way.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from streamacc._methods.posterior import implied_error, votes
from streamacc._summaries.cells import NO_OUTPUT, Cells, Floats, labels_of, without_bins
from streamacc._summaries.table import Table, aligned

_FLOOR = 1e-4  # no classifier and no class is taken to be certain


@dataclass(frozen=True, eq=False)
class Labeller:
    table: Table
    known: Floats  # the posterior of each of the table's patterns
    prevalence: Floats
    error: Floats

    @classmethod
    def fit(cls, table: Table, posterior: Floats, most_patterns: int | None = None) -> "Labeller":
        """Keep the commonest `most_patterns` exactly."""
        prevalence = table.counts @ posterior / table.examples
        chance = 1 - 1 / posterior.shape[1]
        error = np.where(table.answered > 0, implied_error(table, posterior), chance)
        kept = np.sort(np.argsort(-table.counts, kind="stable")[:most_patterns])
        common = Table(table.classifiers, table.cells[kept], table.counts[kept])
        return cls(common, posterior[kept], prevalence, error)

    @classmethod
    def pooled(cls, table: Table, posterior: Floats, coarser: Cells) -> "Labeller":
        """For the table's rows written more coarsely: each gets the mean of those behind it."""
        merged = Table.of(table.classifiers, coarser, table.counts)
        mass = np.zeros((len(merged), posterior.shape[1]))
        np.add.at(mass, merged.rows_of(coarser), posterior * table.counts[:, None])
        return cls.fit(merged, mass / merged.counts[:, None])

    def posterior(self, classifiers: Sequence[str], cells: Cells) -> Floats:
        """P(class | outputs) for each row of cells."""
        cells = aligned(classifiers, cells, self.table.classifiers, NO_OUTPUT)
        rows = self.table.rows_of(cells)
        if (rows < 0).any():  # the window may have dropped its bins
            rows = np.where(rows < 0, self.table.rows_of(without_bins(cells)), rows)
        posterior = np.empty((len(cells), len(self.prevalence)))
        posterior[rows >= 0] = self.known[rows[rows >= 0]]
        posterior[rows < 0] = self._naive_bayes(cells[rows < 0])
        return posterior

    def _naive_bayes(self, cells: Cells) -> Floats:
        classes = len(self.prevalence)
        error = np.clip(self.error, _FLOOR, 1 - _FLOOR)
        weight = np.log((1 - error) * (classes - 1) / error)
        support = votes(labels_of(cells), classes, weight)
        posterior: Floats = softmax(support + np.log(self.prevalence + _FLOOR), axis=1)
        return posterior
