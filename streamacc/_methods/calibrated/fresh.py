"""Corrects a domain as a whole by its fresh labels.

Where labels come by what was flagged, each stratum has a correction of its own. Reviews are many
and fresh, and would otherwise pass for news of the examples that nobody has looked at. And where an
audit favours flagged examples, or a canary's, their weights would be too small to teach anything.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamacc._methods.batches import in_batches
from streamacc._methods.calibrated.base_logits import BaseLogits
from streamacc._methods.calibrated.correction import (
    Correction,
    Patterns,
    Unlabelled,
    moves,
    shifts,
)
from streamacc._methods.calibrated.learning import Lesson, Memory
from streamacc._methods.calibrated.training_set import AgedLabels
from streamacc._methods.contract import Problem
from streamacc._methods.draws import Shifts
from streamacc._methods.evidence import STRATA, TrueLabels
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import Floats, Ints, labels_of

_MOST_VOTES = 160  # by class
_REFERENCE_WORTH = 100  # fresh labels at most, against a kind of mistake that is new since
_MOST_AT_ONCE = 8000  # patterns × classes


class Stratum(NamedTuple):
    number: int
    rows: Ints  # among the domain's labels
    aged: AgedLabels


class Fresh:
    """`outputs` are always patterns × the window's classifiers, as class numbers.

    It has its corrections once its `lessons` have been learnt.
    """

    def __init__(
        self,
        problem: Problem,
        base: BaseLogits,
        labels: TrueLabels,
        expected: Callable[[AgedLabels], Floats],
        memory: Memory,
    ) -> None:
        """The moves that are `expected` of the labels' logits are no news of the domain."""
        table, evidence = problem.table, problem.evidence
        self._problem, self.labels, self._memory = problem, labels, memory
        terms = base.terms(labels, _MOST_VOTES, problem.scale)
        mean = base.window @ table.counts / table.examples
        unknowns = terms.count(len(labels.classifiers))
        here, theirs = self._numbers(table.labels), self._numbers(labels_of(labels.cells))
        sizes = np.bincount(here, table.counts) / table.examples
        self.strata, self.lessons, shifts = list[Stratum](), list[Lesson](), []
        self._place = np.full(2 * STRATA, -1)  # of each number, among the strata
        for place, number in enumerate(sizes.nonzero()[0].tolist()):
            (rows,) = (theirs == number).nonzero()
            aged, shift = AgedLabels.of(labels[rows], evidence, base, mean, unknowns)
            training = aged.of_domain(aged.patterns.moved(expected(aged)), terms, base.doubt)
            self.strata.append(Stratum(number, rows, aged))
            self.lessons.append(Lesson(memory, number, [training]))
            self._place[number] = place
            shifts.append(shift[:, 0])
        self._shifts = np.array(shifts).T  # of the window's mean logits

        reference = evidence.reference if "reference" in base.basis else None
        least = min(reference.examples, _REFERENCE_WORTH) if reference else 0
        worth = labels.worth(theirs, len(sizes))
        self._taught: Floats = np.maximum(worth / np.where(sizes, sizes, 1), least)

    @cached_property
    def corrections(self) -> list[Correction]:
        return [self._memory.learnt[stratum.number][0] for stratum in self.strata]

    def strata_of(self, outputs: Ints) -> Ints:
        """Each one's place among the strata; -1 if the window has none of its kind."""
        return self._place[self._numbers(outputs)]

    def _numbers(self, outputs: Ints) -> Ints:
        """There are as many strata again among the examples of favoured classifiers."""
        evidence, names = self._problem.evidence, self._problem.table.classifiers
        numbers = evidence.strata(names, outputs)
        if evidence.favoured:
            favoured = outputs[:, [name in evidence.favoured for name in names]]
            numbers += STRATA * (favoured >= 0).any(axis=1)
        return numbers

    def corrected(self, base: Floats, outputs: Ints) -> Floats:
        """The corrected logits."""
        strata = self.strata_of(outputs)
        return base + moves(self.corrections, self._patterns(base, outputs, strata), strata)

    @cached_property
    def then_and_now(self) -> Floats:
        """The corrected logits of the labels' examples: at their own time, and as of today."""
        base = np.zeros((len(self._shifts), len(self.labels)))
        then = base.copy()
        for (_, rows, aged), correction in zip(self.strata, self.corrections, strict=True):
            base[:, rows] = aged.patterns.base
            then[:, rows] = correction.moves_then(aged.patterns, aged.span)
        return np.array([base + then, self.corrected(base, labels_of(self.labels.cells))])

    @cached_property
    def as_of_today(self) -> Floats:
        """What each label of two classes would be expected to say, were its example of today."""
        before, now = column_softmax(self.then_and_now)[0][:, 1]
        today: Floats = self.labels.truth + self.labels.chance * (now - before)
        return today

    def taught(self, outputs: Ints) -> Floats:
        """How many true labels the domain would have, were all of it labelled as each one is."""
        return self._taught.take(self._numbers(outputs), mode="clip")

    def unlabelled(
        self, base: Floats, outputs: Ints, posterior: Floats, counts: Floats, owner: Ints
    ) -> Unlabelled:
        """Of patterns whose slices are numbered by `owner`, in ascending order."""
        strata = self.strata_of(outputs)
        part = owner * len(self.strata) + np.maximum(strata, 0)
        rows = part.argsort(kind="stable")
        sizes = np.bincount(part, minlength=(owner[-1] + 1) * len(self.strata))
        patterns = self._patterns(base.take(rows, axis=1), outputs.take(rows, axis=0), strata[rows])
        counts = (counts * (strata >= 0))[rows]
        return Unlabelled(patterns, posterior.T.take(rows, axis=1), counts, sizes)

    def _patterns(self, base: Floats, outputs: Ints, strata: Ints) -> Patterns:
        return Patterns(base, self._shifts.take(strata, axis=1), outputs)


def shifts_of_domains(domains: Sequence[tuple[Sequence[Correction], Unlabelled]]) -> list[Shifts]:
    """From each one's corrections, and its window."""

    def shape(domain: tuple[Sequence[Correction], Unlabelled]) -> Hashable:
        kinds = [(bool(c.doubt[-1, -1]), not c.by_class, len(c.sensitivity)) for c in domain[0]]
        return domain[0][0].training.terms.key, len(domain[0][0].doubt), *kinds

    def of_alike(alike: Sequence[tuple[Sequence[Correction], Unlabelled]]) -> Iterator[Shifts]:
        corrections, windows = zip(*alike, strict=True)
        return map(Shifts, *shared_shifts(corrections, Unlabelled.joined(windows), np.ones(1)))

    return in_batches(domains, shape, lambda each: each[1].chances.size / _MOST_AT_ONCE, of_alike)


def shared_shifts(
    corrections: Sequence[Sequence[Correction]], examples: Unlabelled, borrowed: Floats
) -> Shifts:
    """By the corrections of domains. Each slice takes on `borrowed` of each stratum's own doubt.

    The doubt in the chance of a report is common to all strata, and no labels lessen it.
    """
    responses = examples.responses(corrections)
    own = shifts(corrections, responses * borrowed[..., None, None, None])
    common = [
        np.einsum("...ca,...akt->...ckt", [c.sensitivity for c in each], responses[:, place, :-1])
        for place, each in enumerate(zip(*corrections, strict=True))
        if len(each[0].sensitivity)
    ]
    return Shifts.joined(own, Shifts(np.sum(common, 0), own.by_class[:, :0])) if common else own
