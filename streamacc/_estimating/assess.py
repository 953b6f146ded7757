"""Runs the methods on a family's windows, and writes down what each of them found."""

import logging
from collections.abc import Callable, Container, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from streamacc._config.config import LOGIC, Config
from streamacc._estimating.grounds import configured_grounds
from streamacc._estimating.names import unknown_classifiers
from streamacc._estimating.recorder import RECORDERS
from streamacc._estimating.segments import fit_segments, with_segments
from streamacc._kinds import KINDS
from streamacc._methods.checks import with_least_noise
from streamacc._methods.contract import (
    Family,
    Grounds,
    Method,
    Options,
    Outcome,
    Problem,
    Refusal,
    Solution,
)
from streamacc._methods.derived import Witnesses
from streamacc._methods.misreadings import RATINGS, stray_classes
from streamacc._methods.registry import METHODS, find_method
from streamacc._methods.screening import Screening
from streamacc._methods.segments import SegmentFit
from streamacc._results import Estimate, Notice
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Subject:
    """A domain's window, with its solutions of last time by method."""

    domain: str
    table: Table
    previous: Mapping[str, Solution] = field(default_factory=dict)
    warnings: tuple[Notice, ...] = ()  # from counting, for each of its records
    grounds: Grounds = field(default_factory=Grounds)  # what the config knows is added to them
    elsewhere: Container[str] = ()  # classifiers that some domain is known to have
    linked_warnings: tuple[Notice, ...] = ()  # from counting its family's linked table


@dataclass(frozen=True, eq=False)
class Assessment:
    """The record, and the solution behind it if its status is `ok`."""

    estimate: Estimate
    solution: Solution | None
    segments: Mapping[SegmentKey, SegmentFit] = field(default_factory=dict)  # as in the record


def assess(
    subjects: Sequence[Subject],
    config: Config,
    time: datetime,
    timer: Callable[[], float],
    linked: Table | None = None,
) -> dict[str, list[Assessment]]:
    """Assess the domains of one family, each by its methods in their order. Never raises."""
    cases = [_Case(subject, config, time, timer) for subject in subjects]
    for name, method in dict.fromkeys(named for case in cases for named in case.methods.items()):
        admitted = [case for case in cases if case.admits(name, method)]
        batches = [admitted] if method.solve_family else [[case] for case in admitted]
        for batch in filter(None, batches):
            _run(name, batch, config, timer, linked)
    return {case.subject.domain: case.assessments() for case in cases}


def _run(
    name: str,
    cases: Sequence["_Case"],
    config: Config,
    timer: Callable[[], float],
    linked: Table | None = None,
) -> None:
    family = Family(tuple(case.problem_for(name) for case in cases), config.logic, linked)
    started = timer()
    outcomes = _solve(name, cases[0].method(name), family, config.estimation)
    seconds = (timer() - started) / len(cases)
    for case, outcome in zip(cases, outcomes, strict=True):
        case.outcomes[name] = outcome, seconds


class _Case:
    """One domain on its way through its methods."""

    def __init__(
        self, subject: Subject, config: Config, time: datetime, timer: Callable[[], float]
    ) -> None:
        settings = config.domain(subject.domain)
        classes = len(settings.class_names) or int(subject.table.labels.max(initial=0)) + 2
        self.subject, self._config, self._timer = subject, config, timer
        groups = settings.groups_among(subject.table.classifiers)
        self.problem = Problem(subject.domain, subject.table, classes, groups, kind=settings.kind)
        self.recorder = RECORDERS[settings.kind](self.problem, settings.class_names, time)
        self.warnings = subject.warnings
        self.witnesses: Witnesses | None = None
        try:
            if settings.kind == "classes":
                declared = settings.derived_among(subject.table.classifiers)
                self.witnesses = Witnesses(self.problem, declared, _derived_before(subject))
                if all(warning.code != RATINGS for warning in self.warnings):
                    self.warnings += stray_classes(self.problem.hard, settings.class_names)
            self.warnings += unknown_classifiers(
                subject.table, config, subject.domain, subject.elsewhere
            )
            self.screening = KINDS[settings.kind].screen(
                (self.witnesses or self).problem, config.estimation
            )
        except Exception as fault:  # noqa: BLE001 - it is logged, and must stay in its domain
            self.screening = Screening(_failure("screening", fault, [self.problem]))
            self.witnesses = None
        self.methods: dict[str, Method] = {}
        self.outcomes: dict[str, tuple[Outcome, float]] = {}
        for name in config.methods(subject.domain):
            own = KINDS[settings.kind].method(name)
            method = own or find_method(name)
            applies = own is not None and (settings.binary or not own.binary_only)
            if method is None or not (applies or settings.methods):
                continue  # a default that does not apply is skipped
            self.methods[name] = method
            if not applies:
                has = classes if own else f"`kind: {settings.kind}`"
                needs = "two classes" if method.binary_only else "classes"
                reason = f"{name} needs {needs}, and this domain has {has}; use auto"
                self.outcomes[name] = Refusal("unsupported", reason), 0.0
            elif refusal := self.screening.for_method(method).refusal:
                self.outcomes[name] = refusal, 0.0

    def admits(self, name: str, method: Method) -> bool:
        return self.methods.get(name) == method and name not in self.outcomes

    def method(self, name: str) -> Method:
        """`auto` may be needed where it is not listed."""
        return self.methods.get(name) or KINDS[self.problem.kind].method(name) or METHODS[name]

    def problem_for(self, name: str) -> Problem:
        witnesses, previous = self._witnesses_for(name), self.subject.previous.get(name)
        # Unlike `replace`, this keeps the sums that it has cached.
        problem = copy(witnesses.problem if witnesses else self.problem)
        vars(problem)["previous"] = previous and previous.fit
        if self.method(name).uses_truth:
            vars(problem)["grounds"] = configured_grounds(
                self.subject.grounds, self._config, problem
            )
            vars(problem)["agreement"] = self._agreement
        return problem

    def assessments(self) -> list[Assessment]:
        first, *others = map(self.assessment, self.methods)
        return [self._with_segments(first) if self.subject.table.segments else first, *others]

    def assessment(self, name: str) -> Assessment:
        (outcome, seconds), warnings = self.outcomes[name], self.warnings
        if name == LOGIC:
            warnings += self.subject.linked_warnings
        if witnesses := self._witnesses_for(name):
            warnings += witnesses.warnings
        if isinstance(outcome, Refusal):
            return Assessment(
                self.recorder.refused(name, outcome, warnings + self.screening.warnings), None
            )
        warnings += self.screening.for_method(self.method(name)).warnings
        try:
            if witnesses:
                outcome = witnesses.judge(with_least_noise(outcome, witnesses.problem))
            return Assessment(self.recorder.solved(name, outcome, warnings, seconds), outcome)
        except Exception as fault:  # noqa: BLE001 - as above
            failure = _failure(name, fault, [self.problem])
            return Assessment(self.recorder.refused(name, failure, warnings), None)

    def _with_segments(self, found: Assessment) -> Assessment:
        settings = self._config.domain(self.subject.domain)
        try:
            fits = fit_segments(self.subject.table, found.solution, settings)
        except Exception as fault:  # noqa: BLE001 - as above, and the domain's figures stand
            _failure("segments", fault, [self.problem])
            fits = fit_segments(self.subject.table, None, settings)
        return Assessment(with_segments(found.estimate, fits), found.solution, fits)

    def _agreement(self) -> Solution | None:
        """`auto`'s solution, with all the warnings of its record."""
        if self.screening.refusal:
            return None
        if "auto" not in self.outcomes:
            _run("auto", [self], self._config, self._timer)
        found = self.assessment("auto")
        return found.solution and replace(found.solution, warnings=found.estimate.warnings)

    def _witnesses_for(self, name: str) -> Witnesses | None:
        """A method that has true labels to go by can use every classifier."""
        return self.witnesses if self.method(name).needs_three_sources else None


def _derived_before(subject: Subject) -> set[str]:
    solutions = subject.previous.values()
    return {name for s in solutions for name in s.classifiers if name not in s.fit.classifiers}


def _failure(step: str, fault: Exception, problems: Sequence[Problem]) -> Refusal:
    domains = ", ".join(problem.domain for problem in problems[:5])
    log.error("%s failed on %s", step, domains, exc_info=fault)
    return Refusal("failed", f"{step} failed with {type(fault).__name__}; see the log")


def _solve(name: str, method: Method, family: Family, options: Options) -> Sequence[Outcome]:
    """An outcome for each problem. A fault in one domain costs the others only a second solve."""
    try:
        return _checked_outcomes(method, family, options)
    except Refusal as refusal:
        return [refusal] * len(family.problems)
    except Exception as fault:  # noqa: BLE001 - it is logged, and becomes a status
        failure = _failure(name, fault, family.problems)
    if len(family.problems) == 1:
        return [failure]
    alone = [_solve(name, method, replace(family, problems=(p,)), options) for p in family.problems]
    sound = tuple(
        problem
        for problem, (outcome,) in zip(family.problems, alone, strict=True)
        if isinstance(outcome, Solution) or outcome.status != "failed"
    )
    outcomes: dict[Problem, Outcome] = {}
    if 0 < len(sound) < len(family.problems):
        solved = _solve(name, method, replace(family, problems=sound), options)
        outcomes = dict(zip(sound, solved, strict=True))
    return [outcomes.get(problem, failure) for problem in family.problems]


def _checked_outcomes(method: Method, family: Family, options: Options) -> Sequence[Outcome]:
    outcomes: Sequence[Outcome] = ()
    if method.solve_family:
        outcomes = method.solve_family(family, options)
    elif method.solve_domain:
        outcomes = [method.solve_domain(problem, options) for problem in family.problems]
    for found in outcomes:
        if isinstance(found, Solution):
            arrays = found.error, found.stderr, found.posterior, found.joint_error, found.interval
            if not all(np.isfinite(array).all() for array in arrays if array is not None):
                raise ArithmeticError("the solution holds a number that is not finite")
    return outcomes
