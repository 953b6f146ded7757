"""Figures, times and evidence in words."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import TypeAlias

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import (
    BEST_FIRST,
    Figure,
    FigureBasis,
    judged_by,
    of_domain,
    review_age,
)
from streamacc._kinds import kind_named
from streamacc._metrics import Metric, Noise, Ranking
from streamacc._results import Estimate, Segment, Window
from streamacc._summaries.segments import SegmentKey

MOST_CLASSES = 12  # that are each given a figure

BASES: dict[FigureBasis, str] = {
    "truth": "by the true labels",
    "labels": "by fresh labels",
    "audit": "by audit",
    "reference": "by the reference",
    "agreement": "by agreement",
}


Sentence: TypeAlias = tuple[str, ...]  # its pieces, with no full stop


class Name(str):
    """A piece that a user wrote, which a page keeps from turning the others right to left."""

    __slots__ = ()
    tag = "bdi"


class Value(str):
    """A piece that is the figure to look at."""

    __slots__ = ()
    tag = "b"


def joined(sentences: Sequence[Sentence], between: str) -> Sentence:
    return tuple(piece for each in sentences for piece in (between, *each))[1:]


def where(segment: SegmentKey) -> Sentence:
    value = Name(segment.value) if segment.value else "missing"
    return " where ", Name(segment.field), " is ", "one of the rest" if segment.pooled else value


def since(time: datetime | None, now: datetime) -> Sentence:
    return (f", since {moment(time, now)}",) if time else ()


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def basis_text(figure: Figure) -> str:
    """With the period, or the age of the labels, if they are not of the window."""
    age = timedelta(seconds=figure.label_age or 0)
    if figure.basis == "truth" and figure.labels:
        return f"by {counted(figure.labels, 'true label')}"
    if figure.basis == "audit":
        ended = f", until {duration(age)} ago" if age else ""
        return BASES["audit"] + over(figure.start, figure.end) + ended
    if figure.start and figure.end and age > figure.end - figure.start:
        return f"by labels {duration(age)} old"
    return BASES[figure.basis]


def over(start: datetime | None, end: datetime | None) -> str:
    return f", over {duration(end - start)}" if start and end else ""


def bases(figures: Iterable[Figure]) -> list[FigureBasis]:
    return sorted({figure.basis for figure in figures}, key=BEST_FIRST.index)


def caveats(views: Iterable[DomainView]) -> list[str]:
    """What a reader must know before trusting a headline."""
    found = []
    for view in views:
        found += _lacking_metric(view)
        used = bases(filter(None, (view.domain_headline, *view.headlines.values())))
        if "reference" in used:
            found.append("By the reference: this holds while the data is like the reference.")
        if "agreement" in used and not (view.true_labels and not view.true_labels.are_partial):
            found.append(kind_named(view.leading.kind).caveat)
        if view.true_labels and view.true_labels.are_partial:
            found.append(
                "The true figures are of the labelled examples. Their ranges take those as random."
            )
        if view.headlines and all(headline.exact for headline in view.headlines.values()):
            found.append("Where every example has its label, the figures are exact.")
            if any(each.roc_auc is not None for each in view.leading.classifiers.values()):
                found.append("But ROC AUC and average precision take close scores as tied.")
        elif (audit := view.leading.audit) and audit.labels:
            found.append(f"Ranges are {audit.confidence:.0%} intervals.")
    return list(dict.fromkeys(found))


def _lacking_metric(view: DomainView) -> list[str]:
    metric = judged_by(view.leading)
    if not (metric and view.headlines) or view.metric or view.domain_headline:
        return []
    needs = "scores, and a reference or true labels" if metric.reads is Ranking else "true labels"
    return [f"The error leads while there is no {metric.title}, which may need {needs}."]


def metric_title(metric: Metric, estimate: Estimate) -> str:
    """That of a domain names its class, since people ask for the rate of passes, or of fraud."""
    named = metric.by_class and not metric.of_classifier and estimate.positive not in (None, "1")
    return f"{metric.title} of {estimate.positive}" if named else metric.title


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


def number(metric: Metric, value: float) -> str:
    if not issubclass(metric.reads, Noise):  # whose unit may be of any size
        value = round(value, 12) or 0.0  # or equal figures would differ by 1e-16
    return percent(value) if metric.is_share else amount(value)


def value_text(figure: Figure, value: float | None = None) -> str:
    """Its value, or another in its unit."""
    return number(figure.metric, figure.value if value is None else value)


def interval_text(figure: Figure) -> str:
    if figure.interval is None or figure.exact:
        return ""
    low, high = (value_text(figure, end) for end in figure.interval)
    return low.removesuffix("%") + (" to " if low.startswith("-") else "–") + high


def pair_kappas(view: DomainView) -> str:
    """Teams that judge by kappa, or that use judges, ask how far those agree beyond chance."""
    metric = judged_by(view.leading)
    pairs = sorted((p.kappa, p.classifiers) for p in view.leading.pairs if p.kappa is not None)
    if not (pairs and metric and (metric.name == "kappa" or not metric.of_classifier)):
        return ""
    least, most = (f"{kappa:.2f} ({listed(names)})" for kappa, names in (pairs[0], pairs[-1]))
    return "Kappa between classifiers: " + (f"from {least} to {most}." if pairs[1:] else f"{most}.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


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


def starts(windows: Sequence[Window]) -> list[str]:
    """With no more of the time of day than tells them apart."""
    times = [window.start for window in windows if window.start]
    clock = " %H:%M" if any(time.hour or time.minute for time in times) else ""
    clock = " %H:%M:%S" if any(time.second for time in times) else clock
    return [time.strftime(f"%Y-%m-%d{clock}") for time in times]


def period_names(windows: Sequence[Window]) -> dict[datetime | None, str]:
    """By their starts, as in "on 2026-03-05"."""
    days = all(w.start and w.end and w.end - w.start == timedelta(days=1) for w in windows)
    each = zip(windows, starts(windows), strict=True)
    return {window.start: f"{'on' if days else 'from'} {text}" for window, text in each}


def segment_value(segment: Segment) -> str:
    if segment.pooled:
        return "(other values)"
    return "(no value)" if segment.value is None else segment.value


def segment_size(segment: Segment) -> str:
    return f"{segment.examples:,}" + (
        f"–{segment.examples_upper:,}" if segment.examples_upper else ""
    )


def facts(view: DomainView) -> Iterator[str]:
    """What the window holds, but for a headline of the domain's own."""
    yield counted(view.leading.window.examples, "example")
    if view.true_labels and view.true_labels.are_partial:
        yield f"{view.true_labels.labelled:,} with a true label"
    if rejected := view.leading.rejected:
        yield f"{percent(rejected.share)} of the input rejected"
    if audit := view.leading.audit:
        labels, age = counted(audit.labels, "label"), view.leading.label_age
        if age is not None:
            labels += f", the newest {duration(timedelta(seconds=age))} old"
        yield labels + f", {audit.pending:,} awaited" * bool(audit.pending)
    if (age := review_age(view.leading)) is not None:
        yield f"the newest reviews {duration(timedelta(seconds=age))} old"
    for metric, group in groupby(of_domain(view.records), lambda figure: figure.metric):
        figures, parts = list(group), []
        if view.domain_headline in figures:
            continue
        if len(figures) > MOST_CLASSES:
            yield f"{len(figures)} classes"
            continue
        for figure in figures:
            unnamed = figure.class_name is None or figure.class_name == view.leading.positive == "1"
            part = ("" if unnamed else f"{figure.class_name} = ") + value_text(figure)
            parts.append(f"{part} [{interval_text(figure)}]" if interval_text(figure) else part)
        yield f"{metric.title} {basis_text(figures[0])}: {', '.join(parts)}"
