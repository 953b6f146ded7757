"""Whether classifiers' figures are worse than their baselines, and by more than luck.

A change must be large in the published figure, so that an alarm never contradicts it. It must be
real in the evidence itself, since that figure also moves when it learns what was always so.
"""

import math
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamacc._drift.measures import Measures
from streamacc._drift.outcomes import Outcomes, surety, surety_above
from streamacc._drift.verdict import LINGER, z_of
from streamacc._results import Change
from streamacc._summaries.cells import Bools, Floats, Ints
from streamacc._wire.monitors import Standing

RECOVERED = 0.5  # of the least change that counts
MOST_AT_ONCE = 300_000  # numbers in an array of outcomes

_SEPARATE_ONSETS = 3  # they overlap so much that they count as about so many tests
_MOST_TESTED = 8  # measures, the gravest first
_LIKELY = 3.0  # standard errors, for a measure beside the one that raised the alarm
_LUCK = 1.5  # standard errors by which a baseline may have been too good


class Alarm(NamedTuple):
    """It has no figures while the window has none."""

    standing: Standing
    changes: tuple[Change, ...] = ()  # the gravest first
    usual_error: float | None = None


class Real(NamedTuple):
    """The period that shows a change best, and the gravity at which each measure recovers."""

    period: int
    raised: dict[str, float]


class Look(msgspec.Struct, frozen=True):
    """At some classifiers, each in a domain or a segment. It is indexed as its arrays are.

    Outcomes that it is given have the same leading axes. A method that says "of one" needs none.
    """

    measures: Measures
    published: Floats
    mix: Floats  # the window's examples of each true class
    pin: Floats  # NaN where there is none
    false_alarms: Floats

    def __getitem__(self, rows: Any) -> "Look":
        arrays = self.published[rows], self.mix[rows], self.pin[rows], self.false_alarms[rows]
        return Look(self.measures, *arrays)

    def as_read(self, window: Outcomes) -> "Look":
        """With the figures and the classes of these outcomes, in place of the published ones."""
        figures, mix = self.measures.of(window.weight), window.weight.sum(axis=-1)
        return Look(self.measures, figures, mix, self.pin, self.false_alarms)

    def at_mix(self, usual: Outcomes) -> Floats:
        """The figures of a baseline, had it had the window's mix of classes."""
        return self._pinned(self.measures.of(usual.at(self.mix)))

    def gravity(self, baseline: Floats) -> Floats:
        return self.measures.gravity(baseline, self.published)

    def may_be_worse(self, usual: Outcomes) -> Bools:
        """A measure that is not is no worse `leniently` either, which takes far longer to find."""
        baseline = self.at_mix(usual)
        worse: Bools = self.gravity(baseline) >= 1
        if (unknown := np.isnan(baseline)).any():
            worse |= unknown & ~np.isnan(self.published) & (usual.size > 0)[..., None]
        return worse

    def leniently(self, usual: Outcomes, outputs: Floats) -> Floats:
        """Of one: the worst figures that a change in the mix of classes alone could have led to."""
        figures = self.measures.of(np.array([usual.at(self.mix), *usual.explaining(outputs)]))
        return self._pinned(self.measures.worst(figures))

    def beyond_the_mix(self, usual: Outcomes, window: Outcomes) -> Floats:
        """Of one: the gravity of the reference's own figures that no mix of classes explains."""
        read = self.as_read(window)
        return read.gravity(read.leniently(usual, window.weight.sum(axis=0)))

    def from_remixing(self, usual: Outcomes, parts: Outcomes, mixes: Floats) -> Floats:
        """Of one: the gravity there would be if each segment were as before, at its present size.

        The segments have `parts` as their baselines, and `mixes` of classes now.
        """
        pooled = Outcomes(parts.weight.sum(axis=0), parts.squares.sum(axis=0))
        known = parts.examples[..., None] > 0
        remixed = np.where(known, parts.at(mixes), usual.at(mixes)).sum(axis=0)
        # The segments' baselines may be of other times than the whole's, so both must bear it out.
        before = self.measures.worst(np.array([self.at_mix(usual), self.at_mix(pooled)]))
        return self.measures.gravity(before, self.at_mix(Outcomes(remixed, remixed)))

    def still_worse(self, usual: Outcomes, latest: Outcomes) -> Floats:
        """The gravity, unless the published figure has dipped while the latest labels have not."""
        known = self.mix * (latest.examples > 0)
        then, now = self.measures.of(np.array([usual.at(known), latest.at(known)]))
        by_latest = self.measures.gravity(self._pinned(then), now)
        return np.maximum(self.gravity(self.at_mix(usual)), RECOVERED * by_latest)

    def alarm(self, standing: Standing, usual: Outcomes) -> Alarm:
        """Of one that has been raised."""
        baseline = self.at_mix(usual)
        gravity = self.gravity(baseline)
        changes = tuple(
            self.measures.change(number, baseline, self.published)
            for number in np.argsort(-gravity, kind="stable")
            if self.measures.keys[number] in standing.raised and gravity[number] > 0
        )
        return Alarm(standing, changes, self.measures.error(baseline))

    def real(
        self, before: Outcomes, after: Outcomes, shown: Floats, excused: Floats
    ) -> dict[int, Real]:
        """By row, the changes that are large and no luck, once what is `excused` is taken off.

        That and the gravity that is `shown` are rows × periods × measures.
        """
        large = shown >= 1 + excused
        if not len(rows := np.flatnonzero(large.any(axis=(1, 2)))):
            return {}
        look, before, after, excused = self[rows], before[rows], after[rows], excused[rows]
        gravity = look[:, None]._in_the_evidence(before, after)
        gravity *= large[rows] & (gravity >= LINGER + excused)
        gravest = np.argsort(-np.minimum(gravity.max(axis=1), 1e6), kind="stable")
        tested = (gravity > 0) & (gravest.argsort() < _MOST_TESTED)[:, None]
        if not tested.any():
            return {}
        z = np.zeros_like(gravity)
        z[tested] = look._surety(before, after, *np.nonzero(tested))
        found, (_, periods, measures) = {}, z.shape
        unexcused = z * (1 - excused / np.maximum(gravity, LINGER))
        for at, surest in enumerate(unexcused.max(axis=(1, 2)).tolist()):
            tests = measures * min(periods, _SEPARATE_ONSETS)
            if surest >= z_of(look.false_alarms[at] / tests):
                best = at, int(z[at].max(axis=1).argmax())
                raised = self._levels(gravity[best], z[best], before[best], after[best])
                found[int(rows[at])] = Real(best[1], raised)
        return found

    def _in_the_evidence(self, before: Outcomes, after: Outcomes) -> Floats:
        """The gravity. A class that one side lacks has no part in the comparison."""
        pinned = ~np.isnan(self.pin)[..., None]
        mix = self.mix * ((after.examples > 0) & ((before.examples > 0) | pinned))
        then, now = self.measures.of(np.array([before.at(mix), after.at(mix)]))
        return self.measures.gravity(self._pinned(then), now)

    def _levels(
        self, gravity: Floats, z: Floats, before: Outcomes, after: Outcomes
    ) -> dict[str, float]:
        # The share of a difference's standard error that is the baseline's.
        luck = _LUCK * math.sqrt(after.size / (before.size + after.size))
        return {
            key: max(RECOVERED, luck * float(size / sure))
            for key, size, sure in zip(self.measures.keys, gravity, z, strict=True)
            if sure >= _LIKELY
        }

    def _surety(
        self, before: Outcomes, after: Outcomes, row: Ints, period: Ints, number: Ints
    ) -> Floats:
        """Of the change in each of these rows, periods and measures."""
        fullest = np.arange(len(self.mix)), before.size.argmax(axis=1)
        pooled, width = (before[fullest] + after[fullest]).at(self.mix), len(self.measures.keys)
        pairs, pair = np.unique(row * width + number, return_inverse=True)
        losses = self.measures.loss(pairs % width, pooled[pairs // width])
        z, step = np.empty(len(row)), max(1, MOST_AT_ONCE // pooled[0].size)
        for some in (slice(start, start + step) for start in range(0, len(z), step)):
            at, look, loss = (row[some], period[some]), self[row[some]], losses[pair[some]]
            z[some] = surety(before[at], after[at], look.mix, loss)
            pinned = ~np.isnan(look.pin) & (number[some] == 0)
            if self.measures.begins_with_error and pinned.any():
                look = look[pinned]
                z[some][pinned] = surety_above(look.pin, after[at][pinned], look.mix, loss[pinned])
        return z

    def _pinned(self, figures: Floats) -> Floats:
        if self.measures.begins_with_error:
            np.copyto(figures[..., 0], self.pin, where=~np.isnan(self.pin))
        return figures
