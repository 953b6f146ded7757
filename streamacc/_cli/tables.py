"""Estimates as tables for a terminal. Names are always Text, which rich never reads as markup."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from streamacc._estimating.board import DomainView
from streamacc._results import Estimate
from streamacc._views.columns import Cell, Column, bases, best_first, columns
from streamacc._views.notes import Note, notes
from streamacc._views.segments import segment_measure, segment_tables
from streamacc._views.standing import is_degraded
from streamacc._views.wording import caveat, error_text, facts, listed

_UNBOUNDED = 10_000  # a width that no table reaches
_STYLES = {"bad": "red", "good": "green"}


def stdout_console() -> Console:
    """A console that, into a pipe or a file, neither wraps nor cuts anything."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _UNBOUNDED
    return console


def render(views: Mapping[str, DomainView]) -> RenderableType:
    """A table for each domain, in the order given, with the truth where it is known."""
    parts = [part for view in views.values() for part in _domain(view)]
    caveats = (caveat(view.leading, basis) for view in views.values() for basis in bases(view))
    return Group(*parts, *_scores(views), *(Text(c, "dim") for c in dict.fromkeys(caveats) if c))


def _domain(view: DomainView) -> Iterator[RenderableType]:
    leading, names = view.leading, best_first(view)
    about = printable(" · ".join(facts(leading)))
    yield Text.assemble((printable(leading.domain), "bold"), "  ", about)
    if names:
        yield _Classifiers(view, names)
    yield from _segments(leading, names)
    for name, figures in leading.classifiers.items():
        if (versus := figures.versus) and versus.labels_needed:
            needed, contest = f"{versus.labels_needed:,}", f"{name} against {versus.champion}"
            words = f"About {needed} more labels would decide {contest}"
            if versus.difference is None:  # the figure supposes that there is none
                words += " if they are equal, and far fewer if not"
            yield Text(printable(f"{words}."))
    yield from map(note_line, notes(view.estimates))
    yield Text()


def note_line(note: Note) -> Text:
    notice, refusal, methods = note
    whose = f" ({', '.join(methods)})" if methods else ""
    named = f"{', '.join(notice.classifiers)}. " if notice.classifiers else ""
    code = notice.code, "red" if refusal else "yellow"
    return Text.assemble(code, f"{whose}: ", printable(named + notice.message))


@dataclass(frozen=True)
class _Classifiers:
    """Where the terminal is narrow, headings wrap and minor columns go, but no figure breaks."""

    view: DomainView
    names: Sequence[str]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        leading = self.view.leading
        left_out: list[str] = []
        shown = [column for column in (*columns(self.view), _drift(leading)) if column.cells]
        table = self._table(shown)
        if console.measure(table, options=options.update_width(_UNBOUNDED))[1] > options.max_width:
            names = min(max(map(cell_len, ("classifier", *self.names))), options.max_width // 3)
            room = options.max_width - names - 1
            for column in [column for column in reversed(shown) if column.minor]:
                if sum(_least_width(each) + 2 for each in shown) > room:
                    shown.remove(column)
                    left_out.insert(0, column.heading)
            table = self._table(shown)
            if sum(_least_width(each) + 2 for each in shown) <= room:
                for place, column in zip(table.columns[1:], shown, strict=True):
                    place.width = _least_width(column)
        yield table
        if left_out:
            yield Text(f"A wider terminal also shows {listed(left_out)}.", "dim")

    def _table(self, shown: Sequence[Column]) -> Table:
        table = headed_table("classifier", [(column.heading, column.note) for column in shown])
        for name in self.names:
            style = "bold red" if is_degraded(self.view.leading.classifiers[name]) else None
            cells = (_text(column.cells.get(name)) for column in shown)
            table.add_row(Text(printable(name)), *cells, style=style)
        return table


def _least_width(column: Column) -> int:
    texts = column.heading, column.note, *(_text(cell).plain for cell in column.cells.values())
    return max(cell_len(word) for text in texts for word in text.split())


def _drift(estimate: Estimate) -> Column:
    cells = {}
    for name, figures in estimate.classifiers.items():
        if drift := figures.drift:
            was = f"degraded, was {error_text(drift.baseline, estimate)}"
            cells[name] = Cell(drift.baseline, was if drift.degraded else "steady")
    return Column("drift", "", cells)


def _segments(estimate: Estimate, names: Sequence[str]) -> Iterator[RenderableType]:
    for field, rows in segment_tables(estimate).items():
        shown = [name for name in names if any(name in row.cells for row in rows)]
        table = headed_table(field, [(heading, "") for heading in ("examples", *shown)])
        for row in rows:
            cells = (row.cells.get(name) for name in shown)
            marked = (c._replace(aside="degraded") if c and c.tone else c for c in cells)
            table.add_row(Text(printable(row.value)), f"{row.examples:,}", *map(_text, marked))
        yield Text(printable(f"For each {field}, {segment_measure(estimate)}"), "dim")
        yield table


def headed_table(first: str, headings: Sequence[tuple[str, str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
    table.add_column(Text(printable(first)), overflow="fold")
    for heading, note in headings:
        lines = Text.assemble(printable(heading), (f"\n{note}" if note else "", "dim not bold"))
        table.add_column(lines, justify="right", overflow="fold")
    return table


def _text(cell: Cell | None) -> Text:
    if cell is None:
        return Text("–")
    aside = cell.aside and (f" {cell.aside}" if cell.tone else f" [{cell.aside}]")
    return Text.assemble((cell.precise or cell.text, _STYLES.get(cell.tone, "")), (aside, "dim"))


def _scores(views: Mapping[str, DomainView]) -> Iterator[Text]:
    """Each method's mean absolute gap to the truth, averaged over the domains."""
    gaps: dict[str, list[float]] = {}
    for view in views.values():
        truth = view.truth or {}
        for estimate in view.estimates:
            if found := [abs(e - truth[n]) for n, e in estimate.errors.items() if n in truth]:
                gaps.setdefault(estimate.method, []).append(100 * fmean(found))
    if gaps:
        listing = ", ".join(f"{method} {fmean(found):.2f}" for method, found in gaps.items())
        yield Text(f"Mean gap to the true errors, in points: {listing}")


def printable(text: str) -> str:
    """Text from outside must not drive the terminal."""
    return "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)
