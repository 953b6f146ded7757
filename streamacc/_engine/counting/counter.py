"""Counts one domain's examples into panes."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from operator import methodcaller
from typing import Any

from streamacc._config.config import Config
from streamacc._engine.counting.commit import CELLS_PER_RECORD, Commit
from streamacc._engine.counting.labels import combined_labels
from streamacc._engine.counting.sampling import Sampling
from streamacc._engine.counting.tally import Batch, RowBuffer, Tally
from streamacc._examples.decoder import Decoder, Layout
from streamacc._formats.rejection import Rejection
from streamacc._summaries.key import linked_family
from streamacc._wire.counts import Part
from streamacc._wire.framing import StoredTable
from streamacc._wire.state import Model

log = logging.getLogger(__name__)


class DomainCounter:
    """The methods that count return the work that they add to the commit, in cells."""

    def __init__(
        self, config: Config, domain: str, run: str, numbers: Iterator[int], now: float
    ) -> None:
        self.domain = domain
        self.reader = Decoder(config, domain)
        self.linked = config.is_linked(domain)
        self._last_used = -math.inf  # so a domain whose records are all rejected holds no place
        self._run = run
        self._numbers = numbers
        self._settings = self.reader.settings
        self._panes_hash = config.panes_hash(domain)
        self._decoding_hash = config.decoding_hash(domain)
        self._duration = self._settings.window.duration
        self._pane_seconds = self._settings.window.pane_seconds
        self._ordinary = linked_family(domain) is None
        audited = self._ordinary and self._settings.audit.enabled
        self._sampling = Sampling(config, domain, run) if audited else None
        self._labelled = self._ordinary and config.kafka.labels_topic is not None
        self.needs_ids = audited or self._labelled
        self._label_cost = CELLS_PER_RECORD if self._labelled else 0
        self._tallies: dict[int, Tally] = {}
        self._swept = now

    def pane(self, time: float, now: float, latest: float = math.inf) -> int:
        """The pane of a record that is neither dated after `latest` nor too late for the window."""
        if time > latest:
            raise Rejection("future", "the record is dated past limits.future from now", time)
        pane = math.floor(time / self._pane_seconds)
        if time < now - self._duration and pane < self._settings.window.oldest_pane(now):
            raise Rejection("late", "the record is older than window.duration", time)
        return pane

    def count(self, outputs: Mapping[str, Any], example_id: str | None, pane: int) -> int:
        names = tuple(outputs)
        layout = self.reader.layouts.get(names) or self._layout_of(outputs)
        cells = layout.row(outputs)
        cost = len(cells) + self._label_cost
        try:
            rows = self._tallies[pane].rows[layout]
        except KeyError:
            rows = self._new_rows(pane, layout)
            cost += CELLS_PER_RECORD
        rows.cells.fromlist(cells)
        if self.needs_ids:
            rows.ids.append(example_id)
        return cost

    def count_batch(self, columns: Mapping[str, Any], ids: Sequence[str | None], pane: int) -> int:
        layout = self.reader.layout(tuple(columns), methodcaller("rows", columns, len(ids)))
        cells = layout.rows(columns, len(ids))
        cost = cells.size + len(ids) * self._label_cost
        try:
            rows = self._tallies[pane].rows[layout]
        except KeyError:
            rows = self._new_rows(pane, layout)
            cost += CELLS_PER_RECORD
        rows.cells.frombytes(cells.tobytes())
        if self.needs_ids:
            rows.ids.extend(ids)
        return cost

    def vet(self, outputs: Mapping[str, Any], now: float) -> None:
        """Reject now what could not be counted later."""
        (self.reader.layouts.get(tuple(outputs)) or self._layout_of(outputs)).row(outputs)
        self._last_used = now

    def note_closed_early(self, pane: int) -> None:
        self._tallies[pane].closed_early += 1

    def flush(self, commit: Commit, model: Model | None, now: float) -> None:
        """Add the parts that changed to the commit, and let go of those that are done."""
        counted: list[Batch] = []
        for pane, tally in list(self._tallies.items()):
            if batches := tally.take_batches():
                examples = tally.add(batches, self._settings.max_binned)
                commit.examples += examples if self._ordinary else 0
                commit.messages += self._parts(pane, tally)
                counted += batches
                tally.written = self._last_used = now
            if tally.sealed or now - tally.written > self._pane_seconds:
                del self._tallies[pane]
        if counted and self._sampling:
            commit.messages.append(self._sampling.offer(counted, now))
        if counted and self._labelled:
            self._label(counted, model, commit)
        if now - self._swept > self._duration:
            self._forget_departed_classifiers()
            self._swept = now

    def idle(self, now: float) -> bool:
        return not self._tallies and now - self._last_used > self._duration

    def _layout_of(self, outputs: Mapping[str, Any]) -> Layout:
        return self.reader.layout(tuple(outputs), methodcaller("row", outputs))

    def _label(self, batches: list[Batch], model: Model | None, commit: Commit) -> None:
        """A fault here must not fail the commit, which would stop every domain's counting."""
        model = model if model and model.decoding_hash == self._decoding_hash else None
        try:
            for batch in batches:
                commit.labels += combined_labels(self.domain, self._settings, model, batch)
        except Exception:
            log.exception("could not combine the labels of %r; counting goes on", self.domain)

    def _new_rows(self, pane: int, layout: Layout) -> RowBuffer:
        if pane not in self._tallies:
            self._tallies[pane] = Tally(next(self._numbers))
        rows = self._tallies[pane].rows[layout] = RowBuffer()
        return rows

    def _parts(self, pane: int, tally: Tally) -> Iterator[Part]:
        for index, table in enumerate(tally.slices()):
            first = index == 0
            yield Part(
                run=self._run,
                number=tally.number if first else next(self._numbers),
                domain=self.domain,
                panes_hash=self._panes_hash,
                pane=pane,
                end=(pane + 1) * self._pane_seconds,
                table=StoredTable.of(table),
                closed_early=tally.closed_early if first else 0,
            )

    def _forget_departed_classifiers(self) -> None:
        """Layouts are made again on demand, so those held were all used since the last sweep."""
        layouts = self.reader.layouts
        self.reader.keep_only({name for layout in layouts.values() for name in layout.classifiers})
        layouts.clear()
