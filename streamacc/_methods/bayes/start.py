"""Where a chain starts: where the last one stopped, or near the peak that the vote leads to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from streamacc._methods.bayes.flips import Flips, mean_rate
from streamacc._methods.contract import Problem
from streamacc._summaries.cells import Floats, Ints

# A cluster goes by the domain and classifier of its first member, whatever becomes of that one.
ClusterName: TypeAlias = tuple[str, str]

_SAME_PEAK = 0.05  # in every rate


@dataclass(frozen=True)
class LastDraw:
    """One domain's share of a chain's last state, by name, so that others may join or leave."""

    error: dict[str, float]
    clusters: dict[str, ClusterName]
    prevalence: tuple[float, ...]
    sweeps: int  # since the chain began


@dataclass(frozen=True, eq=False)
class ChainStart:
    error: Floats
    prevalence: Floats
    clusters: Ints  # for each rate, numbered from 0; a newcomer is alone in its own
    warm: list[bool]  # for each domain
    sweeps: int


def find_start(problems: Sequence[Problem], flips: Flips, steps: int) -> ChainStart:
    """Continue each domain's chain, unless it would climb to another peak than a new one.

    A Gibbs chain never crosses a deep valley, so after a large change in the stream it could
    stay for ever on a peak that only yesterday's counts favoured.
    """
    error, prevalence = _climb(flips, flips.vote(), steps)
    draws = {
        domain: draw for domain, problem in enumerate(problems) if (draw := _last_draw(problem))
    }
    if draws:
        peak, _ = _climb(flips, flips.posterior(*_resumed(flips, draws, error, prevalence)), steps)
        astray = set(flips.domain_of_rate[np.abs(peak - error) > _SAME_PEAK].tolist())
        draws = {domain: draw for domain, draw in draws.items() if domain not in astray}
    return ChainStart(
        *_resumed(flips, draws, error, prevalence),
        clusters=_clusters(flips, draws),
        warm=[domain in draws for domain in range(len(problems))],
        sweeps=max((draw.sweeps for draw in draws.values()), default=0),
    )


def _last_draw(problem: Problem) -> LastDraw | None:
    state = problem.previous.state if problem.previous else None
    return state if isinstance(state, LastDraw) else None


def _climb(flips: Flips, posterior: Floats, steps: int) -> tuple[Floats, Floats]:
    """The rates and prevalences after some steps of EM."""
    for _ in range(steps):
        examples = posterior * flips.counts
        error = mean_rate(flips.wrong(examples), flips.answered)
        prevalence = flips.class_totals(examples)
        posterior = flips.posterior(error, prevalence)
    return error, prevalence


def _resumed(
    flips: Flips, draws: dict[int, LastDraw], error: Floats, prevalence: Floats
) -> tuple[Floats, Floats]:
    """These rates and prevalences, with the last draws written over them."""
    error, prevalence = error.copy(), prevalence.copy()
    for domain, draw in draws.items():
        for rate, name in enumerate(flips.classifiers[domain], flips.rates_of[domain].start):
            error[rate] = draw.error.get(name, error[rate])
        if np.array_equal(np.array(draw.prevalence) > 0, flips.possible[:, domain]):
            prevalence[:, domain] = draw.prevalence
    return error, prevalence


def _clusters(flips: Flips, draws: dict[int, LastDraw]) -> Ints:
    numbers: dict[object, int] = {}
    clusters = []
    for domain, names in enumerate(flips.classifiers):
        known = draws[domain].clusters if domain in draws else {}
        keys = [known.get(name, (domain, name)) for name in names]
        clusters += [numbers.setdefault(key, len(numbers)) for key in keys]
    return np.array(clusters)
