"""From the leading method's solution to a label for each example."""

from collections.abc import Mapping

import numpy as np

from streamacc._dataset.dataset import Dataset
from streamacc._errors import ConfigError
from streamacc._methods.contract import Solution
from streamacc._methods.posterior import likeliest
from streamacc._records.batch import Examples
from streamacc._summaries.cells import Floats, Ints


class Combiner:
    """Labels one domain's examples. One that nobody answered gets the commonest class."""

    def __init__(
        self, dataset: Dataset, domain: str, solution: Solution, known: Mapping[str, int]
    ) -> None:
        """`known` has the true labels that there are, by id."""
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
            labels, confidence = (
                np.where(truth < 0, labels, truth),
                np.where(truth < 0, confidence, 1),
            )
        return labels, confidence
