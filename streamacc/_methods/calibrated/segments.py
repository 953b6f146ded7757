"""Corrects each segment by the labels that are its own.

A segment starts from what agreement makes of it, and is corrected by its rows of the reference and
then by its fresh labels. Those corrections are like the domain's, and start from none, so it
borrows from the domain until it has labels enough to differ. The segments of a field also teach
each other how much they differ.

The domain then follows its segments, since its mix of them may not be that of the labelled
examples. Counts do not show how two fields go together, so the field that says most counts most.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from streamacc._methods.calibrated.base_logits import BaseLogits
from streamacc._methods.calibrated.correction import (
    Correction,
    Patterns,
    TrainingSet,
    moves,
    shifts,
)
from streamacc._methods.calibrated.fresh import Fresh, shared_shifts
from streamacc._methods.calibrated.learning import Lesson, Memory, learn
from streamacc._methods.calibrated.measuring import Measurement, Slice
from streamacc._methods.calibrated.ranking import Scored, Taught
from streamacc._methods.calibrated.score_curves import Curve
from streamacc._methods.calibrated.training_set import AgedLabels
from streamacc._methods.confusion import known_truths, unlabelled
from streamacc._methods.contract import Problem, Solution
from streamacc._methods.draws import Shifts
from streamacc._methods.evidence import TrueLabels, basis_of, labels_by_segment
from streamacc._methods.implied import of_segments
from streamacc._methods.posterior import column_softmax
from streamacc._methods.ragged import Ragged
from streamacc._methods.segments import Split, raked
from streamacc._summaries.cells import Bools, Floats, Ints, labels_of
from streamacc._summaries.reference import Reference
from streamacc._summaries.segments import SegmentKey, owners
from streamacc._summaries.table import EMPTY, Table

_DOUBT = 0.4  # how far any segment is from its domain, as a size of change in `kernels`
_DOUBT_OF_AN_ARM = 0.7  # further, since judges often favour one prompt's style
_MOST_VOTES = 40  # by class


class Field:
    """One field's segments. Its arrays have a row for each of the split's."""

    def __init__(self, problem: Problem, split: Split, base: BaseLogits, memory: Memory) -> None:
        self._problem, self._split, self._base, self._memory = problem, split, base, memory
        self._name, self._keys = next(iter(split.tables)).field, list(split.tables)
        self._scores = [problem.segments[key].score_counts() for key in self._keys]
        doubt = _DOUBT_OF_AN_ARM if self._name in problem.compared else _DOUBT
        self._doubt = np.full_like(base.doubt, doubt)
        self._cells = np.concatenate([table.cells for table in split.tables.values()])
        self._outputs = labels_of(self._cells)
        self._by_reference: Sequence[Correction] = ()
        self._fresh: Fresh | None = None
        self._written = np.zeros(len(self._keys))  # each one's labels that are no silence
        self._known = np.zeros((len(split.counts), len(base.window)))
        self._unlabelled = split.counts.astype(np.float64)
        reference = problem.evidence.reference
        if reference and reference.labelled.segments and "reference" in base.basis:
            keys = sorted(self._keys, key=lambda key: (key.pooled, key.value or ""))
            source = base.source and (base.source, *keys, split.binned, problem.scale)
            learnt = memory.recalled(
                (self._name, "source"), source, lambda: self._learnt(reference, keys)
            )
            self._by_reference = [learnt[key] for key in self._keys] if learnt else ()

    def _learnt(self, reference: Reference, keys: list[SegmentKey]) -> dict[SegmentKey, Correction]:
        """Only what agreement does not show there, since the window has its own to go by."""
        names = self._split.whole.classifiers
        rows = labels_by_segment(reference, self._name, names, self._base.classed)
        if rows is None or (owner := owners(keys, rows.segments, len(rows))).max() < 0:
            return {}

        def counted(some: TrueLabels) -> Table:
            return Table.of(names, some.cells, cast(Ints, some.weight))

        present, whole = np.unique(owner[owner >= 0]), counted(rows)
        split = Split(whole, {keys[at]: counted(rows[owner == at]) for at in present})
        posterior, _ = column_softmax(self._base.logits(whole.cells, np.zeros(len(whole), bool)))
        logits = _logs(split.tilted(posterior.T, anchored=True))
        places = split.rows_of(present.searchsorted(owner), rows.cells)
        scores = [reference.labelled.segments.get(key, EMPTY).score_counts() for key in keys]
        lift = self._base.lift(scores, self._split.coarse(rows.cells), owner)
        patterns = Patterns.of(logits[:, places] + lift, labels_of(rows.cells))
        terms, sets = self._base.terms(rows, _MOST_VOTES, self._problem.scale), []
        for own in (np.flatnonzero(owner == at) for at in range(len(keys))):
            labels = rows.truth[own], rows.weight[own]
            when = np.zeros(len(own), np.int64), np.zeros(1 + bool(len(own)))
            sets.append(TrainingSet(patterns.take(own), terms, *labels, *when, self._doubt))
        learn([Lesson(self._memory, self._name, sets)])
        return dict(zip(keys, self._memory.learnt[self._name], strict=True))

    def reference_moves(self, aged: AgedLabels) -> Floats:
        if not self._by_reference:
            return np.zeros_like(aged.patterns.base)
        patterns = Patterns.of(aged.patterns.base, aged.patterns.labels)
        return moves(self._by_reference, patterns, self._owners(aged.labels))

    def start_from(self, posterior: Floats) -> None:
        """The domain's posterior."""
        split, lift = self._split, self._base.lift
        own = lift(self._scores, self._cells, split.owner)
        shared = lift([self._problem.scores], self._cells)
        self._start = _logs(split.tilted(posterior, anchored=True)) + own - shared
        start = Patterns.of(self._start, self._outputs)
        self._patterns = start.moved(moves(self._by_reference, start, split.owner))

    def lessons(self, fresh: Fresh, own: Bools) -> Iterator[Lesson]:
        """One for each stratum. `own` are the labels of the window itself."""
        split, labels, segments = self._split, fresh.labels, len(self._keys)
        self._fresh, self._own, self._owner = fresh, own, self._owners(labels)
        rows, alike = (
            split.rows_of(self._owner, labels.cells),
            split.rows_of(split.owner, self._cells),
        )
        self._known = known_truths(
            split.counts, alike, np.where(own, rows, -1), labels, len(self._start)
        )
        self._unlabelled = unlabelled(split.counts, self._known)

        # A segment's patterns may be coarser than the domain's, and what it learns must suit them.
        then, now = fresh.then_and_now
        logits = then + np.where(rows < 0, 0, self._start[:, rows] - now)
        patterns = Patterns.of(logits, labels_of(labels.cells))
        patterns = patterns.moved(moves(self._by_reference, patterns, self._owner))
        terms = self._base.terms(labels, _MOST_VOTES, self._problem.scale)
        for number, among, aged in fresh.strata:
            owner = self._owner[among]
            self._written += self._by_segment(owner, aged.labels.written)
            sets = aged.of_segments(patterns.take(among), terms, self._doubt, owner, segments)
            yield Lesson(self._memory, (self._name, number), sets)

    @cached_property
    def _by_labels(self) -> list[tuple[Correction, ...]]:
        """Segments × strata."""
        strata = self._fresh.strata if self._fresh else ()
        return [*zip(*(self._memory.learnt[self._name, s.number] for s in strata), strict=True)]

    @cached_property
    def _posterior(self) -> Floats:
        logits = self._patterns.base
        if fresh := self._fresh:
            strata, every = (
                fresh.strata_of(self._outputs),
                [c for own in self._by_labels for c in own],
            )
            which = np.where(strata < 0, -1, self._split.owner * len(fresh.strata) + strata)
            logits = logits + moves(every, self._patterns, which)
        return column_softmax(logits)[0].T

    def moves_of_domain(self, posterior: Floats, counts: Floats) -> Floats:
        """How the segments would change the classes of the domain's unlabelled examples."""
        split = self._split
        domain = split.totals(posterior * counts[:, None], split.pattern_of_whole)
        own = split.totals(self._posterior * self._unlabelled[:, None], split.pattern)
        size, covered = (totals.sum(axis=1, keepdims=True) for totals in (domain, own))
        whole = np.maximum(np.maximum(size, covered), 1e-12)
        totals = (own * size + domain * (whole - covered)) / whole
        moved = raked(posterior, counts, split.pattern_of_whole, totals)
        changes: Floats = (moved - posterior) * counts[:, None]
        return changes

    def slices(self, truths: Floats, curves: Mapping[str, Curve]) -> list[Slice]:
        """They add up to the domain's `truths`, and their scores start from its `curves`."""
        split, problem, fresh = self._split, self._problem, self._fresh
        left = split.totals(truths, split.pattern_of_whole)
        left -= split.totals(self._known, split.pattern)
        # For a window after a field is named, some examples are in none of its segments.
        rest = left.sum(axis=1) - split.totals(self._unlabelled[:, None], split.pattern)[:, 0]
        left, patterns = left.clip(0), np.arange(len(left))
        others = (left + 1e-12) / (left + 1e-12).sum(axis=1, keepdims=True)
        posterior = raked(
            np.vstack([self._posterior, others]),
            np.append(self._unlabelled, rest.round(6).clip(0)),
            np.append(split.pattern, patterns),
            left,
        )[: len(split.counts)]
        labels: Sequence[Taught | None] = [None] * len(self._keys)
        doubts: Sequence[Shifts | None] = [None] * len(self._keys)
        taught = np.zeros(len(posterior))
        if fresh:
            doubts = list(map(Shifts, *self._shifts(fresh, posterior)))
            taught = fresh.taught(self._outputs)
        if fresh and problem.table.scores:
            labels = Taught.each(fresh, self._own, problem.evidence.start, self._owner, len(labels))
        return [
            Slice(
                problem=problem,
                forgiven=self._base.forgiven,
                cells=self._cells[rows],
                known=self._known[rows],
                counts=self._unlabelled[rows],
                posterior=posterior[rows],
                scored=Scored(split.whole.classifiers, self._scores[at], curves, labels[at]),
                shifts=doubts[at],
                taught=taught[rows],
            )
            for at, rows in enumerate(Ragged.of(split.owner, len(self._keys)).slices)
        ]

    def solutions(
        self, domain: Solution, slices: Sequence[Slice], found: Sequence[Measurement]
    ) -> Iterator[tuple[SegmentKey, Solution]]:
        tables, posteriors = list(self._split.tables.values()), [s.posterior for s in slices]
        solved = of_segments(tables, posteriors, [each.measured for each in found], domain)
        for key, own, each, labels in zip(
            self._keys, solved, slices, self._written.tolist(), strict=True
        ):
            basis = basis_of(self._base.basis, each.counts, self._fresh)
            yield key, replace(own, basis=basis, labels=round(labels))

    def _shifts(self, fresh: Fresh, posterior: Floats) -> Shifts:
        """The doubt that each segment has from the domain, and its own."""
        split = self._split
        about = self._outputs, posterior, self._unlabelled, split.owner
        # The doubt that comes of its own labels is in its own correction already.
        borrowed = [
            1
            - self._by_segment(self._owner[rows], aged.labels.count * aged.labels.chance)
            / max(1, aged.labels.amount)
            for _, rows, aged in fresh.strata
        ]
        shared = fresh.unlabelled(split.means(self._base.window.T).T, *about)
        own = fresh.unlabelled(self._patterns.base, *about)
        own = own._replace(patterns=Patterns.of(own.patterns.base, own.patterns.labels))
        apart = shifts(self._by_labels, own.responses(self._by_labels))
        return Shifts.joined(
            shared_shifts([fresh.corrections], shared, np.array(borrowed).T), apart
        )

    def _by_segment(self, owner: Ints, amounts: Floats) -> Floats:
        return np.bincount(owner + 1, amounts, len(self._keys) + 1)[1:].astype(np.float64)

    def _owners(self, labels: TrueLabels) -> Ints:
        return owners(self._keys, labels.segments, len(labels))


def reference_moves(fields: Sequence[Field], aged: AgedLabels) -> Floats:
    """What the reference knows of the segments of these labels."""
    return blended([field.reference_moves(aged) for field in fields]) if fields else np.zeros(1)


def blended(said: Sequence[Floats]) -> Floats:
    """What several fields say of one thing, each by how much it says."""
    sizes = np.array([np.square(move).sum() for move in said]) + 1e-12
    mean: Floats = np.average(said, axis=0, weights=sizes)
    return mean


def _logs(posterior: Floats) -> Floats:
    return np.log(np.maximum(posterior.T, 1e-300))
