"""Newton's method within bounds and linear limits.

Each step minimises the objective's quadratic model exactly, as a least-distance problem (Lawson
and Hanson, "Solving Least Squares Problems"). Unknowns that rest on a bound and press against it
stay out of the step, so a start near the answer costs a few small factorisations.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs
from scipy.optimize import nnls

from streamacc._summaries.cells import Floats, Ints

MOST_STEPS = 60
MOST_RELEASED = 256  # from their bounds in one step; most of a larger crowd would only go back
MOST_WORK = 3e9  # in `_Step.work`: a few seconds
TOLERANCE = 1e-6  # a step this short ends the search; the error left is about its square
_SLACK = 1e-10  # by which a limit may be missed
_INSIDE = 1e-8  # by which rounding may carry a point beyond one
_ROUNDING = 1e-13  # in the objective's value
_ATTEMPTS = (True, 0, 1e-13), (True, 10, 1e-13), (False, 0, 1e-11), (False, 0, 1e-6)
_NONE = np.empty(0, np.int64)


class Local(Protocol):
    """The objective around one point."""

    value: float

    @property
    def gradient(self) -> Floats: ...

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        """Over the chosen unknowns. If not `exact`, a positive semidefinite stand-in."""


class Inequalities(Protocol):
    """Linear inequalities, which may be too many to hold as one matrix."""

    def excess(self, x: Floats) -> Floats:
        """By how much x breaks each; not positive where it holds."""

    def normals(self, chosen: Ints) -> Floats:
        """The gradients of the chosen ones: limits × unknowns."""


@dataclass(frozen=True, eq=False)
class AtMost:
    """matrix @ x ≤ bound."""

    matrix: Floats
    bound: Floats

    def excess(self, x: Floats) -> Floats:
        return self.matrix @ x - self.bound

    def normals(self, chosen: Ints) -> Floats:
        return self.matrix[chosen]


@dataclass(frozen=True, eq=False)
class Region:
    lower: Floats
    upper: Floats
    limits: Inequalities


@dataclass(frozen=True, eq=False)
class _Step:
    """The minimum of the quadratic model, and what holds it there."""

    target: Floats
    moving: Ints  # the unknowns that took part
    factor: Floats  # L, where L·Lᵀ is their Hessian
    binding: Ints  # the limits that are pressed against
    multipliers: Floats
    walls: Floats  # L⁻¹ times the normals of those limits, then of the bounds that were reached
    work: int  # roughly the multiplications that it took, with BLAS's counted at a twentieth


@dataclass(frozen=True, eq=False)
class Minimum:
    x: Floats
    value: float
    steps: int
    converged: bool
    last: _Step

    def adjoint(self, readout: Floats) -> tuple[Floats, Floats]:
        """How the readings xᵀ·readout respond when the problem changes a little.

        Returns (u, v): if the gradient moves by g and the binding limits' excess by h, the
        readings move by −gᵀu − hᵀv.
        """
        step = self.last
        u = np.zeros_like(readout)
        v: Floats = np.zeros((len(step.binding), readout.shape[1]))
        if len(step.moving):
            whitened = _solve(step.factor, readout[step.moving])
            if step.walls.size:
                borne = np.asarray(np.linalg.lstsq(step.walls, whitened)[0], np.float64)
                whitened = whitened - step.walls @ borne
                v = borne[: len(step.binding)]
            u[step.moving] = _solve(step.factor, whitened, transposed=True)
        return u, v


def minimise(objective: Callable[[Floats], Local], start: Floats, region: Region) -> Minimum:
    """A local minimum near `start`, which must be within the bounds but may break limits."""
    x, here = start, objective(start)
    inside = region.limits.excess(x).max() <= _INSIDE
    movable = (region.lower < x) & (x < region.upper) if inside else region.lower < region.upper
    normals: Floats = np.empty((0, len(x)))  # of the limits that bound the last step
    steps = work = 0
    while steps < MOST_STEPS and work < MOST_WORK:
        step = _model_minimum(here, x, movable.nonzero()[0], region, normals)
        steps, work = steps + 1, work + step.work
        settled = np.abs(step.target - x).max() < TOLERANCE
        if settled:
            x = step.target
        elif inside:
            x, here = _backtrack(objective, here, x, step.target)
        else:
            x, here = step.target, objective(step.target)
        inside, normals = True, region.limits.normals(step.binding)
        slope = here.gradient + step.multipliers @ normals
        pressing = ((x <= region.lower) & (slope >= 0)) | ((x >= region.upper) & (slope <= 0))
        if settled and (pressing | movable).all():
            return Minimum(x, here.value, steps, True, step)
        movable = ~pressing | (movable & settled)
        released = (movable & ((x <= region.lower) | (x >= region.upper))).nonzero()[0]
        if len(released) > MOST_RELEASED:
            by_urgency = np.argsort(np.where(pressing, 0, -np.abs(slope))[released])
            movable[released[by_urgency[MOST_RELEASED:]]] = False
    return Minimum(x, here.value, steps, False, step)


def _backtrack(
    objective: Callable[[Floats], Local], here: Local, x: Floats, target: Floats
) -> tuple[Floats, Local]:
    """Halve the step until the objective falls by a fair part of what its slope promised."""
    promised = here.gradient @ (target - x)
    for _ in range(30):
        there = objective(target)
        if there.value <= here.value + 1e-4 * promised + _ROUNDING:
            return target, there
        target, promised = (x + target) / 2, promised / 2
    return x, here


def _model_minimum(here: Local, x: Floats, moving: Ints, region: Region, stiff: Floats) -> _Step:
    """Minimise the quadratic model, taking on each bound and limit once a trial breaks it."""
    nothing = np.empty((len(moving), 0))
    if not len(moving):
        return _Step(x, moving, nothing, _NONE, np.empty(0), nothing, 0)
    factor = _cholesky(here, moving, stiff[:, moving])
    lower, upper = region.lower[moving], region.upper[moving]
    unbounded = x[moving] - _solve(factor, _solve(factor, here.gradient[moving]), transposed=True)
    target, trial = x.copy(), unbounded
    held, walls, beyond, multipliers = _NONE, nothing, np.empty(0), np.empty(0)
    # Limits that x misses only by rounding are eased, since the moving unknowns may not reach them.
    missed = region.limits.excess(x)
    eased = np.where(missed <= _INSIDE, np.maximum(missed, 0), 0) + _SLACK / 100
    work = len(moving) ** 3 // 20
    while True:
        target[moving] = trial
        excess = np.concatenate(
            [lower - trial, trial - upper, region.limits.excess(target) - eased]
        )
        excess[held] = 0
        broken = (excess > _SLACK).nonzero()[0]
        if not len(broken):
            break
        broken = np.sort(broken[np.argsort(-excess[broken])[: len(moving) + 8]])
        normals = _normals(broken, moving, region.limits)
        held = np.concatenate([held, broken])
        walls = np.hstack([walls, _solve(factor, normals.T)])
        beyond = np.concatenate([beyond, excess[broken] + normals @ (unbounded - trial)])
        multipliers = _least_distance(walls, beyond)
        work += len(moving) * len(held) ** 2
        trial = unbounded - _solve(factor, walls @ multipliers, transposed=True)
    target[moving] = np.minimum(np.maximum(trial, lower), upper)
    pressed = multipliers > 0
    bounds, limits = pressed & (held < 2 * len(moving)), pressed & (held >= 2 * len(moving))
    reached = held[bounds]
    target[moving[reached % len(moving)]] = np.concatenate([lower, upper])[reached]
    walls = np.hstack([walls[:, limits], walls[:, bounds]])
    binding = held[limits] - 2 * len(moving)
    return _Step(target, moving, factor, binding, multipliers[limits], walls, work)


def _normals(numbers: Ints, moving: Ints, limits: Inequalities) -> Floats:
    """Of sorted inequalities, which are numbered: lower bounds, upper bounds, then limits."""
    size = len(moving)
    bounds = numbers[numbers < 2 * size]
    normals = np.zeros((len(numbers), size))
    normals[np.arange(len(bounds)), bounds % size] = np.where(bounds < size, -1.0, 1.0)
    normals[len(bounds) :] = limits.normals(numbers[len(bounds) :] - 2 * size)[:, moving]
    return normals


def _least_distance(walls: Floats, beyond: Floats) -> Floats:
    """The multipliers of the shortest y with wallsᵀ·y ≥ beyond, so that y = walls·multipliers."""
    lengths = np.maximum(np.sqrt((walls * walls).sum(axis=0)), 1e-150)
    distances = beyond / lengths
    scale = distances.max()
    system = np.vstack([walls / lengths, distances / scale])
    goal = np.zeros(len(system))
    goal[-1] = 1
    weights, residual = nnls(system, goal, maxiter=20 * len(beyond) + 50)
    multipliers: Floats = weights * scale / (lengths * max(residual**2, 1e-30))
    return multipliers


def _cholesky(here: Local, moving: Ints, stiff: Floats) -> Floats:
    """Of the exact Hessian where that is positive definite, and otherwise of its stand-in.

    In between we try stiffening it across the binding limits, which changes no step along them.
    """
    for exact, stiffness, ridge in _ATTEMPTS:
        if stiffness and not stiff.any():
            continue
        hessian = here.hessian(moving, exact)
        if stiffness:
            hessian += stiffness * np.abs(hessian).max() / (stiff**2).max() * (stiff.T @ stiff)
        diagonal = hessian.flat[:: len(moving) + 1]
        hessian.flat[:: len(moving) + 1] = diagonal + ridge * (diagonal + diagonal.mean() + 1e-3)
        factor: Floats
        factor, failed = dpotrf(hessian.T, lower=True, overwrite_a=True)
        if not failed:
            return factor
    raise ArithmeticError("the objective's curvature is not finite")


def _solve(factor: Floats, right: Floats, transposed: bool = False) -> Floats:
    """L⁻¹·right. LAPACK is called directly, since scipy's checks cost more than a small solve."""
    solved: Floats = dtrtrs(factor, right, lower=True, trans=transposed)[0]
    return solved
