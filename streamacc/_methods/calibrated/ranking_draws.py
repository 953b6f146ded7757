"""Draws of the positives in a few groups of scores, for the intervals of the metrics of ranking.

A draw takes its totals on either side of the threshold from the patterns' draws, and adds the doubt
in the curve's shape, and each group's own luck.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logit

from streamacc._methods.calibrated.score_curves import Curve, Held
from streamacc._methods.draws import normals
from streamacc._summaries.cells import Floats, Ints

GROUPS = 16
_FIRST_NORMAL = 600  # past those that the patterns' draws begin with
_EDGE = 1e-9
_MOST_ODDS = 1e15  # two such multiply in single precision


@dataclass(frozen=True, eq=False)
class Scores:
    """The outputs of some classifiers by step."""

    held: Held
    outputs: Floats
    found: Floats  # those known to be positive
    rest: Floats  # those with no label
    chances: Floats
    curve: Curve

    @cached_property
    def sums(self) -> tuple[Floats, Floats, Floats]:
        """As a Ranking has them."""
        expected = self.rest * self.chances
        return self.outputs, self.found + expected, expected * (1 - self.chances)


def drawn(scores: Scores, sides: Floats) -> tuple[Floats, Floats]:
    """Each classifier's `sums` by group, and draws of those groups' positives along a last axis.

    `sides` are draws of its positives below the threshold and above it.
    """
    held, (outputs, positives, luck) = scores.held, scores.sums
    group = _groups(held, outputs, positives)
    *sums, found = held.sums(group, [*scores.sums, scores.found], GROUPS)

    # A cell is the part of a group on one side. Only those that have unlabelled outputs are drawn.
    cell = held.side * GROUPS + group
    amounts = [scores.rest, scores.rest * scores.chances, luck, *(scores.curve.doubt * luck)]
    member = held.sums(cell, amounts, 2 * GROUPS).transpose(1, 2, 0)
    drawing = member[..., 0] > 0
    cells = (~drawing).argsort(kind="stable")[:, : max(1, drawing.sum(axis=1).max())]
    member = member[np.arange(len(cells))[:, None], cells]
    size, mean, variance = member[..., :3].transpose(2, 0, 1)[..., None]
    share = (mean / np.maximum(size, _EDGE)).clip(_EDGE, 1 - _EDGE)

    # Luck multiplies a cell's odds by a lognormal factor, which keeps its count within bounds.
    own = np.minimum(np.log1p(variance / np.maximum(size * share * (1 - share), _EDGE) ** 2), 4)
    terms = normals(len(amounts) - 3 + 2 * GROUPS, sides.shape[-1], _FIRST_NORMAL).astype("f4")
    by_shape = (member[..., 3:] / np.maximum(variance, _EDGE)).astype("f4")
    logits = terms[-2 * GROUPS :][cells]
    logits *= np.sqrt(own).astype("f4")
    logits += by_shape @ terms[: -2 * GROUPS]
    logits += (logit(share) + own * (share - 0.5)).astype("f4")

    on_side = cells[:, None] // GROUPS == np.arange(2)[:, None]
    wanted = sides - held.sums(held.side, [scores.found], 2)[0, ..., None]
    wanted = np.maximum(wanted, _EDGE) / np.maximum(on_side @ size - wanted, _EDGE)
    odds = _scaled(logits, on_side * size.mT, wanted).astype(np.float64)
    odds /= 1 + odds
    each = ((cells[:, None] % GROUPS == np.arange(GROUPS)[:, None]) * size.mT) @ odds
    each += found[..., None]
    return np.array(sums), each


def _groups(held: Held, outputs: Floats, positives: Floats) -> Ints:
    """From the highest scores down. They are narrower where the positives are."""
    size, found = np.maximum(held.curves.sums(np.array([outputs, positives])), _EDGE)
    below, total = held.ranks(outputs / size[held.curve] + 2 * positives / found[held.curve])
    above = 1 - below / np.maximum(total, _EDGE)
    return (GROUPS * above).astype(np.int64).clip(0, GROUPS - 1)


def _scaled(logits: Floats, sizes: Floats, wanted: Floats) -> Floats:
    """The cells' odds, once those on each side have been scaled to the odds that are `wanted`."""
    sizes, side_of_cell = sizes.astype("f4"), (sizes.mT > 0).astype("f4")
    bounds = 1 / _MOST_ODDS, _MOST_ODDS
    odds: Floats = np.exp(logits.clip(*np.log(bounds).tolist(), out=logits), out=logits)
    share, wanted = np.empty_like(odds), wanted.clip(*bounds).astype("f4")
    for _ in range(3):
        np.divide(1, np.add(odds, 1, out=share), out=share)
        negatives = np.maximum(sizes @ share, _EDGE)
        share *= odds
        factors = wanted * negatives / np.maximum(sizes @ share, _EDGE)
        odds *= np.matmul(side_of_cell, factors.clip(*bounds), out=share)
        odds.clip(*bounds, out=odds)
    return odds
