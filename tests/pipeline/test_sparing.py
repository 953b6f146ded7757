"""With many domains, counts that move by less than sampling noise need no new solve."""

import pytest

from streamacc._estimating import owner
from tests.support.stream import Stream, batch


@pytest.fixture
def stream(monkeypatch):
    monkeypatch.setattr(owner, "MANY_DOMAINS", 0)
    stream = Stream(estimation={"methods": ["auto"]})
    stream.send(batch(20_000)).refresh()
    return stream


def test_a_figure_that_stands_is_within_a_standard_error_of_a_new_solve(stream, monkeypatch):
    exact, stood = Stream(estimation={"methods": ["auto"]}).send(batch(20_000)), 0
    for step in range(60):
        more = batch(100, errors=(0.1 + step / 200, 0.15, 0.2), seed=step + 1)
        monkeypatch.setattr(owner, "MANY_DOMAINS", 0)
        spared = stream.send(more).refresh()["spam"]
        monkeypatch.setattr(owner, "MANY_DOMAINS", 1)
        solved = exact.send(more).refresh()["spam"]
        assert spared.window.examples == solved.window.examples == solved.examples_used
        stood += spared.examples_used < solved.examples_used
        for name, figures in solved.classifiers.items():
            assert abs(spared.errors[name] - figures.error) <= figures.stderr
    assert 20 < stood < 58


def test_counts_that_come_to_rest_are_solved(stream):
    assert stream.send(batch(20, seed=1)).refresh()["spam"].examples_used == 20_000
    assert [stream.refresh()["spam"].examples_used for _ in range(3)] == [20_000, 20_000, 20_020]


def test_a_small_burst_of_disagreement_is_solved_at_once(stream):
    burst = {"domain": "spam", "outputs": {"c00": [1] * 60, "c01": [0] * 60, "c02": [0] * 60}}
    assert stream.send(burst).refresh()["spam"].examples_used == 20_060
