"""Whether reports stop dead at a classifier's threshold, as those that a review queue confirms do.

Its recall would then seem perfect. That may be so, but not if many positives are barely flagged:
their scores would go on below the threshold, thinning out about as fast as they do above it.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamacc._labels.late.matching import Matches
from streamacc._special import logit
from streamacc._summaries.cells import Bools, Floats, bins_of, labels_of
from streamacc._summaries.scores import LOWEST_SCORE, steps_of

_FEWEST_REPORTS = 50
_STEEPEST = 2  # a fall in reports from one band of scores to the next, past which they may just end
_MARGIN = 2  # by which fewer reports are relied on than the scores foretell
_SURE = 0.95  # a share of positives, above which the lowest flags are no borderline cases
_LOGITS: Floats = logit(LOWEST_SCORE.clip(1e-9, 1 - 1e-9))  # of each step


class _Scored(NamedTuple):
    logits: Floats
    flagged: Bools
    caught: Bools  # flagged and reported
    chances: Floats  # of being remembered

    def where(self, rows: Bools | slice) -> "_Scored":
        return _Scored._make(column[rows] for column in self)

    def misses_per_catch(self) -> float:
        """Due in the band of scores below the threshold. Two above it hold half of the catches."""
        threshold = self.logits[self.flagged].min()
        width = (np.median(self.logits[self.caught]) - threshold) / 2
        band = np.digitize(self.logits, threshold + width * np.arange(-1, 3))
        below, near, far = (self.where(band == number) for number in (1, 2, 3))
        nearer, further = (float(each.caught @ (1 / each.chances)) for each in (near, far))
        if not (len(below.logits) and 0 < further <= _STEEPEST * nearer):
            return 0.0
        if (rate := near.caught.mean()) > _SURE:
            return 0.0
        foretold = nearer * min(1, nearer / further) * below.chances.mean()
        return float(min(foretold, rate * len(below.logits)) / _MARGIN / self.caught.sum())


def cliff(matches: Matches, settled: Bools, proof: float) -> tuple[str, int] | None:
    """The classifier, and the row after the latest stretch in which just its flags are reported."""
    reported, examples = matches.truth == 1, matches.examples
    for name, cells in zip(examples.classifiers, examples.cells.T, strict=True):
        flagged, steps = labels_of(cells) == 1, steps_of(cells)
        rows = np.flatnonzero(settled & (bins_of(cells) > 0) & (steps > 0))
        columns = _LOGITS[steps], flagged, flagged & reported, matches.chances
        scored = _Scored._make(column[rows] for column in columns)
        if scored.caught.sum() < _FEWEST_REPORTS:
            continue
        usual, misses = scored.misses_per_catch(), np.flatnonzero(reported & ~flagged).tolist()
        enough = proof + np.log1p(len(misses))  # if so many are due, none comes once in e^enough
        for start, end in reversed([*pairwise([0, *misses, len(cells)])]):
            stretch = scored.where(slice(*np.searchsorted(rows, [start, end])))
            catches = stretch.caught.sum()
            if catches * usual >= enough and catches * stretch.misses_per_catch() >= enough:
                return name, end
    return None
