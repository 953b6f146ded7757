"""What the way in which a group splits says of the class, beyond the group's opinion.

In the tree, members know the class only through their shared opinion. Loosely related members also
know some of it on their own, so each split that a group often shows earns a correction.
"""

from dataclasses import dataclass

import numpy as np

from streamacc._methods.auto.model import TINY, Beliefs
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import Cells, Floats, Ints, without_bins
from streamacc._summaries.table import Table

_SWEEPS = 8
_MADE_UP = 10  # examples of each split that bear the tree out, so that a rare one stays as it is


@dataclass(frozen=True, eq=False)
class SplitCorrection:
    members: Ints
    splits: Table
    logs: Floats  # classes × splits, then a 0 for any other split

    def evidence(self, cells: Cells) -> Floats:
        return self.logs[:, self.splits.rows_of(without_bins(cells[:, self.members]))]


def corrections(
    table: Table, groups: list[Ints], beliefs: Beliefs, prevalence: Floats
) -> list[SplitCorrection]:
    """Go on with EM from the tree's fit to a hard table, with each group's splits set free."""
    if not groups:
        return []
    splits = [table.select([table.classifiers[member] for member in group]) for group in groups]
    rows = [own.rows_of(table.cells[:, group]) for own, group in zip(splits, groups, strict=True)]
    by_tree = [
        _by_split(row, message * prevalence[:, None] / (prevalence @ message) * table.counts)
        for row, message in zip(rows, beliefs.messages, strict=True)
    ]
    posterior, uncorrected = beliefs.posterior, beliefs.evidence + np.log(prevalence)[:, None]
    for _ in range(_SWEEPS):
        mass = posterior * table.counts
        mass *= (prevalence * table.examples / (mass.sum(axis=1) + TINY))[:, None]
        logs = [_log_ratio(_by_split(row, mass), e) for row, e in zip(rows, by_tree, strict=True)]
        added = sum(log[:, row] for log, row in zip(logs, rows, strict=True))
        posterior, _ = column_softmax(uncorrected + added)
    return list(map(SplitCorrection, groups, splits, logs))


def _by_split(rows: Ints, mass: Floats) -> Floats:
    """Sum the patterns of each split. Row -1, on which the whole group is silent, is left out."""
    return np.array([np.bincount(rows + 1, own)[1:] for own in mass], np.float64) + TINY


def _log_ratio(observed: Floats, expected: Floats) -> Floats:
    made_up = _MADE_UP * expected / expected.sum(axis=0)
    logs = np.log((observed + made_up) / (expected + made_up))
    return np.column_stack((logs, np.zeros(len(logs))))
