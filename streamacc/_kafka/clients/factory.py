"""The one place that makes Kafka clients.

A client's options are our defaults, then the caller's, then the user's `kafka.client`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors

from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError, StreamaccError
from streamacc._kafka.clients import workarounds
from streamacc._kafka.clients.failures import explain
from streamacc._kafka.clients.network import Network, ProducerNetwork
from streamacc._kafka.clients.probing import reach_cluster
from streamacc._kafka.clients.sasl import check_credentials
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
    """Returns if a broker accepts us. Raises Unreachable, or ConfigError if waiting won't help."""
    check_client(kafka)
    options = _EVERY_CLIENT | client_options(kafka)
    check_credentials(options)
    reach_cluster(options)


@contextmanager
def connected(kafka: KafkaSettings) -> Iterator[None]:
    """For a command that does not wait for the broker: any failure is one clear error."""
    probe(kafka)
    try:
        yield
    except errors.KafkaError as error:
        raise StreamaccError(explain(error, kafka)) from None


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
