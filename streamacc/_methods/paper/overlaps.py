"""A window as the methods that work pair by pair see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamacc._methods.contract import Problem, Refusal
from streamacc._results import Notice
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.table import Table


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
