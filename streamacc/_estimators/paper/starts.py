"""Where a search starts, and when one that started from the last window's answer is believed."""

from dataclasses import dataclass

import numpy as np

from streamacc._counts.cells import Floats, Ints
from streamacc._counts.splits import Splits
from streamacc._estimators.contract import Solution
from streamacc._estimators.paper.fit import log_odds
from streamacc._estimators.paper.newton import Minimum
from streamacc._estimators.paper.shares import Shares

LARGEST_MOVE = 0.05  # of an error rate; after a larger one the last answer is no guide
NEAR_CHANCE = 0.45  # of the mean error rate; rival optima are found from here on


@dataclass(frozen=True, eq=False)
class SplitState:
    """For each split seen, q of its two sides as multiples of its frequency."""

    sides: Ints
    masses: Floats  # splits × 2


def majority_shares(splits: Splits) -> Floats:
    """The smaller side of each split is the wrong one."""
    shares: Floats = (1 + np.sign(splits.signs.sum(axis=1))) / 2
    return shares


def carried_errors(previous: Solution | None, classifiers: tuple[str, ...]) -> Floats | None:
    """The last error rates, with NaN for newcomers; None if too few classifiers remain."""
    if previous is None:
        return None
    known = dict(zip(previous.classifiers, previous.error.tolist(), strict=True))
    errors = np.array([known.get(name, np.nan) for name in classifiers])
    return errors if np.isfinite(errors).sum() >= 2 else None


def carried_masses(previous: Solution | None, space: Shares) -> Floats | None:
    """The last state for these splits. A vote by the last error rates settles the new ones."""
    splits = space.splits
    errors = carried_errors(previous, splits.classifiers)
    if previous is None or errors is None:
        return None
    weights = log_odds(np.where(np.isnan(errors), 0.5, errors), splits.examples)
    outvoted = splits.signs @ weights > 0
    masses = np.column_stack([outvoted, ~outvoted]).astype(np.float64)
    if isinstance(previous.state, SplitState) and previous.classifiers == splits.classifiers:
        rows = np.full(len(space.wrong), -1)
        rows[previous.state.sides] = np.arange(len(previous.state.sides))
        rows = rows[space.sides]
        masses[rows >= 0] = previous.state.masses[rows[rows >= 0]]
    return masses


def believable(minimum: Minimum, errors: Floats, carried: Floats | None, each: bool) -> bool:
    """Whether a warm search can stand in for a cold one.

    The problems are not convex. Their rival optimum is the mirror image, in which the right are
    wrong, and it is pressed against the limit of chance. A search that ends near that limit, or
    far from where it began, may have followed the last window there.
    """
    if carried is None or not minimum.converged or errors.mean() > NEAR_CHANCE:
        return False
    if each and errors.max() > NEAR_CHANCE:
        return False
    return not (np.abs(errors - carried) > LARGEST_MOVE).any()
