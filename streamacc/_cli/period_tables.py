"""Error over time as tables for a terminal: a row for each period."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from rich.console import Group, RenderableType
from rich.text import Text

from streamacc._cli.tables import headed_table, note_line, printable
from streamacc._estimating.board import DomainView
from streamacc._views.columns import bases
from streamacc._views.notes import notes
from streamacc._views.wording import BASES, caveat, counted, error_name, error_text, listed

_SIDE_BY_SIDE = 4  # classifiers in one table


def render_periods(views: Mapping[str, Sequence[DomainView]]) -> RenderableType:
    """Each domain's views, in order of time."""
    parts = [part for periods in views.values() for part in _domain(periods)]
    every = (view for periods in views.values() for view in periods)
    caveats = (caveat(view.leading, basis) for view in every for basis in bases(view))
    return Group(*parts, *(Text(c, "dim") for c in dict.fromkeys(caveats) if c))


def _domain(periods: Sequence[DomainView]) -> Iterator[RenderableType]:
    used = {basis for view in periods for basis in bases(view)}
    about = counted(len(periods), "period")
    if used:
        what = error_name(periods[0].leading, "agreement" if used == {"agreement"} else "reference")
        about += f" · {what} " + listed([words for basis, words in BASES.items() if basis in used])
    yield Text.assemble((printable(periods[0].leading.domain), "bold"), "  ", about)
    names = sorted({name for view in periods for name in view.leading.classifiers})
    for first in range(0, len(names), _SIDE_BY_SIDE):
        yield _errors(periods, names[first : first + _SIDE_BY_SIDE])
    said = [note for view in periods for note in notes(view.estimates)]
    repeats = Counter(note.notice.code for note in said)
    for note in {note.notice.code: note for note in said}.values():
        line = note_line(note)
        yield (
            line.append(" (the last of several)", "dim") if repeats[note.notice.code] > 1 else line
        )
    yield Text()


def _errors(periods: Sequence[DomainView], names: Sequence[str]) -> RenderableType:
    starts = [view.leading.window.start or view.leading.time for view in periods]
    with_truth = any(view.truth for view in periods)
    kinds = ("", "true") if with_truth else ("",)
    headings = [(name, kind) for name in names for kind in kinds]
    table = headed_table("from (UTC)", [("examples", ""), *headings, ("notes", "")])
    for start, view in zip(_written(starts), periods, strict=True):
        cells = (_true(view, name) if kind else _error(view, name) for name, kind in headings)
        codes = dict.fromkeys(note.notice.code for note in notes(view.estimates))
        table.add_row(
            start, f"{view.leading.window.examples:,}", *cells, Text(" ".join(codes), "yellow")
        )
    return table


def _error(view: DomainView, name: str) -> Text:
    if (headline := view.headlines.get(name)) is None:
        return Text("–")
    ends = [error_text(end, view.leading) for end in headline.interval or ()]
    aside = f" [{'–'.join(ends)}]" if ends else ""
    return Text.assemble(error_text(headline.error, view.leading), (aside, "dim"))


def _true(view: DomainView, name: str) -> Text:
    error = (view.truth or {}).get(name)
    return Text("–" if error is None else error_text(error, view.leading), "dim")


def _written(times: Sequence[datetime]) -> list[str]:
    """With no more of the time of day than tells them apart."""
    clock = " %H:%M" if any(time.hour or time.minute for time in times) else ""
    clock = " %H:%M:%S" if any(time.second for time in times) else clock
    return [time.strftime(f"%Y-%m-%d{clock}") for time in times]
