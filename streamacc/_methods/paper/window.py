"""A window as these methods see it: as complete rows, or pair by pair.

Those of the first kind cannot use a row with a gap.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamacc._methods.contract import Options, Problem, Refusal
from streamacc._methods.screening import screen
from streamacc._results import Notice
from streamacc._summaries.agreement import Splits, split_counts
from streamacc._summaries.cells import Floats, Ints, has_output
from streamacc._summaries.table import Table

SLIVER = 0.1  # a smaller share of the window is unlikely to stand for the rest of it
_WAY_OUT = "auto and ar-2 can use rows in which outputs are missing"


def complete_rows(problem: Problem, options: Options) -> tuple[Splits, tuple[Notice, ...]]:
    """Leave out classifiers of low coverage, and more while the complete rows are a sliver."""
    table = problem.hard
    present = has_output(table.cells)
    if present.all():
        return split_counts(table), ()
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
        return split_counts(table), ()
    rest = Problem(problem.domain, table.select(kept), groups=problem.groups)
    if refusal := screen(rest, options).refusal:
        reason = f"without the classifiers of low coverage, {refusal.reason}"
        raise Refusal(refusal.status, f"{reason}; {_WAY_OUT}")
    message = f"Left out, since too few examples have an output from them; {_WAY_OUT}."
    return split_counts(rest.table), (Notice("low_coverage", message, left_out),)


@dataclass(frozen=True, eq=False)
class Overlaps:
    table: Table
    overlap: Floats  # the examples that both of a pair answered; 0 on the diagonal
    r: Floats  # 2·a_ij − 1; 0 where there is no overlap
    warnings: tuple[Notice, ...]

    @property
    def classifiers(self) -> tuple[str, ...]:
        return self.table.classifiers

    @cached_property
    def leverage(self) -> Floats:
        """How much more an example weighs in r_ij than in the window."""
        return self.table.examples / np.maximum(self.overlap, 1)

    def pull(self, votes: Floats, i: Ints, j: Ints) -> Floats:
        """How each r_ij responds to each row's share of the examples: rows × pairs."""
        agreed = votes[:, i] * votes[:, j]
        pull: Floats = (agreed - np.abs(agreed) * self.r[i, j]) * self.leverage[i, j]
        return pull

    def joint_errors(self, e: Floats) -> Floats:
        """e_ij by the pair equation, kept possible; e_i·e_j for a pair that never met."""
        joint = np.where(self.overlap > 0, (e[:, None] + e) / 2 - (1 - self.r) / 4, e[:, None] * e)
        joint = np.clip(joint, 0, np.minimum(e[:, None], e))
        np.fill_diagonal(joint, e)
        return joint


def overlaps(problem: Problem) -> Overlaps:
    """Leaves out classifiers that are in no triple whose three pairs have all answered together."""
    table, pairs = problem.hard, problem.pairs
    overlap = pairs.overlap - np.diag(pairs.overlap.diagonal())
    met = np.sign(overlap)
    kept = ((met @ met) * met).any(axis=1)
    if not kept.any():
        raise Refusal("unidentifiable", "no three classifiers have examples in common pair by pair")
    left_out = tuple(n for n, k in zip(table.classifiers, kept, strict=True) if not k)
    message = "Left out, since they share no examples with two other classifiers."
    r = (2 * pairs.agreed - overlap) / np.maximum(overlap, 1) * met
    return Overlaps(
        table.select([name for name in table.classifiers if name not in left_out]),
        overlap[np.ix_(kept, kept)],
        r[np.ix_(kept, kept)],
        (Notice("low_coverage", message, left_out),) if left_out else (),
    )
