"""confluent-kafka's serializers, a real registry, a real broker and the daemon."""

import json

import numpy as np
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from tests.faults.ledger import figures, figures_in
from tests.formats.messages import message_class
from tests.formats.producers import BY_TOPIC, FORMATS, Producer
from tests.support.daemon import Deployment, eventually, is_whole

ROUND = 150


class Site(Deployment):
    """Each format has a topic and a domain, and their twin is plain JSON."""

    def __init__(self, broker, folder, registry):
        super().__init__(
            broker, folder, schema_registry={"url": registry.url}, defaults={"threshold": 0.7}
        )
        self.topics = {form: f"{self.name}-{form}" for form in FORMATS}
        self.config["kafka"]["input_topics"] += self.topics.values()
        self.config["kafka"]["dead_letter_topic"] = self.dead = f"{self.name}-dead"
        self.labels = np.empty((0, 3), bool)
        self._url = registry.url
        self._random = np.random.default_rng(0)
        for topic in self.config["kafka"]["input_topics"]:
            self.create_topic(topic, partitions=2)

    def written(self, version):
        """A round of records by topic. Many of b's scores are right on the threshold."""
        labels = self._random.random((ROUND, 3)) < 0.4
        self.labels = np.concatenate([self.labels, labels])
        examples = [
            {"id": f"m-{n}", "outputs": {"a": int(a), "b": 0.7 if b else 0.3, "c": c}}
            for n, (a, b, c) in enumerate(labels.tolist())
        ]
        records = {
            self.input: [(json.dumps(e | {"domain": "twin"}).encode(), []) for e in examples]
        }
        for form, topic in self.topics.items():
            producer = Producer(self._url, topic, form, version)
            records[topic] = [producer.write(e | {"domain": form}) for e in examples]
        return records

    def produce(self, records):
        for topic, written in records.items():
            self.send([value for value, _ in written], topic)

    def examples(self):
        return {d: e["window"]["examples"] for (d, _), e in self.estimates().items()}

    def check_counts(self):
        domains = dict.fromkeys(("twin", *FORMATS), len(self.labels))
        for domain, estimate in self.settled(domains).items():
            assert figures_in(estimate) == figures("abc", self.labels), domain


def test_each_format_counts_as_its_json_twin_across_a_change_of_schema_and_an_outage(
    broker, registry, tmp_path
):
    with Site(broker, tmp_path, registry) as site:
        first = site.written(version=1)
        site.produce(first)
        daemon = site.start().ready()
        site.check_counts()

        second = site.written(version=2)
        with registry.frozen():
            site.produce(second)
            waiting = {"twin": 2 * ROUND} | dict.fromkeys(FORMATS, ROUND)
            eventually(lambda: site.examples() == waiting)
            eventually(lambda: not is_whole(site.estimates()["avro", "majority"]))
            assert site.examples() == waiting
            assert daemon.metric("streamacc_consumer_lag_records") == len(FORMATS) * ROUND
            assert daemon.get("/-/healthy")[0] == 200
            assert f"the Schema Registry at {registry.url} cannot be reached" in daemon.log
            assert daemon.stop() == 0  # what waits must also outlast a restart
            daemon = site.start()
            eventually(lambda: "cannot be reached" in daemon.log)
        site.check_counts()
        assert site.read(site.dead) == []

        site.send([b"\0\0\0\x30\x39payload", b"\0\xff\0\0\0payload"], site.topics["avro"])
        site.produce(site.written(version=1))
        site.check_counts()
        letters = eventually(lambda: site.read(site.dead))
        assert [letter["reason"] for _, letter in letters] == ["schema_registry"] * 2

        checked = site.streamacc("check")
        assert checked.returncode == 2
        assert "cannot tell 0 from no output in Outputs.a, Outputs.b;" in checked.stderr
        site.config["inputs"] = {site.topics["protobuf"]: {"unset": "zero"}}
        checked = site.streamacc("check")
        assert "no domain would start again" in checked.stdout
        assert checked.returncode == 0, checked.stderr
        assert f"registry    ok: {registry.url}" in checked.stdout
        for form in FORMATS:
            assert f"domain {form}, id m-" in checked.stdout
        with registry.frozen():
            checked = site.streamacc("check")
        assert checked.returncode == 1
        assert "cannot be reached" in checked.stderr


def test_late_labels_come_in_protobuf_and_a_label_of_0_survives(broker, registry, tmp_path):
    truth = {"spam": {"truth": {"reported": "random", "within": "1h"}}}
    sections = {"schema_registry": {"url": registry.url}, "domains": truth}
    with Deployment(broker, tmp_path, **sections) as site:
        site.config["kafka"]["truth_topics"] = [topic := f"{site.name}-truth"]
        site.start().ready()
        ids = [f"m-{n}" for n in range(200)]
        outputs = {"a": [0] * 200, "b": [0, 1] * 100, "c": [0, 0, 0, 1] * 50}
        site.send([{"domain": "spam", "ids": ids, "outputs": outputs}])
        label = message_class(
            "Label", "message Label {string domain=1; string id=2; int32 label=3;}"
        )
        serialize = ProtobufSerializer(label, SchemaRegistryClient({"url": registry.url}), BY_TOPIC)
        context = SerializationContext(topic, "value")
        site.send([serialize(label(domain="spam", id=n, label=0), context) for n in ids], topic)

        def audited_errors():
            (first,) = (e for e in site.estimates().values() if "audit" in e)
            assert first["audit"]["labels"] == len(ids)
            return {name: c["audited"]["error"] for name, c in first["classifiers"].items()}

        eventually(lambda: any("audit" in e for e in site.estimates().values()))
        assert eventually(audited_errors) == pytest.approx({"a": 0, "b": 0.5, "c": 0.25}, abs=0.02)
        assert ": label 0" in site.streamacc("check").stdout
