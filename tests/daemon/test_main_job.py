"""Real outputs in through Kafka; error rates out to the topic and to Prometheus."""

import pytest

from benchmarks.datasets import NELL_THRESHOLD
from tests.support.commands import streamacc
from tests.support.daemon import Deployment, eventually

METHODS = ["ar", "map"]


def test_nell_through_kafka_gives_what_estimate_gives_before_and_after_a_restart(
    broker, data, tmp_path
):
    files = sorted((data / "nell").glob("*.csv"))
    flags = ["--ignore", "Real", "--threshold", NELL_THRESHOLD, "--method", "ar", "--method", "map"]
    expected = streamacc("estimate", *files, *flags, "--json").records
    rows = {file.stem: len(file.read_text().splitlines()) - 1 for file in files}
    assert len(expected) == 2 * len(rows) == 30

    settings = {"estimation": {"methods": METHODS}, "defaults": {"threshold": NELL_THRESHOLD}}
    with Deployment(broker, tmp_path, **settings) as deployment:
        instance = deployment.start().ready()
        sent = deployment.streamacc("send", "--shuffle", "--ignore", "Real", *files)
        assert sent.returncode == 0, sent.stderr
        deployment.settled(rows, "map")
        assert instance.metric("streamacc_examples_total") == sum(rows.values())
        check(deployment, instance, rows, expected)
        assert instance.stop() == 0

        before = deployment.estimates()
        deployment.send([b"?"], f"{deployment.name}-state", key=b'["bird","a later kind",""]')
        instance = deployment.start().ready()
        eventually(lambda: all(e != before[key] for key, e in deployment.estimates().items()))
        check(deployment, instance, rows, expected)
        assert instance.metric("streamacc_examples_total") == 0  # nothing was read again


def check(deployment, instance, rows, expected):
    windows = instance.samples("streamacc_window_examples")
    assert {sample.labels["domain"]: sample.value for sample in windows} == rows
    published = deployment.estimates()
    scraped = {
        tuple(sample.labels[label] for label in ("domain", "method", "classifier")): sample.value
        for sample in instance.samples("streamacc_error_ratio")
    }
    for wanted in expected:
        key = wanted["domain"], wanted["method"]
        assert published[key]["window"]["examples"] == rows[wanted["domain"]]
        for name, figures in wanted["classifiers"].items():
            error = pytest.approx(figures["error"], abs=0.001)
            assert published[key]["classifiers"][name]["error"] == error
            assert scraped[*key, name] == error
