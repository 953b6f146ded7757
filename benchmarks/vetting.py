"""How often sound labels are refused, and how soon those that are not what the config says.

    STREAMACC_DATA=path/to/data python -m benchmarks.vetting [--days N] [--draws N]

A feed is settled and vetted as the daemon does it, but with no broker and no solve.
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from benchmarks.calibrated import HELD_OUT, TUNED_ON
from benchmarks.datasets import Labelled, baselines, load
from benchmarks.shifted import Shifted
from streamacc._config.config import parse_config
from streamacc._kinds import KINDS
from streamacc._kinds.classes.ladder import scored_cells
from streamacc._labels.late.feeds import Feeds
from streamacc._labels.late.matching import Matches, queued, suspicion
from streamacc._labels.rows import Rows
from streamacc._labels.sample import DrawnLabels
from streamacc._labels.vetting import traffic
from streamacc._summaries.cells import coarse, labels_of
from streamacc._summaries.table import Table
from streamacc._units import DAY, HOUR
from streamacc._wire.monitors import Levels

SIZES = 10, 30, 100, 1000  # of a set's labels
_MOST_EXAMPLES, _MOST_CLASSIFIERS = 10_000, 8
_SPAN = 7 * DAY
_PART = _SPAN / 24  # for which an audit stores the mix of the traffic

RANDOM, POSITIVES = ({"reported": each, "within": "1m"} for each in ("random", "positives"))
QUEUE = {"flagged": {"by": "prod", **RANDOM}, "reported": "never"}


class Feed:
    """Examples in order of time, of which some get their labels at once."""

    def __init__(self, examples: Labelled, times: np.ndarray, labelled: np.ndarray, truth: dict):
        keys = {"truth": truth}
        if examples.classes > 2:
            keys["classes"] = list(map(str, range(examples.classes)))
        config = parse_config({"kafka": {"truth_topics": ["truth"]}, "defaults": keys})
        self.settings, self.times, self.labelled = config.domain("it"), times, labelled
        tickets, every = np.arange(len(times), dtype=np.uint64), np.ones(len(times), bool)
        rows = Rows(examples.classifiers, tickets, times, examples.cells)
        self._matches = Matches(
            examples=rows,
            chances=every * 1.0,
            truth=np.where(labelled, examples.truth, -1),
            heard=np.where(labelled, times, np.nan),
            ambiguous=0,
            label_times=np.empty(0),
            label_found=np.empty(0, bool),
            flagged=queued(self.settings, rows) == 1,
            suspicion=suspicion(rows),
            judged=every,
            once_positive=labelled & (examples.truth == 1),
        )

    def is_refused(self, until: float, watched: bool = True) -> bool:
        """Whether the warning is raised, once the examples up to that time are due."""
        return self._seen(until, watched).refusal is not None

    def is_used(self, until: float) -> bool:
        """In the daemon, which may hold labels back with no warning."""
        return self._seen(until, watched=True).audit(None).labels > 0

    def is_refused_as_answers(self, until: float) -> bool:
        """Under `audit.random_labels`: against each part of the span, and an hour's window."""
        rows, truth = self._matches.examples, self._matches.truth
        own = self.labelled & (until - _SPAN < self.times) & (self.times <= until)
        unasked, no_model = np.zeros(own.sum()), np.zeros((own.sum(), 2))
        labels = DrawnLabels.of(KINDS["classes"], rows[own], truth[own], unasked, no_model)
        starts = np.arange(max(0, (until - _SPAN) // _PART) * _PART, until, _PART)
        parts = (self._table(start, min(start + _PART, until)) for start in starts)
        mixes = [traffic.mix_by_name(part, 2) for part in parts if len(part)]
        return bool(
            traffic.usable(labels, mixes, self._table(until - HOUR, until), self.settings)[1]
        )

    def _table(self, start: float, end: float) -> Table:
        rows, (first, last) = (
            self._matches.examples,
            np.searchsorted(self.times, [start, end], "right"),
        )
        return Table.of(rows.classifiers, coarse(rows.cells[first:last]))

    def _seen(self, until: float, watched: bool) -> Feeds:
        span = self._matches[(until - _SPAN < self.times) & (self.times <= until)]
        truth, now = self.settings.truth, until + self.settings.truth.longest
        levels = Levels(truth.favours_flagged, {})
        return Feeds(span, self.settings, truth, now, levels, watched)


def at_night(times):
    return np.abs(times % DAY - 2 * HOUR) < 4 * HOUR


def in_office_hours(times):
    return (np.abs(times % DAY - 13 * HOUR) < 4 * HOUR) & (times // DAY % 7 < 5)


@dataclass(frozen=True)
class World:
    """One model, which by default flags 2.7% and is wrong on 1.7%. Functions are of the time."""

    truth: dict
    positives: Callable = lambda _: 0.02
    rate: Callable = lambda _: 0.1  # of labels, where they are random
    drift: Callable = lambda _: 0.0  # of every score, in standard deviations
    skill: float = 2.9
    per_day: int = 2000

    def feed(self, days: int, seed: int, fault: Callable | None = None) -> Feed:
        """A `fault` says which examples get labels in the second week."""
        rng = np.random.default_rng(seed)
        times = np.sort(rng.uniform(0, days * DAY, days * self.per_day))
        positive = rng.random(len(times)) < self.positives(times)
        margin = rng.normal(size=len(times)) + self.skill * positive - 2.25 + self.drift(times)
        flagged, lucky = margin >= 0, rng.random(len(times)) < self.rate(times)
        labelled = positive if self.truth is POSITIVES else lucky
        if self.truth is QUEUE:
            labelled = lucky & flagged
        if fault:
            labelled = np.where(times // _SPAN == 1, fault(flagged, positive, lucky), labelled)
        cells = scored_cells(expit(1.5 * margin), 0.5)[:, None]
        examples = Labelled("it", ("prod",), cells, positive.astype(np.int64))
        return Feed(examples, times, labelled, self.truth)


STEADY, REVIEWED = World(RANDOM), World(QUEUE, rate=lambda _: 0.8)
NIGHTLY = replace(STEADY, positives=lambda t: np.where(at_night(t), 0.1, 0.01))
SMALL = replace(NIGHTLY, rate=lambda t: 0.9 * in_office_hours(t), per_day=300)
SOUND = {
    "A tenth of the examples": STEADY,
    "One positive in 5,000": replace(STEADY, positives=lambda _: 0.0002),
    "Three labels a day": replace(STEADY, rate=lambda _: 0.0015),
    "Ten times the positives at night": NIGHTLY,
    "The same, labelled only in office hours": replace(
        NIGHTLY, rate=lambda t: 0.3 * in_office_hours(t)
    ),
    "Attacks of a day, with 30% positives and five times the labels": replace(
        STEADY,
        positives=lambda t: np.where(t // DAY % 10 == 9, 0.3, 0.02),
        rate=lambda t: np.where(t // DAY % 10 == 9, 0.5, 0.1),
    ),
    "A model that flags most examples every other week": replace(
        STEADY, positives=lambda _: 0.002, drift=lambda t: 3 * (t // _SPAN % 2)
    ),
    "Reviews of 80% of the flags": REVIEWED,
    "Reviews of a fifth of the flags, of which 97% are right": World(
        QUEUE, positives=lambda _: 0.3, rate=lambda _: 0.2, skill=4
    ),
    "Reports of positives": World(POSITIVES),
    "The same, of a model that misses one in 300": World(POSITIVES, lambda _: 0.2, skill=5),
}
FAULTS = {
    "`random` gets only positives": (STEADY, lambda flagged, positive, lucky: positive),
    "The same, of a model that only guesses": (
        replace(STEADY, skill=0),
        lambda flagged, positive, lucky: positive,
    ),
    "`random` gets a review queue": (STEADY, lambda flagged, positive, lucky: flagged),
    "`random` gets a review queue besides": (STEADY, lambda flagged, _, lucky: flagged | lucky),
    "`positives` gets a review queue besides": (
        World(POSITIVES),
        lambda flagged, positive, lucky: flagged | positive,
    ),
    "`positives` gets only confirmed flags": (
        World(POSITIVES, lambda _: 0.1),
        lambda flagged, positive, lucky: flagged & positive,
    ),
    "Reviews come only if positive": (REVIEWED, lambda flagged, positive, _: flagged & positive),
}


def sound_feeds(days: int, looks: int) -> Iterator[list[str]]:
    """One look after each of the first 50 labels, and the others evenly spread."""
    for seed, (name, world) in enumerate(SOUND.items()):
        feed = world.feed(days, seed)
        times = [*feed.times[feed.labelled][:50], *np.linspace(HOUR, days * DAY, looks)]
        as_answers = sum(map(feed.is_refused_as_answers, times)) if world.truth is RANDOM else ""
        yield [name, f"{len(times):,}", str(sum(map(feed.is_refused, times))), str(as_answers)]
    # The verdict changes only when an example comes or goes, so more looks would find no more.
    feed = SMALL.feed(days // 2, len(SOUND))
    name = f"Office hours and 300 examples a day, after every example for {days // 2} days"
    yield [name, f"{len(feed.times):,}", str(sum(map(feed.is_refused, feed.times))), ""]


def labels_until(feed: Feed, is_refused: Callable, start: float, refused: bool) -> float:
    """How many labels come after that time before the warning is raised, or clears."""
    times = feed.times[feed.labelled & (start <= feed.times) & (feed.times < start + _SPAN)]
    counts = np.unique(np.geomspace(1, len(times), 40).astype(int)).tolist()
    return next((n for n in counts if is_refused(feed, times[n - 1]) == refused), math.inf)


def faulty_feeds(draws: int) -> Iterator[list[str]]:
    for name, (world, fault) in FAULTS.items():
        feeds = [world.feed(21, seed, fault) for seed in range(draws)]
        cells = []
        for way in [Feed.is_refused, Feed.is_refused_as_answers][: 1 + (world.truth is RANDOM)]:
            raised = [labels_until(feed, way, _SPAN, refused=True) for feed in feeds]
            cleared = [labels_until(feed, way, 2 * _SPAN, refused=False) for feed in feeds]
            cells.append(f"{np.median(raised):.0f}, {np.median(cleared):.0f}")
        yield [name, *cells, ""][:3]


def real_sets() -> Iterator[Labelled]:
    """The shifted sets in order of time, and the first domain of each other set shuffled."""
    for name in *TUNED_ON, *HELD_OUT:
        whole = Shifted.load(name).whole
        yield whole.rows(slice(None, None, 1 + len(whole.truth) // _MOST_EXAMPLES))
    for name in baselines():
        first = load(name)[0]
        rows = np.random.default_rng(0).permutation(len(first.truth))[:_MOST_EXAMPLES]
        yield first.rows(rows).columns(first.classifiers[:_MOST_CLASSIFIERS])


def real_feeds(examples: Labelled, labels: int, seed: int) -> Iterator[tuple[str, Feed]]:
    size, rng = len(examples.truth), np.random.default_rng(seed)
    flagged, positive = labels_of(examples.cells)[:, 0] == 1, examples.truth == 1
    ways = {
        "Random": (RANDOM, np.ones(size)),
        "Random, at a rate that swings 40-fold": (
            RANDOM,
            1.05 + np.sin(np.arange(size) * 7 / size),
        ),
        "Only positives, as `random`": (RANDOM, positive),
        "A review queue, as `random`": (RANDOM, flagged),
    }
    if examples.classes == 2:
        ways["Only positives, as `positives`"] = POSITIVES, positive
        ways["A review queue, as `positives`"] = POSITIVES, flagged
        ways["Confirmed flags only, as `positives`"] = POSITIVES, flagged & positive
    for way, (truth, chances) in ways.items():
        if np.count_nonzero(chances) > labels:
            chosen = rng.choice(size, labels, replace=False, p=chances / chances.sum())
            labelled = np.isin(np.arange(size), chosen)
            yield way, Feed(examples, np.linspace(1, _SPAN, size), labelled, truth)


def real_outputs(draws: int) -> Iterator[list[str]]:
    tried, in_daemon, on_file = Counter(), Counter(), Counter()
    for examples in real_sets():
        for labels, seed in ((labels, seed) for labels in SIZES for seed in range(draws)):
            for way, feed in real_feeds(examples, labels, seed):
                tried[way, labels] += 1
                in_daemon[way, labels] += not feed.is_used(_SPAN)
                on_file[way, labels] += feed.is_refused(_SPAN, watched=False)
    for way in dict.fromkeys(way for way, _ in tried):
        keys = [(way, labels) for labels in SIZES]
        yield [way, *(f"{in_daemon[k] / tried[k]:.0%}, {on_file[k] / tried[k]:.0%}" for k in keys)]


def print_table(headings: list[str], rows: Iterator[list[str]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n" + "|---" * len(headings) + "|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=int, default=120, help="for which a sound feed is watched")
    parser.add_argument("--looks", type=int, default=250, help="at it, in that time")
    parser.add_argument("--draws", type=int, default=3, help="of each fault, and each set's labels")
    args = parser.parse_args()
    headings = ["Sound labels", "Looks", "Warnings, as late labels", "As `random_labels`"]
    print_table(headings, sound_feeds(args.days, args.looks))
    headings = [
        "Labels until the warning, and until it clears",
        "As late labels",
        "As `random_labels`",
    ]
    print_table(headings, faulty_feeds(args.draws))
    print_table(["Not used in the daemon, on a file", *map(str, SIZES)], real_outputs(args.draws))


if __name__ == "__main__":
    main()
