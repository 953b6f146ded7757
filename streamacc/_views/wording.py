"""Figures, times and evidence in words."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import BEST_FIRST, Figure, FigureBasis, of_domain
from streamacc._kinds import kind_named
from streamacc._results import Estimate, Segment, Versus

MOST_CLASSES = 12  # that are each given a figure

BASES: dict[FigureBasis, str] = {
    "truth": "by the true labels",
    "labels": "by fresh labels",
    "audit": "by audit",
    "reference": "by the reference",
    "agreement": "by agreement",
}


def basis_text(figure: Figure) -> str:
    """With the period, or the age of the labels, if they are not of the window."""
    age = timedelta(seconds=figure.label_age or 0)
    if figure.start and figure.end and age > figure.end - figure.start:
        return f"by labels {duration(age)} old"
    return BASES[figure.basis] + (over(figure.start, figure.end) * (figure.basis == "audit"))


def over(start: datetime | None, end: datetime | None) -> str:
    return f", over {duration(end - start)}" if start and end else ""


def bases(figures: Iterable[Figure]) -> list[FigureBasis]:
    return sorted({figure.basis for figure in figures}, key=BEST_FIRST.index)


def caveats(views: Iterable[DomainView]) -> list[str]:
    """What a reader must know before trusting a headline."""
    found = []
    for view in views:
        used = bases(view.headlines.values())
        if "reference" in used:
            found.append("By the reference: this holds while the data is like the reference.")
        if "agreement" in used:
            found.append(kind_named(view.leading.kind).caveat)
        if view.headlines and all(headline.exact for headline in view.headlines.values()):
            found.append("Where every example has its label, the figures are exact.")
        elif (audit := view.leading.audit) and audit.labels:
            found.append(f"Ranges are {audit.confidence:.0%} intervals.")
    return list(dict.fromkeys(found))


def title(figure: Figure, estimate: Estimate) -> str:
    """Its metric's, with what a reader could otherwise mistake it for."""
    words = [figure.metric.title]
    if figure.basis == "agreement":
        words.insert(0, kind_named(estimate.kind).qualifier)
    if figure.class_name not in (None, estimate.positive):
        words.append(f"of {figure.class_name}")
    return " ".join(words).lstrip()


def percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def amount(value: float) -> str:
    """A real value, in the unit of the outputs."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}"


def value_text(figure: Figure, value: float | None = None) -> str:
    """Its value, or another in its unit."""
    return (percent if figure.metric.is_share else amount)(figure.value if value is None else value)


def interval_text(figure: Figure) -> str:
    if figure.interval is None or figure.exact:
        return ""
    low, high = (value_text(figure, end) for end in figure.interval)
    return low.removesuffix("%") + (" to " if low.startswith("-") else "–") + high


def difference_text(versus: Versus) -> str:
    low, high = (100 * end for end in versus.interval)
    if versus.difference is None:
        return f"within {max(-low, high):.1f}"
    return f"{100 * versus.difference:+.1f} ({low:+.1f} to {high:+.1f})"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listed(words: Sequence[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def duration(span: timedelta) -> str:
    seconds = max(0, span.total_seconds())
    for unit, length, least in ("days", 86400, 2), ("h", 3600, 1.5), ("min", 60, 1.5):
        if seconds >= least * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def moment(time: datetime, now: datetime) -> str:
    return f"{time:%H:%M:%S %Z}" if time.date() == now.date() else f"{time:%b %d %H:%M %Z}"


def segment_value(segment: Segment) -> str:
    if segment.pooled:
        return "(other values)"
    return "(no value)" if segment.value is None else segment.value


def segment_size(segment: Segment) -> str:
    return f"{segment.examples:,}" + (
        f"–{segment.most_examples:,}" if segment.most_examples else ""
    )


def facts(view: DomainView) -> Iterator[str]:
    """What the window holds."""
    yield counted(view.leading.window.examples, "example")
    if rejected := view.leading.rejected:
        yield f"{percent(rejected.share)} of the input rejected"
    if audit := view.leading.audit:
        labels, age = counted(audit.labels, "label"), view.leading.label_age
        if age is not None:
            labels += f", the newest {duration(timedelta(seconds=age))} old"
        yield labels + f", {audit.pending:,} awaited" * bool(audit.pending)
    for metric, group in groupby(of_domain(view.records), lambda figure: figure.metric):
        figures, parts = list(group), []
        if len(figures) > MOST_CLASSES:
            yield f"{len(figures)} classes"
            continue
        for figure in figures:
            unnamed = figure.class_name is None or figure.class_name == view.leading.positive == "1"
            part = ("" if unnamed else f"{figure.class_name} = ") + value_text(figure)
            parts.append(f"{part} [{interval_text(figure)}]" if interval_text(figure) else part)
        yield f"{metric.title} {basis_text(figures[0])}: {', '.join(parts)}"
