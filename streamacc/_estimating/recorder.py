"""Writes down a method's outcome for one window as an estimate record."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from math import isnan
from typing import Any

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._kinds import KINDS
from streamacc._methods.age import Ages, label_ages
from streamacc._methods.checks import solution_warnings
from streamacc._methods.contract import Problem, Refusal, Solution
from streamacc._methods.posterior import (
    dependence,
    error_correlation,
    implied_joint_error,
)
from streamacc._metrics import METRICS
from streamacc._results import (
    SCHEMA,
    ClassifierEstimate,
    Estimate,
    Notice,
    Pair,
    Segment,
    SegmentEstimate,
    Solver,
    Window,
)
from streamacc._summaries.agreement import pair_kappas
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table

MOST_PAIRS = 500

_Fields = dict[str, Any]


class Recorder:
    """Holds what is observed of a window, which the records of all its methods share."""

    def __init__(self, problem: Problem, settings: DomainSettings, time: datetime) -> None:
        self._problem, self._names = problem, problem.table.classifiers
        self._classes = settings.class_names
        self._confidence = settings.audit.confidence
        self._has_pairs = KINDS[settings.kind].right_or_wrong
        self._shared: _Fields = {
            "schema": SCHEMA,
            "domain": problem.domain,
            "time": time,
            "kind": None if self._classes else settings.kind,
            "metric": settings.metric,
            "window": Window(examples=problem.table.examples),
            "positive": self._classes[1] if settings.binary else None,
        }

    def refused(
        self,
        method: str,
        refusal: Refusal,
        warnings: tuple[Notice, ...],
        segments: Mapping[SegmentKey, Table],
    ) -> Estimate:
        return Estimate(
            **self._shared,
            method=method,
            status=refusal.status,
            reason=refusal.reason,
            basis=(),
            warnings=warnings,
            classifiers=self._classifiers({}),
            pairs=self._pairs(np.full_like(self._agreement, np.nan), self._agreement),
            segments=self._segments(segments, {}, {}),
        )

    def solved(
        self,
        method: str,
        solution: Solution,
        warnings: tuple[Notice, ...],
        segments: Mapping[SegmentKey, Table],
        seconds: float,
    ) -> Estimate:
        ages = label_ages(self._problem) if "labels" in solution.basis else {}
        of_domain, of_classifiers = self._figures(solution, ages.get(None, Ages()))
        if self._classes:  # these measure against guessing, and only a class can be guessed
            fitted = self._among(solution.fit.classifiers)
            warnings += tuple(
                solution_warnings(
                    solution.fit, len(self._classes), self._problem.pairs.overlap[fitted]
                )
            )
        return Estimate(
            **self._shared,
            **of_domain,
            **(self._joint_errors(solution) if self._has_pairs else {"pairs": ()}),
            method=method,
            status="ok",
            basis=solution.basis,
            warnings=_merged(solution.warnings, warnings),
            examples_used=int(solution.examples_used),
            classifiers=self._classifiers(of_classifiers),
            segments=self._segments(segments, solution.segments, ages),
            solver=Solver(bool(solution.warm), int(solution.iterations), seconds),
        )

    def _figures(self, solution: Solution, ages: Ages) -> tuple[_Fields, dict[str, _Fields]]:
        """Every metric that the solution's table serves: of the whole, and of each classifier."""
        assert solution.measured is not None
        whole: _Fields = {"label_age": ages.labels}
        stderrs = zip(solution.classifiers, solution.stderr.tolist(), strict=True)
        each: dict[str, _Fields] = {name: {"stderr": stderr} for name, stderr in stderrs}
        for name in each.keys() & (self._problem.evidence.flaggers or ()):
            each[name]["review_age"] = ages.reviews
        for metric in METRICS:
            if (measured := solution.measured.serving(metric)) is None:
                continue
            columns = {metric.name: metric.of(measured.expected).tolist()}
            if measured.draws and metric.interval_field:
                ends = measured.interval(metric.of, self._confidence)
                columns[metric.interval_field] = ends.tolist()
            for field, column in columns.items():
                if not metric.of_classifier:
                    whole[field] = self._written(column, metric.by_class, field != metric.name)
                    continue
                for name, row in zip(self._names, column, strict=True):
                    if name in each:
                        each[name][field] = self._written(
                            row, metric.by_class, field != metric.name
                        )
        return whole, each

    def _written(self, figure: Any, by_class: bool, interval: bool) -> Any:
        """A class with no figure has None, and no interval."""
        if not by_class:
            if interval:
                return None if isnan(figure[0]) else tuple(figure)
            return _known(figure)
        named = zip(self._classes, figure, strict=True)
        if interval:
            return {name: tuple(ends) for name, ends in named if not isnan(ends[0])}
        return {name: _known(value) for name, value in named}

    def _segments(
        self,
        tables: Mapping[SegmentKey, Table],
        solutions: Mapping[SegmentKey, Solution],
        ages: Mapping[SegmentKey | None, Ages],
    ) -> tuple[Segment, ...] | None:
        segments = []
        for key, table in tables.items():
            whole, each = dict[str, Any](basis=()), dict[str, _Fields]()
            if solution := solutions.get(key):
                whole, each = self._figures(solution, ages.get(key, Ages()))
                labels = solution.labels if "labels" in solution.basis else None
                whole |= {"basis": solution.basis, "labels": labels}
            if key.value and table.missed:
                whole["examples_upper"] = table.examples + table.missed
            heard = (
                n for n, outputs in zip(table.classifiers, table.answered, strict=True) if outputs
            )
            classifiers = {name: SegmentEstimate(**each.get(name, {})) for name in heard}
            segments.append(
                Segment(key.field, key.value, table.examples, classifiers, key.pooled, **whole)
            )
        return tuple(segments) or None

    def _classifiers(self, figures: Mapping[str, _Fields]) -> dict[str, ClassifierEstimate]:
        return {
            name: ClassifierEstimate(coverage=coverage, positive_rate=rate, **figures.get(name, {}))
            for name, coverage, rate in self._observed
        }

    @cached_property
    def _agreement(self) -> Floats:
        return self._problem.pairs.rates

    @cached_property
    def _kappas(self) -> Floats:
        if not self._classes:
            return np.full_like(self._agreement, np.nan)
        return pair_kappas(self._problem.hard, self._problem.pairs, self._problem.scale.values)

    @cached_property
    def _observed(self) -> list[tuple[str, float, float | None]]:
        """Each classifier's name, coverage and positive rate."""
        table, binary = self._problem.hard, len(self._classes) == 2
        positives = (table.counts @ (table.labels == 1)).tolist()
        return [
            (name, n / max(1, table.examples), yes / n if n and binary else None)
            for name, n, yes in zip(self._names, table.answered.tolist(), positives, strict=True)
        ]

    @cached_property
    def _met(self) -> tuple[Ints, ...]:
        """The pairs that answered some example together."""
        order = np.arange(len(self._names))
        met = (self._problem.pairs.overlap > 0) & (order[:, None] < order)
        return (met & self._has_pairs).nonzero()

    def _among(self, classifiers: Collection[str]) -> tuple[Ints, Ints]:
        """Indexes their pairs."""
        named = set(classifiers)
        columns = np.array([i for i, name in enumerate(self._names) if name in named], np.int64)
        return columns[:, None], columns

    def _joint_errors(self, solution: Solution) -> _Fields:
        table, among = self._problem.table, self._among(solution.classifiers)
        overlap, joint = self._problem.pairs.overlap[among], solution.joint_error
        if joint is None:
            truths = solution.truths
            posterior = solution.posterior if truths is None else truths / table.counts[:, None]
            joint = implied_joint_error(table.labels[:, among[1]], table.counts, posterior, overlap)
        joint_error = np.full_like(self._agreement, np.nan)
        closeness = -np.ones_like(self._agreement)
        joint_error[among] = joint
        closeness[among] = np.abs(error_correlation(solution.error, joint))
        return {
            "pairs": self._pairs(joint_error, closeness),
            "dependence": dependence(solution.error, joint, overlap),
        }

    def _pairs(self, joint_error: Floats, closeness: Floats) -> tuple[Pair, ...]:
        """In the order of their names; only the closest if there are too many."""
        i, j = self._met
        if len(i) > MOST_PAIRS:
            kept = np.sort(np.argsort(-closeness[i, j], kind="stable")[:MOST_PAIRS])
            i, j = i[kept], j[kept]
        columns = i, j, self._agreement[i, j], joint_error[i, j], self._kappas[i, j]
        return tuple(
            Pair((self._names[one], self._names[other]), agreement, _known(joint), _known(kappa))
            for one, other, agreement, joint, kappa in zip(
                *(c.tolist() for c in columns), strict=True
            )
        )


def _known(figure: float) -> float | None:
    return None if isnan(figure) else figure


def _merged(own: tuple[Notice, ...], general: Sequence[Notice]) -> tuple[Notice, ...]:
    """The method's own warnings, then the general ones that say something new."""
    merged = list(own)
    for notice in general:
        named = set(notice.classifiers)
        if not any(said.code == notice.code and named <= set(said.classifiers) for said in merged):
            merged.append(notice)
    return tuple(merged)
