"""Figures in rows and columns, as both the terminal and the pages lay them out.

The headline comes first, and each column names its evidence.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeAlias

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import (
    Figure,
    audited,
    basis_of,
    estimated,
    key_of,
    of_classifier,
    of_metric,
    of_segments,
)
from streamacc._metrics import METRICS, Metric
from streamacc._results import Estimate, Segment, SegmentVersus, Versus
from streamacc._views import verdicts, wording
from streamacc._views.conditions import is_degraded
from streamacc._views.outliers import Outlier

# After the headline, what teams decide by comes first, since a narrow screen drops the last.
_FIRST = "mean", "mae", "precision", "recall", "roc_auc", "error", "f1", "average_precision"
_ORDER = *_FIRST, "kappa", *(metric.name for metric in METRICS)
_ORDER_WITH_COSTS = "cost", "recall", "roc_auc", *_ORDER
_MOST_BESIDE = 5  # metrics beside the headline

_Rows: TypeAlias = Sequence[Sequence[Figure]]
_Key: TypeAlias = tuple[Metric, str | None]  # with the class


class GridCell(NamedTuple):
    text: str
    value: float | None = None  # to sort by; None for a name
    interval: str = ""
    aside: str = ""
    tone: str = ""
    precise: str = ""  # the text with a further digit, for those who compare methods
    heat: float = 0  # up to 1 for the worst of its table


class GridColumn(NamedTuple):
    heading: str
    note: str  # the evidence, and the period if that is not the window
    cells: Sequence[GridCell | None]
    minor: bool = False  # whether a narrow screen can do without it
    spare: bool = False  # whether any page can, until it is asked for more

    @property
    def marked(self) -> bool:
        return any(cell and cell.tone for cell in self.cells)


class Grid(NamedTuple):
    heading: str  # over the names of the rows
    rows: Sequence[str]
    columns: Sequence[GridColumn]


def classifier_grid(view: DomainView, names: Sequence[str]) -> Grid:
    """Other methods stand beside the headline if they are as well founded, or were put first.

    Lesser evidence comes last.
    """
    leading, metric = view.leading, view.metric
    truths = [view.true_figures(name) for name in names]
    best = [of_classifier(view.records, name) for name in names]
    headlines = [_lead(found, metric) for found in best]
    overruled = any(headline.method != leading.method for headline in view.headlines.values())
    peers, lesser = list[GridColumn](), list[GridColumn]()
    audits = (audited(leading, name) for name in names)
    audit = [_lead(found, metric) or _lead(found, None) for found in audits]
    # A file's audit is of the same labels and examples as a record that rests on labels.
    if audit != headlines and (
        basis_of(leading) != "labels" or (leading.audit and leading.audit.end)
    ):
        lesser += _columns(audit, leading, sourced=True)
    for record in view.cited:
        source = [_lead(estimated(record, name), metric) for name in names]
        if source != headlines:
            beside = peers if overruled or _bases(source) == _bases(headlines) else lesser
            beside += _columns(source, leading, sourced=True)
    others = [*_details(truths, best, metric, leading), *lesser]
    observed = _observed(view, names)
    columns = [
        *_columns([_lead(found, metric) for found in truths], leading, sourced=True),
        *_columns(headlines, leading, sourced=True),
        _versus(leading, [leading.classifiers[name].versus for name in names]),
        *_minor(peers),
        *_minor([*observed, *others] if view.domain_headline else [*others, *observed]),
    ]
    return Grid("classifier", names, [column for column in columns if any(column.cells)])


def _lead(figures: Sequence[Figure], metric: Metric | None) -> list[Figure]:
    return [found] if (found := of_metric(figures, metric)) else []


def _rest(figures: Sequence[Figure], metric: Metric | None) -> list[Figure]:
    lead = of_metric(figures, metric)
    return [figure for figure in figures if figure is not lead]


def _bases(rows: _Rows) -> set[str]:
    return {figure.basis for row in rows for figure in row}


def _minor(columns: Sequence[GridColumn]) -> list[GridColumn]:
    return [column._replace(minor=True) for column in columns]


def _columns(rows: _Rows, estimate: Estimate, sourced: bool = False) -> list[GridColumn]:
    """One for each metric and class. `sourced` ones name their method, to be told apart."""
    return [figure_column(_picked(rows, key), estimate, sourced) for key in _keys(rows, estimate)]


def _details(truths: _Rows, best: _Rows, lead: Metric | None, record: Estimate) -> list[GridColumn]:
    """The figures beside the headline. A true one has its estimate next to it."""
    truths, best = ([_rest(found, lead) for found in rows] for rows in (truths, best))
    return [
        column._replace(spare=n >= _MOST_BESIDE)
        for n, key in enumerate(_keys([*truths, *best], record))
        for rows in (truths, best)
        if any((column := figure_column(_picked(rows, key), record)).cells)
    ]


def _keys(rows: _Rows, estimate: Estimate) -> list[_Key]:
    keys = dict.fromkeys((figure.metric, figure.class_name) for row in rows for figure in row)
    priced = "cost" in (estimate.metric, *(metric.name for metric, _ in keys))
    order = _ORDER_WITH_COSTS if priced else _ORDER
    return sorted(keys, key=lambda key: order.index(key[0].name))


def _picked(rows: _Rows, key: _Key) -> list[Figure | None]:
    return [next((f for f in row if (f.metric, f.class_name) == key), None) for row in rows]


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
    if first.basis == "truth" and not mixed:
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


def _versus(leading: Estimate, found: Sequence[Versus | SegmentVersus | None]) -> GridColumn:
    if (first := next(filter(None, found), None)) is None:
        return GridColumn("", "", [])
    rival = first.champion if isinstance(first, Versus) else first.baseline
    metric = verdicts.metric_of(first)
    unit = "in points" if metric.is_share else f"in {metric.title}"
    span = wording.over(leading.audit.start, leading.audit.end) if leading.audit else ""
    cells = [_verdict(versus) if versus else None for versus in found]
    return GridColumn(f"against {rival}", unit + span, cells)


def _verdict(versus: Versus | SegmentVersus) -> GridCell:
    aside, tone = verdicts.difference_text(versus), verdicts.tone_of(versus)
    return GridCell(versus.verdict, versus.difference or 0, aside=aside, tone=tone)


def _observed(view: DomainView, names: Sequence[str]) -> Iterator[GridColumn]:
    """What is counted and needs no method, where it tells something."""
    found = [view.leading.classifiers[name] for name in names]
    drifted = any(f.drift and "positive_rate" in f.drift.measures for f in found)
    if not view.headlines or view.domain_headline or drifted:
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


def segment_grids(
    view: DomainView,
    names: Sequence[str],
    metric: Metric | None = None,
    outliers: Sequence[Outlier] = (),
) -> Iterator[FieldGrids]:
    """Segments and classifiers that are degraded or stand out come first. Others go by name.

    They are shaded by `metric`, or else by the headline. True figures come before estimates.
    """
    leading, metric = view.leading, metric or view.metric
    odd = {(key_of(f.segment), f.classifier) for f, _ in outliers if f.segment}
    odd_segments = {key for key, _ in odd}
    by_key = {key_of(s): s for s in leading.segments or ()}

    def watched(segment: Segment) -> Segment:
        """Only the leading record has drift and verdicts."""
        return by_key.get(key_of(segment), segment)

    def culprits(segment: Segment) -> set[str]:
        found = watched(segment).classifiers
        return {name for name in found if is_degraded(found[name])}

    def place(s: Segment) -> tuple[str, bool, bool, bool, str]:
        usual = not culprits(s) and key_of(s) not in odd_segments
        return s.field, usual, s.pooled, s.value is None, s.value or ""

    def marked(cell: GridCell | None, segment: Segment, name: str) -> GridCell | None:
        if name in culprits(segment):
            return _degraded(cell)
        return cell._replace(tone="bad") if cell and (key_of(segment), name) in odd else cell

    every = sorted(of_segments(view.records), key=lambda found: place(found[0]))
    for field, group in groupby(every, lambda found: found[0].field):
        segments, guessed, estimates = zip(*group, strict=True)
        wholes = [
            view.true_figures(None, s) or own for s, own in zip(segments, guessed, strict=True)
        ]
        parts = [
            {name: view.true_figures(name, segment) or own.get(name, []) for name in names}
            for segment, own in zip(segments, estimates, strict=True)
        ]
        values = [wording.segment_value(segment) for segment in segments]
        own = _columns(wholes, leading)
        if len(own) > wording.MOST_CLASSES:
            own = _columns([[f for f in row if not f.class_name] for row in wholes], leading)
        counts = [GridCell(wording.segment_size(each), each.examples) for each in segments]
        sizes = [GridColumn("examples", "", counts, bool(own))]
        sizes.append(count_column("labels", [segment.labels for segment in segments]))
        versus = _versus(leading, [watched(segment).versus for segment in segments])
        sizes = [*own[:1], versus, *sizes] if any(versus.cells) else [*sizes, *own[:1]]
        sizes += _minor(own[1:])

        pairs = [(n, name) for n, part in enumerate(parts) for name in names if part[name]]
        figures = [parts[n][name] for n, name in pairs]
        first = _shaded([of_metric(found, metric) for found in figures], leading)
        cells = {
            (n, name): marked(cell, segments[n], name)
            for (n, name), cell in zip(pairs, first.cells, strict=True)
        }
        to_blame = set().union(*map(culprits, segments))
        across = [
            GridColumn(name, "", [cells.get((n, name)) for n in range(len(segments))])
            for name in sorted(names, key=lambda name: name not in to_blame)
        ]
        truths = [view.true_figures(name, segments[n]) for n, name in pairs]
        guesses = [estimates[n].get(name, []) for n, name in pairs]
        beside = [_lead(found, metric) for found in guesses if view.true_segments]
        details = [
            GridColumn("classifier", "", [GridCell(name) for _, name in pairs]),
            first._replace(cells=list(cells.values())),
            *_columns(beside, leading, sourced=True),
            *_minor(_details(truths, guesses, metric, leading)),
        ]
        yield FieldGrids(
            Grid(field, values, [column for column in sizes if any(column.cells)]),
            Grid(field, values, [column for column in across if any(column.cells)]),
            f"{first.heading} {first.note}".strip(),
            Grid(field, [values[n] for n, _ in pairs], [c for c in details if any(c.cells)]),
        )


def headlines_over_time(
    periods: Sequence[DomainView], name: str, metric: Metric | None
) -> Iterator[GridColumn]:
    """A period that lacks the metric has a gap, and not its error."""
    leading = periods[0].leading
    headlines = [view.headlines.get(name) if view.metric == metric else None for view in periods]
    yield GridColumn(name, "", figure_column(headlines, leading).cells)
    if any(view.truth for view in periods):
        truths = [of_metric(view.true_figures(name), metric) for view in periods]
        yield GridColumn(name, "true", figure_column(truths, leading).cells)


def wholes_over_time(periods: Sequence[DomainView]) -> Iterator[GridColumn]:
    yield figure_column([view.domain_headline for view in periods], periods[0].leading)
    yield figure_column([view.true_domain_headline for view in periods], periods[0].leading)


def _shaded(figures: Sequence[Figure | None], estimate: Estimate) -> GridColumn:
    """By how far each figure is from perfect."""
    column = figure_column(figures, estimate)
    faults = [f.badness + (f.metric.better > 0) if f else 0 for f in figures]
    worst = max(faults, default=0) or 1
    cells = zip(column.cells, faults, strict=True)
    return column._replace(cells=[cell and cell._replace(heat=n / worst) for cell, n in cells])


def _degraded(cell: GridCell | None) -> GridCell:
    cell = cell or GridCell("–", 0)
    return cell._replace(tone="bad", aside=f"degraded {cell.aside}".strip())
