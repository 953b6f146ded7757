"""Plays the story to a daemon, in this process or through Kafka, and answers its audit requests."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
from kafka import TopicPartition

from streamacc._config.config import Config
from streamacc._demo.story import DOMAIN, Story
from streamacc._engine.local import LocalPipeline
from streamacc._errors import StreamaccError
from streamacc._formats.record import Incoming
from streamacc._kafka import clients
from streamacc._kafka.daemon import Daemon
from streamacc._wire.published import AuditRequest


class LocalStage:
    """It keeps the story's own time, so a busy machine sees the same story, only later."""

    def __init__(self, config: Config, story: Story) -> None:
        self.source = LocalPipeline(config, time.perf_counter)
        self._story = story
        self._step = config.domain(DOMAIN).window.pane_seconds
        self._start = (time.time() // self._step - 0.5) * self._step  # in the middle of a pane

    def step(self) -> None:
        batch = self._story.next_batch()
        now = self._start + self._story.steps * self._step
        self.source.read([Incoming("demo", 0, self._story.steps, now * 1000, batch)], now, now + 1)
        for request in self.source.refresh(now).requests:
            if answer := self._story.answer(request.id):
                self.source.read_answer(Incoming("answers", 0, 0, now * 1000, answer), now)

    def close(self) -> None:
        """Nothing is held."""


_PATIENCE_SECONDS = 120


class KafkaStage:
    def __init__(self, config: Config, story: Story, stop: threading.Event) -> None:
        self.source = Daemon(config, stop)
        self._kafka = kafka = config.kafka
        self._story = story
        self._stop = stop
        self._running = ThreadPoolExecutor(1).submit(self.source.run)
        self._wait_until_ready()
        self._producer = clients.producer(kafka)
        self._requests = clients.consumer(kafka, auto_offset_reset="latest")
        numbers = self._requests.partitions_for_topic(kafka.audit_requests_topic)
        self._requests.assign([TopicPartition(kafka.audit_requests_topic, n) for n in numbers])

    def step(self) -> None:
        self._producer.send(self._kafka.input_topics[0], self._story.next_batch())
        for records in self._requests.poll(50, max_records=10_000).values():
            for record in records:
                request = msgspec.json.decode(record.value, type=AuditRequest)
                if answer := self._story.answer(request.id):
                    self._producer.send(self._kafka.audit_answers_topic, answer)

    def close(self) -> None:
        self._stop.set()
        self._running.result()
        self._requests.close(timeout_ms=1_000)

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (reason := self.source.unready()) is not None:
            if self._stop.is_set() or time.monotonic() > deadline:
                self._stop.set()
                self._running.result()
                raise StreamaccError(f"the daemon did not start ({reason})")
            time.sleep(0.1)
