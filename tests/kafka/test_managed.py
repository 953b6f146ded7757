"""Managed services: their topic policies, their limits and their ways of signing in."""

import json
import os
import threading
import time
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from kafka import KafkaAdminClient
from kafka.net.sasl import get_sasl_mechanism
from kafka.net.sasl.msk import SaslMechanismAwsMskIam
from kafka.protocol.api_key import ApiKey
from kafka.protocol.broker_version_data import BrokerVersionData

from streamacc._config.config import parse_config
from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError
from streamacc._kafka import clients
from streamacc._kafka.clients import sasl, workarounds
from streamacc._kafka.clients.admin import Admin
from streamacc._kafka.topics import ensure_topics
from tests.support.broker import HOST
from tests.support.daemon import Deployment, eventually
from tests.support.managed import CLIENT, SECRET, ManagedBroker, TokenServer, token

SPAM = {"domain": "spam", "outputs": {"a": 1, "b": 0, "c": 1}}
OAUTH = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "OAUTHBEARER"}
AWS = Credentials("AKIDEXAMPLE", "not-a-real-secret", "not/a+real=session")


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    with ManagedBroker(tmp_path_factory.mktemp("managed")) as broker:
        yield broker


@pytest.fixture
def tokens(managed, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(managed.files / "ca.pem"))
    with TokenServer(managed.tls) as server:
        server.client = OAUTH | {
            "sasl_oauth_token_url": server.url,
            "sasl_oauth_client_id": CLIENT,
            "sasl_oauth_client_secret": SECRET,
            "sasl_oauth_scope": "kafka",
            "sasl_oauth_extensions": "logicalCluster=lkc-1, identityPoolId=pool-2",
        }
        yield server


@pytest.fixture
def aws(monkeypatch):
    """Static credentials, and no other source: botocore must ask no host for any."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG":
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", AWS.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", AWS.secret_key)
    monkeypatch.setenv("AWS_SESSION_TOKEN", AWS.token)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    yield
    sasl._kept_aws_session.cache_clear()


@pytest.fixture
def iam(managed, aws):
    managed.admits = is_signed
    client = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}
    return client | {"ssl_cafile": str(managed.files / "ca.pem")}


def is_signed(claim):
    """By botocore's own signer, with our credentials."""
    request = AWSRequest("GET", f"https://{claim['host']}/", params={"Action": claim["action"]})
    request.context["timestamp"] = claim["x-amz-date"]
    signer = SigV4QueryAuth(AWS, "kafka-cluster", "eu-west-1", int(claim["x-amz-expires"]))
    signer._modify_request_before_signing(request)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return signer.signature(text, request) == claim["x-amz-signature"]


@pytest.mark.parametrize(("group", "segment"), [("cloud", "600000"), ("serverless", "604800000")])
def test_topics_are_created_where_tuning_is_refused(managed, group, segment):
    names = {"group_id": group, "input_topics": [f"{group}-in"], "output_topic": f"{group}-out"}
    config = parse_config({"kafka": {"bootstrap_servers": managed.bootstrap, **names}})
    assert len(ensure_topics(config)) == 6
    with closing(Admin(config.kafka)) as admin:
        (counts,) = admin.settings([f"{group}-counts"]).values()
    assert (counts["cleanup.policy"], counts["segment.ms"]) == ("compact,delete", segment)
    assert 3_600_000 < int(counts["retention.ms"]) < 2 * 3_600_000


def test_a_topic_that_is_refused_outright_comes_with_the_command_to_create_it(managed):
    kafka = {"bootstrap_servers": managed.bootstrap, "input_topics": ["forbidden"]}
    with pytest.raises(ConfigError, match=r"(?s)platform team.*--create --topic forbidden"):
        ensure_topics(parse_config({"kafka": kafka}))


def test_the_daemon_signs_in_with_client_credentials_and_renews_its_token(
    managed, tokens, tmp_path
):
    tokens.life = 8
    client = tokens.client | {"max_request_size": 1_000_000}
    kafka = {"bootstrap_servers": managed.address("OAUTH"), "client": client}
    with Deployment(managed, tmp_path, kafka=kafka, log={"level": "debug"}) as site:
        daemon = site.start().ready()
        granted = len(tokens.granted)
        eventually(lambda: len(tokens.granted) >= granted + 2)
        site.send([SPAM] * 20)
        site.settled({"spam": 20})
        assert not [secret for secret in (SECRET, *tokens.granted) if secret in daemon.log]


def test_a_token_serves_many_connections_and_outlasts_its_server(managed, tokens):
    kafka = KafkaSettings((managed.address("OAUTH"),), client=tokens.client)
    tokens.away = True
    with pytest.raises(clients.Unreachable, match=r"gave no token \(HTTP Error 503"):
        clients.probe(kafka)
    for tokens.away in False, False, True:
        clients.probe(kafka)
    assert len(tokens.granted) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sasl_oauth_client_secret": "wrong-secret"}, r"refused us \(HTTP Error 401"),
        ({"sasl_oauth_scope": "other"}, "refused our token.*insufficient_scope"),
    ],
)
def test_credentials_that_can_never_work_are_told_apart(managed, tokens, change, message):
    with pytest.raises(ConfigError, match=message) as refusal:
        clients.probe(KafkaSettings((managed.address("OAUTH"),), client=tokens.client | change))
    assert "wrong-secret" not in str(refusal.value)


def test_a_token_file_is_read_afresh(managed, tmp_path):
    path = tmp_path / "token"
    client = OAUTH | {"sasl_oauth_token_file": str(path)}
    probe = partial(clients.probe, KafkaSettings((managed.address("OAUTH"),), client=client))
    with pytest.raises(ConfigError, match=r"sasl_oauth_token_file: .*No such file"):
        probe()
    path.write_text(token(), "utf-16")
    with pytest.raises(ConfigError, match="sasl_oauth_token_file: it is not UTF-8"):
        probe()
    path.write_text(token(life=-0.5))
    with pytest.raises(ConfigError, match="refused our token"):
        probe()
    path.write_text(f"\ufeff{token()}\r\n", "utf-8")
    probe()


def test_the_daemon_signs_in_to_a_mock_of_msk_iam(managed, iam, tmp_path):
    kafka = {"bootstrap_servers": managed.iam.address, "client": iam}
    with Deployment(managed, tmp_path, kafka=kafka) as site:
        site.start().ready()
        site.send([SPAM] * 20)
        site.settled({"spam": 20})


class _Sts(BaseHTTPRequestHandler):
    """Grants a role for so short a time that each use renews it. The key is the session's name."""

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        (action,), (name,) = form["Action"], form["RoleSessionName"]
        expiry = datetime.fromtimestamp(time.time() + 60, UTC).isoformat()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            f"<R><{action}Result><Credentials><AccessKeyId>{name}</AccessKeyId>"
            "<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>"
            f"<Expiration>{expiry}</Expiration></Credentials></{action}Result></R>".encode()
        )

    def log_message(self, *_):
        pass


def principal(mechanism):
    claim = mechanism(host=HOST, security_protocol="SASL_SSL").auth_bytes()
    return json.loads(claim)["x-amz-credential"].split("/")[0]


def test_an_assumed_role_stays_one_principal_as_it_does_not_for_the_client(
    aws, monkeypatch, tmp_path
):
    workarounds.install()
    ours = get_sasl_mechanism("AWS_MSK_IAM")
    for key in "first", "rotated":
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)
        assert principal(ours) == key
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    (tmp_path / "token").write_text("a pod's token")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/monitor")
    monkeypatch.setenv("no_proxy", HOST)
    with ThreadingHTTPServer((HOST, 0), _Sts) as sts:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{sts.server_port}")
        threading.Thread(target=sts.serve_forever, args=[0.05], daemon=True).start()
        before = principal(ours), principal(SaslMechanismAwsMskIam)
        time.sleep(1)  # a session is named for the second at which it began
        after = principal(ours), principal(SaslMechanismAwsMskIam)
        sts.shutdown()
    assert before[0] == after[0]
    assert before[1] != after[1]


def test_iam_says_what_it_lacks(managed, iam, monkeypatch):
    probe = partial(clients.probe, KafkaSettings((managed.iam.address,), client=iam))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")
    with pytest.raises(ConfigError, match=r"refused our IAM identity \(Access denied\)"):
        probe()
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(ConfigError, match="AWS_DEFAULT_REGION"):
        probe()


def test_a_transaction_timeout_over_the_brokers_limit_stops_check_and_run(managed, tmp_path):
    with Deployment(
        managed, tmp_path, kafka={"client": {"transaction_timeout_ms": 61_000}}
    ) as site:
        site.config["http"] = {"port": 0}
        for done in site.streamacc("check"), site.streamacc("run"):
            assert done.returncode == 2
            assert "61000 is over the broker's transaction.max.timeout.ms" in done.stderr


def test_the_daemon_waits_for_enough_brokers(managed, tmp_path):
    with Deployment(managed, tmp_path, kafka={"replication_factor": 3}) as site:
        daemon = site.start()
        eventually(lambda: "too few brokers" in daemon.get("/-/ready")[1])
        assert daemon.get("/-/healthy")[0] == 200


@pytest.mark.parametrize(
    ("release", "message"), [((2, 4), r"older than 2\.5"), ((0, 10, 2), "has no transactions")]
)
def test_a_broker_that_cannot_keep_counts_exact_is_refused(managed, monkeypatch, release, message):
    """The client's own table of what each release of Kafka speaks stands in for an old broker."""
    spoken = {ApiKey(key): span for key, span in BrokerVersionData(release).api_versions.items()}
    monkeypatch.setattr(KafkaAdminClient, "api_versions", lambda _: spoken)
    with pytest.raises(ConfigError, match=message):
        ensure_topics(parse_config({"kafka": {"bootstrap_servers": managed.bootstrap}}))
