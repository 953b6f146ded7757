"""Looks at topics, creates them and changes their settings."""

from collections.abc import Container, Iterable
from contextlib import closing
from typing import NamedTuple

from kafka import errors
from kafka.admin import ConfigResource
from kafka.protocol.api_key import ApiKey

from streamacc._config.sections import KafkaSettings
from streamacc._errors import ConfigError
from streamacc._kafka.clients import factory
from streamacc._kafka.clients.failures import Unreachable


class Plan(NamedTuple):
    name: str
    partitions: int
    settings: dict[str, str]


class Refused(Exception):
    """The cluster will not create a topic as planned, for the reason given."""


class Admin:
    def __init__(self, kafka: KafkaSettings) -> None:
        self._replicas = kafka.replication_factor or -1
        self._client = factory.admin(kafka)

    def check_version(self) -> None:
        """Raises ConfigError unless the cluster has all that exact counts rest on."""
        versions = self._client.api_versions()
        if ApiKey.TxnOffsetCommit not in versions:
            raise ConfigError(
                "this Kafka has no transactions, which exact counts need; "
                "a managed service may offer them in another tier"
            )
        if versions[ApiKey.TxnOffsetCommit][1] < 3:
            raise ConfigError(
                "this Kafka is older than 2.5, and cannot refuse the commits of an instance "
                "that has been replaced, so examples could be counted twice; upgrade it"
            )

    def partitions(self, topics: Iterable[str], excused: Container[object] = ()) -> dict[str, int]:
        """How many each of the topics that exist has; 0 for one that is excused for denying us."""
        found = {}
        for topic in self._client.describe_topics(list(topics)):
            error = errors.for_code(topic["error_code"])
            denied = error is errors.TopicAuthorizationFailedError
            if error is errors.NoError or (denied and topic["name"] in excused):
                found[topic["name"]] = len(topic["partitions"])
            elif error is not errors.UnknownTopicOrPartitionError:
                raise error(topic["name"])
        return found

    def settings(self, topics: list[str]) -> dict[str, dict[str, str]]:
        """Those of each topic whose settings we may read."""
        asked = [ConfigResource("topic", name) for name in topics]
        found = self._client.describe_configs(asked, config_filter="all")["topic"] if asked else {}
        read = ((topic, each) for topic, each in found.items() if each)
        return {topic: {key: s["value"] for key, s in each.items()} for topic, each in read}

    def create(self, plan: Plan) -> bool:
        """False if someone else was quicker."""
        wanted = {"num_partitions": plan.partitions, "replication_factor": self._replicas}
        request = {plan.name: wanted | {"configs": plan.settings}}
        (topic,) = self._client.create_topics(request, raise_errors=False)["topics"]
        error = errors.for_code(topic["error_code"])
        if issubclass(error, errors.RetriableError):
            raise error(plan.name)
        if error in (errors.NoError, errors.TopicAlreadyExistsError):
            return error is errors.NoError
        said = str(topic.get("error_message") or error.__name__)
        if error is errors.InvalidReplicationFactorError:
            raise Unreachable(
                f"Kafka has too few brokers to create {plan.name} ({said}); "
                "start more, or lower kafka.replication_factor"
            )
        raise Refused(said)

    def wait_for(self, topics: list[str]) -> None:
        self._client.wait_for_topics(topics)

    def configure(self, topic: str, settings: dict[str, str]) -> bool:
        change = ConfigResource("topic", topic, settings)
        outcome = self._client.alter_configs([change], raise_on_unknown=False)["topic"][topic]
        return bool(outcome == "OK")

    def delete_what_was_read(self, topic: str, group: str) -> None:
        """The topic's records from before the group's committed offsets."""
        committed = self._client.list_group_offsets(group)[group]
        read = {p: at.offset for p, at in committed.items() if p.topic == topic and at.offset > 0}
        try:
            if read:
                self._client.delete_records(read)
        except errors.BrokerResponseError as error:
            if errors.TopicAuthorizationFailedError.__name__ in str(error):
                raise ConfigError(
                    f"grant Delete on the topic {topic}; see docs/running.md"
                ) from None
            raise

    def close(self) -> None:
        self._client.close()


def topic_sizes(kafka: KafkaSettings, topics: Iterable[str]) -> dict[str, int]:
    with closing(Admin(kafka)) as admin:
        return admin.partitions(topics)


def partitions_of(kafka: KafkaSettings, topic: str) -> range:
    """Empty if there is no such topic."""
    return range(topic_sizes(kafka, [topic]).get(topic, 0))
