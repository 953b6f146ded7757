"""A sample of labelled examples, with the totals of all the examples that it was drawn from.

Each classifier's outputs form three groups: all of them, those of class 1, and the others. Their
rates of wrong outputs give its error, its precision and its recall. Against a champion they form
three more: those that both answered, and those on which the two disagree, by the champion's class.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamacc._kinds.kind import Kind
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.comparing.traffic import Traffic
from streamacc._labels.rates import Rates, ratio, wrong_rates
from streamacc._labels.rows import Rows
from streamacc._methods.evidence import TrueLabels, weights_of
from streamacc._methods.posterior import chance_wrong
from streamacc._results import Audit
from streamacc._summaries.cells import Bools, Floats, Ints, labels_of

GROUPS = 3
ALL, POSITIVE, OTHER = range(GROUPS)
ENDLESS = 1e-6  # the probability of a random label whose population has no known size
TOTALS = 4  # of a group: its size, its expected loss, and the variance of each


@dataclass(frozen=True, eq=False, kw_only=True)
class DrawnLabels(TrueLabels):
    """True labels, with how their examples were drawn."""

    kind: Kind
    tickets: NDArray[np.uint64]  # the hashes of their ids
    probability: Floats  # of being drawn; 0 for a simple random sample of unknown size
    posterior: Floats  # the model's as it stood when each was drawn, and 0 with no model

    @classmethod
    def of(
        cls, kind: Kind, rows: Rows, truth: NDArray[Any], probability: Floats, posterior: Floats
    ) -> "DrawnLabels":
        return cls(
            classifiers=rows.classifiers,
            cells=rows.cells,
            truth=truth,
            weight=weights_of(probability),
            time=rows.times,
            dated=probability > 0,
            segments=rows.segments,
            kind=kind,
            tickets=rows.tickets,
            probability=probability,
            posterior=posterior,
        )

    def totals(self, champion: int | None = None) -> Floats:
        """Those of all the examples that these stand for."""
        one_stratum = np.zeros(len(self), np.int64)
        return totals_of(self.outputs, self.posterior, 1 / self.probability, one_stratum, champion)

    @cached_property
    def outputs(self) -> Ints:
        return labels_of(self.kind.patterns(self.classifiers, self.cells))


def counted_once(origins: Sequence[DrawnLabels]) -> TrueLabels:
    """An example that two origins have labelled keeps the label of the first."""
    parts, taken = [], np.empty(0, np.uint64)
    for origin in origins:
        parts.append(origin[~np.isin(origin.tickets, taken)])
        taken = np.append(taken, origin.tickets)
    return TrueLabels.joined(parts)


@dataclass(frozen=True, eq=False)
class LabelSample:
    """What one origin holds: a sheet, a domain's requests, or its late labels."""

    labels: DrawnLabels
    audit: Audit
    unanswered: int  # drawn as the labels were, and taken to be a random part of the draw
    totals: Floats
    versus: Floats | None = None  # the totals against the champion, if it has met the champion
    traffic: Traffic | None = None  # for any other comparison

    @classmethod
    def among(
        cls,
        examples: DrawnLabels,
        labels: DrawnLabels,
        audit: Audit,
        comparison: Comparison | None,
    ) -> "LabelSample":
        """Where the totals are known from a larger sample of `examples`."""
        versus = traffic = None
        if comparison and (champion := comparison.column(examples.classifiers)) is not None:
            versus = examples.totals(champion)
        if comparison and comparison.needs_traffic:
            traffic = Traffic.of_sample(comparison, examples, 1 / examples.probability)
        return cls(labels, audit, 0, examples.totals(), versus, traffic)

    def widened(self, classifiers: Sequence[str]) -> "LabelSample":
        """The same, for a list of classifiers that includes its own."""
        own = self.labels.classifiers
        if own == tuple(classifiers):
            return self
        return replace(
            self,
            labels=self.labels.select(classifiers),
            totals=widened_totals(self.totals, own, classifiers),
            versus=None if self.versus is None else widened_totals(self.versus, own, classifiers),
        )

    def rates(self, group: int, champion: int | None) -> list[Rates]:
        """One from the labels of known probability, and one from the random ones, if any."""
        labels = self.labels
        totals = self.totals if champion is None or self.versus is None else self.versus
        size, expected, _, variance = totals[:, group].T
        member = groups_of(labels.outputs, champion)[group]
        loss = _loss_of(labels.kind.wrong(labels.cells, labels.truth).astype(np.float64), champion)
        drawn, found = labels.probability > 0, []
        if drawn.any():
            predicted = _loss_of(chance_wrong(labels.outputs, labels.posterior), champion)
            probability, count = labels.probability[drawn], drawn.sum()
            design = 1 / probability, 1 - probability * count / (count + self.unanswered)
            model = ratio(expected, size), ratio(variance, size * size)
            labelled = member[drawn], loss[drawn], predicted[drawn]
            found.append(wrong_rates(*labelled, *design, *model))
        if not drawn.all():
            labelled = member[~drawn], loss[~drawn], np.zeros_like(loss[~drawn])
            even, none = np.ones(len(labelled[0])), np.zeros(len(size))
            found.append(wrong_rates(*labelled, even, even, none, none))
        return found


def pooled_rates(samples: Sequence[LabelSample], group: int, champion: int | None = None) -> Rates:
    """The samples have the same classifiers, and at least one label between them."""
    return reduce(Rates.pooled, (r for sample in samples for r in sample.rates(group, champion)))


def groups_of(labels: Ints, champion: int | None = None) -> list[Bools]:
    """Whether each output is in ALL, POSITIVE and OTHER: by itself, or against that column."""
    answered = labels >= 0
    if champion is None:
        return [answered, labels == 1, answered & (labels != 1)]
    its = labels[:, [champion]]
    both = answered & (its >= 0)
    disagree = both & (labels != its)
    return [both, disagree & (its == 1), disagree & (its != 1)]


def _loss_of(wrong: Floats, champion: int | None = None) -> Floats:
    """Against a champion: 1 where it alone is right, 0 where it alone is wrong, and else ½."""
    return wrong if champion is None else (1 + wrong - wrong[:, [champion]]) / 2


def totals_of(
    labels: Ints,
    posterior: Floats,
    counts: Floats,
    strata: Ints | None = None,
    champion: int | None = None,
) -> Floats:
    """Classifiers × GROUPS × TOTALS. With `strata` the rows are a sample, so totals are noisy."""
    predicted = _loss_of(chance_wrong(labels, posterior), champion)
    totals = np.zeros((labels.shape[1], GROUPS, TOTALS))
    for group, member in enumerate(groups_of(labels, champion)):
        size, loss = counts @ member, counts @ (member * predicted)
        totals[:, group, 0], totals[:, group, 1] = size, loss
        if strata is not None:
            residual = member * (predicted - ratio(loss, size))
            totals[:, group, 2] = _variance(member.astype(np.float64), counts, strata)
            totals[:, group, 3] = _variance(residual, counts, strata)
    return totals


def widened_totals(totals: Floats, classifiers: Sequence[str], wanted: Sequence[str]) -> Floats:
    """The totals of some classifiers, as those of a list that includes them."""
    if tuple(classifiers) == tuple(wanted):
        return totals
    row = {name: index for index, name in enumerate(wanted)}
    widened = np.zeros((len(wanted), GROUPS, TOTALS))
    widened[[row[name] for name in classifiers]] = totals
    return widened


def _variance(values: Floats, counts: Floats, strata: Ints) -> Floats:
    """Of each column's total, as a stratified sample estimates it."""
    within = np.arange(strata.max(initial=0) + 1)[:, None] == strata
    kept = within.sum(axis=1)[strata]
    scale = counts * (counts - 1) * kept / np.maximum(kept - 1, 1)
    variance: Floats = scale @ (values - (within @ values)[strata] / kept[:, None]) ** 2
    return variance
