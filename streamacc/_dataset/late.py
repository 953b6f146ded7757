"""Matches a file's late labels with its examples. All are at hand, so none is sampled away."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamacc._dataset.dataset import Dataset
from streamacc._errors import InputError
from streamacc._labels.late.feeds import Feeds
from streamacc._labels.late.matching import (
    Matches,
    is_among,
    matched,
    once_positive,
    queued,
    suspicion,
)
from streamacc._labels.rows import Rows, tickets_of
from streamacc._summaries.cells import Floats, cells_of, has_output
from streamacc._wire.monitors import Levels

log = logging.getLogger(__name__)

_TOLERABLE_UNMATCHED = 0.1
_STRAY_SHARE = 0.05  # of the labels; more than so many dates are no slip
_STRAY_LEAP = 10  # times the longest silence before it


class LateLabel(NamedTuple):
    id: str
    label: int
    time: float | None  # when it came


def feeds_of(
    dataset: Dataset, domain: str, labels: Sequence[LateLabel], audited: Sequence[str]
) -> Feeds:
    """The labels are taken to have been gathered when the last of them, or of the examples, came.

    Examples with no time are all taken to be older than `within`. Those whose ids are `audited`
    have their labels already, and here only show how labels come.
    """
    settings, examples = dataset.config.domain(domain), _examples(dataset, domain)
    truth = settings.truth
    assert truth
    ids, classes, times = zip(*labels, strict=True)
    dated = bool(examples.times.any())
    timed = dated and None not in times
    moments = np.array(times) if timed else np.zeros(len(ids))
    came = Rows(("label",), tickets_of(ids), moments, cells_of(np.array(classes)[:, None]))
    came = came[np.argsort(came.times, kind="stable")]
    _check_ids(domain, examples, came)
    found, heard = matched(examples, examples.times, came, math.inf, math.inf)
    # A label that bears the time of its example says nothing of when it came.
    timed = timed and bool(np.mean((heard == examples.times)[found >= 0]) < 0.5)
    if not timed:
        heard = np.where(found >= 0, examples.times, np.nan)
    if dated and not timed and truth.within:
        log.warning(
            "%r: labels may yet come for the examples of the last `truth.within`, so those rest on "
            "the earlier ones; to use theirs too, say when each label came in a column `timestamp`",
            domain,
        )
    if not dated and any(times) and truth.within:
        log.warning(
            "%r: every label is taken to have come, since the examples have no times; if some "
            "were younger than `truth.within`, give them a column `timestamp`",
            domain,
        )
    if truth.only_positives and truth.share is None and not timed:
        log.warning(
            "%r: every positive is taken to be reported; write the share that is as `truth.share`",
            domain,
        )
    now = _gathered(examples.times, heard, truth.longest) if dated else 2 * truth.longest
    heard = np.minimum(heard, now)
    unaudited = ~is_among(examples.tickets, tickets_of(audited))
    kinds = queued(settings, examples) == 1, suspicion(examples), unaudited
    unsampled = np.ones(len(examples)), found, heard, 0, np.empty(0), np.empty(0, bool)
    matches = Matches(examples, *unsampled, *kinds, once_positive(examples, came), timed=timed)
    levels = Levels(truth.favours_flagged, {})
    return Feeds(matches, settings, truth, now, levels, watched=False)


def _gathered(made: Floats, heard: Floats, within: float) -> float:
    """The last time in either file, but for a few that leap far ahead, as 2062 for 2026 does.

    Those would make every example seem old, and so its silence final.
    """
    heard = heard[~np.isnan(heard)]
    times = np.sort(np.concatenate([made, heard]))
    silences = np.diff(times)
    usual = np.maximum.accumulate(np.concatenate([[0], silences]))[:-1]
    leaps = np.flatnonzero(silences > np.maximum(within, _STRAY_LEAP * usual))
    strays = leaps[len(silences) - leaps <= max(1, _STRAY_SHARE * len(heard))]
    return float(times[strays[0] if len(strays) else -1])


def _examples(dataset: Dataset, domain: str) -> Rows:
    """Those that have an output, oldest first."""
    parts, names = [], dataset.tables[domain].classifiers
    for each in dataset.examples([domain]):
        times = np.zeros(len(each.cells)) if each.times is None else each.times
        rows = Rows(names, tickets_of(each.keys), times, dataset.cells(each), dataset.tags(each))
        parts.append(rows[np.flatnonzero(has_output(rows.cells).any(axis=1))])
    rows = Rows.joined(parts)
    return rows[np.argsort(rows.times, kind="stable")]


def _check_ids(domain: str, examples: Rows, labels: Rows) -> None:
    if not np.diff(np.sort(examples.tickets)).all():
        problem = "some examples have no id, or share one"
        raise InputError(f"{domain}: {problem}; late labels need an id for each example")
    missed = 1 - is_among(labels.tickets, examples.tickets).mean()
    if missed == 1:
        raise InputError(f"{domain}: no label has the id of an example; write the ids alike")
    if missed > _TOLERABLE_UNMATCHED:
        log.warning(
            "%r: %s of the labels match no example; that does no harm if they are of another "
            "time, but see that the ids are written alike",
            domain,
            f"{missed:.0%}",
        )
