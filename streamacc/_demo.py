"""A simulated stream whose truth is known, to show what streamacc can and cannot see.

The story is of four spam filters, what befalls them, and a fifth that would take the place of one.
It is played to a daemon, in this process or through Kafka, whose audit requests are answered.
"""

import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from scipy.special import expit, ndtri

from streamacc._config.config import Config
from streamacc._errors import StreamaccError
from streamacc._kafka.clients import explained
from streamacc._kafka.clients.admin import partitions_of
from streamacc._kafka.clients.reader import LogReader
from streamacc._kafka.clients.writer import Outgoing, Producer
from streamacc._kafka.daemon import Daemon
from streamacc._records.record import Incoming
from streamacc._replay import LocalPipeline
from streamacc._units import HOUR
from streamacc._wire.published import AuditRequest

DOMAIN = "spam"
STEPS_PER_WINDOW = 5

_EXAMPLES_PER_STEP = 800
_LABELS_PER_WINDOW = 300
_AUDITED_WINDOWS = 2
_PREVALENCE = 0.3
_SCORERS = ("bert", "gbdt")
_CHAMPION, _CHALLENGER = "bert", "retrained"
_ERRORS = {"bert": 0.03, "gbdt": 0.06, "judge": 0.08, "rules": 0.14}


@dataclass(frozen=True)
class Act:
    windows: int
    caption: str
    errors: dict[str, float]
    fooled: float = 0  # the share of examples on which all but the challenger see the wrong class


ACTS = (
    Act(4, "All is well. With no labels, the estimates find the true errors.", _ERRORS),
    Act(3, "A bad release of bert. Drift names it, and it alone.", _ERRORS | {"bert": 0.2}),
    Act(3, "bert is rolled back, and the alarm clears.", _ERRORS),
    Act(
        4,
        "New mail fools all four alike. Agreement cannot see that; the audit's few labels can.",
        _ERRORS,
        fooled=0.15,
    ),
    Act(
        3,
        "A retrained model challenges bert. Agreement blames it; the labels say to promote it.",
        _ERRORS | {_CHALLENGER: 0.04},
        fooled=0.15,
    ),
)
WINDOWS = sum(act.windows for act in ACTS)
_ACT_OF_STEP = [act for act in ACTS for _ in range(act.windows * STEPS_PER_WINDOW)]


def staged(config: Config, window: float) -> Config:
    """The user's config, with the demo's own domain, at the pace of its window."""
    step = window / STEPS_PER_WINDOW
    audit = {
        "budget": _LABELS_PER_WINDOW * HOUR / window,
        "span": f"{_AUDITED_WINDOWS * window:f}s",
    }
    pace = {"duration": f"{window:f}s", "pane": f"{step:f}s"}
    keys = {"window": pace, "audit": audit, "champion": _CHAMPION}
    return replace(
        config,
        estimation=replace(config.estimation, interval=step),
        kafka=replace(config.kafka, commit_interval=min(step, config.kafka.commit_interval)),
        defaults={"methods": ["auto"]},
        domains={},
        inputs={},
    ).overridden(keys, DOMAIN)


class Story:
    """It starts again when it ends."""

    def __init__(self, name: str, seed: int) -> None:
        self.steps = 0
        self._name = name
        self._random = np.random.default_rng(seed)
        self._truths: deque[dict[str, int]] = deque(maxlen=_AUDITED_WINDOWS * STEPS_PER_WINDOW)
        self._errors: deque[dict[str, float]] = deque(maxlen=STEPS_PER_WINDOW + 1)

    @property
    def act(self) -> Act:
        """That of the latest batch."""
        return _ACT_OF_STEP[max(0, self.steps - 1) % len(_ACT_OF_STEP)]

    @property
    def act_is_over(self) -> bool:
        return self.act is not _ACT_OF_STEP[self.steps % len(_ACT_OF_STEP)]

    @property
    def true_errors(self) -> dict[str, float]:
        """Over the last window."""
        return {
            name: float(np.mean([step[name] for step in self._errors if name in step]))
            for name in self.act.errors
        }

    def next_batch(self) -> bytes:
        self.steps += 1
        size, random = _EXAMPLES_PER_STEP, self._random
        apparent = random.random(size) < _PREVALENCE
        truth = apparent ^ (random.random(size) < self.act.fooled)
        outputs, errors = {}, {}
        for name, error in self.act.errors.items():
            seen = truth if name == _CHALLENGER else apparent
            signal = random.normal(np.where(seen, 1, -1) * ndtri(1 - error))
            said = expit(2 * signal) if name in _SCORERS else signal >= 0
            outputs[name] = said.tolist()
            errors[name] = float(np.mean((signal >= 0) != truth))
        ids = [f"{self._name}-{self.steps}-{row}" for row in range(size)]
        self._truths.append(dict(zip(ids, truth.astype(int).tolist(), strict=True)))
        self._errors.append(errors)
        return msgspec.json.encode({"domain": DOMAIN, "ids": ids, "outputs": outputs})

    def answer(self, example_id: str) -> bytes | None:
        """What a labeller would reply to an audit request, if the example is still known."""
        label = next((step[example_id] for step in self._truths if example_id in step), None)
        answer = {"domain": DOMAIN, "id": example_id, "label": label}
        return None if label is None else msgspec.json.encode(answer)


class LocalPlayer:
    """It keeps the story's own time, so a busy machine sees the same story, only later."""

    def __init__(self, config: Config, story: Story) -> None:
        self.daemon = LocalPipeline(config, time.perf_counter)
        self._story = story
        self._step = config.domain(DOMAIN).window.pane_seconds
        self._start = (time.time() // self._step - 0.5) * self._step  # in the middle of a pane

    def step(self) -> None:
        batch = self._story.next_batch()
        now = self._start + self._story.steps * self._step
        self.daemon.read([Incoming("demo", 0, self._story.steps, now * 1000, batch)], now, now + 1)
        for request in self.daemon.refresh(now).requests:
            if answer := self._story.answer(request.id):
                self.daemon.read_answer(Incoming("answers", 0, 0, now * 1000, answer), now)

    def close(self) -> None:
        """Nothing is held."""


_PATIENCE_SECONDS = 120


class KafkaPlayer:
    def __init__(self, config: Config, story: Story, stop: threading.Event) -> None:
        self.daemon = Daemon(config, stop)
        self._kafka = kafka = config.kafka
        self._story = story
        self._stop = stop
        self._running = ThreadPoolExecutor(1).submit(self.daemon.run)
        self._wait_until_ready()
        self._producer, topic = Producer(kafka), kafka.audit_requests_topic
        self._requests = LogReader(kafka, topic, partitions_of(kafka, topic))
        for partition, end in self._requests.end_offsets(self._requests.partitions).items():
            self._requests.seek(partition, end)

    def step(self) -> None:
        records = [Outgoing(self._kafka.input_topics[0], None, self._story.next_batch())]
        for record in self._requests.arrived(wait_ms=50):
            request = msgspec.json.decode(record.value, type=AuditRequest)
            if answer := self._story.answer(request.id):
                records.append(Outgoing(self._kafka.audit_answers_topic, None, answer))
        with explained(self._kafka):
            self._producer.send(records)

    def close(self) -> None:
        self._stop.set()
        self._running.result()
        self._requests.close()
        self._producer.close()

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (reason := self.daemon.unready()) is not None:
            if self._stop.is_set() or time.monotonic() > deadline:
                self._stop.set()
                self._running.result()
                raise StreamaccError(f"the daemon did not start ({reason})")
            time.sleep(0.1)
