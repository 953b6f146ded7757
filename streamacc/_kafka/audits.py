"""The audit as its commands see it on Kafka: requests, their answers, and recent examples."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

import msgspec

from streamacc._config.config import Config
from streamacc._counting.dry_run import DryRun
from streamacc._errors import ConfigError, InputError
from streamacc._kafka import clients
from streamacc._kafka.clients.admin import partitions_of, topic_sizes
from streamacc._kafka.clients.batches import rejection_of
from streamacc._kafka.clients.reader import LogReader, latest_records
from streamacc._kafka.clients.writer import Outgoing, Producer
from streamacc._labels.audit.worklist import OPEN, Key, Reply, Task
from streamacc._records.attributes import Fields
from streamacc._records.batch import id_key
from streamacc._records.reader import TopicReader
from streamacc._records.record import AnswerRecord, Record
from streamacc._records.rejection import Rejection
from streamacc._registry.store import SchemaStore
from streamacc._wire.framing import key_of
from streamacc._wire.published import AuditRequest

_MOST_RECORDS = 100_000  # of each topic
_MOST_BYTES = 20_000_000
_PATIENCE_MS = 10_000  # a person is waiting


class _ShortAnswer(AnswerRecord, omit_defaults=True):
    pass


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
        self._asked_again: dict[Key, int] = {}  # when, of an id that another example had
        self._read_requests(requests.to_the_end())
        self._read_answers(answers.to_the_end())

    def tasks(self) -> dict[Key, Task]:
        """The newest first, since those tell the most about the present."""
        with clients.explained(self._config.kafka):
            self._read_requests(self._requests.arrived())
            self._read_answers(self._answers.arrived())
        now = time.time()
        for key in [key for key, expiry in self._expiry.items() if expiry <= now]:
            del self._tasks[key], self._expiry[key]
            self._asked_again.pop(key, None)
        return dict(reversed(self._tasks.items()))

    @contextmanager
    def editing(self) -> Iterator[dict[Key, Task]]:
        """With no broker this fails first, so nothing that was "not saved" is sent later."""
        with clients.explained(self._config.kafka):
            self._catch_up()
        yield self.tasks()

    def record(self, replies: Mapping[Key, Reply]) -> None:
        topic, records = self._config.kafka.audit_answers_topic, []
        for key, (status, label) in replies.items():
            answer = _ShortAnswer(*key, label or None, skip=not label, reopen=status == "open")
            records.append(Outgoing(topic, key_of(*key), msgspec.json.encode(answer)))
        with clients.explained(self._config.kafka):
            self._producer.send(records)
            self._catch_up()  # so that an earlier answer still on its way cannot overtake them

    def _catch_up(self) -> None:
        ends = self._answers.end_offsets(self._answers.partitions, _PATIENCE_MS)
        answers = list(self._answers.to_the_end(ends))
        self._read_requests(self._requests.arrived())
        self._read_answers(answers)

    def _read_requests(self, records: Iterable[Any]) -> None:
        for record in records:
            with suppress(msgspec.DecodeError, TypeError, ConfigError):  # not one of ours
                request = msgspec.json.decode(record.value, type=AuditRequest)
                key, settings = (request.domain, request.id), self._config.domain(request.domain)
                fields = Fields(tuple(request.context or ()), self._config.limits.record_bytes)
                context = fields.present(request.context) or {}
                if self._tasks.pop(key, None):
                    self._asked_again[key] = record.timestamp
                self._tasks[key] = Task(request.probability, context, settings)
                self._expiry[key] = record.timestamp / 1000 + settings.audit.span

    def _read_answers(self, records: Iterable[Any]) -> None:
        for record in records:
            # The daemon rejects what we pass over here, and says why.
            with suppress(msgspec.DecodeError, TypeError, InputError, KeyError):
                answer = msgspec.json.decode(record.value, type=AnswerRecord)
                reply = Reply("skipped") if answer.skip else Reply("labelled", str(answer.label))
                task = self._tasks[key := (answer.domain, id_key(answer.id))]
                reply = OPEN if answer.skip and answer.reopen else task.checked(reply)
                if record.timestamp >= self._asked_again.get(key, record.timestamp):
                    self._tasks[key] = replace(task, reply=reply)


def recent_records(config: Config, domain: str) -> Iterator[Record]:
    """Those that have ids, and that the daemon would count in its window now."""
    kafka, dry_run, now = config.kafka, DryRun(config), time.time()
    schemas = SchemaStore(config)
    with clients.connected(kafka):
        sizes = topic_sizes(kafka, kafka.input_topics)
        for topic in filter(sizes.__contains__, kafka.input_topics):
            reader = TopicReader(config, topic, schemas)
            # The daemon is the one to report a bad row.
            pass_over = (lambda _: None) if reader.rows_stand_alone else None
            for record in _latest(config, topic, sizes[topic], now - config.longest_window):
                with suppress(Rejection):
                    rows = reader.records(record.key, record.value, record.headers, pass_over)
                    rows = [r for r in rows if r.domain == domain and (r.id is not None or r.ids)]
                    stamped = now if record.timestamp < 0 else record.timestamp / 1000
                    yield from dry_run.taken(rows, stamped, now, pass_over)


def _latest(config: Config, topic: str, partitions: int, since: float) -> Iterator[Any]:
    newest = latest_records(config.kafka, topic, range(partitions))
    glimpse = [record for record in newest if not rejection_of(record)]
    typical = sum(len(record.value or b"") for record in glimpse) / max(len(glimpse), 1)
    each = int(min(_MOST_RECORDS, _MOST_BYTES / max(typical, 1)) / partitions) + 1
    with closing(LogReader(config.kafka, topic, range(partitions))) as reader:
        ends = reader.end_offsets(reader.partitions)
        for partition, first in reader.first_since(reader.partitions, since).items():
            end = ends[partition]
            reader.seek(partition, end if first is None else max(first.offset, end - each))
        yield from (record for record in reader.to_the_end(ends) if not rejection_of(record))
