"""`auto` beside Crowd-Kit, and warm solves beside cold ones, on the real data."""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.accuracy import crowd_kit, solve_times
from benchmarks.datasets import NO_DATA, data_folder, load
from benchmarks.speed.measure import report
from benchmarks.warm_start import compare, windows


def run(*_) -> None:
    if data_folder() is None:
        print(f"The solvers are skipped: {NO_DATA}")
        return
    with threadpool_limits(1):
        nell = load("nell")
        theirs = 1000 * np.mean([crowd_kit(windows(domain)[1])[1] for domain in nell])
        for kind, domains in ("labels", [domain.hard() for domain in nell]), ("scores", nell):
            times = np.mean([solve_times(domain) for domain in domains], axis=0)
            for start, ours in zip(("cold", "warm"), times, strict=True):
                detail = f"{theirs:.0f} ms ÷ {ours:.2f} ms"
                report(
                    f"Crowd-Kit ÷ auto on NELL, {kind}, {start}", theirs / ours, "≥", 100, detail
                )
        for method in "ar", "map":
            cold, warm, *_ = compare(method, load("brain"))
            detail = f"{warm:.1f} ms ÷ {cold:.1f} ms"
            report(f"{method} on the brain data, warm ÷ cold", warm / cold, "≤", 0.5, detail)
