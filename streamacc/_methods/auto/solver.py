"""The steps of a solve: read the cells, find the groups, fit, temper, and hand on to the next.

Domains go through each step together. They part only by the shape of their tables, and then by the
structure that was found.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamacc._methods.auto.arrays import Windows, padded_length, shares, votes
from streamacc._methods.auto.fitting import fit
from streamacc._methods.auto.groups import Grouping
from streamacc._methods.auto.likelihoods import Likelihoods, applied, corrected, patterns_at_once
from streamacc._methods.auto.model import Structure
from streamacc._methods.auto.residuals import Leftover, dependence_notices, fit_notices
from streamacc._methods.auto.symbols import Alphabet, Correlations, classes_given
from streamacc._methods.auto.variance import MOST_PARAMETERS, fit_variance
from streamacc._methods.auto.warm import WarmStart, anchored
from streamacc._methods.batches import by_shape
from streamacc._methods.contract import Options, Outcome, Problem, Refusal, Solution
from streamacc._methods.posterior import binomial_stderr
from streamacc._summaries.cells import Floats
from streamacc._summaries.table import Table, thinned

_VOTE_SHARE = 2 / 3  # of the posterior, where a fit would take the rules' topics for classes
_MOST_PAIRS = 1_000_000  # of classifiers and of parameters, in all the domains solved at once


class _Domain(NamedTuple):
    problem: Problem
    classes: tuple[int, ...]  # those that were given
    sample: Table  # hard, and small enough to fit
    last: WarmStart

    @classmethod
    def of(cls, problem: Problem) -> "_Domain":
        classes = classes_given(problem.hard)
        at_once = patterns_at_once(len(problem.table.classifiers), len(classes))
        return cls(problem, classes, thinned(problem.hard, at_once), WarmStart.of(problem))

    def shape(self) -> Hashable:
        table, hard = self.problem.table, self.problem.hard
        return self.classes, padded_length(len(self.sample)), hard is table, self.sample is table


def solve(problems: Sequence[Problem], options: Options) -> list[Outcome]:
    return by_shape([_Domain.of(problem) for problem in problems], _Domain.shape, _solve_alike)


def _solve_alike(domains: list[_Domain]) -> Iterator[Outcome]:
    classes, classifiers = len(domains[0].classes), len(domains[0].sample.classifiers)
    if classes < 2:
        reason = "every output is of one class, so none checks another"
        yield from (Refusal("unidentifiable", reason) for _ in domains)
        return
    parameters = min(classifiers * (classes + 1) * classes, MOST_PARAMETERS)
    at_once = max(_MOST_PAIRS // max(classifiers, parameters) ** 2, 1)
    for first in range(0, len(domains), at_once):
        yield from _Batch(domains[first : first + at_once]).outcomes()


class _Batch:
    """Domains of one shape, with the structure that the counts show in each."""

    def __init__(self, domains: list[_Domain]) -> None:
        problems, (classes, *_), samples, lasts = zip(*domains, strict=True)
        self._domains, self._windows = domains, (windows := Windows.of(samples))
        was_telling = np.array([last.telling for last in lasts])
        self._alphabet = alphabet = Alphabet.of(windows, classes, was_telling)
        pairs = Correlations.of(alphabet.verdicts(windows.cells), windows.counts)
        before = np.array([last.structure.sources for last in lasts])
        self._grouping = Grouping(problems, pairs, alphabet, before[:, :, None] == before[:, None])
        found = alphabet.pooled.tolist(), self._grouping.together.argmax(axis=2).tolist()
        self._structures = [
            Structure(classes, pooled, tuple(sources))
            for pooled, sources in zip(*found, strict=True)
        ]
        self._warm, self._anchors = anchored(lasts, self._structures, pairs)

    def outcomes(self) -> list[Outcome]:
        rows, refusals = range(len(self._domains)), self._grouping.refusals
        sound = [row for row in rows if row not in refusals]
        solutions = iter(by_shape(sound, self._structures.__getitem__, self._solutions))
        return [refusals.get(row) or next(solutions) for row in rows]

    def _solutions(self, chosen: list[int]) -> Iterator[Solution]:
        """Of domains that have one structure."""
        rows, structure = np.array(chosen), self._structures[chosen[0]]
        problems, _, samples, lasts = zip(*(self._domains[row] for row in chosen), strict=True)
        windows, alphabet = self._windows.only(rows), self._alphabet.only(rows)
        tree, warm = alphabet.tree(windows.cells, structure), self._warm[rows].tolist()
        starts = [last.model if suits else None for last, suits in zip(lasts, warm, strict=True)]
        model, prior, sweeps, settled = fit(tree, windows.counts, alphabet, starts)

        beliefs = tree.believe(model)
        logs, splits = corrected(windows, tree.groups, beliefs, model.classes)
        patterns = Likelihoods(windows, logs, model.classes, alphabet)
        sources = np.array(structure.sources)
        residuals = Leftover.of(tree.symbols, windows.counts, patterns.untempered, sources)
        temperature, higher = residuals.temperatures()
        posterior = patterns.posterior(temperature)
        error = patterns.error(posterior)
        variance = fit_variance(tree, beliefs, windows.counts, prior)
        moved = np.zeros_like(error)
        if (higher > 1).any():
            variance += (patterns.error(patterns.posterior(higher)) - error) ** 2
            moved = error - patterns.error(patterns.untempered)

        if samples[0] is not problems[0].table:
            tables = [problem.table for problem in problems]
            patterns = applied(tables, model, alphabet, structure, splits)
            posterior = patterns.posterior(temperature)
            error = patterns.error(posterior)
        if structure.pooled:
            vote = shares(votes(patterns.labels, len(structure.classes)))
            posterior = posterior + _VOTE_SHARE * alphabet.thin[:, None, None] * (vote - posterior)
            error = patterns.error(posterior)
        error, heard = error.clip(0, 1), patterns.answered > 0
        stderr = np.sqrt(variance).clip(binomial_stderr(error, patterns.answered), 0.5)

        names = [problem.table.classifiers for problem in problems]
        suspects, declared = self._grouping.suspects[rows], self._grouping.declared[rows]
        dependent = dependence_notices(residuals, names, suspects, declared, structure.pooled)
        poor_fit, models = fit_notices(residuals, temperature, moved), model.flat()
        for at, (row, problem) in enumerate(zip(chosen, problems, strict=True)):
            # Copies, since a view would keep the whole batch's array alive.
            state = alphabet.telling[at].copy(), models[at].copy(), self._anchors[row].copy()
            yield Solution(
                classifiers=tuple(compress(names[at], (own := heard[at]).tolist())),
                error=error[at][own],
                stderr=stderr[at][own],
                posterior=_of_all_classes(posterior[at], structure, problem),
                examples_used=problem.table.examples,
                models_classes=True,
                warnings=dependent[at] + poor_fit[at],
                warm=warm[at],
                iterations=int(sweeps[at]),
                converged=bool(settled[at]),
                state=WarmStart(names[at], structure, *state),
            )


def _of_all_classes(known: Floats, structure: Structure, problem: Problem) -> Floats:
    """A posterior as the table's patterns × the domain's classes."""
    posterior = np.zeros((len(problem.table), problem.classes))
    posterior[:, structure.classes] = known[:, : len(posterior)].T
    return posterior
