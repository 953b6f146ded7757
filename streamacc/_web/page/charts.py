"""The pictures of a domain: errors over time or against the truth, and who agrees with whom."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import TypeVar

from streamacc._engine.board import Point
from streamacc._results import Estimate
from streamacc._web.page.markup import Content, clock_format, named, percent, tag

_MOST_LINES = 8  # the style sheet has this many colours
_MOST_ROWS = 12
_AXIS_TOPS = (0.004, 0.01, 0.02, 0.04, 0.08, 0.12, 0.16, 0.2, 0.24, 0.32, 0.4, 0.6, 0.8, 1.0)
_GRID = (1, 0.75, 0.5, 0.25, 0)

_Figure = TypeVar("_Figure")


def colours(worst_first: Sequence[str]) -> dict[str, str]:
    """The classifiers that get a line. Colours go by name, to hold still when ranks change."""
    return {name: f"series-{n}" for n, name in enumerate(sorted(worst_first[:_MOST_LINES]))}


def history_chart(history: Sequence[Point], worst_first: Sequence[str]) -> Content:
    """A line for each estimated error and a band for each audited interval, broken at gaps."""
    drawn = colours(worst_first)
    errors = [point.errors[name] for point in history for name in drawn if name in point.errors]
    highs = [point.audited[name][1] for point in history for name in drawn if name in point.audited]
    if not (errors or highs) or history[0].time >= history[-1].time:
        return None
    start, end = history[0].time, history[-1].time
    top = _axis_top(max(errors + highs))

    def at(point: Point, share: float) -> str:
        return f"{100 * ((point.time - start) / (end - start)):.1f},{100 * (1 - share / top):.1f}"

    bands, lines = [], []
    for name, colour in drawn.items():
        for intervals in _stretches(history, name, lambda point: point.audited):
            edge = [at(point, high) for point, (_, high) in intervals]
            edge += [at(point, low) for point, (low, _) in reversed(intervals)]
            bands.append(tag("polygon", points=" ".join(edge), class_=colour))
        for shares in _stretches(history, name, lambda point: point.errors):
            path = [at(point, share) for point, share in [shares[0], *shares]]  # one makes a dot
            lines.append(tag("polyline", tag("title", name), points=" ".join(path), class_=colour))
    caption = "Estimated error" + (", with audited intervals shaded" if bands else "")
    caption += _cut_to(_MOST_LINES, worst_first)
    grid = tag("path", d=" ".join(f"M0,{100 * level}H100" for level in _GRID))
    plot = tag(
        "svg",
        grid,
        bands,
        lines,
        viewBox="0 0 100 100",
        preserveAspectRatio="none",
        role="img",
        aria_label=caption,
    )
    clock = clock_format(start, end)
    times = (tag("span", f"{time:{clock}}") for time in (start, start + (end - start) / 2, end))
    axes = [tag("div", _levels(top), class_="levels"), plot, tag("div", times, class_="ticks")]
    return tag("figure", tag("figcaption", caption), tag("div", axes), class_="history")


def truth_chart(
    estimate: Estimate, truth: Mapping[str, float], worst_first: Sequence[str]
) -> Content:
    """A bar for each estimated error, with a mark where the true one is."""
    errors = estimate.errors
    known = [name for name in worst_first if name in errors and name in truth]
    if not known:
        return None
    names = known[:_MOST_ROWS]
    top = _axis_top(max(max(errors[name], truth[name]) for name in names))

    def row(name: str) -> Content:
        bar = tag("i", style=f"width:{errors[name] / top:.1%}")
        mark = tag("b", style=f"left:{truth[name] / top:.1%}")
        return [named(name), tag("div", bar, mark, class_="track")]

    caption = "Estimated error, with a mark at the true one" + _cut_to(_MOST_ROWS, known)
    axis = tag("div", _levels(top)[::-1], class_="ticks")
    return tag(
        "figure", tag("figcaption", caption), tag("div", map(row, names), axis), class_="bars"
    )


def heat_map(estimate: Estimate, worst_first: Sequence[str]) -> Content:
    """Agreement of each pair, shaded from the highest to the lowest in this domain."""
    names = worst_first[:_MOST_ROWS]
    agreement = {
        frozenset(pair.classifiers): pair.agreement
        for pair in estimate.pairs
        if set(pair.classifiers) <= set(names)
    }
    if not agreement:
        return None
    highest = max(agreement.values())
    spread = max(highest - min(agreement.values()), 0.05)  # so that trifles look like trifles

    def cell(row: str, column: str) -> Content:
        share = agreement.get(frozenset((row, column)))
        if share is None:
            return tag("td")
        return tag(
            "td",
            f"{100 * share:.0f}",
            style=f"--heat:{(highest - share) / spread:.2f}",
            title=f"{row} and {column} agree on {percent(share)}",
        )

    numbers = [str(number) for number in range(1, len(names) + 1)]
    head = tag("tr", tag("td"), (tag("th", number, scope="col") for number in numbers))
    rows = (
        tag(
            "tr",
            tag("th", named(row), tag("small", number), scope="row"),
            (cell(row, column) for column in names),
        )
        for number, row in zip(numbers, names, strict=True)
    )
    caption = "Agreement in %, shaded where it is low" + _cut_to(_MOST_ROWS, worst_first)
    return tag("figure", tag("figcaption", caption), tag("table", head, rows), class_="heat")


def _stretches(
    history: Sequence[Point], name: str, figures: Callable[[Point], Mapping[str, _Figure]]
) -> Iterator[list[tuple[Point, _Figure]]]:
    """The unbroken runs of points at which a classifier has a figure."""
    for known, points in groupby(history, lambda point: name in figures(point)):
        if known:
            yield [(point, figures(point)[name]) for point in points]


def _axis_top(highest: float) -> float:
    return next((top for top in _AXIS_TOPS if top >= highest), 1.0)


def _levels(top: float) -> list[Content]:
    return [tag("span", f"{100 * top * level:.3g}%") for level in _GRID]


def _cut_to(most: int, names: Sequence[str]) -> str:
    return f" (the worst {most} of {len(names)})" if len(names) > most else ""
