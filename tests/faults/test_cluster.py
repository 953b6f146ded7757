"""Counts stay exact, and estimates come back, while one broker of three stays away."""

import pytest

from tests.faults.failover import FailoverTrial
from tests.support.cluster import Cluster

pytestmark = pytest.mark.servers


def test_counts_stay_exact_through_failovers(tmp_path):
    """`python -m benchmarks.faults --brokers 3` kills and freezes the broker in each role."""
    with Cluster(tmp_path / "kafka") as cluster, FailoverTrial(cluster, tmp_path) as trial:
        trial.begin()
        trial.suffer("freeze_leader", "kill_group_coordinator", "silence_link")
        trial.suffer("grow_our_topics", "delete_offsets")
        trial.verdict()
