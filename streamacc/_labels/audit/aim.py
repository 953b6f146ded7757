"""How much the label of an example would tell of the metric that its domain is judged by.

An estimate varies least when each example's chance of a label follows the spread of its influence,
over the classes that it may be (Neyman's allocation).
"""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._methods.confusion import confusion
from streamacc._methods.contract import Solution
from streamacc._methods.influence import Slopes, ranking_influence
from streamacc._methods.posterior import Labeller, vote_shares
from streamacc._metrics import Metric, Ranking, error
from streamacc._special import expit, logit
from streamacc._summaries.cells import (
    NO_OUTPUT,
    Cells,
    Floats,
    coarse,
    labels_of,
    sums_by,
    without_bins,
)
from streamacc._summaries.scores import CELL_OF_STEP, LOWEST_SCORE, steps_of
from streamacc._summaries.table import Table, aligned

_HEDGE = 0.02  # the share of each class whose outputs are taken to give no sign of it
_STEEPEST = 4.0  # in logits: how far a score may move an example from the others of its pattern
_RANKS = 100  # groups of scores that are taken as one
_EDGE = 1e-9


class Aim:
    """What a window, and its solution if it has one, say of where labels are worth most."""

    def __init__(self, table: Table, solution: Solution | None, settings: DomainSettings) -> None:
        by_label = solution is None or table.unbinned
        cell = without_bins(CELL_OF_STEP) if by_label else CELL_OF_STEP
        posterior = solution.posterior if solution else _by_votes(table, len(settings.class_names))
        self._names, self._labeller = table.classifiers, Labeller.fit(table, posterior)
        metric, truths = settings.judged_by, self._hedged(posterior) * table.counts[:, None]
        self._slopes = None
        if metric.reads is not Ranking:
            self._slopes = Slopes(metric, confusion(table.labels, truths, settings.scale))

        # Patterns put all the scores under 0.02 in one bin, so the finer steps must part them.
        self._lifts: dict[int, Floats] = {}  # in logits, by scoring classifier and then by step
        self._ranked: dict[int, Floats] = {}  # the influence on a metric of ranking, likewise
        for name, outputs in table.score_counts().items():
            column = self._names.index(name)
            usual = _shares_by_cell(cell, outputs * LOWEST_SCORE, outputs)[cell]
            lifts = (_logit(LOWEST_SCORE) - _logit(usual)).clip(-_STEEPEST, _STEEPEST)
            self._lifts[column] = lifts
            if metric.reads is Ranking:
                own = (without_bins(table.cells) if by_label else table.cells)[:, column]
                positive = _shares_by_cell(own, truths[:, 1], truths.sum(axis=1))
                chances = expit(_logit(positive[cell]) + lifts)
                self._ranked[column] = _influence_by_step(metric, outputs, chances)

    @classmethod
    def of(cls, table: Table, solution: Solution | None, settings: DomainSettings) -> Self | None:
        """None if the domain is judged by its errors, which an audit serves as it is."""
        aimed = settings.class_names and settings.judged_by.of is not error and table.examples
        return cls(table, solution, settings) if aimed else None

    def uncertainty(self, classifiers: Sequence[str], cells: Cells) -> Floats:
        """The spread of each example's influence on all the classifiers. `cells` are as decoded."""
        cells = aligned(classifiers, cells, self._names, NO_OUTPUT)
        posterior, variance = self._hedged(self._posterior(cells)), np.zeros(len(cells))
        for influence in self._influences(cells):
            mean = (posterior * influence).sum(axis=1, keepdims=True)
            variance += (posterior * (influence - mean) ** 2).sum(axis=1)
        return np.sqrt(variance)

    def _posterior(self, cells: Cells) -> Floats:
        posterior = self._labeller.posterior(self._names, coarse(cells))
        if not self._lifts:
            return posterior
        steps = steps_of(cells)
        lifts = [lift[steps[:, j]] * (steps[:, j] > 0) for j, lift in self._lifts.items()]
        positive = expit(_logit(posterior[:, 1]) + np.mean(lifts, axis=0))
        return np.column_stack([1 - positive, positive])

    def _hedged(self, posterior: Floats) -> Floats:
        """A posterior that is certain would leave a metric at its bound, where it has no slope."""
        return posterior + _HEDGE * (self._labeller.prevalence - posterior)

    def _influences(self, cells: Cells) -> Iterator[Floats]:
        """On each classifier's figure: examples × classes."""
        if self._slopes:
            for column, said in enumerate(labels_of(cells).T):
                yield self._slopes.influence(column, said)
        for column, by_step in self._ranked.items():
            yield by_step[steps_of(cells[:, column])]


def _by_votes(table: Table, classes: int) -> Floats:
    """Nothing says yet that scores are chances, so an output is taken to be half right."""
    votes = vote_shares(table.labels, classes)
    usual = (table.counts @ votes + 1) / (table.examples + classes)
    posterior: Floats = (votes + usual) / 2
    return posterior


def _influence_by_step(metric: Metric, outputs: Floats, chances: Floats) -> Floats:
    """Steps × classes."""
    held = np.cumsum(outputs[::-1] > 0)[::-1]
    rank = (held - 1).clip(0) * _RANKS // max(_RANKS, held[0])
    sizes, positives = (sums_by(rank, outputs * share, rank[0] + 1) for share in (1, chances))
    influence: Floats = ranking_influence(metric, sizes, positives)[rank]
    influence[0] = 0  # no score
    return influence


def _shares_by_cell(cells: Cells, parts: Floats, wholes: Floats) -> Floats:
    part, whole = (np.bincount(cells, each, CELL_OF_STEP.max() + 1) for each in (parts, wholes))
    shares: Floats = part / whole.clip(_EDGE)
    return shares


def _logit(chances: Floats) -> Floats:
    logits: Floats = logit(chances.clip(_EDGE, 1 - _EDGE))
    return logits
