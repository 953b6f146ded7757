"""Whether labellers leave one class blank, as people who tick only the positives do.

Which requests get a label must not depend on the label. It does if the classifiers give some class
far more often to the examples that were left blank.
"""

from collections.abc import Callable, Sequence

import numpy as np

from streamacc._methods.evidence import NOT_RANDOM, TrueLabels
from streamacc._results import Notice
from streamacc._special import rel_entr
from streamacc._summaries.agreement import class_counts
from streamacc._summaries.cells import Cells, Ints, labels_of


def left_blank(
    classes: Sequence[str],
    labelled: TrueLabels,
    blank: Callable[[], Cells],
    proof: float,
    shuffled: bool,
) -> Notice | None:
    """From an audit's labels, and the outputs of its requests that have none.

    Requests that are not `shuffled` may be taken in the order of their outputs. Then the class must
    also be scarce among the labels.
    """
    if not (classes and labelled):
        return None
    labels = np.bincount(labelled.truth, minlength=len(classes))[:, None]
    own = _given(labelled.cells, len(classes))
    if not (suspect := shuffled | (2 * labels <= own)).any():
        return None
    given = np.array([own, _given(blank(), len(classes))])
    outputs = given.sum(axis=1, keepdims=True)
    due = outputs * given.sum(axis=0) / np.maximum(outputs.sum(axis=0), 1)
    evidence = (rel_entr(given, due) + rel_entr(outputs - given, outputs - due)).sum(axis=0)
    evidence *= suspect & (given[1] > due[1])
    excess = evidence - np.where(labels, proof, proof / 2) - np.log(evidence.size)
    if excess.max() < 0:
        return None
    name = classes[int(excess.max(axis=1).argmax())]
    message = (
        f'The examples that were left blank look like "{name}" far more often than the labelled '
        "ones, so the audit's labels are not used. A blank means not yet labelled, so write the "
        "class of every example that you have looked at."
    )
    return Notice(NOT_RANDOM, message)


def _given(cells: Cells, classes: int) -> Ints:
    """Classes × classifiers."""
    once_each = np.ones((1, len(cells)), np.int64)
    counts: Ints = class_counts(labels_of(cells)[None], once_each, classes)[0].T
    return counts
