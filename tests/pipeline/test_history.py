"""A domain's last day of figures: small, true, and stored."""

from datetime import timedelta
from pathlib import Path

import msgspec
import numpy as np
import pytest

from streamacc._config.config import parse_config
from streamacc._estimating.history import History, HistoryKeeper, Point
from streamacc._results import Window
from streamacc._units import DAY, HOUR
from streamacc._wire.framing import MOST_BYTES
from streamacc._wire.monitors import StoredHistory
from tests.support.stream import Stream, batch
from tests.web.views import NOW, estimate, figures, refusal

CONFIG = parse_config({})


def at(seconds):
    return NOW + timedelta(seconds=seconds)


def record(keeper, seconds, classifiers=None, make=estimate):
    changes = {} if classifiers is None else {"classifiers": classifiers}
    keeper.record([make(time=at(seconds), window=Window(examples=500), **changes)])
    return keeper.changes()


def test_a_day_is_a_few_true_points_that_are_closest_together_at_the_end():
    history = History()
    for seconds in range(0, int(30 * HOUR) + 1, 30):
        history = history.extended(Point(at(seconds), {"a": seconds / 2**20}, {}))
    points = list(history)
    assert all(
        point.errors == {"a": (point.time - NOW).total_seconds() / 2**20} for point in points
    )
    gaps = np.diff(history.times)
    assert len(points) < 160
    assert DAY - HOUR < gaps.sum() <= DAY + 180
    assert gaps.max() < 18 * 60
    assert set(gaps[-8:]) == {30}


def test_classifiers_and_intervals_come_and_go_and_an_outage_leaves_a_gap():
    points = [
        Point(at(0), {"old": 0.5}, {}),
        Point(at(2000), {"old": 0.25, "new": 0.125}, {"new": (0.0625, 0.25)}),
        Point(at(20_000), {"new": 0.5}, {}),
    ]
    history = History()
    for point in points:
        history = history.extended(point)
    first, second, gap, last = history
    assert [first, second, last] == points
    assert gap.errors == {}


def test_a_clock_that_is_set_back_leaves_the_times_in_order():
    history = History()
    for seconds in 0, 10, 20, 5:
        history = history.extended(Point(at(seconds), {"a": 0.5}, {}))
    assert [point.time for point in history] == [at(0), at(5)]


def test_a_crowd_keeps_its_worst_and_fits_in_one_record():
    crowd = {f"c{n}": figures(n / 1000, interval=(0, 1)) for n in range(500)}
    keeper = HistoryKeeper(CONFIG, "spam")
    record(keeper, 0, crowd)
    assert set(keeper.history.classifiers) == {f"c{n}" for n in range(436, 500)}
    assert 200 * keeper.history.figures.nbytes < MOST_BYTES


def test_the_next_owner_lacks_five_minutes_at_most_and_writes_are_few():
    keeper, writes = HistoryKeeper(CONFIG, "spam"), []
    for seconds in range(0, int(2 * HOUR), 10):
        writes += record(keeper, seconds).items()
        heir = HistoryKeeper(CONFIG, "spam")
        heir.restore(*writes[-1])
        assert keeper.history.times[-1] - heir.history.times[-1] <= min(300, seconds / 4)
    assert len(writes) < 40
    assert len(writes[-1][1]) < 2000
    assert next(iter(heir.history)).errors == pytest.approx(estimate().errors)


def test_a_silent_domain_is_forgotten_after_a_day_and_one_without_figures_never_stored():
    keeper = HistoryKeeper(CONFIG, "spam")
    assert record(keeper, 0, make=refusal) == {}
    assert keeper.idle(NOW.timestamp())
    (key,) = record(keeper, 0)
    assert not keeper.idle(NOW.timestamp() + DAY - 1)
    assert keeper.changes() == {}
    assert not keeper.idle(NOW.timestamp() + DAY + 1)
    assert keeper.changes() == {key: None}
    assert keeper.idle(NOW.timestamp() + DAY + 1)


def test_names_that_come_and_go_do_not_pile_up():
    stream = Stream(window={"duration": "30s"}, defaults={"drift": {"baseline": "1m"}})
    kept = set()
    for number in range(40):
        stream.send(batch(300, f"domain-{number}")).refresh(10)
        for key, entry in stream.published.state.items():
            if key.kind == "history":
                (kept.add if entry else kept.discard)(key.domain)
    assert "domain-39" in kept
    assert len(kept) < 20


def test_a_history_of_format_1_restores_whole():
    keeper = HistoryKeeper(CONFIG, "spam")
    keeper.restore("day", Path(__file__).with_name("history-1.msgpack").read_bytes())
    assert list(keeper.history) == [
        Point(at(0), {"a": 0.25}, {}),
        Point(at(60), {"a": 0.5, "b": 0.125}, {"a": (0.25, 0.75)}),
    ]


def test_a_stored_history_whose_figures_do_not_fit_its_times_is_refused_at_once():
    keeper, stored = HistoryKeeper(CONFIG, "spam"), StoredHistory(("a",), 1, bytes(16), bytes(4))
    with pytest.raises(ValueError, match="reshape"):
        keeper.restore("day", msgspec.msgpack.encode(stored))
    assert list(keeper.history) == []
