"""Measuring a daemon from outside, and reporting a figure beside its target."""

import subprocess
import sys
import time

import psutil

from tests.support.daemon import Deployment, eventually


def deployment(broker, folder, **sections) -> Deployment:
    """With the product's own defaults, not the tests' quick ones, and its input topic made."""
    made = Deployment(broker, folder, **sections)
    made.config["estimation"] = sections.get("estimation", {})
    for quick in "commit_interval", "partitions", "client":
        del made.config["kafka"][quick]
    made.create_topic(made.input, partitions=6)
    return made


def cpu_seconds(instance) -> float:
    return sum(psutil.Process(instance.process.pid).cpu_times()[:2])


def resident_megabytes(instance) -> float:
    return psutil.Process(instance.process.pid).memory_info().rss / 1e6


def started(deployment, **sections) -> tuple[object, float]:
    """A daemon, and the CPU time that its imports took: the peers' are not counted either."""
    instance = deployment.start(**sections)
    while "status page" not in instance.log:
        assert instance.process.poll() is None, instance.log
        time.sleep(0.005)
    return instance, cpu_seconds(instance)


def until_counted(instance, examples: int) -> None:
    def counted():
        time.sleep(0.75)  # scrapes cost the daemon CPU too
        return instance.metric("streamacc_examples_total") == examples

    eventually(counted, patience=900)


def peer_rate(name: str, deployment, records: int) -> float:
    """Records for each CPU-second."""
    arguments = [name, deployment.broker.bootstrap, deployment.input, str(records)]
    command = [sys.executable, "-m", "benchmarks.speed.peers", *arguments]
    return records / float(subprocess.check_output(command, text=True).split()[-1])


def report(work: str, figure: float, bound: str, target: float | None, detail: str = "") -> None:
    verdict = ""
    if target is not None:
        met = figure >= target if bound == "≥" else figure <= target
        verdict = f"{bound} {target:g} {'met' if met else 'MISSED'}"
    print(f"{work:<58} {figure:>8.2f}  {verdict:<14} {detail}", flush=True)
