"""A review queue and reports that trickle in, in the daemon."""

from functools import cache

import numpy as np
import pytest

from streamacc._labels.late.delays import Delays
from streamacc._units import DAY
from tests.support.fraud import QUEUE, Fraud, Watched, fixed, trickle, weekly
from tests.support.stream import Stages, codes

REPORTS = {"reported": "positives", "within": "4d"}


def brisk(rng, times):
    """Half of the reports come in a day, and the rest by the fourth."""
    return times + (trickle(rng, times) - times) / 3


@cache
def attacked():
    """Recall falls from 0.75 to 0.40 on the ninth day."""
    watched = Watched(truth=REPORTS | {"flagged": QUEUE, "share": 0.6})
    return list(watched.watch(Fraud(12_000, arrival=brisk, attack=8).days(10)))


def holds(interval, value):
    return interval[0] <= value <= interval[1]


def test_precision_is_known_from_the_first_day_and_nothing_else_is_claimed():
    day, record = attacked()[0]
    found = record.classifiers["prod"]
    assert found.precision["1"] == pytest.approx(day.truth[day.flagged].mean(), abs=0.02)
    assert (found.recall, found.error, found.audited, record.prevalence) == (None,) * 4
    assert codes(record) == {"unreviewed_examples"}


def test_recall_allows_for_the_share_that_is_never_reported():
    for day, record in attacked()[4:8]:
        found = record.classifiers["prod"]
        assert found.recall["1"] == pytest.approx(0.75, abs=0.06)
        assert holds(found.recall_interval["1"], day.flagged[day.truth].mean())
        assert (found.audited, record.warnings) == (None, ())


def test_half_of_a_fall_shows_within_half_of_within():
    found = attacked()[9][1].classifiers["prod"]
    assert found.recall["1"] < (0.75 + 0.40) / 2
    assert holds(found.recall_interval["1"], 0.40)


@pytest.mark.parametrize("arrival", [weekly, fixed])
def test_a_weekly_batch_or_a_fixed_delay_raises_no_alarm(arrival):
    watched = Watched("3d", truth=REPORTS | {"flagged": QUEUE, "share": 0.6, "within": "13d"})
    records = [record for _, record in watched.watch(Fraud(3000, arrival=arrival).days(24))]
    assert not any("unmatched_labels" in codes(record) for record in records)
    for record in records[14:]:
        found = record.classifiers["prod"]
        assert found.recall["1"] == pytest.approx(0.75, abs=0.08)
        assert not record.warnings


def test_a_queue_that_is_taken_for_reports_of_every_positive_is_warned_of():
    watched = Watched(truth=REPORTS)
    days = Fraud(6000, arrival=brisk).days(6)
    *_, (_, record) = watched.watch(day.with_positive_labels() for day in days)
    found = record.classifiers["prod"]
    assert holds(found.recall_interval["1"], 0.75)
    assert found.audited is None
    assert ["`truth.share`" in warning.message for warning in record.warnings] == [True]


def test_the_curve_of_delays_is_not_misled_by_young_examples():
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 14 * DAY, 3000))
    heard = trickle(rng, times)
    came = heard <= 14 * DAY
    delays = Delays(times[came], heard[came], 12 * DAY, 14 * DAY)
    assert np.median((heard - times)[came]) < 2.3 * DAY
    assert delays.share_by(DAY * np.array([1.5, 3, 7.5])) == pytest.approx(
        [0.25, 0.5, 0.75], abs=0.03
    )


class Queue:
    """Of 1,000 examples a minute, 100 are positive. `a` flags 60 of them and 40 others."""

    truth = np.arange(1000) < 100
    flagged = (np.arange(1000) >= 40) & (np.arange(1000) < 140)

    def __init__(self, rest, **keys):
        flagged = {"by": "a", "reported": "random", "within": "1m"}
        self.stages, self.minute = Stages(truth=rest | {"flagged": flagged}, **keys), 0
        self.rng = np.random.default_rng(0)

    def play(self, minutes, rest=0.0):
        """`rest` is the chance that each example which was not flagged gets its label."""
        for _ in range(minutes):
            ids, self.minute = 1000 * self.minute + np.arange(1000), self.minute + 1
            outputs = {"a": self.flagged, "b": self.flagged | self.truth}
            outputs = {name: said.astype(int).tolist() for name, said in outputs.items()}
            self.stages.send({"ids": ids.tolist(), "outputs": outputs})
            known = self.flagged | (self.rng.random(1000) < rest)
            self.stages.label(
                zip(ids[known].tolist(), (1 * self.truth[known]).tolist(), strict=True)
            )
            record = self.stages.step()
        return record


def test_with_no_reports_recall_rests_on_an_audit_of_what_was_not_flagged():
    queue = Queue({"reported": "never"}, audit={"budget": 3600})
    assert queue.play(6).classifiers["a"].recall is None
    for request in queue.stages.requests:
        assert not queue.flagged[int(request.id) % 1000]
        queue.stages.answer(id=request.id, label=int(queue.truth[int(request.id) % 1000]))
    record = queue.play(1)
    found = record.classifiers["a"]
    assert found.precision["1"] == pytest.approx(0.6, abs=0.01)
    assert found.recall["1"] == pytest.approx(0.6, abs=0.06)
    assert found.audited is None
    assert "rest on an audit" in record.warnings[-1].message


def test_reviews_and_a_random_share_of_the_rest_give_right_audited_figures():
    record = Queue({"reported": "random", "within": "1m"}, champion="a").play(6, rest=0.2)
    a, b = record.classifiers.values()
    assert holds(a.audited.interval, 0.08)
    assert holds(a.audited.recall_interval, 0.6)
    assert a.audited.precision == pytest.approx(0.6)
    assert holds(b.versus.interval, -0.04)


def test_a_restart_loses_and_doubles_no_review_and_no_report():
    def outcome(restarts):
        queue = Queue({"reported": "positives", "within": "2m", "share": [0.4, 0.6]})
        for _ in range(6):
            record = queue.play(1, rest=0.5 * queue.truth)
            if restarts:
                queue.stages.restart()
        return record.audit, record.classifiers["a"].recall_interval

    assert outcome(restarts=True) == outcome(restarts=False)


def test_a_small_sample_keeps_more_of_the_young_examples_and_stays_fair():
    queue = Queue({"reported": "positives", "within": "40m", "share": 0.5, "sample": 8000})
    record = queue.play(50, rest=0.5 * queue.truth)
    assert record.classifiers["a"].recall["1"] == pytest.approx(0.6, abs=0.05)
    pages = (state for key, state in queue.stages.state.items() if "examples" in key.name)
    assert sum(len(page.payload) for page in pages) < 8000 * 21
