"""Precision and recall from a review queue, and from reports that trickle in.

    python -m benchmarks.review_queue [--runs N] [--only WORD]

Both stages of the daemon run on the traffic's clock, with a window of a day and no reference. The
first `within` passes, recall is steady for ten days, and then an attack disguises 47% of the
positives. Each day's record is compared with the true figures of its window.
"""

import argparse
import math
import tracemalloc
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import dropwhile, islice

import numpy as np

from benchmarks.shifted import Shifted
from streamacc._units import DAY
from tests.support.fraud import QUEUE, Fraud, Watched, fixed, weekly

STEADY_DAYS = 10
_load = cache(Shifted.load)


def slow(rng, times):
    """Few come at first: the median is 12 days, and the longest 20."""
    return times + 20 * DAY * rng.beta(3, 2, len(times))


def quick(rng, times):
    return times + DAY * np.minimum(rng.exponential(1.5, len(times)), 8)


def hotel(rng, day, size):
    """Real scores of bookings, of which 3% are positive. Each day is drawn from all of them."""
    shifted = _load("hotel")
    rows = rng.choice(len(shifted.truth), size)
    return shifted.scores[rows, 0], shifted.truth[rows] == 1


def hotel_in_order(rng, day, size):
    """Each booking once, in order of time, so recall is as unsteady as it really was."""
    shifted, rows = _load("hotel"), np.arange(day * size, (day + 1) * size)
    return shifted.scores[rows, 0], shifted.truth[rows] == 1


@dataclass(frozen=True)
class Case:
    name: str
    world: Fraud
    within: int  # days
    stated: float | list[float] | None = None  # the config's share, unless it is the true one

    def watched(self) -> Watched:
        share = self.stated or self.world.share
        truth = {"flagged": QUEUE, "reported": "positives", "within": f"{self.within}d"}
        return Watched(truth=truth | {"share": share})


MILLION = Case("A million a day; half in 3 days; share 0.6", Fraud(1_000_000), 30)
CASES = (
    Case("Half in 3 days, all in 12; share 0.6", Fraud(), 12),
    Case("The same; share 0.52, stated as [0.5, 0.7]", Fraud(share=0.52), 12, [0.5, 0.7]),
    Case("Mostly in 2 days; share 0.3", Fraud(share=0.3, arrival=quick), 8),
    Case("Mostly after 10 days; share 0.9", Fraud(share=0.9, arrival=slow), 20),
    Case("A weekly batch; share 0.8", Fraud(share=0.8, arrival=weekly), 14),
    Case("After 5 days exactly; share 0.5", Fraud(share=0.5, arrival=fixed), 12),
    Case("Hotel: half in 3 days, all in 12; share 0.6", Fraud(10_000, traffic=hotel), 12),
    Case("Hotel: a weekly batch; share 0.4", Fraud(10_000, 0.4, weekly, traffic=hotel), 14),
    Case("Hotel, in order: 900 a day", Fraud(900, traffic=hotel_in_order), 12),
    MILLION,
)


@dataclass(frozen=True)
class Figure:
    true: float
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, true: float, values, intervals) -> "Figure":
        return cls(true, values["1"], *intervals["1"]) if values else cls(true, *[math.nan] * 3)

    @property
    def gap(self) -> float:
        return 100 * abs(self.value - self.true)

    @property
    def holds(self) -> bool:
        return self.low <= self.true <= self.high


@dataclass(frozen=True)
class Reading:
    precision: Figure
    recall: Figure
    false_flags: float  # the share of the negatives, and so of disguised positives, that is flagged
    alarmed: bool


def readings(watched: Watched, world: Fraud, days: int) -> Iterator[Reading]:
    flagged = truth = np.empty(0, bool)
    for day, record in watched.watch(world.days(days)):
        flagged, truth = (
            np.append(before, today)[-record.window.examples :]
            for before, today in ((flagged, day.flagged), (truth, day.truth))
        )
        found = record.classifiers["prod"]
        yield Reading(
            Figure.of(truth[flagged].mean(), found.precision, found.precision_interval),
            Figure.of(flagged[truth].mean(), found.recall, found.recall_interval),
            flagged[~truth].mean(),
            bool(record.warnings or (found.drift and found.drift.degraded)),
        )


def row(case: Case, runs: int) -> list[str]:
    attack, first, waits, steady, falls = case.within + STEADY_DAYS, [], [], [], []
    for seed in range(runs):
        world = replace(case.world, attack=attack, seed=seed)
        days = readings(case.watched(), world, attack + case.within)
        before = list(islice(days, attack))
        first.append(before[0].precision.gap)
        known = list(dropwhile(lambda day: math.isnan(day.recall.value), before[case.within :]))
        steady += known
        waits.append(attack - len(known) + 1)
        falls.append(days_to_show(known, days, world.disguised))
    fall = f"{max(falls):g} of {case.within}"
    return [f"{np.mean(first):.1f}", *summary(steady), fall, str(max(waits))]


def summary(steady: list[Reading]) -> list[str]:
    recalls = [day.recall for day in steady]
    return [
        f"{np.mean([r.gap for r in recalls]):.1f} ({max(r.gap for r in recalls):.1f})",
        f"±{50 * np.mean([recall.high - recall.low for recall in recalls]):.1f}",
        f"{np.mean([recall.holds for recall in recalls]):.0%}",
        str(sum(day.alarmed for day in steady)),
    ]


def days_to_show(before: list[Reading], after: Iterator[Reading], disguised: float) -> float:
    """Until the figure has gone half of the way by which recall truly fell."""
    fall = np.mean([day.recall.true - day.false_flags for day in before]) * disguised
    halfway = np.mean([day.recall.value for day in before]) - fall / 2
    return next((n for n, day in enumerate(after, 1) if day.recall.value <= halfway), math.inf)


def megabytes() -> tuple[float, float]:
    """What both stages hold, and the most that they take in a day's work.

    This traffic fills the sample of each stage, so that more would add only the simulation's own.
    """
    days = CASES[0].within + 2
    list(CASES[0].watched().watch(Fraud(2000).days(2)))  # makes the tables that all domains share
    watching = CASES[0].watched().watch(Fraud(100_000).days(days))
    tracemalloc.start()
    for _ in islice(watching, days - 1):
        tracemalloc.reset_peak()
    next(watching)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held / 1e6, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--only", default="", help="the cases whose name has this")
    args = parser.parse_args()
    print(
        "| Reports | Precision's gap, day 1 | Recall's gap (worst) | Its interval | Held "
        "| False alarms | Days until half of the fall shows | First day of recall |\n"
        + "|---" * 8
        + "|"
    )
    for case in CASES:
        if args.only in case.name:
            runs = 1 if case is MILLION else args.runs
            print(f"| {' | '.join([case.name, *row(case, runs)])} |", flush=True)
    if args.only in MILLION.name:
        held, peak = megabytes()
        print(f"\nWith full samples, a domain holds {held:.0f} MB, and {peak:.0f} MB at most.")


if __name__ == "__main__":
    main()
