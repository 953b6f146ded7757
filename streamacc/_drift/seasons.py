"""What weather and seasons do to the gaps between real values, and what only a fault does.

Real errors come in spells. A calm week and a stormy one differ by far more than sampling noise, and
the next season brings gaps that the baseline never saw. So the more the gaps *wander* from one
snapshot to the next, the larger a rise must be. That alone would hide all but the grossest faults,
so a predictor is also found broken by three signs that weather hardly ever gives:

- It stands apart: even its nearest witness is further off than a typical one is in a rough spell.
- It has jumped: its offset from every witness has moved one way, by more than their gaps scatter.
- It is stuck: its values have stopped varying, while those of the others go on.

The first two allow for how far the witnesses have parted among themselves.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamacc._drift.verdict import LINGER
from streamacc._summaries.agreement import Gaps, median_where
from streamacc._summaries.cells import Bools, Floats
from streamacc._summaries.moments import Moments
from streamacc._wire.monitors import Profile

_FEWEST_IN_COMMON = 10  # for a profile; a snapshot may be a small part of a small window
_YOUNG = 6  # a baseline with fewer snapshots has yet to see a rough spell
_FEWEST_STEPS = 3  # between snapshots, to show how much the gaps wander
_MEDIAN_STEP = 0.954  # between two draws of a standard normal
_LUCK = 1.3  # times the sampling noise, which a few steps may show by chance
_SEASONAL = 0.12  # the wander from which weather is allowed for in full
_HIDDEN = 60.0  # times the noise, over the number of snapshots: the rise whose wander noise hides
_BEYOND_WEATHER = 6.0  # times the usual gap, unless the values themselves vary more than they did

_CALM, _ROUGH = 0.2, 0.8  # the quantiles of the baseline that stand for such spells
_APART = 1.6  # times the gap in a rough spell
_CAUTION = 2.0  # standard errors that are taken off a gap
_JUMP = 2.5  # times the scatter in a rough spell
_RECENT = 4  # snapshots that a jump is measured from, since offsets creep with the season
_STUCK, _LIVELY = 0.02, 0.5  # shares of a predictor's spread in a calm spell, and of its usual one

_UNKNOWN = Profile(np.nan, np.nan, np.nan)


def profiles_of(moments: Moments) -> dict[str, Profile]:
    """Of each predictor that has enough examples in common with another."""
    met, itself = moments.count >= _FEWEST_IN_COMMON, np.eye(len(moments.classifiers), dtype=bool)
    deviation = np.sqrt(moments.central(2))
    offset = median_where(moments.mean * ~itself, met, axis=1)
    scatter = median_where(deviation, met & ~itself, axis=1)
    return {
        name: Profile(float(deviation[j, j]), float(offset[j]), float(scatter[j]))
        for j, name in enumerate(moments.classifiers)
        if met[j].sum() > 1
    }


def profile_rows(profiles: Mapping[str, Profile], names: Sequence[str]) -> Floats:
    """A row for each field of a profile, with NaN for a predictor that has none."""
    return np.array([profiles.get(name, _UNKNOWN) for name in names]).T


def still(spreads: Floats) -> Bools:
    """Whether most predictors gave just one value, as solar panels do at night."""
    most: Bools = (spreads == 0).mean(axis=-1) > 0.5
    return most


@dataclass(frozen=True, eq=False)
class Spell:
    """A window of real values. Matrices are predictors × predictors."""

    gaps: Gaps
    witnesses: Bools  # the pairs that can check each other
    risen: Bools  # those of them whose gap has risen by the least that counts, and not by luck
    spread: Floats
    offset: Floats


class Seasons:
    """It is made of arrays with a row for each of the baseline's snapshots, in order of time."""

    def __init__(self, rms: Floats, stderr: Floats, usable: Bools, profiles: Floats) -> None:
        spread, offset, scatter = profiles.swapaxes(0, 1)
        gaps = np.where(usable, rms, np.nan)
        self._snapshots = max(1, int(usable.any(axis=(1, 2)).sum()))
        self._wander, self._noise = _wander_and_noise(np.where(gaps > 0, gaps, np.nan), stderr)
        self._rough_gap, self._rough_scatter = _quantile(gaps, _ROUGH), _quantile(scatter, _ROUGH)
        self._usual_spread, self._calm_spread = _quantile(spread, 0.5), _quantile(spread, _CALM)
        self._recent_offset = _quantile(offset[-_RECENT:], 0.5)

    def allowed_rise(self, spell: Spell) -> float:
        """That weather may cause, as a share of a pair's usual gap."""
        livelier = spell.spread / np.where(self._usual_spread > 0, self._usual_spread, np.nan)
        most = math.log(_BEYOND_WEATHER * np.fmax(1, _quantile(livelier, 0.5)))
        share = 1 if self._wander is None else min(1, self._wander / _SEASONAL)
        return math.expm1(max(share * most, _HIDDEN * self._noise / self._snapshots))

    def broken(self, j: int, spell: Spell, named: bool) -> bool:
        """One that is `named` already stays so on less evidence."""
        if self._stuck(j, spell, named):
            return True
        if spell.risen[j].sum() < spell.witnesses[j].sum() / 2:
            return False
        parting = self._parting(j, spell)
        bar = parting * (LINGER if named else 1)
        # A jump towards the others is a repair, and offsets may grow in a storm as the gaps do.
        reach = parting * (abs(self._recent_offset[j]) + self._rough_scatter[j])
        outwards = abs(spell.offset[j]) > reach
        return self._stands_apart(j, spell, bar) or (
            outwards and self._jumped(j, spell, bar, named)
        )

    def _parting(self, j: int, spell: Spell) -> float:
        """How many times further apart its witnesses are than in a rough spell; at least 1."""
        own = spell.witnesses[j]
        among = spell.witnesses & own & own[:, None] & (self._rough_gap > 0)
        if not among.any():
            return 1
        parted = np.maximum(spell.gaps.rms[among] / self._rough_gap[among], 1)
        return float(parted.max() if self._snapshots < _YOUNG else np.median(parted))

    def _stands_apart(self, j: int, spell: Spell, bar: float) -> bool:
        own, gaps = spell.witnesses[j], spell.gaps
        nearest = (gaps.rms[j, own] - _CAUTION * gaps.stderr[j, own]).min()
        apart = max(_APART, math.exp(self._wander or 0))
        return bool(nearest > bar * apart * np.median(self._rough_gap[j, own]))

    def _jumped(self, j: int, spell: Spell, bar: float, named: bool) -> bool:
        moved = spell.offset - self._recent_offset
        jumps = np.sign(moved[j]) * (moved[j] - moved[spell.witnesses[j]])
        return bool(_quantile(jumps, 0.5 if named else 0) > bar * _JUMP * self._rough_scatter[j])

    def _stuck(self, j: int, spell: Spell, named: bool) -> bool:
        """One that is `named` stays so while the others hardly move either."""
        if not spell.spread[j] < _STUCK * self._calm_spread[j]:
            return False
        lively = spell.spread > _LIVELY * self._usual_spread
        return named or bool(lively[spell.witnesses[j]].mean() >= 0.5)


def _wander_and_noise(gaps: Floats, stderr: Floats) -> tuple[float | None, float]:
    """How much the logarithm of a gap varies beyond sampling noise, if that is known, and by it.

    Wander goes by the steps between snapshots, so that a slow drift does not pass for weather.
    """
    noise = float(np.nan_to_num(_quantile((stderr / gaps).ravel(), 0.5)))
    steps = abs(np.diff(np.log(gaps), axis=0))
    if np.isfinite(steps).any(axis=(1, 2)).sum() < _FEWEST_STEPS:
        return None, noise
    varies = np.nanmedian(steps) / _MEDIAN_STEP
    return math.sqrt(max(varies**2 - (_LUCK * noise) ** 2, 0)), noise


def _quantile(values: Floats, share: float) -> Floats:
    """Along the first axis, leaving out NaN, as `np.nanquantile` would in many times as long."""
    known = (~np.isnan(values)).sum(axis=0, keepdims=True)
    place = np.rint(share * np.maximum(known - 1, 0)).astype(int)
    found: Floats = np.take_along_axis(np.sort(values, axis=0), place, axis=0)[0]
    return found
