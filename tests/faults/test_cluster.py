"""Counts stay exact, and estimates come back, while one broker of three stays away."""

import math

import pytest

from tests.faults.failover import FailoverTrial
from tests.support.cluster import Cluster

pytestmark = pytest.mark.servers


def test_counts_stay_exact_through_failovers(tmp_path):
    """`python -m benchmarks.faults --brokers 3` kills and freezes the broker in each role."""
    with Cluster(tmp_path / "kafka") as cluster, FailoverTrial(cluster, tmp_path) as trial:
        trial.begin()
        for fault in trial.freeze_leader, trial.kill_group_coordinator, trial.silence_link:
            assert math.isfinite(fault().estimates), fault
        trial.suffer("cut_links", "grow_our_topics", "delete_offsets")
        trial.verdict()
