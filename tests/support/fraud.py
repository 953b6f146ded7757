"""A model's traffic with its labels as they come: a review queue, and reports of what it missed."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from streamacc._config.config import parse_config
from streamacc._records.record import Incoming
from streamacc._replay import LocalPipeline
from streamacc._units import DAY, HOUR

START = 1_800_057_600.0  # a midnight
QUEUE = {"by": "prod", "reported": "random", "within": "2h"}
_BATCH = 10_000


def trickle(rng, times):
    """Half of the reports come in three days, and the rest by the twelfth."""
    return times + DAY * np.interp(rng.random(len(times)), [0, 0.5, 1], [0, 3, 12])


def weekly(rng, times):
    """They are ready within five days, and are sent once a week."""
    ready = times + DAY * rng.uniform(0, 5, len(times))
    return np.ceil(ready / (7 * DAY)) * 7 * DAY + HOUR


def fixed(rng, times):
    return times + 5 * DAY


def simulated(rng, day, size):
    """Scores and classes: 2% are positive, recall is 0.75, and 1.2% are flagged in error."""
    truth = rng.random(size) < 0.02
    return expit(1.5 * (rng.normal(size=size) + np.where(truth, 0.674, -2.25))), truth


@dataclass(frozen=True)
class Day:
    ids: np.ndarray
    times: np.ndarray
    scores: np.ndarray
    truth: np.ndarray
    heard: np.ndarray  # when its label comes; infinite if it never does

    @property
    def flagged(self):
        return self.scores >= 0.5

    def with_positive_labels(self):
        return replace(self, heard=np.where(self.truth, self.heard, np.inf))


@dataclass(frozen=True)
class Fraud:
    """From the day of the `attack`, a share of the positives get the scores of negatives."""

    per_day: int = 20_000
    share: float = 0.6
    arrival: Callable = trickle
    attack: float = np.inf
    disguised: float = 1 - 0.40 / 0.75
    reviewed: float = 1.0
    traffic: Callable = simulated
    seed: int = 0

    def days(self, count) -> Iterator[Day]:
        rng, first = np.random.default_rng(self.seed), 0
        for day in range(count):
            scores, truth = self.traffic(rng, day, self.per_day)
            size = len(truth)
            hidden = truth & (rng.random(size) < self.disguised) & (day >= self.attack)
            scores[hidden] = rng.choice(scores[~truth], hidden.sum())
            scores = scores.round(4)
            times = START + DAY * (day + (np.arange(size) + 0.5) / size)
            flagged, luck = scores >= 0.5, rng.random(size)
            heard = np.select(
                [flagged & (luck < self.reviewed), ~flagged & truth & (luck < self.share)],
                [times + rng.uniform(0, 2 * HOUR, size), self.arrival(rng, times)],
                np.inf,
            )
            yield Day(np.arange(first, first := first + size), times, scores, truth, heard)

    def log(self, count):
        """The outputs, the labels that had come by the end, and the classes: tables for files."""
        days = list(self.days(count))
        log = Day(*(np.concatenate([vars(day)[name] for day in days]) for name in vars(days[0])))
        came = log.heard <= START + count * DAY
        outputs = {"id": log.ids, "timestamp": log.times, "prod": log.scores}
        labels = {"id": log.ids, "timestamp": log.heard, "label": log.truth.astype(int)}
        return outputs, {name: column[came] for name, column in labels.items()}, log


class Watched:
    """Both stages of the daemon, on the traffic's clock. Keywords are the domain's keys."""

    def __init__(self, window="1d", **keys):
        kafka = {"input_topics": ["in"], "truth_topics": ["truth"]}
        window = {"duration": window, "pane": "1h"}
        self.config = parse_config({"kafka": kafka, "window": window, "defaults": keys})
        self.pipeline = LocalPipeline(self.config, time.perf_counter)
        self._coming = np.empty((0, 3))

    def play(self, day, end):
        """The leading record at the `end` of a day."""
        labels = np.column_stack([day.heard, day.ids, day.truth])[np.isfinite(day.heard)]
        coming = np.concatenate([self._coming, labels])
        coming = coming[coming[:, 0].argsort()]
        for now in end - HOUR * np.arange(23, -1, -1):
            self._send(day, np.arange(*np.searchsorted(day.times, [now - HOUR, now])), now)
            came, coming = np.split(coming, [np.searchsorted(coming[:, 0], now)])
            for heard, id_, label in came.tolist():
                record = _incoming("truth", heard, id=int(id_), label=int(label))
                self.pipeline.read_label(record, now - 1)
        self._coming = coming
        self.pipeline.refresh(end - 1)
        return self.pipeline.views()["fraud"].leading

    def watch(self, days):
        for number, day in enumerate(days, 1):
            yield day, self.play(day, START + number * DAY)

    def _send(self, day, rows, now):
        for batch in np.array_split(rows, 1 + len(rows) // _BATCH):
            ids, outputs = day.ids[batch].tolist(), {"prod": day.scores[batch].tolist()}
            record = _incoming("in", now - 1, ids=ids, outputs=outputs)
            self.pipeline.read([record], now - 1, now)


def _incoming(topic, moment, **fields):
    return Incoming(topic, 0, 0, moment * 1000, json.dumps({"domain": "fraud"} | fields).encode())
