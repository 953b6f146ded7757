"""Puts the client's failures into words."""

from collections.abc import Iterator
from contextlib import contextmanager

from kafka import errors

from streamacc._config.sections import KafkaSettings
from streamacc._errors import StreamaccError

_ACCESS = {
    errors.TopicAuthorizationFailedError: "a topic",
    errors.GroupAuthorizationFailedError: 'the consumer groups that start with "{group}"',
    errors.TransactionalIdAuthorizationFailedError: 'transactional ids that start with "{group}"',
    errors.ClusterAuthorizationFailedError: "an operation on the cluster",
}


class Unreachable(StreamaccError):
    """The cluster cannot serve us just now. Waiting may mend it."""


class WriteRefused(errors.KafkaError):  # type: ignore[misc]
    """A topic did not take a transaction's records, so none of the transaction is committed."""

    def __init__(self, topic: str, reason: str) -> None:
        super().__init__(topic, reason)
        self.topic, self.reason = topic, reason


def explain(error: BaseException, kafka: KafkaSettings) -> str:
    """One line on a failure, fit for a log or a page."""
    if isinstance(error, StreamaccError):
        return str(error)
    if isinstance(error, WriteRefused):
        return f"cannot write to the topic {error.topic}: {error.reason}"
    cluster = f"Kafka at {','.join(kafka.bootstrap_servers)}"
    said = " ".join(str(error).split())[:300] or type(error).__name__
    if type(error) in _ACCESS:
        thing = _ACCESS[type(error)].format(group=kafka.group_id)
        return f"{cluster} denies us {thing}; grant the ACLs in docs/running.md ({said})"
    if isinstance(error, errors.SaslAuthenticationFailedError):
        return f"{cluster} refused the credentials in kafka.client"
    if isinstance(error, errors.MessageSizeTooLargeError):
        return f"{cluster} refused a record as too large; raise the topic's max.message.bytes"
    if "initializing transactional state" in said:
        return (
            f"{cluster} did not start a transaction in time; if that lasts, check that it has "
            "as many brokers as its transaction.state.log.replication.factor"
        )
    if isinstance(error, errors.KafkaTimeoutError | errors.RequestTimedOutError):
        return f"{cluster} did not answer in time ({said})"
    if isinstance(error, errors.KafkaConnectionError | errors.NodeNotReadyError):
        return f"the connection to {cluster} is down ({said})"
    return f"{cluster}: {said}"


@contextmanager
def explained(kafka: KafkaSettings) -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise StreamaccError(explain(error, kafka)) from None
