import threading
import time
from collections import Counter
from contextlib import closing
from queue import SimpleQueue

from streamacc._estimating.board import Refresh
from streamacc._kafka.refresher import Refresher
from streamacc._telemetry import Telemetry
from tests.support.daemon import eventually


class StuckOwner:
    """Its large family's solve lasts until it is let go."""

    def __init__(self):
        self.let_go = threading.Event()
        self.batches = []

    def families(self):
        return ["large", "small", "tiny"]

    def cells(self, name):
        return 10**9 if name == "large" else 1

    def refresh(self, names, now, timer):
        self.batches.append(names)
        if "large" in names:
            self.let_go.wait()
        return Refresh(seconds=dict.fromkeys(names, 1.0))


def test_a_slow_domain_starves_no_other_and_the_overrun_is_counted():
    owner, telemetry, delivered = StuckOwner(), Telemetry(), Counter()
    with closing(Refresher(owner, 0.02, telemetry, lambda out: delivered.update([*out.seconds]))):
        eventually(lambda: delivered["small"] > 5)
        assert not delivered["large"]
        assert telemetry.snapshot().solve_overruns > 0
        assert ["small", "tiny"] in owner.batches
        owner.let_go.set()
        eventually(lambda: delivered["large"])


class SteppingOwner(StuckOwner):
    """Its one batch looks cheap, and lasts until it is let go. The test takes its steps."""

    def __init__(self):
        super().__init__()
        self.timers = SimpleQueue()

    def families(self):
        return ["small", "tiny"]

    def refresh(self, names, now, timer):
        self.timers.put(timer)
        self.let_go.wait()
        return Refresh()


def test_a_long_batch_is_stuck_only_if_one_of_its_steps_is():
    owner, interval, patience = SteppingOwner(), 10, 60
    with closing(Refresher(owner, interval, Telemetry(), lambda out: None)) as refresher:
        step = owner.timers.get(timeout=30)
        too_late = time.monotonic() + interval + patience
        assert not refresher.turning(too_late)
        time.sleep(0.01)
        step()
        assert refresher.turning(too_late)
    owner.let_go.set()
