"""Writes down what the methods found as estimate records, for many windows at once."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import compress, repeat
from math import isnan
from typing import NamedTuple

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._estimating.written import Fields, Format, Written, known, written
from streamacc._kinds import KINDS
from streamacc._methods.age import Ages, label_ages
from streamacc._methods.batches import Stack, in_stacks, padded
from streamacc._methods.contract import Problem, Refusal, Solution, pairs_of
from streamacc._methods.doubts import solution_warnings
from streamacc._methods.posterior import dependence, error_correlation, implied_joint_error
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
from streamacc._summaries.cells import Floats, Ints, places
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table

MOST_PAIRS = 500

_NO_AGES = Ages()


@dataclass(frozen=True, eq=False)
class Observed:
    """What is seen of a window, which the records of all its methods share."""

    problem: Problem
    form: Format
    has_pairs: bool
    heading: Fields
    coverage: list[float]
    positive_rate: list[float | None]
    pairs: Ints  # those that answered some example together, as places in a flattened square
    agreement: Floats  # of every pair, in that square
    kappa: Floats


def observe(windows: Sequence[tuple[Problem, DomainSettings]], time: datetime) -> list[Observed]:
    def kind(window: tuple[Problem, DomainSettings]) -> Hashable:
        problem, settings = window
        return settings.kind, len(settings.class_names), problem.scale

    return in_stacks(windows, lambda w: w[0].hard, kind, lambda alike: _observed(alike, time))


def _observed(
    windows: Sequence[tuple[Problem, DomainSettings]], time: datetime
) -> Iterator[Observed]:
    first, alike = windows[0]
    has_pairs = KINDS[alike.kind].right_or_wrong
    labels, counts = Stack.of([problem.hard for problem, _ in windows])
    pairs = pairs_of([problem for problem, _ in windows])
    examples, answered = counts.sum(axis=1), pairs.overlap.diagonal(0, 1, 2)
    positives = (counts[:, None] @ (labels == 1))[:, 0]
    rates = known(positives / np.where((answered > 0) & alike.binary, answered, np.nan))
    coverage = (answered / np.maximum(examples, 1)[:, None]).tolist()
    agreement, kappas = pairs.rates, np.full_like(pairs.overlap, np.nan)
    if alike.class_names:
        kappas = pair_kappas(labels, counts, pairs, first.scale.values)
    met = np.triu(pairs.overlap > 0, 1) & has_pairs
    for at, (problem, settings) in enumerate(windows):
        classes = settings.class_names
        heading = {
            "schema": SCHEMA,
            "domain": problem.domain,
            "time": time,
            "kind": None if classes else settings.kind,
            "metric": settings.metric,
            "window": Window(examples=int(examples[at])),
            "positive": classes[1] if settings.binary else None,
        }
        form = Format(labels.shape[2], classes, problem.scale)
        squares = np.flatnonzero(met[at]), agreement[at].ravel(), kappas[at].ravel()
        yield Observed(problem, form, has_pairs, heading, coverage[at], rates[at], *squares)


def refused(
    seen: Observed,
    method: str,
    refusal: Refusal,
    warnings: tuple[Notice, ...],
    segments: Mapping[SegmentKey, Table],
) -> Estimate:
    return Estimate(
        **seen.heading,
        method=method,
        status=refusal.status,
        reason=refusal.reason,
        basis=(),
        warnings=warnings,
        classifiers=_classifiers(seen, {}),
        pairs=_pairs(seen, np.full_like(seen.agreement, np.nan), seen.agreement),
        segments=tuple(map(_unsolved_segment, segments, segments.values())) or None,
    )


class Finding(NamedTuple):
    """A method's solution of a window, with the doubts that are not the method's own."""

    seen: Observed
    solution: Solution
    warnings: tuple[Notice, ...]
    segments: Mapping[SegmentKey, Table]
    seconds: float


def solved(method: str, findings: Sequence[Finding]) -> list[Estimate]:
    slices = []
    for seen, solution, _, segments, _ in findings:
        for own in solution, *map(solution.segments.get, segments):
            if own:
                assert own.measured is not None
                slices.append((own.measured, seen.form))
    figures = iter(written(slices))
    pairs = in_stacks(findings, lambda each: each.seen.problem.table, _pairs_kind, _joint_errors)
    # These measure against guessing, and only a class can be guessed.
    fits = {f.seen: (f.seen.problem, f.solution.fit) for f in findings if f.seen.form.classes}
    doubts = dict(zip(fits, solution_warnings([*fits.values()]), strict=True))
    return [
        _estimate(method, finding, figures, of_pairs, doubts.get(finding.seen, ()))
        for finding, of_pairs in zip(findings, pairs, strict=True)
    ]


def _estimate(
    method: str,
    finding: Finding,
    figures: Iterator[Written],
    of_pairs: Fields,
    doubts: tuple[Notice, ...],
) -> Estimate:
    """Takes the `figures` of the domain, and then those of each segment that has a solution."""
    seen, solution, warnings, tables, seconds = finding
    problem = seen.problem
    ages = label_ages(problem) if "labels" in solution.basis else {}
    whole, each = _completed(next(figures), problem, solution, ages.get(None, _NO_AGES))
    segments = []
    for key, table in tables.items():
        if own := solution.segments.get(key):
            fields = _completed(next(figures), problem, own, ages.get(key, _NO_AGES))
            segments.append(_segment(key, table, own, *fields))
        else:
            segments.append(_unsolved_segment(key, table))
    return Estimate(
        **seen.heading,
        **whole,
        **of_pairs,
        method=method,
        status="ok",
        basis=solution.basis,
        warnings=_merged(solution.warnings, warnings + doubts),
        examples_used=int(solution.examples_used),
        classifiers=_classifiers(seen, each),
        segments=tuple(segments) or None,
        solver=Solver(bool(solution.warm), int(solution.iterations), seconds),
    )


def _completed(
    figures: Written, problem: Problem, solution: Solution, ages: Ages
) -> tuple[Fields, dict[str, Fields]]:
    """The fields of the whole, and of each classifier that the solution estimates."""
    every = dict(zip(problem.table.classifiers, figures.each, strict=True))
    each = {name: every[name] for name in solution.classifiers}
    for fields, stderr in zip(each.values(), solution.stderr.tolist(), strict=True):
        fields["stderr"] = stderr
    for name in problem.evidence.flaggers or ():
        each.get(name, {})["review_age"] = ages.reviews
    return figures.whole | {"label_age": ages.labels}, each


def _classifiers(seen: Observed, figures: Mapping[str, Fields]) -> dict[str, ClassifierEstimate]:
    each = zip(seen.problem.table.classifiers, seen.coverage, seen.positive_rate, strict=True)
    return {
        name: ClassifierEstimate(coverage=coverage, positive_rate=rate, **figures.get(name, {}))
        for name, coverage, rate in each
    }


def _segment(
    key: SegmentKey,
    table: Table,
    solution: Solution | None,
    whole: Fields,
    each: Mapping[str, Fields],
) -> Segment:
    examples = table.examples
    heard: Iterable[str] = each
    if len(each) < len(table.classifiers):
        heard = compress(table.classifiers, table.answered)
    return Segment(
        key.field,
        key.value,
        examples,
        {name: SegmentEstimate(**each.get(name, {})) for name in heard},
        key.pooled,
        examples_upper=examples + table.missed if key.value and table.missed else None,
        labels=solution.labels if solution and "labels" in solution.basis else None,
        basis=solution.basis if solution else (),
        **whole,
    )


def _unsolved_segment(key: SegmentKey, table: Table) -> Segment:
    return _segment(key, table, None, {}, {})


def _pairs_kind(finding: Finding) -> Hashable:
    seen, solution, *_ = finding
    names, implied = seen.problem.table.classifiers, solution.joint_error is None
    left_out = solution.classifiers != names and (names, solution.classifiers)
    return seen.has_pairs, left_out, implied and solution.posterior.shape[1]


def _joint_errors(findings: Sequence[Finding]) -> list[Fields]:
    seen, first, *_ = findings[0]
    if not seen.has_pairs:
        return [{"pairs": ()}] * len(findings)
    problems, solutions = [f.seen.problem for f in findings], [f.solution for f in findings]
    columns = places(seen.problem.table.classifiers, first.classifiers)
    among = np.s_[:, columns[:, None], columns]
    squares = np.array([problem.pairs.overlap for problem in problems])
    overlap, errors = squares[among], np.array([solution.error for solution in solutions])
    if first.joint_error is None:
        labels, counts = Stack.of([problem.table for problem in problems])
        posterior = padded(list(map(_best_posterior, problems, solutions)))
        joint = implied_joint_error(labels[..., columns], counts, posterior, overlap)
    else:
        joint = np.array([solution.joint_error for solution in solutions])
    joint_errors, closeness = np.full_like(squares, np.nan), np.full_like(squares, -1)
    joint_errors[among], closeness[among] = joint, np.abs(error_correlation(errors, joint))
    each = findings, joint_errors, closeness, known(dependence(errors, joint, overlap))
    return [
        {"pairs": _pairs(finding.seen, own.ravel(), close.ravel()), "dependence": mean}
        for finding, own, close, mean in zip(*each, strict=True)
    ]


def _best_posterior(problem: Problem, solution: Solution) -> Floats:
    truths = solution.truths
    return solution.posterior if truths is None else truths / problem.table.counts[:, None]


def _pairs(seen: Observed, joint_error: Floats, closeness: Floats) -> tuple[Pair, ...]:
    """In the order of their names; only the closest if there are too many."""
    met, names = seen.pairs, seen.problem.table.classifiers
    if len(met) > MOST_PAIRS:
        met = met[np.sort(np.argsort(-closeness[met], kind="stable")[:MOST_PAIRS])]
    columns = (square[met].tolist() for square in (seen.agreement, joint_error, seen.kappa))
    return tuple(
        Pair((names[one], names[other]), agreement, _known(joint), _known(kappa))
        for (one, other), agreement, joint, kappa in zip(
            map(divmod, met.tolist(), repeat(len(names))), *columns, strict=True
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
