"""What a refresh and a restart cost a daemon that owns very many, beside release 1.1.0."""

import csv
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from kafka import KafkaConsumer, TopicPartition

from benchmarks.speed import traffic
from benchmarks.speed.measure import (
    cpu_seconds,
    deployment,
    report,
    resident_megabytes,
    started,
    until_counted,
)
from tests.support.daemon import eventually
from tests.support.programs import require
from tests.upgrade.conftest import Release

_PANES, _PER_PANE = 60, 60
_PANE_SECONDS = 3600  # so long that no pane leaves the window while it is filled
_NEW = 20  # as many as enter and leave a one-hour window of that size in 10 s, the usual interval
_ROUNDS = 4


class _Work(NamedTuple):
    name: str
    domains: int
    keys: dict
    interval: int  # seconds, enough for one core to keep up


class _Cost(NamedTuple):
    refresh: float  # CPU seconds, with counting, publishing and one scrape
    solved: float  # the share of the domains, in a refresh
    restart: float  # CPU seconds until all are published
    megabytes: float
    scrape: float  # seconds


def run(broker, folder, domains: int = 10_000) -> None:
    # The reference is drift's baseline, which would otherwise take 90 minutes to learn.
    keys = {"reference": str(_reference(folder)), "methods": ["auto"]}
    work = _Work("auto and drift", domains, keys, interval=max(10, domains * 6 // 1000))
    commands = (sys.executable, "-m", "streamacc"), Release("1.1.0").command
    with ThreadPoolExecutor(2) as pool:  # at once, so that a busy machine slows both
        ours, theirs = pool.map(partial(_cost, broker, folder, work), commands)
    name = f"{domains:,} domains, {work.name}:"
    for field, target in ("refresh", 1), ("restart", 1 / 3), ("scrape", None):
        seconds = getattr(ours, field), getattr(theirs, field)
        detail = "{:.1f} s ÷ {:.1f} s".format(*seconds)
        report(f"{name} {field} ÷ 1.1.0", seconds[0] / seconds[1], "≤", target, detail)
    report(f"{name} share solved anew", ours.solved, "≥", None, f"1.1.0: {theirs.solved:.2f}")
    report(f"{name} MB resident", ours.megabytes, "≤", 800, f"1.1.0: {theirs.megabytes:.0f}")


def _cost(broker, folder, work: _Work, command: tuple) -> _Cost:
    names = [f"domain-{number}" for number in range(work.domains)]
    sections = {
        "defaults": work.keys,
        "window": {"duration": f"{_PANES * _PANE_SECONDS}s"},
        "estimation": {"interval": f"{work.interval}s"},
    }
    with deployment(broker, folder, **sections) as deployed:
        _fill(deployed, names, command)
        restarted, instance = time.time(), deployed.start(command)
        eventually(lambda: _published_since(deployed, restarted) == work.domains, patience=1800)
        restart = cpu_seconds(instance)
        solves, scrapes = _solves(instance), []
        idle, records, begun = cpu_seconds(instance), _records(deployed), time.time()
        for number in range(1, _ROUNDS + 1):
            traffic.produce(deployed, (traffic.batch(name, _NEW) for name in names))
            asked = time.monotonic()
            instance.get("/metrics", timeout=120)
            scrapes.append(time.monotonic() - asked)
            time.sleep(max(0, begun + number * work.interval - time.time()))
        # A daemon that falls behind makes fewer refreshes than there are rounds.
        busy, records = cpu_seconds(instance) - idle, _records(deployed) - records
        solved, megabytes = (_solves(instance) - solves) / records, resident_megabytes(instance)
        refresh = busy * work.domains / records
        return _Cost(refresh, solved, restart, megabytes, statistics.median(scrapes))


def _records(deployed) -> int:
    """How many have been published, with the few that end transactions."""
    with closing(KafkaConsumer(bootstrap_servers=deployed.broker.bootstrap)) as consumer:
        numbers = consumer.partitions_for_topic(deployed.output)
        ends = consumer.end_offsets([TopicPartition(deployed.output, n) for n in numbers])
    return sum(ends.values())


def _published_since(deployed, moment: float) -> int:
    """How many domains have a newer record. A scrape would cost the daemon CPU."""
    time.sleep(2)
    topic = "-b", deployed.broker.bootstrap, "-t", deployed.output, "-o", f"s@{moment * 1000:.0f}"
    keys = subprocess.check_output([require("kcat"), "-Ceq", *topic, "-f", "%k\n"])
    return len(set(keys.splitlines()))


def _fill(deployed, names: list[str], command: tuple) -> None:
    """Full windows, counted by an instance that does no estimating to speak of."""
    pool = [
        msgspec.Raw(msgspec.json.encode(traffic.batch("", _PER_PANE)["outputs"]))
        for _ in range(997)
    ]
    now = time.time()
    for age in reversed(range(_PANES)):
        stamp = now - _PANE_SECONDS * age
        batches = (
            {"domain": name, "outputs": pool[hash((name, age)) % len(pool)], "timestamp": stamp}
            for name in names
        )
        traffic.produce(deployed, batches)
    filling, _ = started(deployed, command=command, estimation={"interval": "1h"})
    until_counted(filling, len(names) * _PANES * _PER_PANE)
    filling.stop()


def _solves(instance) -> float:
    text = instance.get("/metrics", timeout=120)[1]
    return float(re.search(r'solve_duration_seconds_count{method="auto"} (\S+)', text)[1])


def _reference(folder: Path) -> Path:
    with (path := folder / "reference.csv").open("w", newline="") as out:
        csv.writer(out).writerows([("truth", *traffic.CLASSIFIERS), *traffic.labelled(20_000)])
    return path
