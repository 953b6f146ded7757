"""How many partitions of our own topics are in use.

Domains and joined ids are hashed to them, so a number that followed the topics would strand
counts and split joins whenever someone added a partition. It is kept on the state topic instead.
"""

from collections.abc import Mapping
from contextlib import closing

from streamacc._config.sections import KafkaSettings
from streamacc._kafka.clients.reader import latest_values
from streamacc._kafka.clients.writer import Outgoing, Writer
from streamacc._kafka.topics import OwnTopics
from streamacc._wire.framing import FormatError, pack, unpack
from streamacc._wire.state import PARTITIONING_KEY, Partitioning

Stored = Mapping[tuple[int, bytes], bytes]


def stored_partitioning(state: Stored) -> Partitioning | None:
    try:
        partitioning: Partitioning = unpack(state.get((0, PARTITIONING_KEY)), Partitioning)
    except FormatError:
        return None
    return partitioning


def whole_topics(kafka: KafkaSettings, partitions: Mapping[str, int]) -> Partitioning:
    own = OwnTopics.of(kafka)
    return Partitioning(
        partitions[own.counts], min(partitions[own.join], partitions[own.join_state])
    )


def settle_partitioning(
    kafka: KafkaSettings, partitions: Mapping[str, int], now: float
) -> Partitioning:
    """Store it if there is none, or if `kafka.partitions` and the topics have both grown.

    An instance does so before it joins its groups, so the rebalance makes the others read it.
    """
    topic, whole = OwnTopics.of(kafka).state, whole_topics(kafka, partitions)
    stored, partitioning = stored_partitioning(latest_values(kafka, topic, [0])), whole
    if stored is not None:
        counts = _in_use(stored.counts, whole.counts, kafka.partitions)
        join = _in_use(stored.join, whole.join, kafka.partitions)
        unchanged = (counts, join) == (stored.counts, stored.join)
        partitioning = stored if unchanged else Partitioning(counts, join, changed=now)
    if partitioning != stored:
        with closing(Writer(kafka)) as writer:
            writer.commit([Outgoing(topic, PARTITIONING_KEY, pack(partitioning), 0)], {}, None)
    return partitioning


def advice(
    kafka: KafkaSettings, partitioning: Partitioning, partitions: Mapping[str, int]
) -> str | None:
    """What to tell someone who may expect more partitions, or fewer, to be in use."""
    own, wanted = OwnTopics.of(kafka), kafka.partitions
    if wanted == partitioning.counts == partitions[own.counts]:
        return None
    return (
        f"kafka.partitions is {wanted} and {own.counts} has {partitions[own.counts]}, "
        f"of which {partitioning.counts} are in use; to use more, add partitions to {own.counts}, "
        f"{own.join} and {own.join_state}, then restart with that number as kafka.partitions"
    )


def _in_use(stored: int, present: int, wanted: int) -> int:
    return wanted if stored < wanted <= present else min(stored, present)
