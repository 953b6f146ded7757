"""The Gibbs sampler of `ee`, `cee` and `hcee`, in a time that is linear in the domains.

A chain starts where the last one stopped, or near the peak that the vote leads to.

A sweep draws how many of each pattern's examples belong to each class, then which rates are
shared, then the rates and the prevalences. Its cost follows the patterns, not the examples.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeAlias

import numpy as np

from streamacc._methods.bayes.flips import PRIOR_RIGHT, PRIOR_WRONG, Flips, mean_rate, rate_variance
from streamacc._methods.contract import Options, Outcome, Problem, Refusal, Solution
from streamacc._summaries.cells import Bools, Floats, Ints, without_bins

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

# A cluster goes by the domain and classifier of its first member, whatever becomes of that one.
_ClusterName: TypeAlias = tuple[str, str]

_SAME_PEAK = 0.05  # in every rate

_SEGMENTS = 4
_SWEEPS_PER_REGROUPING = 5  # regrouping goes one member at a time, and so costs several sweeps
_LARGEST_R_HAT = 1.1
_NEGLIGIBLE_SPREAD = 2e-4  # a chain that wanders less than this has settled, for any purpose


@dataclass(frozen=True)
class _LastDraw:
    """One domain's share of a chain's last state, by name, so that others may join or leave."""

    error: dict[str, float]
    clusters: dict[str, _ClusterName]
    prevalence: tuple[float, ...]
    sweeps: int  # since the chain began


class Sharing:
    """A prior on which rates are equal, and its present draw. Under this one, no two are."""

    clusters: Ints  # each rate's cluster, as the method understands the word
    ties: Ints  # a number for each rate: those with the same number are one and the same

    def __init__(self, flips: Flips, clusters: Ints) -> None:
        self.clusters = self.ties = np.arange(len(clusters))

    def regroup(self, wrong: Floats, right: Floats, rng: np.random.Generator) -> None:
        """Draw the clusters again given the labels, with the rates integrated out."""


def _climb(flips: Flips, posterior: Floats, steps: int) -> tuple[Floats, Floats]:
    """The rates and prevalences after some steps of EM."""
    for _ in range(steps):
        examples = posterior * flips.counts
        error = mean_rate(flips.wrong(examples), flips.answered)
        prevalence = flips.class_totals(examples)
        posterior = flips.posterior(error, prevalence)
    return error, prevalence


def _resumed(
    flips: Flips, draws: dict[int, _LastDraw], error: Floats, prevalence: Floats
) -> tuple[Floats, Floats]:
    """These rates and prevalences, with the last draws written over them."""
    error, prevalence = error.copy(), prevalence.copy()
    for domain, draw in draws.items():
        for rate, name in enumerate(flips.classifiers[domain], flips.rates_of[domain].start):
            error[rate] = draw.error.get(name, error[rate])
        if np.array_equal(np.array(draw.prevalence) > 0, flips.possible[:, domain]):
            prevalence[:, domain] = draw.prevalence
    return error, prevalence


def _clusters(flips: Flips, draws: dict[int, _LastDraw]) -> Ints:
    """For each rate, numbered from 0; a newcomer is alone in its own."""
    numbers: dict[object, int] = {}
    clusters = []
    for domain, names in enumerate(flips.classifiers):
        known = draws[domain].clusters if domain in draws else {}
        keys = [known.get(name, (domain, name)) for name in names]
        clusters += [numbers.setdefault(key, len(numbers)) for key in keys]
    return np.array(clusters)


@dataclass(frozen=True, eq=False)
class _Summary:
    """Posterior means and spreads over a stretch of sweeps."""

    error: Floats
    stderr: Floats
    posterior: Floats
    settled: Bools  # for each rate


class Chain:
    """It goes on from each domain's last draw, unless that would climb to another peak.

    A Gibbs chain never crosses a deep valley, so after a large change in the stream it could
    stay for ever on a peak that only yesterday's counts favoured.
    """

    def __init__(
        self, problems: Sequence[Problem], prior: type[Sharing], seed: int, steps: int
    ) -> None:
        self._flips = flips = Flips([problem.hard for problem in problems], problems[0].classes)
        cold = _climb(flips, flips.vote(), steps)
        states = enumerate(problem.previous and problem.previous.state for problem in problems)
        draws = {domain: state for domain, state in states if isinstance(state, _LastDraw)}
        if draws:
            peak, _ = _climb(flips, flips.posterior(*_resumed(flips, draws, *cold)), steps)
            astray = set(flips.domain_of_rate[np.abs(peak - cold[0]) > _SAME_PEAK].tolist())
            draws = {domain: draw for domain, draw in draws.items() if domain not in astray}
        self._problems, self.warm = problems, draws.keys()
        self._error, self._prevalence = _resumed(flips, draws, *cold)
        self._sharing = prior(flips, _clusters(flips, draws))
        self.sweeps, self._earlier = 0, max((draw.sweeps for draw in draws.values()), default=0)
        # A continued chain must not replay the random numbers that brought it here.
        self._rng = np.random.default_rng([seed, self._earlier])

    def run(self, sweeps: int) -> _Summary:
        """Take so many sweeps, down to a multiple of _SEGMENTS, and summarise them.

        The error is the share of the outputs that were wrong, averaged over the labels. Its
        variance is that of the labels, plus that of a share of so many outputs.

        A rate has settled if split R̂ is small: the segments' means differ little beside the
        variance within one. That is the median segment's, or a chain that was still on its way
        in the first segment would excuse itself.
        """
        flips, sweeps = self._flips, sweeps - sweeps % _SEGMENTS
        shares = np.empty((sweeps, len(self._error)))
        posterior = np.zeros((flips.classes, len(flips.counts)))
        for sweep in range(sweeps):
            chances, wrong = self._sweep()
            posterior += chances
            shares[sweep] = wrong / flips.answered
        posterior /= posterior.sum(axis=0)
        wrong = flips.wrong(posterior * flips.counts)
        binomial = rate_variance(wrong, flips.answered)
        segments = shares.reshape(_SEGMENTS, sweeps // _SEGMENTS, -1)
        within = np.median(segments.var(axis=1), axis=0) + binomial
        between = segments.mean(axis=1).var(axis=0, ddof=1)
        return _Summary(
            error=wrong / flips.answered,
            stderr=np.sqrt(shares.var(axis=0) + binomial),
            posterior=posterior,
            settled=between <= (_LARGEST_R_HAT**2 - 1) * within + _NEGLIGIBLE_SPREAD**2,
        )

    def solutions(self, summary: _Summary) -> Iterator[Solution]:
        flips, shared = self._flips, self._sharing.clusters
        named = list(zip(self._problems, flips.classifiers, strict=True))
        members = [(problem.domain, name) for problem, names in named for name in names]
        _, first, cluster = np.unique(shared, return_index=True, return_inverse=True)
        clusters = [members[rate] for rate in first[cluster]]
        for domain, (problem, names) in enumerate(named):
            rates = flips.rates_of[domain]
            hard_rows = problem.hard.rows_of(without_bins(problem.table.cells))
            yield Solution(
                classifiers=names,
                error=summary.error[rates],
                stderr=summary.stderr[rates],
                posterior=summary.posterior[:, flips.patterns_of[domain]].T[hard_rows],
                examples_used=problem.table.examples,
                warm=domain in self.warm,
                iterations=self.sweeps,
                converged=bool(summary.settled[rates].all()),
                state=_LastDraw(
                    error=dict(zip(names, self._error[rates].tolist(), strict=True)),
                    clusters=dict(zip(names, clusters[rates], strict=True)),
                    prevalence=tuple(self._prevalence[:, domain].tolist()),
                    sweeps=self._earlier + self.sweeps,
                ),
            )

    def _sweep(self) -> tuple[Floats, Floats]:
        """P(class | pattern), and each rate's wrong outputs under labels drawn from it."""
        flips, rng = self._flips, self._rng
        chances = flips.posterior(self._error, self._prevalence)
        examples = rng.multinomial(flips.counts, chances.T).T
        wrong = flips.wrong(examples)
        right = flips.answered - wrong
        if self.sweeps % _SWEEPS_PER_REGROUPING == 0:
            self._sharing.regroup(wrong, right, rng)
        ties = self._sharing.ties
        shape = PRIOR_WRONG + np.bincount(ties, wrong), PRIOR_RIGHT + np.bincount(ties, right)
        self._error = rng.beta(*shape)[ties]
        self._prevalence = rng.standard_gamma(flips.class_totals(examples))  # Dirichlet, unscaled
        self.sweeps += 1
        return chances, wrong


def choose(log_weights: Floats, rng: np.random.Generator) -> int:
    """An index drawn in proportion to the weights, by the Gumbel trick."""
    return int((log_weights + rng.gumbel(size=len(log_weights))).argmax())


def sample(problems: Sequence[Problem], prior: type[Sharing], options: Options) -> list[Outcome]:
    """One outcome for each problem, in their order."""
    outcomes: dict[Problem, Solution] = {}
    for part in _parts([problem for problem in problems if _cells(problem) <= MOST_CELLS]):
        outcomes.update(zip(part, _sample_together(part, prior, options.seed), strict=True))
    return [outcomes.get(problem) or _too_large(problem) for problem in problems]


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


def _sample_together(
    part: Sequence[Problem], prior: type[Sharing], seed: int
) -> Iterator[Solution]:
    affordable = _CELLS_PER_SOLVE // sum(map(_cells, part))
    budget = min(max(affordable, 2 * _FEWEST_SWEEPS), _MOST_SWEEPS)
    stretch = min(_FIRST_STRETCH, budget // 2)
    chain = Chain(part, prior, seed, steps=stretch // 8)
    chain.run(stretch // (8 if len(chain.warm) == len(part) else 2))  # burn-in
    # A stretch that has not settled counts as burn-in for one twice as long.
    while (
        not (summary := chain.run(stretch)).settled.all() and chain.sweeps + 2 * stretch <= budget
    ):
        stretch *= 2
    return chain.solutions(summary)
