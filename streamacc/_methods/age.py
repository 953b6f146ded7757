"""How old true labels are, and for how long the world has gone unseen by them.

Labels show how things stood when their examples came. However many there are, and however still
they show the world to have been, it may have moved since. We take that move for a random walk in
the logarithm of time, so a figure's variance grows by as much with each doubling of the age.
"""

import math

import numpy as np

from streamacc._methods.evidence import Evidence
from streamacc._summaries.cells import Bools, Floats, Ints, labels_of
from streamacc._summaries.table import Table

_NEWEST = 10  # labels, whose median age is given
_ENOUGH = 20  # labels a window, past which more of them are no fresher
_LULL = 0.5  # of their usual rate: as few may come by chance, or at night
_STEP = 0.125  # in doublings


def is_flagged(outputs: Ints) -> Bools:
    """Whether some classifier says positive; of free answers, whether any two differ."""
    flagged: Bools = (outputs > 0).any(axis=1)
    return flagged


def label_age(times: Floats, flagged: Bools, table: Table, evidence: Evidence) -> float | None:
    """Seconds from the newest labelled examples to the window's end. A whole file has no time.

    Flagged examples are often labelled sooner than the others, so it goes by whichever of the two
    the window has more of.
    """
    if math.isinf(evidence.duration) or not len(times):
        return None
    typical = flagged == (2 * (table.counts @ is_flagged(table.labels)) > table.examples)
    newest = np.sort(times[typical] if typical.any() else times)[-_NEWEST:]
    return float(max(0, round(evidence.end - np.median(newest))))


def unseen(ages: Floats, among: Bools | Ints | slice = slice(None)) -> float:
    """Doublings of age for which some of the labels are lacking. Ages are in windows, ascending.

    Each age counts by how far the labels up to it fall short of a steady flow. So a few fresh
    labels beside many old ones shorten it only a little.
    """
    if not len(own := ages[among]):
        return 0.0
    rate = min(len(own) / (1 + ages[-1] - ages[0]), _ENOUGH)
    own = np.maximum(own - 1 / rate, ages[0])  # a steady flow has its waits too
    steps = np.exp2(np.arange(_STEP / 2, np.log2(1 + ages[-1]), _STEP)) - 1
    steps = np.maximum(steps, np.sqrt(steps))  # within a window, only that share is unseen
    flow = np.searchsorted(own, steps) / (_LULL * rate * steps)
    return _STEP * round((1 - flow).clip(0).sum())
