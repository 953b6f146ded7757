"""Records and stored messages that cannot be taken as they are stop nothing else."""

import json
from contextlib import closing

import pytest
from kafka import KafkaProducer

from streamacc._config.config import parse_config
from streamacc._wire.framing import key_of, pack
from streamacc._wire.state import MonitorEntry, StateKey
from tests.faults.trial import launcher
from tests.support.daemon import Deployment, eventually, says

SPAM = {"domain": "spam", "outputs": {"a": 1, "b": 0, "c": 1}}


@pytest.fixture
def site(broker, tmp_path):
    with Deployment(broker, tmp_path) as deployment:
        deployment.create_topic(deployment.input)
        yield deployment


def test_records_with_no_kafka_timestamp_count_and_a_backlog_of_them_is_doubted(site, tmp_path):
    with Deployment(site.broker, tmp_path) as live:
        live.start().ready()
        live.send([SPAM] * 40, timestamp_ms=-1)
        live.settled({"spam": 40})

    site.send([SPAM] * 30, timestamp_ms=-1, partition=0)
    site.send([SPAM] * 30, timestamp_ms=-1, partition=1)
    site.send([SPAM], partition=1)
    assert "60 have no Kafka timestamp" in site.streamacc("check").stdout
    site.start()
    eventually(lambda: site.estimates()["spam", "majority"]["window"]["examples"] == 61)
    eventually(lambda: says(site.estimates()["spam", "majority"], "no Kafka timestamp"))


def test_a_batch_that_unpacks_past_the_limit_is_rejected_and_its_neighbours_count(site):
    padded = json.dumps(SPAM).encode() + b" " * 2**22
    sizes = {"batch_size": 2**28, "max_request_size": 2**28, "linger_ms": 60_000}
    site.send([SPAM], partition=0)
    with closing(
        KafkaProducer(bootstrap_servers=site.broker.bootstrap, compression_type="zstd", **sizes)
    ) as producer:
        for records in 10, 40:  # of 4 MiB each
            sent = [producer.send(site.input, padded, partition=0) for _ in range(records)]
            producer.flush()
            assert all(future.get() for future in sent)
    site.send([SPAM], partition=0)
    instance = site.start()
    site.settled({"spam": 12})
    assert instance.metric("streamacc_records_rejected_total", reason="too_large") == 40
    assert "unpacks to over 128 MiB; lower the producer's batch size" in instance.log
    assert "rejected as too_large" in site.streamacc("check").stdout


def test_stored_messages_that_cannot_be_read_are_set_aside_with_a_warning(site):
    site.config["domains"] = {"spam": {"audit": {"budget": 1}}}
    instance = site.start()
    site.send([SPAM] * 10)
    site.settled({"spam": 10})
    assert instance.stop() == 0

    config, state = parse_config(site.config), f"{site.name}-state"
    of_a_later_release = MonitorEntry(config.classes_hash("spam"), pack({}))
    site.send([pack(of_a_later_release)], state, key=StateKey("spam", "audit", "novel/0").pack())
    for kind in "drift", "model", "listing":
        site.send([b"\x01\xc1"], state, key=StateKey("spam", kind, "damaged").pack())
    site.send([b"\x09 of a later release"], f"{site.name}-join", partition=0)
    site.send([b"\x01\xa1\xff"], f"{site.name}-join-state", key=key_of("chunk", 0), partition=1)
    site.send([SPAM] * 5)

    instance = site.start().ready()
    eventually(lambda: site.estimates()["spam", "majority"]["window"]["examples"] == 15)
    eventually(lambda: says(site.estimates()["spam", "majority"], "waited to be joined"))
    for words in '"novel/0"', '"drift","damaged"', "-join[0]", "pending joins":
        assert any(words in line and "set aside" in line for line in instance.log.splitlines())
    assert instance.get("/-/healthy")[0] == 200


def test_a_thread_that_dies_fails_the_health_check_and_its_stage_begins_again(site):
    instance = site.start(launcher("first_delivery_fails")).ready()
    site.send([SPAM] * 10)
    eventually(lambda: instance.get("/-/healthy")[0] == 503)
    assert "estimating lost its thread" in instance.get("/-/healthy")[1]
    site.settled({"spam": 10})
