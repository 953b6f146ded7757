"""Arranges true labels for a correction to be learnt from them: by age, with their weights."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from streamacc._methods.calibrated.base_logits import BaseLogits
from streamacc._methods.calibrated.correction import TrainingSet, offset_classes
from streamacc._methods.contract import Grounds, TrueLabels
from streamacc._summaries.cells import ABSENT, Floats, Ints, has_output, labels_of
from streamacc._summaries.table import aligned

_SPAN_ENDS = np.array([1, 2, 4, 10, 30])  # ages, in windows
_FEWEST_IN_SPAN = 10  # where a window has fewer labels, ages are in the time that these take
_MOST_IN_SPAN = 1000  # of any but the newest
_MOST_UNKNOWNS = 400  # spans × classifiers
_NEIGHBOURS = 25  # the labels that stand for the outputs of an earlier time
# What moves with every refresh is rounded, so that most refreshes find the same set.
_AGE_STEP, _SHIFT_STEP = 0.25, 0.05


def usable(labels: TrueLabels | None, classifiers: tuple[str, ...]) -> TrueLabels | None:
    """The labels of examples that these classifiers answered, newest first."""
    if labels is None:
        return None
    cells = aligned(labels.classifiers, labels.cells, classifiers, ABSENT)
    kept = np.flatnonzero(has_output(cells).any(axis=1))
    kept = kept[np.argsort(-labels.time[kept], kind="stable")]
    columns = cells[kept], labels.truth[kept], labels.probability[kept], labels.time[kept]
    return TrueLabels(classifiers, *columns) if len(kept) else None


def training_set(
    labels: TrueLabels, grounds: Grounds, base: BaseLogits, present: Floats
) -> tuple[TrainingSet, Floats]:
    """The training set, and the shift of a window whose mean logits are `present`."""
    behind = (labels.time[0] - labels.time) / grounds.duration
    gap = _rounded(np.maximum(grounds.end - labels.time[:1], 0) / grounds.duration, _AGE_STEP)
    unit = max(1, behind[:_FEWEST_IN_SPAN][-1])
    ends = _SPAN_ENDS[: max(1, _MOST_UNKNOWNS // len(labels.classifiers) - 1)]
    span = np.searchsorted(ends, behind / unit, "right")
    kept = _thinned(span)
    places, span = np.unique(span[kept], return_inverse=True)

    current, cells = (behind + gap)[kept] < 1, labels.cells[kept]
    logits, weight = base.logits(cells, current), _weights(labels.probability[kept], span)
    usual = logits @ weight / weight.sum() if base.usual is None else base.usual
    shift = _centred(present - usual)[:, None]
    nearby = uniform_filter1d(logits * weight, _NEIGHBOURS) / uniform_filter1d(weight, _NEIGHBOURS)
    training = TrainingSet(
        base=logits,
        shift=np.where(current, _rounded(shift, _SHIFT_STEP), _centred(nearby - usual[:, None])),
        labels=labels_of(cells),
        truth=labels.truth[kept],
        weight=weight,
        span=span,
        places=np.append(places, -np.log2(1 + gap / unit)),
        offset_classes=offset_classes(labels.truth, len(logits)),
        doubt=base.doubt,
    )
    return training, _rounded(shift, _SHIFT_STEP)


def _thinned(span: Ints) -> Ints:
    stride = -(-np.bincount(span) // _MOST_IN_SPAN)
    stride[0] = 1
    return np.flatnonzero(np.arange(len(span)) % stride[span] == 0)


def _weights(probability: Floats, span: Ints) -> Floats:
    """Inverse chances, scaled within each span to add up to the labels that they are worth."""
    requested = probability > 0
    inverse = requested / np.where(requested, probability, 1)
    scale = np.bincount(span, inverse) / np.maximum(np.bincount(span, inverse**2), 1)
    return np.where(requested, inverse * scale[span], 1)


def _centred(logits: Floats) -> Floats:
    centred: Floats = logits - logits.mean(axis=0)
    return centred


def _rounded(values: Floats, step: float) -> Floats:
    return np.round(values / step) * step
