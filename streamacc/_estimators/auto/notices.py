"""The warnings that only `auto` can give."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamacc._counts.cells import Floats, Ints
from streamacc._estimators.auto.groups import sources_of
from streamacc._estimators.auto.residuals import Residuals
from streamacc._estimators.likeness import components
from streamacc._results import Notice

_DEPENDENT = 0.5  # correlations of errors
_MISFIT = 0.1
_SURE = 5.0  # standard errors: there are up to 20,000 pairs, and a window every few seconds
_CONFIRMED = 2.0  # the same, for a group that has already passed its own test
_SOFTENED = 1.5  # a temperature
_MOVED = 0.005  # in the mean error; where errors are rare, one odd example can raise a temperature

_ONE_SOURCE = "These tend to be wrong on the same examples, so they are counted as one source."
_LEFT_OVER = (
    "These seem to be wrong on the same examples, so they may be worse than estimated. "
    "If they are related, list them under the domain's groups."
)
_POOR_FIT = (
    "The classifiers do not err independently. The estimates allow for that, but may be off by "
    "several points, and only an audit can tell."
)


def dependence_notices(
    names: Sequence[str],
    residuals: Residuals,
    declared: list[Ints],
    suspects: list[Ints],
    pooled: bool,
) -> Iterator[Notice]:
    """Name the groups that were found, and any others whose errors are as alike."""
    # A pooled group speaks with one voice, so it has no residuals to confirm it.
    found = ~residuals.apart & (pooled | (np.abs(residuals.sureness) >= _CONFIRMED))
    left_over = (residuals.correlation >= _DEPENDENT) & (residuals.sureness >= _SURE)
    suspected, known = sources_of(suspects, len(names)), sources_of(declared, len(names))
    left_over |= suspected[:, None] == suspected
    for members in components((found | left_over) & (known[:, None] != known)):
        message = _LEFT_OVER if residuals.apart[members][:, members].any() else _ONE_SOURCE
        yield Notice("dependent_classifiers", message, tuple(names[i] for i in members))


def fit_notices(residuals: Residuals, temperature: float, moved: Floats) -> Iterator[Notice]:
    """`moved` is what the temperature added to each error rate."""
    misfit = (np.abs(residuals.correlation) >= _MISFIT) & (np.abs(residuals.sureness) >= _SURE)
    softened = temperature >= _SOFTENED and np.abs(moved).mean() >= _MOVED
    if softened or (misfit & residuals.apart).any():
        yield Notice("poor_fit", _POOR_FIT)
