from pathlib import Path

import msgspec
import numpy as np
import pytest

from benchmarks import audit as benchmark
from streamacc._labels.audit.page_reader import PageReader
from streamacc._labels.audit.running import RunningAudit
from streamacc._methods.posterior import Labeller
from streamacc._units import DAY, HOUR
from tests.support.simulate import simulate, with_classifier

DATA = simulate([0.1, 0.2, 0.3], 3000, shared=0.5)


class Desk:
    """An audit, with the true labels of what it was shown and the topic that stores it."""

    def __init__(self, seed=0, **settings):
        self.arguments = benchmark.settings_of(DATA, **settings), seed
        self.audit = RunningAudit(*self.arguments)
        self.now, self.truth, self.stored = 0.0, {}, {}

    def pane(self, data=DATA, seconds=HOUR, labeller=None, id_of=str):
        ids = [id_of(len(self.truth) + i) for i in range(len(data.truth))]
        self.truth.update(zip(ids, data.truth.tolist(), strict=True))
        self.now += seconds
        sample = benchmark.sample_of(data, ids, self.arguments[1] + len(self.truth), self.now)
        self.last = self.now - seconds, self.now, [sample], labeller, {}, self.now
        return self.audit.draw(*self.last)

    def answer(self, requests):
        return [self.audit.answer(r.id, self.truth[r.id], self.now) for r in requests]

    def volunteer(self, data, rows):
        return [
            self.audit.answer(
                f"free{i}", int(data.truth[i]), self.now, (data.classifiers, data.cells[i])
            )
            for i in rows
        ]

    def report(self):
        return self.audit.report(self.now)

    def store(self):
        self.stored = {k: v for k, v in (self.stored | self.audit.changes()).items() if v}

    def restart(self):
        self.store()
        self.audit = RunningAudit(*self.arguments)
        for key in sorted(self.stored):
            self.audit.restore(key, self.stored[key])


def test_a_budget_below_one_a_pane_carries_over_and_does_not_favour_one_minute():
    desk, small = Desk(budget=6), DATA.rows(slice(20))
    asked = np.array([len(desk.pane(small, 60)) for _ in range(600)])
    assert np.abs(np.cumsum(asked) - np.arange(1, 601) / 10).max() < 1 + 1e-6
    assert len(set(np.flatnonzero(asked) % 10)) == 10


def test_stated_probabilities_are_the_true_ones_when_the_budget_is_a_fraction():
    small, stood_for = DATA.rows(slice(30)), []
    for seed in range(500):
        desk = Desk(seed, budget=0.7)
        stood_for.append([sum(1 / r.probability for r in desk.pane(small)) for _ in range(2)])
    assert np.mean(stood_for, axis=0) == pytest.approx([30, 30], rel=0.1)


def test_unused_budget_keeps_for_an_hour_and_no_longer():
    desk = Desk(budget=60)
    desk.pane(seconds=60)
    desk.now += DAY
    assert len(desk.pane(seconds=60)) == 60
    assert len(desk.pane(seconds=60)) == 1


def test_a_pane_is_drawn_from_once_even_after_a_restart():
    desk = Desk(budget=10)
    assert len(desk.pane()) == 10
    assert desk.audit.draw(*desk.last) == []
    desk.restart()
    assert desk.audit.drawn_until == HOUR
    assert desk.audit.draw(*desk.last) == []


def test_an_id_that_recurs_is_requested_once():
    desk = Desk(budget=50)
    ids = [r.id for _ in range(3) for r in desk.pane(id_of=lambda i: str(i % 20))]
    assert len(ids) == len(set(ids)) == 20


def test_answers_follow_the_stated_rules():
    desk = Desk(budget=1)
    (request,) = desk.pane()
    outcomes = [desk.audit.answer(request.id, label, desk.now) for label in (1, 1)]
    first = desk.report()
    outcomes += [desk.audit.answer(id_, 0, desk.now) for id_ in (request.id, "nobody")]
    assert outcomes == ["accepted", "duplicate", "corrected", "unknown"]
    assert (desk.report().audit.labels, desk.report().audit.pending) == (1, 0)
    assert desk.report().classifiers != first.classifiers
    with pytest.raises(ValueError, match="label 2"):
        desk.audit.answer(request.id, 2, desk.now)


def test_a_quiet_audit_writes_nothing_and_computes_nothing():
    desk = Desk(budget=10)
    requests = desk.pane()
    desk.answer(requests)
    report = desk.report()
    desk.store()
    desk.answer(requests)
    assert desk.audit.report(desk.now + 10).classifiers is report.classifiers
    assert desk.audit.changes() == {}


def test_restarts_change_nothing():
    steady, restarted = (Desk(budget=7.5, random_labels=True) for _ in range(2))
    for hour in range(10):
        data = with_classifier(DATA, "a late one", 1) if hour > 4 else DATA
        requests = steady.pane(data)
        assert restarted.pane(data) == requests
        restarted.restart()
        for desk in steady, restarted:
            desk.answer(requests[1:])
            desk.volunteer(data, [hour])
    assert restarted.report() == steady.report()
    assert steady.report().classifiers["a late one"].labels < steady.report().audit.labels


def test_a_report_from_before_the_first_pane_does_not_hide_its_classifiers():
    desk = Desk(budget=10)
    assert desk.report().audit.pending == 0
    desk.pane()
    assert desk.report().audit.pending == 10


def test_everything_expires_with_the_span():
    desk = Desk(budget=10, span=DAY)
    requests = desk.pane()
    desk.answer(requests[:5])
    desk.store()
    assert not desk.audit.idle(desk.now + DAY - 1)
    desk.now += DAY
    assert desk.answer(requests[5:]) == ["unknown"] * 5
    assert desk.report().classifiers == {}
    assert not desk.audit.idle(desk.now)
    desk.store()
    assert desk.stored == {}
    assert desk.audit.idle(desk.now)


def test_at_the_cap_the_oldest_labels_go_and_the_stated_span_follows():
    desk = Desk(budget=20, max_labels=100)
    for _ in range(12):
        desk.answer(desk.pane())
    audit = desk.report().audit
    assert (audit.labels, audit.start.timestamp(), audit.end.timestamp()) == (
        100,
        7 * HOUR,
        12 * HOUR,
    )


def test_entries_stay_small_for_a_wide_ensemble_with_long_ids():
    desk, wide = Desk(budget=1000), simulate([0.3] * 200, 1000)
    for _ in range(5):
        desk.pane(wide, id_of=lambda i: str(i).rjust(200, "é"))
    desk.store()
    assert desk.report().audit.pending > 500
    assert max(map(len, desk.stored.values())) < 100_000


def test_hours_that_nobody_has_labelled_yet_are_not_in_the_figures():
    desk = Desk(budget=300, span=DAY)
    desk.answer(desk.pane())
    before = desk.report()
    desk.pane(simulate([0.5, 0.2, 0.3], 3000))
    after = desk.report()
    assert after.classifiers["c00"].error == pytest.approx(before.classifiers["c00"].error, 0.01)
    assert (after.audit.pending, after.audit.end) == (300, before.audit.end)


@pytest.mark.parametrize("width", [4, 40])
def test_intervals_hold_as_traffic_and_errors_vary_and_some_answers_never_come(width):
    calm = simulate([0.1] * width, 200, seed=1)
    busy = simulate([0.3] * width, 1500, seed=2, shared=0.6)
    truth = {
        n: (200 * e + 1500 * busy.true_errors()[n]) / 1700 for n, e in calm.true_errors().items()
    }
    labeller = Labeller.fit(calm.table, benchmark.posterior_of(calm))
    runs = []
    for seed in range(60):
        desk = Desk(seed, budget=33.3)
        requests = [r for data in (calm, busy) * 4 for r in desk.pane(data, labeller=labeller)]
        desk.answer(
            [
                r
                for r, luck in zip(requests, np.random.default_rng(seed).random(300), strict=False)
                if luck < 0.7
            ]
        )
        runs.append((truth, benchmark.findings(desk.report())))
    found = benchmark.score(runs)
    assert found.coverage >= 0.85
    assert found.width < 15


def test_unrequested_labels_count_only_where_they_are_declared_random():
    assert Desk(budget=10).volunteer(DATA, [0]) == ["unknown"]
    desk = Desk(random_labels=True)
    assert desk.audit.answer("no outputs", 1, 0) == "unknown"
    assert desk.volunteer(DATA, [0, 0]) == ["accepted", "duplicate"]
    desk.volunteer(DATA, range(1000))
    found = desk.report().classifiers["c02"]
    assert found.labels == 1000
    assert found.error == pytest.approx(DATA.rows(slice(1000)).true_errors()["c02"])
    assert found.recall_interval[0] < 0.7 < found.recall_interval[1]


def test_random_labels_narrow_the_intervals_of_requested_ones():
    alone, pooled = [], []
    for seed in range(60):
        desk = Desk(seed, budget=100, random_labels=True)
        desk.answer(desk.pane())
        alone.append((DATA.true_errors(), benchmark.findings(desk.report())))
        desk.volunteer(DATA, np.random.default_rng(seed).choice(3000, 100, replace=False))
        pooled.append((DATA.true_errors(), benchmark.findings(desk.report())))
    assert benchmark.score(pooled).coverage >= 0.85
    assert benchmark.score(pooled).width < 0.8 * benchmark.score(alone).width


def test_missing_ids_are_reported_until_they_arrive():
    desk = Desk(budget=10)
    assert desk.pane(id_of=lambda _: None) == []
    assert desk.report().without_ids == 1
    for _ in range(7):
        desk.pane()
    assert desk.report().without_ids < 0.01


def test_entries_of_version_1_are_still_read():
    stored = msgspec.msgpack.decode((Path(__file__).parent / "ledger-1.msgpack").read_bytes())
    audit = Desk(budget=20, random_labels=True).audit
    for key, value in stored.items():
        audit.restore(key, value)
    report = audit.report(HOUR)
    assert (audit.drawn_until, report.audit.labels, report.audit.pending) == (HOUR, 18, 5)
    assert report.classifiers["c02"].error == pytest.approx(0.304, abs=0.01)


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        ("page/0", msgspec.msgpack.encode({"version": 2}), "has version 2"),
        ("page/0", b"\xc1", "is damaged"),
        ("novel/0", b"", "unknown kind"),
    ],
)
def test_an_entry_that_cannot_be_read_is_refused(key, value, complaint):
    with pytest.raises(ValueError, match=complaint):
        Desk().audit.restore(key, value)


def test_an_answer_has_only_its_own_page_read_again_and_a_restart_agrees(monkeypatch):
    desk, read, columns = Desk(budget=20), [], PageReader._columns
    for _ in range(4):
        desk.answer(requests := desk.pane(seconds=DAY))
    before = desk.report()

    def counted(reader, period, items, classifiers):
        read.extend(items)
        return columns(reader, period, items, classifiers)

    monkeypatch.setattr(PageReader, "_columns", counted)
    desk.audit.answer(requests[0].id, 1 - desk.truth[requests[0].id], desk.now)
    after = desk.report()
    assert 0 < len(read) <= len(requests)
    assert after.classifiers != before.classifiers
    desk.restart()
    assert desk.report() == after
