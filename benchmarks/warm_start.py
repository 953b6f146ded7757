"""Warm solves beside cold ones, as a window slides by a sixtieth.

python -m benchmarks.warm_start
"""

import time
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load
from streamacc._config.config import parse_config
from streamacc._estimating.assess import DomainWindow, assess
from streamacc._methods.contract import Options
from tests.support.assessing import solved_alone

PANES = 60
SLIDES = 5


def windows(domain):
    """Overlapping windows of the shuffled examples, each a pane later than the last."""
    order = np.random.default_rng(0).permutation(len(domain.truth))
    pane = len(order) // (PANES + SLIDES)
    return [domain.rows(order[pane * n : pane * (n + PANES)]) for n in range(SLIDES + 1)]


def timed(call, *arguments):
    """The result, and the least CPU time of three calls, in milliseconds."""
    times = []
    for _ in range(3):
        started = time.process_time()
        result = call(*arguments)
        times.append(1000 * (time.process_time() - started))
    return result, min(times)


def compare(method, domains):
    """Mean cold and warm times, the share of solves that stayed warm, and the largest gap."""
    solve, options, rows = partial(solved_alone, method), Options(), []
    for domain in domains:
        first, *later = windows(domain)
        warm = solve(first.problem, options)
        for window in later:
            cold, cold_time = timed(solve, window.problem, options)
            warm, warm_time = timed(solve, replace(window.problem, previous=warm), options)
            rows.append((cold_time, warm_time, warm.warm, np.abs(warm.error - cold.error).max()))
    return *np.mean(rows, axis=0)[:3], np.max(rows, axis=0)[3]


def refresh_time(domains):
    """The mean time of a warm `ar` and `map` together, from the counts to the two records."""
    config, times = parse_config({"estimation": {"methods": ["ar", "map"]}}), []
    for domain in domains:
        previous = {}
        for window in windows(domain):
            family = [DomainWindow(domain.name, window.table, previous)]
            found, taken = timed(assess, family, config, datetime.now(UTC), time.process_time)
            times += [taken] if previous else []
            previous = {a.estimate.method: a.solution for a in found[domain.name]}
    return np.mean(times)


def main():
    nell = [domain.hard() for domain in load("nell")]
    table = Table("data", "method", "cold, ms", "warm, ms", "ratio", "stayed warm", "largest gap")
    for name, domains in ("brain", load("brain")), ("NELL", nell):
        for method in "ar", "map", "ar-2":
            cold, warm, stayed, gap = compare(method, domains)
            times = f"{cold:.2f}", f"{warm:.2f}", f"{warm / cold:.2f}"
            table.add_row(name, method, *times, f"{stayed:.0%}", f"{gap:.0e}")
    Console().print(table)
    print(f"NELL, warm ar and map with screening and records: {refresh_time(nell):.2f} ms")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
