"""How many of each classifier's outputs fall in each group by which examples might be chosen."""

from collections.abc import Sequence

import numpy as np

from streamacc._summaries.cells import (
    BIN_EDGES,
    NO_OUTPUT,
    Cells,
    Floats,
    Ints,
    bins_of,
    has_output,
    labels_of,
)

_BINS = len(BIN_EDGES) + 1
_MOST_CLASSES = 32  # further ones share their groups with these
# The groups cut the outputs in four ways: by silence, by agreement, by score, and by class.
ANSWERED, SILENT, AGREED, DISPUTED, FIRST_BIN = range(5)
FIRST_CLASS = FIRST_BIN + _BINS
_CUTS = np.array([ANSWERED, AGREED, FIRST_BIN, FIRST_CLASS])


def groups(classes: int) -> int:
    """Free answers and real values have no classes."""
    return FIRST_CLASS + min(max(classes, 1), _MOST_CLASSES)


def mix_of(
    patterns: Cells,
    classes: int,
    counts: Ints | None = None,
    blocks: tuple[Ints, int] | None = None,
) -> Floats:
    """Blocks × classifiers × groups. `blocks` has each row's block, and how many there are."""
    block, count = blocks or (np.zeros(len(patterns), np.int64), 1)
    shape = count, patterns.shape[1], groups(classes)
    said, answered, bins = labels_of(patterns), has_output(patterns), bins_of(patterns)
    disputed = (answered & (said != said.max(1, keepdims=True, initial=0))).any(
        axis=1, keepdims=True
    )
    cuts = (
        (answered | (patterns == NO_OUTPUT), np.where(answered, ANSWERED, SILENT)),
        (answered, np.where(disputed, DISPUTED, AGREED)),
        ((bins > 0) & (bins <= _BINS), FIRST_BIN - 1 + bins),
        (answered & bool(classes), FIRST_CLASS + said % _MOST_CLASSES),
    )
    first = shape[2] * (shape[1] * block[:, None] + np.arange(shape[1]))
    mix = np.zeros(np.prod(shape))
    for rows, group in cuts:
        weights = None if counts is None else np.broadcast_to(counts[:, None], rows.shape)[rows]
        mix += np.bincount((first + group)[rows], weights, len(mix))
    return mix.reshape(shape)


def out_of(mix: Floats) -> Floats:
    """For each group, the outputs in all the groups of its cut."""
    sizes = np.diff(_CUTS, append=mix.shape[-1])
    return np.repeat(np.add.reduceat(mix, _CUTS, axis=-1), sizes, axis=-1)


def group_of(label: int) -> int:
    return FIRST_CLASS + label % _MOST_CLASSES


def in_words(classifier: str, group: int, classes: Sequence[str], bounds: Sequence[float]) -> str:
    """What is true of the examples in a group. `bounds` are those of its bins."""
    if group >= FIRST_CLASS:
        named = classes[group - FIRST_CLASS :: _MOST_CLASSES]
        return f"{classifier} says {' or '.join(named[:3])}" + " or another" * (len(named) > 3)
    if group >= FIRST_BIN:
        low, high = bounds[group - FIRST_BIN :][:2]
        scored = f"{classifier} scores from {low:.2g} to {high:.2g}"
        return scored if classes else f"{classifier} gives a value in a certain range"
    agreement = "the classifiers agree", "the classifiers disagree"
    return (f"{classifier} answers", f"{classifier} is silent", *agreement)[group]
