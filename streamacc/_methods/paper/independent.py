"""`independent`: the closed form for three classifiers whose errors are independent.

With r_ij = 2·a_ij − 1 and u_i = 1 − 2·e_i, independence gives r_ij = u_i·u_j, so
u_i² = r_ij·r_ik / r_jk. With more than three classifiers we take the median over the pairs (j, k)
whose r_jk is clearly not 0. Where the result is no error rate, the assumption has failed and we
say so. A closed form has no start, warm or cold.
"""

import numpy as np

from streamacc._methods.contract import Options, Problem, Refusal, Solution
from streamacc._methods.likeness import naming
from streamacc._methods.paper import fit
from streamacc._methods.paper.views import Overlaps, Rows, View, overlapping
from streamacc._summaries.cells import Bools, Floats, Ints
from streamacc._summaries.table import Table

CLEARLY = 3.0  # standard errors


def solve(problem: Problem, options: Options) -> Solution:
    view = overlapping(problem)
    table, pairs = view.table, Overlaps([view])
    sureness = (pairs.r * np.sqrt(pairs.overlap))[0]
    clear = np.triu(np.abs(sureness) > CLEARLY)
    found = [_square(pairs, clear, i) for i in range(len(clear))]
    squares, responses = zip(*found, strict=True)
    noise = pairs.stderr(np.column_stack(responses)[None])[0]
    square = np.array(squares)
    known = np.isfinite(square)
    names = np.array(table.classifiers)
    if known.sum() < 3:
        reason = "too few pairs agree clearly more or less often than by chance; use auto or ar-2"
        raise Refusal("unidentifiable", reason)
    impossible = np.abs(square - 0.5) > 0.5 + CLEARLY * noise
    if impossible.any():
        reason = f"no independent errors explain how {names[impossible][0]} agrees with the others"
        raise Refusal("unsupported", f"{reason}; use auto or ar")
    size = np.sqrt(np.clip(np.nan_to_num(square), 0, 1))
    u = size * np.where(np.linalg.eigh(sureness)[1][:, -1] < 0, -1, 1)
    u = size if options.each_better_than_chance else u if u.sum() >= 0 else -u
    stderr = noise / (4 * np.maximum(size, np.sqrt(noise) / 2))
    joint = pairs.joint_errors((1 - u[None]) / 2)[:, known][:, :, known]
    kept = Table(tuple(names[known].tolist()), table.cells[:, known], table.counts)
    message = "Left out, since no two of the classifiers that they meet agree clearly."
    unknown = naming("low_coverage", message, table.classifiers, ~known)
    rows = Rows([View(problem, kept, view.warnings + unknown)])
    return fit.solutions(rows, joint, stderr[None, known])[0]


def _square(pairs: Overlaps, clear: Bools, i: int) -> tuple[float, Floats]:
    """The median u_i², or NaN, and its response to each row's share of the examples."""
    r, overlap = pairs.r[0], pairs.overlap[0]
    met = overlap[i] > 0
    j, k = (clear & met & met[:, None]).nonzero()
    if not len(j):
        return np.nan, np.zeros(pairs.counts.size)
    support = np.minimum(overlap[j, k], np.minimum(overlap[i, j], overlap[i, k]))
    j, k = (index[2 * support >= support.max()] for index in (j, k))  # thin triples only add noise
    squares = r[i, j] * r[i, k] / r[j, k]
    central = _central(squares)
    j, k, same = j[central], k[central], np.full(len(central), i)
    response = (
        pairs.pull(same, j) @ (r[i, k] / r[j, k])
        + pairs.pull(same, k) @ (r[i, j] / r[j, k])
        - pairs.pull(j, k) @ (squares[central] / r[j, k])
    )
    return float(np.median(squares)), response[0] / len(central)


def _central(values: Floats) -> Ints:
    """The few values around the median, which take turns at being it from sample to sample."""
    skipped = max(0, (len(values) - 6) // 2)
    return np.argsort(values)[skipped : len(values) - skipped]
