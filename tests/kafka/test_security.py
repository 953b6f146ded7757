import uuid
from contextlib import closing

import pytest
from kafka import TopicPartition

from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError, StreamaccError
from streamacc._kafka import clients
from streamacc._kafka.clients import factory
from streamacc._kafka.clients.admin import partitions_of
from tests.faults.refusing import named
from tests.support.daemon import Deployment, eventually
from tests.support.secure import GUEST, KEY_PASSWORD, PASSWORD, USER, SecureBroker, acl

TLS = {"security_protocol": "SSL", "ssl_cafile": "ca.pem"}
MUTUAL = TLS | {
    "ssl_certfile": "client.pem",
    "ssl_keyfile": "client.key",
    "ssl_password": KEY_PASSWORD,
}
PLAIN = {
    "security_protocol": "SASL_PLAINTEXT",
    "sasl_mechanism": "PLAIN",
    "sasl_plain_username": USER,
    "sasl_plain_password": PASSWORD,
}
SCRAM = TLS | PLAIN | {"security_protocol": "SASL_SSL", "sasl_mechanism": "SCRAM-SHA-512"}
WRONG = {"sasl_plain_password": "wrong-secret"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with SecureBroker(tmp_path_factory.mktemp("secure")) as broker:
        yield broker


@pytest.fixture
def secure(running, monkeypatch):
    monkeypatch.chdir(running.files)
    return running


@pytest.mark.parametrize(
    ("listener", "client"),
    [
        ("TLS", TLS),
        ("MUTUAL", MUTUAL),
        ("SASL", PLAIN),
        ("SASLTLS", SCRAM),
        ("SASLTLS", SCRAM | {"sasl_mechanism": "scram-sha-256"}),
        ("SASLTLS", SCRAM | {"sasl_mechanism": "PLAIN"}),
    ],
)
def test_a_record_makes_the_round_trip(secure, listener, client):
    kafka = KafkaSettings((secure.address(listener),), client=client)
    topic = f"t{uuid.uuid4().hex}"
    clients.probe(kafka)
    with closing(factory.admin(kafka)) as admin:
        admin.create_topics({topic: {"num_partitions": 1, "replication_factor": 1}})
    with closing(factory.producer(kafka)) as producer:
        producer.send(topic, b"x" * 100_000).get(30)
    with closing(factory.consumer(kafka, consumer_timeout_ms=30_000)) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        assert next(consumer).value == b"x" * 100_000


@pytest.mark.parametrize(
    ("listener", "client", "message"),
    [
        ("SASLTLS", SCRAM | WRONG, f'refused the password of "{USER}" for SCRAM-SHA-512'),
        ("SASL", PLAIN | WRONG, f'refused the password of "{USER}" for PLAIN'),
        ("SASLTLS", SCRAM | {"sasl_plain_username": "nobody"}, 'password of "nobody"'),
        ("SASL", PLAIN | {"sasl_mechanism": "SCRAM-SHA-256"}, "sasl_mechanism to PLAIN$"),
        ("TLS", TLS | {"ssl_cafile": "stranger.pem"}, "cannot trust.*ssl_cafile"),
        ("TLS", {"security_protocol": "SSL"}, "cannot trust.*ssl_cafile"),
        ("MUTUAL", TLS, "mutual TLS.*ssl_certfile"),
        (
            "MUTUAL",
            TLS | {"ssl_certfile": "stranger.pem", "ssl_keyfile": "stranger.key"},
            "mutual TLS.*ssl_certfile",
        ),
        ("TLS", {}, "expects TLS"),
        ("SASLTLS", PLAIN, "expects TLS"),
        ("PLAINTEXT", TLS, "speaks PLAINTEXT, not SSL"),
        ("PLAINTEXT", PLAIN, "speaks PLAINTEXT, not SASL_PLAINTEXT"),
        ("SASL", {}, "speaks SASL_PLAINTEXT, not PLAINTEXT"),
        ("SASL", SCRAM, "speaks SASL_PLAINTEXT, not SASL_SSL"),
        ("SASLTLS", TLS, "speaks SASL_SSL, not SSL"),
        ("TLS", SCRAM, "speaks SSL, not SASL_SSL"),
        ("CONTROLLER", {}, "is a controller"),
        ("MUTUAL", MUTUAL | {"ssl_password": "wrong-secret"}, "ssl_password does not open it"),
        ("MUTUAL", MUTUAL | {"ssl_password": ""}, "ssl_password does not open it"),
        ("MUTUAL", MUTUAL | {"ssl_keyfile": "stranger.key"}, "not the certificate's key"),
        ("MUTUAL", MUTUAL | {"ssl_certfile": "client.key"}, "ssl_certfile.*no certificate"),
        ("TLS", TLS | {"ssl_cafile": "absent.pem"}, "ssl_cafile.*absent.pem: No such file"),
    ],
)
def test_settings_that_can_never_work_get_one_line_with_no_secret(
    secure, listener, client, message
):
    with pytest.raises(ConfigError, match=message) as refusal:
        clients.probe(KafkaSettings((secure.address(listener),), client=client))
    for unwanted in "\n", PASSWORD, KEY_PASSWORD, "wrong-secret":
        assert unwanted not in str(refusal.value)


def test_the_certificate_must_hold_the_name_that_we_connect_by(secure):
    address = secure.address("TLS").replace("127.0.0.1", "localhost")
    with pytest.raises(ConfigError, match="a name that the certificate holds"):
        clients.probe(KafkaSettings((address,), client=TLS))
    clients.probe(KafkaSettings((address,), client=TLS | {"ssl_check_hostname": "false"}))


def test_a_revoked_certificate_is_not_trusted(secure):
    def probe(*revoked):
        client = TLS | {"ssl_crlfile": secure.revocation_list(*revoked)}
        clients.probe(KafkaSettings((secure.address("TLS"),), client=client))

    probe("client")
    with pytest.raises(ConfigError, match="certificate revoked"):
        probe("broker")


def test_a_broker_that_advertises_a_dead_address_is_told_apart(secure):
    with pytest.raises(clients.Unreachable, match=r"check its advertised\.listeners"):
        clients.probe(KafkaSettings((secure.address("ASTRAY"),)))


def test_a_topic_that_we_may_not_use_is_named(secure):
    kafka = KafkaSettings((secure.address("SASLTLS"),), client=SCRAM)
    denial = pytest.raises(StreamaccError, match=r"denies us a topic.*ACLs.*payroll")
    with denial, clients.connected(kafka):
        partitions_of(kafka, "payroll")


def test_a_key_pasted_in_place_of_its_path_is_not_printed(secure):
    key = (secure.files / "stranger.key").read_text()
    with pytest.raises(ConfigError, match=r"ssl_keyfile: write the file's path, not its text$"):
        clients.check_client(KafkaSettings(client=MUTUAL | {"ssl_keyfile": key}))


def deployment(secure, folder, client):
    kafka = {"bootstrap_servers": secure.address("SASLTLS"), "client": client}
    return Deployment(secure, folder, kafka=kafka, log={"level": "debug"})


def test_the_daemon_runs_over_tls_with_scram_and_shows_no_secret(secure, tmp_path, monkeypatch):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    (tmp_path / "spam.csv").write_text("a,b,c\n" + "1,1,0\n0,0,0\n1,0,1\n0,1,1\n1,1,1\n" * 40)
    monkeypatch.setenv("KEY_PASSWORD", KEY_PASSWORD)
    secrets = {
        "sasl_plain_password": f"${{file:{tmp_path / 'password'}}}",
        "ssl_password": "${KEY_PASSWORD}",
    }
    with deployment(secure, tmp_path, MUTUAL | SCRAM | secrets) as site:
        daemon = site.start().ready()
        commands = site.streamacc("send", tmp_path / "spam.csv"), site.streamacc("check")
        assert [done.returncode for done in commands] == [0, 0]
        estimate = site.settled({"spam": 200})["spam"]
        assert estimate["classifiers"]["c"]["error"] == pytest.approx(0.2)
        shown = [daemon.get(route)[1] for route in ("/", "/metrics", "/api/v1/estimates")]
        assert daemon.stop() == 0
        shown += [daemon.log, *(done.stdout + done.stderr for done in commands)]
    assert "Authenticated as" in daemon.log
    assert not [text for text in shown if PASSWORD in text or KEY_PASSWORD in text]


def test_check_and_reset_baseline_need_only_the_acls_that_the_manual_lists(secure, tmp_path):
    def allowed(command, *grants):
        with closing(factory.admin(KafkaSettings((secure.bootstrap,)))) as admin:
            admin.create_acls([acl(GUEST, "TOPIC", *grant) for grant in grants])

        def succeeds():
            done = site.streamacc(*command)
            assert done.returncode == 0, done.stderr
            return done

        return eventually(succeeds)

    with Deployment(secure, tmp_path) as site:
        site.start().ready()
        site.send([{"domain": "spam", "outputs": {"a": 1}}])
        site.settled({"spam": 1})
        guest = PLAIN | {"sasl_plain_username": GUEST}
        site.config["kafka"] |= {"bootstrap_servers": secure.address("SASL"), "client": guest}
        checked = allowed(["check"], ("READ", site.input), ("DESCRIBE", site.name)).stdout
        assert "1 understood" in checked
        assert "not tried" in checked
        assert "denies us" in site.streamacc("reset-baseline", "spam").stderr
        grants = ("READ", f"{site.name}-state"), ("WRITE", f"{site.name}-counts")
        assert allowed(["reset-baseline", "spam"], *grants)


def test_a_topic_that_denies_the_daemon_from_the_start_stops_nothing_else(secure, tmp_path):
    def grant(*grants):
        with closing(factory.admin(KafkaSettings((secure.bootstrap,)))) as admin:
            admin.create_acls([acl(GUEST, *grant) for grant in grants])

    with Deployment(secure, tmp_path, window={"duration": "10m"}) as site:
        site.create_topic(dead := f"dead-{site.name}")
        operations = "READ", "WRITE", "CREATE", "DESCRIBE_CONFIGS"
        grant(*(("TOPIC", operation, site.name) for operation in operations))
        grant(("GROUP", "READ", site.name), ("TRANSACTIONAL_ID", "WRITE", site.name))
        site.create_topic(site.input)
        site.send([b"not JSON", {"domain": "spam", "outputs": {"a": 1}}], partition=0)
        guest = PLAIN | {"sasl_plain_username": GUEST}
        kafka = {"bootstrap_servers": secure.address("SASL"), "client": guest}
        brief = {"brief": {"window": {"duration": "2s"}}}  # so that it soon deletes old records
        daemon = site.start(kafka=kafka | {"dead_letter_topic": dead}, domains=brief)
        site.settled({"spam": 1})
        eventually(lambda: named([daemon], dead))
        eventually(lambda: f"grant Delete on the topic {site.name}-join" in daemon.log)
        grant(("TOPIC", "WRITE", dead))
        assert [letter["offset"] for _, letter in eventually(lambda: site.read(dead))] == [0]


def test_a_wrong_password_stops_the_daemon_with_one_message(secure, tmp_path):
    with deployment(secure, tmp_path, SCRAM | WRONG) as site:
        daemon = site.start(log={"level": "warning"})
        assert daemon.process.wait(60) == 2
        (line,) = daemon.log.splitlines()
    assert f'refused the password of "{USER}"' in line
    assert "wrong-secret" not in line
