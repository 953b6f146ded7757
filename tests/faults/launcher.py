"""The daemon, with traps that signal it at exact moments, and optionally with a part broken.

    python launcher.py [SABOTAGE]... run -c CONFIG

A test sets a trap by writing a signal's number to CONFIG's path with the moment as its suffix.
The file goes when the trap springs.
"""

import os
import sys
import threading
import time
from functools import partial
from pathlib import Path

from streamacc._cli.main import main
from streamacc._counting.run import Run
from streamacc._estimating.owner import Owner
from streamacc._kafka.clients import factory, workarounds
from streamacc._kafka.clients.reader import Membership
from streamacc._kafka.clients.writer import Writer
from streamacc._kafka.cursors import Cursors
from streamacc._kafka.publisher import Publisher


def set_traps(config):
    flush, commit, absorb = Run.flush, workarounds.commit, Owner.absorb
    thread = threading.local()

    def reach(moment):
        trap = config.with_suffix(f".{moment}")
        if trap.exists() and (number := trap.read_text()):
            trap.unlink()
            os.kill(os.getpid(), int(number))

    def noting_flush(run, now):
        work = flush(run, now)
        thread.has_counts = bool(work.examples and work.pieces)  # so it has read some input
        return work

    def trapped_commit(*arguments):
        if not getattr(thread, "has_counts", False):
            return commit(*arguments)
        reach("before_commit")  # the broker holds the counts and offsets, in an open transaction
        commit(*arguments)
        return reach("after_commit")

    def trapped_absorb(*arguments):
        reach("restore")  # it has read the stored counts, and published nothing
        absorb(*arguments)

    Run.flush, workarounds.commit, Owner.absorb = noting_flush, trapped_commit, trapped_absorb


def offsets_after_counts():
    """As a consumer without transactions would: the offsets follow the counts a moment later."""
    commit, previous = Writer.commit, {}

    def late(writer, records, offsets, assignment):
        commit(writer, records, previous.get(writer, offsets), assignment)
        previous[writer] = offsets

    Writer.commit = late


def no_checkpoints():
    """As release 1.0.0, which stored no offsets beside its counts."""
    Cursors.checkpoint = lambda _: None


def first_delivery_fails():
    submit = Publisher.submit

    def fail(publisher, publication):
        Publisher.submit = submit
        raise RuntimeError("sabotage")

    Publisher.submit = fail


def read_uncommitted():
    factory.consumer = partial(factory.consumer, isolation_level="read_uncommitted")


def no_marker_workaround():
    workarounds.contains_abort_marker = lambda _, b: b.is_control_batch and next(b).abort


def slow_work():
    poll = Membership.poll

    def slow(group):
        time.sleep(0.7)
        return poll(group)

    Membership.poll = slow


def slow_counting():
    """A hundred records a second, until there is a file like a trap's, for the moment `hurry`."""
    read, hurry = Run.read, Path(sys.argv[-1]).with_suffix(".hurry")

    def slowly(records):
        for record in records:
            if not hurry.exists():
                time.sleep(0.01)
            yield record

    Run.read = lambda run, topic, records, moment: read(run, topic, slowly(records), moment)


if __name__ == "__main__":
    while sys.argv[1] != "run":
        globals()[sys.argv.pop(1)]()
    set_traps(Path(sys.argv[-1]))
    sys.exit(main())
