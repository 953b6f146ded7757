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
from streamacc._methods.auto.groups import Groups, find_groups
from streamacc._methods.auto.likelihoods import Likelihoods, applied, corrected, patterns_at_once
from streamacc._methods.auto.model import Structure
from streamacc._methods.auto.residuals import Leftover, dependence_notices, fit_notices
from streamacc._methods.auto.symbols import Alphabet, Correlations, classes_given
from streamacc._methods.auto.variance import MOST_PARAMETERS, fit_variance
from streamacc._methods.auto.warm import WarmStart, anchored
from streamacc._methods.batches import by_shape
from streamacc._methods.contract import FoundStructure, Options, Outcome, Problem, Refusal, Solution
from streamacc._methods.posterior import binomial_stderr
from streamacc._summaries.cells import Floats
from streamacc._summaries.table import Table, thinned

_VOTE_SHARE = 2 / 3  # of the posterior, where a fit would take the rules' topics for classes
_MOST_PAIRS = 400_000  # of classifiers and of parameters, in all the domains solved at once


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
        size = len(table.classifiers), padded_length(len(self.sample)), self.problem.classes
        return self.classes, size, hard is table, self.sample is table


def solve(problems: Sequence[Problem], options: Options) -> list[Outcome]:
    return by_shape([_Domain.of(problem) for problem in problems], _Domain.shape, _of_one_shape)


def _of_one_shape(domains: list[_Domain]) -> Iterator[Outcome]:
    classes, classifiers = len(domains[0].classes), len(domains[0].sample.classifiers)
    if classes < 2:
        reason = "every output is of one class, so none checks another"
        yield from (Refusal("unidentifiable", reason) for _ in domains)
        return
    parameters = min(classifiers * (classes + 1) * classes, MOST_PARAMETERS)
    at_once = max(_MOST_PAIRS // max(classifiers, parameters) ** 2, 1)
    for first in range(0, len(domains), at_once):
        yield from _outcomes(domains[first : first + at_once])


def _outcomes(domains: list[_Domain]) -> list[Outcome]:
    problems, (classes, *_), samples, lasts = zip(*domains, strict=True)
    windows = Windows.of(samples)
    alphabet = Alphabet.of(windows, classes, np.array([last.telling for last in lasts]))
    pairs = Correlations.of(alphabet.verdicts(windows.cells), windows.counts)
    found = find_groups(problems, pairs, alphabet, [last.groups for last in lasts])
    sound = {row: groups for row, groups in enumerate(found) if isinstance(groups, Groups)}
    pooled = alphabet.pooled.tolist()

    def of_one_structure(rows: list[int]) -> Iterator[Solution]:
        chosen, groups = np.array(rows), [sound[row] for row in rows]
        own = windows.only(chosen), alphabet.only(chosen), pairs.only(chosen)
        return _solutions([domains[row] for row in rows], groups, *own)

    solved = iter(by_shape([*sound], lambda r: (pooled[r], sound[r].sources), of_one_structure))
    return [each if isinstance(each, Refusal) else next(solved) for each in found]


def _solutions(
    domains: list[_Domain],
    groups: list[Groups],
    windows: Windows,
    alphabet: Alphabet,
    pairs: Correlations,
) -> Iterator[Solution]:
    problems, _, samples, lasts = zip(*domains, strict=True)
    structure = Structure(alphabet.classes, bool(alphabet.pooled[0]), groups[0].sources)
    warm, anchors = anchored(lasts, structure, pairs)
    tree = alphabet.tree(windows.cells, structure)
    starts = {row: lasts[row].model for row in warm.nonzero()[0].tolist()}
    model, prior, sweeps, settled = fit(tree, windows.counts, alphabet, starts)

    beliefs = tree.believe(model)
    logs, splits = corrected(windows, tree.groups, beliefs)
    patterns = Likelihoods(windows, logs, model.classes, alphabet)
    sources = np.array(structure.sources)
    residuals = Leftover.of(tree.symbols, windows.counts, patterns.untempered, sources)
    temperature, higher = residuals.temperatures()
    posterior = patterns.posterior(temperature)
    error = patterns.error(posterior)
    variance, moved = fit_variance(tree, beliefs, windows.counts, prior), np.zeros(error.shape)
    if (higher > 1).any():
        variance += (patterns.error(patterns.posterior(higher)) - error) ** 2
        moved = error - patterns.error(patterns.untempered)

    tables = [problem.table for problem in problems]
    if samples[0] is not tables[0]:
        patterns = applied(tables, model, alphabet, structure, splits)
        posterior = patterns.posterior(temperature)
        error = patterns.error(posterior)
    if (thin := alphabet.thin[:, None, None]).any():
        vote = shares(votes(patterns.labels, len(structure.classes)))
        posterior = posterior + thin * _VOTE_SHARE * (vote - posterior)
        error = patterns.error(posterior)
    error, heard = error.clip(0, 1), patterns.answered > 0
    stderr = np.sqrt(variance).clip(binomial_stderr(error, patterns.answered), 0.5)
    posterior = _of_all_classes(posterior, structure.classes, problems[0].classes)

    names = [table.classifiers for table in tables]
    dependent = dependence_notices(residuals, names, groups, structure.pooled)
    poor_fit, models = fit_notices(residuals, temperature, moved), model.flat()
    members, telling = structure.groups, alphabet.telling.tolist()
    for row, table in enumerate(tables):
        # Copies, since a view would keep the whole batch's array alive.
        state = alphabet.telling[row].copy(), models[row].copy(), anchors[row].copy()
        yield Solution(
            classifiers=tuple(compress(names[row], (own := heard[row]).tolist())),
            error=error[row][own],
            stderr=stderr[row][own],
            posterior=posterior[row, : len(table)].copy(),
            examples_used=table.examples,
            models_classes=True,
            warnings=dependent[row] + poor_fit[row],
            warm=row in starts,
            iterations=sweeps.item(row),
            converged=settled.item(row),
            structure=FoundStructure(
                tuple(tuple(names[row][at] for at in group) for group in members),
                tuple(compress(names[row], telling[row])),
            ),
            state=WarmStart(names[row], structure, groups[row], *state),
        )


def _of_all_classes(posterior: Floats, given: tuple[int, ...], classes: int) -> Floats:
    """From the model's classes × patterns, to patterns × the domain's classes."""
    if len(given) == classes:
        return posterior.mT
    of_all = np.zeros((len(posterior), posterior.shape[2], classes))
    of_all[:, :, given] = posterior.mT
    return of_all
