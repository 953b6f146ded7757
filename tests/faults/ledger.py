"""An independent count of what was produced, and the checks of estimates against it."""

from bisect import bisect_right
from collections import defaultdict
from datetime import datetime
from itertools import combinations

import numpy as np

from tests.support.daemon import is_whole

_FINDING_SECONDS = 3  # for an added partition


def figures(names, labels):
    """Counts that between them leave a table of labels almost no freedom."""
    columns = dict(zip(names, np.asarray(labels, bool).T, strict=True))
    pairs = combinations(sorted(names), 2)
    return {
        "examples": len(labels),
        **{name: int(column.sum()) for name, column in columns.items()},
        **{f"{a}={b}": int((columns[a] == columns[b]).sum()) for a, b in pairs},
    }


def figures_in(estimate):
    examples = estimate["window"]["examples"]
    rates = {name: c["positive_rate"] for name, c in estimate.get("classifiers", {}).items()}
    rates |= {"=".join(p["classifiers"]): p["agreement"] for p in estimate.get("pairs", ())}
    return {"examples": examples} | {key: round(rate * examples) for key, rate in rates.items()}


class Ledger:
    def __init__(self, names, commit_interval):
        # An estimate that claims to be whole may lack three commit intervals and five seconds.
        self._freshness = 3 * commit_interval + 5 + _FINDING_SECONDS
        self._names = names
        self._labels = defaultdict(list)
        self._lines = defaultdict(lambda: [(0, 0, 0)])  # sent at, acknowledged at, running total

    def enter(self, domain, labels, sent, acknowledged):
        self._labels[domain].append(labels)
        self._lines[domain].append((sent, acknowledged, self._lines[domain][-1][2] + len(labels)))

    @property
    def totals(self):
        return {domain: lines[-1][2] for domain, lines in self._lines.items()}

    def first_written_after(self, moment):
        """When Kafka acknowledged the first examples that were sent after it; None until then."""
        lines = next(iter(self._lines.values()))
        return next((line[1] for line in lines if line[0] > moment), None)

    def figures(self, domain):
        return figures(self._names, np.concatenate(self._labels[domain]))

    def check_bounds(self, estimate):
        """It never counts more than had been sent, nor hides that it counts less."""
        lines, counted = self._lines[estimate["domain"]], estimate["window"]["examples"]
        made = datetime.fromisoformat(estimate["time"]).timestamp()
        most = lines[bisect_right(lines, made, key=lambda line: line[0]) - 1][2]
        least = lines[bisect_right(lines, made - self._freshness, key=lambda line: line[1]) - 1][2]
        where = f"{estimate['domain']} at {estimate['time']}"
        if counted > most:
            raise Miscount(f"counted twice: {where} has {counted} examples of {most}")
        if is_whole(estimate) and counted < least:
            raise Miscount(f"lost with no warning: {where} has {counted} examples of {least}")


class Miscount(Exception):
    """Not an AssertionError, since waiting longer cannot put it right."""
