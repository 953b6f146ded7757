"""A domain's table of classifiers. The best evidence comes first, and each column names its own."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from streamacc._estimating.board import DomainView
from streamacc._estimating.detail import Confusion
from streamacc._estimating.headline import (
    Evidence,
    Headline,
    audited_error,
    basis_of,
    best_founded,
    error_of,
)
from streamacc._results import Estimate, Versus
from streamacc._views.wording import BASES, amount, duration, error_name, error_text, percent

_VERDICT_TONES = {"better": "good", "worse": "bad"}


class Cell(NamedTuple):
    value: float  # to sort by
    text: str
    aside: str = ""
    tone: str = ""
    precise: str = ""  # the text with a further digit, for those who compare methods


class Column(NamedTuple):
    heading: str
    note: str  # the evidence, and the period if that is not the window
    cells: Mapping[str, Cell]  # by classifier; one with no such figure has none
    minor: bool = False  # whether a narrow terminal can do without it


def best_known(view: DomainView) -> dict[str, float]:
    """Each classifier's error: the true one where a file has it, or else the headline."""
    errors = {name: headline.error for name, headline in view.headlines.items()}
    return errors | {n: e for n, e in (view.truth or {}).items() if n in view.leading.classifiers}


def best_first(view: DomainView) -> list[str]:
    errors = best_known(view)
    return sorted(view.leading.classifiers, key=lambda n: (n not in errors, errors.get(n, 0), n))


def bases(view: DomainView) -> list[Evidence]:
    found = {headline.basis for headline in view.headlines.values()}
    return [basis for basis in BASES if basis in found]


def basis_text(view: DomainView, basis: Evidence) -> str:
    return BASES[basis] + (_audit_span(view) if basis == "audit" else "")


def _audit_span(view: DomainView) -> str:
    audit = view.leading.audit
    return (
        f", over {duration(audit.end - audit.start)}" if audit and audit.start and audit.end else ""
    )


def columns(view: DomainView) -> list[Column]:
    """Those in which anything is known."""
    minor = (column._replace(minor=True) for column in (*_by_class(view), *_observed(view)))
    every = _truth(view), *_errors(view), _versus(view), *minor
    return [column for column in every if column.cells]


def _truth(view: DomainView) -> Column:
    cells = {n: _error(error, None, view.leading) for n, error in (view.truth or {}).items()}
    return Column(f"true {error_name(view.leading, 'labels')}", "", cells)


def _errors(view: DomainView) -> Iterator[Column]:
    """The headline; then the audit and each method, unless the headline is all of theirs."""
    leading, found = view.leading, view.headlines
    sources = {None if h.basis == "audit" else h.method for h in found.values()}
    if len(sources) > 1 or len(bases(view)) > 1:
        cells = {}
        for name, headline in found.items():
            cell = _error(headline.error, headline.interval, leading)
            cells[name] = cell._replace(aside=f"{cell.aside} {BASES[headline.basis]}".strip())
        yield Column(error_name(leading, "labels"), "by the best evidence", cells)
    others = [(None, _audit(view))] + [(e.method, _method(e)) for e in best_founded(view.estimates)]
    others.sort(key=lambda other: other[0] not in sources)
    yield from (c._replace(minor=m is not None and m not in sources) for m, c in others)
    biases = {name: h.bias for name, h in found.items() if h.bias is not None}
    yield Column("bias", "", {name: Cell(bias, amount(bias, "+")) for name, bias in biases.items()})


def _method(estimate: Estimate) -> Column:
    basis = basis_of(estimate)
    cells = {
        name: _error(error, figures.interval, estimate)
        for name, figures in estimate.classifiers.items()
        if (error := error_of(figures)) is not None
    }
    return Column(f"{error_name(estimate, basis)} ({estimate.method})", BASES[basis], cells)


def _audit(view: DomainView) -> Column:
    leading = view.leading
    cells = {
        name: _error(audited_error(figures.audited), figures.audited.interval, leading)
        for name, figures in leading.classifiers.items()
        if figures.audited
    }
    return Column(f"audited {error_name(leading, 'audit')}", basis_text(view, "audit"), cells)


def _error(error: float, interval: tuple[float, float] | None, estimate: Estimate) -> Cell:
    ends = "–".join(error_text(end, estimate) for end in interval or ())
    precise = "" if estimate.kind == "values" else f"{error:.2%}"
    return Cell(error, error_text(error, estimate), ends.replace("%–", "–"), precise=precise)


def _versus(view: DomainView) -> Column:
    found = {name: f.versus for name, f in view.leading.classifiers.items() if f.versus}
    champion = next((versus.champion for versus in found.values()), "")
    cells = {
        name: Cell(
            versus.difference or 0,
            versus.verdict,
            difference_text(versus),
            _VERDICT_TONES.get(versus.verdict, "quiet"),
        )
        for name, versus in found.items()
    }
    return Column(f"against {champion}", f"in points{_audit_span(view)}", cells)


def difference_text(versus: Versus) -> str:
    low, high = (100 * end for end in versus.interval)
    if versus.difference is None:
        return f"within {max(-low, high):.1f}"
    return f"{100 * versus.difference:+.1f} ({low:+.1f} to {high:+.1f})"


def _by_class(view: DomainView) -> Iterator[Column]:
    """Precision and recall of the positive class, by the same evidence as the error."""
    leading, confusion = view.leading, view.detail.true_confusion if view.detail else {}
    if confusion and leading.positive is not None:
        for heading, side in ("precision", 1), ("recall", 0):
            shares = {name: _share_right(counts, side) for name, counts in confusion.items()}
            yield Column(f"true {heading}", "", _shares(shares))
        return
    found = bases(view)
    note = basis_text(view, found[0]) if len(found) == 1 else "as the error"

    def column(heading: str, share: Callable[[Headline], float | None]) -> Column:
        return Column(heading, note, _shares({n: share(h) for n, h in view.headlines.items()}))

    yield column("precision", lambda headline: headline.precision)
    yield column("recall", lambda headline: headline.recall)


def _share_right(confusion: Confusion, side: int) -> float | None:
    """Among the examples that are positive in truth (side 0), or by the output (side 1)."""
    positives = sum(count for pair, count in confusion.items() if pair[side] == 1)
    return confusion.get((1, 1), 0) / positives if positives else None


def _observed(view: DomainView) -> Iterator[Column]:
    """What is counted and needs no method, where it tells something."""
    figures = view.leading.classifiers
    moved = any(f.drift and "positive_rate" in f.drift.measures for f in figures.values())
    if moved or not view.headlines:
        yield Column("positive rate", "", _shares({n: f.positive_rate for n, f in figures.items()}))
    if not view.headlines or any(f.coverage < 1 for f in figures.values()):
        yield Column("coverage", "", _shares({n: f.coverage for n, f in figures.items()}))


def _shares(shares: Mapping[str, float | None]) -> dict[str, Cell]:
    return {name: Cell(s, percent(s)) for name, s in shares.items() if s is not None}
