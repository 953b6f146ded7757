"""Talking to a registry: signing in, outages, and ids that it does not know."""

import ssl
import uuid

import pytest

from streamacc._config.config import parse_config
from streamacc._errors import ConfigError
from streamacc._records.decoding import SchemaUnavailable
from streamacc._records.rejection import Rejection
from streamacc._registry.store import SchemaStore
from tests.support.broker import HOST, free_port
from tests.support.registry import StandIn, basic
from tests.support.secure import KEY_PASSWORD, make_certificate

SCHEMA = {"schema": '"string"'}


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def store(url, clock=None, **keys):
    return SchemaStore(parse_config({"schema_registry": {"url": url, **keys}}), clock or Clock())


def outcome(schemas, schema_id):
    try:
        return schemas.registered(schema_id, "t").format
    except Rejection:
        return "rejected"
    except SchemaUnavailable:
        return "waits"


@pytest.mark.parametrize(
    ("keys", "authorization"),
    [
        ({"username": "me", "password": "sécret"}, basic("me", "sécret")),
        ({"token": "sécret".encode().hex()}, f"Bearer {'sécret'.encode().hex()}"),
    ],
)
def test_we_sign_in_and_records_wait_while_we_are_denied(keys, authorization):
    with StandIn(authorization) as server:
        server.register("s", SCHEMA)
        assert outcome(store(server.url, **keys), 1) == "AVRO"
        with pytest.raises(SchemaUnavailable, match=r"denies us \(401\)"):
            store(server.url).registered(1, "t")
    config = parse_config({"schema_registry": {"url": server.url, **keys}})
    assert [*keys.values()][-1] not in repr(config)


def test_a_token_goes_with_the_headers_that_confluent_cloud_needs():
    headers = {"target-sr-cluster": "lsrc-1", "Confluent-Identity-Pool-Id": "pool-2"}
    with StandIn("Bearer t") as server:
        server.needed_headers = headers
        server.register("s", SCHEMA)
        assert outcome(store(server.url, token="t", headers=headers), 1) == "AVRO"
        assert outcome(store(server.url, token="t"), 1) == "waits"


def test_an_id_and_its_references_are_sought_in_the_context_of_the_topic_s_subject(stand_in):
    stand_in.register("label", {"schema": '"int"'})
    stand_in.register(":.eu:label", {"schema": '"long"'})
    stand_in.next_id = 1
    references = [{"name": "Label", "subject": "label", "version": 1}]
    stand_in.register(":.eu:scores-value", SCHEMA | {"references": references})
    schemas = store(stand_in.url)
    assert schemas.registered(1, "other").parts == (b'"int"',)
    assert schemas.registered(1, "scores").parts == (b'"long"', b'"string"')


def test_a_token_file_is_read_afresh(tmp_path, stand_in):
    schemas = store(stand_in.url, token_file=str(tmp_path / "token"))
    for token in "first", "renewed":
        (tmp_path / "token").write_text(f"{token}\n")
        stand_in.authorization = f"Bearer {token}"
        assert outcome(schemas, stand_in.register("s", SCHEMA)["id"]) == "AVRO"


def test_mutual_tls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_certificate(tmp_path, "ca")
    make_certificate(tmp_path, "server", f"subjectAltName=IP:{HOST}")
    make_certificate(tmp_path, "client", "extendedKeyUsage=clientAuth", KEY_PASSWORD)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="ca.pem")
    tls.load_cert_chain("server.pem", "server.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    keys = {"ssl_cafile": "ca.pem", "ssl_certfile": "client.pem", "ssl_keyfile": "client.key"}
    with StandIn(tls=tls) as server:
        server.register("s", SCHEMA)
        assert outcome(store(server.url, **keys, ssl_password=KEY_PASSWORD), 1) == "AVRO"
        assert outcome(store(server.url, ssl_cafile="ca.pem"), 1) == "waits"
        with pytest.raises(SchemaUnavailable, match=r"not trusted .*ssl_cafile"):
            store(server.url).registered(1, "t")
        with pytest.raises(ConfigError, match="ssl_password"):
            store(server.url, **keys)


@pytest.mark.parametrize(
    "trouble",
    [
        (500, {"error_code": 50001}),
        (429, b"slow down"),
        (404, b"<html>a proxy's page</html>"),
        (404, {"error_code": 404}),
        (200, b"<html>sign in</html>"),
    ],
)
def test_only_the_registry_s_own_word_rejects_a_record(stand_in, trouble):
    schemas = store(stand_in.url, clock := Clock())
    known, new = (stand_in.register("s", SCHEMA)["id"] for _ in range(2))
    schemas.registered(known, "t")
    stand_in.trouble = trouble
    assert {outcome(schemas, new) for _ in range(100)} == {"waits"}
    assert outcome(schemas, known) == "AVRO"
    assert len(stand_in.asked) <= 3
    stand_in.trouble, clock.now = None, 2
    assert outcome(schemas, new) == "AVRO"


def test_the_next_server_is_tried_when_one_is_away(stand_in):
    stand_in.register("s", SCHEMA)
    assert outcome(store(f"http://{HOST}:{free_port()}, {stand_in.url}/"), 1) == "AVRO"


def test_an_unknown_id_is_asked_for_again_only_after_a_while(stand_in):
    schemas = store(stand_in.url, clock := Clock())
    assert {outcome(schemas, 1) for _ in range(100)} == {"rejected"}
    assert outcome(schemas, uuid.uuid4()) == "rejected"
    assert len(stand_in.asked) == 2
    stand_in.register("s", SCHEMA)
    clock.now = 6
    assert outcome(schemas, 1) == "AVRO"


def test_a_flood_of_unknown_ids_is_rationed_and_real_ids_get_through(stand_in):
    schemas = store(stand_in.url, clock := Clock())
    for number in range(20_000):
        clock.now = number / 2000
        assert outcome(schemas, 1_000_000 + number) == "rejected"
    assert len(stand_in.asked) <= 20 + 5 * 10

    assert outcome(schemas, stand_in.register("s", SCHEMA)["id"]) == "AVRO"
    stand_in.next_id = 54_321  # far from any that we know, so it shows itself by coming again
    far = stand_in.register("s", SCHEMA)["id"]
    assert "AVRO" in [outcome(schemas, far), outcome(schemas, far)]

    assert [outcome(schemas, far + n) for n in range(1, 40)][-1] == "waits"
    clock.now += 1
    assert outcome(schemas, far + 39) == "rejected"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": "registry:8081"}, "url: write the registry's address"),
        ({"url": "https://me:secret@registry"}, "move its user and password"),
        ({"url": "http://r", "password": "secret"}, "needs `username`"),
        ({"url": "http://r", "username": "me", "token": "secret"}, "one of"),
        ({"url": "http://r", "headers": {"key": "secret\n"}}, "headers: write"),
        ({"username": "me"}, "url: write"),
    ],
)
def test_bad_settings_name_the_way_out_and_no_secret(keys, message):
    with pytest.raises(ConfigError, match=message) as raised:
        parse_config({"schema_registry": keys})
    assert "secret" not in str(raised.value)
