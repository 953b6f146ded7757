"""What waiting costs, and when it counts as being stuck."""

import socket
import threading
import uuid
from contextlib import closing

import pytest
from kafka.consumer.fetcher import Fetcher

from streamacc._config.sections import KafkaSettings
from streamacc._kafka import clients
from streamacc._kafka.clients import factory
from streamacc._kafka.clients.admin import Admin, Plan
from streamacc._kafka.clients.reader import Membership
from tests.support.broker import HOST, Broker


@pytest.mark.parametrize("make", [factory.consumer, factory.producer, factory.admin])
def test_mute_addresses_do_not_hold_up_a_live_one(broker, make):
    """Each would take the whole timeout, which is longer than a test may last."""
    with socket.create_server((HOST, 0)) as mute:
        addresses = (*[f"{HOST}:{mute.getsockname()[1]}"] * 5, broker.bootstrap)
        kafka = KafkaSettings(addresses, client={"bootstrap_timeout_ms": "900000"})
        clients.probe(kafka)
        with closing(make(kafka)) as client:
            assert client.config["bootstrap_timeout_ms"] == 900_000


def test_a_poll_does_not_spin_while_the_broker_is_frozen(tmp_path, monkeypatch):
    turns, fetch, topic = [], Fetcher.fetch_records, uuid.uuid4().hex
    with Broker(tmp_path) as broker:
        kafka = KafkaSettings((broker.bootstrap,))
        with closing(Admin(kafka)) as admin:
            admin.create(Plan(topic, 1, {}))
            admin.wait_for([topic])
        with closing(Membership(kafka, topic, [topic])) as group:
            (partition,) = group.next_assignment(threading.Event()).partitions
            group.seek(partition, 0)
            group.poll()
            broker.freeze()
            monkeypatch.setattr(
                Fetcher, "fetch_records", lambda *a, **k: turns.append(1) or fetch(*a, **k)
            )
            for _ in range(30):
                group.poll()
            broker.thaw()
    assert 0 < len(turns) <= 30 * 4
