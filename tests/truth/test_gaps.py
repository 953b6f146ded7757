"""Feeds of late labels that stop, lose labels, come in batches, or use their ids again."""

import json
from collections import defaultdict

import numpy as np
import pytest

from streamacc._config.monitors import TruthSettings
from streamacc._counting.run import Run
from streamacc._labels.late.matching import Matches
from streamacc._labels.late.settling import Settling
from streamacc._labels.rows import Rows
from streamacc._records.record import Incoming
from streamacc._summaries.cells import cells_of
from streamacc._wire.monitors import Levels
from tests.support.stream import Stages, codes


def keys(reported="positives", within="6m", span="20m", sample=20_000, **others):
    truth = {"reported": reported, "within": within, "sample": sample}
    return {"truth": truth, "audit": {"span": span}, "methods": ["majority"]} | others


class World:
    """Two models that are wrong together on 3% of the examples. A step is a minute."""

    def __init__(self, size=300, **settings):
        self.stages, self.size = Stages(**settings), size
        self.rng, self.minute, self.prevalence = np.random.default_rng(0), 0, 0.2
        self.only_positives = settings["truth"]["reported"] == "positives"
        self.due, self.ids_last, self.error = defaultdict(list), 10**6, 0.03

    def play(self, minutes, delay=(0, 5), arrival=lambda minute: minute, written=int):
        """Each minute's record. A label that is ready in a minute arrives then, later or never."""
        return [self._step(delay, arrival, written) for _ in range(minutes)]

    def _step(self, delay, arrival, written):
        truth = self.rng.random(self.size) < self.prevalence
        outputs = (truth ^ (self.rng.random(self.size) < self.error)).astype(int).tolist()
        ids = (np.arange(self.size) + self.size * (self.minute % self.ids_last)).tolist()
        self.stages.send({"ids": ids, "outputs": {"a": outputs, "b": outputs}})
        ready = (self.minute + self.rng.integers(*delay, self.size)).tolist()
        for id_, label, minute in zip(ids, truth.tolist(), ready, strict=True):
            if label or not self.only_positives:
                self.due[arrival(minute)].append((id_, label))
        self.stages.label((id_, written(y)) for id_, y in self.due.pop(self.minute, []))
        self.minute += 1
        return self.stages.step()


def worst(records):
    """The largest audited error that rests on enough labels to tell."""
    found = (record.classifiers["a"].audited for record in records)
    return max(each.error for each in found if each and each.labels >= 600)


def warned(records):
    return ["unmatched_labels" in codes(record) for record in records]


@pytest.mark.parametrize("delay", [(0, 6), (4, 5)], ids=["spread", "fixed"])
def test_a_feed_that_stops_makes_no_negatives_and_is_warned_of_while_the_gap_is_in_the_span(delay):
    world = World(**keys())

    def arrival(minute):
        return None if 15 <= minute < 50 else minute

    before, during = world.play(15, delay, arrival), world.play(35, delay, arrival)
    world.stages.restart()
    after = world.play(30, delay, arrival)
    assert worst(before + during + after) < 0.045
    assert not any(warned(before))
    assert all(warned(during[7:] + after[:15]))
    assert not warned(after)[-1]
    assert after[-1].audit.labels >= 19 * world.size


def test_a_stopped_feed_does_not_move_the_leading_figure():
    world = World(**keys(methods=None))
    records = world.play(28, (0, 6), lambda minute: minute if minute < 14 else None)[12:]
    assert {record.method for record in records} == {"calibrated"}
    assert max(abs(record.classifiers["a"].error - 0.03) for record in records) < 0.015


def test_a_gap_leaves_no_bias_where_one_class_of_random_labels_comes_sooner():
    stages = Stages(**keys("random"))
    for minute in range(24):
        ids = list(range(200 * minute, 200 * minute + 200))
        stages.send({"ids": ids, "outputs": {"a": [1] * 200}})
        if minute < 14:
            stages.label((id_, 1) for id_ in ids[:100])
            stages.label((id_ - 1000, 0) for id_ in ids[100:] if id_ >= 1000)
        found = stages.step()
    assert found.classifiers["a"].audited.error == pytest.approx(0.5)
    assert "stopped coming" in found.warnings[-1].message


@pytest.mark.parametrize(
    ("size", "delay", "arrival"),
    [
        (300, (0, 1), lambda minute: minute + -minute % 7),
        (300, (0, 3), lambda minute: minute + (2 - minute) % 7),
        (300, (0, 3), lambda minute: minute + {5: 2, 6: 1}.get(minute % 7, 0)),
        (300, (9, 10), lambda minute: minute),
        (300, (0, 3), lambda minute: 26 if 20 <= minute < 26 else minute),
        (3, (0, 10), lambda minute: minute),
    ],
    ids=["weekly", "weekly and delayed", "weekdays", "slow", "a backlog", "rare"],
)
def test_batches_and_slow_feeds_are_no_gaps(size, delay, arrival):
    world = World(size, **keys(within="10m"))
    records = world.play(40, delay, arrival)
    assert not any(warned(records))
    assert records[-1].audit.labels == 20 * size


def test_the_first_batch_of_a_feed_is_no_gap():
    world = World(**keys(within="16m"))
    records = world.play(30, (0, 1), lambda minute: minute + 13 - minute % 14)
    assert not any(warned(records))
    assert records[-1].audit.labels >= 13 * world.size


@pytest.mark.parametrize("sample", [20_000, 4000])
def test_a_feed_that_loses_half_of_its_reports_makes_no_negatives(sample):
    world = World(**keys(sample=sample))
    world.play(14)
    records = world.play(18, arrival=lambda minute: minute if world.rng.random() < 0.5 else None)
    assert worst(records) < 0.05
    assert all(warned(records[-8:]))


@pytest.mark.parametrize(
    "change", [{"prevalence": 0.01}, {"prevalence": 0.1}, {"prevalence": 0.6}, {"error": 0.4}]
)
def test_a_move_in_positives_or_a_worse_model_is_no_gap(change):
    world = World(**keys())
    world.play(10)
    vars(world).update(change)
    records = world.play(25)
    assert not any(warned(records))
    assert records[-1].audit.labels == 20 * world.size


def test_labels_that_come_after_all_close_their_gap():
    world = World(**keys())
    records = world.play(25, arrival=lambda minute: 22 if 10 <= minute < 22 else minute)
    assert (warned(records)[20], warned(records)[-1]) == (True, False)
    assert worst(records) < 0.045
    assert records[-1].audit.labels == 19 * world.size


@pytest.mark.parametrize(("share", "is_gap"), [(0.4, True), (0.003, False)])
def test_rejected_labels_make_no_negatives_and_a_few_strays_cost_nothing(share, is_gap):
    world = World(**keys())
    world.play(12)
    world.play(4, written=lambda y: "fraud" if world.rng.random() < share else int(y))
    world.stages.restart()
    records = world.play(10)
    assert worst(records) < 0.04
    assert warned(records)[-1] == is_gap
    assert any("were rejected" in warning.message for warning in records[-1].warnings) == is_gap


def test_labels_that_an_instance_with_no_truth_rejected_make_no_negatives():
    world = World(**keys())
    old = Run(Stages(methods=["majority"]).config, "old")
    world.play(12)
    for _ in range(4):
        due, now = world.due[world.minute], world.stages.now
        for id_, label in due[::2]:
            value = json.dumps({"domain": "fraud", "id": id_, "label": label}).encode()
            old.read_label(Incoming("truth", 0, 0, now * 1000, value), now)
        del due[::2]
        for message in old.flush(now).messages:
            world.stages.owner.receive(0, message, now)
        world.play(1)
    records = world.play(10)
    assert worst(records) < 0.04
    assert warned(records)[-1]


@pytest.mark.parametrize("reported", ["random", "positives"])
@pytest.mark.parametrize(("ids_last", "sample"), [(3, 20_000), (4, 2000)])
def test_a_label_goes_with_the_example_that_it_follows(reported, ids_last, sample):
    world = World(**keys(reported, within="3m", sample=sample))
    world.ids_last = ids_last
    found = world.play(20, (0, 3))[-1]
    assert found.classifiers["a"].audited.error == pytest.approx(0.03, abs=0.02)
    assert found.audit.labels > (5000 if sample > 6000 else 100)
    assert "unmatched_labels" not in codes(found)


@pytest.mark.parametrize("reported", ["random", "positives"])
def test_a_label_that_could_be_of_two_examples_goes_with_neither(reported):
    world = World(**keys(reported, span="8m"))
    world.ids_last = 2
    records = world.play(10)
    assert (records[-1].audit.labels, "unmatched_labels" in codes(records[-1])) == (0, True)
    world.ids_last = 10**6
    records = world.play(18)
    assert worst(records) < 0.045
    assert "unmatched_labels" not in codes(records[-1])


def test_an_id_that_is_used_twice_in_one_commit_has_no_label_but_a_record_sent_twice_has():
    def audit(second):
        stages = Stages(**keys("random"))
        for outputs in [0, 1] * 50, second * 25:
            stages.send({"ids": list(range(100)), "outputs": {"a": outputs, "b": outputs}})
        stages.label((id_, id_ % 2) for id_ in range(100))
        return stages.step().audit.labels

    assert (audit([0, 1, 0, 1]), audit([0, 0, 1, 1])) == (100, 0)


def test_what_is_stored_does_not_grow_with_versions():
    def stored(versions):
        stages = Stages(**keys("random", "1m", "10h", audit={"span": "10h", "budget": 60}))
        for minute in range(0, 300, 10):
            ids = list(range(200 * minute, 200 * minute + 200))
            names = (f"{name}-{minute % versions}" for name in "abcd")
            stages.send({"ids": ids, "outputs": dict.fromkeys(names, [0, 1] * 100)})
            stages.label((id_, 1) for id_ in ids)
            found = stages.step(600)
        assert found.audit.labels
        assert [c.audited.error for c in found.classifiers.values()] == pytest.approx([0.5] * 4)
        return sum(len(s.payload) for k, s in stages.state.items() if "examples" in k.name)

    assert stored(versions=300) < 2.5 * stored(versions=1)


def notices_of_bursts(seed, reported, early=False, lost=None):
    """Each burst's labels come together, in their own time. Positive ones may be a burst early."""
    rng = np.random.default_rng(seed)
    sent = 1000 + np.cumsum(rng.choice([1, 1.5, 4.5, 9], 8))
    burst, truth = np.repeat(np.arange(8), 400), (rng.random(3200) < 0.15).astype(int)
    after = sent + rng.uniform(0.1, 0.9 if early else 2.5, 8)
    come = np.where(truth & early, np.append(1000, after + 0.3)[burst], after[burst])
    come[(rng.random(3200) < 0.3 if reported == "random" else truth == 0) | (burst == lost)] = (
        np.nan
    )
    said = truth ^ (rng.random(3200) < 0.1)
    rows = Rows(("a",), np.arange(3200), np.ceil(sent)[burst], cells_of(said[:, None]))
    settings, gaps = TruthSettings(reported=reported, within=3), []
    for now in np.arange(1002, sent[-1] + 9):
        heard = np.where(come <= now, come, np.nan)
        labels, everyone = np.where(np.isnan(heard), -1, truth), np.ones(3200, bool)
        kinds = ~everyone, said, everyone, labels == 1
        matches = Matches(rows, np.ones(3200), labels, heard, 0, None, None, *kinds)
        settling = Settling(matches[rows.times <= now + 1], settings, now, Levels(False, {}), gaps)
        gaps = settling.gaps
        yield settling.notice


@pytest.mark.parametrize("reported", ["random", "positives"])
def test_bursts_of_traffic_leave_no_gap_unless_the_labels_of_one_are_lost(reported):
    for seed in range(8):
        assert not any(notices_of_bursts(seed, reported, early=seed % 3 == 1)), seed
    *_, last = notices_of_bursts(1, reported, lost=6)
    assert "stopped coming" in last.message
