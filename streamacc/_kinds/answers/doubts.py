"""Reasons to doubt an estimate from free answers."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from streamacc._methods.contract import Problem
from streamacc._methods.likeness import components
from streamacc._methods.posterior import chance_wrong
from streamacc._results import Notice
from streamacc._summaries.cells import PROSE_BIN, Floats, bins_of
from streamacc._summaries.table import Table
from streamacc._summaries.wide import PROSE_LENGTH

_TOLERABLE_PROSE = 0.05  # of a classifier's answers
_SELDOM = 0.02  # a rate of agreement
_SHARED = 0.6  # of each one's wrong answers, from which a pair are copies
_FEWEST_MISTAKES = 20

_PROSE = (
    f"Many answers are over {PROSE_LENGTH} characters long. Prose will never match, and so counts "
    "as wrong; send only the final answer."
)
_UNMATCHED = (
    "These almost never give the same answer as another, and so count as wrong. Check that all "
    "send only the final answer, in one form; for measurements, use `kind: values`."
)
_COPIES = (
    "These give the same wrong answers, as near-copies of one model do. Errors that they share "
    "look like right answers, so they may be worse than estimated, and the others better."
)


def mismatches(problem: Problem) -> Iterator[Notice]:
    """Answers that cannot be expected to equal the others, even where they are right."""
    table, names = problem.table, problem.table.classifiers
    prose = table.counts @ (bins_of(table.cells) == PROSE_BIN) > _TOLERABLE_PROSE * table.answered
    if prose.any():
        yield Notice("long_answers", _PROSE, tuple(compress(names, prose)))
    met = (problem.pairs.overlap > 0) & ~np.eye(len(names), dtype=bool)
    alone = met.any(axis=1) & ~(met & (problem.pairs.rates >= _SELDOM)).any(axis=1) & ~prose
    if alone.any():
        yield Notice("unmatched_answers", _UNMATCHED, tuple(compress(names, alone)))


def copies(table: Table, posterior: Floats) -> tuple[Notice, ...]:
    blocks = table.labels
    wrong = chance_wrong(blocks, posterior) * table.counts[:, None]
    shared = np.array([own @ (blocks == blocks[:, [j]]) for j, own in enumerate(wrong.T)])
    close = shared >= np.maximum(_SHARED * shared.diagonal(), _FEWEST_MISTAKES)[:, None]
    return tuple(
        Notice("dependent_classifiers", _COPIES, tuple(table.classifiers[j] for j in members))
        for members in components(close & close.T & ~np.eye(len(close), dtype=bool))
    )
