"""What is remembered of a domain's examples and late labels: two samples of bounded size.

An id's hash is its ticket, and gives it a rank that reaches n with probability 2^(−n/8). A sample
is all the rows whose rank is at least some level, which rises when the sample outgrows its size.
So whoever sees an example or its label decides alike, and merging a sample twice changes nothing.

Whoever raises a level, here or in counting, says up to what time it holds. Every row up to that
time must then reach it, so each example has one known chance of being kept with its label.
"""

import logging
from dataclasses import dataclass

import numpy as np

from streamacc._config.config import Config
from streamacc._config.monitors import TruthSettings
from streamacc._labels.rows import Rows
from streamacc._summaries.cells import Bools, Floats, Ints, labels_of
from streamacc._units import HOUR
from streamacc._wire.counts import Remembered
from streamacc._wire.entries import Entries, Store
from streamacc._wire.monitors import UNANSWERED, Levels, RowsPage

log = logging.getLogger(__name__)

_LEVELS_PER_HALVING = 8
# Where positives are reported they are mostly rare, and precision is learnt from flagged examples.
_FLAGGED_HALVINGS = 4
_STEPS = 24  # in which a span expires
_MOST_UNMERGED = 200  # pages
_OPEN_PAGES = 16  # about as many as runs write again at each commit


@dataclass(frozen=True)
class Ranking:
    """How one kind of row is sampled: a domain's examples, or its labels."""

    settings: TruthSettings
    labels: bool

    @property
    def size(self) -> int:
        """Labels have room for as many again, which wait for their examples."""
        return self.settings.sample * (2 if self.labels else 1)

    def ranks(self, rows: Rows) -> Ints:
        return _plain_ranks(rows) + self._head_start(rows)

    def chances(self, rows: Rows, levels: Ints) -> Floats:
        """That each row had of reaching its level."""
        halvings = np.maximum(levels - self._head_start(rows), 0) / _LEVELS_PER_HALVING
        chances: Floats = np.exp2(-halvings)
        return chances

    def level_to_fit(self, ranks: Ints) -> int:
        """The lowest level that leaves no more rows than there is room for."""
        excess = len(ranks) - self.size
        return int(np.partition(ranks, excess - 1)[excess - 1]) + 1 if excess > 0 else 0

    def _head_start(self, rows: Rows) -> Ints:
        """Any label may be that of a flagged example."""
        if not self.settings.only_positives:
            return np.zeros(len(rows), np.int64)
        flagged = (labels_of(rows.cells) == 1).any(axis=1) | self.labels
        return np.where(flagged, _FLAGGED_HALVINGS * _LEVELS_PER_HALVING, 0)


def _plain_ranks(rows: Rows) -> Ints:
    halvings = 64 - np.log2(rows.tickets.astype(np.float64) + 1)
    ranks: Ints = (_LEVELS_PER_HALVING * halvings).astype(np.int64)
    return ranks


@dataclass(frozen=True, eq=False)
class Matches:
    """Each remembered example with its label, and whether each recent label found an example."""

    examples: Rows
    chances: Floats
    truth: Ints  # UNANSWERED where no label has come
    label_times: Floats  # of the labels whose example was sure to be kept, oldest first
    label_found: Bools


class StoredMemory(Store):
    """The entries, which every domain can restore and delete whatever its config now says."""

    def __init__(self) -> None:
        self.examples = Entries("examples", RowsPage)
        self.labels = Entries("labels", RowsPage)
        self.levels = Entries("levels", Levels)
        super().__init__(self.examples, self.labels, self.levels)


class TruthMemory:
    def __init__(
        self, config: Config, domain: str, truth: TruthSettings, stored: StoredMemory
    ) -> None:
        settings = config.domain(domain)
        self._domain, self._truth, self._stored = domain, truth, stored
        self._classes_hash = config.classes_hash(domain)
        self._span = settings.audit.span
        self._early = max(settings.window.duration, config.limits.future, HOUR)  # a label can wait
        self._examples, self._labels = Ranking(truth, labels=False), Ranking(truth, labels=True)
        self._inbox: dict[bytes, Remembered] = {}
        self._entrants: dict[bytes, bytes] = {}  # of the pages that came last, by key
        self._matches: Matches | None = None
        self._expired_until = 0.0

    def receive(self, page: Remembered, now: float) -> None:
        meaning = self._classes_hash, self._truth.only_positives
        if (page.classes_hash, page.only_positives) == meaning and self._is_news(page):
            # Under one key, rows leave a page only for an earlier page or for want of rank.
            self._inbox[page.key] = page
            if len(self._inbox) >= _MOST_UNMERGED:
                self.matches(now)

    def matches(self, now: float) -> Matches:
        """The same object until something has come or expired."""
        step = self._span / _STEPS
        oldest = (now - self._truth.within - self._span) // step * step
        if self._matches is None or self._inbox or oldest > self._expired_until:
            self._expired_until = max(oldest, self._expired_until)
            self._matches = self._update(self._expired_until, now)
        return self._matches

    def _is_news(self, page: Remembered) -> bool:
        """Counting samples a window, and we a far longer time, so most pages bring us nothing."""
        stored = self._stored.levels.held.get(0)
        if stored is None or self._matches is None:
            return True
        if page.level > _levels_at(np.array([page.end + self._early]), stored.until)[0]:
            return True
        rows, ranking = Rows.read(page.rows), self._labels if page.labels else self._examples
        rows = rows[ranking.ranks(rows) >= _levels_at(self._held_to(rows, ranking), stored.until)]
        entrants = rows.tickets.tobytes() + rows.times.tobytes() + rows.cells.tobytes()
        before = self._entrants.pop(page.key, b"")
        self._entrants[page.key] = entrants
        if len(self._entrants) > _OPEN_PAGES:
            del self._entrants[next(iter(self._entrants))]
        return entrants not in (b"", before)

    def _held_to(self, rows: Rows, ranking: Ranking) -> Floats:
        """A label is held to the level of the latest example that it may belong to."""
        return rows.times + (self._early if ranking.labels else 0)

    def _update(self, oldest: float, now: float) -> Matches:
        until = self._levels_until(oldest)
        examples, labels = self._merged(self._examples), self._merged(self._labels)
        self._inbox = {}
        examples = self._fitted(examples[examples.times > oldest], self._examples, until)
        waited_out = labels.times < now - max(self._span, self._early)
        labels = labels[~waited_out | np.isin(labels.tickets, examples.tickets)]
        labels = self._fitted(labels, self._labels, until)
        levels = _levels_at(examples.times, until)
        kept = self._examples.ranks(examples) >= levels
        examples, levels = examples[kept].without_departed(), levels[kept]
        self._store(examples, labels, until)

        _, rows, found = np.intersect1d(examples.tickets, labels.tickets, True, True)
        truth = np.full(len(examples), UNANSWERED)
        truth[rows] = labels_of(labels.cells[found]).ravel()
        telling = np.flatnonzero(_plain_ranks(labels) >= max(until, default=0))
        telling = telling[np.argsort(labels.times[telling], kind="stable")]
        chances = self._examples.chances(examples, levels)
        return Matches(examples, chances, truth, labels.times[telling], np.isin(telling, found))

    def _levels_until(self, oldest: float) -> dict[int, float]:
        """Up to what time each level holds."""
        stored = self._stored.levels.held.get(0)
        if stored and stored.only_positives != self._truth.only_positives:
            log.warning(
                "truth.reported of %r has changed, so its sample starts again", self._domain
            )
            self._stored.forget()
            stored = None
        until = dict(stored.until) if stored else {}
        for page in self._inbox.values():
            until[page.level] = max(until.get(page.level, 0), page.end + self._early)
        return {level: time for level, time in until.items() if level and time > oldest}

    def _merged(self, ranking: Ranking) -> Rows:
        entries = self._stored.labels if ranking.labels else self._stored.examples
        pages = [page.rows for _, page in entries.in_order()]
        pages += [page.rows for page in self._inbox.values() if page.labels == ranking.labels]
        return Rows.merged(list(map(Rows.read, pages)), latest=ranking.labels)

    def _fitted(self, rows: Rows, ranking: Ranking, until: dict[int, float]) -> Rows:
        """The rows that reach their levels, with one more level in `until` if they are too many."""
        times = self._held_to(rows, ranking)
        ranks = ranking.ranks(rows)
        kept = ranks >= _levels_at(times, until)
        if level := ranking.level_to_fit(ranks[kept]):
            reach = float(times.max()) + self._span / _STEPS
            until[level] = max(until.get(level, 0), reach)
        return rows[kept & (ranks >= level)]

    def _store(self, examples: Rows, labels: Rows, until: dict[int, float]) -> None:
        levels = [Levels(self._truth.only_positives, until)] if len(examples) + len(labels) else []
        self._stored.levels.replace_all(levels)
        self._stored.examples.replace_all(list(map(RowsPage, examples.pages())))
        self._stored.labels.replace_all(list(map(RowsPage, labels.pages())))


def _levels_at(times: Floats, until: dict[int, float]) -> Ints:
    """The highest level that holds at each time."""
    ends = sorted(until, key=until.__getitem__)
    highest = np.maximum.accumulate([0, *reversed(ends)])[::-1]
    levels: Ints = highest[np.searchsorted([until[level] for level in ends], times)]
    return levels
