"""Many domains with full windows, and what ten times the examples or the domains costs."""

import re
import statistics
import time
from contextlib import suppress
from dataclasses import dataclass

from benchmarks.speed import traffic
from benchmarks.speed.measure import (
    cpu_seconds,
    deployment,
    report,
    resident_megabytes,
    started,
    until_counted,
)

_PANES = 60
_INTERVAL = 10
_ROUNDS = 10


@dataclass
class Cost:
    busy: float  # CPU seconds of the whole process, for each interval
    solving: float  # seconds in estimators, likewise
    refreshed: float  # the share of domains that were solved anew, likewise
    megabytes: float
    scrape: float
    restore: float
    traffic: float  # bytes a second on the counts topic


def run(broker, folder) -> None:
    costs = {}
    for methods in ["auto"], ["ar", "map"]:
        cost = costs[methods[0]] = _cost(broker, folder, methods, 1000, 300)
        work = f"1,000 domains, {' and '.join(methods)}:"
        detail = f"counts topic {cost.traffic / 1e3:.0f} kB/s"
        report(f"{work} share solved anew an interval", cost.refreshed, "≥", None)
        report(f"{work} CPU seconds an interval", cost.busy, "≤", _INTERVAL, detail)
        report(f"{work} MB resident", cost.megabytes, "≤", 400)
        report(f"{work} seconds a scrape", cost.scrape, "≤", 1)
    base = _cost(broker, folder, ["auto"], 100, 300)
    dense = _cost(broker, folder, ["auto"], 100, 3000)
    for work, cost, target in ("examples", dense, 1.2), ("domains", costs["auto"], 11):
        for name in "megabytes", "solving", "restore":
            before, after = getattr(base, name), getattr(cost, name)
            detail = f"{before:.2f} to {after:.2f}"
            report(f"ten times the {work}: {name}", after / before, "≤", target, detail)


def _cost(broker, folder, methods, domains: int, per_pane: int) -> Cost:
    names = [f"domain-{number}" for number in range(domains)]
    with deployment(broker, folder, estimation={"methods": methods}) as deployed:
        now = time.time()
        for age in reversed(range(_PANES)):
            time_of_pane = max(now - 60 * age, time.time() - 3480)  # none may come too late
            traffic.produce(
                deployed, (traffic.batch(name, per_pane, timestamp=time_of_pane) for name in names)
            )
        filling, _ = started(deployed)
        until_counted(filling, domains * _PANES * per_pane)
        filling.stop()

        restores = []
        for _ in range(3):
            instance = deployed.start().ready()
            restores.append(float(re.findall(r"restored .* in ([\d.]+) s", instance.log)[-1]))
            if len(restores) < 3:
                instance.stop()
        return _steady(deployed, instance, names, statistics.median(restores))


def _steady(deployed, instance, names: list[str], restore: float) -> Cost:
    """With every domain's counts changing every two seconds, and a scrape in each interval."""
    scrapes, readings, segments = [], [], {}
    begun = time.monotonic()
    for tick in range(5 * (_ROUNDS + 2) + 1):
        time.sleep(max(0, begun + 2 * tick - time.monotonic()))
        for path in deployed.broker.log.parent.glob(f"data/{deployed.name}-counts-*/*.log"):
            with suppress(FileNotFoundError):  # compaction shrinks and removes segments
                segments[path] = max(segments.get(path, 0), path.stat().st_size)
        if tick in (10, 5 * (_ROUNDS + 2)):  # the first solves are cold
            readings.append((*_reading(instance), sum(segments.values())))
        traffic.produce(deployed, (traffic.batch(name, 10) for name in names))
        if tick % 5 == 1:
            asked = time.monotonic()
            instance.get("/metrics")
            scrapes.append(time.monotonic() - asked)
    elapsed, busy, solving, solves, written = (b - a for a, b in zip(*readings, strict=True))
    rounds = elapsed / _INTERVAL
    refreshed = solves / rounds / len(names) / len(deployed.config["estimation"]["methods"])
    megabytes = resident_megabytes(instance)
    return Cost(
        busy / rounds,
        solving / rounds,
        refreshed,
        megabytes,
        max(scrapes),
        restore,
        written / elapsed,
    )


def _reading(instance) -> tuple[float, ...]:
    solves = "streamacc_solve_duration_seconds"
    text = instance.get("/metrics")[1]
    totals = [
        re.findall(rf"^{solves}_{part}\S* (\S+)", text, re.MULTILINE) for part in ("sum", "count")
    ]
    return (
        time.monotonic(),
        cpu_seconds(instance),
        *(sum(map(float, values)) for values in totals),
    )
