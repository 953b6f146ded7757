"""Finds scores that crowd into a few bins, where their order is lost to the metrics of ranking.

Bins are finest towards 0 and 1, so it befalls scores that have another floor or cap. A bin whose
neighbours hold little is taken for one score that many examples share, and nothing is lost there.
"""

from collections.abc import Sequence

import numpy as np

from streamacc._methods.evidence import CROWDED
from streamacc._methods.likeness import naming
from streamacc._metrics import Ranking, average_precision, roc_auc
from streamacc._results import Notice
from streamacc._summaries.cells import Bools, Floats
from streamacc._summaries.scores import LOWEST_IN_BIN

_CROWD, _FEWEST = 0.2, 50  # a share of either class, and a number of outputs
_SPILL = 0.03  # of a bin's outputs, in the next bin
_NOTABLE = (roc_auc, 0.01), (average_precision, 0.04)  # the most that is lost; half is likelier

_MESSAGE = (
    "Many scores lie too close together to be ranked, so ROC AUC and average precision are too "
    "low. Give the lowest and the highest possible score under `range`, or rescale them."
)


def crowded(classifiers: Sequence[str], ranking: Ranking | None) -> tuple[Notice, ...]:
    if ranking is None or not (crowds := _crowds(ranking)).any():
        return ()
    first = ranking.positives * crowds  # as if the positives of a crowd had its highest scores
    best = Ranking(_before(first, ranking.outputs), _before(first, ranking.positives))
    tied = Ranking(ranking.outputs, ranking.positives)
    lost = [metric(best) - metric(tied) > notable for metric, notable in _NOTABLE]
    return naming(CROWDED, _MESSAGE, classifiers, np.any(lost, axis=0))


def _crowds(ranking: Ranking) -> Bools:
    outputs = ranking.outputs
    classes = np.array([ranking.positives, outputs - ranking.positives])
    crowds: Bools = (classes > _CROWD * classes.sum(axis=-1, keepdims=True)).any(axis=0)
    if (crowds := crowds & (outputs >= _FEWEST)).any():
        adjacent = np.diff(LOWEST_IN_BIN.searchsorted(ranking.lowest)) == -1
        beside = np.zeros_like(outputs)
        beside[:, 1:] = outputs[:, :-1] * adjacent
        beside[:, :-1] = np.maximum(beside[:, :-1], outputs[:, 1:] * adjacent)
        crowds &= beside > _SPILL * outputs
    return crowds


def _before(some: Floats, amounts: Floats) -> Floats:
    """Each column becomes two: `some` of its amount, and then the rest."""
    return np.stack([some, amounts - some], axis=-1).reshape(len(amounts), -1)
