"""Records that their topic refuses wait on a topic of ours, so that they stop nothing else.

They get there in the transaction that they belong to, and leave in one with their offsets. So each
arrives once, whatever happens to an instance meanwhile.
"""

import math
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress

from streamacc._config.config import Config
from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError, StreamaccError
from streamacc._kafka.clients import KafkaError, TopicPartition
from streamacc._kafka.clients.admin import Admin, partitions_of
from streamacc._kafka.clients.failures import WriteRefused
from streamacc._kafka.clients.reader import Assignment, Membership
from streamacc._kafka.clients.writer import Outgoing, Writer
from streamacc._kafka.stage import Refusals, Stage
from streamacc._kafka.topics import (
    create_topics,
    destinations,
    ensure_topics,
    unsent_plan,
    unsent_topic,
)
from streamacc._telemetry import Telemetry
from streamacc._units import MINUTE

_RETRY_SECONDS = 5
_HANDOVER_SECONDS = 30  # by then the relay has met the refusal, and it sees the mending


class DivertingWriter(Writer):
    """It makes the unsent topic when it first needs it."""

    def __init__(self, kafka: KafkaSettings, refusals: Refusals) -> None:
        super().__init__(kafka)
        self._refusals = refusals
        self._diverted: dict[str, float] = {}  # until when

    def commit(
        self,
        records: Iterable[Outgoing],
        offsets: Mapping[TopicPartition, tuple[int, str]],
        assignment: Assignment | None,
    ) -> None:
        kafka, records = self._kafka, list(records)
        places = {topic: number for number, topic in enumerate(destinations(kafka))}
        diverted = {topic for topic, until in self._diverted.items() if until > time.monotonic()}
        while True:
            started, unsent = time.monotonic(), unsent_topic(kafka)
            routed = [
                r._replace(topic=unsent, partition=places[r.topic]) if r.topic in diverted else r
                for r in records
            ]
            try:
                super().commit(routed, offsets, assignment)
            except WriteRefused as refusal:
                if refusal.topic not in places or not self._can_divert(refusal):
                    self._refusals.note(refusal, MINUTE)
                    raise
                # Trying again holds up all the rest, so that gets a tenth of the time at most.
                rest = _RETRY_SECONDS + 10 * (time.monotonic() - started)
                self._refusals.note(refusal, min(rest, _HANDOVER_SECONDS))
                self._diverted[refusal.topic] = time.monotonic() + rest
                diverted.add(refusal.topic)
            else:
                self._refusals.clear({record.topic for record in routed})
                return

    def _can_divert(self, refusal: WriteRefused) -> bool:
        with closing(Admin(self._kafka)) as admin:
            try:
                if not admin.partitions([unsent_topic(self._kafka)]):
                    create_topics(admin, self._kafka, [unsent_plan(self._kafka)])
            except ConfigError as error:
                refusal.reason += f"; its records have nowhere to wait: {error}"
                return False
        return True


class RelayStage(Stage):
    """Sends them on once their topic takes them. It idles until there is an unsent topic."""

    name = "relaying"

    def __init__(
        self, config: Config, telemetry: Telemetry, stop: threading.Event, others: list[Stage]
    ) -> None:
        super().__init__(config, telemetry, stop)
        self._others = others
        self._topic = unsent_topic(config.kafka)

    def run(self) -> None:
        looked = -math.inf
        self._worked()
        while not self._stop.wait(1):
            self._worked()
            needed = any(stage.refusals.reason() for stage in self._others)
            with suppress(KafkaError, StreamaccError, OSError):  # the other stages tell of it
                if needed or time.monotonic() > looked + MINUTE:
                    if partitions_of(self._config.kafka, self._topic):
                        break
                    looked = time.monotonic()
        super().run()

    def _membership(self) -> Membership:
        return Membership(self._config.kafka, self._topic, [self._topic])

    def _serve(self, group: Membership, assignment: Assignment) -> None:
        for partition in assignment.partitions:
            stored, first = group.committed(partition), group.first_offsets([partition])[partition]
            group.seek(partition, max(first, stored.offset if stored else 0))
        self.refusals.clear()
        group.resume()
        topics, retry = dict(enumerate(destinations(self._config.kafka))), math.inf
        with closing(Writer(self._config.kafka)) as writer:
            while not self._stop.is_set():
                self._worked()
                if time.monotonic() > retry:
                    retry = math.inf
                    with suppress(KafkaError, StreamaccError):  # the topic may have been deleted
                        ensure_topics(self._config)
                    group.resume()
                for partition, records in group.poll().items():
                    if (topic := topics.get(partition.partition)) is None:
                        continue  # the config has no such topic any more
                    outgoing = [Outgoing(topic, record.key, record.value) for record in records]
                    offsets = {partition: (records[-1].offset + 1, "")}
                    try:
                        writer.commit(outgoing, offsets, assignment)
                        self.refusals.clear([topic])
                    except WriteRefused as refusal:
                        self.refusals.note(refusal, math.inf)
                        group.seek(partition, records[0].offset)
                        group.pause(partition)
                        retry = time.monotonic() + _RETRY_SECONDS
