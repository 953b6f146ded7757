"""Estimates as tables for a terminal. Names are always Text, which rich never reads as markup."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import Figure
from streamacc._views import breaches, faults, grids, outliers, thresholds, verdicts, wording
from streamacc._views.conditions import Note, degraded_segments, is_degraded, notes
from streamacc._views.grids import FieldGrids, Grid, GridCell, GridColumn, figure_column

_UNBOUNDED = 10_000  # a width that no table reaches
_READABLE = 120  # a width that the eye can follow
_MOST_DETAILED = 24  # rows of classifiers in segments
_MOST_SAID = 6  # sentences of one kind; the tables have them all
_SIDE_BY_SIDE = 4  # classifiers in one table of periods
_STYLES = {"bad": "red", "good": "green", "doubt": "yellow"}


def stdout_console() -> Console:
    """A console that, into a pipe or a file, neither wraps nor cuts anything."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _UNBOUNDED
    return console


def render(views: Mapping[str, DomainView], by_segment: bool = True) -> RenderableType:
    """A table for each domain, in the order given, with the truth where it is known."""
    parts = [part for view in views.values() for part in _domain(view, by_segment)]
    caveats = (Text(caveat, "dim") for caveat in wording.caveats(views.values()))
    return Group(*parts, *_scores(views), *caveats)


def render_periods(views: Mapping[str, Sequence[DomainView]]) -> RenderableType:
    """Each domain's views, in order of time, with a row for each."""
    parts = [part for periods in views.values() for part in _periods(periods)]
    caveats = wording.caveats(view for periods in views.values() for view in periods)
    return Group(*parts, *(Text(caveat, "dim") for caveat in caveats))


def render_thresholds(views: Sequence[DomainView]) -> RenderableType:
    """A short table for each classifier that has thresholds."""
    parts: list[RenderableType] = []
    for view in views:
        if not (found := view.thresholds):
            continue
        examples = wording.counted(view.leading.window.examples, "example")
        parts.append(_heading(view, examples, thresholds.basis_text(found)))
        for name in found.classifiers:
            choice = found.choice(name)
            advice = thresholds.advice(choice, found.criterion)
            parts += [Text(), Text.assemble((printable(name), "bold"), " ", advice)]
            parts.append(_Fitted(thresholds.grid(choice)))
        parts += [*map(_note, thresholds.doubts(view)), Text()]
    said = [thresholds.CAVEATS.get(view.thresholds.basis) for view in views if view.thresholds]
    said.append("--json and --csv list every threshold. Set one under `thresholds` in the config.")
    return Group(*parts, *(Text(words, "dim") for words in dict.fromkeys(said) if words))


def _domain(view: DomainView, by_segment: bool) -> Iterator[RenderableType]:
    """The headlines' evidence is said once. Only a column that has other evidence names it."""
    leading, names = view.leading, list(view.ranking())
    yield _heading(view, *wording.facts(view))
    yield from _faults(view)
    if (decision := verdicts.decision(leading)) and not view.true_labels:
        yield from _said([decision], "bold")
    odd = [] if leading.window.end else outliers.among_segments(view)  # a stream has its alarms
    yield from _said(outliers.of_segments_in_words(odd, leading), "yellow")
    for whole in filter(None, (view.true_domain_headline, view.domain_headline)):
        yield _claim(whole, view)
    yield from _verdicts(verdicts.of_segments(leading))
    said = set(map(wording.basis_text, view.headlines.values()))
    if usual := said.pop() if len(said) == 1 else "":
        yield Text(f"{'Estimates' if view.truth else 'Figures'} {usual}", "dim")
    if names:
        grid = grids.classifier_grid(view, names)
        degraded = [name for name in names if is_degraded(leading.classifiers[name])]
        yield _Fitted(grid._replace(columns=[*grid.columns, *_drift(view, names)]), usual, degraded)
    for field in grids.segment_grids(view, names, outliers=odd) if by_segment else ():
        yield from _segments(field, usual, alone=len(names) == 1)
    yield from _verdicts(verdicts.of_challengers(leading))
    if kappas := wording.pair_kappas(view):
        yield Text(printable(kappas))
    yield from map(_note, notes(view))
    yield Text()


def _faults(view: DomainView) -> Iterator[Text]:
    record = view.leading
    found = [("Degraded", fault) for fault in faults.of_drift(view)]
    found += (("Objective missed", fault) for fault in faults.of_objectives(view))
    for kind, fault in found[:_MOST_SAID]:
        details = "".join(f" {''.join(detail)}." for detail in fault.details)
        claim = printable("".join(fault.claim) + ".")
        yield Text.assemble((f"{kind}: ", "bold red"), claim, (printable(details), "dim"))
    if more := len(found[_MOST_SAID:]):
        yield Text(f"The record lists {more:,} more.", "dim")
    if record.breaches == () and record.status == "ok":
        yield Text("No estimate is shown to miss its objective.", "dim")


def _said(sentences: Sequence[wording.Sentence], style: str) -> Iterator[Text]:
    for sentence in sentences[:_MOST_SAID]:
        yield Text(printable("".join(sentence) + "."), style)


def _claim(figure: Figure, view: DomainView) -> Text:
    title, ends = wording.metric_title(figure.metric, view.leading), wording.interval_text(figure)
    value = wording.value_text(figure) + f" [{ends}]" * bool(ends)
    said = printable(f"{title[0].upper()}{title[1:]}: ")
    return Text.assemble(said, (value, "bold"), f", {wording.basis_text(figure)}")


def _verdicts(found: Sequence[verdicts.Verdict]) -> Iterator[Text]:
    for *words, reasons, tone in found[:_MOST_SAID]:
        claim = printable(" ".join(words) + "."), f"bold {_STYLES.get(tone, '')}"
        yield Text.assemble(claim, " ", printable(reasons))


def _heading(view: DomainView, *facts: str) -> Text:
    about = printable(" · ".join(facts))
    return Text.assemble((printable(view.leading.domain), "bold"), "  ", about)


def _note(note: Note) -> Text:
    notice, refusal, methods = note
    whose = f" ({', '.join(methods)})" if methods else ""
    named = f"{', '.join(notice.classifiers)}. " if notice.classifiers else ""
    code = notice.code, "red" if refusal else "yellow"
    return Text.assemble(code, f"{whose}: ", printable(named + notice.message))


def _drift(view: DomainView, names: Sequence[str]) -> Iterator[GridColumn]:
    record = view.leading
    in_segments = {name for _, name in degraded_segments(record)}

    def cell(name: str) -> GridCell | None:
        if name in in_segments:
            return GridCell("degraded", 0, aside="in a segment")
        if not is_degraded(record.classifiers[name]):
            return GridCell("steady", 0) if record.classifiers[name].drift else None
        change, headline = faults.leading_change(record, name), view.headlines.get(name)
        if not (change and headline and change.metric == headline.metric.name):
            return GridCell("degraded", 0)
        return GridCell(
            "degraded,", 0, aside=f"was {wording.value_text(headline, change.baseline)}"
        )

    cells = [cell(name) for name in names]
    if any(cells):
        yield GridColumn("drift", "", cells)


def _segments(field: FieldGrids, usual: str, alone: bool) -> Iterator[RenderableType]:
    """Every figure while that takes few rows, and otherwise only the headlines."""
    wholes, headlines, measure, details = field
    yield Text()
    if alone and details.rows == wholes.rows:
        yield _Fitted(wholes._replace(columns=[*wholes.columns, *details.columns[1:]]), usual)
        return
    yield _Fitted(wholes, usual)
    if len(details.rows) > _MOST_DETAILED:
        more = "--csv and --report give every figure"
        yield Text("\n" + printable(f"For each {wholes.heading}, {measure}; {more}"), "dim")
        yield _Blocks(headlines)
    elif details.rows:
        yield Text()
        yield _Fitted(details, usual)


@dataclass(frozen=True)
class _Fitted:
    """Where the terminal is narrow, headings wrap, intervals go below and minor columns go."""

    grid: Grid
    usual: str = ""  # the note that goes without saying
    degraded: Sequence[str] = ()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        heading, rows, columns = self.grid
        shown = [each._replace(note="") if each.note == self.usual else each for each in columns]
        table, left_out = _table(Grid(heading, rows, shown), self.degraded), list[str]()
        if console.measure(table, options=options.update_width(_UNBOUNDED))[1] > options.max_width:
            names = min(max(map(cell_len, (heading, *rows))), options.max_width // 3)
            room = options.max_width - names - 1
            for column in [column for column in reversed(shown) if column.minor]:
                if sum(_least_width(each) + 2 for each in shown) > room:
                    shown.remove(column)
                    left_out.insert(0, column.heading)
            table = _table(Grid(heading, rows, shown), self.degraded, between="\n")
            if sum(_least_width(each) + 2 for each in shown) <= room:
                for place, column in zip(table.columns[1:], shown, strict=True):
                    place.width = _least_width(column)
        yield table
        if left_out:
            yield Text(printable(f"A wider terminal also shows {wording.listed(left_out)}."), "dim")


def _least_width(column: GridColumn) -> int:
    lines = (line for cell in column.cells for line in _text(cell, "\n").plain.split("\n"))
    return max(map(cell_len, (*column.heading.split(), *column.note.split(), *lines)))


@dataclass(frozen=True)
class _Blocks:
    """A matrix with its longer side down, cut into as many tables as its width calls for."""

    grid: Grid

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        heading, rows, columns = self.grid
        if len(columns) > len(rows):
            turned = [GridColumn(r, "", [c.cells[n] for c in columns]) for n, r in enumerate(rows)]
            heading, rows, columns = "classifier", [column.heading for column in columns], turned
        room = min(options.max_width, _READABLE) - max(map(cell_len, (heading, *rows))) - 1
        texts = (t for c in columns for t in (c.heading, *(_text(cell).plain for cell in c.cells)))
        each = max(1, room // (max(map(cell_len, texts)) + 2))
        for first in range(0, len(columns), each):
            yield _table(Grid(heading, rows, columns[first : first + each]))


def _table(grid: Grid, degraded: Sequence[str] = (), between: str = " ") -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
    table.add_column(Text(printable(grid.heading)), overflow="fold")
    for heading, note, cells, *_ in grid.columns:
        lines = Text.assemble(printable(heading), (f"\n{note}" if note else "", "dim not bold"))
        numbers = not any(cell and cell.value is None for cell in cells)
        table.add_column(lines, justify="right" if numbers else "left", overflow="fold")
    for n, name in enumerate(grid.rows):
        texts = (_text(column.cells[n], between) for column in grid.columns)
        table.add_row(Text(printable(name)), *texts, style="bold red" if name in degraded else None)
    return table


def _text(cell: GridCell | None, between: str = " ") -> Text:
    if cell is None:
        return Text("–")
    asides = filter(None, (cell.interval and f"[{cell.interval.removesuffix('%')}]", cell.aside))
    text = printable(cell.precise or cell.text), _STYLES.get(cell.tone, "")
    return Text.assemble(text, *((between + aside, "dim") for aside in asides))


def _scores(views: Mapping[str, DomainView]) -> Iterator[Text]:
    """Each method's mean absolute gap to the truth, averaged over the domains."""
    gaps: dict[str, list[float]] = {}
    for view in views.values():
        truth = view.truth or {}
        for estimate in view.cited:
            if found := [abs(e - truth[n]) for n, e in estimate.errors.items() if n in truth]:
                gaps.setdefault(estimate.method, []).append(100 * fmean(found))
    if gaps:
        listing = ", ".join(f"{method} {fmean(found):.2f}" for method, found in gaps.items())
        yield Text(f"Mean gap to the true errors, in points: {listing}")


def _periods(periods: Sequence[DomainView]) -> Iterator[RenderableType]:
    metric = next((view.metric for view in periods if view.metric), None)
    every = [f for view in periods if view.metric == metric for f in view.headlines.values()]
    about = [wording.counted(len(periods), "period")]
    if used := [wording.BASES[basis] for basis in wording.bases(every)]:
        about.append(f"{figure_column(every, periods[0].leading).heading} {wording.listed(used)}")
    yield _heading(periods[0], *about)
    odd = outliers.among_periods(periods)
    yield from _said(outliers.of_periods_in_words(odd, periods), "yellow")
    said = [notes(view) for view in periods]
    codes = [" ".join(dict.fromkeys(note.notice.code for note in each)) for each in said]
    noted = [GridColumn("notes", "", [GridCell(each, tone="doubt") for each in codes])] * any(codes)
    missed = [", ".join(map(breaches.name, breaches.distinct(v.leading)[:3])) for v in periods]
    if any(missed):
        noted.insert(0, GridColumn("missed", "", [GridCell(each, tone="bad") for each in missed]))
    sizes = grids.count_column("examples", [view.leading.window.examples for view in periods])
    starts = wording.starts([view.leading.window for view in periods])
    names = sorted({name for view in periods for name in view.leading.classifiers})
    if wholes := [column for column in grids.wholes_over_time(periods) if any(column.cells)]:
        yield _Fitted(Grid("from (UTC)", starts, [sizes, *wholes]))
    for first in range(0, len(names), _SIDE_BY_SIDE):
        some = (
            c
            for name in names[first:][:_SIDE_BY_SIDE]
            for c in grids.headlines_over_time(periods, name, metric)
        )
        yield _Fitted(Grid("from (UTC)", starts, [sizes, *some, *noted]))
    repeats = Counter(note.notice.code for each in said for note in each)
    for code, note in {note.notice.code: note for each in said for note in each}.items():
        yield _note(note).append(" (the last of several)" * (repeats[code] > 1), "dim")
    yield Text()


def printable(text: str) -> str:
    """Text from outside must not drive the terminal."""
    return "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)
