"""Late labels among the lines of `run --input`."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.support.commands import streamacc
from tests.support.stream import START

OLD = START - 10**8


def last_estimate(tmp_path, lines, truth, **sections):
    config = {"http": {"port": 0}, "defaults": {"truth": truth, "methods": ["majority"]}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config | sections))
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    arguments = "-c", tmp_path / "config.yaml", "--input", tmp_path / "log.jsonl"
    return json.loads(run(*arguments).splitlines()[-1])


def run(*arguments):
    command = [sys.executable, "-m", "streamacc", "run", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_an_old_log_with_its_first_report_ahead_of_its_example(tmp_path):
    reports = [{"domain": "d", "id": n, "label": 1} for n in range(0, 50, 5)]
    examples = [
        {"domain": "d", "id": n, "outputs": {"a": 0}, "timestamp": OLD + 60 * n} for n in range(50)
    ]
    lines = [reports[0], *examples, *reports[1:]]
    found = last_estimate(tmp_path, lines, {"reported": "positives", "within": "9m"})
    assert (found["audit"]["labels"], found["audit"]["waiting"]) == (40, 10)
    assert found["classifiers"]["a"]["audited"]["error"] == pytest.approx(0.2)


def test_a_mapped_output_called_label_is_no_true_label(tmp_path):
    mapping = {"domain": "value.domain", "id": "value.id", "outputs": "value.by"}
    examples = [{"domain": "d", "id": n, "label": 1, "by": {"a": 1}} for n in range(4)]
    labels = [{"domain": "d", "id": n, "label": int(n > 0)} for n in range(4)]
    truth, inputs = {"reported": "random", "within": "1d"}, {"classifier-outputs": mapping}
    found = last_estimate(tmp_path, examples + labels, truth, inputs=inputs)
    assert found["classifiers"]["a"]["audited"]["error"] == 0.25


def test_on_kafka_a_domain_with_truth_needs_a_topic_of_labels(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("defaults: {truth: {reported: positives, within: 1d}}")
    ran = streamacc("run", "-c", path)
    assert (ran.code, "name the topics of its labels" in ran.err) == (2, True)
