"""Where a busy domain's flags and reports have stood still, its misses are likely to have too."""

from dataclasses import replace

import numpy as np
import pytest

from streamacc._labels.late.matching import Arrivals, Matches
from streamacc._labels.late.unrest import unrest
from streamacc._labels.rows import Rows
from streamacc._units import DAY
from tests.support.stream import Stages

AGES = np.linspace(37, 0, 370_001)  # days
ROWS = np.arange(len(AGES))


def steady(every=1):
    """One example in 5 is flagged, and one in 100 is reported a day later."""
    rows, times = ROWS[::every], -DAY * AGES[::every]
    flagged, reported = rows // every % 5 == 0, (rows // every % 100 == 1) & (times < -DAY)
    examples = Rows(("a",), rows.astype(np.uint64), times, np.zeros((len(rows), 1), np.uint16))
    truth, heard = np.where(reported, 1, -1), np.where(reported, times + DAY, np.nan)
    labels = np.ones(len(rows)), truth, heard, 0, np.empty(0), np.empty(0, bool)
    reports = Arrivals(times[::10], np.full(len(times[::10]), 0.1))
    return Matches(examples, *labels, flagged, 1.0 * flagged, rows >= 0, reported, reports=reports)


def unrest_of(matches):
    return unrest(matches, within=30 * DAY, window=DAY, span=7 * DAY)


def test_only_much_traffic_can_show_that_nothing_has_moved():
    assert (unrest_of(steady()), unrest_of(steady(every=10))) == (0.25, 1)


@pytest.mark.parametrize("days", [1, 5, 25])
def test_an_attack_that_takes_flags_away_ends_the_calm(days):
    matches = steady()
    disguised = (days > AGES) & (ROWS % 20 == 0)
    assert unrest_of(replace(matches, suspicion=matches.suspicion * ~disguised)) == 1


@pytest.mark.parametrize("days", [1, 9])
def test_so_do_more_reports_though_none_is_of_a_remembered_example(days):
    matches = steady()
    times, weights = matches.reports
    more = Arrivals(times, np.where(times > -days * DAY, 1.5 * weights, weights))
    assert unrest_of(replace(matches, reports=more)) == 1


def test_the_daemon_narrows_recall_while_it_is_calm(monkeypatch):
    def interval(found):
        monkeypatch.setattr("streamacc._labels.late.feeds.unrest", lambda *_: found)
        stages = Stages(truth={"reported": "positives", "within": "20m", "share": 0.5})
        due = []
        for first in range(0, 5000, 500):
            ids = range(first, first + 500)
            stages.send({"ids": [*ids], "outputs": {"a": [1] * 50 + [0] * 450}})
            due.append([*ids[:25], *ids[50:58]])
            stages.label((id_, 1) for id_ in (due.pop(0) if len(due) > 2 else ()))
            record = stages.step(300)
        return record.classifiers["a"].recall_interval["1"]

    (low, high), (calm_low, calm_high) = interval(1.0), interval(0.25)
    assert calm_low < 25 / 33 < calm_high < calm_low + 0.9 * (high - low)
