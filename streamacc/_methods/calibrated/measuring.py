"""From each pattern's classes to the tables that the metrics read, and to their intervals.

A domain and a segment are measured alike, so many of either are measured at once.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamacc._methods.batches import in_batches, padded, unstacked
from streamacc._methods.calibrated.ranking import Scored, ranked
from streamacc._methods.calibrated.score_curves import Curve
from streamacc._methods.confusion import Measured, confusion
from streamacc._methods.contract import Problem
from streamacc._methods.draws import DRAWS, Shifts, drawn, intervals
from streamacc._methods.posterior import chance_wrong
from streamacc._metrics import Confusion, Mistakes, error
from streamacc._summaries.cells import Bools, Cells, Floats, labels_of

_MANY, _TRACE = 7, 1e-3  # examples: too many for none to come by chance, and next to none
_REFERENCE_WORTH = 100  # in labels, for telling which classes still come
_MOST_ENTRIES = 32_000  # of a batch's draws, or its patterns; larger arrays leave the cache


class Slice(NamedTuple):
    """A domain, or one of its segments. The arrays have a row for each pattern."""

    problem: Problem
    forgiven: Floats | None  # as its base logits have it
    cells: Cells
    known: Floats  # the examples that have a label of each class
    counts: Floats  # those that have none
    posterior: Floats
    scored: Scored
    # If the domain has fresh labels: the doubt in the posterior, and how many labels it is from.
    shifts: Shifts | None
    taught: Floats


class Measurement(NamedTuple):
    measured: Measured
    truths: Floats  # each pattern's examples of each class
    errors: Floats
    stderr: Floats
    curves: Mapping[str, Curve]  # for its segments to start from


def measure(slices: Sequence[Slice]) -> list[Measurement]:
    return in_batches(slices, _shape, _load, _measured)


def _shape(each: Slice) -> Hashable:
    (patterns, classifiers), problem = each.cells.shape, each.problem
    terms = each.shifts and (each.shifts.counts.shape, each.shifts.by_class.shape)
    table = classifiers, each.posterior.shape[1], (patterns // DRAWS).bit_length()
    return problem.scale, problem.confidence, each.forgiven is None, table, terms


def _load(each: Slice) -> float:
    counts = len(each.scored.classifiers) * len(each.posterior.T)
    rows = DRAWS if each.shifts or each.scored.outputs else 0
    return max(len(each.cells), rows) * counts / _MOST_ENTRIES


def _measured(slices: Sequence[Slice]) -> Iterator[Measurement]:
    scale, confidence = slices[0].problem.scale, slices[0].problem.confidence
    cells, known, counts, posterior = (
        padded([getattr(each, name) for each in slices])
        for name in ("cells", "known", "counts", "posterior")
    )
    labels, truths = labels_of(cells), known + posterior * counts[..., None]
    expected, draws = confusion(labels, truths, scale), None
    errors = np.nan_to_num(error(expected))
    if doubts := [each.shifts for each in slices if each.shifts]:
        shifts = Shifts._make(map(np.array, zip(*doubts, strict=True)))
        taught = padded([each.taught for each in slices])
        draws = drawn(labels, known, counts, posterior, shifts, taught, scale)
        stderr = np.nan_to_num(error(draws)).std(axis=0)
    else:
        stderr = _stderr_by_reference(slices, chance_wrong(labels, posterior), counts, expected)
    stderr = np.minimum(stderr, 0.5)
    rankings = ranked([each.scored for each in slices], cells, truths, draws, confidence)

    if slices[0].forgiven is None:
        tables: list[Mistakes] = [_without_unreal_classes(expected, slices), *filter(None, [draws])]
    else:
        wrong = 1 - np.array([each.forgiven for each in slices])
        tables = [Mistakes(each.outputs, each.wrong * wrong) for each in (expected, draws) if each]
    ends = intervals(tables[0], tables[1], confidence) if draws else {}
    for at, table in enumerate(unstacked(tables[0])):
        ranking, of_ranking, curves = rankings[at]
        own = {name: each[at] for name, each in ends.items()} | of_ranking
        classed = truths[at, : len(slices[at].cells)].copy()  # it outlasts the batch
        yield Measurement(Measured(table, own, ranking), classed, errors[at], stderr[at], curves)


def _stderr_by_reference(
    slices: Sequence[Slice], wrong: Floats, counts: Floats, expected: Mistakes
) -> Floats:
    """The luck of the window's examples, and that of the reference's."""
    references = (each.problem.evidence.reference for each in slices)
    sizes, outputs = (
        [[each.examples if each else np.inf] for each in references],
        expected.outputs.clip(1),
    )
    errors, luck = expected.wrong / outputs, (counts[:, None] @ (wrong * (1 - wrong)))[:, 0]
    stderr: Floats = np.sqrt((luck / outputs**2 + errors * (1 - errors) / sizes).clip(0))
    return stderr


def _without_unreal_classes(expected: Confusion, slices: Sequence[Slice]) -> Confusion:
    """A class that a classifier never gave, and that hardly came, has no recall.

    But where it has died, it only seems not to come because it is not given. So its recall is 0,
    unless every example has a label and none is of that class.
    """
    support = expected.support
    if (real := (expected.given > 0) | (support >= 0.5)).all():
        return expected
    dead = {problem: _dead_classes(problem) for problem in {each.problem for each in slices}}
    trace = np.array([dead[each.problem] for each in slices]) & (support > 0)
    return replace(expected, support=np.where(real, support, trace * np.maximum(support, _TRACE)))


def _dead_classes(problem: Problem) -> Bools:
    """Classifiers × classes: those given to no example of the domain, though many usually come."""
    table, reference, labels = problem.hard, problem.evidence.reference, problem.evidence.labels
    usual = np.zeros(problem.classes)
    if reference:
        usual += _REFERENCE_WORTH * reference.class_counts / max(1, reference.table.examples)
    if labels:
        usual += np.bincount(labels.truth, labels.count, problem.classes)[: problem.classes]
    given = [np.isin(np.arange(problem.classes), column) for column in table.labels.T]
    dead: Bools = ~np.array(given) & (np.outer(table.answered, usual) > _MANY * usual.sum())
    return dead
