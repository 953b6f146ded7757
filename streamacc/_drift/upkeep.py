"""Raises and ends each classifier's alarm, and keeps its baseline, by one kind of evidence."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamacc._drift.look import RECOVERED, Look
from streamacc._drift.outcomes import Outcomes
from streamacc._drift.verdict import LINGER
from streamacc._labels.rates import ratio
from streamacc._summaries.cells import Floats, Ints
from streamacc._wire.monitors import Standing

# In windows before the newest label: the times at which a change may have begun.
ONSETS = np.append(2 ** np.arange(-2, 9, 2 / 3), math.inf)
SEVERE = 2.0  # least changes. A milder alarm that soon passes may be part of a cycle

_A_WINDOW_AGO = int(np.abs(ONSETS - 1).argmin())
_ENOUGH = 500  # labels of its own, past which a version is not known by those of the last


class Labelled(NamedTuple):
    """The labelled examples of each row of a look, end to end."""

    sizes: Ints  # how many each row has
    truth: Ints
    outcome: Ints
    time: Floats
    weight: Floats
    chance: Floats  # that a positive has been reported by now
    doubt: Floats  # in the log of that

    def times(self) -> tuple[Floats, Floats]:
        """Of each row's oldest example, and of its newest."""
        starts = self.sizes.cumsum() - self.sizes
        return np.minimum.reduceat(self.time, starts), np.maximum.reduceat(self.time, starts)

    def by_onset(
        self, onsets: Floats, newest: Floats, earliest: Floats, shape: tuple[int, int]
    ) -> tuple[Outcomes, Outcomes]:
        """The outcomes before each of these ages, and since. None begins before `earliest`."""
        row = np.arange(len(self.sizes)).repeat(self.sizes)
        period = onsets.searchsorted(newest[row] - self.time)
        period[self.time < earliest[row]] = len(onsets)
        weight = np.where(self.truth > 0, self.weight / self.chance, self.weight)
        full = len(self.sizes), len(onsets) + 1, *shape
        places = np.ravel_multi_index((row, period, self.truth, self.outcome), full)
        luck = self.weight**2 * (1 / self.chance - 1)
        amounts = weight, weight**2, weight * self.doubt, weight - self.weight, luck
        sums = np.array([np.bincount(places, a, math.prod(full)) for a in amounts], np.float64)
        sums, (unreported, luck) = sums[:3].reshape(3, *full), sums[3:].reshape(2, *full)
        # A report also stands for positives that are still among the silent examples.
        sums[0, :, :, 0] -= unreported[:, :, 1:].sum(axis=2)
        sums[2] *= unreported > 0
        since = sums.cumsum(axis=2)[:, :, :-1]
        before = sums[:, :, ::-1].cumsum(axis=2)[:, :, -2::-1]
        earlier, later = (Outcomes(np.maximum(w, 0), s + d**2) for w, s, d in (before, since))
        if luck.any():  # that of the reports which were due, even if none came
            ever = sums[0].sum(axis=1, keepdims=True)
            positive = ratio(ever[:, :, 1:], ever.sum(axis=2, keepdims=True)).clip(0, 1)
            luck = positive * luck.sum(axis=2, keepdims=True)
            later = replace(later, luck=luck.cumsum(axis=1)[:, :-1])
        return earlier, later


class OwnOutputs(NamedTuple):
    """The window as the reference reads it from one classifier's outputs, without the others'."""

    outcomes: Outcomes
    decisive: bool  # if not, a severe change needs no support from it


class Upkeep(NamedTuple):
    """Of standings, at one look. The gravity that is `excused` is due to the traffic."""

    now: float
    window: float  # in seconds
    span: float  # of a baseline
    keeps: float  # how long labels are held

    def by_labels(
        self,
        look: Look,
        standings: Sequence[Standing],
        labels: Labelled,
        firsts: Sequence[bytes],
        excused: Callable[[int], Floats | float],
    ) -> list[Standing]:
        """Later labels are compared with earlier ones, and with any first baseline."""
        shape, (oldest, newest) = look.measures.shape, labels.times()
        usual = Outcomes.each_unpacked([standing.usual for standing in standings], shape)
        cleared_at, trusted_from = np.array([(s.cleared_at, s.trusted_from) for s in standings]).T
        before, since = labels.by_onset(ONSETS * self.window, newest, cleared_at, shape)
        earlier, latest = before[:, _A_WINDOW_AGO], since[:, _A_WINDOW_AGO]
        held = [
            _held(look[at], was, look[at].still_worse(usual[at], latest[at])) if was.raised else was
            for at, was in enumerate(standings)
        ]
        # During a fault, and until its labels have been replaced, the old baseline stands.
        frozen = (newest - trusted_from < self.span) | [bool(each.raised) for each in held]
        # It also remembers what has left a short span.
        size, given = usual.size, np.array([bool(first) for first in firsts])
        stands = (size > 0) & (frozen | ~given & (size > (earlier + latest).size))
        firsts = [s.usual if it else f for s, it, f in zip(standings, stands, firsts, strict=True)]
        first = Outcomes.each_unpacked(firsts, shape)

        baselines = Outcomes.joined(before, first[:, None][:, [0] * len(ONSETS)])
        gravity = look[:, None].gravity(look[:, None].at_mix(baselines))
        gravity[~(given | stands), len(ONSETS) :] = 0
        excuses = np.zeros_like(gravity[:, :1])
        for at in np.flatnonzero((gravity >= 1).any(axis=(1, 2))).tolist():
            excuses[at] = excused(at)
        real = look.real(baselines, since[:, np.tile(np.arange(len(ONSETS)), 2)], gravity, excuses)

        spans, sizes = (newest - oldest).tolist(), size.tolist()
        next_usual = _well_founded(earlier, latest, first)

        def updated(at: int, standing: Standing) -> Standing:
            period, raised = real.get(at, (0, {}))
            if standing.raised:
                return replace(standing, raised=raised | standing.raised)
            if standings[at].raised:
                return self._recovered(standing, float(newest[at]))
            if raised:
                baseline = baselines[at, period].packed()
                return replace(standing, raised=raised, usual=baseline, since=self.now)
            if frozen[at] or (self.now < standing.learnt_at + self.window and sizes[at] > _ENOUGH):
                return standing
            learnt = next_usual[at]
            if self.keeps < self.span and spans[at] > self.window:
                learnt = self._added_up(standing, spans[at], usual[at], earlier[at])
            return replace(standing, usual=learnt.packed(), learnt_at=self.now)

        return [updated(at, standing) for at, standing in enumerate(held)]

    def by_reference(
        self,
        look: Look,
        standing: Standing,
        window: Outcomes,
        known: Outcomes,
        own: OwnOutputs | None,
        excused: Floats | float,
    ) -> Standing:
        """`window` is as the reference alone reads it. `known` is the best-founded baseline."""
        usual = Outcomes.unpacked(standing.usual, look.measures.shape)
        gravity = look.beyond_the_mix(usual, window)
        if own:
            supported = np.minimum(gravity, look.beyond_the_mix(usual, own.outcomes))
            gravity = np.where(own.decisive | (gravity < SEVERE), supported, gravity)
        published = look.gravity(look.leniently(known, window.weight.sum(axis=0)))
        after = _held(look, standing, published * (gravity >= LINGER))
        if standing.raised and not after.raised:
            after = self._recovered(after, self.now)
        shown, excuses = np.broadcast_arrays(np.minimum(gravity, published), excused)
        one, read = (None, None), look.as_read(window)[None]
        real = read.real(usual[one], window[one], shown[one], excuses[one])
        if raised := dict.fromkeys(real[0].raised if real else (), RECOVERED) | after.raised:
            after = replace(after, raised=raised, since=after.since or self.now)
        return after

    def is_due_a_window(self, standing: Standing) -> bool:
        return self.now >= standing.learnt_at + self.window / 2

    def with_window(self, standing: Standing, window: Outcomes) -> Standing:
        """A window waits until it has passed, so that a change is never compared with itself."""
        usual, waiting, shape = standing.usual, standing.waiting, window.weight.shape
        if len(waiting) > 1 and standing.raised:
            both = Outcomes.each_unpacked(waiting[:2], shape)
            waiting = [(both[0] + both[1]).packed(), *waiting[2:]]
        elif len(waiting) > 1:
            both = Outcomes.each_unpacked([usual, waiting[0]], shape)
            usual = (both[0].scaled(max(0, 1 - self.window / self.span)) + both[1]).packed()
            waiting = waiting[1:]
        # Windows overlap, so each example comes twice.
        waiting = [*waiting, Outcomes(window.weight / 2, window.squares / 2).packed()]
        return replace(standing, usual=usual, waiting=waiting, learnt_at=self.now)

    def _added_up(
        self, standing: Standing, oldest: float, usual: Outcomes, earlier: Outcomes
    ) -> Outcomes:
        """Earlier labels are let go, so what has aged since the last time joins the baseline."""
        aged = min(self.now - standing.learnt_at, oldest - self.window)
        fading, share = max(0, 1 - aged / self.span), aged / (oldest - self.window)
        return usual.scaled(fading) + Outcomes(share * earlier.weight, share * earlier.squares)

    def _recovered(self, standing: Standing, time: float) -> Standing:
        """The time of a fault is kept out of the baseline."""
        if standing.severe or self.now - standing.since > self.span:
            standing = replace(standing, trusted_from=time, waiting=[])
        return replace(standing, cleared_at=time, since=0, severe=False)


def _well_founded(earlier: Outcomes, latest: Outcomes, first: Outcomes) -> Outcomes:
    """The earlier labels if they are enough. Or else all of them, or `first` if that has more."""
    choices = Outcomes.joined(earlier[:, None], (earlier + latest)[:, None], first[:, None])
    own, every, inherited = choices.size.T
    rival = np.where(inherited > 0, 2, 0)
    fuller = np.where(np.where(inherited > 0, inherited, own) > every, rival, 1)
    return choices[np.arange(len(own)), np.where(own >= _ENOUGH, 0, fuller)]


def _held(look: Look, standing: Standing, gravity: Floats) -> Standing:
    """Without the measures that have recovered. One that has no figure now has not."""
    unknown, raised, severe = np.isnan(look.published), {}, standing.severe
    for number, key in enumerate(look.measures.keys):
        if (level := standing.raised.get(key)) is None:
            continue
        if unknown[number] or gravity[number] >= level:
            raised[key], severe = level, severe or bool(gravity[number] >= SEVERE)
    return replace(standing, raised=raised, severe=severe)
