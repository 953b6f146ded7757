"""A gap in reviews and the traffic of a comparison, as first stored. Never regenerate the sample.

In `reviews`, 30 examples a minute were flagged and 24 confirmed, but six minutes had none.
In `arms`, prompt A had 400 examples that pass at 0.8, B had 200 that pass at 0.4. 75 have labels.
"""

from pathlib import Path

import msgspec
import pytest

from streamacc._wire.framing import unpack
from streamacc._wire.monitors import LabelGap, Levels
from streamacc._wire.state import State, StateKey
from tests.support.stream import START, Stages, codes

SAMPLE = msgspec.msgpack.decode(Path(__file__).with_name("gaps-and-blocks-1.msgpack").read_bytes())


def restored(sample):
    stages = Stages(**sample["keys"])
    stages.now = sample["now"]
    stages.state = {StateKey.unpack(key): unpack(value, State) for key, value in sample["state"]}
    stages.restart()
    return stages


def test_the_state_topic_keeps_a_gap_in_the_reviews():
    stages = restored(SAMPLE["reviews"])
    (stored,) = (state.payload for key, state in stages.state.items() if "levels" in key.name)
    (gap,) = msgspec.msgpack.decode(stored, type=Levels).flagged_gaps
    assert gap == LabelGap(START + 540, START + 840, START + 420, gap.until)
    stages.send({"id": "next", "outputs": {"a": 1}})
    found = stages.step(1)
    assert found.classifiers["a"].precision["1"] == pytest.approx(0.8, abs=0.001)
    assert "unmatched_labels" in codes(found)


def test_it_keeps_the_traffic_of_each_arm_and_what_that_was_counted_for():
    stages = restored(SAMPLE["arms"])
    stages.send({"outputs": {"a": [1, 1]}, "segments": {"prompt": ["A", "B"]}})
    (found,) = (segment.versus for segment in stages.step(1).segments if segment.value == "B")
    low, high = found.interval
    assert low < -0.4 < high < low + 0.3  # without either, it is 0.35 wide
