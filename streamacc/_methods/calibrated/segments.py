"""Corrects each segment by the labels that are its own.

A segment starts from what agreement makes of it, and is corrected by its rows of the reference and
then by its fresh labels. Those corrections are like the domain's, and start from none, so it
borrows from the domain until it has labels enough to differ. The segments of a field also teach
each other how much they differ.

The domain then follows its segments, since its mix of them may not be that of the labelled
examples. Counts do not show how two fields go together, so the field that says most counts most.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from streamacc._methods.calibrated.base_logits import BaseLogits
from streamacc._methods.calibrated.correction import Correction, Patterns, TrainingSet
from streamacc._methods.calibrated.fresh import Fresh, Stratum
from streamacc._methods.calibrated.ranking import Ranker
from streamacc._methods.calibrated.training_set import AgedLabels, Learner
from streamacc._methods.confusion import (
    Shifts,
    confusion,
    drawn,
    known_truths,
    unlabelled,
)
from streamacc._methods.contract import Problem, Solution
from streamacc._methods.evidence import TrueLabels, basis_of, labels_by_segment
from streamacc._methods.implied import of_segments
from streamacc._methods.posterior import column_softmax
from streamacc._methods.segments import Split, raked
from streamacc._summaries.cells import Floats, Ints, labels_of
from streamacc._summaries.reference import Reference
from streamacc._summaries.segments import SegmentKey, owners
from streamacc._summaries.table import EMPTY, Table

_DOUBT = 0.4  # how far any segment is from its domain, as a size of change in `kernels`
_MOST_VOTES = 40  # by class


class Field:
    """One field's segments. Its arrays have a row for each of the split's."""

    def __init__(self, problem: Problem, split: Split, base: BaseLogits, learn: Learner) -> None:
        self._split, self._base, self._learn, self._scale = split, base, learn, problem.scale
        self._name, self._keys = next(iter(split.tables)).field, list(split.tables)
        self._problem, self._counted = problem, problem.segments
        self._doubt = np.full_like(base.doubt, _DOUBT)
        self._outputs = np.concatenate([table.labels for table in split.tables.values()])
        self._by_reference: Sequence[Correction] = ()
        self._by_labels: Sequence[Sequence[Correction]] = ()  # by stratum, and then by segment
        self._labels: list[Floats] = []  # how many each segment has, likewise
        self._written = np.zeros(len(split.tables))  # of those, the ones that are no silence
        self._known = np.zeros((len(split.counts), len(base.window)))
        self._unlabelled = split.counts.astype(np.float64)
        if problem.evidence.reference and "reference" in base.basis:
            self._learn_reference(problem.evidence.reference)

    def _learn_reference(self, reference: Reference) -> None:
        """Only what agreement does not show there, since the window has its own to go by."""
        names = self._split.whole.classifiers
        rows = labels_by_segment(reference, self._name, names, self._base.classed)
        if rows is None or (owner := self._owners(rows)).max() < 0:
            return

        def counted(some: TrueLabels) -> Table:
            return Table.of(names, some.cells, cast(Ints, some.weight))

        present, whole = np.unique(owner[owner >= 0]), counted(rows)
        split = Split(whole, {self._keys[at]: counted(rows[owner == at]) for at in present})
        posterior, _ = column_softmax(self._base.logits(whole.cells, np.zeros(len(whole), bool)))
        logits = _logs(split.tilted(posterior.T, anchored=True))
        terms, sets = self._base.terms(rows, _MOST_VOTES, self._scale), []
        for at in range(len(self._keys)):
            own = rows[owner == at]
            places = split.rows_of(np.full(len(own), np.searchsorted(present, at)), own.cells)
            theirs = reference.labelled.segments.get(self._keys[at], EMPTY)
            lift = self._base.lift(theirs, self._split.coarse(own.cells))
            patterns = Patterns.of(logits[:, places] + lift, labels_of(own.cells))
            when = np.zeros(len(own), np.int64), np.zeros(1 + bool(len(own)))
            sets.append(TrainingSet(patterns, terms, own.truth, own.weight, *when, self._doubt))
        self._by_reference = self._learn((self._name, "reference"), sets)

    def reference_moves(self, aged: AgedLabels) -> Floats:
        return _moves(self._by_reference, aged.patterns, self._owners(aged.labels))

    def start_from(self, posterior: Floats) -> None:
        """The domain's posterior."""
        split, lift = self._split, self._base.lift
        own = [lift(self._counted[key], table.cells) for key, table in split.tables.items()]
        shared = lift(split.whole, np.concatenate([t.cells for t in split.tables.values()]))
        self._start = _logs(split.tilted(posterior, anchored=True)) + np.hstack(own) - shared
        start = Patterns.of(self._start, self._outputs)
        self._patterns = start.moved(_moves(self._by_reference, start, self._split.owner))
        self._posterior = column_softmax(self._patterns.base)[0].T

    def learn_labels(self, fresh: Fresh, own: TrueLabels) -> None:
        """`own` are the labels of the window itself."""
        split, strata = self._split, fresh.strata_of(self._outputs)
        logits = self._patterns.base.copy()
        self._by_labels = [self._learn_stratum(fresh, stratum) for stratum in fresh.strata]
        for stratum, corrections in zip(fresh.strata, self._by_labels, strict=True):
            logits += _moves(corrections, self._patterns, split.owner) * (strata == stratum.number)
        self._posterior = column_softmax(logits)[0].T

        owner = self._owners(own)
        for at, table in enumerate(split.tables.values()):
            rows, labels = split.owner == at, own[owner == at]
            known = known_truths(table, split.coarse(labels.cells), labels, len(logits))
            self._known[rows], self._unlabelled[rows] = known, unlabelled(table, known)

    def _learn_stratum(self, fresh: Fresh, stratum: Stratum) -> list[Correction]:
        aged, labels = stratum.aged, stratum.aged.labels
        owner, now = self._owners(labels), fresh.corrected(aged.patterns.base, aged.patterns.labels)
        then = aged.patterns.base + stratum.correction.moves(aged.patterns, aged.span.astype(float))
        # A segment's patterns may be coarser than the domain's, and what it learns must suit them.
        rows = self._split.rows_of(owner, labels.cells)
        logits = then + np.where(rows < 0, 0, self._start[:, rows] - now)
        patterns = Patterns.of(logits, aged.patterns.labels)
        aged = aged.believing(patterns.moved(_moves(self._by_reference, patterns, owner)))
        terms = self._base.terms(fresh.labels, _MOST_VOTES, self._scale)
        sets = [aged.training_set(terms, self._doubt, owner == at) for at in range(len(self._keys))]
        amounts = np.bincount(owner + 1, labels.count * labels.chance, len(self._keys) + 1)
        self._labels.append(amounts[1:].astype(np.float64))
        self._written += np.bincount(owner + 1, labels.written, len(self._keys) + 1)[1:]
        return self._learn((self._name, "labels", stratum.number), sets)

    def moves_of_domain(self, posterior: Floats, counts: Floats) -> Floats:
        """How the segments would change the classes of the domain's unlabelled examples."""
        split = self._split
        domain = split.totals(posterior * counts[:, None], split.pattern_of_whole)
        own = split.totals(self._posterior * self._unlabelled[:, None], split.pattern)
        size, covered = (totals.sum(axis=1, keepdims=True) for totals in (domain, own))
        whole = np.maximum(np.maximum(size, covered), 1e-12)
        totals = (own * size + domain * (whole - covered)) / whole
        moved = raked(posterior, counts, split.pattern_of_whole, totals)
        moves: Floats = (moved - posterior) * counts[:, None]
        return moves

    def solutions(
        self, domain: Solution, truths: Floats, fresh: Fresh | None, ranker: Ranker
    ) -> Iterator[tuple[SegmentKey, Solution]]:
        """They add up to the domain's `truths`."""
        split = self._split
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
        )
        base, rankers = split.means(self._base.window.T).T, ranker.by_segment(self._keys)
        for at, (key, table) in enumerate(split.tables.items()):
            rows = np.flatnonzero(split.owner == at)
            own, known, counts = posterior[rows], self._known[rows], self._unlabelled[rows]
            draws = None
            if fresh:
                shifts = self._shifts(fresh, at, base[:, rows], own, counts)
                taught = fresh.taught(table.labels)
                draws = drawn(table.labels, known, counts, own, shifts, taught, self._scale)
            truths = known + own * counts[:, None]
            expected = confusion(table.labels, truths, self._scale)
            measured = self._base.measured(expected, draws, self._problem)
            ranking, _ = rankers[at].ranked(self._counted[key], table, truths, draws)
            (found,) = of_segments([table], [own], [measured._replace(ranking=ranking)], domain)
            basis = basis_of(self._base.basis, counts, fresh)
            yield key, replace(found, basis=basis, labels=round(self._written[at]))

    def _shifts(
        self, fresh: Fresh, at: int, base: Floats, posterior: Floats, counts: Floats
    ) -> Shifts:
        """Of one segment: the doubt that it has from the domain, and its own."""
        patterns = self._patterns.take(self._split.owner == at)
        strata, borrowed, apart = fresh.strata_of(patterns.labels), [], []
        for stratum, own, labels in zip(fresh.strata, self._by_labels, self._labels, strict=True):
            # The doubt that comes of its own labels is in its own correction already.
            borrowed.append(1 - labels[at] / max(1, stratum.aged.labels.amount))
            apart.append(own[at].shifts(patterns, posterior, counts * (strata == stratum.number)))
        shared = fresh.shifts(base, patterns.labels, posterior, counts, borrowed)
        return Shifts.joined([shared, *apart])

    def _owners(self, labels: TrueLabels) -> Ints:
        return owners(self._keys, labels.segments, len(labels))


def reference_moves(fields: Sequence[Field], aged: AgedLabels) -> Floats:
    """What the reference knows of the segments of these labels."""
    return blended([field.reference_moves(aged) for field in fields] or [np.zeros(1)])


def blended(moves: Sequence[Floats]) -> Floats:
    """What several fields say of one thing, each by how much it says."""
    sizes = np.array([np.square(move).sum() for move in moves]) + 1e-12
    mean: Floats = np.average(moves, axis=0, weights=sizes)
    return mean


def _moves(corrections: Sequence[Correction], patterns: Patterns, owner: Ints) -> Floats:
    moves = np.zeros_like(patterns.base)
    patterns = Patterns.of(patterns.base, patterns.labels)
    for at, correction in enumerate(corrections):
        moves[:, owner == at] = correction.moves(patterns.take(owner == at))
    return moves


def _logs(posterior: Floats) -> Floats:
    return np.log(np.maximum(posterior.T, 1e-300))
