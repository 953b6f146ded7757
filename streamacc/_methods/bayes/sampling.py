"""From problems to solutions by Gibbs sampling, in a time that is linear in the domains."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import TypeAlias

import numpy as np

from streamacc._methods.bayes.chain import SEGMENTS, Chain, LastDraw, Sharing, Summary, find_start
from streamacc._methods.bayes.flips import Flips
from streamacc._methods.contract import Options, Outcome, Problem, Refusal, Solution
from streamacc._summaries.cells import Ints, without_bins

Prior: TypeAlias = Callable[[Flips, Ints], Sharing]  # from the clusters to start with

MOST_DOMAINS_TOGETHER = 100
MOST_CELLS = 30_000_000  # of a domain's table, as `_cells` counts them

# Effort is counted in cells visited and not in seconds, so that a seed fixes the result.
_CELLS_PER_CLASS = 10  # drawing a pattern's examples of one class costs as much as ten outputs
_CELLS_PER_RATE = 1000
_CELLS_TOGETHER = 2_000_000
_CELLS_PER_SOLVE = 1_000_000_000
_FEWEST_SWEEPS = 32
_MOST_SWEEPS = 6400
_FIRST_STRETCH = 400


def sample(problems: Sequence[Problem], prior: Prior, options: Options) -> list[Outcome]:
    """One outcome for each problem, in their order."""
    outcomes: dict[Problem, Outcome] = {
        p: _too_large(p) for p in problems if _cells(p) > MOST_CELLS
    }
    for part in _parts([problem for problem in problems if problem not in outcomes]):
        outcomes.update(zip(part, _sample_together(part, prior, options.seed), strict=True))
    return [outcomes[problem] for problem in problems]


def _cells(problem: Problem) -> int:
    """What one sweep over a domain costs."""
    width = len(problem.hard.classifiers)
    per_pattern = width + _CELLS_PER_CLASS * problem.classes
    return len(problem.hard) * per_pattern + _CELLS_PER_RATE * width


def _too_large(problem: Problem) -> Refusal:
    return Refusal(
        "unsupported",
        f"{len(problem.hard):,} distinct patterns of {len(problem.hard.classifiers)} classifiers "
        f"and {problem.classes} classes are too many to sample; use auto, or a shorter window",
    )


def _parts(problems: Sequence[Problem]) -> Iterator[list[Problem]]:
    """Even parts of bounded size, each of one number of classes, with like domains together.

    Every member weighs every cluster of its part, so one part for all would cost their square.
    """
    ordered = sorted(problems, key=lambda p: (p.classes, p.hard.classifiers, p.domain))
    least = _CELLS_TOGETHER // MOST_DOMAINS_TOGETHER
    for _, run in groupby(ordered, lambda problem: problem.classes):
        alike = list(run)
        sizes = np.clip([_cells(problem) for problem in alike], least, _CELLS_TOGETHER)
        parts = math.ceil(sizes.sum() / _CELLS_TOGETHER)
        part_of = (sizes.cumsum() - sizes) * parts // sizes.sum()
        for part in np.unique(part_of):
            yield [alike[index] for index in np.flatnonzero(part_of == part)]


def _sample_together(problems: Sequence[Problem], prior: Prior, seed: int) -> Iterator[Solution]:
    flips = Flips([problem.hard for problem in problems], problems[0].classes)
    affordable = _CELLS_PER_SOLVE // sum(_cells(problem) for problem in problems)
    budget = min(max(affordable, 2 * _FEWEST_SWEEPS), _MOST_SWEEPS)
    stretch = min(_FIRST_STRETCH, budget // 2)
    start = find_start(problems, flips, steps=stretch // 8)
    chain = Chain(flips, start, prior(flips, start.clusters), seed)
    chain.run(_whole_segments(stretch // (8 if all(start.warm) else 2)))  # burn-in
    summary = _run_until_settled(chain, stretch, budget)
    draws = _last_draws(problems, flips, chain, start.sweeps + chain.sweeps)
    for domain, (problem, draw) in enumerate(zip(problems, draws, strict=True)):
        rates = flips.rates_of[domain]
        hard_rows = problem.hard.rows_of(without_bins(problem.table.cells))
        yield Solution(
            classifiers=flips.classifiers[domain],
            error=summary.error[rates],
            stderr=summary.stderr[rates],
            posterior=summary.posterior[:, flips.patterns_of[domain]].T[hard_rows],
            examples_used=problem.table.examples,
            warm=start.warm[domain],
            iterations=chain.sweeps,
            converged=bool(summary.settled[rates].all()),
            state=draw,
        )


def _run_until_settled(chain: Chain, stretch: int, budget: int) -> Summary:
    """A stretch that has not settled counts as burn-in for one twice as long."""
    while True:
        summary = chain.run(_whole_segments(stretch))
        stretch *= 2
        if summary.settled.all() or chain.sweeps + stretch > budget:
            return summary


def _whole_segments(sweeps: int) -> int:
    return sweeps - sweeps % SEGMENTS


def _last_draws(
    problems: Sequence[Problem], flips: Flips, chain: Chain, sweeps: int
) -> Iterator[LastDraw]:
    members = [
        (problem.domain, name)
        for problem, names in zip(problems, flips.classifiers, strict=True)
        for name in names
    ]
    _, first, cluster = np.unique(chain.sharing.clusters, return_index=True, return_inverse=True)
    clusters = [members[rate] for rate in first[cluster]]
    for domain, (names, rates) in enumerate(zip(flips.classifiers, flips.rates_of, strict=True)):
        yield LastDraw(
            error=dict(zip(names, chain.error[rates].tolist(), strict=True)),
            clusters=dict(zip(names, clusters[rates], strict=True)),
            prevalence=tuple(chain.prevalence[:, domain].tolist()),
            sweeps=sweeps,
        )
