"""Costs of a joint distribution of errors.

q(z) is the chance that exactly the set z of classifiers is wrong, with z written as a bit mask.
Then e_A = Σ_{z ⊇ A} q(z), and Σ_A e_A² = qᵀKq with K(z, z′) = 2^|z ∩ z′|. Every cost here has the
Hessian 2K plus a part of low rank.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import TypeAlias

import numpy as np

from streamacc._summaries.cells import Floats, Ints


@cache
def members(classifiers: int) -> Floats:
    """Who is in each set: 2^N × N."""
    return (np.arange(2**classifiers)[:, None] >> np.arange(classifiers) & 1).astype(np.float64)


def kernel(rows: Ints, columns: Ints) -> Floats:
    """A block of K."""
    shared = np.bitwise_count(rows.astype(np.uint16)[:, None] & columns.astype(np.uint16))
    block: Floats = np.left_shift(1, shared, dtype=np.int32).astype(np.float64)
    return block


@cache
def _whole_kernel(classifiers: int) -> Floats:
    sets = np.arange(2**classifiers)
    return kernel(sets, sets)


def kernel_times(q: Floats) -> Floats:
    """K·q along the last axis. K is the Kronecker product of the kernels of any two halves."""
    classifiers = q.shape[-1].bit_length() - 1
    high, low = _whole_kernel(classifiers // 2), _whole_kernel(classifiers - classifiers // 2)
    return (high @ q.reshape(*q.shape[:-1], len(high), len(low)) @ low).reshape(q.shape)


def joint_errors(q: Floats) -> Floats:
    """e_ij, with e_i on the diagonal."""
    sets = q.nonzero()[0]
    wrong = members(len(q).bit_length() - 1)[sets]
    return (wrong.T * q[sets]) @ wrong


class Size:
    """‖e‖² = Σ_A e_A², at one q."""

    def __init__(self, q: Floats) -> None:
        self.q = q
        self.wrong = members(len(q).bit_length() - 1)
        self.smoothed = kernel_times(q)
        self.value = float(q @ self.smoothed)

    @cached_property
    def gradient(self) -> Floats:
        return 2 * self.smoothed

    def low_rank(self, sets: Ints, exact: bool) -> tuple[Floats, Floats]:
        """(U, C), such that the Hessian over these sets is 2K + U·C·Uᵀ."""
        return np.empty((len(sets), 0)), np.empty((0, 0))


class Dependence(Size):
    """D = Σ_A (e_A − Π_{i ∈ A} e_i)² = qᵀKq − 2·Σ_z q(z)·k(z) + c.

    Here k(z) = Π_{i ∈ z} (1 + e_i) and c = Π_i (1 + e_i²).
    """

    def __init__(self, q: Floats) -> None:
        super().__init__(q)
        self.e = e = q @ self.wrong
        self.k = np.exp(self.wrong @ np.log1p(e))
        self.c = float(np.prod(1 + e * e))
        self.value += self.c - 2 * float(q @ self.k)

    @cached_property
    def gradient(self) -> Floats:
        e = self.e
        by_rate = self.c * e / (1 + e * e) - (self.q * self.k) @ self.wrong / (1 + e)
        gradient: Floats = 2 * (self.smoothed - self.k + self.wrong @ by_rate)
        return gradient

    def low_rank(self, sets: Ints, exact: bool) -> tuple[Floats, Floats]:
        e, n = self.e, len(self.e)
        tilt = e / (1 + e * e)
        by_rates = self.c * tilt[:, None] * tilt  # Gauss-Newton's share of the curvature
        if exact:
            by_rates = 2 * by_rates - joint_errors(self.q * self.k) / ((1 + e)[:, None] * (1 + e))
        by_rates.flat[:: n + 1] = self.c / (1 + e * e)
        core = -2 * (np.eye(2 * n, k=n) + np.eye(2 * n, k=-n))
        core[:n, :n] = 2 * by_rates
        wrong = self.wrong[sets]
        return np.hstack([wrong, wrong * self.k[sets, None] / (1 + e)]), core


Cost: TypeAlias = Callable[[Floats], Size]
