"""Blocks of equal answers, and the systems that stick together in them even when outvoted.

Two copies of one model agree on their mistakes. To a model of independent systems that is so
unlikely that it would rather believe them always right. So a fit hears only one of such twins.
"""

import numpy as np

from streamacc._methods.likeness import components
from streamacc._methods.posterior import chance_wrong
from streamacc._results import Notice
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.table import Table

_LOYAL = 0.2  # the share of each one's defeats in which a twin gave the same answer
_LOYAL_OF_FOUR = 0.3  # three tell far less than four, so the last merger needs more
_LOYAL_OF_TWO_ANSWERS = 0.9  # between yes and no, any two that are wrong agree
_STRAY = 0.005  # the share of examples that may have a third answer all the same
_FEWEST_DEFEATS = 10
_FEWEST_HEARD = 3

Twins = list[tuple[int, int]]  # the column that is heard, and the one that it stands for

_SHARED = 0.6  # of each one's wrong answers, from which a pair are copies
_FEWEST_MISTAKES = 20

_COPIES = (
    "These give the same wrong answers, as near-copies of one model do. Errors that they share "
    "look like right answers, so they may be worse than estimated, and the others better."
)


def block_sums(blocks: Ints, amounts: Floats) -> Floats:
    """The sum of each block's classifiers' amounts: rows × blocks, with an empty block last."""
    rows, width = len(blocks), int(blocks.max(initial=0)) + 2
    slots = np.arange(rows)[:, None] * width + blocks % width
    sums = np.bincount(slots.ravel(), (amounts * (blocks >= 0)).ravel(), rows * width)
    return sums.reshape(rows, width).astype(np.float64)


def find_twins(blocks: Ints, counts: Floats) -> Twins:
    twins: Twins = []
    spare = int((blocks >= 0).any(axis=0).sum()) - _FEWEST_HEARD
    two_answers = counts @ (blocks.max(axis=1, initial=0) > 1) < _STRAY * counts.sum()
    while len(twins) < spare:
        loyalty = _loyalty(as_one(blocks, twins), counts)
        closest = enumerate(loyalty.argmax(axis=1).tolist())
        # Only those that are each other's closest, since the others' defeats change without them.
        pairs = [(j, k) for j, k in closest if j < k and loyalty[k].argmax() == j]
        left = spare - len(twins)
        least = _LOYAL_OF_TWO_ANSWERS if two_answers else _LOYAL if left > 1 else _LOYAL_OF_FOUR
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


def copies(table: Table, posterior: Floats) -> tuple[Notice, ...]:
    blocks = table.labels
    wrong = chance_wrong(blocks, posterior) * table.counts[:, None]
    shared = np.array([own @ (blocks == blocks[:, [j]]) for j, own in enumerate(wrong.T)])
    close = shared >= np.maximum(_SHARED * shared.diagonal(), _FEWEST_MISTAKES)[:, None]
    return tuple(
        Notice("dependent_classifiers", _COPIES, tuple(table.classifiers[j] for j in members))
        for members in components(close & close.T & ~np.eye(len(close), dtype=bool))
    )
