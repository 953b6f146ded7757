"""The examples whose labels could not have been seen, because the feed stopped or was rejected.

The curve of `delays` gives F, the share of labels that come by each age. An example of time t was
due the share F(b − t) − F(a − t) of its label in a silence from a to b. That is a gap if it is
unusual for this feed, and the examples lack labels in proportion to that share, by a test of
Poisson likelihoods. So a batch or a backlog, which brings those labels later, leaves no gap.
Nor does a fall in positives, since the test must also hold among examples with like outputs.

A feed may also go on with only part of its reports. Then its rate falls, and the examples with no
report are flagged more often, by as much as the missing ones would explain. A fall in positives
does only the first, and a model that gets worse only the second.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from streamacc._config.monitors import Reporting
from streamacc._labels.late.delays import Delays
from streamacc._labels.late.matching import Matches
from streamacc._labels.rates import ratio
from streamacc._summaries.cells import Bools, Floats, Ints
from streamacc._wire.monitors import LabelGap, RejectedLabels

_FEWEST_DELAYS = 30
_FEWEST_BURSTS = 5
_TICK = 1e-3  # seconds
_LONGEST_SILENCES = 8  # which are tested, besides the present one and those of known gaps
_UNUSUAL = 1.5  # times the usual silence, since batches are not punctual
_PATIENCE = 3  # times the usual silence, which covers a weekend
_EVIDENCE = 6  # a log likelihood ratio, beyond what the longest of so many silences has by luck
_LOST = 0.8  # the share that a gap is tested for, which finds one with under half of its labels
_STILL_LOST = 0.3  # and that for a known gap, which ends when about 85% of them have come
_NEARLY_ALL = 0.9  # of an example's label
_NEGLIGIBLE = 0.02  # of an example's label
_NEGLIGIBLE_AT_RANDOM = 0.1  # of the labels, where a missing one is not taken for a negative
_TELLING = 0.25  # of its reports, before which a young example says little of their rate
_SHORT = 0.75  # of the usual rate of reports
_SURE = 5  # standard errors, for the clearest of some thousands of stretches
_CUTS = 80  # where a stretch may begin or end


class Feed:
    """The labels have all been read up to `now`."""

    def __init__(self, matches: Matches, truth: Reporting, now: float) -> None:
        self._times, self._chances = matches.examples.times, matches.chances
        self._truth, self._now = truth, now
        self._labelled = labelled = ~np.isnan(matches.heard)
        self._flagged = flagged = matches.suspicion
        self._groupings = np.zeros(len(flagged), np.int64), np.rint(2 * flagged).astype(np.int64)
        times, heard = self._times[labelled], matches.heard[labelled]
        self._delays = heard - times if labelled.any() else np.zeros(1)
        self._curve, self._heard = Delays(times, heard, truth.within, now), np.unique(heard)

    def silences(self, known: Sequence[LabelGap]) -> Iterator[tuple[LabelGap, bool]]:
        """The gaps, each with whether it is sure: the present silence may end with a batch."""
        edges = np.array([-math.inf, *self._heard, max([self._now, *self._heard[-1:]])])
        lengths, present, within = np.diff(edges), len(self._heard), self._truth.within
        # Labels may come long after their own timestamps, and so break a silence that was known.
        known = [g for g in known if not ((g.since < self._heard) & (self._heard <= g.until)).any()]
        places = np.searchsorted(self._heard, [gap.until for gap in known]).tolist()
        ordinary = np.setdiff1d(np.arange(1, present), places)
        ordinary = ordinary[np.argsort(lengths[ordinary])]
        for n in sorted({0, present, *places, *ordinary[-_LONGEST_SILENCES:].tolist()}):
            (a, b), others = edges[n : n + 2].tolist(), lengths[ordinary[ordinary != n]]
            before = [gap for gap, place in zip(known, places, strict=True) if place == n]
            usual, is_over = _usual(others), n < present
            length = self._awaited(a, b)
            outlasts = length > within - _TICK
            if not (before or outlasts) and length <= (usual * _UNUSUAL if is_over else usual):
                continue
            at = math.nextafter(b, a)
            due = self._share_by(b - self._curve.instant) - self._share_by(a)
            whole = self._share_by(edges[-2] if is_over else b)
            # A batch brings young examples all their labels, which would make the rest look short.
            telling = whole >= (_NEARLY_ALL if is_over else 0)
            untold = is_over and due.any() and not (due * telling).any()
            if untold or not self._lacks(due * telling, whole * telling, again=bool(before)):
                continue
            overlong = len(others) > 1 and length > _PATIENCE * usual + within / 4
            sure = bool(before) or outlasts
            sure = sure or ((is_over or overlong) and not self._fewer_flagged(due))
            if sure or not is_over:
                sure = sure and (bool(before) or not self._may_be_slow(due))
                yield from ((gap, sure) for gap in self._gap(due, (a, at), before))

    def rejections(self, rejected: Iterable[RejectedLabels]) -> Iterator[LabelGap]:
        """A few strays among many labels are no gap."""
        tolerable = _NEGLIGIBLE if self._truth.only_positives else _NEGLIGIBLE_AT_RANDOM
        rejected = list(rejected)
        for each in rejected:
            a, b = math.nextafter(each.first, 0), each.last
            lost = sum(other.labels for other in rejected if other.first <= b and a < other.last)
            # Those that were rejected may have been quicker or slower than any that has matched.
            reach = self._delays.max() if self._labelled.sum() >= _FEWEST_DELAYS else None
            exposed = self._times >= a - (self._truth.within if reach is None else reach)
            exposed &= self._times <= b - self._delays.min(initial=0)
            if lost > max(1, tolerable * (self._labelled / self._chances)[exposed].sum()):
                yield from self._gap(exposed.astype(np.float64), (a, b), ())

    def shortfall(self, among: Bools) -> Iterator[tuple[LabelGap, bool]]:
        """The stretch of these examples that most clearly lacks part of the reports due so far,
        and whether that is sure: the reports of young examples may only be slow.
        """
        overdue = self._times <= self._now - self._truth.within
        due = np.where(overdue, 1, self._share_by(self._curve.delivered) * self._curve.is_whole)
        among = among & (due >= _TELLING)
        times, weights, due = self._times[among], 1 / self._chances[among], due[among]
        reported, flagged = self._labelled[among], self._flagged[among]
        if not 0 < reported.sum() < len(reported):
            return
        cuts = np.searchsorted(times, times[:: 1 + len(times) // _CUTS])
        cuts = np.unique([*cuts, len(times)])
        first, last = (cuts[each] for each in np.triu_indices(len(cuts), 1))
        stretches = first, last, overdue[among]  # what is usual must not depend on the curve
        rate, usual, fall = _contrast(reported / due, weights * due, *stretches)
        theirs, others, rise = _contrast(flagged, weights * (due - reported), *stretches)
        explained = (usual - rate) * (np.average(flagged, weights=weights * reported) - others)
        short = (rate < _SHORT * usual) & (theirs - others > explained / 2) & (rise > _SURE)
        if (clarity := -fall * short).max() > _SURE:
            # Its ends are found only roughly, and the loss sets in over the spread of the delays.
            blur = np.ptp(times) / 20 + np.ptp(np.quantile(self._delays, [0.05, 0.95])) / 2
            n = clarity.argmax()
            start, end = float(times[first[n]] - blur), float(times[last[n] - 1] + blur)
            yield LabelGap(start, end, start, end), bool(overdue[among][first[n]])

    def _awaited(self, start: float, end: float) -> float:
        """The longest part of a silence in which labels were awaited. Traffic has pauses too."""
        within = self._truth.within
        times = self._times[slice(*np.searchsorted(self._times, [start - within, end]))]
        firsts = times[np.diff(times, prepend=-math.inf) > within]
        lasts = times[np.diff(times, append=math.inf) > within]
        return float((np.minimum(lasts + within, end) - np.maximum(firsts, start)).max(initial=0))

    def _share_by(self, moment: float) -> Floats:
        return self._curve.share_by(moment - self._times)

    def _lacks(self, due: Floats, whole: Floats, again: bool) -> bool:
        lost = due * (_STILL_LOST if again else _LOST)
        needed = 0 if again else _EVIDENCE + math.log1p(self._labelled.sum())
        return all(self._evidence(lost, whole, groups) >= needed for groups in self._groupings)

    def _may_be_slow(self, due: Floats) -> bool:
        """The labels of one burst come together, so of a few bursts only the overdue ones tell."""
        if len(np.unique(self._times[due > _NEGLIGIBLE])) >= _FEWEST_BURSTS:
            return False
        overdue = self._times <= self._now - self._truth.within
        return not self._lacks(due * overdue, overdue.astype(np.float64), again=False)

    def _fewer_flagged(self, due: Floats) -> bool:
        """Whether the outputs themselves say that positives have become far rarer."""
        theirs, others = (ratio(self._flagged @ w, w.sum()) for w in (due, 1 - due))
        return bool(theirs < others / 2)

    def _evidence(self, lost: Floats, whole: Floats, groups: Ints) -> float:
        """The log likelihood ratio for the loss of these shares, whatever each group's rate."""
        labelled = self._labelled & (whole > 0)
        sums = (np.bincount(groups, each).astype(np.float64) for each in (lost, whole))
        on_average = ratio(*sums)[groups]
        return float((np.log1p(-ratio(lost, whole)) - np.log1p(-on_average))[labelled].sum())

    def _gap(
        self, due: Floats, silence: tuple[float, float], before: Sequence[LabelGap]
    ) -> Iterator[LabelGap]:
        ends = [end for gap in before for end in (gap.first, gap.last)]
        times = np.append(self._times[due > _NEGLIGIBLE], ends)
        if len(times) and times.max() >= self._times.min(initial=math.inf):
            since, until = (before[0].since, before[0].until) if before else silence
            yield LabelGap(float(times.min()), float(times.max()), since, until)


def _contrast(
    values: Floats, weights: Floats, first: Ints, last: Ints, usual: Bools
) -> tuple[Floats, Floats, Floats]:
    """The mean in each stretch, that of the `usual` rows outside, and the z of their difference."""
    inside, outside = [], []
    for terms in weights * values, weights:
        sums = np.append(0, terms.cumsum())
        inside.append(sums[last] - sums[first])
        np.cumsum(terms * usual, out=sums[1:])
        outside.append(sums[-1] - sums[last] + sums[first])
    spread = ((weights * (values - np.average(values, weights=weights))) ** 2).sum()
    theirs, others = ratio(*inside), ratio(*outside)
    precision = ratio(inside[1] * outside[1], spread).clip(0)
    return theirs, others, (theirs - others) * np.sqrt(precision)


def _usual(lengths: Floats) -> float:
    """The feed spends half of its time in silences up to this long. `lengths` are sorted."""
    total = lengths.cumsum()
    return float(lengths[np.searchsorted(total, total[-1] / 2)]) if len(lengths) else 0.0
