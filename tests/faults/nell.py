"""NELL in three forms through one deployment: wide, split by classifier, and as KServe logs it."""

import csv
import json
import random
import subprocess
import time
from collections import defaultdict

import numpy as np

from benchmarks.datasets import NELL_THRESHOLD
from streamacc._config.domain import DomainSettings
from streamacc._config.sections import KafkaSettings
from streamacc._kafka.clients.reader import latest_values
from streamacc._kinds import KINDS
from streamacc._summaries.table import Table
from streamacc._wire.counts import Message, Part
from streamacc._wire.framing import unpack
from tests.faults.ledger import figures, figures_in
from tests.support.daemon import Deployment, eventually
from tests.support.programs import require

CLASSIFIERS = ("ADJ", "CMC", "CPL", "VERB")
FORMS = ("wide", "split", "kserve")
_TOPICS = 4  # for each form but the wide one
_PATIENCE = 600


def join_through_a_kill(broker, folder, paths, seed=0):
    """Check that every form gives the counts of the files, and say how many examples they hold."""
    scores = {path.stem: _scores(path) for path in paths}
    chance = random.Random(seed)
    split = [record for domain, rows in scores.items() for record in _split(domain, rows, chance)]
    events = [event for domain, rows in scores.items() for event in _events(domain, rows, chance)]
    chance.shuffle(split)
    chance.shuffle(events)

    with _Joining(broker, folder) as deployment:
        instances = [deployment.start(), deployment.start()]
        for instance in instances:
            instance.ready()
        deployment.send(record for domain, rows in scores.items() for record in _wide(domain, rows))
        deployment.scatter(split[0::3], events[0::3])
        eventually(lambda: all(each.metric("streamacc_pending_joins") for each in instances))
        deployment.scatter(split[1::3], events[1::3])
        instances[0].kill()
        deployment.start()
        deployment.scatter(split[2::3], events[2::3])

        forms = {f"{form}-{domain}": rows for form in FORMS for domain, rows in scores.items()}
        examples = {name: len(rows) for name, rows in forms.items()}
        estimates = deployment.settled(examples, patience=_PATIENCE)
        tables = deployment.stored_tables()
        for name, rows in forms.items():
            assert figures_in(estimates[name]) == figures(CLASSIFIERS, rows >= NELL_THRESHOLD), name
            assert tables[name] == Table.of(CLASSIFIERS, _cells(rows)), name
    return sum(map(len, scores.values()))


class _Joining(Deployment):
    def __init__(self, broker, folder):
        joined = {"classifiers": list(CLASSIFIERS), "join": {"timeout": "30m"}}
        super().__init__(
            broker,
            folder,
            defaults={"threshold": NELL_THRESHOLD, **joined},
            inputs={"*-kserve-*": {"preset": "kserve", "domain": "headers.ce_namespace"}},
            limits={"pending_joins": 10**6},  # shuffled, nearly every example pends at once
        )
        self._split = [f"{self.name}-split-{number}" for number in range(_TOPICS)]
        self._kserve = [f"{self.name}-kserve-{number}" for number in range(_TOPICS)]
        self.config["kafka"]["input_topics"] += self._split + self._kserve

    def scatter(self, split, events):
        """With no keys, so an example's outputs land on any partitions of any topics."""
        kcat = [require("kcat"), "-P", "-b", self.broker.bootstrap]
        options = ["-X", "sticky.partitioning.linger.ms=0", "-X", "enable.idempotence=true"]
        producer = self.producer()
        for number in range(_TOPICS):
            sent = [
                producer.send(self._kserve[number], json.dumps(value).encode(), headers=headers)
                for headers, value in events[number::_TOPICS]
            ]
            for future in sent:
                future.get()
            lines = "\n".join(split[number::_TOPICS]).encode()
            subprocess.run([*kcat, *options, "-t", self._split[number]], input=lines, check=True)

    def stored_tables(self):
        """Each domain's patterns, scores and all, as the counts topic holds them."""
        kafka = KafkaSettings(bootstrap_servers=(self.broker.bootstrap,))
        partitions = range(self.config["kafka"]["partitions"])
        parts = defaultdict(list)
        for value in latest_values(kafka, f"{self.name}-counts", partitions).values():
            if isinstance(message := unpack(value, Message), Part):
                parts[message.name].append(message.table.table())
        return {domain: Table.sum(tables) for domain, tables in parts.items()}


def _scores(path):
    rows = csv.DictReader(path.read_text().splitlines())
    return np.array([[float(row[name]) for name in CLASSIFIERS] for row in rows])


def _cells(rows):
    reader = KINDS["classes"].reader(DomainSettings(threshold=NELL_THRESHOLD), "any")
    return np.column_stack([reader.read_all(column) for column in rows.T])


def _wide(domain, rows):
    for start in range(0, len(rows), 5000):
        columns = rows[start : start + 5000].T.tolist()
        yield {"domain": f"wide-{domain}", "outputs": dict(zip(CLASSIFIERS, columns, strict=True))}


def _split(domain, rows, chance):
    """Each record is dated somewhere in the last five minutes."""
    now = time.time()
    for number, row in enumerate(rows.tolist()):
        for name, score in zip(CLASSIFIERS, row, strict=True):
            example = {"domain": f"split-{domain}", "id": str(number)}
            output = {
                "classifier": name,
                "output": score,
                "timestamp": now - chance.uniform(0, 300),
            }
            yield json.dumps(example | output)


def _events(domain, rows, chance):
    """Binary CloudEvents, for requests of up to fifty rows; each model's request is logged too."""
    start = 0
    while len(batch := rows[start : start + chance.randint(1, 50)]):
        for name, column in zip(CLASSIFIERS, batch.T.tolist(), strict=True):
            tensor = {"name": "score", "datatype": "FP64", "shape": [len(column)], "data": column}
            response = chance.choice([{"predictions": column}, {"outputs": [tensor]}])
            for kind, value in ("request", {"instances": ["…"]}), ("response", response):
                attributes = {
                    "specversion": "1.0",
                    "type": f"org.kubeflow.serving.inference.{kind}",
                    "id": f"r-{start}",
                    "namespace": f"kserve-{domain}",
                    "inferenceservicename": name,
                }
                yield [(f"ce_{key}", text.encode()) for key, text in attributes.items()], value
        start += len(batch)
