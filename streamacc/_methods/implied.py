"""The tables of classes by outputs that a posterior implies, for domains and their segments."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from streamacc._methods.batches import Stack, in_stacks, padded, unstacked
from streamacc._methods.confusion import Measured, confusion
from streamacc._methods.contract import Solution
from streamacc._methods.posterior import binomial_stderr
from streamacc._methods.segments import Split
from streamacc._metrics import Confusion, Mistakes, Scale
from streamacc._summaries.cells import Bools, Floats, places
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table

_TINY = 1e-12


class Implied(NamedTuple):
    """A solution that rests on agreement, and what it is of."""

    table: Table
    solution: Solution
    segments: Mapping[SegmentKey, Table]
    scale: Scale


def by_agreement(domains: Sequence[Implied]) -> list[Solution]:
    """Each solution, with its table and its segments."""

    def kind(domain: Implied) -> tuple[object, ...]:
        return domain.solution.models_classes, domain.solution.posterior.shape[1], domain.scale

    return in_stacks(domains, lambda domain: domain.table, kind, _of_one_kind)


class _Slice(NamedTuple):
    domain: int  # its place in the stack
    key: SegmentKey | None
    table: Table
    posterior: Floats


def _of_one_kind(domains: Sequence[Implied]) -> list[Solution]:
    scale, models_classes = domains[0].scale, domains[0].solution.models_classes
    wholes = [_Slice(at, None, d.table, d.solution.posterior) for at, d in enumerate(domains)]
    implied = _implied(wholes, scale)
    stated = _AsStated.of(implied, domains)

    def of_slices(slices: Sequence[_Slice]) -> list[Measured]:
        table = stated.applied(_implied(slices, scale), slices, models_classes)
        return list(map(Measured, unstacked(table)))

    parts = [_parts(at, domain) for at, domain in enumerate(domains)]
    every = [part for own in parts for part in own]
    of_parts = iter(in_stacks(every, lambda part: part.table, lambda _: None, of_slices))
    solutions = []
    tables = unstacked(stated.applied(implied, wholes, models_classes))
    for domain, table, own in zip(domains, tables, parts, strict=True):
        segments = {}
        if own:
            _, keys, cut, posteriors = zip(*own, strict=True)
            found = of_segments(cut, posteriors, [*islice(of_parts, len(own))], domain.solution)
            segments = dict(zip(keys, found, strict=True))
        solutions.append(replace(domain.solution, measured=Measured(table), segments=segments))
    return solutions


def _parts(at: int, domain: Implied) -> list[_Slice]:
    return [
        _Slice(at, *part)
        for split in Split.each(domain.table, domain.segments)
        for part in split.parts(split.tilted(domain.solution.posterior, anchored=False))
    ]


def _implied(slices: Sequence[_Slice], scale: Scale) -> Confusion:
    labels, counts = Stack.of([each.table for each in slices])
    return confusion(labels, padded([each.posterior for each in slices]) * counts[..., None], scale)


class _AsStated(NamedTuple):
    """Some methods' rates are not quite those that their posterior implies.

    So of the outputs that it takes for wrong, and for right, these shares are wrong.
    """

    of_wrong: Floats  # domains × classifiers
    of_right: Floats
    given: Bools  # domains × classes

    @classmethod
    def of(cls, implied: Confusion, domains: Sequence[Implied]) -> "_AsStated":
        errors = np.array([_spread(d.solution.error, d.solution, d.table) for d in domains])
        stated = np.where(np.isnan(errors), implied.wrong, errors * implied.outputs)
        of_wrong = np.minimum(stated / np.maximum(implied.wrong, _TINY), 1)
        right = np.maximum(implied.outputs - implied.wrong, _TINY)
        return cls(
            of_wrong, (stated - implied.wrong).clip(0) / right, implied.given.sum(axis=1) > 0
        )

    def applied(self, table: Confusion, slices: Sequence[_Slice], by_class: bool) -> Mistakes:
        of_wrong, of_right, given = (each[[part.domain for part in slices]] for each in self)
        wrong = of_wrong * table.wrong + of_right * (table.outputs - table.wrong)
        if not by_class:
            return Mistakes(table.outputs, wrong)
        # A class that nobody gave has only what a prior lent it.
        return replace(table, wrong=wrong, support=table.support * given[:, None])


def _spread(figures: Floats, solution: Solution, table: Table) -> Floats:
    """Over all the table's classifiers, with NaN for those that the solution leaves out."""
    if solution.classifiers == table.classifiers:
        return figures
    return np.append(figures, np.nan)[places(solution.classifiers, table.classifiers)]


def of_segments(
    tables: Sequence[Table],
    posteriors: Sequence[Floats],
    measured: Sequence[Measured],
    domain: Solution,
) -> list[Solution]:
    """Each is of those of the domain's classifiers that answered in the segment."""
    columns = places(tables[0].classifiers, domain.classifiers)
    mistakes = [each.expected for each in measured if isinstance(each.expected, Mistakes)]
    answered = np.array([each.outputs for each in mistakes])[:, columns].round()
    wrong = np.array([each.wrong for each in mistakes])[:, columns]
    errors = (wrong / np.maximum(answered, 1)).clip(0, 1)
    # A few examples with no mistake among them do not show that none is made.
    noise = binomial_stderr(np.maximum(errors, domain.error).clip(0, 0.5), answered)
    stderrs = np.hypot(noise, domain.stderr).clip(0, 0.5)
    each = zip(tables, posteriors, measured, errors, stderrs, answered > 0, strict=True)
    return [
        Solution(
            classifiers=tuple(compress(domain.classifiers, heard.tolist())),
            error=error[heard],
            stderr=stderr[heard],
            posterior=posterior,
            examples_used=table.examples,
            basis=domain.basis,
            measured=own,
        )
        for table, posterior, own, error, stderr, heard in each
    ]
