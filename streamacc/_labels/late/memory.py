"""What is remembered of a domain's examples and late labels: two samples of bounded size.

Whoever raises a level, here or in counting, says up to what time it holds. Every row up to that
time must then reach it, so each example has one known chance of being kept with its label.
"""

import dataclasses
import math
from functools import partial

import numpy as np
from msgspec.structs import replace

from streamacc._config.config import Config
from streamacc._config.monitors import TruthSettings
from streamacc._kinds.classes.ratings import DoubtfulRatings, PeoplesRatings
from streamacc._labels.late.matching import (
    Arrivals,
    Matches,
    Repeats,
    is_among,
    matched,
    once_positive,
    queued,
    suspicion,
)
from streamacc._labels.late.pages import Pages
from streamacc._labels.late.ranking import (
    HEAD_START,
    LEVELS_PER_HALVING,
    Ranking,
    levels_at,
    plain_ranks,
)
from streamacc._labels.late.ratings import with_ratings_settled
from streamacc._labels.reading import domain_reading
from streamacc._labels.rows import Rows
from streamacc._summaries.cells import Floats, has_output
from streamacc._units import HOUR
from streamacc._wire.counts import Remembered
from streamacc._wire.entries import Entries, Store
from streamacc._wire.monitors import LabelGap, Levels, RowsPage

STEPS = 24  # in which a span expires
_MOST_UNMERGED = 200  # pages
_OPEN_PAGES = 16  # about as many as runs write again at each commit


class StoredMemory(Store):
    """The entries, which every domain can restore and delete whatever its config now says."""

    def __init__(self) -> None:
        self.examples = Entries("examples", RowsPage)
        self.labels = Entries("labels", RowsPage)
        self.levels = Entries("levels", Levels)
        super().__init__(self.examples, self.labels, self.levels)

    @property
    def latest(self) -> float:
        pages = *self.examples.held.values(), *self.labels.held.values()
        return max((Rows.read(page.rows).times.max() for page in pages), default=0.0)


class TruthMemory:
    def __init__(
        self, config: Config, domain: str, truth: TruthSettings, stored: StoredMemory
    ) -> None:
        self._settings = settings = config.domain(domain)
        self._truth, self._stored = truth, stored
        self._classes_hash = config.classes_hash(domain)
        self._reading = domain_reading(config, domain)
        self._ratings = PeoplesRatings.of(settings)
        self._span, self._pane = settings.audit.span, settings.window.pane_seconds
        self._early = max(settings.window.duration, config.limits.future, HOUR)  # a label can wait
        self._examples, self._labels = Ranking(truth, labels=False), Ranking(truth, labels=True)
        self._inbox: dict[bytes, Remembered] = {}
        self._entrants: dict[bytes, bytes] = {}  # of the pages that came last, by key
        self._held: tuple[Pages, Pages] | None = None  # examples and labels
        self._matches: tuple[tuple[str, ...], Matches] | None = None
        self._expired_until = 0.0

    @property
    def levels(self) -> Levels:
        return self._stored.levels.held.get(0) or Levels(self._truth.favours_flagged, {})

    def receive(self, page: Remembered, now: float) -> None:
        readable = page.reading or page.rejected or page.classes_hash == self._classes_hash
        if readable and self._is_news(page):
            # Under one key, rows leave a page only for an earlier page or for want of rank.
            self._inbox[page.key] = page
            if len(self._inbox) >= _MOST_UNMERGED:
                self.update(now)

    def update(self, now: float) -> tuple[Pages, Pages]:
        step = self._span / STEPS
        oldest = (now - self._truth.longest - self._span) // step * step
        if self._held is None or self._inbox or oldest > self._expired_until:
            self._expired_until = max(oldest, self._expired_until)
            self._held, self._matches = self._updated(self._expired_until, now), None
        return self._held

    def has_changed(self, now: float) -> bool:
        """Whether something has come or expired since the last `matches`."""
        self.update(now)
        return self._matches is None

    def matches(self, classifiers: tuple[str, ...], now: float) -> Matches:
        """The same object until something has come or expired."""
        held = self.update(now)
        if self._matches is None or self._matches[0] != classifiers:
            self._matches = classifiers, self._match(*held, classifiers)
        return self._matches[1]

    def record(self, gaps: list[LabelGap], flagged_gaps: list[LabelGap]) -> None:
        """A gap outlasts the labels that showed it."""
        if (levels := replace(self.levels, gaps=gaps, flagged_gaps=flagged_gaps)) != self.levels:
            self._stored.levels.put(0, levels)

    def _is_news(self, page: Remembered) -> bool:
        """Counting samples a window, and we a far longer time, so most pages bring us nothing."""
        until = self.levels.until
        switched = page.only_positives != self._truth.favours_flagged
        if self._held is None or page.rejected or switched:
            return True
        if page.level > levels_at(np.array([page.end + self._early]), until)[0]:
            return True
        rows, ranking = Rows.read(page.rows), self._labels if page.labels else self._examples
        rows = rows[ranking.ranks(rows) >= levels_at(self._held_to(rows.times, ranking), until)]
        entrants = rows.tickets.tobytes() + rows.times.tobytes() + rows.cells.tobytes()
        before = self._entrants.pop(page.key, b"")
        self._entrants[page.key] = entrants
        if len(self._entrants) > _OPEN_PAGES:
            del self._entrants[next(iter(self._entrants))]
        return entrants not in (b"", before)

    def _held_to(self, times: Floats, ranking: Ranking) -> Floats:
        """A label is held to the level of the latest example that it may belong to."""
        return times + (self._early if ranking.labels else 0)

    def _updated(self, oldest: float, now: float) -> tuple[Pages, Pages]:
        levels = self._levels_since(oldest)
        examples, labels = self._merged(self._examples), self._merged(self._labels)
        self._inbox = {}
        examples = self._fitted(examples[examples.times > oldest], self._examples, levels.until)
        wanted = is_among(labels.tickets, examples.tickets) & (labels.times > oldest - self._early)
        labels = labels[wanted | (labels.times >= now - max(self._span, self._early))]
        labels = self._fitted(labels, self._labels, levels.until)
        ranks = examples.column(self._examples.ranks)
        examples = examples[ranks >= levels_at(examples.times, levels.until)]
        needed = len(examples) or len(labels) or levels.rejected
        if self._held is None:  # so that it is stored again with the pages, under today's config
            self._stored.levels.replace_all([])
        self._stored.levels.replace_all([levels] if needed else [])
        self._stored.examples.replace_all(list(examples.stored()))
        self._stored.labels.replace_all(list(labels.stored()))
        return examples, labels

    def _levels_since(self, oldest: float) -> Levels:
        stored, ours = self.levels, self._truth.favours_flagged
        raised = [(stored.only_positives, *each) for each in stored.until.items()]
        rejected, switched = dict(stored.rejected), list(stored.switched)
        if stored.only_positives != ours:
            switched.append(float(self._stored.latest))
        for key, page in self._inbox.items():
            raised.append((page.only_positives, page.level, page.end + self._early))
            if page.rejected:
                rejected[key.decode()] = page.rejected
            elif page.only_positives != ours:
                latest = float(Rows.read(page.rows).times.max(initial=0))
                switched[-1:] = [max([latest, *switched[-1:]])]
        until: dict[int, float] = {}
        for only_positives, level, time in raised:
            if level and time > oldest:
                # Rows that were sampled with no head start are fair only at a level that undoes it.
                fair = level + HEAD_START * (ours and not only_positives)
                until[fair] = max(until.get(fair, 0), time)
        return replace(
            stored,
            only_positives=ours,
            until=until,
            rejected={key: each for key, each in rejected.items() if each.last > oldest},
            switched=[time for time in switched if time > oldest],
        )

    def _merged(self, ranking: Ranking) -> Pages:
        entries = self._stored.labels if ranking.labels else self._stored.examples
        pages: list[RowsPage | Remembered] = [page for _, page in entries.in_order()]
        pages += [page for page in self._inbox.values() if page.labels == ranking.labels]
        read = [(page.reading or self._reading, Rows.read(page.rows)) for page in pages]
        return Pages(read).distinct(latest=ranking.labels)

    def _fitted(self, rows: Pages, ranking: Ranking, until: dict[int, float]) -> Pages:
        """The rows that reach their levels, with more levels in `until` if they are too many."""
        times, ranks = self._held_to(rows.times, ranking), rows.column(ranking.ranks)
        kept = ranks >= levels_at(times, until)
        window, step = self._settings.window.duration, self._span / STEPS
        raised = ranking.levels_to_fit(ranks[kept], times[kept], window, step)
        for level, end in raised.items():
            until[level] = max(until.get(level, 0), end)
        return rows[kept & (ranks >= levels_at(times, raised))]

    def _match(self, held: Pages, labelled: Pages, classifiers: tuple[str, ...]) -> Matches:
        try:
            labels = with_ratings_settled(labelled.labels(self._reading), self._ratings)
        except DoubtfulRatings as doubt:  # its examples go too, or they would pass for unlabelled
            none = self._match(Pages([]), Pages([]), classifiers)
            return dataclasses.replace(none, refusal=doubt.notice)
        order, levels = np.lexsort((held.tickets, held.times)), self.levels
        examples = held.outputs(classifiers, self._reading)[order]
        labels = labels[np.argsort(labels.times, kind="stable")]
        head_start = held.column(self._examples.ranks)[order] - plain_ranks(examples)
        odds = np.maximum(levels_at(examples.times, levels.until) - head_start, 0)
        # An example's time is known only to its pane.
        starts = (np.ceil(examples.times / self._pane) - 1) * self._pane
        highest, within = max(levels.until, default=0), self._truth.longest
        repeats = Repeats(examples)
        doubted = examples.times <= levels.ambiguous_until
        if repeats.are_other_examples() or doubted.any():
            # Only of these ids is every rival example kept, whatever its time and its outputs.
            odds = levels_at(starts - within - self._pane - self._early, levels.until)
            usable = plain_ranks(examples) >= odds
            ambiguous = repeats.closer_than(within, starts)
            if (latest := float(examples.times[ambiguous].max(initial=0))) > levels.ambiguous_until:
                self._stored.levels.put(0, replace(levels, ambiguous_until=latest))
            ambiguous |= doubted & (starts - within < self._expired_until)
            truth, heard = matched(examples, starts, labels, self._early, within + self._pane)
        else:
            usable, ambiguous = ~repeats.copies(), np.zeros(len(examples), bool)
            truth, heard = np.zeros(len(examples), np.int64), np.zeros(len(examples))
            found = matched(examples[usable], starts[usable], labels, self._early, math.inf)
            truth[usable], heard[usable] = found
        # Whether an example was reviewed must show in the outputs that are left of it.
        verdicts = held.column(partial(queued, self._settings))[order]
        judged = has_output(examples.cells).any(axis=1) | (not classifiers)
        judged &= queued(self._settings, examples) == verdicts
        suspected = held.column(suspicion)[order]
        telling = labels[plain_ranks(labels) >= highest]
        return Matches(
            examples.without_departed(),
            np.exp2(-odds / LEVELS_PER_HALVING),
            truth,
            heard,
            int(ambiguous.sum()),
            telling.times,
            is_among(telling.tickets, examples.tickets),
            verdicts == 1,
            suspected,
            judged,
            once_positive(examples, labels),
            reports=self._reports(labels, examples[suspected > 0]),
        )[usable & ~ambiguous]

    def _reports(self, labels: Rows, flagged: Rows) -> Arrivals:
        """The labels whose examples would be remembered by now, had they been flagged."""
        if not self._truth.only_positives:
            return Arrivals()
        wait = (self._truth.flagged or self._truth).within + self._pane
        odds = np.maximum(levels_at(labels.times - wait, self.levels.until) - HEAD_START, 0)
        own = (plain_ranks(labels) >= odds) & ~is_among(labels.tickets, flagged.tickets)
        return Arrivals(labels.times[own], np.exp2(odds[own] / LEVELS_PER_HALVING))
