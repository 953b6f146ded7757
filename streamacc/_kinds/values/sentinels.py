"""True values that are codes for none, such as -9999.

An error can be huge and real, as with rainfall, so its size alone never makes a code. The value
must also look like one, or come more often than all the values near it. A floor or a ceiling that
the other values run up to, as sales do to 0, is no code either.
"""

import re
from collections.abc import Mapping

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._methods.evidence import STRAY_LABELS, UNUSABLE_LABELS
from streamacc._results import Notice
from streamacc._summaries.agreement import median_where
from streamacc._summaries.cells import Bools, Cells
from streamacc._summaries.wide import values_of

_CODE = re.compile(r"-?(9{2,}(\.9+)?|3276[78]|65535|214748364[78])|-1")
_WILD = 5.0  # times the RMS error of the other examples
_FAR = 10.0  # times the span of the outputs
_FEWEST_OTHERS = 10  # distinct values, which show that the truth is no count of a few
_FEWEST_REPEATS = 3
_MOST_CODES = 5


def vetted(
    settings: DomainSettings, truth: Cells, cells: Cells, texts: Mapping[int, str]
) -> tuple[Bools, Notice | None]:
    """What is surely a code is left out. What may be real spoils the labels, as nobody can tell."""
    true, outputs, usable = values_of(truth), values_of(cells), np.ones(len(truth), bool)
    errors = np.abs(outputs - true[:, None])
    met = ~np.isnan(errors).all(axis=1)
    values, which, counts = np.unique(true[met], return_inverse=True, return_counts=True)
    if len(values) <= _FEWEST_OTHERS:
        return usable, None
    miss = median_where(errors[met], ~np.isnan(errors[met]), axis=1)
    low, high = np.nanmin(outputs), np.nanmax(outputs)
    far = (values < min(0, low - _FAR * (high - low))) & (values % 1 == 0)
    coded = far | [bool(_CODE.fullmatch(f"{value:.15g}")) for value in values.tolist()]
    mean_miss, ordered = np.bincount(which, miss) / counts, np.sort(true[met])
    start, end = np.searchsorted(ordered, [values - mean_miss / 10, values + mean_miss / 10])
    heaped = (2 * counts > end - start) & (not settings.abstain)  # which lists the codes, if set
    heaped[[0, -1]] &= np.diff(values)[[0, -1]] > mean_miss[[0, -1]] / 2
    repeated = (counts >= _FEWEST_REPEATS) & (coded | heaped)
    suspect = repeated | coded & ((values < low) | (values > high))
    # One code would hide another, so each is held against the examples of none that is worse.
    worst = np.flatnonzero(suspect)[np.argsort(-mean_miss[suspect])[:_MOST_CODES]]
    while len(worst):
        others = miss[~np.isin(which, worst)]
        if np.median(miss[which == worst[-1]]) > _WILD * np.sqrt(np.mean(others**2)):
            break
        worst = worst[:-1]
    if not len(worst):
        return usable, None
    named = " or ".join(f"{value:.15g}" for value in values[worst])
    share = f"{counts[worst].sum():,} of {met.sum():,} examples"
    found = f"The true value is {named}, far from every prediction, on {share}. "
    if coded[worst].all():
        message = (
            found
            + "Those are left out, since it is a code for none; list such codes under `abstain`."
        )
        return ~np.isin(true, values[worst]), Notice(STRAY_LABELS, message)
    way_out = (
        "If that means no value, list it under `abstain`, or skip those examples. If it is real, "
        "list what does mean none, as in `abstain: [NaN]`."
    )
    return ~usable, Notice(UNUSABLE_LABELS, found + way_out)
