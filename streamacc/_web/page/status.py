"""The daemon's page. The list asks "where is the trouble?", and a domain "what do I do?"."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from streamacc._estimating.board import DomainView
from streamacc._estimating.history import Point
from streamacc._views.notes import notes
from streamacc._views.standing import RANKS, standing_of
from streamacc._web.page.agreement_map import AgreementMap
from streamacc._web.page.alarms import alarms
from streamacc._web.page.history_chart import HistoryChart
from streamacc._web.page.listing import Listing, worst_first
from streamacc._web.page.rendering import render

_STALE = timedelta(minutes=5)  # as in the alert rules
_SPANS = {f"{hours}h": timedelta(hours=hours) for hours in (1, 6, 24)}


def render_status(
    views: Mapping[str, DomainView], trouble: str | None, query: Mapping[str, str], now: datetime
) -> str:
    """The domain that the query names, or the only one; otherwise the list."""
    name = query.get("domain", "") if query or len(views) != 1 else next(iter(views))
    shown = [views[name]] if name in views else views.values()
    age = now - min((view.leading.time for view in shown), default=now)
    frame = {"trouble": trouble, "age": age > _STALE and age, "now": now, "domains": len(views)}
    if name not in views:
        return render("list.html", listing=Listing(views, query), missing=name, **frame)
    return render("domain.html", **_domain(views[name], query.get("span")), **frame)


def _domain(view: DomainView, span: str | None) -> dict[str, object]:
    names, found, history = worst_first(view), alarms(view), list(view.history)
    since = min(filter(None, (alarm.since for alarm in found)), default=None)
    spans = _spans(history)
    chosen = span if span in spans else _fitting(spans, since, view)
    points = [point for point in history if history[-1].time - point.time <= _SPANS[chosen]]
    return {
        "view": view,
        "names": names,
        "standing": standing_of(view),
        "alarms": found,
        "notes": [n for n in notes(view.estimates) if n.refusal or n.notice.code not in RANKS],
        "since": since,
        "chart": HistoryChart.of(points, names, view.leading.kind == "values"),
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
