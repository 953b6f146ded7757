"""Cholesky factors L·Lᵀ of many matrices at once, and solves with them.

numpy has no triangular solve, and scipy's takes one matrix at a time. So a *factor* here is L with
each small block on its diagonal inverted, which makes all else a product of matrices.
"""

import numpy as np

from streamacc._summaries.cells import Floats

_BLOCK = 32


def factorised(matrices: Floats) -> Floats:
    """Overwrites them. The last entry is NaN for any that is not positive definite."""
    for span in _spans(matrices):
        done, rest = slice(span.start), slice(span.start, None)
        panel = matrices[:, rest, span] - matrices[:, rest, done] @ matrices[:, span, done].mT
        inverse = _inverse_roots(panel[:, :_BLOCK])
        if np.isnan(inverse[:, -1, -1]).all():
            matrices[:, -1, -1] = np.nan
            break
        matrices[:, span, span] = inverse
        matrices[:, span.stop :, span] = panel[:, _BLOCK:] @ inverse.mT
    return matrices


def whiten(factor: Floats, rows: Floats) -> Floats:
    """L⁻¹ times each row."""
    solved = np.empty_like(rows)
    for span in _spans(factor):
        rest = rows[:, :, span]
        if span.start:
            rest = rest - solved[:, :, : span.start] @ factor[:, span, : span.start].mT
        solved[:, :, span] = rest @ factor[:, span, span].mT
    return solved


def unwhiten(factor: Floats, rows: Floats) -> Floats:
    """L⁻ᵀ times each row."""
    solved = np.empty_like(rows)
    for span in reversed(_spans(factor)):
        rest = rows[:, :, span]
        if span.stop < factor.shape[1]:
            rest = rest - solved[:, :, span.stop :] @ factor[:, span.stop :, span]
        solved[:, :, span] = rest @ factor[:, span, span]
    return solved


def _spans(matrices: Floats) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, matrices.shape[1], _BLOCK)]


def _inverse_roots(matrices: Floats) -> Floats:
    """L⁻¹, or NaN. It is Lᵀ that we invert, since that needs no exchange of rows."""
    try:
        return np.asarray(np.linalg.inv(np.linalg.cholesky(matrices).mT).mT, np.float64)
    except np.linalg.LinAlgError:  # which does not say which of them failed
        if len(matrices) == 1:
            return np.full_like(matrices, np.nan)
        return np.concatenate([_inverse_roots(matrix[None]) for matrix in matrices])
