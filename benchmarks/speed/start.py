"""The CPU time of a whole process that estimates a small file, beside release 1.1.0's."""

import os
import subprocess
import sys

from benchmarks.speed.measure import report
from tests.upgrade.conftest import ROOT, Release

_ROUNDS = 9


def run(broker=None, folder=None) -> None:
    """The two take turns, and the least of each counts: the first round compiles the modules."""
    commands = (sys.executable, "-m", "streamacc"), Release("1.1.0").command
    unusual = "_NUM_THREADS", "PYTHONDONTWRITEBYTECODE"
    plain = {name: value for name, value in os.environ.items() if not name.endswith(unusual)}
    for how, more in ("", {}), (", BLAS held to one thread", {"OPENBLAS_NUM_THREADS": "1"}):
        rounds = [[_cpu_seconds(each, plain | more) for each in commands] for _ in range(_ROUNDS)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        detail = f"{ours:.2f} s against {theirs:.2f} s"
        report(f"estimate spam.csv{how} ÷ 1.1.0", ours / theirs, "≤", 0.5, detail)


def _cpu_seconds(command: tuple, environment: dict) -> float:
    before = os.times()
    subprocess.check_output([*command, "estimate", "examples/spam.csv"], cwd=ROOT, env=environment)
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


if __name__ == "__main__":
    run()
