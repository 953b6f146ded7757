"""What is known of a domain besides its window's outputs: a reference, and fresh true labels.

Fresh labels are one kind of evidence, whether an audit asked for them, they came by themselves, or
a file holds them.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamacc._results import Basis, Notice
from streamacc._summaries.cells import ABSENT, Bools, Cells, Floats, Ints, coarse, has_output
from streamacc._summaries.reference import Reference
from streamacc._summaries.scores import Steps, steps_of
from streamacc._summaries.segments import Tags, joined_tags
from streamacc._summaries.table import aligned

# Warnings that take figures away, or labels, wherever they were raised.
NON_ANSWER, HABIT = "shared_non_answer", "answer_format_mismatch"
STRAY_LABELS, UNUSABLE_LABELS = "stray_labels", "unusable_labels"
NOT_RANDOM = "labels_not_random"
CROWDED = "crowded_scores"
UNREVIEWED = "unreviewed_examples"  # says what is known of the examples outside a review queue

FEWEST_LABELS = 10  # for a classifier that nothing else can judge
_LEAST_WEIGHT = 0.05  # of its own, which a label keeps though it stands for no other example
_ORDINARY: Floats = np.empty(0)
STRATA = 3
UNFLAGGED, FLAGGED_BY_OTHERS, REVIEWED = range(STRATA)
_IN_THE_CELLS: Steps = np.empty((0, 0), np.uint16)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrueLabels:
    """Examples whose class is known, each drawn with a known chance."""

    classifiers: tuple[str, ...]
    cells: Cells  # examples × classifiers, with their confidence bins
    # Beside each cell, with 0 where it is not known. Unless given, they are taken out of the cells.
    steps: Steps = field(default_factory=lambda: _IN_THE_CELLS)
    truth: NDArray[Any]  # class numbers; for answers and values, wide cells as the outputs are
    weight: Floats  # inverse to its chance of a label, with a mean of 1 among those of its origin
    time: Floats  # of the example, not of its label
    dated: Bools  # if not, `time` is when its label came, and the example may be older
    segments: Mapping[str, Tags] = field(default_factory=dict)  # by field
    # Where just positives are reported, a row of class 0 is a silence. Unless given, these are
    # as for ordinary labels.
    count: Floats = field(default_factory=lambda: _ORDINARY)  # the like examples that a row holds
    chance: Floats = field(default_factory=lambda: _ORDINARY)  # of a report by now, if positive
    doubt: Floats = field(default_factory=lambda: _ORDINARY)  # in log chance: by share, by delay
    # On a whole file, the share of the unlabelled examples that are too young to have had labels.
    too_young: Floats = field(default_factory=lambda: _ORDINARY)
    unrest: Floats = field(default_factory=lambda: _ORDINARY)  # as in `_labels/late/unrest.py`

    def __post_init__(self) -> None:
        if self.steps is _IN_THE_CELLS:
            vars(self).update(steps=steps_of(self.cells), cells=coarse(self.cells))
        if self.count is _ORDINARY:
            ones, zeros = np.ones(len(self)), np.zeros((len(self), 2))
            ones.flags.writeable = zeros.flags.writeable = False  # since columns share them
            vars(self).update(count=ones, chance=ones, unrest=ones)
            vars(self).update(doubt=zeros, too_young=zeros[:, 0])

    @property
    def has_silences(self) -> bool:
        """Whether any row is other than one example of known class."""
        return bool(np.count_nonzero(self.count > 1) or np.count_nonzero(self.chance < 1))

    @property
    def amount(self) -> int:
        """How many ordinary labels these come to."""
        return round(float(self.count @ self.chance))

    def worth(self, group: Ints, groups: int) -> Floats:
        """How many evenly drawn labels would show as much of a mistake anywhere in each group."""
        total = self.count * self.chance * self.weight
        mass, noise = (
            np.bincount(group, total * each, groups)[:groups] for each in (1, self.weight)
        )
        worth: Floats = mass**2 / np.where(noise, noise, 1)
        return worth

    @property
    def written(self) -> Floats:
        """How many labels each row holds. A silence is one only if it shows the class."""
        written: Floats = self.count * ((self.chance == 1) | (self.truth == 1))
        return written

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: Bools | Ints) -> Self:
        rows = rows.nonzero()[0] if rows.dtype == bool else rows
        columns = vars(self).items()
        taken = {n: v.take(rows, axis=0) for n, v in columns if isinstance(v, np.ndarray)}
        return self._with(**taken, segments={f: tags[rows] for f, tags in self.segments.items()})

    def _with(self, **columns: Any) -> Self:
        """As `replace`, at a tenth of its cost."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **columns)
        return changed

    @staticmethod
    def joined(parts: "Sequence[TrueLabels]") -> "TrueLabels":
        names = tuple(sorted({name for part in parts for name in part.classifiers}))
        parts = [part.select(names) for part in parts]
        if len(parts) == 1:
            return parts[0]
        return TrueLabels(
            classifiers=names,
            cells=np.concatenate([part.cells for part in parts]),
            steps=np.concatenate([part.steps for part in parts]),
            truth=np.concatenate([part.truth for part in parts]),
            weight=np.concatenate([part.weight for part in parts]),
            time=np.concatenate([part.time for part in parts]),
            dated=np.concatenate([part.dated for part in parts]),
            count=np.concatenate([part.count for part in parts]),
            chance=np.concatenate([part.chance for part in parts]),
            doubt=np.concatenate([part.doubt for part in parts]),
            too_young=np.concatenate([part.too_young for part in parts]),
            unrest=np.concatenate([part.unrest for part in parts]),
            segments=joined_tags([(part.segments, len(part)) for part in parts]),
        )

    def for_the_rest(self, own: Bools, examples: int) -> Self:
        """Weighs a window's `own` labels by the examples with none that each stands for.

        Those differ from the labelled ones by whatever made a label likely.
        """
        weight, count = self.weight, self.count * own
        total = count @ weight
        rest = np.maximum(weight - total / max(1, examples), _LEAST_WEIGHT * weight)
        return self._with(weight=np.where(own, rest * (total / (count @ rest or 1)), weight))

    def select(self, classifiers: Sequence[str]) -> Self:
        """With the outputs of just these classifiers; those that it lacks are absent."""
        if tuple(classifiers) == self.classifiers:
            return self
        cells = aligned(self.classifiers, self.cells, classifiers, ABSENT)
        steps = aligned(self.classifiers, self.steps, classifiers, 0)
        return replace(self, classifiers=tuple(classifiers), cells=cells, steps=steps)

    def among(self, classifiers: tuple[str, ...]) -> Self:
        """Those of the examples that these classifiers answered, newest first."""
        labels = self.select(classifiers)
        kept = np.flatnonzero(has_output(labels.cells).any(axis=1))
        return labels[kept[(-self.time[kept]).argsort(kind="stable")]]


def weights_of(probability: Floats) -> Floats:
    """A probability of 0 marks a label from a simple random sample of unknown size."""
    drawn, weights = probability > 0, np.ones(len(probability))
    inverse = 1 / probability[drawn]
    weights[drawn] = inverse * len(inverse) / (inverse.sum() or 1)
    return weights


def basis_of(prior: tuple[Basis, ...], unlabelled: Floats, labels: object) -> tuple[Basis, ...]:
    """What figures rest on. Once no example lacks a label, nothing else has a part in them."""
    if not labels:
        return prior
    return (*prior, "labels") if unlabelled.any() else ("labels",)


def labels_by_segment(
    reference: Reference,
    field: str,
    classifiers: tuple[str, ...],
    classed: Callable[[tuple[str, ...], Cells], tuple[Cells, Ints]],
) -> TrueLabels | None:
    """The rows of a reference that has the field, each with its count for a weight."""
    parts = []
    for key, table in reference.labelled.segments.items():
        if key.field == field and not key.pooled:
            wanted = table.classifiers[0], *classifiers
            cells, truth = classed(
                classifiers, aligned(table.classifiers, table.cells, wanted, ABSENT)
            )
            parts.append(
                TrueLabels(
                    classifiers=classifiers,
                    cells=cells,
                    truth=truth,
                    weight=table.counts.astype(np.float64),
                    time=np.zeros(len(table)),
                    dated=np.zeros(len(table), bool),
                    segments={field: np.full(len(table), key.tag, "u4")},
                )
            )
    return (TrueLabels.joined(parts).among(classifiers) or None) if parts else None


@dataclass(frozen=True, eq=False)
class Evidence:
    reference: Reference | None = None
    labels: TrueLabels | None = None
    start: float = -math.inf  # the window holds the examples after this time, on the labels' clock
    end: float = 0.0
    duration: float = math.inf  # of the window; a whole file has no time
    degraded: tuple[str, ...] = ()  # the classifiers that drift names
    # For each new version of a model, its last version in the reference.
    predecessors: Mapping[str, str] = field(default_factory=dict)
    # Where labels come by what is flagged: the classifiers whose positives are reviewed, if any.
    flaggers: tuple[str, ...] | None = None
    favoured: tuple[str, ...] = ()  # classifiers whose examples are far likelier to get a label

    def labels_among(self, classifiers: tuple[str, ...]) -> TrueLabels | None:
        """Those of examples that these classifiers answered, newest first."""
        if classifiers not in self._among:
            self._among[classifiers] = self.labels.among(classifiers) if self.labels else None
        return self._among[classifiers] or None

    @cached_property
    def _among(self) -> dict[tuple[str, ...], TrueLabels | None]:
        return {}

    def strata(self, classifiers: Sequence[str], outputs: Ints) -> Ints:
        """Of each row of class numbers. Within a stratum, all come by their labels alike."""
        if self.flaggers is None:
            return np.zeros(len(outputs), np.int64)
        if_flagged = [[REVIEWED if n in self.flaggers else FLAGGED_BY_OTHERS] for n in classifiers]
        strata: Ints = np.multiply(outputs.T == 1, if_flagged, order="C").max(0, initial=UNFLAGGED)
        return strata

    def ages(self, labels: TrueLabels) -> Floats:
        """Of their examples at the window's end, in windows."""
        return np.maximum(self.end - labels.time, 0) / self.duration

    def in_window(self, labels: TrueLabels, examples: int) -> Bools:
        """The window's own examples of known class. Undated ones are so only if none lacks it."""
        recent: Bools = (labels.time > self.start) & (labels.chance == 1)
        return recent if labels.count @ recent == examples else recent & labels.dated


def named_by(code: str, warnings: Iterable[Notice]) -> set[str]:
    """The classifiers in the warnings of that code."""
    return {name for warning in warnings if warning.code == code for name in warning.classifiers}


def having_habits(warnings: Iterable[Notice]) -> set[str]:
    """The systems that get no figure of any kind."""
    return named_by(HABIT, warnings)
