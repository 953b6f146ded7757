from contextlib import closing

import pytest

from streamacc._config.config import parse_config
from streamacc._kafka.clients import factory
from tests.support.broker import free_port
from tests.support.daemon import Deployment


@pytest.fixture
def site(broker, tmp_path):
    with Deployment(broker, tmp_path) as deployment:
        yield deployment


def test_it_shows_how_records_would_count_and_changes_nothing(site):
    site.create_topic(site.input)
    site.send(
        [
            {"domain": "spam", "id": "m-1", "outputs": {"rules": 0, "bert": 0.93, "old": None}},
            {"domain": "spam", "ids": ["m-2", "m-3"], "outputs": {"rules": [1, 0]}},
            {"domain": "spam", "id": "\x1b[2J", "classifier": "bert", "output": 0.4},
            {"domain": "spam", "outputs": {"judge": "maybe"}},
            b"\0\0\0\0\1avro",
            b"\0\0\0\0\2avro",
        ]
    )
    done = site.streamacc("check")
    assert done.returncode == 0, done.stderr
    for expected in (
        f"`run` will create {site.output}",
        "3 understood, 3 rejected",
        "id m-1: rules 0 -> class 0, bert 0.93 -> class 1, old null -> no output",
        "id m-2: rules 1 -> class 1 (the first of 2 rows)",
        r"id \x1b[2J: bert 0.4 -> class 0",
        "rejected as invalid_output: 'maybe'",
        "Schema Registry framing",
        "(and 1 like it)",
    ):
        assert expected in done.stdout
    with closing(factory.admin(parse_config(site.config).kafka)) as admin:
        assert [name for name in admin.list_topics() if site.name in name] == [site.input]
        assert site.name not in str(admin.list_groups())


def test_it_reads_only_the_latest_records_and_through_the_mapping(site):
    site.config["inputs"] = {site.input: {"preset": "kserve", "domain": "'spam'"}}
    site.create_topic(site.input, partitions=1)
    site.send([b"of an older shape"] * 10)
    for kind in "request", "response":
        attributes = {"type": f"org.kubeflow.serving.inference.{kind}", "id": "r"}
        attributes["inferenceservicename"] = "bert"
        headers = [(f"ce_{name}", text.encode()) for name, text in attributes.items()]
        site.send([{"predictions": [0.9, 0.1]}] * 50, headers=headers)
    done = site.streamacc("check")
    assert "50 understood, 0 rejected, 50 filtered out" in done.stdout
    assert "[0] at 109: domain spam, id r/0: bert 0.9 -> class 1" in done.stdout


def test_it_fails_when_no_record_of_a_topic_would_count(site):
    site.create_topic(site.input)
    site.send([{"domain": "spam", "model": "bert", "score": 0.9}])
    done = site.streamacc("check")
    assert done.returncode == 2
    assert "`inputs` maps other shapes" in done.stdout
    assert site.input in done.stderr


def test_it_says_what_to_create_when_the_daemon_may_not(site):
    site.config["kafka"]["create_topics"] = False
    site.create_topic(site.input)
    done = site.streamacc("check")
    assert done.returncode == 2
    assert f"{site.input}: no records yet" in done.stdout
    assert f"--create --topic {site.name}-counts" in done.stderr


def test_a_sound_config_with_no_broker_gets_that_far(site):
    site.config["kafka"]["bootstrap_servers"] = f"127.0.0.1:{free_port()}"
    done = site.streamacc("check")
    assert done.returncode == 1
    assert done.stdout.startswith("config      ok")
    assert "no Kafka broker answers" in done.stderr
