"""Reads an audit's stored examples into columns, as today's settings understand them."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamacc._config.domain import DomainSettings
from streamacc._kinds import KINDS
from streamacc._kinds.classes.ratings import PeoplesRatings
from streamacc._labels.reading import translation
from streamacc._labels.rows import Rows, tickets_of
from streamacc._labels.sample import DrawnLabels
from streamacc._summaries.cells import ABSENT, Cells, Floats
from streamacc._summaries.scores import with_steps
from streamacc._summaries.segments import UNTAGGED
from streamacc._summaries.table import aligned
from streamacc._wire.monitors import UNANSWERED, Item, Page, Period


class _Columns(NamedTuple):
    """Of some of a period's examples, as they are read today."""

    rows: Rows
    truth: NDArray[Any]
    probability: Floats
    posterior: Floats
    numbers: Floats  # the labels as they were written, if they are ratings


class PageReader:
    """Most pages never change again, so it keeps each one's labels until told to `forget` them."""

    def __init__(self, settings: DomainSettings, reading: str) -> None:
        self._reading, self._kind = reading, KINDS[settings.kind]
        self._cell, self._classes = self._kind.stored, len(settings.class_names)
        self._ratings = PeoplesRatings.of(settings)
        self._kept: dict[int, tuple[Hashable, _Columns | None]] = {}  # with what they were read for

    def forget(self, *pages: int) -> None:
        for number in pages:
            self._kept.pop(number, None)

    def labelled(
        self, pages: Sequence[tuple[int, Period, Page]], classifiers: tuple[str, ...]
    ) -> DrawnLabels:
        """The examples that have a label, of pages that come with their numbers and periods."""
        for number, period, page in pages:
            key = classifiers, period.end  # an example with no time takes its period's
            if number not in self._kept or self._kept[number][0] != key:
                items = [item for item in page.items if item.label != UNANSWERED]
                self._kept[number] = key, self._columns(period, items, classifiers)
        columns = [self._kept[number][1] for number, _, _ in pages]
        return self._joined(columns, classifiers, self._ratings)

    def read(self, period: Period, items: list[Item], classifiers: tuple[str, ...]) -> DrawnLabels:
        return self._joined([self._columns(period, items, classifiers)], classifiers)

    def cells(self, period: Period, items: Sequence[Item]) -> Cells:
        width = len(period.classifiers)
        cells = _padded([item.cells for item in items], width, self._cell)
        return with_steps(cells, _padded([item.steps for item in items], width, np.dtype("<u2")))

    def _columns(
        self, period: Period, items: list[Item], classifiers: tuple[str, ...]
    ) -> _Columns | None:
        """None if they mean nothing today."""
        change, names = translation(period.reading, self._reading), period.classifiers
        if not change.holds or (numbers := change.numbers(period.classes)) is None:
            return None
        width = self._width(classifiers)
        cells = aligned(names, change.cells(names, self.cells(period, items)), classifiers, ABSENT)
        stated = [item.posterior for item in items]
        posterior = _padded(stated, len(change.classes) or width, np.dtype("<f4"))
        labels = [numbers[i.label] if numbers and i.label >= 0 else i.label for i in items]
        times = np.array([i.time or (period.start + period.end) / 2 for i in items], np.float64)
        each = [item.segments or {} for item in items]
        tags = {f: np.array([e.get(f, UNTAGGED) for e in each], "u4") for f in set().union(*each)}
        return _Columns(
            Rows(classifiers, tickets_of([item.id for item in items]), times, cells, tags),
            self._kind.truths(labels),
            np.array([item.probability for item in items], np.float64),
            posterior @ np.eye(width)[change.classes] if numbers else posterior,
            np.array([item.number for item in items] if self._ratings else [], np.float64),
        )

    def _joined(
        self,
        pages: Sequence[_Columns | None],
        classifiers: tuple[str, ...],
        ratings: PeoplesRatings | None = None,
    ) -> DrawnLabels:
        cells, none = np.empty((0, len(classifiers)), self._cell), np.empty(0)
        nobody = Rows(classifiers, none.astype(np.uint64), none, cells)
        chances = np.empty((0, self._width(classifiers)))
        empty = _Columns(nobody, self._kind.truths([]), none, chances, none)
        rows, *columns = zip(empty, *filter(None, pages), strict=True)
        truth, probability, posterior, numbers = map(np.concatenate, columns)
        if ratings:
            truth = ratings.settled(truth, numbers)
        return DrawnLabels.of(self._kind, Rows.joined(rows), truth, probability, posterior)

    def _width(self, classifiers: Sequence[str]) -> int:
        """Of a posterior: the classes, or as many as answers can have blocks."""
        return self._classes or len(classifiers) + 1


def _padded(rows: list[bytes], width: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Rows that were stored before some classifiers came are shorter, and end in zeros."""
    size = width * dtype.itemsize
    if len(joined := b"".join(rows)) < size * len(rows):
        joined = b"".join([row.ljust(size, b"\0") for row in rows])
    return np.frombuffer(joined, dtype).reshape(len(rows), width)
