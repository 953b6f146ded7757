"""What the labels say of each difference: of a challenger from the champion, or between two arms.

A difference in error, in pass rate or in mean rating is a sum of strata's rates, each times its
share. Two classifiers on the same examples differ in error only where they disagree, and the counts
tell how often that is. So

    difference = Σ over groups g of d_g · (2 r_g − 1)

where the groups are the disagreements by the champion's class, d_g is a group's share of the
examples that both answered, and r_g is how often the champion wins in it. The groups' score
intervals add in quadrature, as in Newcombe's interval.

An arm's rate rests on its own labels. The judges are only a control variate within the arm, so it
does not matter how differently they are biased in another.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

import numpy as np

from streamacc._labels.comparing.metric_gap import MetricGap
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.comparing.strata import Cut, Strata
from streamacc._labels.comparing.traffic import (
    PAIRED,
    UNPAIRED,
    arm_key,
    challenger_key,
    challenger_strata,
    heights,
    in_arm,
    leaning,
    reviewed,
)
from streamacc._labels.rates import Rates, ratio, score_reach
from streamacc._labels.sample import ALL, ENDLESS, OTHER, POSITIVE, LabelSample, pooled_rates
from streamacc._metrics import Ranking
from streamacc._results import Interval
from streamacc._summaries.cells import Bools, Floats
from streamacc._summaries.segments import SegmentKey

# Which strata each of the two sides has.
_SHARED = np.ones((2, 4), bool)
_ONE_EACH = np.eye(2, dtype=bool)
_TWO_EACH = _ONE_EACH.repeat(2, axis=1)


@dataclass(frozen=True)
class Difference:
    value: float
    interval: Interval  # for the examples at hand
    sure: Interval  # for traffic like them, and wide enough for a verdict
    labels: int  # that bear on it
    spent: int  # to get those
    growth: float  # by what factor they could grow before the examples run out


Differences: TypeAlias = dict[str | SegmentKey, Difference]  # by challenger or arm


def differences(
    samples: Sequence[LabelSample], comparison: Comparison, versus: Rates | None = None
) -> Differences:
    """Those that the labels bear on. The samples share their classifiers.

    `versus` are their rates against the champion, if those are at hand.
    """
    found: dict[str | SegmentKey, Difference | None] = {}
    names = samples[0].labels.classifiers
    if (champion := comparison.column(names)) is not None:
        if paired := comparison.by_disagreements:
            versus = versus or pooled_rates(samples, [champion])[0]
            found |= _by_disagreements(samples, comparison, champion, versus, paired)
        for name in set(comparison.challengers).intersection(names) - paired - comparison.unscored:
            found[name] = _of_challenger(samples, comparison, [champion, names.index(name)])
    rivals = comparison.rivals
    for arm, baseline in rivals.items():
        found[arm] = _of_arm(samples, comparison, (baseline, arm), len(rivals))
    return {key: difference for key, difference in found.items() if difference}


def _by_disagreements(
    samples: Sequence[LabelSample],
    comparison: Comparison,
    champion: int,
    versus: Rates,
    wanted: set[str],
) -> Differences:
    """All the challengers at once, as columns."""
    totals = _totals(samples, champion)
    both = totals[:, ALL, 0]
    sizes, _, size_variances, _ = totals[:, [POSITIVE, OTHER]].T  # groups × classifiers
    wins = versus[POSITIVE : OTHER + 1]
    rates, shares = _known(wins), ratio(sizes, both)
    value = (shares * (2 * rates - 1)).sum(axis=0)
    # Variances besides the labels': of the counted sample, and of which examples came.
    noise = (ratio(size_variances, both * both) * (2 * rates - 1) ** 2).sum(axis=0)
    luck = ratio(sizes.sum(axis=0), both * _distinct_examples(samples, both))

    def intervals(z: float | Floats, variance: Floats) -> list[Interval]:
        reach = 2 * shares * (wins.interval(z) - rates)
        down, up = np.sqrt((reach * reach).sum(axis=1) + z * z * variance)
        return list(zip((value - down).tolist(), (value + up).tolist(), strict=True))

    labels, among = wins.labels.sum(axis=0).tolist(), len(comparison.challengers)
    at_hand = intervals(comparison.interval_z, noise)
    sure = intervals(np.array([comparison.verdict_z(n, among) for n in labels]), noise + luck)
    spent, disagreed = sum(sample.audit.labels for sample in samples), sizes.sum(axis=0).tolist()
    return {
        name: Difference(float(value[j]), at_hand[j], sure[j], n, spent, disagreed[j] / n)
        for j, name in enumerate(samples[0].labels.classifiers)
        if name in wanted and (n := labels[j])
    }


def _of_challenger(
    samples: Sequence[LabelSample], comparison: Comparison, columns: list[int]
) -> Difference | None:
    champion, challenger = (samples[0].labels.classifiers[j] for j in columns)
    key, metric = challenger_key(champion, challenger), comparison.metric
    apart = challenger in comparison.unpaired
    own, sides = (UNPAIRED, _TWO_EACH) if apart else (PAIRED, _SHARED)

    def cut(sample: LabelSample) -> Cut | None:
        if not sample.traffic or key not in sample.traffic.totals:
            return None
        member = challenger_strata(*sample.labels.outputs[:, columns].T)[:, own]
        if metric.reads is Ranking:  # labels of an earlier release kept no scores
            member &= ~((sample.labels.steps[:, columns] == 0) @ sides)
        return Cut(member, sample.traffic.totals[key][:, own])

    if (strata := _strata(samples, comparison, sides, cut)) is None:
        return None
    among = len(comparison.challengers)
    if apart and metric.name == "error":
        labels = strata.labels
        wrong = samples[0].labels.kind.wrong(labels.cells, labels.truth)[:, columns]
        own_wrong = (wrong * strata.sides.T[strata.stratum]).sum(axis=1).astype(np.float64)
        return _of_means(strata, own_wrong, 1, comparison, among)
    gap = MetricGap(strata, columns, metric, comparison.settings.scale)
    if math.isnan(gap.value):
        return None
    return _difference(gap.value, gap.interval, strata, comparison, among)


def _of_arm(
    samples: Sequence[LabelSample],
    comparison: Comparison,
    arms: tuple[SegmentKey, SegmentKey],
    among: int,
) -> Difference | None:
    settings = comparison.settings

    def cut(sample: LabelSample) -> Cut | None:
        labels, traffic = sample.labels, sample.traffic
        if not traffic or any(arm_key(arm) not in traffic.totals for arm in arms):
            return None
        member = np.column_stack([in_arm(arm, labels.segments, len(labels)) for arm in arms])
        totals = np.hstack([traffic.totals[arm_key(arm)] for arm in arms])
        # A random label that reaches the daemon may be of an example that no block holds.
        counted = (labels.probability > 0) | (not comparison.watched)
        leanings = leaning(settings, labels.cells, traffic.binned)
        return Cut(member, totals, np.where(counted, leanings, np.nan))

    if (strata := _strata(samples, comparison, _ONE_EACH, cut)) is None:
        return None
    unit = float(np.ptp(settings.scale.values or (0, 1)))
    return _of_means(strata, heights(settings)[strata.labels.truth], unit, comparison, among)


def _strata(
    samples: Sequence[LabelSample],
    comparison: Comparison,
    sides: Bools,
    cut: Callable[[LabelSample], Cut | None],
) -> Strata | None:
    """Beside a review queue, each is cut in two: the examples that it leaves, and its own."""

    def by_review(sample: LabelSample) -> Cut | None:
        labels, whole = sample.labels, cut(sample)
        queued = reviewed(comparison.settings, labels.classifiers, labels.outputs)[:, None]
        return whole and whole._replace(
            member=np.hstack([whole.member & ~queued, whole.member & queued]),
            totals=np.concatenate(whole.totals)[None],
        )

    if any(sample.traffic and sample.traffic.by_review for sample in samples):
        return Strata.of(samples, np.tile(sides, 2), by_review)
    return Strata.of(samples, sides, cut)


def _of_means(
    strata: Strata, values: Floats, unit: float, comparison: Comparison, among: int
) -> Difference:
    """Between two sides' means of a value that goes from 0 to 1 `unit`."""
    shares, signs = strata.shares * unit, np.where(strata.sides[1], 1, -1)
    at_hand = strata.rates(values, of_traffic=False)
    rates = _known(at_hand)
    value = float(signs * shares @ rates)
    side_mean = strata.sides @ (strata.shares * rates) @ strata.sides
    by_size = unit * (rates - side_mean) / strata.wholes  # how one more example would move it

    def interval(z: float, of_traffic: bool) -> Interval:
        each = strata.rates(values, of_traffic=True) if of_traffic else at_hand
        noise = float(by_size**2 @ strata.variances(of_traffic))
        down, up = (_rise(each, way * signs * shares, z, noise) for way in (-1, 1))
        return value - down, value + up

    return _difference(value, interval, strata, comparison, among)


def _rise(rates: Rates, weights: Floats, z: float, noise: float) -> float:
    """How far a weighted sum of rates may be above its estimate. `noise` is a variance to add.

    This is one score interval for the whole sum. A rise is shared among the rates by how far each
    could move it alone, so mistakes that no label has shown are allowed for once, and not in each.
    """
    (low, high), known = rates.interval(z), rates.labels > 0
    alone = weights * (np.where(weights > 0, high, low) - _known(rates))
    part = ratio(known * alone**2, known @ alone**2)
    slope = np.abs(weights) * np.where(weights > 0, rates.slope_up, rates.slope_down) @ part
    variance = (known * weights**2) @ rates.variance + noise
    rise = score_reach(z, variance, slope, rates.bend @ part**2)
    return math.hypot(rise, *alone[~known])


def _difference(
    value: float,
    interval: Callable[[float, bool], Interval],
    strata: Strata,
    comparison: Comparison,
    among: int,
) -> Difference:
    each = strata.sides @ strata.counts
    labels = int(each.min())  # the side with fewer sets the pace
    at_hand = interval(comparison.interval_z, False)
    sure = interval(comparison.verdict_z(labels, among), True)
    growth = float((strata.examples / each).min())
    return Difference(value, at_hand, sure, labels, len(strata.labels), growth)


def _known(rates: Rates) -> Floats:
    return np.where(rates.labels > 0, rates.value, 0.5)


def _totals(samples: Sequence[LabelSample], champion: int) -> Floats:
    """Where no example with an id was counted, random labels are all that is known."""
    totals = np.zeros(samples[0].totals.shape)
    for sample in samples:
        totals += 0 if sample.versus is None else sample.versus
    if (unknown := totals[:, ALL, 0] == 0).any():
        labels = samples[0].labels
        chance = np.where(labels.probability > 0, labels.probability, ENDLESS)
        totals[unknown] = replace(labels, probability=chance).totals(champion)[unknown]
    return totals


def _distinct_examples(samples: Sequence[LabelSample], summed: Floats) -> Floats:
    """At least so many are behind the totals, since an audit and late labels see the same ones."""
    each = [sample.versus[:, ALL, 0] for sample in samples if sample.versus is not None]
    most = reduce(np.maximum, each) if each else summed
    return np.where(most > 0, most, summed)
