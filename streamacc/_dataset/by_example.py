"""What a solution says of each example: its combined label, and how likely an output is wrong.

`known` has the true labels that there are, by id. They overrule the solution.
"""

import logging
from collections.abc import Mapping
from heapq import nlargest
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from streamacc._dataset.audit import ShownExample
from streamacc._dataset.dataset import Dataset
from streamacc._errors import ConfigError
from streamacc._kinds import KINDS
from streamacc._labels.comparing.plan import versions_of
from streamacc._methods.contract import Solution
from streamacc._methods.posterior import chance_wrong, likeliest
from streamacc._records.batch import Examples
from streamacc._special import expit
from streamacc._summaries.cells import BIN_EDGES, Bools, Floats, Ints, bins_of
from streamacc._summaries.table import Table

log = logging.getLogger(__name__)

# A score in the middle of each confidence bin, which is one logit wide. Bin 0 holds no score.
_BIN_SCORES = expit(np.arange(len(BIN_EDGES) + 2) - (len(BIN_EDGES) + 2) / 2)


class Combiner:
    """Labels one domain's examples. One that nobody answered gets the commonest class."""

    def __init__(
        self, dataset: Dataset, domain: str, solution: Solution, known: Mapping[str, int]
    ) -> None:
        if not (settings := dataset.config.domain(domain)).class_names:
            raise ConfigError(
                f'combined labels are for classes, and "{domain}" has `kind: {settings.kind}`'
            )
        table = dataset.tables[domain]
        prevalence = table.counts @ solution.posterior / table.examples
        # It comes last, where the row of -1 finds it.
        self._labels, self._confidence = likeliest(np.vstack([solution.posterior, prevalence]))
        self._dataset, self._known = dataset, known
        self._linked = solution.linked if dataset.config.is_linked(domain) else None

    def __call__(self, examples: Examples) -> tuple[Ints, Floats]:
        """Each example's class number, and the chance that it is right."""
        rows = self._dataset.rows(examples)
        labels, confidence = self._labels[rows], self._confidence[rows]
        if self._linked is not None:
            rows = self._dataset.linked_rows(examples)
            labels = np.where(rows < 0, labels, self._linked.labels[rows])
            confidence = np.where(rows < 0, confidence, self._linked.confidence[rows])
        if self._known:
            truth = np.array([self._known.get(key, -1) for key in examples.keys], np.int64)
            labels[truth >= 0], confidence[truth >= 0] = truth[truth >= 0], 1
        return labels, confidence


class Mistake(NamedTuple):
    domain: str
    example: ShownExample
    output: str
    likely: str  # the likeliest of the other classes
    chance: float


class Mistakes:
    """Ranks one classifier's outputs in a domain. Of several versions, the most doubtful counts."""

    def __init__(
        self, dataset: Dataset, domain: str, solution: Solution | None, known: Mapping[str, int]
    ) -> None:
        table, settings = dataset.tables[domain], dataset.config.domain(domain)
        self._dataset, self._table, self._known = dataset, table, known
        self._kind, self._classes = KINDS[settings.kind], settings.class_names
        if solution and self._kind.right_or_wrong:
            self._posterior = solution.posterior
        elif self._classes:
            log.warning("%r has no estimate, so the classifiers' own scores rank it", domain)
            self._posterior = _mean_scores(table, len(self._classes))
        else:
            raise ConfigError(
                f"mistakes are listed for classes, or for answers with an estimate; "
                f'"{domain}" has `kind: {settings.kind}`'
            )
        blocks = range(1, self._posterior.shape[1])
        self._names = self._classes or (*(f"answer {n}" for n in blocks), "none of the answers")
        self.likeliest: list[Mistake] = []  # and the later first among equals

    def add(self, examples: Examples, classifier: str, most: int) -> None:
        if not self._table:
            return
        rows = self._dataset.rows(examples)
        outputs, posterior = self._table.labels[rows], self._posterior[rows]
        if self._known:
            at, right = self._truths(examples, outputs)
            posterior[at] = right
        outputs = outputs[:, versions_of(classifier, self._table.classifiers)]
        wrong = chance_wrong(outputs, posterior) * (rows >= 0)[:, None]
        chance = wrong.max(axis=1)
        top = np.argsort(chance, kind="stable")[::-1][:most]
        top, found = top[chance[top] > 0], []
        for row, example in zip(top, ShownExample.each(examples, top), strict=True):
            output = outputs[row, wrong[row].argmax()]
            posterior[row, output] = -1
            names = self._names[output], self._names[posterior[row].argmax()]
            found.append(Mistake(examples.domain, example, *names, float(chance[row])))
        self.likeliest = nlargest(most, found + self.likeliest, attrgetter("chance"))

    def _truths(self, examples: Examples, outputs: Ints) -> tuple[list[int], Bools]:
        """The rows that have a label, and the numbers that are right: of whoever gave an answer."""
        keys = examples.keys
        at = [row for row, key in enumerate(keys) if key in self._known]
        truth = self._kind.truths(labels := [self._known[keys[row]] for row in at])
        if self._classes:
            return at, np.arange(len(self._names)) == truth[:, None]
        cells = self._kind.accepting(self._dataset.cells(examples)[at], labels)
        wrong = self._kind.wrong(cells, truth)
        right = (np.where(wrong, -1, outputs[at])[..., None] == np.arange(len(self._names))).any(1)
        right[:, -1] = ~right.any(axis=1)
        return at, right


def _mean_scores(table: Table, classes: int) -> Floats:
    """Each pattern's scores by class, averaged over its outputs. A bare label is sure of itself."""
    labels, bins = table.labels, bins_of(table.cells)
    scores = _BIN_SCORES[bins]
    if classes == 2:  # the score is then that of class 1, whichever class was given
        scores = np.where(labels == 1, scores, 1 - scores)
    own = np.where(bins > 0, scores, 1)
    rest = (1 - own) / (classes - 1)
    summed = [
        (np.where(labels == k, own, rest) * (labels >= 0)).sum(axis=1) for k in range(classes)
    ]
    mean: Floats = np.stack(summed, axis=1) / (labels >= 0).sum(axis=1, keepdims=True)
    return mean
