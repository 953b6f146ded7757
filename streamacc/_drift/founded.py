"""A window whose figures rest on a reference or on labels, and each classifier's outcomes in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamacc._config.domain import last_version
from streamacc._drift.measures import Measures
from streamacc._drift.outcomes import Outcomes
from streamacc._drift.standing import Labelled
from streamacc._drift.versions import Versions
from streamacc._methods.contract import Solution
from streamacc._methods.evidence import TrueLabels
from streamacc._methods.segments import Split
from streamacc._summaries.cells import Floats, Ints, coarse
from streamacc._summaries.reference import Reference
from streamacc._summaries.segments import SegmentKey, by_field, owners
from streamacc._summaries.table import Table

Place = SegmentKey | None  # None is the whole domain

_TRACE = 1e-9


@dataclass(frozen=True, eq=False)
class Founded:
    """A window as `calibrated` solved it, and the labels that can be compared over time."""

    table: Table
    segments: Mapping[SegmentKey, Table]
    solution: Solution
    comparable: Callable[[], TrueLabels | None]

    @cached_property
    def versions(self) -> Versions:
        return Versions.of(self.table)

    def labelled(
        self, place: Place, classifier: str, measures: Measures, start: float
    ) -> Labelled | None:
        """Its examples since `start` that have a label."""
        if not self._labels:
            return None
        labels = self._labels[self._label_rows[place]]
        truth, outcome = measures.places(labels, labels.classifiers.index(classifier))
        kept, doubt = (outcome >= 0) & (labels.time > start), np.hypot(*labels.doubt.T)
        columns = truth, outcome, labels.time, labels.weight, labels.chance, doubt
        return Labelled._make(each[kept] for each in columns) if kept.any() else None

    def by_reference(self, place: Place, classifier: str) -> Outcomes:
        """With the classes that all the outputs suggest, and no fresh label."""
        return Outcomes.of_outputs(*self._unlabelled[place], classifier)

    def by_own_outputs(
        self, place: Place, classifier: str, reference: Reference, mix: Floats
    ) -> Outcomes:
        """With the classes that its own outputs suggest, if the classes are as common as `mix`."""
        table, truths = self._unlabelled[place]
        if name := last_version(classifier, reference.table.classifiers):
            cells, known = _cells_of(table, classifier), _cells_of(reference.table, name)
            seen = np.zeros((max(cells.max(), known.max()) + 1, reference.classes))
            np.add.at(seen, known, reference.truths)
            # An output that the reference never had is left to the other classifiers.
            odds = seen[cells] * mix / reference.class_counts.clip(_TRACE) + _TRACE * truths
            truths = odds * (table.counts / odds.sum(axis=1).clip(_TRACE**2))[:, None]
        return Outcomes.of_outputs(table, truths, classifier)

    @cached_property
    def _labels(self) -> TrueLabels | None:
        labels = self.comparable()
        return labels.select(self.table.classifiers) if labels else None

    @cached_property
    def _label_rows(self) -> dict[Place, Ints]:
        assert self._labels
        rows: dict[Place, Ints] = {None: np.arange(len(self._labels))}
        for keys in by_field(self.segments).values():
            owner = owners(keys, self._labels.segments, len(self._labels))
            rows |= {key: np.flatnonzero(owner == at) for at, key in enumerate(keys)}
        return rows

    @cached_property
    def _unlabelled(self) -> dict[Place, tuple[Table, Floats]]:
        """The patterns, and their examples of each class as no fresh label has told them."""
        posterior = self.solution.without_labels
        each: dict[Place, tuple[Table, Floats]] = {None: (self.table, posterior)}
        for split in Split.each(self.table, self.segments):
            each |= {key: (table, own) for key, table, own in split.parts(split.means(posterior))}
        return {key: (table, own * table.counts[:, None]) for key, (table, own) in each.items()}


def in_reference(reference: Reference | None, place: Place, classifier: str) -> Outcomes | None:
    """Of the classifier, or else of the last version of it there."""
    if not reference:
        return None
    if place:
        if not (rows := reference.labelled.segments.get(place)):
            return None
        reference = Reference(rows, reference.classes)
    if (name := last_version(classifier, reference.table.classifiers)) is None:
        return None
    return Outcomes.of_outputs(reference.table, reference.truths, name)


def _cells_of(table: Table, classifier: str) -> Ints:
    return coarse(table.cells[:, table.classifiers.index(classifier)]).astype(np.int64)
