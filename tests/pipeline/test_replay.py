"""The clock of `run --input`."""

import json
import time

from streamacc._config.config import parse_config
from streamacc._replay import LocalPipeline, Replay
from tests.support.stream import START, batch

WALL = START + 10**6
SILENCE = None


def replayed(*records):
    """The estimates of a log, and the pipeline's totals."""
    config = parse_config({"estimation": {"methods": ["majority"]}})
    pipeline = LocalPipeline(config, time.perf_counter)
    replay, estimates = Replay(config, pipeline, "log"), []
    for number, record in enumerate(records):
        line = json.dumps(record).encode()
        estimates += replay.line(number, line, WALL) if record else replay.silence(WALL + 1)
    return [*estimates, *replay.end(WALL)], pipeline.totals()


def at(seconds, examples=10):
    return batch(examples, timestamp=START + seconds)


def test_each_burst_is_estimated_before_the_gap_that_follows_it():
    estimates, _ = replayed(*(at(7200 * burst, 100 + burst) for burst in range(3) for _ in "ab"))
    assert [estimate.window.examples for estimate in estimates] == [200, 202, 204]


def test_examples_further_apart_than_the_timeout_are_joined_whole():
    pieces = [
        {"domain": "d", "id": n, "classifier": name, "output": 1, "timestamp": START + 90 * n}
        for n in range(10)
        for name in "abc"
    ]
    (*_, final), totals = replayed(*pieces)
    assert (final.window.examples, totals.joins) == (10, {"timed_out": 10})


def test_a_stray_date_empties_nothing_wherever_it_stands():
    stray = at(500_000)
    for log in (
        [stray, at(0), at(1), at(2)],
        [at(0), at(1), stray, SILENCE, at(2)],
        [at(0), at(1), at(2), stray],
    ):
        assert replayed(*log)[0][-1].window.examples == 30


def test_a_log_with_no_usable_time_is_still_accounted_for():
    assert replayed(batch(1, timestamp=START * 1000))[1].rejected == {"invalid_timestamp": 1}
