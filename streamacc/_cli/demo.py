"""`streamacc demo`: the daemon on a simulated stream, with the truth beside its estimates.

The story is of four spam filters, what befalls them, and a fifth that would take the place of one.
It is played to a daemon, in this process or through Kafka, whose audit requests are answered.
"""

import argparse
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text
from scipy.special import expit, ndtri

from streamacc._cli.serving import port_number, served, stop_on_signals
from streamacc._config.config import Config
from streamacc._errors import ConfigError, StreamaccError
from streamacc._kafka.clients import explained
from streamacc._kafka.clients.admin import partitions_of
from streamacc._kafka.clients.reader import LogReader
from streamacc._kafka.clients.writer import Outgoing, Producer
from streamacc._kafka.daemon import Daemon
from streamacc._records.record import Incoming
from streamacc._replay import LocalPipeline
from streamacc._units import HOUR
from streamacc._views.terminal import render, stdout_console
from streamacc._web.routes import Inspectable
from streamacc._wire.published import AuditRequest

_DEFAULT_SECONDS = 48.0
_SHORTEST_KAFKA_WINDOW = 3.0  # commits and polls take real time
_ENDLESS_WINDOW = 120.0  # long enough for the alert rules to fire in each act

_DOMAIN = "spam"
_STEPS_PER_WINDOW = 5

_EXAMPLES_PER_STEP = 800
_LABELS_PER_WINDOW = 300
_AUDITED_WINDOWS = 2
_PREVALENCE = 0.3
_SCORERS = ("bert", "gbdt")
_CHAMPION, _CHALLENGER = "bert", "retrained"
_ERRORS = {"bert": 0.03, "gbdt": 0.06, "judge": 0.08, "rules": 0.14}
_LANGUAGES = {"en": 0.8, "pt": 0.2}
_NEGLECTED = "gbdt", "pt"


@dataclass(frozen=True)
class _Act:
    windows: int
    caption: str
    errors: dict[str, float]
    fooled: float = 0  # the share of examples on which all but the challenger see the wrong class
    missed: float = 0  # the share of the spam that one filter misses, in one language


_ACTS = (
    _Act(4, "All is well. With no labels, the estimates find the true errors.", _ERRORS),
    _Act(3, "A bad release of bert. Drift names it, and it alone.", _ERRORS | {"bert": 0.2}),
    _Act(3, "bert is rolled back, and the alarm clears.", _ERRORS),
    _Act(
        3,
        "gbdt starts to miss spam in Portuguese. The alarm names its recall, and the language.",
        _ERRORS,
        missed=0.55,
    ),
    _Act(
        4,
        "gbdt is mended. Then new mail fools all four alike, which only the audit's labels see.",
        _ERRORS,
        fooled=0.15,
    ),
    _Act(
        3,
        "A retrained model challenges bert. Agreement blames it; the labels say to promote it.",
        _ERRORS | {_CHALLENGER: 0.04},
        fooled=0.15,
    ),
)
_WINDOWS = sum(act.windows for act in _ACTS)
_ACT_OF_STEP = [act for act in _ACTS for _ in range(act.windows * _STEPS_PER_WINDOW)]


def _staged(config: Config, window: float) -> Config:
    """The user's config, with the demo's own domain and topics, at the pace of its window."""
    step = window / _STEPS_PER_WINDOW
    audit = {
        "budget": _LABELS_PER_WINDOW * HOUR / window,
        "span": f"{_AUDITED_WINDOWS * window:f}s",
    }
    pace = {"duration": f"{window:f}s", "pane": f"{step:f}s"}
    keys = {"window": pace, "audit": audit, "champion": _CHAMPION, "segments": ["language"]}
    group = f"{config.kafka.group_id}-demo"  # so that the ACLs of the group's prefix cover it
    kafka = replace(
        config.kafka,
        group_id=group,
        input_topics=(f"{group}-outputs",),
        truth_topics=(),
        output_topic=f"{group}-estimates",
        dead_letter_topic=None,
        labels_topic=None,
        audit_requests_topic=f"{group}-requests",
        audit_answers_topic=f"{group}-answers",
        commit_interval=min(step, config.kafka.commit_interval),
    )
    return replace(
        config,
        estimation=replace(config.estimation, interval=step),
        kafka=kafka,
        defaults={"methods": ["auto"]},
        domains={},
        inputs={},
        constraints=(),
    ).overridden(keys, _DOMAIN)


class _Story:
    """It starts again when it ends."""

    def __init__(self, name: str, seed: int) -> None:
        self.steps = 0
        self._name = name
        self._random = np.random.default_rng(seed)
        self._truths: deque[dict[str, int]] = deque(maxlen=_AUDITED_WINDOWS * _STEPS_PER_WINDOW)
        self._errors: deque[dict[str, float]] = deque(maxlen=_STEPS_PER_WINDOW + 1)

    @property
    def act(self) -> _Act:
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
        languages = random.choice(list(_LANGUAGES), size, p=list(_LANGUAGES.values()))
        outputs, errors = {}, {}
        for name, error in self.act.errors.items():
            seen = truth if name == _CHALLENGER else apparent
            if name == _NEGLECTED[0]:
                seen = seen & ~(
                    (languages == _NEGLECTED[1]) & (random.random(size) < self.act.missed)
                )
            signal = random.normal(np.where(seen, 1, -1) * ndtri(1 - error))
            said = expit(2 * signal) if name in _SCORERS else signal >= 0
            outputs[name] = said.tolist()
            errors[name] = float(np.mean((signal >= 0) != truth))
        ids = [f"{self._name}-{self.steps}-{row}" for row in range(size)]
        self._truths.append(dict(zip(ids, truth.astype(int).tolist(), strict=True)))
        self._errors.append(errors)
        batch = {"domain": _DOMAIN, "ids": ids, "outputs": outputs}
        return msgspec.json.encode(batch | {"segments": {"language": languages.tolist()}})

    def answer(self, example_id: str) -> bytes | None:
        """What a labeller would reply to an audit request, if the example is still known."""
        label = next((step[example_id] for step in self._truths if example_id in step), None)
        answer = {"domain": _DOMAIN, "id": example_id, "label": label}
        return None if label is None else msgspec.json.encode(answer)


class _LocalPlayer:
    """It keeps the story's own time, so a busy machine sees the same story, only later."""

    def __init__(self, config: Config, story: _Story) -> None:
        self.daemon = LocalPipeline(config, time.perf_counter)
        self._story = story
        self._step = config.domain(_DOMAIN).window.pane_seconds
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


class _KafkaPlayer:
    def __init__(self, config: Config, story: _Story, stop: threading.Event) -> None:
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    meaning = f"how long to take (default: {_DEFAULT_SECONDS:g}; on Kafka, until stopped)"
    add("--duration", type=float, metavar="SECONDS", help=meaning)
    add("--port", type=port_number, metavar="N", help="of the status page and /metrics")
    add("--bootstrap", metavar="HOST:PORT", help="go through this Kafka broker")


def main(args: argparse.Namespace, config: Config) -> int:
    window, steps = _pace(args.duration, on_kafka=args.bootstrap is not None)
    config = _staged(_with_flags(config, args), window)
    story, stop = _Story(f"m{time.time():.0f}", config.estimation.seed), stop_on_signals()
    player = _KafkaPlayer(config, story, stop) if args.bootstrap else _LocalPlayer(config, story)
    console = stdout_console()
    with (
        closing(player),
        served(config.http, player.daemon, required=args.port is not None),
        Live(console=console, transient=True, auto_refresh=False) as live,
    ):
        for _ in _ticks(window / _STEPS_PER_WINDOW, steps, stop):
            player.step()
            if story.act_is_over or story.steps >= steps:
                live.update(Text())
                console.print(_scene(story, player.daemon), Text())
            else:
                live.update(_scene(story, player.daemon), refresh=True)
    return 0


def _pace(duration: float | None, on_kafka: bool) -> tuple[float, float]:
    """The seconds of a window, and the number of steps."""
    if duration is not None and not 0 <= duration < math.inf:
        raise ConfigError(f"--duration: {duration:g} is not a number of seconds, such as 30")
    if not on_kafka:
        seconds = _DEFAULT_SECONDS if duration is None else max(duration, 0.07)
        return seconds / _WINDOWS, _WINDOWS * _STEPS_PER_WINDOW
    if duration is None:
        return _ENDLESS_WINDOW, math.inf
    window = max(duration / _WINDOWS, _SHORTEST_KAFKA_WINDOW)
    return window, round(duration / window * _STEPS_PER_WINDOW)


def _with_flags(config: Config, args: argparse.Namespace) -> Config:
    if args.port is not None:
        config = replace(config, http=replace(config.http, port=args.port))
    if args.bootstrap is not None:
        servers = tuple(args.bootstrap.split(","))
        config = replace(config, kafka=replace(config.kafka, bootstrap_servers=servers))
    return config


def _ticks(seconds: float, steps: float, stop: threading.Event) -> Iterator[None]:
    started, taken = time.monotonic(), 0
    while taken < steps and not stop.is_set():
        if (early := started + (taken + 1) * seconds - time.monotonic()) > 0:
            time.sleep(min(early, 0.1))
        else:
            taken += 1
            yield


def _scene(story: _Story, source: Inspectable) -> RenderableType:
    caption = Text(f"{_ACTS.index(story.act) + 1}/{len(_ACTS)}  {story.act.caption}\n", "bold cyan")
    if (view := source.views().get(_DOMAIN)) is None:
        return caption
    view = replace(view, truth=story.true_errors)
    return Group(caption, render({_DOMAIN: view}, by_segment=False))
