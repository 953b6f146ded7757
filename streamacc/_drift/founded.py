"""A window whose figures rest on a reference or on labels, and each classifier's outcomes in it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeVar

import numpy as np

from streamacc._config.domain import last_version
from streamacc._drift.measures import Measures
from streamacc._drift.outcomes import Outcomes
from streamacc._drift.upkeep import Labelled
from streamacc._drift.versions import Versions
from streamacc._methods.confusion import Measured
from streamacc._methods.contract import Solution
from streamacc._methods.evidence import TrueLabels
from streamacc._methods.segments import Split
from streamacc._summaries.cells import Floats, Ints, coarse, labels_of, sums_by
from streamacc._summaries.reference import Reference
from streamacc._summaries.segments import SegmentKey, by_field, owners
from streamacc._summaries.table import Table

Place = SegmentKey | None  # None is the whole domain

T = TypeVar("T")

_TRACE = 1e-9


@dataclass(eq=False)
class Founded:
    """A window as `calibrated` solved it, and the labels that can be compared over time."""

    table: Table
    segments: Mapping[SegmentKey, Table]
    solution: Solution
    comparable: Callable[[], TrueLabels | None] | None

    @cached_property
    def versions(self) -> Versions:
        return Versions.of(self.table)

    def figures(self, measures: Measures) -> tuple[list[tuple[Place, str]], Floats, Floats]:
        """The places and classifiers that have them, with their figures and mixes of classes."""
        names, slices = self.table.classifiers, list[Measured]()
        whose, rows, mixes = [], [], []
        columns = {name: column for column, name in enumerate(names) if measures.judges(name)}
        for place, solution in (None, self.solution), *self.solution.segments.items():
            if (measured := solution.measured) and measures.are_in(measured):
                own = [name for name in solution.classifiers if name in columns]
                whose += [(place, name) for name in own]
                rows += [len(slices) * len(names) + columns[name] for name in own]
                slices.append(measured)
                table = self.segments[place] if place else self.table
                mixes.append(measures.mix(measured.expected, len(names), table.examples))
        if not whose:
            return [], np.empty(0), np.empty(0)
        published = measures.published(slices).reshape(-1, len(measures.keys))
        return whose, published[rows], np.concatenate(mixes)[rows]

    def labelled(
        self, whose: Sequence[tuple[Place, str]], measures: Measures, starts: Floats
    ) -> Labelled:
        """Of each place and classifier, the examples since its start that have a label."""
        labels = self.labels
        assert labels
        names, numbers = _numbered([name for _, name in whose])
        each = [measures.places(labels, labels.classifiers.index(name)) for name in names]
        rows = [self._label_rows[place] for place, _ in whose]
        row, owner = np.concatenate(rows), np.arange(len(whose)).repeat(list(map(len, rows)))
        column = numbers[owner]
        truth, outcome = each[0][0], np.array([outcome for _, outcome in each])[column, row]
        kept = (outcome >= 0) & (labels.time[row] > starts[owner])
        row, sizes = row[kept], np.bincount(owner[kept], minlength=len(whose))
        weights = labels.weight[row], labels.chance[row], np.hypot(*labels.doubt.T)[row]
        return Labelled(sizes, truth[row], outcome[kept], labels.time[row], *weights)

    def by_reference(self, whose: Sequence[tuple[Place, str]]) -> Outcomes:
        """With the classes that all the outputs suggest, and no fresh label."""
        (places, place), (names, name) = map(_numbered, zip(*whose, strict=True))
        tables, parts = zip(*map(self._unlabelled.__getitem__, places), strict=True)
        said, truths = labels_of(np.concatenate([t.cells for t in tables])), np.concatenate(parts)
        classes = truths.shape[1]
        slots = np.arange(len(places) * classes).reshape(-1, classes) * (classes + 1) + 1
        slots, shape = (
            slots.repeat(list(map(len, parts)), axis=0),
            (len(places), classes, classes + 1),
        )
        each = [
            sums_by((slots + said[:, column, None]).ravel(), truths.ravel(), math.prod(shape))
            for column in map(self.table.classifiers.index, names)
        ]
        weight = np.array(each).reshape(-1, *shape)[name, place, :, 1:]  # at 0 is no output
        return Outcomes(weight, weight)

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
        return Outcomes.of_outputs(_said(table, classifier), truths)

    @cached_property
    def labels(self) -> TrueLabels | None:
        labels = self.comparable() if self.comparable else None
        return labels.select(self.table.classifiers) if labels else None

    @cached_property
    def _label_rows(self) -> dict[Place, Ints]:
        assert self.labels
        rows: dict[Place, Ints] = {None: np.arange(len(self.labels))}
        for keys in by_field(self.segments).values():
            owner = owners(keys, self.labels.segments, len(self.labels))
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


@lru_cache(maxsize=4096)  # many domains may share one
def in_reference(reference: Reference | None, place: Place, classifier: str) -> bytes:
    """The packed outcomes of the classifier, or else of the last version of it there, if any."""
    if not reference:
        return b""
    if place:
        if not (rows := reference.labelled.segments.get(place)):
            return b""
        reference = Reference(rows, reference.classes)
    if (name := last_version(classifier, reference.table.classifiers)) is None:
        return b""
    return Outcomes.of_outputs(_said(reference.table, name), reference.truths).packed()


def _numbered(items: Sequence[T]) -> tuple[list[T], Ints]:
    """The distinct ones, and where each item stands among them."""
    numbers = {item: number for number, item in enumerate(dict.fromkeys(items))}
    return list(numbers), np.array([numbers[item] for item in items])


def _said(table: Table, classifier: str) -> Ints:
    return labels_of(table.cells[:, table.classifiers.index(classifier)])


def _cells_of(table: Table, classifier: str) -> Ints:
    return coarse(table.cells[:, table.classifiers.index(classifier)]).astype(np.int64)
