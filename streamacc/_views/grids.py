"""Figures in rows and columns, as both the terminal and the pages lay them out.

The headline comes first, and each column names its evidence.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import (
    Figure,
    audited,
    basis_of,
    estimated,
    of_classifier,
    of_segments,
)
from streamacc._metrics import METRICS
from streamacc._results import Estimate, Segment, Versus
from streamacc._views import wording
from streamacc._views.conditions import is_degraded

_VERDICT_TONES = {"better": "good", "worse": "bad"}


class GridCell(NamedTuple):
    text: str
    value: float | None = None  # to sort by; None for a name
    interval: str = ""
    aside: str = ""
    tone: str = ""
    precise: str = ""  # the text with a further digit, for those who compare methods


class GridColumn(NamedTuple):
    heading: str
    note: str  # the evidence, and the period if that is not the window
    cells: Sequence[GridCell | None]
    minor: bool = False  # whether a narrow screen can do without it


class Grid(NamedTuple):
    heading: str  # over the names of the rows
    rows: Sequence[str]
    columns: Sequence[GridColumn]


def classifier_grid(view: DomainView, names: Sequence[str]) -> Grid:
    """Other methods stand beside the headline if they are as well founded, or were put first.

    Lesser evidence comes last.
    """
    leading = view.leading
    truths = [view.true_figures(name) for name in names]
    best = [of_classifier(view.records, name) for name in names]
    headlines = [found[:1] for found in best]
    overruled = any(headline.method != leading.method for headline in view.headlines.values())
    peers, lesser = list[GridColumn](), list[GridColumn]()
    audit = [audited(leading, name)[:1] for name in names]
    # A file's audit is of the same labels and examples as a record that rests on labels.
    if audit != headlines and (
        basis_of(leading) != "labels" or (leading.audit and leading.audit.end)
    ):
        lesser += _columns(audit, leading, sourced=True)
    for source in ([estimated(record, name)[:1] for name in names] for record in view.cited):
        if source != headlines:
            beside = peers if overruled or _bases(source) == _bases(headlines) else lesser
            beside += _columns(source, leading, sourced=True)
    details = [found[1:] for found in (truths if any(found[1:] for found in truths) else best)]
    columns = [
        *_columns([found[:1] for found in truths], leading, sourced=True),
        *_columns(headlines, leading, sourced=True),
        *_minor(peers),
        _versus(leading, names),
        *_minor([*_columns(details, leading), *lesser, *_observed(view, names)]),
    ]
    return Grid("classifier", names, [column for column in columns if any(column.cells)])


def _bases(rows: Sequence[Sequence[Figure]]) -> set[str]:
    return {figure.basis for row in rows for figure in row}


def _minor(columns: Sequence[GridColumn]) -> list[GridColumn]:
    return [column._replace(minor=True) for column in columns]


def _columns(
    rows: Sequence[Sequence[Figure]], estimate: Estimate, sourced: bool = False
) -> list[GridColumn]:
    """One for each metric and class. `sourced` ones name their method, to be told apart."""
    by_key = [{(figure.metric, figure.class_name): figure for figure in row} for row in rows]
    keys = dict.fromkeys(key for row in by_key for key in row)
    ordered = sorted(keys, key=lambda key: METRICS.index(key[0]))
    return [figure_column([row.get(key) for row in by_key], estimate, sourced) for key in ordered]


def figure_column(
    figures: Sequence[Figure | None], estimate: Estimate, sourced: bool = False
) -> GridColumn:
    known = [figure for figure in figures if figure]
    if not known:
        return GridColumn("", "", [None] * len(figures))
    first, mixed = known[0], len(_bases([known])) > 1
    oldest = max(known, key=lambda figure: figure.label_age or 0)
    heading = min((wording.title(figure, estimate) for figure in known), key=len)
    note = "by the best evidence" if mixed else wording.basis_text(oldest)
    if first.basis == "truth":
        heading, note = f"true {heading}", ""
    elif sourced and not mixed and first.basis == "audit":
        heading = f"audited {heading}"
    elif sourced and not mixed and all(figure.method == first.method for figure in known):
        heading += f" ({first.method})"

    def cell(figure: Figure) -> GridCell:
        texts = wording.interval_text(figure), wording.BASES[figure.basis] if mixed else ""
        precise = f"{figure.value:.2%}" if sourced and figure.metric.is_share else ""
        return GridCell(wording.value_text(figure), figure.value, *texts, precise=precise)

    return GridColumn(heading, note, [cell(figure) if figure else None for figure in figures])


def _versus(leading: Estimate, names: Sequence[str]) -> GridColumn:
    found = [leading.classifiers[name].versus for name in names]
    champion = next((versus.champion for versus in found if versus), "")
    span = wording.over(leading.audit.start, leading.audit.end) if leading.audit else ""
    cells = [_verdict(versus) if versus else None for versus in found]
    return GridColumn(f"against {champion}", f"in points{span}", cells)


def _verdict(versus: Versus) -> GridCell:
    aside, tone = wording.difference_text(versus), _VERDICT_TONES.get(versus.verdict, "quiet")
    return GridCell(versus.verdict, versus.difference or 0, aside=aside, tone=tone)


def _observed(view: DomainView, names: Sequence[str]) -> Iterator[GridColumn]:
    """What is counted and needs no method, where it tells something."""
    found = [view.leading.classifiers[name] for name in names]
    if not view.headlines or any(f.drift and "positive_rate" in f.drift.measures for f in found):
        yield _shares("positive rate", [f.positive_rate for f in found])
    if not view.headlines or any(f.coverage < 1 for f in found):
        yield _shares("coverage", [f.coverage for f in found])


def _shares(heading: str, shares: Sequence[float | None]) -> GridColumn:
    cells = [None if share is None else GridCell(wording.percent(share), share) for share in shares]
    return GridColumn(heading, "", cells)


def count_column(heading: str, counts: Sequence[int | None], minor: bool = False) -> GridColumn:
    cells = [None if count is None else GridCell(f"{count:,}", count) for count in counts]
    return GridColumn(heading, "", cells, minor)


class FieldGrids(NamedTuple):
    """The segments of one field."""

    wholes: Grid  # a row for each segment: its size, and its own figures
    headlines: Grid  # the same rows, and a column for each classifier
    measure: str  # what those are, such as "error by agreement"
    details: Grid  # a row for each classifier in each segment, with all its figures


def segment_grids(view: DomainView, names: Sequence[str]) -> Iterator[FieldGrids]:
    """Degraded segments and classifiers come first. Other segments go by name."""
    leading = view.leading
    watched = {(s.field, s.value, s.pooled): s.classifiers for s in leading.segments or ()}

    def culprits(segment: Segment) -> set[str]:
        found = watched.get((segment.field, segment.value, segment.pooled), {})
        return {name for name in found if is_degraded(found[name])}

    def place(s: Segment) -> tuple[str, bool, bool, bool, str]:
        return s.field, not culprits(s), s.pooled, s.value is None, s.value or ""

    every = sorted(of_segments(view.records), key=lambda found: place(found[0]))
    for field, group in groupby(every, lambda found: found[0].field):
        segments, wholes, parts = zip(*group, strict=True)
        values = [wording.segment_value(segment) for segment in segments]
        own = _columns(wholes, leading)
        counts = [GridCell(wording.segment_size(each), each.examples) for each in segments]
        sizes = [GridColumn("examples", "", counts, bool(own))]
        sizes.append(count_column("labels", [segment.labels for segment in segments]))
        sizes += [] if len(own) > wording.MOST_CLASSES else [*own[:1], *_minor(own[1:])]

        pairs = [(n, name) for n, part in enumerate(parts) for name in names if part.get(name)]
        figures = [parts[n][name] for n, name in pairs]
        first = figure_column([found[0] for found in figures], leading)
        marked = {
            (n, name): cell._replace(tone="bad", aside=f"degraded {cell.aside}".strip())
            if cell and name in culprits(segments[n])
            else cell
            for (n, name), cell in zip(pairs, first.cells, strict=True)
        }
        to_blame = set().union(*map(culprits, segments))
        across = [
            GridColumn(name, "", [marked.get((n, name)) for n in range(len(segments))])
            for name in sorted(names, key=lambda name: name not in to_blame)
        ]
        details = [
            GridColumn("classifier", "", [GridCell(name) for _, name in pairs]),
            first._replace(cells=list(marked.values())),
            *_minor(_columns([found[1:] for found in figures], leading)),
        ]
        yield FieldGrids(
            Grid(field, values, [column for column in sizes if any(column.cells)]),
            Grid(field, values, [column for column in across if any(column.cells)]),
            f"{first.heading} {first.note}".strip(),
            Grid(field, [values[n] for n, _ in pairs], details),
        )
