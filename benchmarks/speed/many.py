"""What one refresh of all its domains costs a daemon that owns very many."""

import csv
import re
import statistics
import time
from pathlib import Path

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
_INTERVAL, _ROUNDS = 20, 9
_LABELS = 50  # that each audited domain starts with


def run(broker, folder) -> None:
    # The reference is drift's baseline, which would otherwise take 90 minutes to learn.
    keys = {"reference": str(_reference(folder)), "methods": ["auto"]}
    _measure(broker, folder, "10,000 domains, auto and drift:", 10_000, keys, 15)
    audit = {"budget": 10, "random_labels": True}
    keys |= {"methods": ["calibrated"], "champion": "a", "audit": audit}
    _measure(broker, folder, "1,000 domains, calibrated, audit, champion:", 1000, keys, 5)


def _measure(broker, folder, work: str, domains: int, keys: dict, target: float) -> None:
    names = [f"domain-{number}" for number in range(domains)]
    window = {"duration": f"{_PANES * _PANE_SECONDS}s"}
    sections = {"defaults": keys, "window": window, "estimation": {"interval": f"{_INTERVAL}s"}}
    with deployment(broker, folder, **sections) as deployed:
        _fill(deployed, names, "audit" in keys)
        instance = deployed.start()
        eventually(lambda: len(_refreshed(instance)[0]) == domains, patience=900)
        cold = cpu_seconds(instance)
        rounds = [_round(deployed, instance, names, number) for number in range(_ROUNDS)]
        busy, solved, scrapes = zip(*rounds[1:], strict=True)
        detail = f"{statistics.mean(solved) / domains:.0%} solved anew; {cold:.0f} s to restore"
        report(f"{work} CPU seconds a refresh", statistics.mean(busy), "≤", target, detail)
        report(f"{work} MB resident", resident_megabytes(instance), "≤", 1000)
        report(f"{work} seconds a scrape", statistics.median(scrapes), "≤", 2)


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


def _round(deployed, instance, names: list[str], number: int) -> tuple[float, float, float]:
    """Every domain gets its share of examples, and is then counted and published again."""
    begun, busy, solves = time.time(), cpu_seconds(instance), _refreshed(instance)[1]
    # As many as enter and leave a one-hour window of the same size in that time.
    size, audited = 2 * _PER_PANE * _INTERVAL // 60, "audit" in deployed.config["defaults"]
    ids = {"ids": [f"{number}-{row}" for row in range(size)]} if audited else {}
    traffic.produce(deployed, (traffic.batch(name, size, **ids) for name in names))
    if audited:  # ten labels an hour
        answers = _answers(names[number :: 360 // _INTERVAL], 1, number)
        traffic.produce(deployed, answers, topic=f"{deployed.name}-answers")
    time.sleep(max(0, begun + _INTERVAL - time.time()))
    busy, asked = cpu_seconds(instance) - busy, time.monotonic()
    times, solved = _refreshed(instance)
    share = sum(published > begun for published in times) / len(names)
    return busy / share, (solved - solves) / share, time.monotonic() - asked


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
