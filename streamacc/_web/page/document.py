"""The page as a whole: a summary, a table of domains, and a card for each."""

import hashlib
import math
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.resources import files
from urllib.parse import urlencode

from streamacc._engine.board import DomainView
from streamacc._web.page.card import badge, card
from streamacc._web.page.markup import Content, Markup, counted, named, percent, tag
from streamacc._web.page.standing import domain_order, standing, worst_classifiers

_DOMAINS_A_PAGE = 25
_STYLE = Markup((files(__package__) / "style.css").read_text("utf-8"))
_SCRIPT = Markup((files(__package__) / "refresh.js").read_text("utf-8"))
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; "
    f"script-src 'sha256-{b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()}'"
)
_CAVEAT = (
    "An estimated error rests on agreement alone, so it misses mistakes that classifiers make "
    "together, and its ± is sampling noise only. An audited error comes from true labels."
)


def render_report(views: Mapping[str, DomainView]) -> str:
    """Every domain, in a file that needs no server."""
    ranked = _ranked(views)
    return _document("report", None, [_summary(ranked), _domains(ranked)], None)


def render_status(
    views: Mapping[str, DomainView], trouble: str | None, query: Mapping[str, str]
) -> str:
    """One page of the domains whose names hold the query's `domain`. It refreshes itself."""
    ranked = _ranked(views)
    wanted = query.get("domain", "")
    matching = [view for view in ranked if wanted.casefold() in view.estimates[0].domain.casefold()]
    matching.sort(key=lambda view: view.estimates[0].domain != wanted)
    pages = max(1, math.ceil(len(matching) / _DOMAINS_A_PAGE))
    page = _page_number(query.get("page", ""), pages)
    shown = matching[(page - 1) * _DOMAINS_A_PAGE : page * _DOMAINS_A_PAGE]
    main = [
        trouble and tag("p", f"Not ready: {trouble}", class_="notice bad"),
        _summary(ranked),
        _pager(wanted, page, pages),
        _domains(shown) if shown else _nothing(wanted),
    ]
    search = tag(
        "input",
        type="search",
        name="domain",
        value=wanted,
        placeholder="Find domain",
        aria_label="Find a domain",
    )
    return _document("status", tag("form", search, role="search"), main, _live_footer())


def _ranked(views: Mapping[str, DomainView]) -> list[DomainView]:
    return sorted(views.values(), key=lambda view: domain_order(view.estimates[0]))


def _page_number(asked: str, pages: int) -> int:
    try:
        return min(max(1, int(asked)), pages)
    except ValueError:
        return 1


def _document(kind: str, tools: Content, main: Content, footer: Content) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("link", rel="icon", href="data:,"),
        tag("title", f"streamacc {kind}"),
        tag("style", _STYLE),
    )
    header = tag("header", tag("h1", "streamacc ", tag("span", kind)), tools)
    body = tag("body", header, tag("main", main), footer)
    return "<!doctype html>\n" + tag("html", head, body, lang="en")


def _live_footer() -> Content:
    lost = "streamacc is not answering, so these figures are old."
    return [
        tag("p", lost, id="lost", class_="notice bad", role="alert", hidden=""),
        tag(
            "footer",
            "Each instance shows the domains that it owns. Also as ",
            tag("a", "JSON", href="api/v1/estimates"),
            " and as ",
            tag("a", "metrics", href="metrics"),
            ".",
        ),
        tag("script", _SCRIPT),
    ]


def _summary(views: Sequence[DomainView]) -> Content:
    if not views:
        return None
    standings = Counter(standing(view.estimates[0]) for view in views)
    latest = max(view.estimates[0].time for view in views)
    return [
        tag(
            "p",
            tag("strong", counted(len(views), "domain")),
            (badge(kind, f" · {number:,}") for kind, number in sorted(standings.items())),
            tag("time", f"{latest:%Y-%m-%d %H:%M:%S %Z}"),
            class_="summary",
        ),
        tag("p", _CAVEAT, class_="aside"),
    ]


def _pager(wanted: str, page: int, pages: int) -> Content:
    def link(words: str, to: int) -> Content:
        href = "?" + urlencode({"domain": wanted, "page": to})
        return tag("a", words, href=href) if 1 <= to <= pages else tag("span")

    if pages == 1:
        return None
    position = tag("span", f"Page {page:,} of {pages:,}, worst first")
    return tag("nav", link("← Previous", page - 1), position, link("Next →", page + 1))


def _nothing(wanted: str) -> Content:
    if wanted:
        words: Content = ["No domain here has “", named(wanted), "” in its name."]
    else:
        words = "No domains yet. Each appears once its first examples have been counted."
    return tag("p", words, class_="panel empty")


def _domains(views: Sequence[DomainView]) -> Content:
    cards = [card(view, f"domain-{number}") for number, view in enumerate(views)]
    if len(views) < 2:
        return cards
    heading = tag(
        "tr",
        tag("th", "Domain"),
        tag("th", "Status"),
        tag("th", "Worst classifier", class_="wide"),
        tag("th", "Worst error", class_="number"),
        tag("th", "Examples", class_="number wide"),
    )
    rows = (_row(view, f"domain-{number}") for number, view in enumerate(views))
    table = tag("table", tag("thead", heading), tag("tbody", rows))
    return [tag("div", table, class_="panel", id="overview"), cards]


def _row(view: DomainView, anchor: str) -> Content:
    estimate = view.estimates[0]
    worst: Content = "–"
    error: Content = "–"
    for name in worst_classifiers(estimate)[:1]:
        figures = estimate.classifiers[name]
        if figures.audited:
            worst, error = named(name), [tag("small", "audited "), percent(figures.audited.error)]
        elif figures.error is not None:
            worst, error = named(name), percent(figures.error)
    return tag(
        "tr",
        tag("th", tag("a", named(estimate.domain), href=f"#{anchor}"), scope="row"),
        tag("td", badge(standing(estimate))),
        tag("td", worst, class_="wide"),
        tag("td", error, class_="number"),
        tag("td", f"{estimate.window.examples:,}", class_="number wide"),
    )
