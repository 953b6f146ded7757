"""The daemon's audit requests, with the answers that anyone has given to them."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import msgspec

from streamacc._config.config import Config
from streamacc._errors import ConfigError, InputError, StreamaccError
from streamacc._kafka import clients
from streamacc._kafka.clients.admin import partitions_of
from streamacc._kafka.clients.reader import LogReader
from streamacc._kafka.clients.writer import Outgoing, Producer
from streamacc._labels.audit.worklist import OPEN, Key, Reply, Task
from streamacc._records.attributes import Fields
from streamacc._records.record import AnswerRecord
from streamacc._wire.framing import key_of
from streamacc._wire.published import AuditRequest


class _Answer(AnswerRecord, omit_defaults=True):
    reopen: bool = False  # to the daemon an undo is a skip; to us the request is open again


@contextmanager
def open_requests(config: Config) -> Iterator["TopicRequests"]:
    kafka = config.kafka
    with clients.connected(kafka), ExitStack() as stack:
        readers = []
        for topic in kafka.audit_requests_topic, kafka.audit_answers_topic:
            if not (partitions := partitions_of(kafka, topic)):
                raise ConfigError(
                    f"there is no topic {topic}; give a domain an `audit.budget`, and start "
                    "`streamacc run` with this config first"
                )
            readers.append(stack.enter_context(closing(LogReader(kafka, topic, partitions))))
        producer = stack.enter_context(closing(Producer(kafka)))
        yield TopicRequests(config, readers[0], readers[1], producer)


class TopicRequests:
    def __init__(
        self, config: Config, requests: LogReader, answers: LogReader, producer: Producer
    ) -> None:
        self._config = config
        self._requests, self._answers, self._producer = requests, answers, producer
        self._tasks: dict[Key, Task] = {}
        self._expiry: dict[Key, float] = {}
        self._read_requests(requests.to_the_end())
        self._read_answers(answers.to_the_end())

    def tasks(self) -> dict[Key, Task]:
        """The newest first, since those tell the most about the present."""
        with self._explained():
            self._read_requests(self._requests.arrived())
            self._read_answers(self._answers.arrived())
        now = time.time()
        for key in [key for key, expiry in self._expiry.items() if expiry <= now]:
            del self._tasks[key], self._expiry[key]
        return dict(reversed(self._tasks.items()))

    def record(self, replies: Mapping[Key, Reply]) -> None:
        topic, records = self._config.kafka.audit_answers_topic, []
        for key, (status, label) in replies.items():
            answer = _Answer(*key, label or None, skip=not label, reopen=status == "open")
            records.append(Outgoing(topic, key_of(*key), msgspec.json.encode(answer)))
        with self._explained():
            self._producer.send(records)
            # Read them back, so that an earlier answer still on its way cannot overtake them.
            self._read_answers(
                self._answers.to_the_end(self._answers.end_offsets(self._answers.partitions))
            )

    def _read_requests(self, records: Iterable[Any]) -> None:
        for record in records:
            with suppress(msgspec.DecodeError, TypeError, ConfigError):  # not one of ours
                request = msgspec.json.decode(record.value, type=AuditRequest)
                key, settings = (request.domain, request.id), self._config.domain(request.domain)
                fields = Fields(tuple(request.context or ()), self._config.limits.record_bytes)
                context = fields.present(request.context) or {}
                self._tasks.setdefault(key, Task(request.probability, context, settings))
                self._expiry.setdefault(key, record.timestamp / 1000 + settings.audit.span)

    def _read_answers(self, records: Iterable[Any]) -> None:
        for record in records:
            # The daemon rejects what we pass over here, and says why.
            with suppress(msgspec.DecodeError, TypeError, InputError, KeyError):
                answer = msgspec.json.decode(record.value, type=_Answer)
                reply = Reply("skipped") if answer.skip else Reply("labelled", str(answer.label))
                task = self._tasks[key := (answer.domain, str(answer.id).strip())]
                self._tasks[key] = replace(
                    task, reply=OPEN if answer.reopen else task.checked(reply)
                )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except clients.KafkaError as error:
            raise StreamaccError(clients.explain(error, self._config.kafka)) from None
