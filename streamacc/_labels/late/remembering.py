"""The counting side of the two samples: examples and late labels, on their way to the owner."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from streamacc._config.config import Config
from streamacc._labels.late.ranking import Ranking
from streamacc._labels.reading import domain_reading
from streamacc._labels.rows import NO_ROWS, Rows, tickets_of
from streamacc._records.attributes import tags_of
from streamacc._records.batch import Examples
from streamacc._summaries.cells import has_output
from streamacc._wire.counts import Remembered
from streamacc._wire.monitors import StoredRows

BLANK = StoredRows((), b"", b"", b"")
_TICK = 1e-6  # seconds


class Remembering:
    """One run's sample of one kind of row. It starts anew with each window of the clock.

    Pages are written again under the same keys, so the topic holds one sample for each window,
    whatever the traffic.
    """

    def __init__(self, config: Config, domain: str, run: str, ranking: Ranking) -> None:
        settings = config.domain(domain)
        self.end = -math.inf
        self._run, self._domain, self._ranking = run, domain, ranking
        self._classes_hash = config.classes_hash(domain)
        self._reading = domain_reading(config, domain)
        remembered = ranking.settings.longest + settings.audit.span
        self._seconds = min(settings.window.duration, remembered)
        self._rows, self._level = NO_ROWS, 0
        self._written: dict[int, tuple[int, StoredRows]] = {}

    def level(self, now: float) -> int:
        return self._level if now < self.end else 0

    def offer(self, offered: Sequence[Rows], now: float, floor: int = 0) -> list[Remembered]:
        """The pages that these rows change, at a level of at least `floor`."""
        if now >= self.end:
            self.end = (now // self._seconds + 1) * self._seconds
            self._rows, self._level, self._written = NO_ROWS, 0, {}
        ranking = self._ranking
        entrants = [rows[ranking.ranks(rows) >= self._level] for rows in offered]
        if not any(map(len, entrants)) and floor <= self._level:
            return []
        rows = Rows.joined([self._rows, *entrants])
        rows = rows if ranking.labels else _told_apart(rows, len(self._rows))
        ranks = ranking.ranks(rows)
        self._level = max(self._level, floor, ranking.level_to_fit(ranks))
        self._rows = rows[ranks >= self._level]
        before = self._written
        pages = list(self._rows.pages())
        pages += [BLANK] * (len(before) - len(pages))  # so that compaction frees those left over
        self._written = {number: (self._level, page) for number, page in enumerate(pages)}
        return [
            Remembered(
                run=self._run,
                domain=self._domain,
                classes_hash=self._classes_hash,
                only_positives=ranking.settings.favours_flagged,
                labels=ranking.labels,
                end=self.end,
                number=number,
                level=level,
                rows=page,
                reading=self._reading,
            )
            for number, (level, page) in self._written.items()
            if before.get(number) != (level, page)
        ]


def _told_apart(rows: Rows, known: int) -> Rows:
    """A row is known by its ticket and time, so each new example of an id is a tick earlier."""
    order = np.argsort(rows.tickets, kind="stable")
    tickets, repeats = rows.tickets[order], np.empty(len(rows))
    repeats[order] = np.arange(len(rows)) - np.searchsorted(tickets, tickets)
    repeats[:known] = 0
    return replace(rows, times=rows.times - _TICK * repeats)


def example_rows(examples: Examples, time: float, fields: Sequence[str]) -> Rows:
    """Those that a label could find and judge."""
    named = np.array([id_ is not None for id_ in examples.ids], bool)
    usable = named & has_output(examples.cells).any(axis=1)
    ids, times = list(compress(examples.ids, usable.tolist())), np.full(usable.sum(), time)
    tags = {name: each[usable] for name, each in tags_of(examples.values_of(fields)).items()}
    return Rows(examples.classifiers, tickets_of(ids), times, examples.cells[usable], tags)
