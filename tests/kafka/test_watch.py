import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
import yaml

from streamacc._config.config import parse_config
from streamacc._kafka.clients import factory
from tests.support.broker import free_port
from tests.support.daemon import Deployment, eventually


@pytest.fixture
def site(broker, tmp_path):
    with Deployment(broker, tmp_path, estimation={"methods": ["map", "ar"]}) as deployment:
        yield deployment


def estimate(domain, method, error, **figures):
    record = {
        "schema": 1,
        "domain": domain,
        "method": method,
        "time": "2026-01-02T03:04:05Z",
        "status": "ok",
        "warnings": [],
        "window": {"examples": 1000},
        "classifiers": {"bert": {"error": error, "coverage": 1, **figures}},
        "pairs": [],
    }
    return [domain, method], record


def publish(site, *pairs, commit=True):
    kafka = parse_config(site.config).kafka
    with closing(factory.producer(kafka, transactional_id=site.name)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        for key, record in pairs:
            value = record and json.dumps(record).encode()
            producer.send(site.output, value, json.dumps(key).encode()).get(30)
        (producer.commit_transaction if commit else producer.abort_transaction)()


@contextmanager
def watching(site, folder, stdout):
    (folder / "config.yaml").write_text(yaml.safe_dump(site.config))
    command = [sys.executable, "-m", "streamacc", "watch", "-c", folder / "config.yaml"]
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "40"}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=stdout, stderr=log, env=terminal)
    try:
        yield
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    finally:
        process.kill()


def test_piped_it_prints_the_latest_committed_estimates_and_then_each_change(site, tmp_path):
    site.create_topic(site.output, partitions=2, configs={"cleanup.policy": "compact"})
    publish(site, estimate("spam", "ar", 0.11), estimate("gone", "ar", 0.2))
    publish(site, estimate("spam", "ar", 0.12), estimate("spam", "map", 0.13))
    publish(site, (["gone", "ar"], None), (["stray"], {"not": "an estimate"}))
    publish(site, estimate("spam", "ar", 0.44), commit=False)
    out = tmp_path / "out"
    with out.open("w") as stdout, watching(site, tmp_path, stdout):
        first = eventually(lambda: "By agreement alone" in (text := out.read_text()) and text)
        assert "1 domain, as of 2026-01-02 03:04:05 UTC" in first
        assert first.index("13.00%") < first.index("12.00%")
        publish(site, estimate("zoo", "map", 0.3, drift={"baseline": 0.1, "degraded": True}))
        latest = eventually(
            lambda: "spam" in (t := out.read_text().partition("2 domains")[2]) and t
        )
        assert latest.index("zoo") < latest.index("spam")
    for unwanted in "11.00%", "44.00%", "gone", "\x1b":
        assert unwanted not in out.read_text()
    assert "not estimates" in (tmp_path / "log").read_text()


def test_on_a_terminal_it_waits_for_the_topic_and_redraws_in_place(site, tmp_path):
    screen, stdout = pty.openpty()
    os.set_blocking(screen, False)
    drawn = bytearray()

    def shows(text):
        drawn.extend(os.read(screen, 2**16))
        return text in drawn

    with watching(site, tmp_path, stdout):
        eventually(lambda: "waiting for the topic" in (tmp_path / "log").read_text())
        site.create_topic(site.output, partitions=1)
        eventually(lambda: shows(b"No estimates yet"))
        publish(site, estimate("spam", "map", 0.13))
        eventually(lambda: shows(b"13.00%"))
    assert b"\x1b[2K" in drawn.partition(b"No estimates yet")[2]  # the line was erased
    os.close(screen)
    os.close(stdout)


def test_a_broker_that_is_away_is_one_line(site):
    site.config["kafka"]["bootstrap_servers"] = f"127.0.0.1:{free_port()}"
    done = site.streamacc("watch")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "no Kafka broker answers" in done.stderr
