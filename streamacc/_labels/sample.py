"""A sample of labelled examples, with the totals of all the examples that it was drawn from.

Each classifier's outputs form three groups: all of them, those of class 1, and the others. Their
rates of wrong outputs give its error, its precision and its recall. Against a champion they form
three more: those that both answered, and those on which the two disagree, by the champion's class.
"""

from collections.abc import Iterator, Sequence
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
_MOST_AT_ONCE = 1_000_000  # labels × classifiers × groups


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
    parts = [origins[0]]
    for origin in origins[1:]:
        taken = np.concatenate([part.tickets for part in parts])
        parts.append(origin[~np.isin(origin.tickets, taken)])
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

    def rates(self, champion: int | None) -> Iterator[Rates]:
        """One from the labels of known probability, and one from the random ones, if any."""
        labels = self.labels
        totals = self.totals if champion is None or self.versus is None else self.versus
        size, expected, _, variance = totals.T
        member, drawn = groups_of(labels.outputs, champion), labels.probability > 0
        loss = _loss_of(labels.kind.wrong(labels.cells, labels.truth), champion)
        if count := np.count_nonzero(drawn):
            predicted = _loss_of(chance_wrong(labels.outputs, labels.posterior), champion)
            probability = labels.probability[drawn]
            unseen = 1 - probability * (count / (count + self.unanswered))
            model = np.array([ratio(expected, size), ratio(variance, size * size)])
            yield _of_each_group(drawn, member, loss, predicted, 1 / probability, unseen, model)
        if count < len(labels):
            even, none = np.ones(len(labels) - count), np.zeros((2, *size.shape))
            yield _of_each_group(~drawn, member, loss, np.zeros_like(loss), even, even, none)


def _of_each_group(
    rows: Bools,
    member: Bools,
    loss: Floats,
    predicted: Floats,
    weights: Floats,
    unseen: Floats,
    model: Floats,
) -> Rates:
    """`wrong_rates` of some rows: a group at a time, where all at once would take much memory."""
    member = member.compress(rows, axis=-1)
    about = loss.compress(rows, axis=-1), predicted.compress(rows, axis=-1), weights, unseen
    step = GROUPS if member.size <= _MOST_AT_ONCE else 1
    some = (slice(first, first + step) for first in range(0, GROUPS, step))
    each = (vars(wrong_rates(member[g], *about, model[0, g], model[1, g])).values() for g in some)
    return Rates(*map(np.concatenate, zip(*each, strict=True)))


def pooled_rates(samples: Sequence[LabelSample], champion: int | None = None) -> Rates:
    """GROUPS × classifiers. The samples have the same classifiers, and a label between them."""
    return reduce(Rates.pooled, (rates for sample in samples for rates in sample.rates(champion)))


def groups_of(labels: Ints, champion: int | None = None) -> Bools:
    """GROUPS × classifiers × rows: the outputs of each, by themselves or against that column."""
    said = np.ascontiguousarray(labels.T)
    answered = said >= 0
    if champion is None:
        return np.array([answered, said == 1, answered & (said != 1)])
    both, positive = answered & answered[champion], said[champion] == 1
    disagree = both & (said != said[champion])
    return np.array([both, disagree & positive, disagree & ~positive])


def _loss_of(wrong: Floats | Bools, champion: int | None = None) -> Floats:
    """From rows × classifiers, to classifiers × rows.

    Against a champion it is 1 where that alone is right, 0 where it alone is wrong, and else ½.
    """
    loss = np.ascontiguousarray(wrong.T, np.float64)
    return loss if champion is None else (loss + (1 - loss[champion])) / 2


def totals_of(
    labels: Ints,
    posterior: Floats,
    counts: Floats,
    strata: Ints | None = None,
    champion: int | None = None,
) -> Floats:
    """Classifiers × GROUPS × TOTALS. With `strata` the rows are a sample, so totals are noisy."""
    predicted = _loss_of(chance_wrong(labels, posterior), champion)
    member, totals = groups_of(labels, champion), np.zeros((TOTALS, GROUPS, len(predicted)))
    totals[0], totals[1] = member @ counts, np.einsum("gjr,jr->gj", member, predicted * counts)
    if strata is not None:
        residual = member * (predicted - ratio(totals[1], totals[0])[..., None])
        totals[2:] = _variance(np.array([member, residual]), counts, strata)
    return totals.T


def widened_totals(totals: Floats, classifiers: Sequence[str], wanted: Sequence[str]) -> Floats:
    """The totals of some classifiers, as those of a list that includes them."""
    if tuple(classifiers) == tuple(wanted):
        return totals
    row = {name: index for index, name in enumerate(wanted)}
    widened = np.zeros((len(wanted), GROUPS, TOTALS))
    widened[[row[name] for name in classifiers]] = totals
    return widened


def _variance(values: Floats, counts: Floats, strata: Ints) -> Floats:
    """Of each total along the last axis, as a stratified sample estimates it."""
    sizes = np.bincount(strata)
    within, kept = strata[:, None] == np.arange(len(sizes)), sizes[strata]
    scale = counts * (counts - 1) * kept / np.maximum(kept - 1, 1)
    means = values @ (within / np.maximum(sizes, 1))
    variance: Floats = (values - means.take(strata, axis=-1)) ** 2 @ scale
    return variance
