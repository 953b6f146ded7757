"""Traffic may be harder at night, and that is no fault to page anyone for every night.

A mild alarm that passes within the day marks a *spell*. In its hours on later days, a change must
be graver than it was then. It is forgotten once it has stayed away for longer than a weekend.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from streamacc._drift.look import RECOVERED
from streamacc._drift.upkeep import SEVERE
from streamacc._summaries.cells import Floats
from streamacc._units import DAY, HOUR
from streamacc._wire.monitors import Spell, Standing

_SLACK = 2 * HOUR  # at either end, for luck and for summer time
_LONGEST = 20 * HOUR  # with the slack. A lasting fault shows in the rest of the day
_LONGEST_ABSENCE = 3  # days


def excused(spell: Spell | None, keys: Sequence[str], now: float) -> Floats | float:
    """The gravity of each measure that is usual now. An alarm takes one least change more."""
    if spell is None:
        return 0
    days, into = divmod(now - spell.start, DAY)
    if days < 1 or into > spell.length:
        return 0
    return np.array([max(0, spell.peaks.get(key, 0) - RECOVERED) for key in keys])


def followed(
    was: Standing, standing: Standing, gravity: Mapping[str, float], now: float
) -> Standing:
    """After a look, which has found this `gravity` and made `standing` of what it `was`."""
    spell, peaks = standing.spell, {}
    if standing.raised:
        notable = {key: round(min(g, SEVERE), 1) for key, g in gravity.items() if g > RECOVERED}
        peaks = _highest(standing.peaks, notable)
    elif was.raised and not was.severe and (length := now - was.since + 2 * _SLACK) <= _LONGEST:
        spell = _joined(spell, Spell(was.since - _SLACK, length, (was.since + now) / 2, was.peaks))
    elif spell and now >= spell.middle + DAY:
        spell = _checked(spell, gravity, now)
    return replace(standing, spell=spell, peaks=peaks)


def _checked(spell: Spell, gravity: Mapping[str, float], now: float) -> Spell | None:
    """Only once a day, since luck alone would bear it out at some look."""
    days = (now - spell.middle) // DAY
    came = any(gravity.get(key, 0) >= RECOVERED for key, peak in spell.peaks.items() if peak >= 1)
    absent = 0 if came else spell.absent + int(days)
    if absent > _LONGEST_ABSENCE:
        return None
    return replace(spell, middle=spell.middle + days * DAY, absent=absent)


def _joined(old: Spell | None, new: Spell) -> Spell:
    """One that covers the hours of both, unless that is too long."""
    if old is None:
        return new
    gap = (old.start - new.start) % DAY
    length, start = min(
        (max(new.length, gap + old.length), new.start),
        (max(old.length, DAY - gap + new.length), new.start + gap - DAY),
    )
    if length > _LONGEST:
        return new
    middle = (old if old.length > new.length else new).middle
    return Spell(start, length, middle, _highest(old.peaks, new.peaks))


def _highest(some: Mapping[str, float], others: Mapping[str, float]) -> dict[str, float]:
    return {key: max(some.get(key, 0), others.get(key, 0)) for key in {**some, **others}}
