"""What one refresh of all its domains costs a daemon that owns very many."""

import csv
import re
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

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

_PANES, _PER_PANE = 60, 60
_PANE_SECONDS = 3600  # so long that no pane leaves the window while it is filled
_NEW = 20  # as many as enter and leave a one-hour window of that size in 10 s, the usual interval
_ROUNDS = 6
_LABELS = 50  # that each audited domain starts with


class _Work(NamedTuple):
    name: str
    domains: int
    keys: dict
    interval: int  # seconds, enough for one core to keep up
    target: float


def run(broker, folder) -> None:
    # The reference is drift's baseline, which would otherwise take 90 minutes to learn.
    keys = {"reference": str(_reference(folder)), "methods": ["auto"]}
    _measure(broker, folder, _Work("auto and drift", 10_000, keys, interval=60, target=15))
    audit = {"budget": 10, "random_labels": True}
    keys |= {"methods": ["calibrated"], "champion": "a", "audit": audit}
    _measure(broker, folder, _Work("calibrated, audit, champion", 1000, keys, 20, target=5))


def _measure(broker, folder, work: _Work) -> None:
    names = [f"domain-{number}" for number in range(work.domains)]
    sections = {
        "defaults": work.keys,
        "window": {"duration": f"{_PANES * _PANE_SECONDS}s"},
        "estimation": {"interval": f"{work.interval}s"},
    }
    with deployment(broker, folder, **sections) as deployed:
        _fill(deployed, names, "audit" in work.keys)
        instance = deployed.start()

        def all_published() -> bool:
            time.sleep(work.interval / 3)  # scrapes cost the daemon CPU too
            return len(_refreshed(instance)[0]) == work.domains

        eventually(all_published, patience=900)
        cold, before, begun = cpu_seconds(instance), _refreshed(instance)[1], time.time()
        refreshes, scrapes = 0.0, []
        for number in range(_ROUNDS):
            due = begun + number * work.interval
            _change(deployed, names, number)
            time.sleep(max(0, due + work.interval - time.time()))
            asked = time.monotonic()
            times, solves = _refreshed(instance)
            scrapes.append(time.monotonic() - asked)
            refreshes += sum(published > due for published in times) / work.domains
        busy, solved = cpu_seconds(instance) - cold, (solves - before) / work.domains / refreshes
        name = f"{work.domains:,} domains, {work.name}:"
        detail = f"{solved:.0%} solved anew; {cold:.0f} s to restore and publish all"
        report(f"{name} CPU seconds a refresh", busy / refreshes, "≤", work.target, detail)
        report(f"{name} MB resident", resident_megabytes(instance), "≤", 1000)
        report(f"{name} seconds a scrape", statistics.median(scrapes), "≤", 2)


def _fill(deployed, names: list[str], audited: bool) -> None:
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
    filling, _ = started(deployed, estimation={"interval": "1h"})
    if audited:
        filling.ready()
        traffic.produce(deployed, _answers(names, _LABELS, "old"), topic=f"{deployed.name}-answers")
    until_counted(filling, len(names) * _PANES * _PER_PANE)
    filling.stop()


def _change(deployed, names: list[str], number: int) -> None:
    audited = "audit" in deployed.config["defaults"]
    ids = {"ids": [f"{number}-{row}" for row in range(_NEW)]} if audited else {}
    traffic.produce(deployed, (traffic.batch(name, _NEW, **ids) for name in names))
    if audited:  # ten labels an hour
        answers = _answers(names[number::36], 1, number)
        traffic.produce(deployed, answers, topic=f"{deployed.name}-answers")


def _refreshed(instance) -> tuple[list[float], float]:
    """When each domain was last published, and the number of solves so far."""
    text = instance.get("/metrics", timeout=120)[1]
    times, solves = (
        list(map(float, re.findall(rf"^streamacc_{name}{{.*}} (\S+)", text, re.MULTILINE)))
        for name in ("last_estimate_timestamp_seconds", "solve_duration_seconds_count")
    )
    return times, sum(solves)


def _answers(names: list[str], each: int, prefix: object):
    for name in names:
        for number, (truth, *outputs) in enumerate(traffic.labelled(each).tolist()):
            named = dict(zip(traffic.CLASSIFIERS, outputs, strict=True))
            yield {"domain": name, "id": f"{prefix}/{number}", "label": truth, "outputs": named}


def _reference(folder: Path) -> Path:
    with (path := folder / "reference.csv").open("w", newline="") as out:
        csv.writer(out).writerows([("truth", *traffic.CLASSIFIERS), *traffic.labelled(20_000)])
    return path
