"""The 90% intervals of ppi_py and judgy for a pass rate, from random labels.

    python benchmarks/pass_rate_peers.py ratings.csv LABELS DRAWS

The file has the truth and then each judge's rating, from 0 to 1. It prints each way's intervals as
JSON. This runs in an environment of its own, and imports nothing of ours.
"""

import json
import sys
from collections import defaultdict

import numpy as np
from judgy import estimate_success_rate
from ppi_py import classical_mean_ci, ppi_mean_ci

ALPHA = 0.1
BOOTSTRAPS = 500


def intervals(truth: np.ndarray, ratings: np.ndarray, labelled: np.ndarray) -> dict:
    """Where a way takes one judge, it gets the one that agrees most with the labels."""
    known, passes = truth[labelled], (ratings >= 0.5).astype(float)
    best = passes[:, (passes[labelled] == known[:, None]).sum(axis=0).argmax()]
    found = {"Labels alone": classical_mean_ci(known, alpha=ALPHA)}
    for way, said in ("ppi_py, one judge", best), ("ppi_py, their mean", np.nanmean(ratings, 1)):
        found[way] = ppi_mean_ci(known, said[labelled], said[~labelled], alpha=ALPHA)
    try:
        outputs = best[labelled], best[~labelled]
        found["judgy"] = estimate_success_rate(known, *outputs, BOOTSTRAPS, 1 - ALPHA)[1:]
    except ValueError:  # the judge is no better than chance on these labels
        found["judgy"] = 0, 1
    return found


if __name__ == "__main__":
    table, (labels, draws) = np.loadtxt(sys.argv[1], delimiter=","), map(int, sys.argv[2:])
    rng, found = np.random.default_rng(0), defaultdict(list)
    np.random.seed(0)  # noqa: NPY002 - judgy draws from it
    for _ in range(draws):
        labelled = rng.permutation(len(table)) < labels
        for way, ends in intervals(table[:, 0], table[:, 1:], labelled).items():
            found[way].append(np.ravel(ends).tolist())
    print(json.dumps(found))
