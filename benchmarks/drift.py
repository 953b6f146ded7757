"""Whether drift alarms name the right classifier, and stay quiet when they should.

    python -m benchmarks.drift [--runs N] [SCENARIO ...]

A stream is drawn from a population with replacement, and judged after every pane. A change comes
after three windows, when the baseline is still short, and has one window in which to be noticed.
"""

import argparse
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import combinations, count, islice, product

import numpy as np

from benchmarks.datasets import Labelled, load
from streamacc._config.config import parse_config
from streamacc._drift.monitors import DriftMonitor
from streamacc._drift.versions import Versions
from streamacc._drift.watch import Observation
from streamacc._methods.checks import SOURCES_NEEDED
from streamacc._methods.contract import Options, Problem, Refusal, Solution
from streamacc._results import SCHEMA, ClassifierEstimate, Estimate, Window
from streamacc._summaries.cells import cells_of, labels_of
from streamacc._summaries.table import Table
from streamacc._units import HOUR
from tests.support.assessing import solved_alone

SHIFTED, OUTPUTS_SHIFTED = "agreement_shifted", "outputs_shifted"
WARNINGS = {SHIFTED, OUTPUTS_SHIFTED}
OUTCOMES = ("Any alarm", "A changed one named", "A healthy one named", "A warning")

Outcome = tuple[bool, bool, bool, bool]


def monitor_of(classes: int = 2, **settings) -> DriftMonitor:
    keys = {"classes": list(range(classes)), "drift": settings}
    return DriftMonitor(parse_config({"defaults": keys, "limits": {"classes": classes}}), "stream")


class Stream:
    """Feeds a monitor windows of an hour. To save time it solves only twice in each."""

    def __init__(
        self, examples: int, seed: int, classes: int = 2, panes: int = 10, **settings
    ) -> None:
        self.monitor = monitor_of(classes, **settings)
        self.panes: deque[tuple[float, float, Table]] = deque(maxlen=panes)
        self.now = 0.0
        self.rng = np.random.default_rng(seed)
        self.pane_examples = round(examples / panes)
        self.pane_seconds = HOUR / panes
        self.classes = classes
        self.observing_seconds: list[float] = []

    def run(self, population: Labelled, windows: float) -> list[Estimate]:
        """The record after each pane."""
        return [
            self.refresh(self._draw(population.table))
            for _ in range(round(windows * self.panes.maxlen))
        ]

    def _draw(self, population: Table) -> Table:
        counts = self.rng.multinomial(self.pane_examples, population.counts / population.examples)
        return Table(population.classifiers, population.cells[counts > 0], counts[counts > 0])

    def refresh(self, pane: Table) -> Estimate:
        self.panes.append((self.now, self.now + self.pane_seconds, pane))
        self.now += self.pane_seconds
        window = Table.sum(table for _, _, table in self.panes)
        solution = self.solve(window) if self.now % (HOUR / 2) == 0 else None
        record = self._record(window)
        started = time.process_time()
        seen = Observation(window, solution, lambda: self.panes, self.now)
        record = self.monitor.observe(record, seen)
        self.observing_seconds.append(time.process_time() - started)
        return record

    def solve(self, window: Table) -> Solution | None:
        if len(Versions.of(window).lineups[0]) < SOURCES_NEEDED:
            return None
        try:
            return solved_alone("auto", Problem("stream", window, self.classes), Options())
        except Refusal:
            return None

    def _record(self, window: Table) -> Estimate:
        start, end = (datetime.fromtimestamp(t, UTC) for t in (self.now - HOUR, self.now))
        return Estimate(
            schema=SCHEMA,
            domain="stream",
            method="auto",
            time=end,
            status="ok",
            warnings=(),
            window=Window(start=start, end=end, examples=window.examples),
            classifiers=dict.fromkeys(window.classifiers, ClassifierEstimate(coverage=1.0)),
            pairs=(),
        )


def alarms(records: list[Estimate]) -> set[str]:
    """Every classifier that was named, and the code of every warning."""
    named = {n for r in records for n, c in r.classifiers.items() if c.drift and c.drift.degraded}
    return named | {w.code for r in records for w in r.warnings}


def flipped(domain: Labelled, columns: list[int], chance, seed: int = 0) -> Labelled:
    """Change these classifiers' outputs on the same examples, each with the chance given."""
    labels = labels_of(domain.cells)
    hit = np.random.default_rng(seed).random(len(labels)) < chance
    changed = np.ix_(hit, columns)
    labels[changed] = np.where(labels[changed] < 0, -1, (labels[changed] + 1) % domain.classes)
    return replace(domain, cells=cells_of(labels))


def worsened(domain: Labelled, columns: list[int], by: float = 0.1) -> Labelled:
    """Flip outputs at random, on the same examples, until their error has risen by so much.

    Blind flips hardly hurt a classifier that is near chance, so there only right ones flip.
    """
    right = labels_of(domain.cells)[:, columns] == domain.truth[:, None]
    if right.mean() > 0.6:
        return flipped(domain, columns, by / (2 * right.mean() - 1))
    return flipped(domain, columns, by / right.all(axis=1).mean() * right.all(axis=1))


def with_prevalence(domain: Labelled, odds: float) -> Labelled:
    """Resample so that the odds of class 1 are multiplied by `odds`."""
    weight = np.where(domain.truth == 1, odds, 1.0)
    return domain.rows(
        np.random.default_rng(0).choice(len(weight), 200_000, p=weight / weight.sum())
    )


def rare(recalls: list[float], false_positives: list[float]) -> Labelled:
    """Independent classifiers of a class that is 0.5% of the examples."""
    truth = (np.arange(400_000) < 2000).astype(np.int64)
    chance = np.where(truth[:, None], recalls, false_positives)
    said = np.random.default_rng(0).random(chance.shape) < chance
    names = tuple(f"c{i:02}" for i in range(len(recalls)))
    return Labelled("rare", names, cells_of(said.astype(np.int64)), truth)


def after_change(before: Labelled, after: Labelled, examples: int, seed: int) -> set[str]:
    stream = Stream(examples, seed, before.classes)
    stream.run(before, 3)
    return alarms(stream.run(after, 1))


def outcome(raised: set[str], guilty: set[str]) -> Outcome:
    """Which of OUTCOMES happened at some time in the run."""
    healthy = raised - guilty - WARNINGS
    return bool(raised), bool(raised & guilty), bool(healthy), bool(raised & WARNINGS)


def nell() -> list[Labelled]:
    return [domain.hard() for domain in load("nell")]


def nell_failures(together: int, runs: int) -> Iterator[Outcome]:
    seeds = count()
    for domain in nell():
        for columns in combinations(range(len(domain.classifiers)), together):
            after = worsened(domain, list(columns))
            guilty = {domain.classifiers[j] for j in columns}
            for seed in islice(seeds, runs):
                yield outcome(after_change(domain, after, 2000, seed), guilty)


def rare_failures(stuck: bool, runs: int) -> Iterator[Outcome]:
    ensembles = [
        ([0.8, 0.8, 0.8], [0.002, 0.002, 0.002]),
        ([0.8, 0.7, 0.9, 0.6], [0.002, 0.005, 0.01, 0.001]),
        ([0.8, 0.8, 0.7, 0.7], [0.01, 0.01, 0.01, 0.02]),
    ]
    for recalls, false_positives in ensembles:
        before = rare(recalls, false_positives)
        after = rare([0.2, *recalls[1:]], false_positives)
        if stuck:
            after = rare([0, *recalls[1:]], [0, *false_positives[1:]])
        for seed in range(10 * runs):
            yield outcome(after_change(before, after, 50_000, seed), {"c00"})


def prevalence_shifts(runs: int) -> Iterator[Outcome]:
    seeds = count()
    for domain, odds in product(nell(), (0.1, 1 / 3, 3, 10)):
        after = with_prevalence(domain, odds)
        for seed in islice(seeds, runs):
            yield outcome(after_change(domain, after, 2000, seed), set())


def unchanged(runs: int) -> Iterator[Outcome]:
    """One outcome for each window of 60 looks, from when there is first a baseline."""
    seconds = []
    for seed, domain in enumerate(nell()):
        stream = Stream(2000, seed, panes=60)
        stream.run(domain, 1.5)
        for _ in range(25 * runs):
            yield outcome(alarms(stream.run(domain, 1)), set())
        seconds += stream.observing_seconds
    print(f"(one look takes {1000 * np.mean(seconds):.2f} ms)")


SCENARIOS = {
    "one": partial(nell_failures, 1),
    "two": partial(nell_failures, 2),
    "stuck": partial(rare_failures, True),
    "recall": partial(rare_failures, False),
    "prevalence": prevalence_shifts,
    "unchanged": unchanged,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--runs", type=int, default=3, help="repeats of each case")
    args = parser.parse_args()
    print(f"| Scenario | Runs | {' | '.join(OUTCOMES)} |\n|---|---|---|---|---|---|")
    for name in args.scenarios or SCENARIOS:
        found = list(SCENARIOS[name](args.runs))
        shares = " | ".join(f"{share:.1%}" for share in np.mean(found, axis=0))
        print(f"| {name} | {len(found):,} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
