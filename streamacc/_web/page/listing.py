"""The list of domains: found, filtered, sorted and paged."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from streamacc._estimating.board import DomainView
from streamacc._views.standing import RANKS, degraded_segments, is_degraded, standing_of
from streamacc._web.page.alarms import Change, alarms

_ROWS = 500


class Row(NamedTuple):
    name: str
    standing: str
    view: DomainView
    worst: str | None  # the classifier to look at first, if any has a figure

    @property
    def change(self) -> Change | None:
        """The first rise in error that has raised an alarm."""
        changes = (change for alarm in alarms(self.view) for change in alarm.changes)
        return next((change for change in changes if change.rose and not change.overruled), None)


class Listing:
    """Only the order by name has pages. Ranks change between one page and the next, so paging
    by them would skip some domains."""

    def __init__(self, views: Mapping[str, DomainView], query: Mapping[str, str]) -> None:
        self.search = query.get("q", query.get("domain", "")).strip()
        self.status = query.get("status") if query.get("status") in RANKS else None
        self.by_name = query.get("sort") == "name"
        wanted = _folded(self.search)
        found = [_row(n, view) for n, view in views.items() if not wanted or wanted in _folded(n)]
        counts = Counter(row.standing for row in found)
        self.found = len(found)
        self.counts = {key: counts[key] for key in RANKS if key in counts or key == self.status}
        rows = [row for row in found if self.status in (None, row.standing)]
        self.matching = len(rows)
        rows.sort(key=(lambda row: _by_name(row.name)) if self.by_name else _worst_first)
        first = _by_name(query.get("from", "") if self.by_name else "")
        self.skipped = sum(_by_name(row.name) < first for row in rows) if first[1] else 0
        self.rows = rows[self.skipped : self.skipped + _ROWS]
        self.previous = rows[max(0, self.skipped - _ROWS)].name if self.skipped else None
        self.next = rows[self.skipped + _ROWS].name if self.skipped + _ROWS < len(rows) else None


def worst_first(view: DomainView) -> list[str]:
    """The classifiers: the degraded ones, and then by error."""
    leading, found = view.leading, view.headlines
    in_segments = {name for _, name in degraded_segments(leading)}

    def place(name: str) -> tuple[bool, bool, float, str]:
        error = found[name].error if name in found else 0
        return not is_degraded(leading.classifiers[name]), name not in in_segments, -error, name

    return sorted(leading.classifiers, key=place)


def _row(name: str, view: DomainView) -> Row:
    worst = next((each for each in worst_first(view) if each in view.headlines), None)
    return Row(name, standing_of(view), view, worst)


def _worst_first(row: Row) -> tuple[int, float, str]:
    """Errors in real values have units of their own, so they are not compared."""
    comparable = row.worst is not None and row.view.leading.kind != "values"
    error = row.view.headlines[row.worst].error if row.worst and comparable else 0
    return RANKS[row.standing], -error, row.name


def _by_name(name: str) -> tuple[str, str]:
    return _folded(name), name


def _folded(text: str) -> str:
    """Without case or accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
