"""Tells a queue's reviews from reports, and notices where the config does not fit the queue."""

from dataclasses import replace

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._config.monitors import TruthSettings
from streamacc._labels.late.matching import Matches
from streamacc._methods.evidence import UNREVIEWED
from streamacc._results import Notice
from streamacc._wire.monitors import UNANSWERED

_NEARLY_ALL = 0.99  # of the reviews
_FEWEST_DELAYS, _QUICKER = 20, 10  # a queue's labels come so many times sooner than reports


def of_absent_flagger(
    matches: Matches, settings: DomainSettings, truth: TruthSettings
) -> Notice | None:
    """Without it, reviews would pass for the labels of the other examples."""
    names = matches.examples.classifiers
    if not truth.flagged or not names or settings.flaggers_among(names):
        return None
    message = (
        f'`truth.flagged.by` names "{truth.flagged.by}", which gave no output, so no late label '
        f"is used. The classifiers are {', '.join(names[:10])}."
    )
    return Notice("unmatched_labels", message)


def of_unstated_share(matches: Matches, truth: TruthSettings) -> Notice | None:
    """Where flagged examples are plainly looked into, the others are seldom all reported."""
    if not truth.only_positives or truth.share is not None or truth.flagged:
        return None
    delays = (matches.heard - matches.examples.times)[matches.truth == 1]
    suspected = matches.suspicion[matches.truth == 1] > 0
    if min(suspected.sum(), (~suspected).sum()) < _FEWEST_DELAYS:
        return None
    if _QUICKER * np.median(np.abs(delays[suspected])) >= np.median(delays[~suspected]):
        return None
    message = (
        "Flagged examples get their labels far sooner than others, as from a review queue. Recall "
        "is too high unless every missed positive is reported. Describe the queue under "
        "`truth.flagged`, and write the share that is as `truth.share`, which may be 1."
    )
    return Notice(UNREVIEWED, message)


def without_reports(reviewed: Matches, within: float) -> Matches:
    """A flagged example that nobody reviewed may be reported, which would make precision too high.

    A negative label can only be a review, so those show whether reviews are slower than is said.
    """
    delays = reviewed.heard - reviewed.examples.times
    negative = delays[reviewed.truth == 0]
    slowest = np.quantile(negative, _NEARLY_ALL, method="higher") if len(negative) else 0
    late = delays > max(within, slowest)
    truth, heard = (
        np.where(late, UNANSWERED, reviewed.truth),
        np.where(late, np.nan, reviewed.heard),
    )
    return replace(reviewed, truth=truth, heard=heard)
