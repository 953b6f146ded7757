"""Finds systems that stick together even when they are outvoted, so that a fit hears one of them.

Two copies of one model agree on their mistakes. To a model of independent systems that is so
unlikely that it would rather believe them always right, and all the others wrong.
"""

import numpy as np

from streamacc._kinds.answers.blocks import block_sums
from streamacc._summaries.cells import Floats, Ints

_LOYAL = 0.2  # the share of each one's defeats in which a twin gave the same answer
_LOYAL_OF_FOUR = 0.3  # three tell far less than four, so the last merger needs more
_FEWEST_DEFEATS = 10
_FEWEST_HEARD = 3

Twins = list[tuple[int, int]]  # the column that is heard, and the one that it stands for


def find_twins(blocks: Ints, counts: Floats) -> Twins:
    twins: Twins = []
    spare = int((blocks >= 0).any(axis=0).sum()) - _FEWEST_HEARD
    while len(twins) < spare:
        loyalty = _loyalty(as_one(blocks, twins), counts)
        closest = enumerate(loyalty.argmax(axis=1).tolist())
        # Only those that are each other's closest, since the others' defeats change without them.
        pairs = [(j, k) for j, k in closest if j < k and loyalty[k].argmax() == j]
        left = spare - len(twins)
        least = _LOYAL if left > 1 else _LOYAL_OF_FOUR
        if not (pairs := [pair for pair in pairs if loyalty[pair] >= least]):
            break
        twins += sorted(pairs, key=lambda pair: -loyalty[pair])[: max(1, left - 1)]
    return twins


def as_one(blocks: Ints, twins: Twins) -> Ints:
    """The second of two twins is heard only where the first is silent, and in its place."""
    blocks = blocks.copy()
    for heard, unheard in twins:
        blocks[:, heard] = np.where(blocks[:, heard] >= 0, blocks[:, heard], blocks[:, unheard])
        blocks[:, unheard] = -1
    return blocks


def _loyalty(blocks: Ints, counts: Floats) -> Floats:
    """Of the examples on which one would be outvoted without the other, the share they agree on."""
    sizes = block_sums(blocks, np.ones(blocks.shape[1]))
    second, largest = np.sort(sizes, axis=1)[:, -2:].T
    loyalty = np.zeros((blocks.shape[1],) * 2)
    for j, own in enumerate(blocks.T):
        size = sizes[np.arange(len(own)), own]
        rival = np.where(size == largest, second, largest) * (own >= 0)
        same = blocks == own[:, None]
        together = counts * (rival >= np.maximum(size, 2)) @ same
        apart = counts * (rival > size) @ (~same & (blocks >= 0))
        loyalty[j] = (together >= _FEWEST_DEFEATS) * together / np.maximum(together + apart, 1)
    np.fill_diagonal(loyalty, 0)
    return np.minimum(loyalty, loyalty.T)
