"""The one place that makes Kafka clients, and that first tries whether a broker accepts them.

A client's options are our defaults, then the caller's, then the user's `kafka.client`.

kafka-python retries a broker that is away and one that will never accept our settings alike, until
it times out, and then gives no cause. So we probe with single connections, made with its own
machinery, and look at how each one ends.
"""

import ssl
import threading
from contextlib import AbstractContextManager
from queue import SimpleQueue
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.selector import NetworkSelector
from kafka.protocol.metadata import MetadataRequest
from kafka.protocol.sasl import SaslHandshakeRequest

from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError
from streamacc._kafka.clients import workarounds
from streamacc._kafka.clients.failures import Unreachable, explained
from streamacc._kafka.clients.network import Connections, Network, ProducerNetwork
from streamacc._kafka.clients.sasl import check_credentials, refusal_of
from streamacc._kafka.clients.settings import client_options

_MIB = 2**20
_EVERY_CLIENT = {
    "client_id": "streamacc",
    "bootstrap_timeout_ms": 10_000,
    "reconnect_backoff_max_ms": 2_000,
    "allow_auto_create_topics": False,
    "metrics_enabled": False,
}
_CONSUMER = {
    "isolation_level": "read_committed",
    "enable_auto_commit": False,
    "auto_offset_reset": "earliest",
    # A fetch costs about as much as a hundred records, so wait a little for a worthwhile one.
    "fetch_min_bytes": _MIB // 16,
    "fetch_max_wait_ms": 200,
    # This bounds memory, not a record's size: a broker always sends the first batch whole.
    "fetch_max_bytes": 16 * _MIB,
}
_PRODUCER = {"enable_idempotence": True, "max_request_size": 16 * _MIB}

_ClientOptions = dict[str, Any]


def consumer(kafka: KafkaSettings, **ours: Any) -> KafkaConsumer:
    made = _client(KafkaConsumer, kafka, _CONSUMER | ours)
    workarounds.bound_the_bytes_of_a_poll(made)
    workarounds.wait_for_every_leader(made)
    return made


def producer(kafka: KafkaSettings, **ours: Any) -> KafkaProducer:
    return _client(KafkaProducer, kafka, _PRODUCER | ours)


def admin(kafka: KafkaSettings) -> KafkaAdminClient:
    return _client(KafkaAdminClient, kafka, {})


def check_client(kafka: KafkaSettings) -> None:
    """Raises ConfigError for whatever can be found wrong without a broker."""
    workarounds.install()
    options = KafkaConsumer.DEFAULT_CONFIG | _CONSUMER | client_options(kafka)
    for shorter, longer in (
        ("fetch_max_wait_ms", "request_timeout_ms"),
        ("request_timeout_ms", "connections_max_idle_ms"),
        ("heartbeat_interval_ms", "session_timeout_ms"),
    ):
        if options[shorter] >= options[longer] and shorter in kafka.client:
            raise ConfigError(f"kafka.client.{shorter}: keep it below {longer}, {options[longer]}")


def probe(kafka: KafkaSettings) -> None:
    """Returns if a bootstrap server accepts us, and so does a broker that it points to.

    Raises Unreachable, or ConfigError if waiting won't help.
    """
    check_client(kafka)
    options: _ClientOptions = _EVERY_CLIENT | client_options(kafka)
    check_credentials(options)
    entry, metadata = _first_to_answer(options["bootstrap_servers"], options)
    advertised = [_address(broker.host, broker.port) for broker in metadata.brokers]
    if not advertised:
        raise Unreachable(f"Kafka at {entry} has no broker ready")
    if entry not in advertised:
        try:
            _first_to_answer(advertised, options)
        except Unreachable as error:
            advice = f"{entry} sends clients there, so check its advertised.listeners"
            raise Unreachable(f"{error}; {advice}") from None


def connected(kafka: KafkaSettings) -> AbstractContextManager[None]:
    """For a command that does not wait for the broker: any failure is one clear error."""
    probe(kafka)
    return explained(kafka)


def _client(kind: Any, kafka: KafkaSettings, ours: dict[str, Any]) -> Any:
    def known(options: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in options.items() if key in kind.DEFAULT_CONFIG}

    # A constructor that fails leaves its thread and sockets open, and the daemon retries for ever.
    opened: list[Network] = []

    def network(**options: Any) -> Network:
        opened.append((ProducerNetwork if kind is KafkaProducer else Network)(**options))
        return opened[-1]

    workarounds.install()
    options = known(_EVERY_CLIENT) | ours | known(client_options(kafka))
    try:
        return kind(**options, kafka_client=network)
    except BaseException as error:
        for connections in opened:
            connections.close()
        if isinstance(error, errors.KafkaConfigurationError):
            raise ConfigError(f"kafka.client: {error.args[0]}") from None
        raise


def _first_to_answer(addresses: list[str], options: _ClientOptions) -> tuple[str, Any]:
    """All are asked at once, so that a mute one holds up no other."""
    outcomes: SimpleQueue[tuple[str, Any]] = SimpleQueue()

    def ask(address: str) -> None:
        try:
            outcomes.put((address, _ask(address, options, MetadataRequest(topics=[]))))
        except Exception as error:  # noqa: BLE001 - reported below
            outcomes.put((address, error))

    failures = {}
    for address in addresses:
        threading.Thread(target=ask, args=(address,), name="probe", daemon=True).start()
    for address, outcome in (outcomes.get() for _ in addresses):
        if not isinstance(outcome, Exception):
            return address, outcome
        failures[address] = outcome
    for address, failure in failures.items():
        if refusal := _refusal(address, options, failure):
            raise ConfigError(f"Kafka at {address} {refusal}")
    listing = ", ".join(f"{address} ({_cause(failure)})" for address, failure in failures.items())
    raise Unreachable(f"no Kafka broker answers at {listing}")


def _ask(address: str, options: _ClientOptions, request: Any) -> Any:
    network, timeout = NetworkSelector(), options["bootstrap_timeout_ms"]
    manager = Connections(network, **options | {"bootstrap_servers": [address]})

    async def exchange() -> Any:
        node = manager.cluster.bootstrap_brokers()[0].node_id
        connection = manager.get_connection(node, timeout, refresh_metadata_on_err=False)
        await manager.wait_for(connection.init_future, timeout)
        return await connection.send_request(request, timeout)

    try:
        return manager.run(exchange)
    finally:
        manager.close()
        network.close()


def _refusal(address: str, options: _ClientOptions, failure: Exception) -> str | None:
    """What the broker has against us. A hang-up alone proves nothing: it may be restarting."""
    tls = _tls_error(failure)
    if isinstance(failure, errors.SaslAuthenticationFailedError):
        return refusal_of(options, failure)
    if isinstance(tls, ssl.SSLCertVerificationError):
        why = tls.verify_message.rstrip(".")
        way_out = "kafka.client.ssl_cafile must hold the certificate of the authority behind it"
        if "mismatch" in why:
            way_out = "connect by a name that the certificate holds"
        elif "expired" in why or "revoked" in why:
            way_out = "the broker needs a new one"
        return f"has a certificate that we cannot trust ({why}); {way_out}"
    if tls and "ALERT" in str(tls.reason) and "INTERNAL" not in tls.reason:
        alert = tls.reason.partition("ALERT_")[2].replace("_", " ").lower()
        return (
            f"refused our TLS handshake ({alert}); if it wants mutual TLS, "
            "kafka.client.ssl_certfile and ssl_keyfile must name a certificate that it trusts"
        )
    if isinstance(failure, errors.IncompatibleBrokerVersion):
        return "is a controller, not a broker; correct kafka.bootstrap_servers"
    if isinstance(failure, errors.KafkaTimeoutError) or "timed out" in str(failure):
        return None
    return _mismatch(address, options)


def _mismatch(address: str, options: _ClientOptions) -> str | None:
    """Asks the listener, with and without TLS and with no password, what it speaks."""
    ours = options["security_protocol"]
    for protocol in ("SSL", "PLAINTEXT") if "SSL" in ours else ("PLAINTEXT", "SSL"):
        question = SaslHandshakeRequest(mechanism="", max_version=1)
        try:
            offered = _ask(address, options | {"security_protocol": protocol}, question).mechanisms
        except (errors.KafkaError, OSError) as error:
            if "SSL" not in ours and isinstance(_tls_error(error), ssl.SSLCertVerificationError):
                return "expects TLS; set kafka.client.security_protocol to SSL or SASL_SSL"
            continue
        theirs = f"SASL_{protocol}" if offered else protocol
        if theirs != ours:
            way_out = "check the port, then kafka.client.security_protocol"
            return f"speaks {theirs}, not {ours}; {way_out}"
        if offered and options["sasl_mechanism"] not in offered:
            way_out = f"set kafka.client.sasl_mechanism to {' or '.join(sorted(offered))}"
            return f"does not offer {options['sasl_mechanism']}; {way_out}"
        break
    return None


def _tls_error(failure: Exception) -> ssl.SSLError | None:
    causes = (failure.__context__, *failure.args)
    return next((cause for cause in causes if isinstance(cause, ssl.SSLError)), None)


def _cause(failure: Exception) -> str:
    text = str(failure)
    if "ECONNREFUSED" in text:
        return "connection refused"
    if "DNS" in text:
        return "no such host"
    if isinstance(failure, errors.KafkaProtocolError):
        return "what answers is not Kafka"
    if "timed out" in text.lower():
        return "timed out"
    return text.removeprefix(f"{type(failure).__name__}: ")


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
