"""The workloads of `refresh.py`, each of which gives the CPU seconds of a refresh.

Release 1.1.0 runs this file too, so it imports only what both have.
"""

import csv
import gc
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from streamacc import Estimate
from tests.support.stream import Stream

_ERRORS = np.array([0, 0.05, 0.1, 0.15, 0.2])  # the truth's, and then each classifier's
_PANES, _PER_PANE, _NEW = 60, 60, 20
_ROUNDS = 5


class Work:
    """Full windows of four classifiers' labels, each of which gets a few more at every refresh."""

    def __init__(self, domains: int, lands: int = 0, **keys):
        self.names, self.lands = [f"d{number}" for number in range(domains)], lands
        self.rng = np.random.default_rng(0)
        self.stream = Stream(defaults=keys | ({"segments": ["land"]} if lands else {}))

    def labelled(self, examples: int) -> dict[str, np.ndarray]:
        truth = self.rng.random(examples) < 0.3
        outputs = truth ^ (self.rng.random((len(_ERRORS), examples)) < _ERRORS[:, None])
        return dict(zip(("truth", *"abcd"), outputs.astype(int), strict=True))

    def records(self, examples: int, **fields) -> list[bytes]:
        return [json.dumps(self.record(name, examples) | fields).encode() for name in self.names]

    def record(self, name: str, examples: int) -> dict:
        columns = self.labelled(examples)
        self.truth = columns.pop("truth")
        record = {"domain": name, "outputs": {c: each.tolist() for c, each in columns.items()}}
        if self.lands:
            record["segments"] = {"land": [f"l{n}" for n in self.rng.choice(self.lands, examples)]}
        return record

    def fill(self, scale: int = 1) -> None:
        for age in reversed(range(_PANES)):
            records = self.records(scale * _PER_PANE, timestamp=self.stream.now - 60 * age)
            self.stream.send(*records)
        self.stream.refresh()

    def refresh(self, scale: int = 1) -> float:
        """With the counting of the new examples, and the encoding of the records."""
        records = self.records(scale * _NEW)
        started = time.process_time()
        self.stream.send(*records).refresh(10)
        for estimate in filter(None, self.stream.published.estimates.values()):
            Estimate.to_json(estimate)
        return time.process_time() - started


class Labelled(Work):
    """Two scoring models that err together, with an audit whose requests are all answered."""

    def __init__(self, domains: int, lands: int = 0, **keys):
        super().__init__(domains, lands, **keys)
        self.truths = {}

    def labelled(self, examples: int) -> dict[str, np.ndarray]:
        evidence = self.rng.normal(0, 3, examples)
        a, b = (1 / (1 + np.exp(-evidence - self.rng.normal(size=(2, examples))))).round(4)
        return {"truth": (self.rng.logistic(size=examples) < evidence).astype(int), "a": a, "b": b}

    def record(self, name: str, examples: int) -> dict:
        record = super().record(name, examples)
        ids = [str(len(self.truths) + row) for row in range(examples)]
        self.truths.update(zip(ids, self.truth.tolist(), strict=True))
        return record | {"ids": ids}

    def fill(self, scale: int = 1) -> None:
        for _ in range(6):
            self.step(scale, after=1800)

    def refresh(self, scale: int = 1) -> float:
        """Ten minutes pass, so that there are requests. The refresh after their labels counts."""
        self.step(scale, after=590)
        return self.step(scale, after=10)

    def step(self, scale: int, after: float) -> float:
        records = self.records(200 * scale)
        requests = self.stream.published.requests if self.stream.published else []
        for request in requests:
            self.stream.answer(domain=request.domain, id=request.id, label=self.truths[request.id])
        self.stream.send(*records)
        started = time.process_time()
        self.stream.refresh(after)
        return time.process_time() - started


def with_reference(kind: type[Work], folder: str, domains: int, lands: int = 0, **keys) -> Work:
    columns = kind(0).labelled(10_000)
    with (path := Path(folder, "reference.csv")).open("w", newline="") as out:
        csv.writer(out).writerows([columns, *zip(*columns.values(), strict=True)])
    return kind(domains, lands, reference=str(path), **keys)


def prepared(name: str, domains: int, folder: str) -> tuple[Work, int]:
    """The work with its windows full, and how many times the usual traffic it has."""
    name, _, lands = name.partition(":")
    audited = {"methods": ["calibrated"], "champion": "a", "audit": {"budget": 40}}
    if name == "default":
        work = Work(domains, int(lands or 0))
    elif name == "drift":  # a reference is the baseline, which would take 90 minutes to learn
        work = with_reference(Work, folder, domains, int(lands or 0), methods=["auto"])
    else:
        work = with_reference(Labelled, folder, domains, int(lands or 0), **audited)
    scale = 10 if lands else 1  # so that each of 50 segments is large enough to be shown
    work.fill(scale)
    return work, scale


def measured(name: str, domains: int) -> dict:
    gc.freeze()  # as `streamacc run` does
    gc.set_threshold(20_000)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        work, scale = prepared(name, domains, folder)
        seconds = statistics.median(work.refresh(scale) for _ in range(_ROUNDS))
    records = work.stream.published.estimates.values()
    errors = {f"{e.domain} {e.method} {c}": error for e in records for c, error in e.errors.items()}
    return {"seconds": seconds, "errors": errors}


if __name__ == "__main__":
    print(json.dumps(measured(sys.argv[1], int(sys.argv[2]))))
