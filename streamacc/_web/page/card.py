"""One domain: what is wrong with it, its classifiers' figures, and its charts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from streamacc._engine.board import DomainView
from streamacc._results import Audited, ByClass, Estimate, Notice
from streamacc._web.page.charts import colours, heat_map, history_chart, truth_chart
from streamacc._web.page.markup import Content, clock_format, counted, named, percent, tag
from streamacc._web.page.standing import (
    Standing,
    is_alarm,
    is_degraded,
    standing,
    worst_classifiers,
)


class _Column(NamedTuple):
    heading: str
    cell: Callable[[str], Content]  # from a classifier's name; None if it has no such figure


def badge(kind: Standing, suffix: str = "") -> Content:
    return tag("span", kind.words + suffix, class_=f"badge {kind.tone}")


def card(view: DomainView, anchor: str) -> Content:
    estimate = view.estimates[0]
    names = worst_classifiers(estimate)
    history = history_chart(view.history, names)
    errors = history or truth_chart(estimate, view.truth or {}, names)
    return tag(
        "section",
        tag("h2", named(estimate.domain), badge(standing(estimate))),
        tag("p", " · ".join(_facts(estimate)), class_="aside"),
        _notices(view),
        _table(view, names, colours(names) if history else {}) if names else None,
        tag("div", errors, heat_map(estimate, names), class_="charts"),
        class_="panel",
        id=anchor,
    )


def _facts(estimate: Estimate) -> Iterator[str]:
    window = estimate.window
    span = ""
    if window.start and window.end:
        clock = clock_format(window.start, window.end)
        span = f" from {window.start:{clock}} to {window.end:{clock} %Z}"
    yield counted(window.examples, "example") + span
    yield f"method {estimate.method}"
    if estimate.prevalence and estimate.positive in estimate.prevalence:
        yield f"about {percent(estimate.prevalence[estimate.positive])} positive"
    if audit := estimate.audit:
        yield f"audited with {counted(audit.labels, 'label')}, {audit.pending:,} awaited"


def _notices(view: DomainView) -> Iterator[Content]:
    leading = view.estimates[0]
    for name, figures in leading.classifiers.items():
        if figures.drift and figures.drift.degraded:
            *first, last = figures.drift.measures or ("error",)
            measures = (f"{', '.join(first)} and {last}" if first else last).replace("_", " ")
            words = f" has degraded in {measures}. Its baseline error is "
            usual = percent(figures.drift.baseline)
            yield _notice("bad", tag("strong", named(name)), f"{words}{usual}.")
    told: set[str | Notice] = set()  # methods often give the same reason, or the same warning
    for estimate in view.estimates:
        method = None if estimate is leading else tag("small", f"By {estimate.method} · ")
        if estimate.reason and estimate.reason not in told:
            told.add(estimate.reason)
            yield _notice(standing(estimate).tone, method, f"No estimate: {estimate.reason}")
        for warning in estimate.warnings:
            if warning not in told:
                told.add(warning)
                yield _notice(
                    "bad" if is_alarm(warning.code) else "doubt", method, _worded(warning)
                )


def _worded(warning: Notice) -> Content:
    names = [[", " if place else "", named(name)] for place, name in enumerate(warning.classifiers)]
    subject = tag("strong", names, ": ") if names else None
    return [subject, warning.message, " ", tag("code", warning.code)]


def _notice(tone: str, *words: Content) -> Content:
    return tag("p", words, class_=f"notice {tone}")


def _table(view: DomainView, names: Sequence[str], keys: Mapping[str, str]) -> Content:
    """A row for each classifier. A column in which nothing is known is left out."""
    columns = [(column.heading, list(map(column.cell, names))) for column in _columns(view)]
    columns = [(heading, cells) for heading, cells in columns if any(cells)]
    rows = []
    for row, name in enumerate(names):
        key = tag("i", class_=f"key {keys[name]}") if name in keys else None
        rows.append(
            tag(
                "tr",
                tag("th", key, named(name), scope="row"),
                (tag("td", cells[row] or "–", class_="number") for _, cells in columns),
                class_="degraded" if is_degraded(view.estimates[0].classifiers[name]) else None,
            )
        )
    headings = (tag("th", heading, class_="number") for heading, _ in columns)
    head = tag("thead", tag("tr", tag("th", "Classifier"), headings))
    return tag("div", tag("table", head, tag("tbody", rows)), class_="classifiers", tabindex=0)


def _columns(view: DomainView) -> list[_Column]:
    leading, *others = view.estimates
    figures, truth = leading.classifiers, view.truth or {}
    confidence = f", {leading.audit.confidence:.0%} interval" if leading.audit else ""

    def error_by(estimate: Estimate) -> _Column:
        errors = estimate.errors
        return _Column(f"By {estimate.method}", lambda name: _share(errors.get(name)))

    def positive(by_class: ByClass | None) -> Content:
        return _share(by_class.get(leading.positive)) if by_class and leading.positive else None

    return [
        _Column("Estimated error", lambda n: _estimated(figures[n].error, figures[n].stderr)),
        _Column("True error", lambda n: _share(truth.get(n))),
        _Column(f"Audited{confidence}", lambda n: _audited(figures[n].audited)),
        *map(error_by, others),
        _Column("Precision", lambda n: positive(figures[n].precision)),
        _Column("Recall", lambda n: positive(figures[n].recall)),
        _Column("Coverage", lambda n: _share(figures[n].coverage)),
    ]


def _share(share: float | None) -> Content:
    return None if share is None else percent(share)


def _estimated(error: float | None, stderr: float | None) -> Content:
    if error is None:
        return None
    if stderr is None:
        return tag("strong", percent(error))
    noise = tag("small", f" ±{percent(stderr)}", title="One standard error: sampling noise only")
    return [tag("strong", percent(error)), noise]


def _audited(audited: Audited | None) -> Content:
    if audited is None:
        return None
    low, high = audited.interval
    return [tag("strong", percent(audited.error)), tag("small", f" {percent(low)}–{percent(high)}")]
