"""Hands problems to a method in batches, and keeps a fault in the domain that caused it."""

import logging
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamacc._methods.batches import grouped
from streamacc._methods.contract import (
    Family,
    Method,
    Options,
    Outcome,
    Problem,
    Refusal,
    Solution,
)

log = logging.getLogger(__name__)

_FEW_PATTERNS = 32  # below which it costs nothing to pad a table
_MOST_CELLS = 200_000  # in a batch; larger arrays leave the processor's cache and gain nothing


def batches(problems: Sequence[Problem]) -> Iterator[list[Problem]]:
    """Problems of one shape, so that padding them to one length at most doubles any."""
    for alike in grouped(problems, _shape):
        first = alike[0]
        size = max(1, _MOST_CELLS // max(1, first.table.cells.size * first.classes))
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def _shape(problem: Problem) -> Hashable:
    patterns, classifiers = problem.table.cells.shape
    return problem.classes, classifiers, ((patterns - 1) // _FEW_PATTERNS).bit_length()


def solve(name: str, method: Method, together: Family, options: Options) -> Sequence[Outcome]:
    """An outcome for each problem. A fault in one domain costs the others only a second solve."""
    problems = together.problems
    try:
        return _finite(_outcomes(method, together, options))
    except Refusal as refusal:
        if method.solve_family or len(problems) == 1:
            return [refusal] * len(problems)
    except Exception as fault:  # noqa: BLE001 - it is logged, and becomes a status
        if len(problems) == 1:
            return [failure(name, fault, problems)]
        if method.solve_family:
            return _without_faulty(name, method, together, options, failure(name, fault, problems))
    halves = problems[: len(problems) // 2], problems[len(problems) // 2 :]
    return [found for half in halves for found in solve(name, method, Family(half), options)]


def failure(step: str, fault: Exception, problems: Sequence[Problem]) -> Refusal:
    domains = ", ".join(problem.domain for problem in problems[:5])
    log.error("%s failed on %s", step, domains, exc_info=fault)
    return Refusal("failed", f"{step} failed with {type(fault).__name__}; see the log")


def _without_faulty(
    name: str, method: Method, family: Family, options: Options, failed: Refusal
) -> list[Outcome]:
    """Solves the family again, without the domains that fail even by themselves."""
    alone = [solve(name, method, replace(family, problems=(p,)), options) for p in family.problems]
    sound = tuple(
        problem
        for problem, (outcome,) in zip(family.problems, alone, strict=True)
        if isinstance(outcome, Solution) or outcome.status != "failed"
    )
    outcomes: dict[Problem, Outcome] = {}
    if 0 < len(sound) < len(family.problems):
        solved = solve(name, method, replace(family, problems=sound), options)
        outcomes = dict(zip(sound, solved, strict=True))
    return [outcomes.get(problem, failed) for problem in family.problems]


def _outcomes(method: Method, together: Family, options: Options) -> Sequence[Outcome]:
    if method.solve_family:
        return method.solve_family(together, options)
    if method.solve_batch:
        return method.solve_batch(together.problems, options)
    assert method.solve_domain
    return [method.solve_domain(problem, options) for problem in together.problems]


def _finite(outcomes: Sequence[Outcome]) -> Sequence[Outcome]:
    arrays = [
        array
        for found in outcomes
        if isinstance(found, Solution)
        for array in (found.error, found.stderr, found.posterior, found.joint_error)
        if array is not None
    ]
    if arrays and not np.isfinite(np.concatenate(arrays, axis=None)).all():
        raise ArithmeticError("the solution holds a number that is not finite")
    return outcomes
