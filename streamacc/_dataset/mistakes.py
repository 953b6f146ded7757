"""The examples on which a classifier is most probably wrong."""

import logging
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from streamacc._dataset.audit import ShownExample, examples_at, table_rows
from streamacc._dataset.dataset import Dataset
from streamacc._errors import ConfigError
from streamacc._kinds import KINDS
from streamacc._labels.champion import versions_of
from streamacc._methods.posterior import chance_wrong
from streamacc._summaries.cells import BIN_EDGES, Floats, bins_of
from streamacc._summaries.table import Table

log = logging.getLogger(__name__)

# A score in the middle of each confidence bin, which is one logit wide. Bin 0 holds no score.
_BIN_SCORES = expit(np.arange(len(BIN_EDGES) + 2) - (len(BIN_EDGES) + 2) / 2)


class Mistake(NamedTuple):
    domain: str
    example: ShownExample
    output: str
    likely: str  # the likeliest of the other classes
    chance: float


def likeliest_mistakes(
    dataset: Dataset, posteriors: Mapping[str, Floats | None], classifier: str, most: int
) -> Iterator[Mistake]:
    """Up to `most` for each of these domains: the likeliest first, and the later among equals."""
    rows = table_rows(dataset)
    judged = {name: _Judged(dataset, name, p, classifier) for name, p in posteriors.items()}
    ranked = {}
    for domain, patterns in judged.items():
        chance = np.append(patterns.chance, 0)[rows[domain]]
        top = np.argsort(chance, kind="stable")[::-1][:most]
        ranked[domain] = top[chance[top] > 0]
    shown = examples_at(dataset, {domain: np.sort(places) for domain, places in ranked.items()})
    for domain, places in ranked.items():
        example_at = dict(zip(sorted(places.tolist()), shown[domain], strict=True))
        for place in places.tolist():
            yield Mistake(domain, example_at[place], *judged[domain].of(rows[domain][place]))


class _Judged:
    """The classifier's output on each pattern. Of several versions, the most doubtful counts."""

    def __init__(
        self, dataset: Dataset, domain: str, posterior: Floats | None, classifier: str
    ) -> None:
        table = dataset.tables[domain]
        settings = dataset.config.domain(domain)
        self._classes = settings.class_names
        if not self._classes and (posterior is None or not KINDS[settings.kind].right_or_wrong):
            raise ConfigError(
                f"mistakes are listed for classes, or for answers with an estimate; "
                f'"{domain}" has `kind: {settings.kind}`'
            )
        if not self._classes and posterior is not None:
            blocks = range(1, posterior.shape[1])
            self._classes = (*(f"answer {block}" for block in blocks), "none of the answers")
        if posterior is None:
            log.warning("%r has no estimate, so the classifiers' own scores rank it", domain)
            posterior = _mean_scores(table, len(self._classes))
        self._posterior = posterior
        self._labels = table.labels[:, versions_of(classifier, table.classifiers)]
        self._wrong = chance_wrong(self._labels, posterior)
        self.chance: Floats = self._wrong.max(axis=1)

    def of(self, row: int) -> tuple[str, str, float]:
        output = self._labels[row, self._wrong[row].argmax()]
        others = np.where(np.arange(len(self._classes)) == output, -1, self._posterior[row])
        return self._classes[output], self._classes[others.argmax()], float(self.chance[row])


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
