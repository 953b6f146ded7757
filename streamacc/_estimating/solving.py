"""Hands problems to a method, and keeps a fault in the domain that caused it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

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

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def isolated(
    work: Callable[[Sequence[_Item]], Sequence[_Result]], items: Sequence[_Item]
) -> Sequence[_Result | Exception]:
    """A result for each item, or what it raises by itself. Its fault costs the others only time."""
    try:
        return work(items)
    except Exception as fault:  # noqa: BLE001 - the caller logs it
        if len(items) <= 1:
            return [fault] * len(items)
    middle = len(items) // 2
    return [*isolated(work, items[:middle]), *isolated(work, items[middle:])]


def solve(name: str, method: Method, together: Family, options: Options) -> Sequence[Outcome]:
    """An outcome for each problem."""

    def of_some(problems: Sequence[Problem]) -> Sequence[Outcome]:
        return _finite(_outcomes(method, replace(together, problems=tuple(problems)), options))

    problems = together.problems
    found = _as_family(of_some, problems) if method.solve_family else isolated(of_some, problems)
    return [
        each if isinstance(each, Solution) else refusal_for(name, each, problem)
        for problem, each in zip(problems, found, strict=True)
    ]


def refusal_for(step: str, fault: Exception, problem: Problem) -> Refusal:
    if isinstance(fault, Refusal):
        return fault
    log.error("%s failed on %s", step, problem.domain, exc_info=fault)
    return Refusal("failed", f"{step} failed with {type(fault).__name__}; see the log")


def _as_family(
    work: Callable[[Sequence[Problem]], Sequence[Outcome]], problems: Sequence[Problem]
) -> Sequence[Solution | Exception]:
    """After a fault, the family is solved again without the domains that fail by themselves."""
    try:
        return work(problems)
    except Refusal as refusal:
        return [refusal] * len(problems)
    except Exception as fault:  # noqa: BLE001 - the caller logs it
        outcomes: dict[Problem, Solution | Exception] = dict.fromkeys(problems, fault)
    sound = [p for p in problems if isinstance(isolated(work, [p])[0], Solution | Refusal)]
    if 0 < len(sound) < len(problems):
        outcomes |= zip(sound, _as_family(work, sound), strict=True)
    return [*outcomes.values()]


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
