"""How soon a missed objective shows, and how often one that is met is called missed.

python -m benchmarks.objectives
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
from scipy.special import expit, ndtr

from benchmarks.datasets import Labelled, score_cells
from streamacc._config.config import parse_config
from streamacc._estimating.assess import DomainWindow, assess
from streamacc._estimating.objectives.monitor import Objectives
from streamacc._methods.evidence import Evidence
from streamacc._units import HOUR

HEALTHY, FAULTY, LIMIT = 0.74, 0.41, 0.6  # recalls
_SEPARATION, _CUT = 2.9, 2.9 - 0.6433  # which give the healthy one
_BEFORE, _BAD, _AFTER = 24, 24, 12  # windows
_REFERENCE, _HELD = 5000, 20_000  # examples, and labels


@dataclass(frozen=True)
class Case:
    positives: float
    examples: int  # in a window
    labelled: float = 0.0
    late: int = 0  # in windows
    reference: bool = True
    models: int = 1

    def drawn(self, recalls: np.ndarray, rng: np.random.Generator) -> Labelled:
        """An example for each of the first model's recalls. It scores what it loses as negative."""
        truth = rng.random(len(recalls)) < self.positives
        signal = rng.normal(size=(len(truth), self.models)) + _SEPARATION * truth[:, None] - _CUT
        lost = truth & (rng.random(len(truth)) > recalls / ndtr(_SEPARATION - _CUT))
        signal[lost, 0] = rng.normal(size=lost.sum()) - _CUT
        names = tuple(f"m{n}" for n in range(self.models))
        return Labelled("it", names, score_cells(expit(1.5 * signal), 0.5), truth.astype(np.int64))


CASES = {
    "1.5% positives in 5,000; all labelled, a window late": Case(0.015, 5000, 1.0, 1),
    "The same, a tenth labelled, a day late": Case(0.015, 5000, 0.1, 24),
    "30% positives in 1,000; a tenth labelled, three days late": Case(0.3, 1000, 0.1, 72),
    "The same, 20 fresh labels a window": Case(0.3, 1000, 0.02),
    "The same, with no reference": Case(0.3, 1000, 0.02, reference=False),
    "Three models, by a reference alone": Case(0.3, 1000, models=3),
    "Three models, by agreement alone": Case(0.3, 1000, reference=False, models=3),
    "The same, 1.5% positives in 20,000": Case(0.015, 20_000, reference=False, models=3),
}


def breached(case: Case, recalls: list[float], limits: list[float], looks: int, seed: int):
    """Looks × limits: whether the first model's recall is in breach. `recalls` are by window."""
    rng = np.random.default_rng(seed)
    start = _BEFORE + case.late
    by_window = [HEALTHY] * start + recalls
    traffic = case.drawn(np.repeat(by_window, case.examples), rng)
    times = (np.arange(len(traffic.truth)) + 0.5) * HOUR / case.examples
    told = np.flatnonzero(rng.random(len(times)) < case.labelled)
    reference = case.drawn(np.full(_REFERENCE, HEALTHY), rng).reference if case.reference else None
    methods = {"methods": ["calibrated" if reference or case.labelled else "auto"]}
    configs = [
        parse_config({"defaults": methods | {"objectives": {"recall": _of_first(limit)}}})
        for limit in limits
    ]
    monitors = [Objectives(config.domain("it"), watched=True) for config in configs]
    found, solutions = [], {}
    for now in HOUR * (start + np.arange(1, len(recalls) * looks + 1) / looks):
        table = traffic.rows(slice(*np.searchsorted(times, [now - HOUR, now]))).table
        due = told[times[told] < now - case.late * HOUR][-_HELD:]
        labels = traffic.labels(due, times[due]) if len(due) else None
        evidence = Evidence(reference, labels, now - HOUR, now, HOUR)
        window = DomainWindow("it", table, solutions, evidence=evidence)
        moment = datetime.fromtimestamp(now, UTC)
        assessed = assess([window], configs[0], moment, time.process_time)["it"]
        solutions = {each.estimate.method: each.solution for each in assessed if each.solution}
        records = tuple(each.estimate for each in assessed)
        found.append([bool(each.judged(records, assessed).breaches) for each in monitors])
    return np.array(found)


def _of_first(limit: float) -> dict[str, object]:
    return {"min": limit, "classifiers": ["m0"]}


def beginnings(standing: np.ndarray) -> int:
    return sum(now and not before for before, now in pairwise([False, *standing]))


def row(case: Case, args: argparse.Namespace) -> Iterator[str]:
    limits, looks = [HEALTHY, HEALTHY - 0.03], args.looks
    healthy = [
        breached(case, [HEALTHY] * args.windows, limits, looks, seed) for seed in range(args.runs)
    ]
    days = args.runs * args.windows / 24
    for column in range(len(limits)):
        yield f"{30 * sum(beginnings(each[:, column]) for each in healthy) / days:.1f}"
    story = [FAULTY] * _BAD + [HEALTHY] * (_AFTER + case.late)
    runs = [breached(case, story, [LIMIT], 4, 100 + seed)[:, 0] for seed in range(args.runs)]
    seen = [np.flatnonzero(each) + 1 for each in runs if each.any()]
    yield f"{len(seen)} of {len(runs)}"
    began = [at[0] / 4 - case.late for at in seen] or [np.nan]
    yield f"{np.median(began):.1f} ({max(began):.1f})"
    yield f"{np.median([at[-1] / 4 - _BAD for at in seen] or np.nan):.1f}"
    yield str(sum(map(beginnings, runs)) - len(seen))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=8, help="each with a reference of its own")
    parser.add_argument("--windows", type=int, default=45, help="of each healthy run")
    parser.add_argument("--looks", type=int, default=4, help="in each of those windows")
    parser.add_argument("--case", type=int, action="append", help="its row, from 0; repeatable")
    args = parser.parse_args()
    print("| | At the limit | 3 points clear | Found | After | Ends after | Flaps |")
    print("|---" * 7 + "|")
    for number, (name, case) in enumerate(CASES.items()):
        if number in (args.case or [number]):
            print(f"| {name} |", " | ".join(row(case, args)), "|", flush=True)


if __name__ == "__main__":
    main()
