"""A window's true labels as they are, over ever longer spans back from the newest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamacc._estimating.assess import Assessment
from streamacc._estimating.objectives.readings import Reading
from streamacc._methods.evidence import REVIEWED, TrueLabels
from streamacc._methods.limits import Sample
from streamacc._metrics import Ranking, Scale, precision
from streamacc._summaries.cells import Floats, Ints, labels_of
from streamacc._summaries.scores import BIN_OF_STEP
from streamacc._summaries.segments import by_field, owners

_SHORTEST, _LONGER = 0.4, 2.5  # the first span, in windows, and each next one to the last
_STRATA = REVIEWED + 1


@dataclass(frozen=True, eq=False)
class NewestLabels:
    """A solve has rows that each stand for many silences, which cannot be cut by time.

    So a stream also gives its labels `unmerged`, and weighted as one sample.
    """

    found: Assessment
    classes: tuple[str, ...]
    scale: Scale
    unmerged: Callable[[], TrueLabels | None] | None = None

    @property
    def by_stratum(self) -> bool:
        """Whether weights hold only within each stratum, whose sizes are then the window's."""
        return self._one_sample is None and self.found.evidence.flaggers is not None

    def samples(self, reading: Reading, after: float) -> Iterator[tuple[Sample, Floats]]:
        """Of examples `after` that time, each with the doubt in its rows' chances of a report."""
        if not (labels := self._labels):
            return
        kept = (labels.time > after) & (labels.truth < len(self.classes))
        kept &= reading.said(labels.classifiers, self._outputs) >= 0
        if key := reading.segment:
            keys, owner = list(by_field(self.found.segments)[key.field]), self._owners[key.field]
            kept &= owner == keys.index(key)
        labels, stratum, sizes = labels[kept], self._strata[kept], self._sizes(reading)
        if not labels or (sizes > 0)[np.bincount(stratum, minlength=_STRATA) == 0].any():
            return
        # Flagged examples are often labelled sooner, so each stratum has ages of its own.
        newest = np.full(_STRATA, -np.inf)
        np.maximum.at(newest, stratum, labels.time)
        ages, taken = (newest[stratum] - labels.time) / self.found.evidence.duration, 0
        span = _SHORTEST if labels.count.max() == 1 else np.inf
        while taken < len(labels):
            if (rows := ages <= span).sum() > taken:
                recent, own, taken = labels[rows], stratum[rows], rows.sum()
                held = np.bincount(own, recent.weight * recent.count)
                weight = recent.weight * sizes[own] / held[own]
                yield self._sample(reading, recent, weight), recent.doubt
            span *= _LONGER

    @cached_property
    def _one_sample(self) -> TrueLabels | None:
        labels = self.found.evidence.labels
        return self.unmerged() if self.unmerged and labels and labels.has_silences else None

    @cached_property
    def _labels(self) -> TrueLabels | None:
        labels = self._one_sample or self.found.evidence.labels
        return labels.select(self.found.table.classifiers) if labels else None

    @cached_property
    def _outputs(self) -> Ints:
        assert self._labels
        return labels_of(self._labels.cells)

    @cached_property
    def _strata(self) -> Ints:
        return self._strata_of(self.found.table.classifiers, self._outputs)

    @cached_property
    def _owners(self) -> dict[str, Ints]:
        assert self._labels
        tags, fields = self._labels.segments, by_field(self.found.segments)
        return {name: owners(keys, tags, len(self._labels)) for name, keys in fields.items()}

    def _strata_of(self, classifiers: tuple[str, ...], outputs: Ints) -> Ints:
        return self.found.evidence.strata(classifiers, outputs) * self.by_stratum

    def _sizes(self, reading: Reading) -> Floats:
        """The window's examples of each stratum. One that cannot bear on the figure has none."""
        table = self.found.segments[reading.segment] if reading.segment else self.found.table
        said = reading.said(table.classifiers, table.labels)
        strata = self._strata_of(table.classifiers, table.labels)
        sizes = np.bincount(strata, table.counts * (said >= 0), _STRATA).astype(np.float64)
        if reading.figure.metric.of is precision and self.by_stratum:
            given = said == reading.class_number(self.classes)
            sizes *= np.bincount(strata, given, _STRATA) > 0
        return sizes

    def _sample(self, reading: Reading, labels: TrueLabels, weight: Floats) -> Sample:
        metric, outputs = reading.figure.metric, labels_of(labels.cells)
        said = reading.said(labels.classifiers, outputs)
        truths, least = np.eye(len(self.classes))[labels.truth], 1.0
        if (labels.chance < 1).any():  # a report also stands for the positives that have had none
            alike = self.found.evidence.strata(labels.classifiers, outputs)
            examples = labels.weight * labels.count
            heard = np.bincount(alike, examples * labels.chance)
            chance = heard[alike] / np.bincount(alike, examples)[alike]
            positive, least = labels.truth / chance, chance.min()
            truths = np.column_stack([1 - positive, positive])
        if metric.reads is Ranking:
            steps = labels.steps[:, labels.classifiers.index(reading.figure.classifier)]
            _, said = np.unique(-BIN_OF_STEP[steps], return_inverse=True)
            weight = weight * (steps > 0)
        sample = Sample(metric, said, truths, labels.count, weight, self.scale, least)
        return sample.of_class(reading.class_number(self.classes))
