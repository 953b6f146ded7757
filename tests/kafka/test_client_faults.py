"""Each fault of kafka-python that we patch. If the client no longer shows one, drop its patch.

The session for AWS is in test_managed.py, beside its mocks.
"""

import asyncio
import random
import socket
import time
import uuid
from contextlib import closing, suppress
from types import SimpleNamespace
from unittest import mock

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.coordinator.consumer import ConsumerCoordinator
from kafka.future import Future
from kafka.net.compat import KafkaNetClient
from kafka.net.connection import KafkaConnection
from kafka.protocol.admin import ListGroupsRequest
from kafka.protocol.metadata import MetadataRequest

from streamacc._config.sections import KafkaSettings
from streamacc._kafka.clients import batches, workarounds
from streamacc._kafka.clients.admin import Admin, Plan
from streamacc._kafka.clients.network import Network, ProducerNetwork
from tests.support.broker import HOST
from tests.support.cluster import Link
from tests.support.fetches import batch, checksummed, fetched, marker

ZSTD = 4
both = pytest.mark.parametrize("client", ["theirs", "ours"])


def test_it_stops_at_a_header_key_that_is_not_text():
    data = checksummed(batch(0, [b"v"], headers=[("@@@", b"")]).replace(b"@@@", b"\xff\xff\xff"))
    assert len(fetched("ours", data).take(9)) == 1
    with pytest.raises(errors.CorruptRecordError):
        fetched("theirs", data).take(9)


def test_it_unpacks_a_batch_of_any_size():
    data = batch(0, [bytes(batches.MOST_BATCH_BYTES)], ZSTD)
    assert not fetched("ours", data).take(9)[0].value
    assert len(fetched("theirs", data).take(9)[0].value) == batches.MOST_BATCH_BYTES


def test_it_raises_at_a_marker_that_compaction_has_emptied():
    data = marker(0, 1, aborts=True, compacted=True) + batch(1, [b"v"])
    assert len(fetched("ours", data).take(9)) == 1
    with pytest.raises(RuntimeError, match="StopIteration"):
        fetched("theirs", data).take(9)


@both
def test_it_holds_on_to_a_fetch_that_has_failed(client):
    part = fetched(client, batch(0, [b"v"])[:-1] + b"?")
    with pytest.raises(errors.CorruptRecordError):
        part.take(9)
    assert (bool(part) and part.take(9) == []) == (client == "theirs")


@both
def test_it_polls_any_number_of_bytes(client):
    part = fetched(client, batch(0, [bytes(2**23)] * 4, ZSTD))
    fetcher = mock.MagicMock(_sensors=None)
    fetcher._subscriptions.assignment[part.topic_partition].position.offset = 0
    fetcher._append = Fetcher._append.__get__(fetcher)
    if client == "ours":
        workarounds.bound_the_bytes_of_a_poll(SimpleNamespace(_fetcher=fetcher))
    polled = {part.topic_partition: []}
    room = 100 - fetcher._append(polled, part, 100, True)
    assert (len(polled[part.topic_partition]), room) == {"theirs": (4, 96), "ours": (2, 0)}[client]


@both
def test_it_gives_offsets_without_those_of_a_partition_that_has_no_leader(broker, client):
    with closing(Admin(KafkaSettings((broker.bootstrap,)))) as admin:
        admin.create(Plan(topic := uuid.uuid4().hex, 2, {}))
        admin.wait_for([topic])
    led, leaderless = (TopicPartition(topic, n) for n in range(2))
    with closing(KafkaConsumer(bootstrap_servers=broker.bootstrap)) as consumer:
        consumer.end_offsets([led, leaderless])
        leader = consumer._cluster.leader_for_partition
        consumer._cluster.leader_for_partition = lambda p: leader(p) if p == led else -1
        if client == "ours":
            workarounds.wait_for_every_leader(consumer)
        with pytest.raises({"theirs": KeyError, "ours": errors.KafkaTimeoutError}[client]):
            consumer._fetcher.end_offsets([led, leaderless], 1000)


def test_it_waits_no_time_at_all_while_a_heartbeat_is_overdue():
    coordinator = mock.Mock(config={"enable_auto_commit": False}, time_to_next_heartbeat=lambda: 0)
    assert ConsumerCoordinator.time_to_next_poll(coordinator) == 0


def test_it_joins_again_if_a_join_has_ended_between_two_polls():
    coordinator = mock.MagicMock(_join_task=Future().success(b"an assignment"))
    coordinator.ensure_coordinator_ready_async = mock.AsyncMock(return_value=True)
    coordinator._manager.wait_for = mock.AsyncMock()
    coordinator._on_join_complete_async = mock.AsyncMock()
    assert asyncio.run(ConsumerCoordinator.join_group_async(coordinator, 1000))
    coordinator._manager.call_soon.assert_called_once_with(coordinator._do_join_and_sync_async)


@both
def test_it_hides_that_a_batch_was_too_large(broker, client):
    with closing(Admin(KafkaSettings((broker.bootstrap,)))) as admin:
        admin.create(Plan(topic := uuid.uuid4().hex, 1, {"max.message.bytes": "1000"}))
        admin.wait_for([topic])
    producer = KafkaProducer(bootstrap_servers=broker.bootstrap, linger_ms=5000)
    if client == "ours":
        workarounds.refuse_to_split_batches(producer)
    sent = [producer.send(topic, bytes(2000)) for _ in range(2)]
    try:
        producer.flush(30)
        failure = sent[0].exception
    except errors.KafkaError as error:
        failure = error
    workarounds.discard(producer)
    assert isinstance(failure, errors.MessageSizeTooLargeError) == (client == "ours"), failure


def test_it_waits_for_a_transaction_with_no_limit():
    manager = (producer := mock.Mock())._transaction_manager
    KafkaProducer.send_offsets_to_transaction(producer, {}, None)
    KafkaProducer.commit_transaction(producer)
    manager.send_offsets_to_transaction().wait.assert_called_once_with()
    manager.begin_commit().wait.assert_called_once_with()


def test_it_leaves_its_sender_running_if_it_is_closed_with_records_unsent():
    producer = mock.Mock(_closed=False, **{"flush.side_effect": errors.KafkaTimeoutError})
    with pytest.raises(errors.KafkaTimeoutError):
        KafkaProducer.close(producer, 0)
    assert not producer._sender.mock_calls


@pytest.fixture
def mute():
    """Takes connections, and says nothing."""
    with socket.create_server((HOST, 0)) as server:
        yield server


def network(client, *addresses, ours=Network, **options):
    kind = KafkaNetClient if client == "theirs" else ours
    return closing(kind(bootstrap_servers=list(addresses), **options))


def address_of(server):
    return f"{HOST}:{server.getsockname()[1]}"


def ends(net, future, seconds):
    deadline = time.monotonic() + seconds
    while not future.is_done and time.monotonic() < deadline:
        net._net.poll(timeout_ms=50, future=future)
    return future.is_done


@both
def test_it_gives_all_of_its_time_to_one_bootstrap_server(broker, mute, monkeypatch, client):
    with network(client, address_of(mute), broker.bootstrap) as net:
        nodes = net._manager.cluster.bootstrap_brokers()
        (first,) = (node for node in nodes if node.port == mute.getsockname()[1])
        monkeypatch.setattr(random, "choice", lambda _: first)
        with suppress(errors.KafkaTimeoutError):
            net._manager.bootstrap(timeout_ms=2000)
        assert bool(net._manager.cluster.brokers()) == (client == "ours")


@pytest.fixture
def silent(broker, client):
    """A network with a link to the broker 99, which has gone silent, and the true metadata."""
    with network(client, broker.bootstrap) as net, closing(Link(broker.bootstrap)) as link:
        net._manager.bootstrap(timeout_ms=30_000)
        answers = [net._manager.send(MetadataRequest(topics=[])) for _ in range(2)]
        assert all(ends(net, answer, 30) for answer in answers)
        true, made_up = (answer.value for answer in answers)
        made_up.brokers[0].node_id, made_up.brokers[0].port = 99, link.port
        made_up.brokers += true.brokers
        net._manager.cluster.update_metadata(made_up)
        net._manager.cluster.request_update = Future  # so that 99 stays listed
        assert ends(net, net._manager.send(ListGroupsRequest(), 99), 30)
        link.silence()
        yield net, true


@both
def test_it_asks_only_one_broker_what_any_of_them_knows(silent, client):
    net, _ = silent
    assert ends(net, net._manager.send(MetadataRequest(topics=[]), 99), 2) == (client == "ours")


@both
def test_it_waits_out_a_request_s_whole_timeout_on_a_silent_link(silent, client):
    net, _ = silent
    assert ends(net, net._manager.send(ListGroupsRequest(), 99, 4000), 3.3) == (client == "ours")


@both
def test_it_waits_for_a_broker_that_has_left_the_cluster(silent, client):
    net, metadata = silent
    answer = net._manager.send(ListGroupsRequest(), 99)
    net._manager.cluster.update_metadata(metadata)
    assert ends(net, answer, 0.5) == (client == "ours")


@both
def test_it_fails_requests_for_good_if_signing_in_again_is_refused(broker, monkeypatch, client):
    refusal = errors.SaslAuthenticationFailedError("Cannot change principals")
    monkeypatch.setattr(KafkaConnection, "_sasl_authenticate", mock.AsyncMock(side_effect=refusal))
    with network(client, broker.bootstrap) as net:
        link = net._manager.get_connection(net._manager.cluster.bootstrap_brokers()[0].node_id)
        assert ends(net, link.init_future, 30)
        net._net.call_soon(link._reauth._run)
        assert ends(net, link.close_future, 30)
    assert isinstance(link.close_future.exception, errors.RetriableError) == (client == "ours")


@both
def test_it_does_not_back_off_from_a_peer_that_hangs_up(mute, client):
    with network(client, address_of(mute), reconnect_backoff_ms=10_000) as net:
        (node,) = net._manager.cluster.bootstrap_brokers()
        link = net._manager.get_connection(node.node_id)
        ends(net, link.init_future, 0.2)
        mute.accept()[0].close()
        assert ends(net, link.init_future, 30)
        ends(net, Future(), 0.1)
        assert bool(net._manager.connection_delay(node.node_id)) == (client == "ours")


@both
def test_it_drops_what_a_peer_says_as_it_hangs_up(mute, client):
    with network(client, address_of(mute)) as net:
        (node,) = net._manager.cluster.bootstrap_brokers()
        transport = net._manager.run(net._manager._build_transport, node)
        with mute.accept()[0] as peer:
            peer.sendall(b"why")
        transport._protocol, transport._read = (protocol := mock.Mock()), True
        net._manager.run(transport._read_from_sock)
    assert protocol.data_received.called == (client == "ours")


@both
def test_its_producer_is_not_told_to_wait_for_a_broker_that_is_still_connecting(mute, client):
    with network(client, address_of(mute), ours=ProducerNetwork) as net:
        (node,) = net._manager.cluster.bootstrap_brokers()
        ready = "raised"
        with suppress(errors.KafkaConnectionError):
            ready = net.await_ready(node.node_id, 100)
        outcome = ready, bool(net.connection_delay(node.node_id))
    assert outcome == {"theirs": ("raised", False), "ours": (False, True)}[client]
