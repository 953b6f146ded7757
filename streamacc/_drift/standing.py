"""Decides whether one classifier's figures are worse than its baseline, by one kind of evidence.

A change must be large in the published figure, so that an alarm never contradicts it. It must be
real in the evidence itself, since that figure also moves when it learns what was always so.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from streamacc._drift.measures import ERROR, Measures
from streamacc._drift.outcomes import Outcomes, surety, surety_above
from streamacc._drift.verdict import LINGER, z_of
from streamacc._results import Change
from streamacc._summaries.cells import Bools, Floats, Ints
from streamacc._wire.monitors import Standing

# In windows before the newest label: the times at which a change may have begun.
_ONSETS = np.append(2 ** np.arange(-2, 9, 2 / 3), math.inf)
_A_WINDOW_AGO = int(np.abs(_ONSETS - 1).argmin())
_SEPARATE_ONSETS = 3  # they overlap so much that they count as about so many tests
_MOST_TESTED = 8  # measures, the gravest first
_LIKELY = 3.0  # standard errors, for a measure beside the one that raised the alarm
_RECOVERED = 0.5  # of the least change that counts
_LUCK = 1.5  # standard errors by which a baseline may have been too good
_SEVERE = 2.0  # least changes. A milder alarm that soon passes may be part of a cycle
_ENOUGH = 500  # labels of its own, past which a version is not known by those of the last


class Labelled(NamedTuple):
    """One classifier's labelled examples."""

    truth: Ints
    outcome: Ints
    time: Floats
    weight: Floats
    chance: Floats  # that a positive has been reported by now
    doubt: Floats  # in the log of that

    def by_onset(self, ages: Floats, shape: tuple[int, int]) -> tuple[Outcomes, Outcomes]:
        """The outcomes before each of these ages, and since."""
        period, periods = np.searchsorted(ages, self.time.max() - self.time), len(ages) + 1
        weight = np.where(self.truth > 0, self.weight / self.chance, self.weight)
        places, full = (period, self.truth, self.outcome), (periods, *shape)
        each = Outcomes.counted(full, places, weight, weight**2)
        # A report also stands for positives that are still among the silent examples.
        unreported = Outcomes.counted(full, places, weight - self.weight, weight * self.doubt)
        each.weight[:, 0] -= unreported.weight[:, 1:].sum(axis=1)
        sums = np.array([each.weight, each.squares, unreported.squares * (unreported.weight > 0)])
        since = sums.cumsum(axis=1)[:, :-1]
        before = sums[:, ::-1].cumsum(axis=1)[:, -2::-1]
        earlier, later = (Outcomes(w.clip(0), s + doubt**2) for w, s, doubt in (before, since))
        return earlier, later


class Alarm(NamedTuple):
    """It has no figures while the window has none."""

    standing: Standing
    changes: tuple[Change, ...] = ()  # the gravest first
    usual_error: float | None = None


class OwnOutputs(NamedTuple):
    """The window as the reference reads it from one classifier's outputs, without the others'."""

    outcomes: Outcomes
    decisive: bool  # if not, a severe change needs no support from it


@dataclass(frozen=True)
class Look:
    """At one classifier, in a domain or a segment."""

    measures: Measures
    published: Floats
    mix: Floats  # the window's examples of each true class
    pin: float | None
    false_alarms: float
    now: float
    window: float  # in seconds
    span: float  # of a baseline
    keeps: float  # how long labels are held
    excused: Floats | float = 0  # the gravity that is due to the mix of segments

    def alarm(self, standing: Standing, usual: Outcomes) -> Alarm:
        if not standing.raised:
            return Alarm(standing)
        baseline = self._at_mix(usual)
        gravity = self._gravity(baseline)
        changes = tuple(
            self.measures.change(number, baseline, self.published)
            for number in np.argsort(-gravity, kind="stable")
            if self.measures.keys[number] in standing.raised and gravity[number] > 0
        )
        return Alarm(standing, changes, self.measures.error(baseline))

    def from_remixing(self, usual: Outcomes, parts: Sequence[tuple[Outcomes, Floats]]) -> Floats:
        """The gravity there would be if each segment were as before, at its present size.

        Each part is a segment's baseline and its mix of classes now.
        """
        pooled = sum((part for part, _ in parts), start=usual.scaled(0))
        remixed = np.zeros(self.measures.shape)
        for part, mix in parts:
            remixed += np.where(part.examples[:, None] > 0, part.at(mix), usual.at(mix))
        # The segments' baselines may be of other times than the whole's, so both must bear it out.
        before = self.measures.worst(np.array([self._at_mix(usual), self._at_mix(pooled)]))
        return self.measures.gravity(before, self._at_mix(Outcomes(remixed, remixed)))

    def _at_mix(self, usual: Outcomes) -> Floats:
        """The figures of one baseline, or of several."""
        figures = self.measures.of(usual.at(self.mix).reshape(-1, *self.measures.shape))
        return self._pinned(figures).reshape(*usual.weight.shape[:-2], -1)

    def _leniently(self, usual: Outcomes, outputs: Floats) -> Floats:
        """The worst figures that a change in the mix of classes alone could have led to."""
        figures = self.measures.of(np.array([usual.at(self.mix), *usual.explaining(outputs)]))
        return self._pinned(self.measures.worst(figures))

    def by_labels(self, standing: Standing, labels: Labelled, first: Outcomes | None) -> Standing:
        """Later labels are compared with earlier ones, and with `first`, if it has one."""
        usual = Outcomes.unpacked(standing.usual, self.measures.shape)
        newest = float(labels.time.max())
        ages = np.minimum(_ONSETS * self.window, newest - standing.cleared_at)
        before, since = labels.by_onset(ages, self.measures.shape)
        held = self._held(standing, self._still_worse(usual, since[_A_WINDOW_AGO]))
        if standing.raised and not held.raised:
            return self._recovered(held, newest)
        # During a fault, and until its labels have been replaced, the old baseline stands.
        frozen = bool(held.raised) or newest - held.trusted_from < self.span
        # It also remembers what has left a short span.
        outlasts = not first and _size(usual) > _size(before[0] + since[0])
        first = usual if usual.weight.any() and (frozen or outlasts) else first
        baselines, periods = before, since
        if first:
            baselines = Outcomes.joined(before, first.repeated(len(ages)))
            periods = Outcomes.joined(since, since)
        shown = self._gravity(self._at_mix(baselines)) >= 1 + self.excused
        best, raised = self._real(baselines, periods, shown)
        if held.raised:
            return structs.replace(held, raised=raised | held.raised)
        if raised:
            baseline = baselines[best].packed()
            return structs.replace(held, raised=raised, usual=baseline, since=self.now)
        recent = self.now < held.learnt_at + self.window and _size(usual) > _ENOUGH
        if frozen or recent:
            return held
        own, oldest = before[_A_WINDOW_AGO], newest - float(labels.time.min())
        if self.keeps < self.span and oldest > self.window:
            # Earlier labels are let go, so what has aged since the last time is added up.
            aged = min(self.now - held.learnt_at, oldest - self.window)
            fading, share = max(0, 1 - aged / self.span), aged / (oldest - self.window)
            usual = usual.scaled(fading) + Outcomes(share * own.weight, share * own.squares)
        elif _size(own) < _ENOUGH:
            usual = max(own + since[_A_WINDOW_AGO], first or own, key=_size)
        else:
            usual = own
        return structs.replace(held, usual=usual.packed(), learnt_at=self.now)

    def by_reference(
        self, standing: Standing, window: Outcomes, known: Outcomes, own: OwnOutputs | None
    ) -> Standing:
        """`window` is as the reference alone reads it. `known` is the best-founded baseline."""
        usual = Outcomes.unpacked(standing.usual, self.measures.shape)
        gravity = self._beyond_the_mix(usual, window)
        if own:
            supported = np.minimum(gravity, self._beyond_the_mix(usual, own.outcomes))
            gravity = np.where(own.decisive | (gravity < _SEVERE), supported, gravity)
        published = self._gravity(self._leniently(known, window.weight.sum(axis=0)))
        after = self._held(standing, published * (gravity >= LINGER))
        if standing.raised and not after.raised:
            after = self._recovered(after, self.now)
        shown = np.minimum(gravity, published) >= 1 + self.excused
        _, raised = self._mixed_as(window)._real(usual[None], window[None], shown[None])
        raised = dict.fromkeys(raised, _RECOVERED) | after.raised
        if raised:
            after = structs.replace(after, raised=raised, since=after.since or self.now)
        due = self.now >= after.learnt_at + self.window / 2
        return self._learnt(after, usual, window) if due else after

    def _beyond_the_mix(self, usual: Outcomes, window: Outcomes) -> Floats:
        """The gravity of the reference's own figures that no mix of classes accounts for."""
        before = self._mixed_as(window)._leniently(usual, window.weight.sum(axis=0))
        return self.measures.gravity(before, self.measures.of(window.weight[None])[0])

    def _mixed_as(self, window: Outcomes) -> "Look":
        return replace(self, mix=window.weight.sum(axis=1))

    def _learnt(self, standing: Standing, usual: Outcomes, window: Outcomes) -> Standing:
        """A window waits until it has passed, so that a change is never compared with itself."""
        waiting = [Outcomes.unpacked(each, self.measures.shape) for each in standing.waiting]
        if len(waiting) > 1 and standing.raised:
            waiting[:2] = [waiting[0] + waiting[1]]
        elif len(waiting) > 1:
            usual = usual.scaled(max(0, 1 - self.window / self.span)) + waiting.pop(0)
        # Windows overlap, so each example comes twice.
        waiting.append(Outcomes(window.weight / 2, window.squares / 2))
        stored = [each.packed() for each in waiting]
        return structs.replace(standing, usual=usual.packed(), waiting=stored, learnt_at=self.now)

    def _gravity(self, baseline: Floats) -> Floats:
        return self.measures.gravity(baseline, self.published)

    def _still_worse(self, usual: Outcomes, latest: Outcomes) -> Floats:
        """The gravity, unless the published figure has dipped while the latest labels have not."""
        known = self.mix * (latest.examples > 0)
        then, now = (self.measures.of(each.at(known)[None])[0] for each in (usual, latest))
        by_latest = self.measures.gravity(self._pinned(then), now)
        return np.maximum(self._gravity(self._at_mix(usual)), _RECOVERED * by_latest)

    def _held(self, standing: Standing, gravity: Floats) -> Standing:
        """Without the measures that have recovered. One that has no figure now has not."""
        unknown, raised, severe = np.isnan(self.published), {}, standing.severe
        for number, key in enumerate(self.measures.keys):
            if (level := standing.raised.get(key)) is None:
                continue
            if unknown[number] or gravity[number] >= level:
                raised[key], severe = level, severe or bool(gravity[number] >= _SEVERE)
        return structs.replace(standing, raised=raised, severe=severe)

    def _recovered(self, standing: Standing, time: float) -> Standing:
        """The time of a fault is kept out of the baseline."""
        if standing.severe or self.now - standing.since > self.span:
            standing = structs.replace(standing, trusted_from=time, waiting=[])
        return structs.replace(standing, cleared_at=time, since=0, severe=False)

    def _real(
        self, before: Outcomes, after: Outcomes, shown: Bools
    ) -> tuple[int, dict[str, float]]:
        """The period that shows a change best, and the gravity at which each measure recovers."""
        if not shown.any():
            return 0, {}
        # A class that one side lacks has no part in the comparison.
        known = (after.examples > 0) & ((before.examples > 0) | (self.pin is not None))
        then, now = (self.measures.of(each.at(self.mix * known)) for each in (before, after))
        gravity = self.measures.gravity(self._pinned(then), now)
        gravity *= shown & (gravity >= LINGER)
        z, gravest = np.zeros_like(gravity), gravity.max(axis=0)
        tested = np.argsort(-np.minimum(gravest, 1e6), kind="stable")[:_MOST_TESTED]
        for number in tested[gravest[tested] > 0].tolist():
            z[:, number] = self._surety(number, before, after) * (gravity[:, number] > 0)
        period = int(z.max(axis=1).argmax())
        tests = len(self.published) * min(len(z), _SEPARATE_ONSETS)
        if z.max() < z_of(self.false_alarms / tests):
            return 0, {}
        # The share of a difference's standard error that is the baseline's.
        sizes = _size(before[period]), _size(after[period])
        luck = _LUCK * math.sqrt(sizes[1] / sum(sizes))
        return period, {
            key: max(_RECOVERED, luck * float(size / sure))
            for key, size, sure in zip(self.measures.keys, gravity[period], z[period], strict=True)
            if sure >= _LIKELY
        }

    def _surety(self, number: int, before: Outcomes, after: Outcomes) -> Floats:
        pooled = (before + after)[int(before.examples.sum(axis=-1).argmax())]
        loss = self.measures.loss(number, pooled.at(self.mix))
        if self.pin is not None and self.measures.each[number].metric is ERROR:
            return surety_above(self.pin, after, self.mix, loss)
        return surety(before, after, self.mix, loss)

    def _pinned(self, figures: Floats) -> Floats:
        if self.pin is not None and self.measures.each[0].metric is ERROR:
            figures[..., 0] = self.pin
        return figures


def _size(outcomes: Outcomes) -> float:
    return float(outcomes.examples.sum())
