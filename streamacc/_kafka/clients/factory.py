"""The one place that makes Kafka clients, and that puts their failures into words.

A client's options are our defaults, then the caller's, then the user's `kafka.client`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient

from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError, StreamaccError
from streamacc._kafka.clients import workarounds
from streamacc._kafka.clients.probing import reach_cluster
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

_ACCESS = {
    errors.TopicAuthorizationFailedError: "a topic",
    errors.GroupAuthorizationFailedError: 'the consumer groups that start with "{group}"',
    errors.TransactionalIdAuthorizationFailedError: 'transactional ids that start with "{group}"',
    errors.ClusterAuthorizationFailedError: "an operation on the cluster",
}


def consumer(kafka: KafkaSettings, **ours: Any) -> KafkaConsumer:
    return _client(KafkaConsumer, kafka, _CONSUMER | ours)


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
    reach_cluster(_EVERY_CLIENT | client_options(kafka))


@contextmanager
def connected(kafka: KafkaSettings) -> Iterator[None]:
    """For a command that does not wait for the broker: any failure is one clear error."""
    probe(kafka)
    try:
        yield
    except errors.KafkaError as error:
        raise StreamaccError(explain(error, kafka)) from None


def explain(error: BaseException, kafka: KafkaSettings) -> str:
    """One line on a failure, fit for a log or a page."""
    if isinstance(error, StreamaccError):
        return str(error)
    cluster = f"Kafka at {','.join(kafka.bootstrap_servers)}"
    said = " ".join(str(error).split())[:300] or type(error).__name__
    if type(error) in _ACCESS:
        thing = _ACCESS[type(error)].format(group=kafka.group_id)
        return f"{cluster} denies us {thing}; grant the ACLs in docs/security.md ({said})"
    if isinstance(error, errors.SaslAuthenticationFailedError):
        return f"{cluster} refused the user name or password in kafka.client"
    if isinstance(error, errors.MessageSizeTooLargeError):
        return f"{cluster} refused a record as too large; raise the topic's max.message.bytes"
    if isinstance(error, errors.KafkaTimeoutError | errors.RequestTimedOutError):
        return f"{cluster} did not answer in time ({said})"
    if isinstance(error, errors.KafkaConnectionError | errors.NodeNotReadyError):
        return f"the connection to {cluster} is down ({said})"
    return f"{cluster}: {said}"


def _client(kind: Any, kafka: KafkaSettings, ours: dict[str, Any]) -> Any:
    def known(options: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in options.items() if key in kind.DEFAULT_CONFIG}

    # A constructor that fails leaves its thread and sockets open, and the daemon retries for ever.
    opened: list[KafkaNetClient] = []

    def network(**options: Any) -> KafkaNetClient:
        opened.append(KafkaNetClient(**options))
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
