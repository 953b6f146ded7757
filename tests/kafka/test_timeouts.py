import threading
import time

from streamacc._config.config import parse_config
from streamacc._kafka.clients.writer import Timeout
from streamacc._kafka.counting import CountingStage
from streamacc._telemetry import Telemetry


def test_a_transactions_timeout_grows_to_fit_the_work_and_shrinks_again():
    timeout = Timeout(fixed=None)
    timeout.failed_after(1)
    assert timeout.seconds == 10
    for expected in 20, 40, 80, 80:
        timeout.failed_after(timeout.seconds + 1)
        assert timeout.seconds == expected
    for duration, expected in (25, 80), (15, 40), (0.1, 10):
        for _ in range(20):
            timeout.succeeded_after(duration)
        assert timeout.seconds == expected


def test_a_timeout_stays_within_what_the_broker_and_the_user_allow():
    timeout, fixed = Timeout(fixed=None), Timeout(fixed=5)
    for _ in range(2):
        timeout.failed_after(100)
    timeout.refused()
    timeout.failed_after(100)
    fixed.failed_after(100)
    assert (timeout.seconds, fixed.seconds) == (20, 5)


def test_a_stage_that_gets_nowhere_for_three_minutes_is_unhealthy():
    stage = CountingStage(parse_config({}), Telemetry(), threading.Event())
    assert stage.unhealthy(time.monotonic() + 100) is None
    assert stage.unhealthy(time.monotonic() + 200).startswith("counting has got nowhere for 2")
