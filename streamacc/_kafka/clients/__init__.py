"""The seam to kafka-python: nothing outside this package imports it, or holds its objects."""

from kafka import TopicPartition
from kafka.errors import KafkaError

from streamacc._kafka.clients.factory import check_client, connected, probe
from streamacc._kafka.clients.failures import Unreachable, explain, explained

__all__ = ["KafkaError", "TopicPartition", "Unreachable", "explain", "explained"]
__all__ += ["check_client", "connected", "probe"]
