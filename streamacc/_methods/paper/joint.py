"""A joint distribution of errors, and its costs.

q(z) is the chance that exactly the set z of classifiers is wrong, with z written as a bit mask.
Then e_A = Σ_{z ⊇ A} q(z), and Σ_A e_A² = qᵀKq with K(z, z′) = 2^|z ∩ z′|. Every cost here has the
Hessian 2K plus a part of low rank. The first axis of q is that of the domains.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamacc._methods.paper.quadratic import diagonals, each
from streamacc._summaries.cells import Floats, Ints

_FEW = 4  # classifiers


@cache
def members(classifiers: int) -> Floats:
    """Who is in each set: 2^N × N."""
    return (np.arange(2**classifiers)[:, None] >> np.arange(classifiers) & 1).astype(np.float64)


def kernel(rows: Ints, columns: Ints) -> NDArray[np.int32]:
    """A block of K, in integers, which are quicker to add up."""
    both = rows.astype(np.uint16)[..., None] & columns.astype(np.uint16)[..., None, :]
    block: NDArray[np.int32] = np.left_shift(1, np.bitwise_count(both), dtype=np.int32)
    return block


@cache
def _whole_kernel(classifiers: int) -> Floats:
    sets = np.arange(2**classifiers)
    return kernel(sets, sets).astype(np.float64)


def kernel_times(q: Floats) -> Floats:
    """K·q along the last axis. K is the Kronecker product of the kernels of a few at a time."""
    classifiers = q.shape[-1].bit_length() - 1
    for done in range(0, classifiers, _FEW):
        few = _whole_kernel(min(_FEW, classifiers - done))
        q = (few @ q.reshape(*q.shape[:-1], -1, len(few)).mT).reshape(q.shape)  # they go first
    return q


def joint_errors(q: Floats) -> Floats:
    """e_ij, with e_i on the diagonal."""
    sets = np.flatnonzero(q.any(axis=0))
    wrong = members(q.shape[1].bit_length() - 1)[sets]
    joint: Floats = (wrong.T * q[:, None, sets]) @ wrong
    return joint


class Size:
    """‖e‖² = Σ_A e_A², at one q."""

    def __init__(self, q: Floats) -> None:
        self.q = q
        self.wrong = members(q.shape[1].bit_length() - 1)
        self.smoothed = kernel_times(q)
        self.value: Floats = np.vecdot(q, self.smoothed)

    @cached_property
    def gradient(self) -> Floats:
        return 2 * self.smoothed

    def low_rank(self, sets: Ints, exact: bool) -> tuple[Floats, Floats]:
        """(U, C), such that the Hessian over these sets is 2K + U·C·Uᵀ."""
        return np.empty((*sets.shape, 0)), np.empty((len(sets), 0, 0))


class Dependence(Size):
    """D = Σ_A (e_A − Π_{i ∈ A} e_i)² = qᵀKq − 2·Σ_z q(z)·k(z) + c.

    Here k(z) = Π_{i ∈ z} (1 + e_i) and c = Π_i (1 + e_i²).
    """

    def __init__(self, q: Floats) -> None:
        super().__init__(q)
        self.e = e = q @ self.wrong
        self.k = np.exp(np.log1p(e) @ self.wrong.T)
        self.c = (1 + e * e).prod(axis=1, keepdims=True)
        self.value += self.c[:, 0] - 2 * np.vecdot(q, self.k)

    @cached_property
    def gradient(self) -> Floats:
        e = self.e
        by_rate = self.c * e / (1 + e * e) - (self.q * self.k) @ self.wrong / (1 + e)
        gradient: Floats = 2 * (self.smoothed - self.k + by_rate @ self.wrong.T)
        return gradient

    def low_rank(self, sets: Ints, exact: bool) -> tuple[Floats, Floats]:
        e, n = self.e, self.e.shape[1]
        tilt = e / (1 + e * e)
        by_rates = outer(self.c * tilt, tilt)  # Gauss-Newton's share of the curvature
        if exact:
            by_rates = 2 * by_rates - joint_errors(self.q * self.k) / outer(1 + e, 1 + e)
        diagonals(by_rates)[:] = self.c / (1 + e * e)
        core = np.zeros((len(e), 2 * n, 2 * n))
        core[:, :n, :n] = 2 * by_rates
        core[:, :n, n:] = core[:, n:, :n] = -2 * np.eye(n)
        wrong = self.wrong.take(sets, axis=0)
        by_k = wrong * outer(self.k[each(sets), sets], 1 / (1 + e))
        return np.concatenate([wrong, by_k], axis=2), core


Cost: TypeAlias = Callable[[Floats], Size]


def outer(left: Floats, right: Floats) -> Floats:
    """Of each domain's two vectors."""
    return left[:, :, None] * right[:, None]
