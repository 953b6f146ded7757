"""The requests and labels of an audit's span, in entries small enough to store as they change.

Time is cut into periods, which expire whole. A period has the totals of its examples, and its
requests fill pages. Random labels have periods of their own, by the time of their arrival.
"""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from streamacc._config.monitors import AuditSettings
from streamacc._monitors.audit.population import GROUPS, TOTALS
from streamacc._monitors.audit.report import Answers
from streamacc._monitors.entries import Entries
from streamacc._summaries.cells import ABSENT, Cells, Floats, labels_of
from streamacc._summaries.table import aligned
from streamacc._wire.monitors import UNANSWERED, Item, Page, Period

_PERIODS = 24
_PAGE_BYTES = 32_000
_MOST_NAME_BYTES = 200_000


class Book:
    def __init__(self, settings: AuditSettings, classes: int) -> None:
        self.periods = Entries("period", Period)
        self.pages = Entries("page", Page)
        self._settings = settings
        self._classes = classes
        self._index: dict[str, tuple[int, Item]] = {}

    def reindex(self) -> None:
        self._index = {i.id: (n, i) for n, page in self.pages.held.items() for i in page.items}

    def __contains__(self, id_: str) -> bool:
        return id_ in self._index

    def period_for(self, start: float, end: float, classifiers: Sequence[str], random: bool) -> int:
        """The period that takes examples of this time, extended to hold them."""
        alike = [n for n, period in self.periods.held.items() if period.random == random]
        if not alike or self._full(self.periods.held[max(alike)], start):
            alike.append(self.periods.add(Period(start, end, random)))
        period = self.periods.held[max(alike)]
        period.end = max(period.end, end)
        period.classifiers += sorted(set(classifiers).difference(period.classifiers))
        self.periods.put(max(alike), period)
        return max(alike)

    def count(self, number: int, classifiers: Sequence[str], totals: Floats) -> None:
        period = self.periods.held[number]
        names = period.classifiers
        summed = totals_in(period, names) + _spread(totals, classifiers, names)
        period.totals = summed.astype("<f8").tobytes()

    def write(
        self,
        number: int,
        id_: str,
        probability: float,
        outputs: tuple[Sequence[str], Cells],
        posterior: Floats,
    ) -> None:
        """Add an example, as yet without its label, to a period."""
        period = self.periods.held[number]
        cells = aligned(outputs[0], outputs[1][None], period.classifiers, ABSENT).astype("<u2")
        item = Item(id_, probability, cells.tobytes(), posterior.astype("<f4").tobytes())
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
        """Set an example's label, and give the one that it had."""
        number, item = self._index[id_]
        before, item.label = item.label, label
        if before != label:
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

    def answered(self) -> Counter[int]:
        """How many labels each period has."""
        counts: Counter[int] = Counter()
        for page in self.pages.held.values():
            counts[page.period] += sum(item.label != UNANSWERED for item in page.items)
        return counts

    def answers(self, classifiers: Sequence[str]) -> Answers:
        """Every label, with the outputs of these classifiers."""
        items: list[Item] = []
        blocks = [np.empty((0, len(classifiers)), np.uint16)]
        for _, page in self.pages.in_order():
            names = self.periods.held[page.period].classifiers
            labelled = [item for item in page.items if item.label != UNANSWERED]
            padded = b"".join(item.cells.ljust(2 * len(names), b"\0") for item in labelled)
            cells = np.frombuffer(padded, "<u2").reshape(len(labelled), len(names))
            blocks.append(aligned(names, cells, classifiers, ABSENT))
            items += labelled
        posterior = np.frombuffer(b"".join(item.posterior for item in items), "<f4")
        return Answers(
            outputs=labels_of(np.concatenate(blocks)),
            truth=np.array([item.label for item in items], np.int64),
            posterior=posterior.reshape(-1, self._classes).astype(np.float64),
            probability=np.array([item.probability for item in items], np.float64),
        )

    def _full(self, period: Period, time: float) -> bool:
        name_bytes = len("".join(period.classifiers).encode()) + len(period.totals)
        return (
            time - period.start >= self._settings.span / _PERIODS
            or period.items >= self._settings.max_labels / _PERIODS
            or name_bytes >= _MOST_NAME_BYTES
        )


def _spread(totals: Floats, classifiers: Sequence[str], wanted: Sequence[str]) -> Floats:
    row = {name: index for index, name in enumerate(wanted)}
    spread = np.zeros((len(wanted), GROUPS, TOTALS))
    spread[[row[name] for name in classifiers]] = totals
    return spread


def totals_in(period: Period, classifiers: Sequence[str]) -> Floats:
    """A period's totals, as those of a list of classifiers that includes its own."""
    own = np.frombuffer(period.totals, "<f8").reshape(-1, GROUPS, TOTALS)
    return _spread(own, period.classifiers[: len(own)], classifiers)
