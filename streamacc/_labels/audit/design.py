"""Which examples to label: chances that favour doubtful examples, and a draw that honours them."""

import math

import numpy as np

from streamacc._labels.inference import ratio
from streamacc._labels.population import groups_of
from streamacc._methods.posterior import chance_wrong, vote_shares
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.gaps import median_where
from streamacc._summaries.moments import Moments
from streamacc._units import HOUR
from streamacc._wire.monitors import Pace

# Spread evenly whatever the model believes, since its confident mistakes are what we look for.
_EVEN_SHARE = 0.65
_VOTES_SHARE = 0.05
# With a champion, this share is set aside for the examples on which a challenger contradicts it.
DISAGREEMENT_SHARE = 0.6


def interest(
    labels: Ints, posterior: Floats, counts: Floats, champion: int | None = None
) -> Floats:
    """How much each row's label is worth, as a multiple of the average example's."""
    worth = _worth_to_errors(labels, posterior, counts)
    if champion is None:
        return worth
    _, positive, other = groups_of(labels, champion)
    contested = np.sqrt((positive | other).sum(axis=1))
    if not counts @ contested > 0:
        return worth
    focus: Floats = contested * counts.sum() / (counts @ contested)
    return worth + DISAGREEMENT_SHARE * (focus - worth)


def _worth_to_errors(labels: Ints, posterior: Floats, counts: Floats) -> Floats:
    """The variance of the error rates is least when chances follow the spread of what a label could
    say. Votes temper the posterior, which is too sure of itself when classifiers are dependent.
    """
    answered = labels >= 0
    influence = answered / np.maximum(counts @ answered, 1)
    tempered = posterior + _VOTES_SHARE * (vote_shares(labels, posterior.shape[1]) - posterior)
    wrong = np.clip(chance_wrong(labels, tempered), 0, 1)
    return worth_of(np.sqrt((wrong * (1 - wrong) * influence).sum(axis=1)), counts)


def discord(values: Floats, usual: Moments) -> Floats:
    """The doubt about real values: how far apart each row's lie, against their usual gaps."""
    met = (usual.count > 0) & ~np.eye(len(usual.count), dtype=bool)
    scale = median_where(usual.mean_square, met, axis=1)
    middle = median_where(values, ~np.isnan(values), axis=1)
    squares = np.nan_to_num(values - middle[:, None]) ** 2
    discord: Floats = np.linalg.norm(ratio(squares, scale), axis=1)
    return discord


def worth_of(doubt: Floats, counts: Floats) -> Floats:
    if not counts @ doubt > 0:
        return np.ones(len(doubt))
    worth: Floats = _EVEN_SHARE + (1 - _EVEN_SHARE) * doubt * counts.sum() / (counts @ doubt)
    return worth


def chances(worth: Floats, counts: Floats, budget: float) -> Floats:
    """Chances in proportion to `worth`, but at most 1, under which `budget` examples are drawn."""
    if budget >= counts.sum():
        return np.ones(len(worth))
    order = np.argsort(-worth)
    certain = np.cumsum(counts[order]) - counts[order]
    rest = np.cumsum((counts * worth)[order][::-1])[::-1]
    # Each guess at how many rows are certain gives a scale; wrong guesses give smaller ones.
    scale = float(((budget - certain) / rest).max())
    return np.minimum(1, scale * worth)


def draw(chance: Floats, kinds: Ints, rng: np.random.Generator) -> Ints:
    """Systematic sampling: each row is drawn with its chance, and each kind gets its due share."""
    order = np.lexsort((rng.random(len(chance)), kinds))
    passed = np.floor(np.cumsum(chance[order]) + rng.random())
    return np.sort(order[np.diff(passed, prepend=0) > 0])


def kinds(labels: Ints, chance: Floats) -> Ints:
    """Ranks that put similar rows side by side: by their mean output, and then by their chance."""
    answered = labels >= 0
    leaning = (labels * answered).sum(axis=1) / np.maximum(answered.sum(axis=1), 1)
    return np.argsort(np.lexsort((chance, leaning)))


def allow(pace: Pace, end: float, pane_seconds: float, budget: float, most: int) -> float:
    """Move on to `end`, and give the mean number of requests that its pane may make.

    Unused budget keeps for an hour, so that traffic which comes in bursts gets its share.
    """
    earned = pace.credit + budget * (end - pace.drawn_until) / HOUR
    earned = min(earned, budget * max(pane_seconds, HOUR) / HOUR)
    allowance = min(earned, most)
    pace.drawn_until, pace.credit = end, earned - allowance
    return allowance


def rounded(pace: Pace, allowance: float, luck: float) -> int:
    """Round up or down without bias, keeping the running total within 1 of the allowances'.

    This is Chromy's sequential rounding. Plain carrying would ask at the same minute of every
    hour, and might never meet an hourly job. `luck` is uniform between 0 and 1.
    """
    before, was_ahead = pace.fraction, pace.ahead
    whole = math.floor(before + allowance)
    pace.fraction = before + allowance - whole
    if pace.fraction >= before:
        pace.ahead = was_ahead or luck * (1 - before) < pace.fraction - before
    else:
        pace.ahead = was_ahead and luck * before < pace.fraction
    return whole + pace.ahead - was_ahead
