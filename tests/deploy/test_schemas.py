"""The published JSON Schemas and the example consumer, against a real daemon's records."""

import json
import subprocess
import sys
from itertools import product

import msgspec
import pytest
from jsonschema import Draft202012Validator

from streamacc._metrics import METRICS, Noise
from streamacc._records.record import AnswerRecord, Record
from streamacc._results import Estimate
from streamacc._wire import published
from tests.deploy.traffic import DOMAIN, HEALTHY, SETTINGS, Traffic
from tests.support.daemon import Deployment, eventually
from tests.support.manual import ROOT, schema
from tests.web.views import MEASURED, estimate, prompts

SHAPES = {
    "input": Record,
    "estimate": Estimate,
    "dead-letter": published.DeadLetter,
    "label": published.CombinedLabel,
    "audit-request": published.AuditRequest,
    "audit-answer": AnswerRecord,
}
ACCEPTED = [
    {"domain": "pair", "id": 17, "outputs": {"a": 0.93, "b": False, "c": None}, "other": "field"},
    {"domain": "pair", "outputs": {"a": [0, 1], "b": [0.02, 0.71]}},
    {"domain": "joined", "id": "m-20", "classifier": "a", "output": "yes"},
]
REJECTED = [
    {"outputs": {"a": 1}},
    {"domain": "pair"},
    {"domain": "pair", "outputs": [1, 0]},
    {"domain": "pair", "outputs": {"a\n b": 1}},
    {"domain": "pair", "classifier": "a", "output": 1},
    {"domain": "pair", "outputs": {"a": 1}, "timestamp": 1_800_000_000_000},
]
NOT_JSON = [None, b"\xff" * 70_000]


def validator(name):
    return Draft202012Validator(schema(name))


def fields(part):
    """The names of the properties anywhere in a schema."""
    if isinstance(part, dict):
        return set(part.get("properties", ())) | fields(list(part.values()))
    return set().union(*map(fields, part)) if isinstance(part, list) else set()


@pytest.mark.parametrize("name", SHAPES)
def test_a_schema_is_valid_and_has_the_fields_that_the_code_has(name):
    Draft202012Validator.check_schema(schema(name))
    assert fields(schema(name)) == fields(msgspec.json.schema(SHAPES[name]))


@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: metric.name)
def test_the_estimate_schema_checks_every_metric_in_the_domain_and_in_segments(metric):
    check = validator("estimate")
    for field, in_segment in product(filter(None, (metric.name, metric.interval_field)), (0, 1)):
        record = (MEASURED if issubclass(metric.reads, Noise) else prompts()).to_dict()
        check.validate(record)
        part = record["segments"][0] if in_segment else record
        (next(iter(part["classifiers"].values())) if metric.of_classifier else part)[field] = "?"
        assert not check.is_valid(record), field


def test_only_an_ok_estimate_may_have_errors():
    assert validator("estimate").is_valid(estimate().to_dict())
    assert not validator("estimate").is_valid(estimate(status="failed", reason="?").to_dict())


@pytest.fixture(scope="module")
def deployment(broker, tmp_path_factory):
    with Deployment(broker, tmp_path_factory.mktemp("schemas"), **SETTINGS) as deployment:
        name = deployment.name
        deployment.config["kafka"] |= {
            "dead_letter_topic": f"{name}-dead",
            "labels_topic": f"{name}-labels",
        }
        daemon = deployment.start().ready()
        with Traffic(deployment) as traffic:
            deployment.send(ACCEPTED + REJECTED + NOT_JSON, key=b"0")
            eventually(traffic.answer_requests)
            eventually(lambda: deployment.read(f"{name}-labels"))

            def full():
                bert = deployment.estimates()[DOMAIN, "auto"]["classifiers"]["bert"]
                return bert["audited"] and bert["drift"]

            eventually(full)
        daemon.stop()
        yield deployment


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("estimate", "output_topic"),
        ("dead-letter", "dead_letter_topic"),
        ("label", "labels_topic"),
        ("audit-request", "audit_requests_topic"),
        ("audit-answer", "audit_answers_topic"),
    ],
)
def test_real_records_fit_their_schema(deployment, name, key):
    records = [value for _, value in deployment.read(deployment.config["kafka"][key]) if value]
    assert records
    check = validator(name)
    for record in records[-500:]:
        check.validate(record)


def test_the_input_schema_and_the_daemon_accept_the_same_records(deployment):
    assert list(filter(validator("input").is_valid, ACCEPTED + REJECTED)) == ACCEPTED
    letters = [letter for _, letter in deployment.read(f"{deployment.name}-dead")]
    values = [msgspec.convert(letter, published.DeadLetter) for letter in letters]
    dead = {letter.value for letter in values if letter.value and not letter.truncated}
    assert dead == {json.dumps(record).encode() for record in REJECTED}
    assert len(letters) == len(REJECTED + NOT_JSON)


def test_the_example_consumer_prints_errors_and_passes_over_tombstones(deployment):
    topic = f"{deployment.name}-replayed"
    deployment.create_topic(topic, partitions=1)
    records = [value for _, value in deployment.read(deployment.output) if value]
    records.sort(key=lambda record: record["status"] == "ok")
    deployment.send([None, *records], topic, key=b"0")
    command = [sys.executable, ROOT / "examples/consumer.py", deployment.broker.bootstrap, topic]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as consumer:
        line = consumer.stdout.readline()
        consumer.kill()
    assert all(word in line for word in (DOMAIN, *HEALTHY))
