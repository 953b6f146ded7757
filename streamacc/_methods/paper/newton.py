"""Newton's method within bounds and linear limits, for many problems at once.

Each step minimises the objective's quadratic model exactly. Unknowns that rest on a bound and press
against it stay out of the step, so a start near the answer costs a few small factorisations. Each
problem takes its own steps, and leaves the batch when its own search ends.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from streamacc._methods.paper import quadratic
from streamacc._methods.paper.quadratic import INSIDE, Region, Step, each
from streamacc._summaries.cells import Bools, Floats, Ints

MOST_STEPS = 60
MOST_RELEASED = 256  # from their bounds in one step; most of a larger crowd would only go back
MOST_WORK = 3e9  # in `Step.work`: a few seconds
TOLERANCE = 1e-6  # a step this short ends the search; the error left is about its square
_ROUNDING = 1e-13  # in the objective's value
_MOST_HALVINGS = 30


class Local(Protocol):
    """Each problem's objective around one point."""

    value: Floats

    @property
    def gradient(self) -> Floats: ...

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        """Over the chosen unknowns. If not `exact`, a positive semidefinite stand-in."""


# Of some points, and the problems that they belong to.
Objective: TypeAlias = Callable[[Floats, Ints], Local]


@dataclass(frozen=True, eq=False)
class Minimum:
    x: Floats
    value: Floats
    steps: Ints
    converged: Bools
    last: list[tuple[Ints, Step]]  # the problems that ended together, with their last step

    def unless(self, replaced: Bools, other: "Minimum") -> "Minimum":
        """With the other's minima for some of the problems."""
        last = [
            (problems[kept], step.among(kept))
            for minimum, chosen in ((self, ~replaced), (other, replaced))
            for problems, step in minimum.last
            if (kept := chosen[problems]).any()
        ]
        return Minimum(
            np.where(replaced[:, None], other.x, self.x),
            np.where(replaced, other.value, self.value),
            np.where(replaced, other.steps, self.steps),
            np.where(replaced, other.converged, self.converged),
            last,
        )

    def adjoint(self, readout: Floats) -> tuple[Floats, Floats, Ints]:
        """How the readings xᵀ·readout respond when the problem changes a little.

        Returns (u, v, limits): if the gradient moves by g and the excess of those limits by h, the
        readings move by −gᵀu − hᵀv. The problems may share one `readout`.
        """
        readout = np.broadcast_to(readout, (*self.x.shape, readout.shape[-1]))
        walls = max(step.binding.shape[1] for _, step in self.last)
        u, v = np.zeros(readout.shape), np.zeros((len(self.x), walls, readout.shape[2]))
        limits = np.zeros(v.shape[:2], np.int64)
        for problems, step in self.last:
            moving, held = (problems[:, None], step.moving), (problems, slice(step.walls.shape[1]))
            along, borne = step.adjoint(readout[moving].mT)
            u[moving], v[held] = along.mT, borne.mT * (step.binding >= 0)[:, :, None]
            limits[held] = np.maximum(step.binding, 0)
        return u, v, limits


def minimise(
    objective: Objective, start: Floats, region: Region, wanted: Bools | None = None
) -> Minimum:
    """A local minimum near each `start`, which must be within the bounds but may break limits.

    Problems that are not `wanted` stay at their start.
    """
    count = len(start)
    found = Minimum(
        start.copy(), np.full(count, np.inf), np.zeros(count, np.int64), np.zeros(count, bool), []
    )
    among = np.arange(count) if wanted is None else np.flatnonzero(wanted)
    if not len(among):
        return found
    x, region = start[among], region.among(among)
    here, excess = objective(x, among), region.limits.excess(x)
    inside, binding = excess.max(axis=1) <= INSIDE, np.zeros(excess.shape, np.bool_)
    between = (region.lower < x) & (x < region.upper)
    movable = np.where(inside[:, None], between, region.lower < region.upper)
    work = np.zeros(len(x), np.int64)
    for steps in range(1, MOST_STEPS + 1):
        step = quadratic.minimum(x, here.gradient, here.hessian, movable, region, binding)
        settled = np.abs(step.target - x).max(axis=1) < TOLERANCE
        x, here = _backtrack(objective, among, here, x, step.target, settled | ~inside)
        slope = here.gradient + region.limits.force(step.multipliers)
        at_lower, at_upper = x <= region.lower, x >= region.upper
        pressing = (at_lower & (slope >= 0)) | (at_upper & (slope <= 0))
        converged, work = settled & (pressing | movable).all(axis=1), work + step.work
        ended = converged | (work >= MOST_WORK) | (steps == MOST_STEPS)
        if ended.any():
            problems = among[ended]
            found.x[problems], found.value[problems] = x[ended], here.value[ended]
            found.steps[problems], found.converged[problems] = steps, converged[ended]
            found.last.append((problems, step.among(ended)))
        if ended.all():
            break
        movable = ~pressing | (movable & settled[:, None])
        movable &= ~_least_urgent(movable & (at_lower | at_upper), np.abs(slope) * ~pressing)
        inside, binding = np.ones_like(inside), step.multipliers > 0
        if ended.any():
            going = ~ended
            among, x, region, work = among[going], x[going], region.among(going), work[going]
            inside, binding, movable = inside[going], binding[going], movable[going]
            here = objective(x, among)
    return found


def _least_urgent(released: Bools, urgency: Floats) -> Bools:
    """Those of the released unknowns that must wait."""
    waiting = np.zeros_like(released)
    if released.sum(axis=1).max() > MOST_RELEASED:
        own, (places, real) = each(released), quadratic.marked(released)
        order = np.argsort(np.where(real, -urgency[own, places], 1), axis=1, kind="stable")
        waiting[own, places[own, order[:, MOST_RELEASED:]]] = real[:, MOST_RELEASED:]
    return waiting


def _backtrack(
    objective: Objective, among: Ints, here: Local, x: Floats, target: Floats, taken: Bools
) -> tuple[Floats, Local]:
    """Halve each step until the objective falls by a fair part of what its slope promised.

    Those marked as `taken` are taken whole.
    """
    promised = np.vecdot(here.gradient, target - x)
    for halvings in range(1, _MOST_HALVINGS + 1):
        there = objective(target, among)
        taken = taken | (there.value <= here.value + 1e-4 * promised + _ROUNDING)
        if taken.all():
            return target, there
        shorter = (x + target) / 2 if halvings < _MOST_HALVINGS else x
        target, promised = np.where(taken[:, None], target, shorter), promised / 2
    return target, objective(target, among)
