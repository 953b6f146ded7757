"""Writes down a method's outcome for one window as an estimate record."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from math import isnan
from typing import Literal

import numpy as np
from msgspec.structs import replace

from streamacc._methods.checks import solution_warnings
from streamacc._methods.contract import Problem, Refusal, Solution
from streamacc._methods.posterior import (
    class_measures,
    dependence,
    error_correlation,
    implied_joint_error,
)
from streamacc._results import (
    SCHEMA,
    ByClass,
    ClassifierEstimate,
    Estimate,
    Notice,
    Pair,
    Solver,
    Window,
)
from streamacc._summaries.cells import Floats, Ints

MOST_PAIRS = 500

_Measures = tuple[ByClass | None, ByClass | None, ByClass | None]  # precision, recall, F1
_NO_MEASURES: _Measures = (None, None, None)


class Recorder:
    """Holds what is observed of a window, which the records of all its methods share."""

    kind: Literal["answers", "values"] | None = None

    def __init__(self, problem: Problem, class_names: Sequence[str], time: datetime) -> None:
        self._problem, self._class_names, self._time = problem, class_names, time
        self._names = problem.table.classifiers
        self._window = Window(examples=problem.table.examples)
        self._positive = class_names[1] if len(class_names) == 2 else None

    def refused(self, method: str, refusal: Refusal, warnings: tuple[Notice, ...]) -> Estimate:
        return Estimate(
            schema=SCHEMA,
            domain=self._problem.domain,
            method=method,
            time=self._time,
            status=refusal.status,
            reason=refusal.reason,
            kind=self.kind,
            warnings=warnings,
            window=self._window,
            positive=self._positive,
            classifiers=self._classifiers({}, {}, {}, {}),
            pairs=self._pairs(np.full_like(self._agreement, np.nan), self._agreement),
        )

    def solved(
        self, method: str, solution: Solution, warnings: tuple[Notice, ...], seconds: float
    ) -> Estimate:
        table, names = self._problem.table, solution.classifiers
        estimated = set(names)
        columns = np.array([i for i, name in enumerate(self._names) if name in estimated])
        among = columns[:, None], columns
        overlap = self._problem.pairs.overlap[among]
        joint = solution.joint_error
        if joint is None:
            labels = table.labels[:, columns]
            joint = implied_joint_error(labels, table.counts, solution.posterior, overlap)
        joint_error, closeness = (
            np.full_like(self._agreement, np.nan),
            -np.ones_like(self._agreement),
        )
        joint_error[among] = joint
        closeness[among] = np.abs(error_correlation(solution.error, joint))
        measures, prevalence = {}, None
        if solution.models_classes:
            measures = self._measures(solution, table.labels[:, columns])
            shares = table.counts @ solution.posterior / table.examples
            prevalence = dict(zip(self._class_names, shares.tolist(), strict=True))
        intervals = {}
        if solution.interval is not None:
            ends = zip(names, solution.interval.tolist(), strict=True)
            intervals = {name: (low, high) for name, (low, high) in ends}
        fitted = np.flatnonzero(np.isin(names, solution.fit.classifiers))
        among_fitted = overlap[fitted[:, None], fitted]
        general = (*warnings, *self._doubts(solution.fit, among_fitted))
        return Estimate(
            schema=SCHEMA,
            domain=self._problem.domain,
            method=method,
            time=self._time,
            status="ok",
            kind=self.kind,
            basis=solution.basis,
            warnings=_merged(solution.warnings, general),
            window=self._window,
            examples_used=int(solution.examples_used),
            positive=self._positive,
            prevalence=prevalence,
            classifiers=self._classifiers(
                dict(zip(names, solution.error.tolist(), strict=True)),
                dict(zip(names, solution.stderr.tolist(), strict=True)),
                intervals,
                measures,
            ),
            pairs=self._pairs(joint_error, closeness),
            dependence=dependence(solution.error, joint, overlap),
            solver=Solver(bool(solution.warm), int(solution.iterations), seconds),
        )

    def _doubts(self, solution: Solution, overlap: Floats) -> Iterable[Notice]:
        return solution_warnings(solution, self._problem.classes, overlap)

    @cached_property
    def _agreement(self) -> Floats:
        return self._problem.pairs.rates

    @cached_property
    def _observed(self) -> list[tuple[str, float, float | None]]:
        """Each classifier's name, coverage and positive rate."""
        table, examples = self._problem.hard, max(1, self._window.examples)
        positives = (table.counts @ (table.labels == 1)).tolist()
        return [
            (name, n / examples, yes / n if n and self._positive is not None else None)
            for name, n, yes in zip(self._names, table.answered.tolist(), positives, strict=True)
        ]

    @cached_property
    def _met(self) -> tuple[Ints, ...]:
        """The pairs that answered some example together."""
        order = np.arange(len(self._names))
        return ((self._problem.pairs.overlap > 0) & (order[:, None] < order)).nonzero()

    def _classifiers(
        self,
        error: dict[str, float],
        stderr: dict[str, float],
        intervals: dict[str, tuple[float, float]],
        measures: dict[str, _Measures],
    ) -> dict[str, ClassifierEstimate]:
        classifiers = {}
        for name, coverage, positive_rate in self._observed:
            precision, recall, f1 = measures.get(name, _NO_MEASURES)
            classifiers[name] = ClassifierEstimate(
                error=error.get(name),
                stderr=stderr.get(name),
                interval=intervals.get(name),
                coverage=coverage,
                positive_rate=positive_rate,
                precision=precision,
                recall=recall,
                f1=f1,
            )
        return classifiers

    def _measures(self, solution: Solution, labels: Ints) -> dict[str, _Measures]:
        def by_class(values: list[float]) -> ByClass:
            return dict(zip(self._class_names, map(_number, values), strict=True))

        found = class_measures(labels, self._problem.table.counts, solution.posterior)
        rows = found.precision.tolist(), found.recall.tolist(), found.f1.tolist()
        return {
            name: (by_class(precision), by_class(recall), by_class(f1))
            for name, precision, recall, f1 in zip(solution.classifiers, *rows, strict=True)
        }

    def _pairs(self, joint_error: Floats, closeness: Floats) -> tuple[Pair, ...]:
        """In the order of their names; only the closest if there are too many."""
        i, j = self._met
        if len(i) > MOST_PAIRS:
            kept = np.sort(np.argsort(-closeness[i, j], kind="stable")[:MOST_PAIRS])
            i, j = i[kept], j[kept]
        columns = i.tolist(), j.tolist(), self._agreement[i, j].tolist(), joint_error[i, j].tolist()
        return tuple(
            Pair((self._names[first], self._names[second]), agreement, _number(joint))
            for first, second, agreement, joint in zip(*columns, strict=True)
        )


def _number(value: float) -> float | None:
    return None if isnan(value) else value


def _merged(own: tuple[Notice, ...], general: tuple[Notice, ...]) -> tuple[Notice, ...]:
    """The method's own warnings, then the general ones that say something new."""
    merged = list(own)
    for notice in general:
        named = set(notice.classifiers)
        if not any(said.code == notice.code and named <= set(said.classifiers) for said in merged):
            merged.append(notice)
    return tuple(merged)


class AnswersRecorder(Recorder):
    kind = "answers"

    def _doubts(self, solution: Solution, overlap: Floats) -> Iterable[Notice]:
        """Those of classes measure against guessing, and a free answer cannot be guessed."""
        return ()


class ValuesRecorder(Recorder):
    kind = "values"

    def solved(
        self, method: str, solution: Solution, warnings: tuple[Notice, ...], seconds: float
    ) -> Estimate:
        observed = self.refused(method, Refusal("ok", ""), solution.warnings + warnings)
        classifiers = dict(observed.classifiers)
        for field, figures in solution.figures.items():
            for name, figure in zip(solution.classifiers, figures.tolist(), strict=True):
                if not isnan(figure):
                    classifiers[name] = replace(classifiers[name], **{field: figure})
        return replace(
            observed,
            reason=None,
            basis=solution.basis,
            examples_used=solution.examples_used,
            classifiers=classifiers,
            solver=Solver(warm=False, iterations=0, seconds=seconds),
        )

    def _pairs(self, joint_error: Floats, closeness: Floats) -> tuple[Pair, ...]:
        return ()


RECORDERS = {"classes": Recorder, "answers": AnswersRecorder, "values": ValuesRecorder}
