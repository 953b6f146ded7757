"""What `kafka.client` may set, checked and turned into kafka-python's options."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kafka import KafkaConsumer, KafkaProducer

from streamacc._config.convert import convert
from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError
from streamacc._kafka.clients.sasl import SaslSettings, shared_tokens

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_LEAST_REQUEST_BYTES = 1_000_000  # our largest records need nearly that
_ADDRESS = re.compile(r"(?:\w+://)?(?:\[[\w:.%]+\]|[\w-]{1,63}(?:\.[\w-]{1,63})*\.?)(?::(\d+))?")

_ONCE = "streamacc sets it, so that each record counts exactly once"
_WHY_NOT = {
    "bootstrap_servers": "write it as kafka.bootstrap_servers",
    "group_id": "write it as kafka.group_id",
    "sasl_username": "write it as sasl_plain_username, for SCRAM too",
    "sasl_password": "write it as sasl_plain_password, for SCRAM too",
    "auto_offset_reset": "a new group always starts one window back in the input",
    "allow_auto_create_topics": "kafka.create_topics decides this",
    "key_deserializer": "records are JSON, and `inputs` says where their fields are",
    "value_deserializer": "records are JSON, and `inputs` says where their fields are",
    **dict.fromkeys(("acks", "retries", "enable_idempotence", "transactional_id"), _ONCE),
    **dict.fromkeys(("auto_commit_interval_ms", "enable_auto_commit", "isolation_level"), _ONCE),
    "partition_assignment_strategy": _ONCE,
}


@dataclass(frozen=True, repr=False)  # it holds secrets
class ClientSettings(SaslSettings):
    security_protocol: str = "PLAINTEXT"
    ssl_cafile: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_password: str | None = None
    ssl_crlfile: str | None = None
    ssl_ciphers: str | None = None
    ssl_check_hostname: bool | None = None

    client_id: str | None = None
    client_rack: str | None = None
    bootstrap_timeout_ms: int | None = None
    request_timeout_ms: int | None = None
    connections_max_idle_ms: int | None = None
    metadata_max_age_ms: int | None = None
    reconnect_backoff_ms: int | None = None
    reconnect_backoff_max_ms: int | None = None
    retry_backoff_ms: int | None = None

    session_timeout_ms: int | None = None
    heartbeat_interval_ms: int | None = None
    max_poll_interval_ms: int | None = None
    max_poll_records: int | None = None
    fetch_min_bytes: int | None = None
    fetch_max_bytes: int | None = None
    fetch_max_wait_ms: int | None = None
    max_partition_fetch_bytes: int | None = None
    receive_message_max_bytes: int | None = None

    transaction_timeout_ms: int | None = None
    delivery_timeout_ms: int | None = None
    max_block_ms: int | None = None
    max_request_size: int | None = None

    def __post_init__(self) -> None:
        protocol = self.security_protocol.upper()
        if protocol not in _PROTOCOLS:
            choices = ", ".join(_PROTOCOLS)
            raise ValueError(f'security_protocol: "{protocol}" is not one of {choices}')
        for key, value in vars(self).items():
            if value == 0 and key != "ssl_check_hostname":
                raise ValueError(f"{key}: write a number above 0")
            # Otherwise a forgotten protocol would quietly mean no encryption.
            kind = key.partition("_")[0].upper()
            if value is not None and kind in ("SSL", "SASL") and kind not in protocol:
                fitting = " or ".join(name for name in _PROTOCOLS if kind in name)
                raise ValueError(f"{key}: it takes effect only with security_protocol {fitting}")
        if "SASL" in protocol:
            self.check_sasl(protocol)
        if (self.max_request_size or _LEAST_REQUEST_BYTES) < _LEAST_REQUEST_BYTES:
            raise ValueError(f"max_request_size: write at least {_LEAST_REQUEST_BYTES}")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("ssl_certfile: name the certificate that goes with ssl_keyfile")


def client_options(kafka: KafkaSettings) -> dict[str, Any]:
    """What the user set, under kafka-python's names. Certificates are read afresh each time."""
    for address in kafka.bootstrap_servers:
        parsed = _ADDRESS.fullmatch(address)
        if not parsed or not 0 < int(parsed[1] or 1) < 2**16:
            raise ConfigError(f'kafka.bootstrap_servers: "{address}" is not HOST:PORT')
    known = KafkaConsumer.DEFAULT_CONFIG.keys() | KafkaProducer.DEFAULT_CONFIG.keys()
    for key in kafka.client:
        if key in _WHY_NOT or (key in known and not hasattr(ClientSettings, key)):
            why = _WHY_NOT.get(key, "only connection, security, timeout and fetch settings can")
            raise ConfigError(f"kafka.client.{key}: it cannot be set here; {why}")
    settings = convert(ClientSettings, kafka.client, "kafka.client")
    options = {
        key: value.upper() if key in ("security_protocol", "sasl_mechanism") else value
        for key, value in vars(settings).items()
        if value is not None and not key.startswith(("ssl_", "sasl_oauth_"))
    }
    if "SSL" in options["security_protocol"]:
        options["ssl_context"] = _tls_context(settings)
    if options.get("sasl_mechanism") == "OAUTHBEARER":
        options["sasl_oauth_token_provider"] = shared_tokens(settings, settings.ssl_cafile)
    return options | {"bootstrap_servers": list(kafka.bootstrap_servers)}


def _tls_context(settings: ClientSettings) -> ssl.SSLContext:
    """kafka-python would build one on its own thread, and retry a bad file without a word."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = settings.ssl_check_hostname is not False
    with _blaming("ssl_cafile", settings.ssl_cafile, "it holds no certificate in PEM form"):
        if settings.ssl_cafile:
            context.load_verify_locations(settings.ssl_cafile)
        else:
            context.load_default_certs()
    if settings.ssl_crlfile:
        with _blaming("ssl_crlfile", settings.ssl_crlfile, "it holds no list in PEM form"):
            context.load_verify_locations(settings.ssl_crlfile)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    if settings.ssl_ciphers:
        with _blaming("ssl_ciphers", settings.ssl_ciphers, "OpenSSL knows none of them"):
            context.set_ciphers(settings.ssl_ciphers)
    if certificate := settings.ssl_certfile:
        with _blaming("ssl_certfile", certificate, "it holds no certificate in PEM form"):
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(certificate)
        key = settings.ssl_keyfile or certificate
        unfit = "it is not the certificate's key in PEM form, or ssl_password does not open it"
        with _blaming("ssl_keyfile", key, unfit):
            # Given no password at all, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(certificate, key, settings.ssl_password or "")
    return context


@contextmanager
def _blaming(key: str, value: str | None, unfit: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        why = unfit if isinstance(error, ssl.SSLError | ValueError) else error.strerror
        # A key pasted in place of its path must not be printed.
        if "-----" in str(value):
            raise ConfigError(f"kafka.client.{key}: write the file's path, not its text") from None
        raise ConfigError(f"kafka.client.{key}: cannot use {value}: {why}") from None
