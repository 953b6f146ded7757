"""The requests and labels of an audit's span, in entries small enough to store as they change.

Time is cut into periods, which expire whole. A period has the totals of its examples, and its
requests fill pages. Random labels have periods of their own, by the time of their arrival.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import msgspec
import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._kinds import KINDS
from streamacc._kinds.classes.ratings import DoubtfulRatings
from streamacc._labels.audit import blocks
from streamacc._labels.audit.page_reader import PageReader
from streamacc._labels.reading import Translation, translation
from streamacc._labels.rows import Rows
from streamacc._labels.sample import GROUPS, TOTALS, DrawnLabels, widened_totals
from streamacc._results import Notice
from streamacc._summaries.cells import ABSENT, Floats, coarse, has_output, places
from streamacc._summaries.scores import stored_steps
from streamacc._summaries.table import aligned
from streamacc._wire.entries import Entries
from streamacc._wire.monitors import SKIPPED, UNANSWERED, Item, Page, Period

_PERIODS = 24
_PAGE_BYTES = 32_000
_MOST_NAME_BYTES = 200_000
_CLOCK_SKEW = 5  # seconds, between instances


class RequestLog:
    def __init__(self, settings: DomainSettings, reading: str) -> None:
        self._reading, self._class_names = reading, settings.class_names
        self._kind = KINDS[settings.kind]
        self._cell = self._kind.stored
        self.periods = Entries("period", Period)
        self.pages = Entries("page", Page)
        self._settings = settings.audit
        self._classes = len(settings.class_names)
        self._champion, self._reader = settings.champion, PageReader(settings, reading)
        self._compared = blocks.compared(settings)
        self._restored = False
        self._index: dict[str, tuple[int, Item]] = {}

    def reindex(self) -> None:
        """An id stands for its latest example."""
        pages = self.pages.in_order()
        items = sorted(((n, i) for n, page in pages for i in page.items), key=lambda p: p[1].asked)
        self._index = {item.id: (number, item) for number, item in items}

    def note_restored(self) -> None:
        self._restored = True

    def __contains__(self, id_: str) -> bool:
        return id_ in self._index

    def is_open(self, id_: str, time: float) -> bool:
        """Whether this example was asked about, or an answer for its id is still to come."""
        if id_ not in self._index:
            return False
        _, item = self._index[id_]
        return item.time == time or (item.label == UNANSWERED and not item.skipped)

    def offer(self, id_: str, row: Rows) -> None:
        """Add a random label's example, in place of one that had its id and other outputs."""
        time = float(row.times[0])
        if id_ in self._index:
            number, item = self._index[id_]
            page = self.pages.held[number]
            period = self.periods.held[page.period]
            cells = self._translation(period).cells(
                period.classifiers, self._reader.cells(period, [item])
            )
            cells = self._kind.accepting(cells, [UNANSWERED])  # without its label's marks
            cells = aligned(period.classifiers, cells, row.classifiers, ABSENT)
            same = (coarse(cells) == coarse(row.cells)).all()
            if same or not period.random or time < (item.time or 0):
                return
            page.items.remove(item)
            period.items -= 1
            self._changed(number)
            self.periods.put(page.period, period)
        number = self.period_for(time, time, row.classifiers, random=True)
        (item,) = self.items(number, [id_], row, np.zeros(1), np.zeros((1, self._classes)))
        self.write(number, item, time)

    def period_for(self, start: float, end: float, classifiers: Sequence[str], random: bool) -> int:
        """The period that takes examples of this time, extended to hold them."""
        alike = [n for n, period in self.periods.held.items() if period.random == random]
        if not alike or self._full(self.periods.held[max(alike)], start):
            new = Period(start, end, random, champion=self._champion, reading=self._reading)
            new.classes, new.compared = list(self._class_names), self._compared
            alike.append(self.periods.add(new))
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

    def add_traffic(self, mix: Mapping[str, list[int]], until: float) -> None:
        period = self.periods.held[self.period_for(until, until, list(mix), random=True)]
        period.mixed_until = until
        for name, counts in mix.items():
            period.mix[name] = np.add(period.mix.get(name, 0), counts).tolist()

    @property
    def traffic(self) -> list[Period]:
        """The periods that have a mix of outputs, read as ours are."""
        return [p for p in self.periods.held.values() if p.mix and p.reading == self._reading]

    def totals(self, number: int, classifiers: tuple[str, ...], champion: str | None) -> Floats:
        """A period's totals, by themselves or against a champion, for these classifiers."""
        period = self.periods.held[number]
        change, names = self._translation(period), period.classifiers
        column = None if champion is None else classifiers.index(champion)
        other_champion = champion is not None and period.champion != self._champion
        if (change.renumbers or other_champion) and not period.random:
            # They were counted otherwise, so its requests must stand for its examples.
            return self.requests(number, classifiers).totals(column)
        stored = period.totals if champion is None else period.versus.get(champion, b"")
        if period.reading == self._reading:
            return _totals(stored, period, classifiers)
        cells = self._reader.cells(period, self._items(number))
        outdated = set(compress(names, change.outdated(names, cells)))
        kept = [name not in outdated and champion not in outdated for name in classifiers]
        return np.where(np.reshape(kept, (-1, 1, 1)), _totals(stored, period, classifiers), 0.0)

    def counted_alike(self, period: Period) -> bool:
        """Whether its blocks are as we would count them."""
        return (period.reading, period.compared) == (self._reading, self._compared)

    def requests(self, number: int, classifiers: tuple[str, ...]) -> DrawnLabels:
        """Those of a period, answered or not."""
        return self._reader.read(self.periods.held[number], self._items(number), classifiers)

    def items(
        self, number: int, ids: Sequence[str], rows: Rows, chances: Floats, posterior: Floats
    ) -> Iterator[Item]:
        """Examples as a period would store them, as yet without their labels."""
        cells = aligned(rows.classifiers, rows.cells, self.periods.held[number].classifiers, ABSENT)
        stored = cells.astype(self._cell), posterior.astype("<f4")
        for at, (id_, chance) in enumerate(zip(ids, chances.tolist(), strict=True)):
            item = Item(id_, chance, stored[0][at].tobytes(), stored[1][at].tobytes())
            item.time, item.steps = float(rows.times[at]), stored_steps(cells[at])
            item.segments = {field: int(tags[at]) for field, tags in rows.segments.items()} or None
            yield item

    def write(self, number: int, item: Item, now: float) -> None:
        """Add an example to a period."""
        period = self.periods.held[number]
        item.asked = now if item.id in self else now - _CLOCK_SKEW
        last = max((n for n, page in self.pages.held.items() if page.period == number), default=-1)
        if last < 0 or self.pages.held[last].size >= _PAGE_BYTES:
            last = self.pages.add(Page(number, []))
        page = self.pages.held[last]
        page.items.append(item)
        page.size += len(msgspec.msgpack.encode(item))
        period.items += 1
        self.pages.put(last, page)
        self._index[item.id] = last, item

    def label(self, id_: str, label: int, time: float, bare: float | None = None) -> str:
        """Set an example's label, which may be SKIPPED or UNANSWERED, and say what came of it."""
        number, item = self._index[id_]
        page = self.pages.held[number]
        period = self.periods.held[page.period]
        if not self._translation(period).holds:
            return "unknown"
        if label >= 0 and self._classes:
            if (name := self._class_names[label]) not in period.classes:
                period.classes.append(name)
                self.periods.put(page.period, period)
            label = period.classes.index(name)
        before = SKIPPED if item.skipped and item.label == UNANSWERED else item.label
        if (before, item.number) == (label, bare) or time < item.asked:
            return "duplicate"
        item.skipped, item.number = label == SKIPPED, bare
        item.label = UNANSWERED if item.skipped else int(label)
        cells = np.frombuffer(item.cells, self._cell)[None]
        item.cells = self._kind.accepting(cells, [label]).astype(self._cell).tobytes()
        self._changed(number)
        if label < 0:
            return "skipped" if item.skipped else "reopened"
        return "accepted" if before < 0 else "corrected"

    def expire(self, now: float) -> bool:
        """Drop the periods before the span, and the oldest past the cap. Say if there were any."""
        if self._restored:
            self._adopt()
        held, dropped = 0, set()
        for number, period in sorted(self.periods.held.items(), key=lambda pair: -pair[1].end):
            held += period.items
            if held > self._settings.max_labels or period.end <= now - self._settings.span:
                dropped.add(number)
        if dropped:
            self.periods.drop(*dropped)
            pages = [n for n, page in self.pages.held.items() if page.period in dropped]
            self.pages.drop(*pages)
            self._reader.forget(*pages)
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

    def labels(self, classifiers: tuple[str, ...]) -> tuple[DrawnLabels, tuple[Notice, ...]]:
        """Every label that judges one of these classifiers; or none, and why."""
        pages = [(n, self.periods.held[page.period], page) for n, page in self.pages.in_order()]
        try:
            labels = self._reader.labelled(pages, classifiers)
        except DoubtfulRatings as doubt:
            return self._reader.read(pages[0][1], [], classifiers), (doubt.notice,)
        judging = has_output(labels.cells).any(axis=1) & (labels.truth != UNANSWERED)
        return labels if judging.all() else labels[judging], ()

    def outdated(self) -> set[str] | None:
        """The classifiers that the latest labels no longer judge; None if they mean nothing."""
        periods = self.periods.held
        pages = [p for _, p in self.pages.in_order() if any(i.label >= 0 for i in p.items)]
        names = set[str]()
        for page in pages:
            if (period := periods[page.period]).reading == periods[max(periods)].reading:
                change, cells = self._translation(period), self._reader.cells(period, page.items)
                if not change.holds:
                    return None
                names.update(
                    compress(period.classifiers, change.outdated(period.classifiers, cells))
                )
        return names

    @property
    def classifiers(self) -> tuple[str, ...]:
        periods = self.periods.held.values()
        return tuple(sorted({name for period in periods for name in period.classifiers}))

    def _changed(self, number: int) -> None:
        self.pages.put(number, self.pages.held[number])
        self._reader.forget(number)

    def _items(self, number: int) -> list[Item]:
        return [i for page in self.pages.held.values() if page.period == number for i in page.items]

    def _translation(self, period: Period) -> Translation:
        return translation(period.reading, self._reading)

    def _adopt(self) -> None:
        """Once all is restored. A period with no reading was stored under today's classes."""
        periods, pages = self.periods.held, self.pages.held
        self._reader.forget(*pages)
        self.pages.drop(*[number for number, page in pages.items() if page.period not in periods])
        unread = {number for number, period in periods.items() if not period.reading}
        for number in unread:
            periods[number].reading, periods[number].classes = self._reading, [*self._class_names]
            self.periods.put(number, periods[number])
        for number in [number for number, page in pages.items() if page.period in unread]:
            self.pages.put(number, pages[number])
        self._restored = False
        self.reindex()

    def _full(self, period: Period, time: float) -> bool:
        totals_bytes = sum(map(len, (period.totals, *period.versus.values()))) + blocks.size(period)
        return (
            time - period.start >= self._settings.span / _PERIODS
            or period.items >= self._settings.max_labels / _PERIODS
            or len("".join(period.classifiers).encode()) + totals_bytes >= _MOST_NAME_BYTES
            or period.champion != self._champion
            or not self.counted_alike(period)
        )


def _totals(stored: bytes, period: Period, classifiers: Sequence[str]) -> Floats:
    """Stored totals are those of the classifiers that the period had when they were last added."""
    own = np.frombuffer(stored, "<f8").reshape(-1, GROUPS, TOTALS)
    if (names := period.classifiers[: len(own)]) == list(classifiers):
        return own
    return np.concatenate([own, np.zeros((1, GROUPS, TOTALS))])[places(names, classifiers)]
