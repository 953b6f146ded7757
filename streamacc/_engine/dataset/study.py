"""From counts to estimates, and from the leading method's solution to a label for each example."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

import numpy as np

from streamacc._config.config import Config
from streamacc._config.sections import Limits
from streamacc._engine.dataset.dataset import Dataset
from streamacc._engine.estimating.assess import Assessment, Subject, assess
from streamacc._errors import ConfigError
from streamacc._estimators.contract import Solution
from streamacc._estimators.posterior import likeliest
from streamacc._examples.batch import Examples
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.table import Table

_MOST_CLASSIFIERS = 2000


def with_file_defaults(config: Config) -> Config:
    """The daemon's default is several methods side by side; one answer is enough here.

    And its default limit on classifiers is a guard against bad names, where a file may be a crowd.
    """
    limits = config.limits
    if limits.classifiers == Limits().classifiers:
        limits = replace(limits, classifiers=_MOST_CLASSIFIERS)
    return replace(config, most_default_methods=1, limits=limits)


def in_one_family(config: Config) -> Config:
    return config.overridden({"family": "all"})


def assess_families(
    subjects: Iterable[Subject],
    linked: Mapping[str, Table],
    config: Config,
    time: datetime,
    timer: Callable[[], float],
) -> Iterator[tuple[str, list[Assessment]]]:
    families: dict[str, list[Subject]] = {}
    for subject in subjects:
        families.setdefault(config.family(subject.domain), []).append(subject)
    for family, members in families.items():
        yield from assess(members, config, time, timer, linked.get(family)).items()


class Combiner:
    """Labels one domain's examples. One that nobody answered gets the commonest class."""

    def __init__(self, dataset: Dataset, domain: str, solution: Solution) -> None:
        if (kind := dataset.config.domain(domain).kind) != "classes":
            raise ConfigError(f'combined labels are for classes, and "{domain}" has `kind: {kind}`')
        table = dataset.tables[domain]
        prevalence = table.counts @ solution.posterior / table.examples
        # It comes last, where the row of -1 finds it.
        self._labels, self._confidence = likeliest(np.vstack([solution.posterior, prevalence]))
        self._dataset = dataset
        self._linked = solution.linked if dataset.config.is_linked(domain) else None

    def __call__(self, examples: Examples) -> tuple[Ints, Floats]:
        """Each example's class number, and the chance that it is right."""
        rows = self._dataset.rows(examples)
        labels, confidence = self._labels[rows], self._confidence[rows]
        if self._linked is not None:
            rows = self._dataset.linked_rows(examples)
            labels = np.where(rows < 0, labels, self._linked.labels[rows])
            confidence = np.where(rows < 0, confidence, self._linked.confidence[rows])
        return labels, confidence
