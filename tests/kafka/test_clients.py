import socketserver
import threading
import uuid
from contextlib import closing, contextmanager

import pytest
from kafka import TopicPartition, errors

from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError
from streamacc._kafka import clients
from streamacc._kafka.clients import factory
from tests.support.broker import free_port

QUICK = {"bootstrap_timeout_ms": "300"}
OAUTH = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "OAUTHBEARER"}
TOKEN_FILE = OAUTH | {"sasl_oauth_token_file": "token"}
CREDENTIALS = OAUTH | {"sasl_oauth_client_id": "id", "sasl_oauth_client_secret": "secret"}


def new_topic(kafka, **configs):
    name = uuid.uuid4().hex
    with closing(factory.admin(kafka)) as admin:
        admin.create_topics(
            {name: {"num_partitions": 1, "replication_factor": 1, "configs": configs}}
        )
    return name


def first_value(kafka, topic):
    with closing(factory.consumer(kafka, consumer_timeout_ms=30_000)) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        return next(consumer).value


@contextmanager
def server(answer):
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            answer(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listening:
        listening.daemon_threads = True
        threading.Thread(target=listening.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{listening.server_address[1]}"
        finally:
            listening.shutdown()


@pytest.mark.parametrize(
    ("client", "message"),
    [
        ({"isolation_level": "read_uncommitted"}, "isolation_level: .*exactly once"),
        ({"enable_auto_commit": "true"}, "enable_auto_commit: .*exactly once"),
        ({"acks": "1"}, "acks: .*exactly once"),
        ({"value_serializer": "json"}, "value_serializer: it cannot be set"),
        ({"group_id": "g"}, "write it as kafka.group_id"),
        ({"security.protocol": "SSL"}, "did you mean security_protocol"),
        ({"sasl_password": "x"}, "write it as sasl_plain_password"),
        ({"security_protocol": "TLS"}, '"TLS" is not one of PLAINTEXT, SSL'),
        ({"fetch_min_bytes": "lots"}, 'fetch_min_bytes: "lots" is not a whole number'),
        ({"max_poll_records": "0"}, "max_poll_records: write a number above 0"),
        ({"fetch_max_wait_ms": "60000"}, "keep it below request_timeout_ms"),
        ({"ssl_cafile": "ca.pem"}, "only with security_protocol SSL or SASL_SSL"),
        ({"max_request_size": "500000"}, "max_request_size: write at least 1000000"),
        (OAUTH, "sasl_oauth_token_url: OAUTHBEARER with no sasl_oauth_token_file needs it"),
        (TOKEN_FILE | {"sasl_oauth_scope": "kafka"}, "sasl_oauth_scope: .* has no use for it"),
        (TOKEN_FILE | {"sasl_oauth_extensions": "a:b"}, "write them as NAME=VALUE"),
        (CREDENTIALS | {"sasl_oauth_token_url": "login.example/token"}, "write it as https://"),
        (OAUTH | {"sasl_mechanism": "AWS_MSK_IAM"}, "AWS_MSK_IAM needs SASL_SSL"),
        ({"security_protocol": "SASL_SSL"}, "sasl_mechanism: SASL_SSL needs it"),
    ],
)
def test_a_bad_client_setting_is_refused_with_the_way_out(client, message):
    with pytest.raises(ConfigError, match=message):
        clients.check_client(KafkaSettings(client=client))


@pytest.mark.parametrize("address", ["127.0.0.1:port", "127.0.0.1:99999", "a b:1", "", "a..b:1"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(ConfigError, match="is not HOST:PORT"):
        clients.check_client(KafkaSettings((address,)))


def test_the_users_settings_win_and_reach_only_the_clients_that_know_them(broker):
    client = {"fetch_min_bytes": "7", "max_block_ms": "9000", "request_timeout_ms": "20000"}
    kafka = KafkaSettings((broker.bootstrap,), client=client)
    with closing(factory.consumer(kafka, fetch_min_bytes=1, max_poll_records=3)) as consumer:
        assert (consumer.config["fetch_min_bytes"], consumer.config["max_poll_records"]) == (7, 3)
    with closing(factory.producer(kafka, max_block_ms=1)) as producer:
        assert producer.config["max_block_ms"] == 9000
    with closing(factory.admin(kafka)) as admin:
        assert admin.config["request_timeout_ms"] == 20000


def test_a_consumer_reads_a_record_of_8_mib(broker):
    kafka = KafkaSettings((broker.bootstrap,))
    topic = new_topic(kafka, **{"max.message.bytes": str(9 * 2**20)})
    with closing(factory.producer(kafka)) as producer:
        producer.send(topic, bytes(8 * 2**20)).get(60)
    assert len(first_value(kafka, topic)) == 8 * 2**20


def test_a_consumer_never_sees_an_aborted_record(broker):
    kafka = KafkaSettings((broker.bootstrap,))
    topic = new_topic(kafka)
    with closing(factory.producer(kafka, transactional_id=topic)) as producer:
        producer.init_transactions()
        for value, end in (
            (b"aborted", producer.abort_transaction),
            (b"committed", producer.commit_transaction),
        ):
            producer.begin_transaction()
            producer.send(topic, value).get(30)
            end()
    assert first_value(kafka, topic) == b"committed"


def test_one_live_bootstrap_server_is_enough(broker):
    away = f"127.0.0.1:{free_port()}"
    with pytest.raises(clients.Unreachable, match=rf"{away} \(connection refused\)"):
        clients.probe(KafkaSettings((away,)))
    clients.probe(KafkaSettings((away, broker.bootstrap)))


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(lambda peer: None, id="hangs up"),
        pytest.param(lambda peer: peer.makefile("rb").read(), id="stays silent"),
        pytest.param(lambda peer: peer.sendall(b"HTTP/1.1 400 Bad\r\n\r\n"), id="speaks HTTP"),
    ],
)
def test_a_proxy_with_no_broker_behind_it_is_worth_waiting_for(answer, protocol):
    with server(answer) as address, pytest.raises(clients.Unreachable, match=address):
        clients.probe(KafkaSettings((address,), client=QUICK | {"security_protocol": protocol}))


@pytest.mark.parametrize("make", [factory.consumer, factory.producer, factory.admin])
def test_a_client_that_cannot_connect_leaves_no_thread_and_is_explained(make):
    kafka = KafkaSettings((f"127.0.0.1:{free_port()}",), client=QUICK)
    before = set(threading.enumerate())
    with pytest.raises(errors.KafkaError) as failure:
        make(kafka)
    assert set(threading.enumerate()) <= before
    line = clients.explain(failure.value, kafka)
    assert line.startswith(f"Kafka at {kafka.bootstrap_servers[0]} did not answer in time")


def test_a_denied_group_is_explained_by_its_name():
    line = clients.explain(errors.GroupAuthorizationFailedError(), KafkaSettings(group_id="qa"))
    assert 'groups that start with "qa"' in line
