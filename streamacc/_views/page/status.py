"""The daemon's page. The list asks "where is the trouble?", and a domain "what do I do?"."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from math import inf
from typing import NamedTuple

from streamacc._estimating.board import DomainView, Silence
from streamacc._estimating.figures import Figure, judged_by
from streamacc._estimating.history import Point
from streamacc._metrics import METRICS
from streamacc._views.conditions import (
    CONDITIONS,
    RANKS,
    Alarm,
    alarms,
    condition_of,
    degraded_segments,
    is_alarm,
    is_degraded,
    notes,
)
from streamacc._views.page.charts import AgreementMap, HistoryChart, ThresholdChart
from streamacc._views.page.rendering import anchor, render

_ROWS = 500


class Row(NamedTuple):
    name: str
    condition: str
    view: DomainView
    worst: Figure | None  # the domain's own headline, or that of the classifier to look at first

    @classmethod
    def of(cls, view: DomainView) -> "Row":
        worst = next(filter(None, map(view.headlines.get, worst_first(view))), None)
        return cls(view.leading.domain, condition_of(view), view, view.domain_headline or worst)

    @property
    def is_bad(self) -> bool:
        return CONDITIONS[self.condition].tone == "bad"

    @property
    def alarm(self) -> Alarm | None:
        """The gravest, if it is one that the figures alone would not tell of."""
        found = alarms(self.view) if self.is_bad or self.condition == "silent" else []
        return found[0] if found else None


class Listing:
    """Only the order by name has pages. Ranks change between one page and the next, so paging
    by them would skip some domains."""

    def __init__(self, every: Sequence[Row], query: Mapping[str, str]) -> None:
        self.search = query.get("q", query.get("domain", "")).strip()
        self.status = query.get("status") if query.get("status") in RANKS else None
        self.by_name = query.get("sort") == "name"
        wanted = _folded(self.search)
        found = [row for row in every if not wanted or wanted in _folded(row.name)]
        self.alarming = sorted((row for row in found if row.is_bad), key=_worst_first)
        counts = Counter(row.condition for row in found)
        self.found = len(found)
        self.counts = {key: counts[key] for key in RANKS if key in counts or key == self.status}
        rows = [row for row in found if self.status in (None, row.condition)]
        self.matching = len(rows)
        rows.sort(key=(lambda row: _by_name(row.name)) if self.by_name else _worst_first)
        first = _by_name(query.get("from", "") if self.by_name else "")
        self.skipped = sum(_by_name(row.name) < first for row in rows) if first[1] else 0
        self.rows = rows[self.skipped : self.skipped + _ROWS]
        # An open page names the rows that it has, so that one which leaves the filter can say why.
        kept = set(query.get("kept", "").split()) if self.status else set()
        left = (row for row in found if kept and row.condition != self.status)
        self.left = [row for row in left if anchor(row.name) in kept]
        self.by_error = not any(judged_by(row.view.leading) for row in self.rows)
        self.previous = rows[max(0, self.skipped - _ROWS)].name if self.skipped else None
        self.next = rows[self.skipped + _ROWS].name if self.skipped + _ROWS < len(rows) else None

    def has_recovered(self, row: Row) -> bool:
        was_bad = self.status is not None and CONDITIONS[self.status].tone == "bad"
        return was_bad and not row.is_bad and row.condition != "silent" and row.worst is not None


def worst_first(view: DomainView) -> list[str]:
    """The classifiers: the degraded ones, and then by their headlines."""
    leading, found = view.leading, view.headlines
    in_segments = {name for _, name in degraded_segments(leading)}

    def place(name: str) -> tuple[bool, bool, float, str]:
        merit = -found[name].badness if name in found else inf
        return not is_degraded(leading.classifiers[name]), name not in in_segments, merit, name

    return sorted(leading.classifiers, key=place)


def _worst_first(row: Row) -> tuple[int, float, float, str]:
    """Unlike metrics are not compared, and nor are real values, which have units of their own."""
    if row.worst is None or not (row.worst.metric.is_share and row.worst.metric.better):
        return RANKS[row.condition], inf, 0, row.name
    return RANKS[row.condition], METRICS.index(row.worst.metric), -row.worst.badness, row.name


def _by_name(name: str) -> tuple[str, str]:
    return _folded(name), name


def _folded(text: str) -> str:
    """Without case or accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


_STALE = timedelta(minutes=5)  # as in the alert rules
_SPANS = {f"{hours}h": timedelta(hours=hours) for hours in (1, 6, 24)}


def render_status(
    views: Mapping[str, DomainView],
    silent: Mapping[str, Silence],
    trouble: str | None,
    query: Mapping[str, str],
    now: datetime,
) -> str:
    """The domain that the query names, or the only one; otherwise the list."""
    name = query.get("domain", "") if query or len(views) != 1 else next(iter(views))
    shown = [views[name]] if name in views else [] if name in silent else views.values()
    age = now - min((view.leading.time for view in shown), default=now)
    frame = {"trouble": trouble, "age": age > _STALE and age, "now": now, "domains": len(views)}
    if name in views or name in silent:
        silence = None if name in views else silent[name]
        domain = _domain(silence.last if silence else views[name], query.get("span"))
        return render("domain.html", silence=silence, **domain, **frame)
    unresolved = (Row.of(each.last) for domain, each in silent.items() if domain not in views)
    rows = [row._replace(condition="silent") for row in unresolved if row.is_bad]
    listing = Listing([*map(Row.of, views.values()), *rows], query)
    return render("list.html", listing=listing, missing=name, **frame)


def _domain(view: DomainView, span: str | None) -> dict[str, object]:
    names, found, history = worst_first(view), alarms(view), list(view.history)
    since = min(filter(None, (alarm.since for alarm in found)), default=None)
    spans = _spans(history)
    chosen = span if span in spans else _fitting(spans, since, view)
    points = [point for point in history if history[-1].time - point.time <= _SPANS[chosen]]
    return {
        "view": view,
        "names": names,
        "worst": next(filter(None, map(view.headlines.get, names)), None),
        "condition": condition_of(view),
        "alarms": found,
        "notes": [note for note in notes(view) if not is_alarm(note)],
        "since": since,
        "chart": HistoryChart.of(view, names, points),
        "whole_chart": HistoryChart.of_whole(view, points),
        "curves": ThresholdChart.each(view, sorted(names)),
        "spans": spans,
        "span": chosen,
        "asked_span": span if span in _SPANS else None,
        "agreement": AgreementMap.of(view, names, grouped=False),
    }


def _spans(history: Sequence[Point]) -> list[str]:
    """Those that show different stretches of the history. The last shows it all."""
    length = history[-1].time - history[0].time if history else timedelta()
    shorter = sum(span < length for span in _SPANS.values())
    return list(_SPANS)[: shorter + 1]


def _fitting(spans: Sequence[str], since: datetime | None, view: DomainView) -> str:
    """The shortest that shows the calm before an alarm. A change takes a window to show in full."""
    leading = view.leading
    if since is None:
        return spans[-1]
    needed = 2 * (leading.time - since) + (leading.time - (leading.window.start or leading.time))
    return next((span for span in spans if _SPANS[span] >= needed), spans[-1])
