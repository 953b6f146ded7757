"""Plays the story to a daemon, in this process or through Kafka, and answers its audit requests."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec

from streamacc._config.config import Config
from streamacc._demo.story import DOMAIN, Story
from streamacc._errors import StreamaccError
from streamacc._kafka.clients import KafkaError, explain
from streamacc._kafka.clients.admin import partitions_of
from streamacc._kafka.clients.reader import LogReader
from streamacc._kafka.clients.writer import Outgoing, Producer
from streamacc._kafka.daemon import Daemon
from streamacc._records.record import Incoming
from streamacc._replay.local import LocalPipeline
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
        try:
            self._producer.send(records)
        except KafkaError as error:
            raise StreamaccError(explain(error, self._kafka)) from None

    def close(self) -> None:
        self._stop.set()
        self._running.result()
        self._requests.close()
        self._producer.close()

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (reason := self.source.unready()) is not None:
            if self._stop.is_set() or time.monotonic() > deadline:
                self._stop.set()
                self._running.result()
                raise StreamaccError(f"the daemon did not start ({reason})")
            time.sleep(0.1)
