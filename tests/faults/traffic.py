"""Seeded, unkeyed input of every shape and codec, entered in a ledger once Kafka has it."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle

import numpy as np
from confluent_kafka import Producer

from streamacc._config.config import parse_config
from tests.faults.ledger import Ledger
from tests.support.daemon import eventually

DOMAINS = ("fraud", "spam", "toxic", "churn")
CLASSIFIERS = ("a", "b", "c", "d")
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
_ERRORS = (0.05, 0.1, 0.2, 0.3)
_TICK = 0.25
_PATIENCE = 240
_SINGLES = _JOINED = 5  # for each domain and tick; the rest go in a batch

SOUND = {"domain": DOMAINS[0], "outputs": dict.fromkeys(CLASSIFIERS, 1)}
POISON = {  # by the reason for which it is rejected
    "empty": [b"", None],
    "not_json": [
        b"not JSON",
        b'{"domain": "spam", "outp',
        b'{"domain": "\xff\xfe"}',
        b'{"domain": "spam", "outputs": {"a": ' + b"[" * 100_000 + b"]" * 100_000 + b"}}",
    ],
    "invalid_record": [
        b"null",
        SOUND | {"domain": 7},
        SOUND | {"outputs": "yes"},
        b"[" * 100_000,
    ],
    "invalid_output": [
        SOUND | {"outputs": {"a": 1, "b": {"c": 1}}},
        SOUND | {"outputs": {"a": [1, 0], "b": [1, "perhaps"]}},
        {"domain": DOMAINS[0], "id": "e", "classifier": "a", "output": {"c": 1}},
    ],
    "too_large": [SOUND | {"padding": "x" * 600_000}],
}


class Traffic:
    """It never writes to partition 0, which so stays idle."""

    def __init__(self, deployment, seed, rate):
        self.ledger = Ledger(CLASSIFIERS, parse_config(deployment.config).kafka.commit_interval)
        self.partitions = deployment.config["kafka"]["partitions"]
        self._deployment = deployment
        self._random = np.random.default_rng(seed)
        self._rate = rate
        self._ids = count()
        self._stop = threading.Event()
        self._flowing = None
        self._producers = []

    def start(self):
        self._stop.clear()
        self._producers = [self.producer({"compression.type": codec}) for codec in CODECS]
        self._flowing = ThreadPoolExecutor(1).submit(self._flow)

    def stop(self):
        self._stop.set()
        if self._flowing:
            self._flowing.result()
        self._producers = []

    def abort_a_transaction(self):
        """Sound records, which only their transaction's marker tells from the rest."""
        producer = self.producer({"transactional.id": f"{self._deployment.name}-in"})
        producer.init_transactions(_PATIENCE)
        producer.begin_transaction()
        self._send(producer, [SOUND | {"domain": domain} for domain in DOMAINS])
        producer.abort_transaction(_PATIENCE)

    def add_partition(self):
        """Write to one more, once every producer has heard of it."""
        topic = self._deployment.input
        for producer in self._producers:
            eventually(
                lambda p=producer: (
                    self.partitions in p.list_topics(topic, 30).topics[topic].partitions
                )
            )
        self.partitions += 1

    def _flow(self):
        held = {domain: ([], np.empty((0, len(CLASSIFIERS)), int)) for domain in DOMAINS}
        ticked = time.time() - _TICK
        for producer in cycle(self._producers):
            last, sent = self._stop.wait(_TICK), time.time()
            size = int(self._rate * min(sent - ticked, 30) / len(DOMAINS))
            records, whole, ticked = [], {}, sent
            for domain in DOMAINS:
                labels = self._labels(_SINGLES + size)
                # Each joined example lacks one output until the next tick, so some always pend.
                late, finished = held[domain]
                joined = self._labels(0 if last else _JOINED)
                pieces = [self._pieces(domain, row) for row in joined]
                held[domain] = [each.pop() for each in pieces], joined
                records += [*self._wide(domain, labels), *late, *(p for e in pieces for p in e)]
                whole[domain] = np.concatenate([labels, finished]).astype(bool)
            self._send(producer, records)
            for domain, labels in whole.items():
                self.ledger.enter(domain, labels, sent, time.time())
            if last:
                break

    def _send(self, producer, records):
        topic = self._deployment.input
        places = self._random.integers(1, self.partitions, len(records)).tolist()
        outcomes = []
        for record, place in zip(records, places, strict=True):
            producer.produce(
                topic, _json(record), partition=place, on_delivery=lambda e, _: outcomes.append(e)
            )
        producer.flush(_PATIENCE)
        assert outcomes == [None] * len(records), set(map(str, outcomes))

    def _labels(self, rows):
        wrong = self._random.random((rows, len(CLASSIFIERS))) < _ERRORS
        return ((self._random.random((rows, 1)) < 0.3) ^ wrong).astype(int)

    def _wide(self, domain, labels):
        for row in labels[:_SINGLES].tolist():
            yield {"domain": domain, "outputs": dict(zip(CLASSIFIERS, row, strict=True))}
        for start in range(_SINGLES, len(labels), 5000):
            columns = labels[start : start + 5000].T.tolist()
            yield {"domain": domain, "outputs": dict(zip(CLASSIFIERS, columns, strict=True))}

    def _pieces(self, domain, row):
        example = {"domain": domain, "id": f"e{next(self._ids)}"}
        order = self._random.permutation(len(CLASSIFIERS))
        return [example | {"classifier": CLASSIFIERS[k], "output": int(row[k])} for k in order]

    def producer(self, options):
        """librdkafka's, set to give up on a silent broker soon."""
        plain = {
            "bootstrap.servers": self._deployment.broker.bootstrap,
            "enable.idempotence": True,
            "linger.ms": 100,
            "topic.metadata.refresh.interval.ms": 2000,
            "metadata.max.age.ms": 600_000,
            "socket.timeout.ms": 4000,
            "socket.connection.setup.timeout.ms": 4000,
            "reconnect.backoff.max.ms": 500,
            "log_level": 0,
        }
        return Producer(plain | options)


def _json(record):
    return json.dumps(record).encode()
