"""How many partitions of our topics are in use.

Domains and joined ids are hashed to partitions, so a number that followed the topics would strand
counts and split joins whenever someone added a partition. It is kept on the state topic instead.
"""

from collections.abc import Mapping
from contextlib import closing

from streamacc._config.sections import KafkaSettings
from streamacc._kafka.clients.reader import LatestValues, latest_values
from streamacc._kafka.clients.writer import Outgoing, Writer
from streamacc._wire.framing import FormatError, pack, unpack
from streamacc._wire.state import PARTITIONING_KEY, Partitioning


def stored_partitioning(state: LatestValues) -> Partitioning | None:
    try:
        partitioning: Partitioning = unpack(state.get((0, PARTITIONING_KEY)), Partitioning)
    except FormatError:
        return None
    return partitioning


def whole_topics(kafka: KafkaSettings, partitions: Mapping[str, int]) -> Partitioning:
    own = kafka.own_topics
    joins = min(partitions[own.join], partitions[own.join_state])
    return Partitioning(partitions[own.counts], joins)


def settle_partitioning(
    kafka: KafkaSettings, partitions: Mapping[str, int], now: float
) -> Partitioning:
    """Store it if there is none, or if `kafka.partitions` and the topics have both grown.

    An instance does so before it joins its groups, so the rebalance makes the others read it.
    """
    topic, whole = kafka.own_topics.state, whole_topics(kafka, partitions)
    stored, partitioning = stored_partitioning(latest_values(kafka, topic, [0])), whole
    if stored is not None:
        counts, join = (
            kafka.partitions if used < kafka.partitions <= present else min(used, present)
            for used, present in ((stored.counts, whole.counts), (stored.join, whole.join))
        )
        unchanged = (counts, join) == (stored.counts, stored.join)
        partitioning = stored if unchanged else Partitioning(counts, join, changed=now)
    if partitioning != stored:
        with closing(Writer(kafka)) as writer:
            writer.commit([Outgoing(topic, PARTITIONING_KEY, pack(partitioning), 0)], {}, None)
    return partitioning


def partitioning_advice(
    kafka: KafkaSettings, partitioning: Partitioning, partitions: Mapping[str, int]
) -> str | None:
    """What to tell someone who may expect more partitions, or fewer, to be in use."""
    own, wanted = kafka.own_topics, kafka.partitions
    if wanted == partitioning.counts == partitions[own.counts]:
        return None
    return (
        f"kafka.partitions is {wanted} and {own.counts} has {partitions[own.counts]}, "
        f"of which {partitioning.counts} are in use; to use more, add partitions to {own.counts}, "
        f"{own.join} and {own.join_state}, then restart with that number as kafka.partitions"
    )
