"""Records of scores for each CPU-second, beside release 1.1.0, which counted them in ten bins."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks.speed import traffic
from benchmarks.speed.measure import cpu_seconds, deployment, started, until_counted
from benchmarks.speed.throughput import compare
from tests.upgrade.conftest import Release

_SINGLES = 600_000
_BATCH, _BATCHES = 500, 40_000
_LANDS = [f"land {number}" for number in range(50)]
_TARGET = 0.9


def run(broker, folder) -> None:
    release = Release("1.1.0")

    def measure(work: str, records: list[dict], examples: int, segments: list[str]) -> None:
        """The two run at once, so that a busy machine slows both."""

        def rate(deployed, **how) -> float:
            instance, imports = started(deployed, **how)
            until_counted(instance, examples)
            return examples / (cpu_seconds(instance) - imports)

        with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
            ours, theirs = (
                stack.enter_context(deployment(broker, folder, defaults={"segments": segments}))
                for _ in range(2)
            )
            traffic.produce(ours, records)
            traffic.produce(theirs, records)
            rates = pool.submit(rate, ours), pool.submit(rate, theirs, command=release.command)
            compare(f"{work} ÷ 1.1.0", *(each.result() for each in rates), _TARGET)

    singles = list(traffic.singles(_SINGLES, traffic.scores))
    batches = [traffic.batch("spam", _BATCH, outputs=traffic.scores) for _ in range(1000)]
    batches *= _BATCHES // len(batches)
    measure("one example a record", singles, _SINGLES, [])
    measure(f"batches of {_BATCH}", batches, _BATCH * _BATCHES, [])

    for number, record in enumerate(singles):
        record["segments"] = {"land": _LANDS[number % len(_LANDS)]}
    for record in batches:
        record["segments"] = {"land": _LANDS * (_BATCH // len(_LANDS))}
    measure(f"one example a record, {len(_LANDS)} segments", singles, _SINGLES, ["land"])
    measure(f"batches of {_BATCH}, {len(_LANDS)} segments", batches, _BATCH * _BATCHES, ["land"])
