"""The requests and labels of an audit's span, in entries small enough to store as they change.

Time is cut into periods, which expire whole. A period has the totals of its examples, and its
requests fill pages. Random labels have periods of their own, by the time of their arrival.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamacc._config.domain import DomainSettings
from streamacc._kinds import KINDS
from streamacc._labels.rows import Rows, tickets_of
from streamacc._labels.sample import GROUPS, TOTALS, DrawnLabels, widened_totals
from streamacc._summaries.cells import ABSENT, Floats
from streamacc._summaries.segments import UNTAGGED
from streamacc._summaries.table import aligned
from streamacc._wire.entries import Entries
from streamacc._wire.monitors import SKIPPED, UNANSWERED, Item, Page, Period

_PERIODS = 24
_PAGE_BYTES = 32_000
_MOST_NAME_BYTES = 200_000


class RequestLog:
    def __init__(self, settings: DomainSettings) -> None:
        self._kind = KINDS[settings.kind]
        self._cell = self._kind.stored
        self.periods = Entries("period", Period)
        self.pages = Entries("page", Page)
        self._settings = settings.audit
        self._classes = len(settings.class_names)
        self._champion = settings.champion
        self._index: dict[str, tuple[int, Item]] = {}

    def reindex(self) -> None:
        self._index = {i.id: (n, i) for n, page in self.pages.held.items() for i in page.items}

    def __contains__(self, id_: str) -> bool:
        return id_ in self._index

    def period_for(self, start: float, end: float, classifiers: Sequence[str], random: bool) -> int:
        """The period that takes examples of this time, extended to hold them."""
        alike = [n for n, period in self.periods.held.items() if period.random == random]
        if not alike or self._full(self.periods.held[max(alike)], start):
            alike.append(self.periods.add(Period(start, end, random, champion=self._champion)))
        period = self.periods.held[max(alike)]
        period.end = max(period.end, end)
        period.classifiers += sorted(set(classifiers).difference(period.classifiers))
        self.periods.put(max(alike), period)
        return max(alike)

    def count(
        self, number: int, classifiers: Sequence[str], totals: Floats, versus: Mapping[str, Floats]
    ) -> None:
        """Add a pane's totals to a period: its own, and those against each champion's version."""
        period = self.periods.held[number]

        def added(stored: bytes, more: Floats) -> bytes:
            names = period.classifiers
            summed = _totals(stored, period, names) + widened_totals(more, classifiers, names)
            return summed.astype("<f8").tobytes()

        period.totals = added(period.totals, totals)
        for champion, more in versus.items():
            period.versus[champion] = added(period.versus.get(champion, b""), more)

    def totals(self, number: int, classifiers: Sequence[str], champion: str | None) -> Floats:
        """A period's totals, by themselves or against a champion, for these classifiers."""
        period = self.periods.held[number]
        if champion is None:
            return _totals(period.totals, period, classifiers)
        if period.champion == self._champion or period.random:
            return _totals(period.versus.get(champion, b""), period, classifiers)
        # It was counted under another champion, so its requests must stand for its examples.
        pages = [page for page in self.pages.held.values() if page.period == number]
        asked = self._columns([(period, page.items) for page in pages], classifiers)
        return asked.totals(classifiers.index(champion))

    def write(self, number: int, id_: str, row: Rows, chance: float, posterior: Floats) -> None:
        """Add an example, as yet without its label, to a period."""
        period = self.periods.held[number]
        cells = aligned(row.classifiers, row.cells, period.classifiers, ABSENT).astype(self._cell)
        item = Item(id_, chance, cells.tobytes(), posterior.astype("<f4").tobytes())
        item.time = float(row.times[0])
        item.segments = {field: int(tags[0]) for field, tags in row.segments.items()} or None
        last = max((n for n, page in self.pages.held.items() if page.period == number), default=-1)
        if last < 0 or self.pages.held[last].size >= _PAGE_BYTES:
            last = self.pages.add(Page(number, []))
        page = self.pages.held[last]
        page.items.append(item)
        page.size += len(msgspec.msgpack.encode(item))
        period.items += 1
        self.pages.put(last, page)
        self._index[id_] = last, item

    def label(self, id_: str, label: int) -> int:
        """Set an example's label, which may be SKIPPED, and give the one that it had."""
        number, item = self._index[id_]
        before = SKIPPED if item.skipped and item.label == UNANSWERED else item.label
        if before != label:
            item.skipped = label == SKIPPED
            item.label = UNANSWERED if item.skipped else label
            self.pages.put(number, self.pages.held[number])
        return before

    def expire(self, now: float) -> bool:
        """Drop the periods before the span, and the oldest past the cap. Say if there were any."""
        held, dropped = 0, set()
        for number, period in sorted(self.periods.held.items(), key=lambda pair: -pair[1].end):
            held += period.items
            if held > self._settings.max_labels or period.end <= now - self._settings.span:
                dropped.add(number)
        if dropped:
            self.periods.drop(*dropped)
            self.pages.drop(*[n for n, page in self.pages.held.items() if page.period in dropped])
            self.reindex()
        return bool(dropped)

    def answered(self) -> tuple[Counter[int], int]:
        """How many labels each period has, and how many examples were skipped in all."""
        counts, skipped = Counter[int](), 0
        for page in self.pages.held.values():
            unlabelled = [item.skipped for item in page.items if item.label == UNANSWERED]
            counts[page.period] += len(page.items) - len(unlabelled)
            skipped += sum(unlabelled)
        return counts, skipped

    def labels(self) -> DrawnLabels:
        """Every label, with the outputs of every classifier that a period knows."""
        periods = self.periods.held
        labelled = [
            (periods[page.period], [item for item in page.items if item.label != UNANSWERED])
            for _, page in self.pages.in_order()
        ]
        return self._columns(labelled, self.classifiers)

    @property
    def classifiers(self) -> tuple[str, ...]:
        periods = self.periods.held.values()
        return tuple(sorted({name for period in periods for name in period.classifiers}))

    def _columns(
        self, pages: Sequence[tuple[Period, list[Item]]], classifiers: Sequence[str]
    ) -> DrawnLabels:
        blocks = [np.empty((0, len(classifiers)), self._cell)]
        for period, items in pages:
            names = period.classifiers
            cells = _padded([item.cells for item in items], len(names), self._cell)
            blocks.append(aligned(names, cells, classifiers, ABSENT))
        times = [item.time or (p.start + p.end) / 2 for p, items in pages for item in items]
        items = [item for _, items in pages for item in items]
        width = self._classes or len(classifiers) + 1  # as many as answers can have blocks
        posterior = _padded([item.posterior for item in items], width, np.dtype("<f4"))
        probability = np.array([item.probability for item in items], np.float64)
        each = [item.segments or {} for item in items]
        tags = {f: np.array([e.get(f, UNTAGGED) for e in each], "u4") for f in set().union(*each)}
        tickets, cells = tickets_of([item.id for item in items]), np.concatenate(blocks)
        rows = Rows(tuple(classifiers), tickets, np.array(times, np.float64), cells, tags)
        truth = self._kind.truths([item.label for item in items])
        return DrawnLabels.of(self._kind, rows, truth, probability, posterior.astype(np.float64))

    def _full(self, period: Period, time: float) -> bool:
        totals_bytes = len(period.totals) + sum(map(len, period.versus.values()))
        return (
            time - period.start >= self._settings.span / _PERIODS
            or period.items >= self._settings.max_labels / _PERIODS
            or len("".join(period.classifiers).encode()) + totals_bytes >= _MOST_NAME_BYTES
            or period.champion != self._champion
        )


def _totals(stored: bytes, period: Period, classifiers: Sequence[str]) -> Floats:
    """Stored totals are those of the classifiers that the period had when they were last added."""
    own = np.frombuffer(stored, "<f8").reshape(-1, GROUPS, TOTALS)
    return widened_totals(own, period.classifiers[: len(own)], classifiers)


def _padded(rows: list[bytes], width: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Rows that were stored before some classifiers came are shorter, and end in zeros."""
    joined = b"".join([row.ljust(width * dtype.itemsize, b"\0") for row in rows])
    return np.frombuffer(joined, dtype).reshape(len(rows), width)
