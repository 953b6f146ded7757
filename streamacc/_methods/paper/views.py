"""How these methods see a window.

Some see it pair by pair. The others need complete rows, and cannot use one with a gap.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from streamacc._methods.batches import padded
from streamacc._methods.checks import screen
from streamacc._methods.contract import Options, Problem, Refusal
from streamacc._methods.likeness import in_triangles, naming
from streamacc._methods.paper.quadratic import diagonals, each
from streamacc._results import Notice
from streamacc._summaries.cells import Cells, Floats, Ints, has_output, labels_of, pairs_among
from streamacc._summaries.table import Table

_SLIVER = 0.1  # a smaller share of the window is unlikely to stand for the rest of it
_WAY_OUT = "auto and ar-2 can use rows in which outputs are missing"


@dataclass(frozen=True, eq=False, slots=True)
class View:
    """The part of a problem's table that a method can use, and what it says of the rest."""

    problem: Problem
    table: Table
    warnings: tuple[Notice, ...] = ()


def complete_rows(problem: Problem, options: Options) -> View:
    """Leave out classifiers of low coverage, and more while the complete rows are a sliver."""
    table = problem.hard
    present = has_output(table.cells)
    if present.all():
        return View(problem, table)
    answered = table.answered
    by_coverage = np.argsort(-answered, kind="stable")
    complete = table.counts @ np.logical_and.accumulate(present[:, by_coverage], axis=1)
    covering = answered[by_coverage] >= options.min_coverage * table.examples
    needed = max(1, options.min_examples, _SLIVER * table.examples)
    kept = sorted(table.classifiers[i] for i in by_coverage[covering & (complete >= needed)])
    if covering.sum() < 3:
        reason = f"fewer than three classifiers answer {options.min_coverage:.0%} of the examples"
        raise Refusal("unsupported", f"{reason} (min_coverage); {_WAY_OUT}")
    if len(kept) < 3:
        reason = f"only {complete[2]:,} examples have outputs from the three fullest classifiers"
        raise Refusal("insufficient_data", f"{reason}; {_WAY_OUT}")
    warnings: tuple[Notice, ...] = ()
    if left_out := tuple(name for name in table.classifiers if name not in kept):
        table = table.select(kept)
        rest = Problem(problem.domain, table, groups=problem.groups)
        if refusal := screen([rest], options)[0].refusal:
            reason = f"without the classifiers of low coverage, {refusal.reason}"
            raise Refusal(refusal.status, f"{reason}; {_WAY_OUT}")
        message = f"Left out, since too few examples have an output from them; {_WAY_OUT}."
        warnings = (Notice("low_coverage", message, left_out),)
    rows = has_output(table.cells).all(axis=1)
    return View(problem, Table(table.classifiers, table.cells[rows], table.counts[rows]), warnings)


def overlapping(problem: Problem) -> View:
    """Leaves out classifiers that are in no triple whose three pairs have all answered together."""
    table, met = problem.hard, problem.pairs.overlap > 0
    np.fill_diagonal(met, False)
    kept = in_triangles(met).sum(axis=1) > 0
    if not kept.any():
        raise Refusal("unidentifiable", "no three classifiers have examples in common pair by pair")
    message = "Left out, since they share no examples with two other classifiers."
    warnings = naming("low_coverage", message, table.classifiers, ~kept)
    return View(problem, table.select(list(compress(table.classifiers, kept))), warnings)


def votes(cells: Cells) -> Floats:
    """+1 for class 1, −1 for class 0, and 0 for no output."""
    return np.array([-1.0, 1, 0])[labels_of(cells)]


class Rows:
    """Views of as many classifiers each. Arrays are views × rows, filled up with empty rows."""

    def __init__(self, views: Sequence[View]) -> None:
        self.views = views
        self.width = len(views[0].table.classifiers)
        self.votes = votes(padded([view.table.cells for view in views]))
        self.counts = padded([view.table.counts for view in views])
        self.examples: Ints = self.counts.sum(axis=1, keepdims=True)
        self.frequencies: Floats = self.counts / self.examples

    def mean(self, by_row: Floats) -> Floats:
        """Over each view's examples."""
        return (self.frequencies[:, None] @ by_row)[:, 0]

    def stderr(self, influence: Floats) -> Floats:
        """The delta method, given each rate's response to each row's share of the examples.

        One example's worth is added, so that a rate which rests at 0 does not look certain.
        """
        variance = self.mean((influence - self.mean(influence)[:, None]) ** 2)
        return np.minimum(np.sqrt(self.examples * variance + 1) / self.examples, 0.5)


def _pair_counts(view: View) -> Floats:
    names, pairs = view.problem.table.classifiers, view.problem.pairs
    return pairs_among(names, np.array([pairs.overlap, pairs.agreed]), view.table.classifiers)


class Overlaps(Rows):
    """The same, pair by pair: views × classifiers × classifiers."""

    def __init__(self, views: Sequence[View]) -> None:
        super().__init__(views)
        overlap, agreed = np.stack([_pair_counts(view) for view in views], axis=1)
        self.answered = diagonals(overlap).copy()
        diagonals(overlap)[:] = 0
        self.overlap: Floats = overlap
        lead = (2 * agreed - overlap) * (overlap > 0)
        self.r: Floats = lead / np.maximum(self.overlap, 1)  # 2·a_ij − 1, or 0 if they never met

    @cached_property
    def leverage(self) -> Floats:
        """How much more an example weighs in r_ij than in the window."""
        return self.examples[:, :, None] / np.maximum(self.overlap, 1)

    def pull(self, i: Ints, j: Ints) -> Floats:
        """How each r_ij responds to each row's share of the examples: views × rows × pairs."""
        own = each(self.r)
        agreed = self.votes.mT[own, i] * self.votes.mT[own, j]
        r, leverage = self.r[own, i, j, None], self.leverage[own, i, j, None]
        pull: Floats = (agreed - np.abs(agreed) * r) * leverage
        return pull.mT

    def joint_errors(self, e: Floats) -> Floats:
        """e_ij by the pair equation, kept possible; e_i·e_j for a pair that never met."""
        e_i, e_j = e[:, :, None], e[:, None]
        joint = np.where(self.overlap > 0, (e_i + e_j) / 2 - (1 - self.r) / 4, e_i * e_j)
        joint = np.clip(joint, 0, np.minimum(e_i, e_j))
        diagonals(joint)[:] = e
        return joint
