"""Corrects a domain as a whole by its fresh labels.

Where labels come by what was flagged, each stratum has a correction of its own. Reviews are many
and fresh, and would otherwise pass for news of the examples that nobody has looked at. And where an
audit favours flagged examples, or a canary's, their weights would be too small to teach anything.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamacc._methods.calibrated.base_logits import BaseLogits
from streamacc._methods.calibrated.correction import Correction, Patterns
from streamacc._methods.calibrated.training_set import AgedLabels, Learner
from streamacc._methods.confusion import Shifts
from streamacc._methods.contract import Problem
from streamacc._methods.evidence import REVIEWED, TrueLabels
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import Floats, Ints, labels_of

_BY_FLAGS = REVIEWED + 1  # strata, and as many again among the examples of favoured classifiers
_MOST_VOTES = 160  # by class
_REFERENCE_WORTH = 100  # fresh labels at most, against a kind of mistake that is new since


class Stratum(NamedTuple):
    number: int
    aged: AgedLabels
    shift: Floats  # of the window's mean logits
    correction: Correction


class Fresh:
    """`outputs` are always patterns × the window's classifiers, as class numbers."""

    def __init__(
        self,
        problem: Problem,
        base: BaseLogits,
        labels: TrueLabels,
        expected: Callable[[AgedLabels], Floats],
        learn: Learner,
    ) -> None:
        """The moves that are `expected` of the labels' logits are no news of the domain."""
        table, evidence = problem.table, problem.evidence
        self._problem, self.labels = problem, labels
        terms = base.terms(labels, _MOST_VOTES, problem.scale)
        mean = base.window @ table.counts / table.examples
        unknowns = terms.count(len(labels.classifiers))
        here, theirs = self.strata_of(table.labels), self.strata_of(labels_of(labels.cells))
        self.strata = []
        for number in np.unique(here).tolist():
            aged, shift = AgedLabels.of(labels[theirs == number], evidence, base, mean, unknowns)
            believed = aged.believing(aged.patterns.moved(expected(aged)))
            (correction,) = learn(number, [believed.training_set(terms, base.doubt)])
            self.strata.append(Stratum(number, aged, shift, correction))
        self.still = min(stratum.correction.still for stratum in self.strata)
        self.posterior = column_softmax(self.corrected(base.window, table.labels))[0].T

        sizes = np.bincount(here, table.counts) / table.examples
        worth = np.array([labels[theirs == number].worth for number in range(len(sizes))])
        reference = evidence.reference if "reference" in base.basis else None
        least = min(reference.table.examples, _REFERENCE_WORTH) if reference else 0
        self._taught: Floats = np.maximum(worth / np.where(sizes, sizes, 1), least)

    def strata_of(self, outputs: Ints) -> Ints:
        evidence, names = self._problem.evidence, self._problem.table.classifiers
        favoured = (outputs[:, [name in evidence.favoured for name in names]] >= 0).any(axis=1)
        strata: Ints = evidence.strata(names, outputs) + _BY_FLAGS * favoured
        return strata

    def as_of_today(self) -> Floats:
        """What each label of two classes would be expected to say, were its example of today."""
        labels, today = self.labels, self.labels.truth.astype(np.float64)
        strata = self.strata_of(labels_of(labels.cells))
        for number, aged, _, correction in self.strata:
            base, outputs = aged.patterns.base, aged.patterns.labels
            then = base + correction.moves(aged.patterns, aged.span.astype(np.float64))
            now, before = (
                column_softmax(each)[0][1] for each in (self.corrected(base, outputs), then)
            )
            today[strata == number] += aged.labels.chance * (now - before)
        return today

    def taught(self, outputs: Ints) -> Floats:
        """How many true labels the domain would have, were all of it labelled as each one is."""
        return self._taught.take(self.strata_of(outputs), mode="clip")

    def corrected(self, base: Floats, outputs: Ints) -> Floats:
        """The corrected logits."""
        logits, strata = base.copy(), self.strata_of(outputs)
        for number, _, shift, correction in self.strata:
            logits += correction.moves(Patterns.of(base, outputs, shift)) * (strata == number)
        return logits

    def shifts(
        self,
        base: Floats,
        outputs: Ints,
        posterior: Floats,
        counts: Floats,
        borrowed: Sequence[float] = (1,) * 2 * _BY_FLAGS,
    ) -> Shifts:
        """`borrowed` is how much of each stratum's own doubt these examples take on.

        The doubt in the chance of a report is common to all strata, and no labels lessen it.
        """
        own, common, strata = [], [], self.strata_of(outputs)
        for (number, _, shift, correction), share in zip(self.strata, borrowed, strict=False):
            patterns, among = Patterns.of(base, outputs, shift), counts * (strata == number)
            own.append(correction.shifts(patterns, posterior, among * share))
            if len(correction.sensitivity):
                common.append(correction.shifts(patterns, posterior, among, correction.sensitivity))
        if common:
            own.append(Shifts._make(map(np.add.reduce, zip(*common, strict=True))))
        return Shifts.joined(own)
