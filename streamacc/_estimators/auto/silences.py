"""Whether a classifier's choice to answer says anything about the class."""

import numpy as np

from streamacc._counts.cells import ABSENT, NO_OUTPUT, Bools, Ints
from streamacc._counts.table import Table
from streamacc._estimators.auto.correlations import Correlations
from streamacc._estimators.auto.model import TINY

_SILENT_TOGETHER = 0.2  # silences correlated beyond this mark an outage or a batch, not a class
_SHIFTED = 0.07  # in standard deviations of the class
_SURE = 2.0  # standard errors
_LEEWAY = 1.5  # for a silence that was telling in the last window


def telling_silences(table: Table, classes: Ints, rules: Bools, was_telling: Bools) -> Bools:
    """A rule's silence always tells. Others' must be their own, and be seen to follow the class.

    Otherwise the batches in which work is handed out, or an outage, would pass for classes.
    """
    silent = table.cells == NO_OUTPUT
    silences = np.where(table.cells == ABSENT, -1, silent)
    together = np.abs(Correlations.of(silences, table.counts.astype(np.float64)).correlation)
    np.fill_diagonal(together, 0)
    apart = together.max(axis=1) < _SILENT_TOGETHER * np.where(was_telling, _LEEWAY, 1)
    choosers = silent.any(axis=0) & apart & ~rules
    needed = _SHIFTED / (_LEEWAY if was_telling[choosers].any() else 1)
    return rules | choosers if _shift(table, classes, choosers) > needed else rules


def _shift(table: Table, classes: Ints, choosers: Bools) -> float:
    """How far the others' outputs surely differ, between a chooser's answers and its silences."""
    labels, counts = table.labels, table.counts.astype(np.float64)
    spoke, silent = labels[:, choosers] >= 0, table.cells[:, choosers] == NO_OUTPUT
    beside, without = np.empty((2, len(classes), choosers.sum()))
    for row, label in enumerate(classes):
        gave = labels == label
        votes = counts * gave.sum(axis=1)
        beside[row], without[row] = votes @ spoke - counts @ gave[:, choosers], votes @ silent

    checked = counts * ((labels >= 0).sum(axis=1) > 1) @ spoke
    examples = 1 / (1 / (checked + TINY) + 1 / (counts @ silent))
    usual = (beside + without + TINY) / (beside + without + TINY).sum(axis=0)
    gaps = beside / (beside.sum(axis=0) + TINY) - without / (without.sum(axis=0) + TINY)
    chi_squared = examples @ (gaps**2 / usual).sum(axis=0)
    freedom = choosers.sum() * (len(classes) - 1)
    excess = max(chi_squared - freedom - _SURE * np.sqrt(2 * freedom), 0)
    return float(np.sqrt(excess / (examples.sum() + TINY)))
