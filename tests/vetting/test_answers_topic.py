"""Labels on the answers topic that `audit.random_labels` calls random."""

from pathlib import Path

import msgspec
import pytest

from streamacc._units import HOUR
from streamacc._wire.framing import unpack
from streamacc._wire.state import State, StateKey
from tests.support.labelled import WAYS, Batch
from tests.support.stream import Stages, codes


def answer(stages, batch, way, most=None):
    rows = WAYS[way](batch).nonzero()[0][:most]
    for id_, score, label in zip(*(column[rows].tolist() for column in batch[:3]), strict=True):
        stages.answer(id=id_, label=label, outputs={"prod": score})


def played(stages, batch, way, most=None):
    stages.send({"outputs": batch.record["outputs"]})
    answer(stages, batch, way, most)
    return stages.step()


@pytest.mark.parametrize("way", ["reviews", "reviews and reports", "positives"])
def test_not_even_the_first_labels_of_a_queue_give_a_figure(way):
    stages = Stages(audit={"random_labels": True})
    for seed in range(20):
        found = played(stages, Batch.of(500, seed), way, most=1)
        assert (found.audit.labels, found.classifiers["prod"].audited, found.basis) == (0, None, ())
    assert "labels_not_random" in codes(found)


def test_it_outlasts_a_restart_and_clears_when_the_feed_is_mended():
    stages = Stages(audit={"random_labels": True})
    (warning,) = played(stages, Batch.of(3000), "reviews").warnings
    assert "{flagged: {by: prod, reported: random, within: 2h}, reported: never}" in warning.message
    stages.restart()
    assert "labels_not_random" in codes(stages.step())
    stages.step(HOUR)
    found = played(stages, mended := Batch.of(3000, 1), "random")
    assert (codes(found), found.audit.labels) == (set(), len(mended.labels("random")))


def test_the_stored_mix_of_the_traffic_still_opens():
    """Never regenerate the sample. It has 30 reviews, and the mix of their 2,000 examples."""
    stored = msgspec.msgpack.decode(Path(__file__).with_name("traffic-1.msgpack").read_bytes())
    stages = Stages(audit={"random_labels": True})
    stages.state = {StateKey.unpack(key): unpack(value, State) for key, value in stored}
    stages.now += HOUR
    stages.restart()
    stages.send({"outputs": {"prod": 0.9}})
    assert "labels_not_random" in codes(stages.step())


def test_labels_that_lag_behind_a_change_in_the_traffic_are_used():
    stages, labels = Stages(audit={"random_labels": True}), 0
    days = [Batch.of(3000, n, share) for n, share in enumerate([0.01, 0.4, 0.01, 0.01, 0.4])]
    for today, yesterday in zip(days, [days[0], *days], strict=False):
        stages.send({"outputs": today.record["outputs"]})
        if today is not yesterday:
            answer(stages, yesterday, "random")
            labels += len(yesterday.labels("random"))
        found = stages.step()
        assert (found.audit.labels, "labels_not_random" in codes(found)) == (labels, False)
        stages.restart()
        stages.step(24 * HOUR)


def test_so_are_the_many_labels_of_an_attack_that_comes_in_thin_traffic():
    stages = Stages(audit={"random_labels": True})
    stages.send({"outputs": Batch.of(10_000).record["outputs"]})
    stages.step()
    for seed in range(1, 7):
        stages.step(8 * HOUR)
        found = played(stages, Batch.of(100, seed, positives=0.4), "all")
    assert (found.audit.labels, "labels_not_random" in codes(found)) == (600, False)
