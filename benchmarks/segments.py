"""How well segments are estimated and watched, and what they cost to count.

python -m benchmarks.segments [--runs N] [PART ...]
"""

import argparse
import json
import time
from dataclasses import replace

import numpy as np

import streamacc
from benchmarks.datasets import Labelled, load
from benchmarks.speed import traffic
from streamacc._records.record import Incoming
from streamacc._summaries.cells import labels_of
from tests.support.simulate import simulate
from tests.support.stream import Stream, batch_of

SEGMENTS = 40
ERRORS = [0.05, 0.1, 0.15, 0.2]
BAD = "s00"


def population(examples: int, seed: int, bad: float = 0.05, errors=ERRORS) -> dict[str, Labelled]:
    """The first segment has 5% of the examples, and there the first classifier errs at `bad`."""
    sizes = [examples // 20, *[round(0.95 * examples / (SEGMENTS - 1))] * (SEGMENTS - 1)]
    return {
        f"s{i:02}": simulate(
            [errors[0] if i else bad, *errors[1:]], size, seed=SEGMENTS * seed + i, prevalence=0.3
        )
        for i, size in enumerate(sizes)
    }


def as_record(segments: dict[str, Labelled]) -> dict:
    parts = list(segments.values())
    whole = replace(parts[0], name="spam", cells=np.concatenate([part.cells for part in parts]))
    values = [value for value, part in segments.items() for _ in part.truth]
    return batch_of(whole, segments={"country": values})


def errors_by_segment(segments: dict[str, Labelled]) -> dict[str, np.ndarray]:
    record = as_record(segments)
    found = streamacc.estimate(record["outputs"] | record["segments"], segments=["country"])
    return {s.value: np.array([c.error for c in s.classifiers.values()]) for s in found.segments}


def degraded(estimate) -> set[tuple[str | None, str]]:
    return {
        (segment.value, name)
        for segment in estimate.segments
        for name, figures in segment.classifiers.items()
        if figures.drift and figures.drift.degraded
    }


def watched(panes: int, **keys) -> Stream:
    return Stream(
        window={"duration": f"{panes}m", "pane": "1m"},
        estimation={"methods": ["auto"]},
        defaults={"segments": ["country"], **keys},
    )


def one_bad(runs: int) -> None:
    for examples in 4000, 20_000, 100_000:
        gaps, outcomes = [], []
        for run in range(runs):
            stream, raised = watched(panes=4), set()
            for pane in range(18):
                bad = 0.05 if pane < 13 else 0.35
                stream.send(as_record(population(examples // 4, 100 * run + pane, bad)))
                estimate = stream.refresh(after=60)["spam"]
                raised |= degraded(estimate)
            (segment,) = (s for s in estimate.segments if s.value == BAD)
            gaps.append(100 * abs(segment.classifiers["c00"].error - 0.35))
            outcomes.append(raised == {(BAD, "c00")})
        print(
            f"Window of {examples:,}: {np.mean(gaps):.1f} points from 35% on average, "
            f"{max(gaps):.1f} at most; named alone in {sum(outcomes)} of {runs}"
        )


def steady(runs: int) -> None:
    """Four looks a window. NELL's examples are dealt to the segments at random."""
    rng = np.random.default_rng(0)

    def dealt(domain: Labelled) -> dict[str, Labelled]:
        rows = rng.integers(len(domain.truth), size=(SEGMENTS, 100))
        return {f"s{i:02}": domain.rows(chosen) for i, chosen in enumerate(rows)}

    sources = {
        "simulated": lambda run: population(8000, rng.integers(2**30)),
        "NELL": lambda run: dealt(load("nell")[run % 15].hard()),
    }
    for name, source in sources.items():
        alarmed = []
        for run in range(runs):
            stream, looks = watched(panes=4), []
            for _ in range(8 + 4 * 10):
                estimate = stream.send(as_record(source(run))).refresh(after=60)["spam"]
                looks.append(bool(degraded(estimate)) or any(w.since for w in estimate.warnings))
            alarmed += np.reshape(looks[8:], (-1, 4)).any(axis=1).tolist()
        print(f"Steady windows with any alarm, {name}: {sum(alarmed)} of {len(alarmed)}")


def small(runs: int) -> None:
    """Segments of 120 examples: their gap to the truth, over that of each solved alone."""
    print("| Segments | Gap with borrowing, over that without |\n|---|---|")
    rng = np.random.default_rng(1)

    def simulated(errors: list[float], spread: float) -> list[Labelled]:
        rates = np.minimum(errors * np.exp(spread * rng.normal(size=(SEGMENTS, len(errors)))), 0.45)
        return [simulate(r, 120, seed=rng.integers(2**30), prevalence=0.3) for r in rates]

    def dealt(domain: Labelled) -> list[Labelled]:
        rows = rng.permutation(len(domain.truth))[: SEGMENTS * 120].reshape(SEGMENTS, -1)
        return list(map(domain.rows, rows))

    cases = {
        "alike": [simulated(ERRORS, 0) for _ in range(runs)],
        "alike, three classifiers": [simulated(ERRORS[1:], 0) for _ in range(runs)],
        "rates differ by 25%": [simulated(ERRORS, 0.25) for _ in range(runs)],
        "rates differ by 50%": [simulated(ERRORS, 0.5) for _ in range(runs)],
        "NELL, dealt at random": [dealt(domain.hard()) for domain in load("nell")],
    }
    for name, domains in cases.items():
        gaps = np.sum([gap for parts in domains for gap in _gaps(parts)], axis=0)
        print(f"| {name} | {gaps[0] / gaps[1]:.2f} |", flush=True)


def _gaps(parts: list[Labelled]):
    together = errors_by_segment({str(i): part for i, part in enumerate(parts)})
    for i, part in enumerate(parts):
        alone = list(streamacc.estimate(labels_of(part.cells)).errors.values())
        if len(alone) == len(truth := np.array(list(part.true_errors().values()))):
            yield [abs(errors - truth).mean() for errors in (together[str(i)], alone)]


def throughput(runs: int) -> None:
    """Both stages with no broker, whose cost would be the same on either side."""
    rng = np.random.default_rng(2)

    def fields(size: int | None) -> dict:
        values = (rng.choice([f"{f}-{i}" for i in range(20)], size) for f in ("country", "tier"))
        return dict(zip(("country", "tier"), (v.tolist() for v in values), strict=True))

    for kind, outputs in ("labels", traffic.labels), ("scores", traffic.scores):
        singles = traffic.singles(1000, outputs)
        batches = [traffic.batch("spam", 500, outputs=outputs) for _ in range(20)]
        shapes = {"one example a record": (singles, None), "batches of 500": (batches, 500)}
        for shape, (records, size) in shapes.items():
            described = [record | {"segments": fields(size)} for record in records]
            off, on = (
                min(_seconds(described, segments) for _ in range(runs))
                for segments in ([], ["country", "tier"])
            )
            print(f"{shape}, {kind}: {off / on:.2f} of the throughput with segments off")


def _seconds(records: list[dict], segments: list[str]) -> float:
    stream = Stream(defaults={"segments": segments})
    values = [json.dumps(record).encode() for record in records] * 100
    incoming = [Incoming("in", 0, n, stream.now * 1000, value) for n, value in enumerate(values)]
    started = time.process_time()
    stream.pipeline.read(incoming, stream.now, stream.now)
    stream.refresh()
    return time.process_time() - started


PARTS = {"bad": one_bad, "steady": steady, "small": small, "throughput": throughput}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--runs", type=int, default=3, help="repeats of each case")
    args = parser.parse_args()
    for name in args.parts or PARTS:
        PARTS[name](args.runs)


if __name__ == "__main__":
    main()
