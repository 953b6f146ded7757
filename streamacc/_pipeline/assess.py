"""Runs the methods on a family's windows, and writes down what each of them found."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import combinations

from streamacc._config.config import Config
from streamacc._counts.table import Table
from streamacc._estimators.contract import Family, Outcome, Problem, Refusal, Solution
from streamacc._estimators.registry import find_method
from streamacc._estimators.screening import screen
from streamacc._results import SCHEMA, ClassifierEstimate, Estimate, Notice, Pair, Solver, Window

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Subject:
    """A domain's window, with its solutions of last time by method."""

    domain: str
    table: Table
    previous: Mapping[str, Solution] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Assessment:
    """The record, and the solution behind it if its status is `ok`."""

    estimate: Estimate
    solution: Solution | None


def assess(
    subjects: Sequence[Subject],
    config: Config,
    time: datetime,
    timer: Callable[[], float],
    linked: Table | None = None,
) -> dict[str, list[Assessment]]:
    """Assess the domains of one family, each by its methods in their order. Never raises."""
    found: dict[str, list[Assessment]] = {subject.domain: [] for subject in subjects}
    for subject in subjects:
        settings = config.domain(subject.domain)
        problem = Problem(subject.domain, subject.table, len(settings.class_names), settings.groups)
        refusal = screen(problem, config.estimation).refusal
        for name in config.methods(subject.domain):
            method = find_method(name)
            if method is None:
                continue
            started = timer()
            warm = replace(problem, previous=subject.previous.get(name))
            outcome: Outcome
            try:
                if refusal:
                    outcome = refusal
                elif method.solve_domain:
                    outcome = method.solve_domain(warm, config.estimation)
                elif method.solve_family:
                    family = Family((warm,), config.logic, linked)
                    (outcome,) = method.solve_family(family, config.estimation)
            except Refusal as refused:
                outcome = refused
            found[subject.domain].append(_describe(problem, name, outcome, time, timer() - started))
    return found


def _describe(
    problem: Problem, method: str, outcome: Outcome, time: datetime, seconds: float
) -> Assessment:
    table, rates = problem.table, problem.pairs.rates
    solution = outcome if isinstance(outcome, Solution) else None
    errors = (
        dict(zip(solution.classifiers, solution.error.tolist(), strict=True)) if solution else {}
    )
    warnings: tuple[Notice, ...] = solution.warnings if solution else ()
    estimate = Estimate(
        schema=SCHEMA,
        domain=problem.domain,
        method=method,
        time=time,
        status=outcome.status if isinstance(outcome, Refusal) else "ok",
        reason=outcome.reason if isinstance(outcome, Refusal) else None,
        warnings=warnings,
        window=Window(examples=table.examples),
        classifiers={
            name: ClassifierEstimate(error=errors.get(name), coverage=n / max(1, table.examples))
            for name, n in zip(table.classifiers, table.answered.tolist(), strict=True)
        },
        pairs=tuple(
            Pair((table.classifiers[i], table.classifiers[j]), float(rates[i, j]))
            for i, j in combinations(range(len(rates)), 2)
            if problem.pairs.overlap[i, j]
        ),
        solver=Solver(solution.warm, solution.iterations, seconds) if solution else None,
    )
    return Assessment(estimate, solution)
