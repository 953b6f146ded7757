"""Whether drift serves one or two classifiers and new versions, and leaves healthy twins alone.

    python -m benchmarks.drift_few [--runs N]

Streams are as in benchmarks.drift. The steady ones of real data are drawn at random from it.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import expit, logit, ndtri

from benchmarks.datasets import Labelled, load, score_cells
from benchmarks.drift import WARNINGS, Stream, after_change, alarms, nell, worsened
from streamacc._summaries.cells import cell_of

EXAMPLES = 2000  # in a window
PREVALENCES = 0.1, 0.3, 0.5


def scorers(errors: dict[str, float], prevalence: float = 0.3, seed: int = 2) -> Labelled:
    """Independent, calibrated models that would err at these rates if the classes were even."""
    rng, names = np.random.default_rng(seed), tuple(sorted(errors))
    truth = (rng.random(100_000) < prevalence).astype(np.int64)
    gap = -2 * ndtri([errors[name] for name in names])
    signal = rng.normal(size=(len(truth), len(names))) + (truth[:, None] - 0.5) * gap
    scores = expit(gap * signal + logit(prevalence)).clip(1e-6, 1 - 1e-6)
    return Labelled("scorers", names, score_cells(scores, 0.5), truth)


def only(data: Labelled, columns: list[int]) -> Labelled:
    names = tuple(data.classifiers[j] for j in columns)
    return replace(data, classifiers=names, cells=data.cells[:, columns])


def stuck(data: Labelled, label: int = 0) -> Labelled:
    return replace(data, cells=np.full_like(data.cells, cell_of(label)))


def released(data: Labelled, column: int) -> Labelled:
    names = list(data.classifiers)
    names[column] += "@2"
    return replace(data, classifiers=tuple(names))


def simulated(prevalence: float) -> Iterator[tuple[str, Labelled, Labelled, Labelled]]:
    """Each scenario's name, and its outputs before, after, and in the healthy twin."""

    def models(seed: int = 1, **errors: float) -> Labelled:
        return scorers(errors, prevalence, seed)

    lone, pair, others = models(2, a=0.08), models(2, a=0.08, b=0.1), {"b": 0.1, "c": 0.15}
    yield "a lone model sticks", lone, stuck(lone), models(a=0.08)
    yield "two models part", pair.hard(), worsened(pair, [1]), models(a=0.08, b=0.1).hard()
    bad, good = (released(models(a=error), 0) for error in (0.25, 0.08))
    yield "a lone model's bad release", lone, bad, good
    bad, good = (released(models(a=error, b=0.1), 0).hard() for error in (0.25, 0.08))
    yield "a bad release in a pair", pair.hard(), bad, good
    bad, good = (released(models(a=error, **others), 0).hard() for error in (0.25, 0.08))
    yield "a bad release among three", models(2, a=0.08, **others).hard(), bad, good


def real() -> Iterator[tuple[str, Labelled, Labelled, Labelled]]:
    for index, domain in enumerate(load("nell")):
        j = index % 4
        lone, pair = only(domain, [j]), only(domain, sorted([j, (j + 1) % 4])).hard()
        yield "NELL: a lone model sticks", lone, stuck(lone), lone
        yield "NELL: two models part", pair, worsened(pair, [0]), pair
    for index, domain in enumerate(nell()):
        bad = released(worsened(domain, [index % 4], by=0.17), index % 4)
        yield "NELL: a bad release among four", domain, bad, released(domain, index % 4)


def steady_windows(population: Labelled, examples: int, windows: int, seed: int) -> list[bool]:
    """Whether each window of 30 looks had an alarm, from when there is first a baseline."""
    stream = Stream(examples, seed, population.classes, panes=30)
    stream.run(population, 1.5)
    return [bool(alarms(stream.run(population, 1))) for _ in range(windows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=3, help="repeats of each case")
    runs = parser.parse_args().runs
    found: dict[str, list[tuple[bool, bool, bool]]] = {}
    cases = [*(case for p in PREVALENCES for case in [*simulated(p)] * 5), *real()]
    for seed, ((name, before, after, twin), _) in enumerate(product(cases, range(runs))):
        raised = after_change(before, after, EXAMPLES, seed)
        blamed = {name for name in raised - WARNINGS if not name.endswith("@2")}
        healthy = after_change(before, twin, EXAMPLES, seed)
        found.setdefault(name, []).append((bool(raised), bool(blamed), bool(healthy)))
    print("| Scenario | Runs | Alarmed | A healthy one named | Its healthy twin alarmed |")
    print("|---|---|---|---|---|")
    for name, outcomes in found.items():
        shares = " | ".join(f"{share:.1%}" for share in np.mean(outcomes, axis=0))
        print(f"| {name} | {len(outcomes)} | {shares} |", flush=True)

    steady = {
        "simulated": [scorers({"a": 0.08, "b": 0.1}, p) for p in (0.005, *PREVALENCES)],
        "real": [*load("nell")[::3], *load("api_imdb"), *load("emocontext"), *load("ws_yelp")],
    }
    for name, populations in steady.items():
        streams = enumerate(product(populations, ([0], [0, 1]), (210, 2100)))
        alarmed = [
            window
            for seed, (population, columns, examples) in streams
            for window in steady_windows(only(population, columns), examples, 10 * runs, seed)
        ]
        print(f"Steady windows alarmed, {name}: {sum(alarmed)} of {len(alarmed):,}", flush=True)


if __name__ == "__main__":
    main()
