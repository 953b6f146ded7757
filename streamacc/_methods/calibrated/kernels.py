"""Gaussian process kernels for how a correction moves in time: several, as nobody knows which.

Time is on a logarithmic scale of age, so that the same kernels suit a window of a minute and one
of a week. Every kernel is bounded, so that labels which come a month late still say something.
"""

from typing import NamedTuple

import numpy as np

from streamacc._summaries.cells import Floats

# The standard deviation of each kind of term, in a change of size 1.
_SLOPE, _ECHO, _OFFSET, _VOTE, _CLASS_VOTE = 0.4, 2.0, 0.7, 0.7, 2.0
DRIFT = 0.2  # the size of a change that no label has seen, in one doubling of age
_PLAIN_MOVE = 0.3  # the size of a change that mostly shows in the outputs
_CALMING = 5  # the chance of such a change goes by this power of their unrest


class _Kernel(NamedTuple):
    chance: float
    lasting: float  # the size of a change that was there all along
    echo: float = 0.0
    moving: float = 0.0  # the size of a change that comes and goes
    memory: float = 1.0  # how soon that is forgotten, in doublings of age
    jump: float = 0.0  # if not 0, it came at once, so long ago
    offsets_only: bool = False  # as when only the classes' shares change


_KERNELS = (
    _Kernel(0.5, lasting=0.0),
    _Kernel(0.05, lasting=1.0, echo=1.0, moving=1.2, memory=4),
    _Kernel(0.15, lasting=0.35, echo=0.5, moving=0.1, memory=4),
    _Kernel(0.13, lasting=0.9, echo=1.0, moving=0.3, memory=4),
    _Kernel(0.05, lasting=1.0, echo=1.0, moving=0.7, memory=0.7),
    _Kernel(0.04, lasting=2.5, echo=1.0, moving=2.0, memory=2),
    _Kernel(0.04, lasting=3.0, echo=1.0, moving=0.15, memory=4),
    _Kernel(0.05, lasting=0.5, echo=1.0, moving=1.5, memory=2, offsets_only=True),
    _Kernel(0.01, lasting=0.3, echo=0.5, moving=2.5, jump=0.5),
    _Kernel(0.01, lasting=0.3, echo=0.5, moving=2.5, jump=1.5),
    _Kernel(0.01, lasting=0.3, echo=0.5, moving=2.5, jump=2.5),
)
STILL = 0
LIVELY = 1  # loose enough to follow any labels, and so a fair place to expand their likelihood
LOG_CHANCES = np.log([kernel.chance for kernel in _KERNELS])
_FIELDS = np.array(_KERNELS).T[:, :, None]


def log_odds_at(unrest: Floats) -> Floats:
    """What it adds to each kernel's log chance that the outputs have moved so little."""
    moves = np.array([kernel.moving >= _PLAIN_MOVE for kernel in _KERNELS])
    odds: Floats = moves * _CALMING * np.log(unrest)[:, None]
    return odds


def covariances(
    places: Floats, offsets: int, further: int, doubt: Floats, voters: Floats, unseen: Floats
) -> Floats:
    """Each kernel's prior, for the terms at each place in time, in the order of their effects.

    The arrays have a first axis of corrections. A change is shared among the classifiers that
    answer an example, of which there are `voters`. The last place is the present. Under any kernel
    it has drifted in the `unseen` doublings of age, so that no number of old labels can rule that
    out.
    """
    _, lasting, echo, moving, memory, jump, offsets_only = _FIELDS
    (sets, times), width = places.shape, doubt.shape[1] - 1
    kinds = np.arange(5).repeat([1, 1, offsets, width, width * further])
    spread = np.array([_SLOPE, 0, _OFFSET, _VOTE, _CLASS_VOTE])[kinds]
    spread = spread / np.where(kinds >= 3, voters[:, None, None] ** 0.5, 1)
    doubts = doubt[:, None, [0] * (2 + offsets) + [*range(1, 1 + width)] * (1 + further)]
    steady = (doubts**2 + lasting**2) * spread**2 + (_ECHO * echo * (kinds == 1)) ** 2
    moved = (moving * spread * ((kinds == 2) | (offsets_only == 0))) ** 2

    # A jump came at any moment of the span before those that show all of it.
    places = places[:, None]
    partly = (jump < places) & (places < jump + 1)
    since = (places < jump) + partly / 2
    jumped = since[..., None] * since[..., None, :] + np.eye(times) * partly[..., None] / 12
    fading = np.exp(-np.abs(places[..., None] - places[..., None, :]) / memory[:, None])
    alike = np.where(jump[:, None] > 0, jumped, fading)[:, :, None]
    priors = np.zeros((sets, len(_KERNELS), times, len(kinds), times, len(kinds)))
    each = np.einsum("skpaqa->skapq", priors)  # a view, in which each term meets only itself
    each[:] = steady[..., None, None] + moved[..., None, None] * alike
    drifting = (kinds == 2) | (kinds == 3)
    each[..., -1, -1] += unseen[:, None, None] * (DRIFT * spread * drifting) ** 2
    return priors.reshape(sets, len(_KERNELS), times * len(kinds), -1)
