"""Catching up takes work in proportion to the backlog. Work is lines run, so no clock is read."""

import json
import sys

from streamacc._config.config import parse_config
from streamacc._counting.intake import Clock
from streamacc._counting.run import Run
from streamacc._estimating.owner import Owner
from streamacc._records.record import Incoming
from tests.support.stream import PANE, START

DOMAINS = 3
CONFIG = parse_config({"window": {"duration": "8h", "pane": "1m"}})


def catch_up(panes):
    """Each commit has the next pane of every domain. It is all read at once, so none is closed."""
    run, owner, examples = Run(CONFIG, "run"), Owner(CONFIG, {0}, 1), 0
    values = [json.dumps({"domain": f"d{n}", "outputs": {"a": 1}}).encode() for n in range(DOMAINS)]
    for age in reversed(range(panes)):
        records = (Incoming("in", 0, 0, 1000 * (START - age * PANE), value) for value in values)
        run.read("classifier-outputs", records, Clock(START, START, START))
        commit = run.flush(START)
        examples += commit.examples
        for message in commit.messages:
            owner.receive(0, message, START)
        owner.absorb(START)
    assert examples == DOMAINS * panes


def lines_run(work, *arguments):
    lines, tracer = 0, sys.gettrace()

    def count(frame, event, _):
        nonlocal lines
        lines += event == "line"
        return count

    sys.settrace(count)
    try:
        work(*arguments)
    finally:
        sys.settrace(tracer)
    return lines


def test_a_backlog_ten_times_as_long_is_ten_times_the_work():
    catch_up(1)  # so that what is loaded once counts for neither
    assert 8 < lines_run(catch_up, 400) / lines_run(catch_up, 40) < 11
