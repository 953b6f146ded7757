"""The ids that counting keeps of a pane, for the owner to draw its requests from.

Each example gets a random ticket. The lowest few tickets of each hard pattern are kept, so that
rare patterns are there to be asked about, and the lowest of all fill the room that is left.
Within a pattern every example has the same chance, so a kept one stands for a known number.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from streamacc._kinds.kind import Kind
from streamacc._labels.rows import NO_ROWS, Rows, tickets_of
from streamacc._records.batch import Column
from streamacc._summaries.cells import CELLS_PER_CLASS, Cells, Floats, Ints, has_output
from streamacc._summaries.scores import stored_steps, with_stored_steps
from streamacc._summaries.segments import Tags, read_tags, stored_tags
from streamacc._wire.monitors import Sample

_PATTERNS = 63  # that get a stratum each; those that turn up later share one more
_MOST_KEPT = 1024
_MOST_BYTES = 200_000
_BACKLOG = 2048  # examples are sifted this many at a time, so that small batches cost little


class Sampler:
    """Samples one pane. The same seed and examples give the same sample."""

    def __init__(self, seed: int, kind: Kind) -> None:
        self._kind = kind
        self._rng = np.random.default_rng(seed % 2**64)
        self._kept = NO_ROWS
        self._waiting: list[Rows] = []
        self._ids: list[str | None] = []  # of the kept examples, and then of those waiting
        self._context: dict[str, list[str | None]] = {}  # by field, beside the ids
        self._strata: Ints = np.empty(0, np.int64)
        self._stratum_of: dict[int, int] = {}
        self._totals = np.zeros(_PATTERNS + 1, np.int64)
        self._without_ids = 0
        self._room = _MOST_KEPT

    def offer(
        self,
        classifiers: Sequence[str],
        cells: Cells,
        ids: Sequence[str | None],
        time: float,
        tags: Mapping[str, Tags],
        context: Mapping[str, Column],
    ) -> None:
        """Every offer has the same fields of context."""
        tickets, times = np.zeros(len(ids), np.uint64), np.full(len(ids), time)
        self._waiting.append(Rows(tuple(classifiers), tickets, times, cells.copy(), tags))
        self._ids.extend(ids)
        for name, column in context.items():
            self._context.setdefault(name, []).extend(column)
        if len(self._ids) - len(self._kept) >= _BACKLOG:
            self._sift()

    def sample(self) -> Sample:
        """Everything offered so far."""
        self._sift()
        return Sample(
            classifiers=self._kept.classifiers,
            ids=[id_ for id_ in self._ids if id_ is not None],
            cells=self._kept.cells.astype(self._kind.stored).tobytes(),
            strata=self._strata.astype(np.uint8).tobytes(),
            totals=self._totals[: len(self._stratum_of) + bool(self._totals[-1])].tolist(),
            without_ids=self._without_ids,
            contexts=self._contexts() or None,
            times=self._kept.times.astype("<f8").tobytes(),
            segments=stored_tags(self._kept.segments),
            steps=stored_steps(self._kept.cells),
        )

    def _sift(self) -> None:
        if not self._waiting:
            return
        self._kept, self._waiting = Rows.joined([self._kept, *self._waiting]), []
        answered = has_output(self._kept.cells).any(axis=1)
        named = np.array([id_ is not None for id_ in self._ids], bool)
        self._without_ids += int(np.count_nonzero(answered & ~named))
        if not (usable := answered & named).all():
            self._keep(usable.nonzero()[0])

        strata = self._stratify(self._kept.cells[len(self._strata) :])
        self._totals += np.bincount(strata, minlength=len(self._totals))
        self._kept.tickets[len(self._strata) :] = self._rng.integers(2**64, None, len(strata), "u8")
        self._strata = np.concatenate([self._strata, strata])
        self._keep_lowest()
        while self._room > len(self._totals) and self._bytes() > _MOST_BYTES:
            self._room //= 2
            self._keep_lowest()

    def _stratify(self, cells: Cells) -> Ints:
        """Patterns are told apart by a hash, which a new classifier's silence does not change."""
        salts = np.array([zlib.crc32(name.encode()) for name in self._kept.classifiers], np.int64)
        patterns = self._kind.patterns(self._kept.classifiers, cells)
        each = (patterns // CELLS_PER_CLASS) @ salts
        hashes, counts = np.unique(each, return_counts=True)
        commonest = hashes[(-counts).argsort(kind="stable")[:_PATTERNS]]
        for pattern in commonest.tolist():
            if len(self._stratum_of) < _PATTERNS:
                self._stratum_of.setdefault(pattern, len(self._stratum_of))
        strata = [self._stratum_of.get(pattern, _PATTERNS) for pattern in hashes.tolist()]
        return np.array(strata, np.int64)[hashes.searchsorted(each)]

    def _keep_lowest(self) -> None:
        """Both limits only ever tighten, so nothing that was dropped would be kept now."""
        by_ticket = self._kept.tickets.argsort()
        strata = self._strata[by_ticket].astype(np.uint8)
        grouped = strata.argsort(kind="stable")
        rank = np.empty_like(grouped)
        rank[grouped] = np.arange(len(strata)) - strata[grouped].searchsorted(strata[grouped])
        spare = rank >= max(1, self._room // (2 * len(self._totals)))
        kept = by_ticket[spare.argsort(kind="stable")[: self._room]]
        self._keep(kept)
        self._strata = self._strata[kept]

    def _keep(self, kept: Ints) -> None:
        rows = kept.tolist()
        self._kept, self._ids = self._kept[kept], [self._ids[row] for row in rows]
        self._context = {name: [held[row] for row in rows] for name, held in self._context.items()}

    def _contexts(self) -> list[dict[str, str]]:
        return [
            {name: text for name, text in zip(self._context, texts, strict=True) if text}
            for texts in zip(*self._context.values(), strict=True)
        ]

    def _bytes(self) -> int:
        kept = self._kept
        texts = msgspec.msgpack.encode((kept.classifiers, self._ids, self._contexts()))
        cells = kept.cells.size * self._kind.stored.itemsize + len(stored_steps(kept.cells))
        return len(texts) + cells + kept.times.nbytes * (1 + len(kept.segments))


@dataclass(frozen=True, eq=False)
class Candidates:
    """The examples of a pane that can be asked about, from every instance that counted it."""

    rows: Rows
    ids: list[str]
    strata: Ints
    counts: Floats  # how many examples each stands for
    contexts: list[dict[str, str]]

    @classmethod
    def of(cls, samples: Sequence[Sample], kind: Kind, time: float) -> "Candidates":
        """Join samples, each of which keeps its own strata. `time` is for one that kept none."""
        parts, numbers, totals = [], [], list[int]()
        for sample in samples:
            names, size, tags = sample.classifiers, len(sample.ids), read_tags(sample.segments)
            cells = np.frombuffer(sample.cells, kind.stored).reshape(size, len(names))
            cells = with_stored_steps(cells, sample.steps)
            times = np.frombuffer(sample.times, "<f8") if sample.times else np.full(size, time)
            parts.append(Rows(names, tickets_of(sample.ids), times, cells, tags))
            numbers.append(np.frombuffer(sample.strata, np.uint8).astype(np.int64) + len(totals))
            totals += sample.totals
        strata = np.concatenate(numbers)
        counts = np.array(totals, np.float64)[strata] / np.bincount(strata)[strata]
        ids = [id_ for sample in samples for id_ in sample.ids]
        contexts = [c for sample in samples for c in sample.contexts or [{}] * len(sample.ids)]
        return cls(Rows.joined(parts), ids, strata, counts, contexts)
