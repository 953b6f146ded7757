"""Whether labellers leave one class blank, as people who tick only the positives do.

Which requests get a label must not depend on the label. It does if some class has none, while the
classifiers give that class far more often to the examples that were left blank.
"""

from collections.abc import Sequence

import numpy as np

from streamacc._methods.evidence import NOT_RANDOM
from streamacc._results import Notice
from streamacc._special import rel_entr
from streamacc._summaries.cells import Cells, Ints, labels_of


def left_blank(
    classes: Sequence[str], truth: Ints, labelled: Cells, blank: Cells, proof: float
) -> Notice | None:
    """From an audit's labels, and the outputs of its requests that have one and that have none."""
    lacking = np.setdiff1d(np.arange(len(classes)), truth)
    if not (len(lacking) and len(labelled) and len(blank)):
        return None
    sides = labels_of(labelled), labels_of(blank)
    given = np.array([[(side == number).sum(axis=0) for number in lacking] for side in sides])
    outputs = np.array([(side >= 0).sum(axis=0) for side in sides])[:, None]
    due = outputs * given.sum(axis=0) / np.maximum(outputs.sum(axis=0), 1)
    evidence = (rel_entr(given, due) + rel_entr(outputs - given, outputs - due)).sum(axis=0)
    evidence *= given[1] > due[1]
    if evidence.max(initial=0) < proof + np.log(max(1, evidence.size)):
        return None
    name = classes[lacking[evidence.max(axis=1).argmax()]]
    message = (
        f'No label of the audit is "{name}", and the examples that were left blank or skipped look '
        "like that class. Its labels are not used. A blank means not yet labelled, so write the "
        "class of every example that you have looked at."
    )
    return Notice(NOT_RANDOM, message)
