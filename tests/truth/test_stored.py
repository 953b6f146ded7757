"""Late labels, skips, context and a champion's totals, as first stored. Never regenerate them.

Of 400 examples every fourth is positive. `b` finds them all, and `a` every other one.
"""

import time
from pathlib import Path

import msgspec
import pytest

from streamacc._config.config import parse_config
from streamacc._estimating.owner import Owner
from streamacc._wire.counts import Answer, Message, Part, Progress
from streamacc._wire.framing import unpack
from streamacc._wire.state import State, StateKey
from tests.support.stream import START

DOMAIN = {
    "methods": ["majority"],
    "champion": "a",
    "audit": {"budget": 1200, "context": ["text"]},
    "truth": {"reported": "positives", "within": "1m", "sample": 200},
}
CONFIG = parse_config({"defaults": DOMAIN})


def refreshed(state, kinds):
    sample = msgspec.msgpack.decode(Path(__file__).with_name("late-labels-1.msgpack").read_bytes())
    owner, now = Owner(CONFIG, {0}, 1), START + 200
    for key, value in sample["state"] if state else ():
        owner.restore(StateKey.unpack(key), unpack(value, State))
    for message in (unpack(value, Message) for value in sample["counts"]):
        if kinds(message):
            owner.receive(0, message, now)
    return owner.refresh(["d"], now, time.perf_counter)


def test_the_state_topic_still_opens():
    refresh = refreshed(True, lambda message: isinstance(message, Part | Progress))
    found = refresh.estimates["d", "majority"]
    # 199 late labels, and 18 requested ones, of which 14 are of the same examples
    assert (found.audit.labels, found.audit.skipped, found.audit.pending) == (203, 2, 0)
    assert found.classifiers["b"].versus.difference == pytest.approx(-0.125, abs=0.02)


def test_the_counts_topic_still_opens():
    refresh = refreshed(False, lambda message: not isinstance(message, Answer))
    assert refresh.estimates["d", "majority"].audit.labels == 199  # all but the 18 requested
    assert [r.context for r in refresh.requests] == [{"text": f"t{r.id}"} for r in refresh.requests]
    assert len(refresh.requests) == 20
