"""Counts one table's examples into panes."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamacc._config.config import Config
from streamacc._config.domain import DomainSettings
from streamacc._config.fingerprint import Fingerprint
from streamacc._counting.commit import CELLS_PER_RECORD, Commit
from streamacc._counting.parts import OpenPart, RowBuffer, slices
from streamacc._kinds.decoder import Decoder
from streamacc._kinds.tally import Tally
from streamacc._labels.audit.sampling import Sampling
from streamacc._labels.late.ranking import Ranking
from streamacc._labels.late.remembering import Remembering, example_rows
from streamacc._methods.posterior import likeliest, vote_shares
from streamacc._records.attributes import Described, Fields
from streamacc._records.batch import Batch, Examples
from streamacc._records.rejection import Rejection
from streamacc._records.shapes import ListHabits
from streamacc._results import SCHEMA
from streamacc._summaries.cells import coarse, has_output, labels_of
from streamacc._wire.counts import Part
from streamacc._wire.framing import StoredTable, stored_name
from streamacc._wire.published import CombinedLabel, written_classes
from streamacc._wire.state import Model

log = logging.getLogger(__name__)

_CELLS_PER_CONTEXT = 500  # which bounds the text held between commits
_TALLIES_AT_ONCE = 100


class PaneCounter:
    """The methods that count return the work that they add to the commit, in cells."""

    def __init__(
        self, config: Config, decoder: Decoder, run: str, numbers: Iterator[int], now: float
    ) -> None:
        self.decoder = decoder
        self.key = key = decoder.key
        self.settings = decoder.settings
        self._run = run
        self._numbers = numbers
        self._fingerprint = Fingerprint.of_panes(config, key)
        self._duration = self.settings.window.duration
        self._pane_seconds = self.settings.window.pane_seconds
        self._parts: dict[int, OpenPart] = {}  # by pane, the one written longest ago first
        self._changed: set[int] = set()  # a backlog opens too many to visit at each commit
        self._last_used = -math.inf  # so a domain whose records are all rejected holds no place
        self._swept = now
        domain = not key.linked
        audited = domain and self.settings.audit.enabled
        self._sampling = Sampling(config, key.name, run) if audited else None
        self.remembering = None
        if domain and (truth := self.settings.truth):
            self.remembering = Remembering(config, key.name, run, Ranking(truth, labels=False))
        labelled = (
            domain and bool(self.settings.class_names) and config.kafka.labels_topic is not None
        )
        self._model_hash = config.decoding_hash(key.name) if labelled else None
        self.segments, self.context = Fields.of(self.settings)
        self.described = bool(self.segments.names or self.context.names)
        self._example_cost = CELLS_PER_RECORD if labelled else 0
        self._example_cost += len(self.segments.names) + _CELLS_PER_CONTEXT * bool(
            self.context.names
        )
        self.feeds_link = domain and config.is_linked(key.name)
        self.habits = ListHabits()
        self.joins_whole = self.settings.join.whole_records
        self.needs_ids = any(
            (audited, labelled, self.feeds_link, self.joins_whole, self.remembering)
        )

    def pane(self, time: float, now: float, latest: float = math.inf) -> int:
        """The pane of a record that is neither dated after `latest` nor too late for the window."""
        if time > latest:
            raise Rejection("future", "the record is dated past limits.future from now", time)
        pane = math.floor(time / self._pane_seconds)
        if time < now - self._duration and pane < self.settings.window.oldest_pane(now):
            raise Rejection("late", "the record is older than window.duration", time)
        return pane

    def count(
        self, outputs: Mapping[str, Any], example_id: str | None, pane: int, about: Described
    ) -> int:
        """The fast path, for one example."""
        layout = self.decoder.layouts.get(tuple(outputs)) or self.decoder.layout_of(outputs)
        cells = layout.row(outputs)
        cost = len(cells) + self._example_cost
        try:
            rows = self._parts[pane].buffers[layout]
        except KeyError:
            rows = self._part(pane).buffers[layout] = RowBuffer(layout)
            cost += CELLS_PER_RECORD
        rows.cells.fromlist(cells)
        if self.needs_ids:
            rows.ids.append(example_id)
        if self.described:
            rows.segments += self.segments.row(about.segments)
            if self.context.names:
                rows.context += self.context.row(about.context)
        return cost

    def count_batch(self, batch: Batch, pane: int) -> int:
        examples = self.decoder.decode(batch)
        if examples.classifiers:
            self._part(pane).batches.append(examples)
        return CELLS_PER_RECORD + examples.cells.size + len(batch) * self._example_cost

    def vet(self, outputs: Mapping[str, Any], now: float) -> None:
        """Reject now what could not be counted later."""
        (self.decoder.layouts.get(tuple(outputs)) or self.decoder.layout_of(outputs)).row(outputs)
        self._last_used = now

    def note_incomplete(self, pane: int, early: bool, alone: bool) -> None:
        """Of an example that the join has closed, and that has just been counted."""
        self._parts[pane].closed_early += early
        self._parts[pane].closed_alone += alone and not self.key.linked

    @staticmethod
    def flush(
        counters: Sequence["PaneCounter"], commit: Commit, models: Mapping[str, Model], now: float
    ) -> None:
        """Add the parts that changed to the commit, and let go of those that are done."""
        new = {counter: counter._count_new() for counter in counters}
        tallies = [c._parts[pane].tally for c, by_pane in new.items() for pane in by_pane]
        for first in range(0, len(tallies), _TALLIES_AT_ONCE):
            Tally.count_waiting(tallies[first : first + _TALLIES_AT_ONCE])
        for counter, by_pane in new.items():
            counter._write(by_pane, commit, models.get(counter.key.name), now)

    def _count_new(self) -> dict[int, list[Examples]]:
        changed, self._changed = sorted(self._changed), set()
        return {pane: self._parts[pane].count_new(self.decoder) for pane in changed}

    def _write(
        self, by_pane: dict[int, list[Examples]], commit: Commit, model: Model | None, now: float
    ) -> None:
        counted: list[tuple[Examples, float]] = []
        for pane, new in by_pane.items():
            part = self._parts.pop(pane)
            if new:
                gained = part.measure()
                commit.examples += 0 if self.key.linked else gained
                commit.messages += self._messages(pane, part)
                # When they had all happened. A pane holds the times after its start, up to its end.
                start, end = pane * self._pane_seconds, (pane + 1) * self._pane_seconds
                by = min(end, max(now, math.nextafter(start, end)))
                counted += [(examples, by) for examples in new]
                part.written = self._last_used = now
            if not part.sealed:
                self._parts[pane] = part
        self._close_quiet_parts(now)
        if counted and self._sampling:
            commit.messages.append(self._sampling.offer(counted, now))
        if counted and self.remembering:
            rows = [example_rows(*each, self.settings.segments) for each in counted]
            commit.messages += self.remembering.offer(rows, now)
        if counted and self._model_hash:
            self._label([examples for examples, _ in counted], model, commit)
        if now - self._swept > self._duration:
            self.decoder.forget_unused()
            self._swept = now

    @property
    def used(self) -> bool:
        return bool(self._parts) or self._last_used > -math.inf

    def idle(self, now: float) -> bool:
        return not self._parts and now - self._last_used > self._duration

    def _close_quiet_parts(self, now: float) -> None:
        while self._parts:
            pane = next(iter(self._parts))
            if now - self._parts[pane].written <= self._pane_seconds:
                return
            del self._parts[pane]

    def _part(self, pane: int) -> OpenPart:
        """The part that is about to be added to."""
        self._changed.add(pane)
        if pane not in self._parts:
            self._parts[pane] = OpenPart(
                next(self._numbers), self.decoder.kind.tally(self.settings.max_binned)
            )
        return self._parts[pane]

    def _messages(self, pane: int, part: OpenPart) -> Iterator[Part]:
        whole = part.tally.table()
        tables = [whole] if part.examples and not part.sealed else slices(whole)
        for index, table in enumerate(tables):
            first = index == 0
            yield Part(
                run=self._run,
                number=part.number if first else next(self._numbers),
                name=stored_name(self.key),
                panes_hash=self._fingerprint.hash,
                hash_parts=self._fingerprint.parts,
                pane=pane,
                end=(pane + 1) * self._pane_seconds,
                table=StoredTable.of(table),
                closed_early=part.closed_early if first else 0,
                closed_alone=part.closed_alone if first else 0,
                not_exclusive=part.not_exclusive,
                warnings=self.decoder.warnings if first else (),
                sealed=part.sealed,
            )

    def _label(self, counted: list[Examples], model: Model | None, commit: Commit) -> None:
        """A fault here must not fail the commit, which would stop every domain's counting."""
        model = model if model and model.decoding_hash == self._model_hash else None
        try:
            for examples in counted:
                commit.combined_labels += _combined_labels(examples, self.settings, model)
        except Exception:
            log.exception("could not combine the labels of %r; counting goes on", self.key.name)


def _combined_labels(
    examples: Examples, settings: DomainSettings, model: Model | None
) -> Iterator[CombinedLabel]:
    """Until the domain has a solution the vote stands in, and each record says which it was."""
    named = np.array([name is not None for name in examples.ids], bool)
    rows = np.flatnonzero(named & has_output(examples.cells).any(axis=1))
    classes = written_classes(settings)
    if model is None:
        method, posterior = "majority", vote_shares(labels_of(examples.cells[rows]), len(classes))
    else:
        method = model.method
        posterior = model.labeller().posterior(examples.classifiers, coarse(examples.cells[rows]))
    labels, confidences = likeliest(posterior)
    for row, label, confidence in zip(rows.tolist(), labels, confidences.tolist(), strict=True):
        yield CombinedLabel(
            SCHEMA, examples.domain, str(examples.ids[row]), classes[label], confidence, method
        )
