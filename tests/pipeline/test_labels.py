"""True labels of every origin, through both stages and across restarts."""

from collections import Counter

import numpy as np
import pytest

from tests.support.stream import PANE, Stages, codes

LATE = {"truth": {"reported": "random", "within": "1d"}}
ASKS_FOR_ALL = {"audit": {"budget": 10**6}}
RANDOM = {"audit": {"random_labels": True}}
ORIGINS = {"late": LATE, "audit": ASKS_FOR_ALL, "random": RANDOM, "both": LATE | ASKS_FOR_ALL}


class Shop(Stages):
    """Three models that are wrong together, and far more often in France."""

    def __init__(self, shares=(0.6, 0.3, 0.1), **keys):
        super().__init__(segments=["land"], **keys)
        self._random, self._shares = np.random.default_rng(0), shares
        self.truth, self.lands = np.empty(0, int), np.empty(0, object)
        self.outputs = np.empty((0, 3), int)

    def trade(self, examples):
        """Send a pane's examples, and wait until its requests are made."""
        random = self._random
        lands = random.choice(np.array(["DE", "FR", None]), examples, p=self._shares)
        truth = (random.random(examples) < 0.4).astype(int)
        fooled = random.random(examples) < np.where(lands == "FR", 0.4, 0.1)
        outputs = truth[:, None] ^ (fooled[:, None] | (random.random((examples, 3)) < 0.05))
        ids = list(range(len(self.truth), len(self.truth) + examples))
        self.truth, self.lands = np.append(self.truth, truth), np.append(self.lands, lands)
        self.outputs = np.concatenate([self.outputs, outputs])
        columns = dict(zip("abc", outputs.T.tolist(), strict=True))
        self.send({"ids": ids, "outputs": columns, "segments": {"land": lands.tolist()}})
        self.step(1)
        return self.step(PANE - 1)

    def give(self, origin, ids=None):
        """Label these examples, or else all that can be."""
        truth = self.truth.tolist()
        ids = range(len(truth)) if ids is None else ids
        if origin in ("late", "both"):
            self.label((id_, truth[id_]) for id_ in ids)
        if origin in ("audit", "both"):
            for id_ in {int(request.id) for request in self.requests}.intersection(ids):
                self.answer(id=id_, label=truth[id_])
        for id_ in ids if origin == "random" else ():
            outputs = dict(zip("abc", self.outputs[id_].tolist(), strict=True))
            segments = {"land": self.lands[id_]} if self.lands[id_] else {}
            self.answer(id=id_, label=truth[id_], outputs=outputs, segments=segments)
        return self.step(1)

    def check_exact(self, record, rows=slice(None)):
        assert (record.method, record.window.examples) == ("calibrated", len(self.truth[rows]))
        truth, outputs, lands = self.truth[rows], self.outputs[rows], self.lands[rows]
        check_exact(record, truth, outputs)
        assert {segment.value for segment in record.segments} == {"DE", "FR", None}
        for segment in record.segments:
            check_exact(segment, truth[lands == segment.value], outputs[lands == segment.value])


def check_exact(found, truth, outputs):
    def closed(value, interval, true):
        assert [value, *interval] == pytest.approx([true] * 3, abs=1e-5)

    assert found.basis == ("labels",)
    closed(found.prevalence["1"], found.prevalence_interval["1"], truth.mean())
    for name, said in zip("abc", outputs.T, strict=True):
        own, f1 = found.classifiers[name], []
        closed(own.error, own.interval, np.mean(said != truth))
        for number, label in enumerate("01"):
            given, true = said == number, truth == number
            f1.append(2 * (given & true).sum() / (given.sum() + true.sum()))
            closed(own.precision[label], own.precision_interval[label], true[given].mean())
            closed(own.recall[label], own.recall_interval[label], given[true].mean())
            closed(own.f1[label], own.f1_interval[label], f1[-1])
        closed(own.macro_f1, own.macro_f1_interval, np.mean(f1))


@pytest.mark.parametrize("origin", ORIGINS)
def test_calibrated_leads_from_before_the_first_label(origin):
    shop = Shop(**ORIGINS[origin])
    found = shop.trade(300)
    assert (found.method, found.status, found.basis) == ("calibrated", "ok", ("agreement",))
    assert (found.audit.labels, len(found.segments)) == (0, 3)
    assert found.classifiers["a"].interval is None
    auto = shop.refresh.estimates["fraud", "auto"]
    assert (auto.audit, auto.segments, auto.errors) == (None, None, found.errors)


@pytest.mark.parametrize("origin", ORIGINS)
def test_with_every_example_labelled_every_figure_is_exact_through_restarts(origin):
    shop = Shop(**ORIGINS[origin])
    shop.trade(200)
    shop.restart()
    shop.trade(200)

    def check(found):
        shop.check_exact(found)
        assert [s.labels for s in found.segments] == [s.examples for s in found.segments]
        assert found.audit.labels == found.classifiers["a"].audited.labels == 400

    check(shop.give(origin))
    shop.restart()  # which reads the labels both from the state and from the counts
    check(shop.step(1))
    check(shop.give(origin))
    shop.counts = {key: held for key, held in shop.counts.items() if b"part" in held[0][:20]}
    shop.restart()  # with only the state to keep the labels and their segments
    check(shop.step(1))


@pytest.mark.parametrize("origin", ["late", "audit"])
def test_figures_stay_exact_as_the_window_moves_past_its_labels(origin):
    shop = Shop(**ORIGINS[origin])
    for minute in range(13):
        shop.trade(60)
        found = shop.give(origin, range(60 * minute, 60 * minute + 60))
    assert found.window.examples < 13 * 60
    shop.check_exact(found, slice(-found.window.examples, None))


def test_an_example_with_a_late_and_a_requested_label_does_not_pass_for_two():
    shops = {origin: Shop(**LATE | ASKS_FOR_ALL) for origin in ("late", "both")}
    for shop in shops.values():
        shop.trade(200)
        shop.trade(200)
    late, both = (shop.give(origin, range(200)) for origin, shop in shops.items())
    assert both.audit.labels == sum(segment.labels for segment in both.segments) == 200
    assert both.basis == ("agreement", "labels")
    assert both.classifiers["a"].interval == late.classifiers["a"].interval
    assert np.diff(both.classifiers["a"].interval) > 0.02


def test_a_small_segment_gets_requests_that_still_stand_for_its_size():
    shop = Shop((0.96, 0.02, 0.02), audit={"budget": 20 * 60})
    for _ in range(10):
        shop.trade(1000)
    asked, stood_for = Counter(), Counter()
    for request in shop.requests:
        asked[land := shop.lands[int(request.id)]] += 1
        stood_for[land] += 1 / request.probability
    assert asked.total() == 200
    assert min(asked["FR"], asked[None]) >= 14  # an even draw would give each of them 4
    assert stood_for == pytest.approx(Counter(shop.lands), rel=0.25)


def test_labels_that_raise_the_errors_are_no_drift():
    shop = Shop(audit={"budget": 40 * 60}, drift={"baseline": "1h"})
    for _ in range(18):
        before = shop.trade(300)
    for minute in range(8):
        found = shop.give("audit", range(0 if minute == 0 else len(shop.truth) - 300, 10**5))
        assert [c.drift.degraded for c in found.classifiers.values()] == [False] * 3
        assert not codes(found)
        shop.trade(300)
    assert found.errors["a"] > before.errors["a"] + 0.1
    assert before.classifiers["a"].drift.baseline == pytest.approx(before.errors["a"], abs=0.02)
    assert found.classifiers["a"].drift.baseline == pytest.approx(found.errors["a"], abs=0.02)
