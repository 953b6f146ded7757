"""Late labels through both stages, with no broker."""

from collections import defaultdict

import numpy as np
import pytest
from msgspec.msgpack import decode

from streamacc._config.config import parse_config
from streamacc._counting.run import Run
from streamacc._errors import ConfigError
from streamacc._labels.rows import Rows
from streamacc._records.record import Incoming
from streamacc._wire.counts import Message, Remembered
from streamacc._wire.framing import pack, unpack
from streamacc._wire.monitors import RowsPage
from tests.support.stream import PANE, START, Stages, codes


class Cluster(Stages):
    def __init__(self, reported="random", within="10m", span="1h", sample=20_000, **keys):
        truth = {"reported": reported, "within": within, "sample": sample}
        super().__init__(truth=truth, audit={"span": span}, methods=["majority"], **keys)

    def stored_bytes(self):
        values = [value for value, _ in self.counts.values()]
        pages = [v for v in values if isinstance(unpack(v, Message), Remembered)]
        return sum(map(len, pages)), sum(len(pack(state)) for state in self.state.values())


class Traffic:
    """Two models that share most of their mistakes, nearly all of which are missed positives."""

    def __init__(self, prevalence=0.3, seed=0):
        self.rng, self.prevalence = np.random.default_rng(seed), prevalence
        self.truth, self.outputs = np.empty(0, int), np.empty((0, 2), int)

    def batch(self, size):
        truth = (self.rng.random(size) < self.prevalence).astype(int)
        fooled = self.rng.random(size) < 0.5 * truth
        slips = self.rng.random((size, 2)) < np.multiply([0.05, 0.2], self.prevalence)
        outputs = truth[:, None] ^ (fooled[:, None] | slips)
        ids = list(range(len(self.truth), len(self.truth) + size))
        self.truth = np.concatenate([self.truth, truth])
        self.outputs = np.concatenate([self.outputs, outputs])
        columns = dict(zip("ab", outputs.T.tolist(), strict=True))
        labels = list(zip(ids, truth.tolist(), strict=True))
        return {"domain": "fraud", "ids": ids, "outputs": columns}, labels

    @property
    def errors(self):
        return (self.outputs != self.truth[:, None]).mean(axis=0)


def audited(estimate):
    return [estimate.classifiers[name].audited.error for name in "ab"]


def play(cluster, traffic, minutes, size, delay, restart_every=None):
    """Yield each minute's estimate. `delay` gives a class's minutes, or None for never."""
    due = defaultdict(list)
    for minute in range(minutes):
        record, labels = traffic.batch(size)
        cluster.send(record)
        for id_, label in labels:
            if (wait := delay(label)) is not None:
                due[minute + wait].append((id_, label))
        cluster.label(due.pop(minute, []))
        yield cluster.step()
        if restart_every and not minute % restart_every:
            cluster.restart()


@pytest.mark.parametrize("order", ["examples first", "labels first"])
def test_a_first_try_gives_the_exact_errors_without_waiting(order):
    cluster, traffic = Cluster(within="30d", champion="a"), Traffic()
    record, labels = traffic.batch(1000)
    steps = [lambda: cluster.send(record), lambda: cluster.label(labels)]
    for step in steps if order == "examples first" else reversed(steps):
        step()
        found = cluster.step()
    assert audited(found) == pytest.approx(traffic.errors)
    assert (found.audit.labels, found.audit.waiting) == (1000, 0)
    assert found.classifiers["b"].versus.difference == pytest.approx(np.diff(traffic.errors)[0])
    assert "unmatched_labels" not in codes(found)


@pytest.mark.parametrize(
    ("reported", "delays"),
    [("random", (9, 0)), ("random", (0, 9)), ("positives", (None, 9))],
    ids=["positives come sooner", "negatives come sooner", "only positives come"],
)
def test_no_figure_is_ever_biased_by_the_class_that_comes_sooner(reported, delays):
    cluster, traffic = Cluster(reported), Traffic()
    estimates = list(play(cluster, traffic, 14, 1000, delays.__getitem__))
    figures = np.array([audited(found) for found in estimates if found.audit.labels])
    assert (estimates[5].audit.labels, estimates[5].audit.waiting) == (0, 6000)
    assert len(figures) >= 4
    assert np.abs(figures - traffic.errors).max() < 0.03


def test_a_random_share_of_labels_counts_once_its_time_is_over():
    cluster, traffic = Cluster(within="3m"), Traffic()
    luck = np.random.default_rng(1)
    *_, found = play(cluster, traffic, 10, 1000, lambda y: 2 * y if luck.random() < 0.3 else None)
    assert found.audit.labels == pytest.approx(0.3 * 7000, rel=0.1)
    low, high = found.classifiers["a"].audited.interval
    assert low < traffic.errors[0] < high


def test_silence_is_no_negative_while_the_labels_are_unread_or_none_has_matched():
    cluster = Cluster("positives", within="2m")
    record, labels = Traffic().batch(500)
    cluster.send(record)
    cluster.step()
    found = cluster.step(3 * PANE)
    assert (found.audit.labels, "unmatched_labels" in codes(found)) == (0, True)
    cluster.label([label for label in labels if label[1]])
    assert cluster.step(behind=3 * PANE).audit.labels == 0
    found = cluster.step()
    assert (found.audit.labels, "unmatched_labels" in codes(found)) == (500, False)


@pytest.mark.parametrize("reported", ["random", "positives"])
def test_restarts_change_nothing_and_size_does_not_follow_traffic(reported):
    def outcome(size, restart_every=None):
        cluster, traffic = Cluster(reported, "2m", "4m", sample=100), Traffic()
        delay = (1, 2) if reported == "random" else (None, 2)
        *_, found = play(cluster, traffic, 9, size, delay.__getitem__, restart_every)
        return found, cluster.stored_bytes()

    (steady, small), (restarted, _), (_, large) = outcome(300), outcome(300, 2), outcome(3000)
    assert steady.audit.labels > 30
    assert (restarted.audit, audited(restarted)) == (steady.audit, audited(steady))
    assert (np.divide(large, small) <= 1.2).all()


def test_a_thinned_sample_is_fair_to_rare_positives_and_to_changing_traffic():
    held, precise = [], []
    for seed in range(20):
        cluster, traffic = Cluster("positives", "1m", sample=1000), Traffic(0.02, seed)
        traffic.truth, traffic.outputs = np.zeros(seed * 10**4, int), np.zeros((seed * 10**4, 2))
        for size, traffic.prevalence in (500, 0.3), (8000, 0.02), (500, 0.1):
            record, labels = traffic.batch(size)
            cluster.send(record)
            cluster.label([label for label in labels if label[1]])
            cluster.step()
        found = cluster.step(2 * PANE).classifiers["b"].audited
        error = (traffic.outputs[-9000:, 1] != traffic.truth[-9000:]).mean()
        held.append(found.interval[0] <= error <= found.interval[1])
        precise.append(np.diff(found.precision_interval)[0])
    assert np.mean(held) >= 0.8
    assert np.mean(precise) < 0.08  # an even sample would hold 30 flagged examples, and give 0.27


def test_labels_that_have_just_fallen_due_are_kept_most_and_the_audit_stays_fair():
    gaps, held = [], []
    for seed in range(6):
        cluster, traffic = Cluster(within="5m", span="8h", sample=1000), Traffic(seed=seed)
        first = seed * 10**5
        traffic.truth, traffic.outputs = np.zeros(first, int), np.zeros((first, 2))
        for traffic.prevalence in [0.1] * 14 + [0.6] * 2:
            record, labels = traffic.batch(500)
            cluster.send(record)
            cluster.label(labels)
            cluster.step(20 * PANE)
        cluster.send({"outputs": {"a": 0, "b": 0}})
        found = cluster.step().classifiers["a"].audited
        error = (traffic.outputs[first:, 0] != traffic.truth[first:]).mean()
        gaps.append(found.error - error)
        held.append(found.interval[0] <= error <= found.interval[1])
    assert abs(np.mean(gaps)) < 0.015  # unweighted, it would be 0.1
    assert np.mean(held) > 0.8
    pages = (state.payload for key, state in cluster.state.items() if "examples" in key.name)
    times = np.concatenate([Rows.read(decode(page, type=RowsPage).rows).times for page in pages])
    assert (times > cluster.now - 45 * PANE).sum() > 300  # of an even sample, 125


def test_a_flood_of_labels_that_match_nothing_is_bounded_and_warned_of(caplog):
    cluster, traffic = Cluster(sample=500), Traffic()
    cluster.send(traffic.batch(400)[0])
    cluster.label((f"other-{n}", 1) for n in range(20_000))
    assert "unmatched_labels" in codes(cluster.step())
    assert "100% of late labels match no example" in caplog.text
    assert max(cluster.stored_bytes()) < 20 * (400 + 2 * 500)  # bytes for each row


def test_the_latest_label_wins_even_when_an_old_one_is_read_again():
    cluster = Cluster()
    cluster.send({"domain": "fraud", "id": 7, "outputs": {"a": 1, "b": 1}})
    cluster.label([("7", 0)])
    assert audited(cluster.step()) == [1, 1]
    cluster.restart()
    cluster.label([(7, True)])
    assert audited(cluster.step()) == [0, 0]
    cluster.counts = dict(reversed(cluster.counts.items()))
    cluster.restart()
    assert audited(cluster.step()) == [0, 0]


def test_everything_is_forgotten_in_the_end():
    cluster = Cluster()
    record, labels = Traffic().batch(100)
    cluster.send(record)
    cluster.label([*labels, ("stray", 1)])
    for _ in range(5):
        cluster.step(3600)
    assert (cluster.state, cluster.owner.families()) == ({}, [])


@pytest.mark.parametrize(
    ("id_", "label", "reason"),
    [
        (None, 1, "invalid_record"),
        (1, None, "invalid_record"),
        (1, 0.7, "invalid_output"),
        (1, [1], "invalid_output"),
        (1, "maybe", "invalid_output"),
    ],
)
def test_a_bad_label_is_set_aside(id_, label, reason):
    cluster = Cluster()
    cluster.label([(id_, label)])
    cluster.step()
    assert cluster.rejected == {reason: 1}


TRUTH = {"truth": {"reported": "positives", "within": "30d"}}
MAPPING = {"domain": "'fraud'", "id": "value.txn", "label": "`1`"}


def test_a_mapped_topic_gives_labels_and_leaves_the_counts_meaning_as_it_was():
    kafka, inputs = {"truth_topics": ["chargebacks"]}, {"chargebacks": MAPPING}
    config = parse_config({"kafka": kafka, "inputs": inputs, "domains": {"fraud": TRUTH}})
    run = Run(config, "run")
    run.read_label(Incoming("chargebacks", 0, 0, 0, b'{"txn": 17}'), START)
    (page,) = run.flush(START).messages
    assert (page.domain, page.labels, len(page.rows.tickets)) == ("fraud", True, 8)
    assert config.decoding_hash("fraud") == parse_config().decoding_hash("fraud")


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ({"defaults": {"truth": {"within": "1d"}}}, "defaults.truth.reported: write `random`"),
        ({"defaults": {"truth": {"reported": "random"}}}, "defaults.truth.within: write how long"),
        ({"defaults": TRUTH | {"classes": list("xyz")}}, "`positives` needs two classes"),
        ({"kafka": {"truth_topics": ["t"]}}, "no domain takes their labels"),
        ({"inputs": {"classifier-outputs": MAPPING}}, "`label` is a true label"),
        (
            {"kafka": {"truth_topics": ["t"]}, "inputs": {"t": {"domain": "topic", "id": "key"}}},
            "needs `domain`, `id` and `label`",
        ),
    ],
)
def test_a_config_that_cannot_work_says_why(written, complaint):
    with pytest.raises(ConfigError, match=complaint):
        parse_config(written)
