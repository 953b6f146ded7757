import threading
from collections import Counter
from contextlib import closing

from streamacc._kafka.estimating import Refresher
from streamacc._telemetry import Telemetry
from tests.support.daemon import eventually


class StuckOwner:
    """Its large family's solve lasts until it is let go, and its cursed one's always fails."""

    def __init__(self):
        self.let_go = threading.Event()

    def families(self):
        return ["cursed", "large", "small"]

    def cells(self, name):
        return 10**9 if name == "large" else 1

    def refresh(self, name, now, timer):
        if name == "cursed":
            raise ArithmeticError
        if name == "large":
            self.let_go.wait()
        return name


def test_a_slow_or_failing_domain_starves_no_other_and_the_overrun_is_counted():
    owner, telemetry, delivered = StuckOwner(), Telemetry(), Counter()
    with closing(Refresher(owner, 0.02, telemetry, lambda name: delivered.update([name]))):
        eventually(lambda: delivered["small"] > 5)
        assert not delivered["large"]
        assert telemetry.snapshot().solve_overruns > 0
        owner.let_go.set()
        eventually(lambda: delivered["large"])
