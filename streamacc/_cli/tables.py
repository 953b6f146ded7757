"""Estimates as tables for a terminal. Names are always Text, which rich never reads as markup."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from streamacc._engine.board import DomainView
from streamacc._results import ClassifierEstimate, Estimate, Notice

_UNBOUNDED = 10_000  # a width that no table reaches
_MOST_CLASSES_SHOWN = 12
_CAVEAT = (
    "Errors rest on agreement alone: classifiers that are wrong together look right. "
    "± is sampling noise only."
)


def stdout_console() -> Console:
    """A console that, into a pipe or a file, neither wraps nor cuts anything."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _UNBOUNDED
    return console


def render(views: Mapping[str, DomainView]) -> RenderableType:
    """A table for each domain, in the order given, with the truth where it is known."""
    parts = [part for view in views.values() for part in _domain(view)]
    return Group(*parts, *_scores(views), Text(_CAVEAT, "dim"))


def _domain(view: DomainView) -> Iterator[RenderableType]:
    yield _title(view.estimates[0])
    if view.estimates[0].classifiers:
        yield _table(view)
    notes: dict[tuple[str, str, str], list[str]] = {}
    for estimate in view.estimates:
        said = [(notice.code, _named(notice), "yellow") for notice in estimate.warnings]
        if estimate.status != "ok":
            said.insert(0, (estimate.status, estimate.reason or "", "red"))
        for note in said:
            notes.setdefault(note, []).append(estimate.method)
    for (code, message, style), methods in notes.items():
        whose = f" ({', '.join(methods)})" if len(methods) < len(view.estimates) else ""
        yield Text.assemble((code, style), f"{whose}: ", printable(message))
    yield Text()


def _named(notice: Notice) -> str:
    names = f"{', '.join(notice.classifiers)}. " if notice.classifiers else ""
    return names + notice.message


def _title(estimate: Estimate) -> Text:
    examples = estimate.window.examples
    facts = [f"{examples:,} example{'s' * (examples != 1)}"]
    shares = estimate.prevalence or {}
    if estimate.positive in shares:
        word = "positive" if estimate.positive == "1" else estimate.positive
        facts.append(f"about {shares[estimate.positive]:.1%} {word}")
    elif 0 < len(shares) <= _MOST_CLASSES_SHOWN:
        facts.append("classes " + ", ".join(f"{n} {share:.0%}" for n, share in shares.items()))
    elif shares:
        facts.append(f"{len(shares)} classes")
    if estimate.audit:
        facts.append(f"{estimate.audit.labels:,} audited")
    return Text.assemble((printable(estimate.domain), "bold"), "  ", printable(" · ".join(facts)))


def _table(view: DomainView) -> Table:
    first = view.estimates[0]
    names = sorted(first.classifiers, key=lambda name: (first.classifiers[name].error or 0, name))
    figures = [first.classifiers[name] for name in names]
    columns = {f"error ({e.method})": _errors(e, names, e is first) for e in view.estimates}
    columns["true error"] = [_percent((view.truth or {}).get(name), 2) for name in names]
    if first.audit:
        columns[f"audited [{first.audit.confidence:.0%} interval]"] = list(map(_audited, figures))
    if positive := first.positive:
        columns["precision"] = [_percent((f.precision or {}).get(positive)) for f in figures]
        columns["recall"] = [_percent((f.recall or {}).get(positive)) for f in figures]
    if any(f.coverage < 1 for f in figures):
        columns["coverage"] = [_percent(f.coverage) for f in figures]
    columns["drift"] = list(map(_drift, figures))
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
    table.add_column("classifier", overflow="fold")
    for heading in columns:
        table.add_column(Text(heading), justify="right", overflow="fold")
    for name, figure, *cells in zip(names, figures, *columns.values(), strict=True):
        style = "bold red" if figure.drift and figure.drift.degraded else None
        table.add_row(Text(printable(name)), *(Text(cell or "–") for cell in cells), style=style)
    return table


def _errors(estimate: Estimate, names: Sequence[str], with_noise: bool) -> list[str]:
    def cell(figure: ClassifierEstimate | None) -> str:
        if figure is None or figure.error is None:
            return ""
        if figure.stderr is None or not with_noise:
            return _percent(figure.error, 2)
        return f"{figure.error:.2%} ±{100 * figure.stderr:.2f}"

    return [cell(estimate.classifiers.get(name)) for name in names]


def _audited(figure: ClassifierEstimate) -> str:
    if figure.audited is None:
        return ""
    low, high = figure.audited.interval
    return f"{figure.audited.error:.2%} [{100 * low:.1f}, {100 * high:.1f}]"


def _drift(figure: ClassifierEstimate) -> str:
    if figure.drift is None:
        return ""
    return f"degraded, was {figure.drift.baseline:.1%}" if figure.drift.degraded else "steady"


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


def _percent(share: float | None, digits: int = 1) -> str:
    return "" if share is None else f"{share:.{digits}%}"


def printable(text: str) -> str:
    """Text from outside must not drive the terminal."""
    return "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)
