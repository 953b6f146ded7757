"""Pairs each limit of a domain's objectives with the figures that it is for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamacc._config.domain import DomainSettings, unversioned
from streamacc._config.spelling import spelling
from streamacc._estimating.figures import Figure, Records, of_domain, of_each, of_segments
from streamacc._metrics import METRIC_NAMED, Metric
from streamacc._results import Bound, Breach, SegmentName
from streamacc._summaries.cells import Ints
from streamacc._summaries.segments import SegmentKey


class Reading(NamedTuple):
    figure: Figure
    bound: Bound
    limit: float

    @property
    def missed(self) -> bool:
        value = self.figure.value
        return value < self.limit if self.bound == "min" else value > self.limit

    @property
    def segment(self) -> SegmentKey | None:
        segment = self.figure.segment
        return SegmentKey(segment.field, segment.value, segment.pooled) if segment else None

    def class_number(self, classes: tuple[str, ...]) -> int | None:
        return None if self.figure.class_name is None else classes.index(self.figure.class_name)

    def said(self, classifiers: tuple[str, ...], outputs: Ints) -> Ints:
        """Its classifier's column. A figure of no classifier is of every row alike."""
        if self.figure.classifier is None:
            return np.zeros(len(outputs), np.int64)
        return outputs[:, classifiers.index(self.figure.classifier)].astype(np.int64)

    def breach(self) -> Breach:
        figure = self.figure
        return Breach(
            metric=figure.metric.name,
            classifier=figure.classifier,
            class_name=figure.class_name,
            segment=SegmentName(*self.segment) if self.segment else None,
            value=figure.value,
            interval=figure.interval,
            bound=self.bound,
            limit=self.limit,
            basis="labels" if figure.basis in ("audit", "truth") else figure.basis,
            labels=figure.labels,
            label_age=figure.label_age,
        )


def readings(records: Records, settings: DomainSettings) -> list[Reading]:
    """The domain's, and then its segments'."""
    wanted = {METRIC_NAMED[name] for name, objective in settings.objectives.items() if objective}
    return [
        Reading(figure, bound, limit)
        for figure in _figures(records, wanted)
        if (objective := settings.objectives.get(figure.metric.name))
        and covers(settings, figure.metric.name, figure.classifier, figure.class_name)
        for bound, limit in objective.limits.items()
    ]


def _figures(records: Records, wanted: set[Metric]) -> Iterator[Figure]:
    positive = records[0].positive
    records = [replace(record, positive=None) for record in records]  # to be given both classes
    yield from of_domain(records)
    for figures in of_each(records, every_class=True, wanted=wanted).values():
        for figure in figures:
            audited = figure.metric.by_class and figure.basis == "audit"
            yield replace(figure, class_name=positive) if audited else figure
    for _, whole, classifiers in of_segments(records, every_class=True, wanted=wanted):
        yield from whole
        for figures in classifiers.values():
            yield from figures


def covers(settings: DomainSettings, metric: str, classifier: str | None, name: str | None) -> bool:
    """Whether an objective is for that metric, of that classifier and the class of that `name`."""
    if not (objective := settings.objectives.get(metric)):
        return False
    named = objective.classifiers
    if classifier and named and classifier not in named and unversioned(classifier) not in named:
        return False
    if name is None or not objective.classes:
        return name is None or settings.known_positive in (None, name)
    numbers = [settings.class_numbers.get(spelling(each)) for each in objective.classes]
    return settings.class_numbers.get(spelling(name), -1) in numbers
