"""The complete rows of a window, for the methods that cannot use a row with a gap."""

from dataclasses import dataclass

import numpy as np

from streamacc._methods.contract import Options, Problem, Refusal
from streamacc._methods.screening import screen
from streamacc._results import Notice
from streamacc._summaries.agreement import Splits, split_counts
from streamacc._summaries.cells import has_output

SLIVER = 0.1  # a smaller share of the window is unlikely to stand for the rest of it
_WAY_OUT = "auto and ar-2 can use rows in which outputs are missing"


@dataclass(frozen=True, eq=False)
class CompleteRows:
    splits: Splits
    warnings: tuple[Notice, ...] = ()


def complete_rows(problem: Problem, options: Options) -> CompleteRows:
    """Leave out classifiers of low coverage, and more while the complete rows are a sliver."""
    table = problem.hard
    present = has_output(table.cells)
    if present.all():
        return CompleteRows(split_counts(table))
    answered = table.answered
    by_coverage = np.argsort(-answered, kind="stable")
    complete = table.counts @ np.logical_and.accumulate(present[:, by_coverage], axis=1)
    covering = answered[by_coverage] >= options.min_coverage * table.examples
    needed = max(1, options.min_examples, SLIVER * table.examples)
    kept = sorted(table.classifiers[i] for i in by_coverage[covering & (complete >= needed)])
    if covering.sum() < 3:
        reason = f"fewer than three classifiers answer {options.min_coverage:.0%} of the examples"
        raise Refusal("unsupported", f"{reason} (min_coverage); {_WAY_OUT}")
    if len(kept) < 3:
        reason = f"only {complete[2]:,} examples have outputs from the three fullest classifiers"
        raise Refusal("insufficient_data", f"{reason}; {_WAY_OUT}")
    left_out = tuple(name for name in table.classifiers if name not in kept)
    if not left_out:
        return CompleteRows(split_counts(table))
    rest = Problem(problem.domain, table.select(kept), groups=problem.groups)
    if refusal := screen(rest, options).refusal:
        reason = f"without the classifiers of low coverage, {refusal.reason}"
        raise Refusal(refusal.status, f"{reason}; {_WAY_OUT}")
    message = f"Left out, since too few examples have an output from them; {_WAY_OUT}."
    return CompleteRows(split_counts(rest.table), (Notice("low_coverage", message, left_out),))
