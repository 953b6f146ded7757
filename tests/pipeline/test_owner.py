"""What an owner concludes from the messages on the counts topic."""

import time

import pytest

from streamacc._config.config import parse_config
from streamacc._estimating.owner import Owner
from streamacc._summaries.key import TableKey
from streamacc._wire.counts import Part, Progress, RunMarker
from streamacc._wire.framing import StoredTable
from tests.support.simulate import table_of
from tests.support.stream import START

CONFIG = parse_config({"estimation": {"methods": ["majority"]}})
FIRST = RunMarker(run="a", number=0, time=START - 9000, previous_commit=0, routing_hash="r")


def part(examples, run="a", number=0, config=CONFIG):
    pane = config.domain("spam").window.pane_at(START - 1)
    return Part(
        run=run,
        number=number,
        name="spam",
        panes_hash=config.panes_hash(TableKey("spam")),
        pane=pane,
        end=START,
        table=StoredTable.of(table_of({"110": examples})),
    )


def progress(*times, partitions=None):
    caught_up = [(("in", number), reached) for number, reached in enumerate(times)]
    return Progress(run="a", caught_up=caught_up, partitions={"in": partitions or len(times)})


def conclusion(*messages):
    """The examples in the window, and what is said to be missing from it."""
    owner = Owner(CONFIG, {0}, 1)
    for message in messages:
        owner.receive(0, message, START)
    estimate = owner.refresh(["spam"], START, time.perf_counter).estimates["spam", "majority"]
    doubts = [w.message for w in estimate.warnings if w.code == "incomplete_window"]
    return estimate.window.examples, "".join(doubts)


def test_the_latest_value_of_each_key_stands_so_compaction_changes_nothing():
    latest = [part(30), part(400, number=1), part(5000, run="b"), progress(START)]
    assert (
        conclusion(FIRST, part(10), part(20), *latest) == conclusion(FIRST, *latest) == (5430, "")
    )


def anchor(**fields):
    return RunMarker(**{"run": "b", "number": 0, "time": START, "previous_commit": 0} | fields)


GAPS = {
    "not caught up": [FIRST, progress(START, START - 60)],
    "has not caught up": [FIRST, progress(START, partitions=2)],
    "no longer holds": [anchor(previous_commit=START - 600, routing_hash="r"), progress(START)],
    "retention deleted": [FIRST, anchor(routing_hash="r", lost_until=START - 600), progress(START)],
    "families": [FIRST, anchor(routing_hash="moved"), progress(START)],
    "another config": [
        FIRST,
        part(9, run="b", config=parse_config({"defaults": {"threshold": 0.9}})),
        progress(START),
    ],
}


@pytest.mark.parametrize(("why", "messages"), GAPS.items(), ids=GAPS)
def test_a_window_with_a_gap_says_why(why, messages):
    examples, said = conclusion(*messages, part(100))
    assert examples == 100
    assert why in said


def test_a_gap_before_the_window_is_of_no_concern():
    lost = anchor(routing_hash="r", lost_until=START - 4000)
    assert conclusion(FIRST, lost, part(100), progress(START)) == (100, "")
