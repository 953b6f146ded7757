"""The minimum of a quadratic within bounds and linear limits, for many problems at once.

With L·Lᵀ its Hessian, a quadratic is a squared distance in the *whitened* unknowns Lᵀx. So its
minimum is the nearest point within the limits (Lawson and Hanson, "Solving Least Squares
Problems"). Each bound and limit is taken on only once a trial breaks it.

The first axis of every array is that of the problems. Where they need different numbers of unknowns
or limits, the shorter lists are filled up with ones that have no effect.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from streamacc._methods.paper.cholesky import factorised, unwhiten, whiten
from streamacc._summaries.cells import Bools, Floats, Ints

INSIDE = 1e-8  # by which rounding may carry a point beyond a limit
_SLACK = 1e-10  # by which a limit may be missed
_RIDGE = 1e-14  # limits may depend on each other
_ATTEMPTS = (True, 0, 1e-13), (True, 10, 1e-13), (False, 0, 1e-11), (False, 0, 1e-6)

# Over the chosen unknowns: the Hessian if exact, and otherwise a positive semidefinite stand-in.
Curvature = Callable[[Ints, bool], Floats]


class Inequalities(Protocol):
    """Linear inequalities, which may be too many to hold as one matrix."""

    def among(self, problems: Ints | Bools) -> Self: ...

    def excess(self, x: Floats) -> Floats:
        """By how much x breaks each; not positive where it holds."""

    def normals(self, chosen: Ints, unknowns: Ints) -> Floats:
        """Of the chosen ones, over some unknowns: problems × limits × unknowns."""

    def force(self, multipliers: Floats) -> Floats:
        """The sum of all their normals, with these weights."""


@dataclass(frozen=True, eq=False)
class AtMost:
    """matrix @ x ≤ bound. The problems differ only in their bounds."""

    matrix: Floats
    bound: Floats

    def among(self, problems: Ints | Bools) -> "AtMost":
        return AtMost(self.matrix, self.bound[problems])

    def excess(self, x: Floats) -> Floats:
        return x @ self.matrix.T - self.bound

    def normals(self, chosen: Ints, unknowns: Ints) -> Floats:
        return self.matrix[chosen[:, :, None], unknowns[:, None]]

    def force(self, multipliers: Floats) -> Floats:
        return multipliers @ self.matrix


@dataclass(frozen=True, eq=False)
class Region:
    lower: Floats
    upper: Floats
    limits: Inequalities

    def among(self, problems: Ints | Bools) -> "Region":
        return Region(self.lower[problems], self.upper[problems], self.limits.among(problems))


class Step(NamedTuple):
    """The minimum of a quadratic, and what holds it there."""

    target: Floats
    multipliers: Floats  # of every limit
    moving: Ints  # the unknowns that took part
    real: Bools  # which of those are no filling
    factor: Floats  # of their Hessian
    walls: Floats  # the whitened normals of the bounds and limits that are pressed against
    binding: Ints  # the limit that each wall is; negative for a bound
    work: Ints  # roughly the multiplications that it took

    def among(self, problems: Bools) -> "Step":
        return self if problems.all() else Step._make(field[problems] for field in self)

    def adjoint(self, readout: Floats) -> tuple[Floats, Floats]:
        """Solves H·u + normalsᵀ·v = readout along the walls, for each row of `readout`."""
        whitened = whiten(self.factor, readout * self.real[:, None])
        v = np.zeros((*readout.shape[:2], self.walls.shape[1]))
        if v.size:
            walls, lengths = _unit(self.walls)
            gram = walls @ walls.mT + _RIDGE * np.eye(v.shape[2])
            borne = np.linalg.solve(gram, walls @ whitened.mT).mT
            whitened, v = whitened - borne @ walls, borne / lengths[:, None]
        return unwhiten(self.factor, whitened), v


def marked(marks: Bools) -> tuple[Ints, Bools]:
    """The places of each row's marks, filled up with other places; and which are the marks."""
    counts = marks.sum(axis=1, keepdims=True)
    size = max(1, counts.max())
    return np.argsort(~marks, axis=1, kind="stable")[:, :size], np.arange(size) < counts


def each(array: Floats | Ints | Bools) -> Ints:
    """For `array[each(array), places]`, which takes each problem's own places."""
    return np.arange(len(array))[:, None]


def block(matrices: Floats, chosen: Ints) -> Floats:
    """Each problem's chosen rows and columns."""
    return matrices[each(chosen)[:, :, None], chosen[:, :, None], chosen[:, None]]


def diagonals(matrices: Floats) -> Floats:
    """A view, which can be written to."""
    view: Floats = np.einsum("...ii->...i", matrices)
    return view


def minimum(
    x: Floats, gradient: Floats, hessian: Curvature, movable: Bools, region: Region, bound: Bools
) -> Step:
    """Of the quadratic around x, over the movable unknowns. `bound` marks limits likely to bind."""
    own, (moving, real), limits = each(x), marked(movable), region.limits
    size, count = moving.shape[1], real.sum(axis=1)
    factor = _factor(hessian, moving, real, limits, bound)
    lower, upper = region.lower[own, moving], region.upper[own, moving]
    slope = whiten(factor, (gradient[own, moving] * real)[:, None])
    trial = unbounded = x[own, moving] - unwhiten(factor, slope)[:, 0]
    # Limits that x misses only by rounding are eased, since the moving unknowns may not reach them.
    missed = limits.excess(x)
    eased = np.where(missed <= INSIDE, np.maximum(missed, 0), 0) + _SLACK / 100

    # The inequalities are numbered: lower bounds, upper bounds, then limits.
    taken = np.zeros((len(x), 2 * size + missed.shape[1]), np.bool_)
    held, walls = np.empty((len(x), 0), np.int64), np.empty((len(x), 0, size))
    beyond = multipliers = np.empty((len(x), 0))
    target, work = x.copy(), count**3 // 20
    while True:
        target[own, moving] = trial
        excess = np.concatenate([lower - trial, trial - upper, limits.excess(target) - eased], 1)
        broken = (excess > _SLACK) & ~taken
        if not broken.any():
            break
        excess = np.where(broken, excess, 0)
        worst, new = _worst(excess, broken, count + 8)
        normals = _normals(worst, moving, limits) * (new[:, :, None] & real[:, None])
        taken[own, worst] |= new
        held = np.concatenate([held, worst], 1)
        walls = np.concatenate([walls, whiten(factor, normals)], 1)
        further = excess[own, worst] * new + (normals @ (unbounded - trial)[:, :, None])[:, :, 0]
        beyond = np.concatenate([beyond, further], 1)
        multipliers = _least_distance(walls, beyond, np.concatenate([multipliers, 0.0 * new], 1))
        work += new[:, 0] * count * taken.sum(axis=1) ** 2
        trial = unbounded - unwhiten(factor, multipliers[:, None] @ walls)[:, 0]

    pressing = np.zeros(taken.shape)
    if held.size:
        problems, pressed = (multipliers > 0).nonzero()
        pressing[problems, held[problems, pressed]] = multipliers[problems, pressed]
        trial = np.where(pressing[:, :size], lower, trial)
        trial = np.where(pressing[:, size : 2 * size], upper, trial)
        kept, firm = marked(multipliers > 0)
        held, walls = held[own, kept], walls[own, kept] * firm[:, :, None]
    target[own, moving] = np.minimum(np.maximum(trial, lower), upper)
    return Step(target, pressing[:, 2 * size :], moving, real, factor, walls, held - 2 * size, work)


def _worst(excess: Floats, broken: Bools, most: Ints) -> tuple[Ints, Bools]:
    places, real = marked(broken)
    if real.shape[1] > most.min():
        own = each(places)
        order = np.argsort(-excess[own, places], axis=1, kind="stable")[:, : most.max()]
        allowed = np.arange(order.shape[1]) < most[:, None]
        places, real = places[own, order], real[own, order] & allowed
    return places, real


def _normals(numbers: Ints, moving: Ints, limits: Inequalities) -> Floats:
    size = moving.shape[1]
    signs = np.where(numbers < size, -1.0, 1.0)[:, :, None]
    normals: Floats = signs * (numbers[:, :, None] % size == np.arange(size))
    if (of_limit := numbers >= 2 * size).any():
        places, real = marked(of_limit)
        chosen = (numbers[each(places), places] - 2 * size) * real
        normals[of_limit] = limits.normals(chosen, moving)[real]
    return normals


def _unit(walls: Floats) -> tuple[Floats, Floats]:
    lengths = np.sqrt(np.vecdot(walls, walls))
    lengths[lengths == 0] = 1
    return walls / lengths[:, :, None], lengths


def _least_distance(walls: Floats, beyond: Floats, start: Floats) -> Floats:
    """The multipliers λ ≥ 0 of the shortest y with walls·y ≥ beyond, so that y = λ·walls.

    They maximise λ·beyond − ‖y‖²/2, and `start` does so over the walls that it uses. As in Lawson
    and Hanson's NNLS we solve for the walls in use, and drop one whose multiplier would turn
    negative. But all broken walls come into use together, and many go together if that gains more.
    """
    walls, lengths = _unit(walls)
    gram, distances, weights = walls @ walls.mT, beyond / lengths, start * lengths
    used, solved = weights > 0, np.ones((len(walls), 1), np.bool_)
    to_beat = np.zeros(solved.shape)
    for _ in range(20 * beyond.shape[1] + 50):
        short = distances - np.vecdot(walls, weights[:, None] @ walls)
        entering = solved & ~used & (short > 10 * _RIDGE * weights.sum(axis=1, keepdims=True))
        changing = ~solved | entering.any(axis=1, keepdims=True)
        # The ridge makes a solve miss its walls a little. We solve again while that helps.
        miss = np.abs(short * lengths * used).max(axis=1, keepdims=True)
        rough = (miss > _SLACK / 100) & (miss < to_beat)
        to_beat = np.where(changing, np.inf, rough * miss / 4)
        if not (changing | rough).any():
            return weights / lengths
        used |= entering
        step = _solved(gram, short, used & (changing | rough))
        solved = (weights + step).min(axis=1, keepdims=True) >= 0
        if not solved.all():
            step, dropped = _shortened(step, weights, walls, short)
            used &= ~dropped
        weights = np.maximum(weights + step, 0) * used
    raise ArithmeticError("no point was found within the limits")


def _solved(gram: Floats, short: Floats, used: Bools) -> Floats:
    """The change of the multipliers in use that makes up what their walls are short of."""
    own, (places, real) = each(used), marked(used)
    system = block(gram, places) * (real[:, :, None] & real[:, None])
    diagonals(system)[:] = 1 + _RIDGE
    step, right = np.zeros_like(short), short[own, places] * real
    step[own, places] = np.linalg.solve(system, right[:, :, None])[:, :, 0]
    return step


def _shortened(step: Floats, weights: Floats, walls: Floats, short: Floats) -> tuple[Floats, Bools]:
    """A step that leaves no multiplier negative, and those that it brings to 0."""
    blocked = weights + step < 0
    room = np.divide(weights, -step, out=np.ones_like(step), where=blocked)
    first = room.min(axis=1, keepdims=True)
    steps = np.stack([first * step, np.maximum(step, -weights)], axis=1)
    moves = steps @ walls
    gains = np.vecdot(steps, short[:, None]) - np.vecdot(moves, moves) / 2
    together = gains[:, 1:] > gains[:, :1]
    return np.where(together, steps[:, 1], steps[:, 0]), blocked & (together | (room == first))


def _factor(
    hessian: Curvature, moving: Ints, real: Bools, limits: Inequalities, bound: Bools
) -> Floats:
    """Of the exact Hessian where that is positive definite, and otherwise of its stand-in.

    In between we try stiffening it across the binding limits, which changes no step along them.
    """
    factor, failed = np.empty(0), np.ones(len(moving), np.bool_)
    for exact, stiffness, ridge in _ATTEMPTS:
        tried = failed
        if stiffness:
            chosen, binds = marked(bound)
            stiff = limits.normals(chosen, moving) * (binds[:, :, None] & real[:, None])
            if not (tried := failed & stiff.any(axis=(1, 2))).any():
                continue
        matrix = hessian(moving, exact)
        matrix[~real] = matrix.mT[~real] = 0
        if stiffness:
            largest = np.where(tried, (stiff**2).max(axis=(1, 2)), 1)
            scale = np.abs(matrix).max(axis=(1, 2)) / largest
            matrix += stiffness * scale[:, None, None] * (stiff.mT @ stiff)
        diagonal = diagonals(matrix)
        mean = diagonal.sum(axis=1, keepdims=True) / np.maximum(real.sum(axis=1, keepdims=True), 1)
        diagonal += ridge * (diagonal + mean + 1e-3) + ~real
        if tried.all():
            factor = factorised(matrix)
        else:
            factor[tried] = factorised(matrix[tried])
        if not (failed := np.isnan(factor[:, -1, -1])).any():
            return factor
    raise ArithmeticError("the objective's curvature is not finite")
