"""Vets random labels that bring their own outputs, against the mix of the span's traffic.

Nothing says when their examples came, and the mix moves. So they are refused only if some group is
far commoner among them than in the traffic of any part of the span.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._labels.sample import DrawnLabels
from streamacc._labels.vetting import mix
from streamacc._labels.vetting.advice import Labelled, Origin
from streamacc._labels.vetting.random import Expected, RandomSample, scaled
from streamacc._results import Notice
from streamacc._summaries.cells import Bools, Floats
from streamacc._summaries.table import Table

_ORIGIN = Origin("`audit.random_labels` is set", "send them as late labels, with")
_TOLERABLE = 3.0  # a ratio of odds
_BLOCKS = 1000  # in a span
_FEWEST_JUDGED = 80  # blocks: labellers may work through one kind of example at a time
_FEWEST_EXAMPLES = 200  # for a part of the span to count by itself
_LUCK = 1.5  # standard errors of a mix


_Mix = Mapping[str, list[int]]  # by classifier


def mix_by_name(table: Table, classes: int) -> _Mix:
    (counts,) = mix.mix_of(table.cells, classes, table.counts).astype(np.int64).tolist()
    return dict(zip(table.classifiers, counts, strict=True))


def usable(
    labels: DrawnLabels, traffic: Sequence[_Mix], window: Table, settings: DomainSettings
) -> tuple[Bools, tuple[Notice, ...]]:
    """Which labels can be used, and why not the others. `traffic` is of each part of the span."""
    unasked = labels.probability == 0
    if not unasked.any() or not traffic:
        return np.ones(len(labels), bool), ()
    names, own = labels.classifiers, labels[unasked]
    _, blocks = np.unique(own.time // (settings.audit.span / _BLOCKS), return_inverse=True)
    classes = len(settings.class_names)
    traffic = [*traffic, mix_by_name(window, classes)] if len(window) else traffic
    silent = [0] * mix.groups(classes)
    most = _commonest(np.array([[part.get(name, silent) for name in names] for part in traffic]))
    most = np.broadcast_to(most, (blocks.max() + 1, *most.shape))
    expected = Expected(np.zeros_like(most), most, np.full(len(most), np.inf), _FEWEST_JUDGED)
    labelled = Labelled(names, own.kind.patterns(names, own.cells), own.truth, blocks)
    first, notice = RandomSample(_ORIGIN, settings.class_names, labelled, expected).watched()
    kept = ~unasked
    kept[unasked] = blocks >= first
    return kept, (notice,) if notice else ()


def _commonest(parts: Floats) -> Floats:
    """The largest share of each group that is tolerable, by any part or by all together."""
    parts = np.concatenate([_joined(parts), parts.sum(axis=0, keepdims=True)])
    outputs = mix.out_of(parts)
    large = outputs >= np.minimum(_FEWEST_EXAMPLES, outputs[-1])
    shares = (np.sqrt(parts) + _LUCK / 2) ** 2 / np.maximum(outputs, 1e-9)
    most = scaled((shares * large).max(axis=0).clip(0, 1), _TOLERABLE)
    most[:, [mix.ANSWERED, mix.AGREED]] = 1  # a label need not bring every classifier's output
    return most


def _joined(parts: Floats) -> Floats:
    """Neighbours are added up, from the newest back, until they have examples enough."""
    parts, starts, examples = parts[::-1], [0], 0.0
    for at, size in enumerate(parts[:, :, mix.ANSWERED].max(axis=1, initial=0).tolist()):
        if examples >= _FEWEST_EXAMPLES:
            starts.append(at)
            examples = 0
        examples += size
    return np.add.reduceat(parts, starts)
