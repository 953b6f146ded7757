"""Intervals from labels that are an hour to a month old, when the world has moved since.

STREAMACC_DATA=path/to/data python -m benchmarks.old_labels
"""

import argparse
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import product

import numpy as np

from benchmarks.calibrated import HELD_OUT, TUNED_ON
from benchmarks.datasets import Labelled, score_cells
from benchmarks.shifted import Shifted
from streamacc._config.config import parse_config
from streamacc._estimating.assess import DomainWindow, assess
from streamacc._methods.evidence import Evidence
from streamacc._results import Estimate
from streamacc._summaries.reference import Reference
from streamacc._units import DAY, HOUR
from tests.support import fraud as queue

AGES = {"An hour": HOUR, "A day": DAY, "A week": 7 * DAY, "A month": 30 * DAY}
_CONFIG = parse_config({"estimation": {"methods": ["calibrated"]}})
Trial = tuple[Reference, Labelled, Labelled]  # with the labelled examples, and the window


def estimate(reference: Reference, old: Labelled, window: Labelled, age: float) -> Estimate:
    """Of an hour's window, from the labels of a week that ended so long before."""
    labels = old.labels(slice(None), np.linspace(-age - 7 * DAY, -age, len(old.truth)))
    return assessed(window, Evidence(reference, labels, -HOUR, 0, HOUR))


def assessed(window: Labelled, evidence: Evidence) -> Estimate:
    windows = [DomainWindow("it", window.table, evidence=evidence)]
    return assess(windows, _CONFIG, datetime.now(UTC), time.process_time)["it"][0].estimate


def fraud(examples: int, seed: int, hidden: float = 0.0) -> Labelled:
    """2% positives. A `hidden` share of the examples are further ones, that score as negatives."""
    rng = np.random.default_rng(seed)
    truth = rng.random(examples) < 0.02
    scores = 1 / (1 + np.exp(-1.5 * (rng.normal(size=examples) + 2.9 * truth - 2.25)))
    truth |= rng.random(examples) < hidden
    return Labelled("it", ("model",), score_cells(scores[:, None], 0.5), truth.astype(np.int64))


def attacks(draws: int) -> Iterator[Trial]:
    """The error rises from 1.7% to 2.3%, after 20,000 labels have agreed with the reference."""
    for seed in range(0, 3 * draws, 3):
        reference = fraud(20_000, seed).reference
        yield reference, fraud(20_000, seed + 1), fraud(20_000, seed + 2, hidden=0.006)


def shifts(name: str) -> Iterator[Trial]:
    """Every example of the first seven windows has its label. Every other later one is judged."""
    for part, later in product(Shifted.load(name).one_at_a_time(), range(8, 20, 2)):
        yield part.reference, part.whole.rows(part.rows[:7].ravel()), part.windows[later]


def scored(trials: list[Trial], age: float) -> str:
    held, widths = [], []
    for reference, old, window in trials:
        ((name, truth),) = window.true_errors().items()
        low, high = estimate(reference, old, window, age).classifiers[name].interval
        held.append(low <= truth <= high)
        widths.append(high - low)
    return f"{100 * np.mean(widths):.1f} ({np.mean(held):.0%})"


def beside_a_queue(seed: int, days: int, per_day: int = 10_000) -> list[tuple[float, Estimate]]:
    """The true error and the daemon's record, for the last steady day and each of an attack's."""
    steady = 14

    def traffic(rng, day, size):
        scores, truth = queue.simulated(rng, day, size)
        return scores, truth | ((rng.random(size) < 0.006) & (day >= steady))

    truth = {"flagged": queue.QUEUE, "reported": "positives", "within": "12d", "share": 0.6}
    world = queue.Fraud(per_day, traffic=traffic, seed=seed)
    records = list(queue.Watched(truth=truth).watch(world.days(steady + days)))[steady - 1 :]
    return [((day.flagged != day.truth).mean(), record) for day, record in records]


def print_queue(runs: int, days: int = 4) -> None:
    print("\n| Day of the attack | True error | Figure | Interval | Held | `label_age` |")
    print("|---" * 6 + "|")
    each = (beside_a_queue(seed, days) for seed in range(runs))
    for day, found in enumerate(zip(*each, strict=True)):
        truths, records = zip(*found, strict=True)
        figures = [record.classifiers["prod"] for record in records]
        errors = [(truth, f.error, *f.interval) for truth, f in zip(truths, figures, strict=True)]
        held = np.mean([low <= truth <= high for truth, _, low, high in errors])
        true, error, low, high = 100 * np.median(errors, axis=0)
        age = np.median([record.label_age for record in records]) / DAY
        cells = f"{true:.1f} | {error:.1f} | [{low:.1f}, {high:.1f}] | {held:.0%} | {age:.1f} days"
        print(f"| {day or 'Before'} | {cells} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=40, help="of the simulated attack")
    parser.add_argument("--runs", type=int, default=12, help="of that attack beside a review queue")
    args = parser.parse_args()
    sets = {"An attack": attacks(args.draws)}
    sets |= {f"`{name}`": shifts(name) for name in (*TUNED_ON, *HELD_OUT)}
    print("| |", " | ".join(AGES), "|\n" + "|---" * (1 + len(AGES)) + "|")
    for name, trials in ((name, list(each)) for name, each in sets.items()):
        print(f"| {name} |", " | ".join(scored(trials, age) for age in AGES.values()), "|")
    print_queue(args.runs)


if __name__ == "__main__":
    main()
