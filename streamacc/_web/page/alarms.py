"""What is wrong with a domain: what changed, from what, since when, and what to do."""

import re
import shlex
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from streamacc._estimating.board import DomainView
from streamacc._estimating.headline import Evidence, basis_of, error_of
from streamacc._results import Drift, Estimate, Notice
from streamacc._views.segments import segment_basis, segment_error
from streamacc._views.standing import RANKS, STANDINGS, degraded_segments
from streamacc._views.wording import BASES, error_name, error_text, listed, segment_value


class Change(NamedTuple):
    """A classifier against its baseline, in the whole domain or in one segment."""

    classifier: str
    now: str | None
    before: str
    measure: str  # what `now` and `before` are
    basis: str
    rose: bool  # whether the error is among what got worse
    others: str  # what else did
    since: datetime | None
    segment: tuple[str, str] | None = None  # its field and value
    overruled: bool = False  # whether better evidence gives another figure than `now`


class Alarm(NamedTuple):
    key: str  # of STANDINGS
    steps: list[list[str]]  # each is text and code in turn
    changes: list[Change]
    notices: list[Notice]

    @property
    def since(self) -> datetime | None:
        times = [change.since for change in self.changes] + [n.since for n in self.notices]
        return min(filter(None, times), default=None)


def alarms(view: DomainView) -> list[Alarm]:
    """The gravest first."""
    leading = view.leading
    changes = {"degraded": list(_wholes(view)), "segment_degraded": list(_segments(leading))}
    said = dict.fromkeys(notice for estimate in view.estimates for notice in estimate.warnings)
    found = []
    for key in RANKS:
        notices = [notice for notice in said if notice.code == key]
        if (changed := changes.get(key, [])) or notices:
            classifier = changed[0].classifier if changed else ""
            steps = [
                _pieces(step, leading.domain, classifier)
                for step in STANDINGS[key].steps
                if leading.kind != "values" or "mistakes" not in step  # real values have none
            ]
            found.append(Alarm(key, steps, changed, notices))
    return found


def _wholes(view: DomainView) -> Iterator[Change]:
    estimate = view.leading
    for name, figures in estimate.classifiers.items():
        if figures.drift and figures.drift.degraded:
            basis, headline = basis_of(estimate), view.headlines.get(name)
            change = _change(name, error_of(figures), figures.drift, basis, estimate)
            yield change._replace(overruled=headline is not None and headline.basis != basis)


def _segments(estimate: Estimate) -> Iterator[Change]:
    for segment, name in degraded_segments(estimate):
        figures = segment.classifiers[name]
        if figures.drift:
            error, basis = segment_error(figures), segment_basis(estimate)
            change = _change(name, error, figures.drift, basis, estimate)
            yield change._replace(segment=(segment.field, segment_value(segment)))


def _change(
    name: str, error: float | None, drift: Drift, basis: Evidence, estimate: Estimate
) -> Change:
    others = [m.replace("_", " ") for m in drift.measures if m not in ("error", "unshared_rmse")]
    return Change(
        name,
        None if error is None else error_text(error, estimate),
        error_text(drift.baseline, estimate),
        error_name(estimate, basis),
        BASES[basis],
        (error or 0) > drift.baseline and (len(others) < len(drift.measures) or not others),
        listed(others) if others else "",
        drift.since,
    )


def _pieces(step: str, domain: str, classifier: str) -> list[str]:
    """Commands get their names, quoted so that they are safe to paste into a shell."""
    filled = {
        " DOMAIN": " " + "-- " * domain.startswith("-") + shlex.quote(domain),
        "=DOMAIN": "=" + shlex.quote(domain),
        "=NAME": "=" + shlex.quote(classifier),
    }
    return [re.sub("|".join(filled), lambda gap: filled[gap[0]], p) for p in step.split("`")]
