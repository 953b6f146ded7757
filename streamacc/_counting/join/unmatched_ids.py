"""Notices a join whose classifiers write different ids for the same examples."""

from itertools import compress

import numpy as np

from streamacc._results import Notice
from streamacc._summaries.cells import labels_of
from streamacc._summaries.table import Table

_SELDOM = 0.25
_FEWEST_OUTPUTS = 20


def seldom_meeting(table: Table) -> Notice | None:
    """Each classifier is held to the meetings that it could have had.

    So one that answers everything is not named when the others see only a sample.
    """
    answered = labels_of(table.cells) >= 0
    with_others = answered.sum(axis=1, keepdims=True) > answered
    met = table.counts @ (answered & with_others)
    could = np.minimum(table.counts @ answered, table.counts @ with_others)
    lonely = (could >= _FEWEST_OUTPUTS) & (met < _SELDOM * could)
    if not lonely.any():
        return None
    names = tuple(compress(table.classifiers, lonely))
    alone = int((table.counts @ (answered & ~with_others))[lonely].sum())
    message = (
        f"{alone:,} outputs of {', '.join(names)} met no other classifier's, and each counts as an "
        "example of its own. Check that all classifiers write the same id for an example."
    )
    return Notice("outputs_seldom_meet", message, names)
