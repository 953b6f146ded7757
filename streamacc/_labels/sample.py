"""A sample of labelled examples, with the totals of all the examples that it was drawn from.

Each classifier's outputs form three groups: all of them, those of class 1, and the others. Their
rates of wrong outputs give its error, its precision and its recall. Against a champion they form
three more: those that both answered, and those on which the two disagree, by the champion's class.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeAlias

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
_MOST_AT_ONCE = 200_000  # labels × classifiers × groups

# How outputs are grouped: by themselves for None, and else against the champion in that column.
Views: TypeAlias = Sequence[int | None]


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
        about = self.outputs, self.posterior, 1 / self.probability, one_stratum
        totals: Floats = totals_of(*about, [champion])[0]
        return totals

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

    def rates(self, views: Views) -> Iterator[Rates]:
        """One from the labels of known probability, and one from the random ones, if any."""
        labels, versus = self.labels, self.totals if self.versus is None else self.versus
        totals = np.array([self.totals if champion is None else versus for champion in views])
        size, expected, _, variance = totals.transpose(3, 0, 2, 1)
        member, drawn = groups_of(labels.outputs, views), labels.probability > 0
        loss = _loss_of(labels.kind.wrong(labels.cells, labels.truth), views)
        if count := np.count_nonzero(drawn):
            predicted = _loss_of(chance_wrong(labels.outputs, labels.posterior), views)
            probability = labels.probability[drawn]
            unseen = 1 - probability * (count / (count + self.unanswered))
            model = ratio(np.array([expected, variance]), np.array([size, size * size]))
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
    """`wrong_rates` of some rows: of a few classifiers at a time, lest it take much memory."""
    views, groups, classifiers, labels = member.shape
    found, step = [], max(1, _MOST_AT_ONCE // (views * groups * labels))
    for first in range(0, max(1, classifiers), step):  # labels outlast the classifiers they judged
        some = np.s_[:, :, first : first + step]
        own = loss[some].compress(rows, axis=-1), predicted[some].compress(rows, axis=-1)
        about = weights, unseen, model[0][some], model[1][some]
        found.append(vars(wrong_rates(member[some].compress(rows, axis=-1), *own, *about)).values())
    return Rates(*(np.concatenate(each, axis=-1) for each in zip(*found, strict=True)))


def pooled_rates(samples: Sequence[LabelSample], views: Views) -> Rates:
    """Views × GROUPS × classifiers, which the samples share. They have a label between them."""
    return reduce(Rates.pooled, (rates for sample in samples for rates in sample.rates(views)))


def groups_of(labels: Ints, views: Views) -> Bools:
    """Which outputs are in each: views × GROUPS × classifiers × rows."""
    said = np.ascontiguousarray(labels.T)
    answered, positive = said >= 0, said == 1

    def of_view(champion: int | None) -> list[Bools]:
        if champion is None:
            return [answered, positive, answered ^ positive]
        both = answered & answered[champion]
        disagree = both & (said != said[champion])
        return [both, disagree & positive[champion], disagree & ~positive[champion]]

    return np.array(list(map(of_view, views)))


def _loss_of(wrong: Floats | Bools, views: Views) -> Floats:
    """From rows × classifiers, to the axes of `groups_of`.

    Against a champion it is 1 where that alone is right, 0 where it alone is wrong, and else ½.
    """
    loss = np.ascontiguousarray(wrong.T, np.float64)
    return np.array([[loss if at is None else (loss + (1 - loss[at])) / 2] for at in views])


def totals_of(
    labels: Ints, posterior: Floats, counts: Floats, strata: Ints | None, views: Views
) -> Floats:
    """Views × classifiers × GROUPS × TOTALS. With `strata` the rows are a sample, and so noisy."""
    predicted, member = _loss_of(chance_wrong(labels, posterior), views), groups_of(labels, views)
    totals = np.zeros((TOTALS, *member.shape[:-1]))
    totals[0] = np.einsum("vgjr,r->vgj", member, counts)
    totals[1] = np.einsum("vgjr,vjr->vgj", member, predicted[:, 0] * counts)
    if strata is not None:
        residual = member * (predicted - ratio(totals[1], totals[0])[..., None])
        totals[2:] = _variance(np.array([member, residual]), counts, strata)
    return totals.transpose(1, 3, 2, 0)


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
