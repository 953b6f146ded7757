"""Numbers, times and bases in words."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from streamacc._estimating.headline import Evidence
from streamacc._results import Estimate, Segment

_MOST_CLASSES_LISTED = 12

BASES: dict[Evidence, str] = {
    "labels": "by fresh labels",
    "audit": "by audit",
    "reference": "by the reference",
    "agreement": "by agreement",
}
_CAVEATS = {
    (None, "reference"): "By the reference: this holds while the data is like the reference.",
    (None, "agreement"): (
        "By agreement alone, classifiers that are wrong together look right. True errors may be "
        "higher, and in another order."
    ),
    ("answers", "agreement"): (
        "By agreement alone, this is only the error that is not shared: systems that give the same "
        "wrong answer look right. True errors may be higher, and in another order."
    ),
    ("values", "agreement"): (
        "By agreement alone, this is only the error that a predictor does not share with the "
        "others. The whole error takes a reference or labels."
    ),
}


def caveat(estimate: Estimate, basis: Evidence) -> str | None:
    """What a reader must know before trusting a figure. With labels, the interval says it."""
    return _CAVEATS.get((estimate.kind, basis)) or _CAVEATS.get((None, basis))


def percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def amount(value: float, sign: str = "") -> str:
    """A real value, in the unit of the outputs."""
    return f"{value:{sign},.0f}" if 100 <= abs(value) < 1e9 else f"{value:{sign}#.3g}"


def error_text(error: float, estimate: Estimate) -> str:
    return amount(error) if estimate.kind == "values" else percent(error)


def error_name(estimate: Estimate, basis: Evidence) -> str:
    name = "RMSE" if estimate.kind == "values" else "error"
    return f"unshared {name}" if estimate.kind and basis == "agreement" else name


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


def facts(estimate: Estimate) -> Iterator[str]:
    """What the window holds."""
    yield counted(estimate.window.examples, "example")
    shares = estimate.prevalence or {}
    if estimate.positive in shares:
        word = "positive" if estimate.positive == "1" else estimate.positive
        yield f"about {shares[estimate.positive]:.1%} {word}"
    elif 0 < len(shares) <= _MOST_CLASSES_LISTED:
        yield "classes " + ", ".join(f"{name} ({share:.0%})" for name, share in shares.items())
    elif shares:
        yield f"{len(shares)} classes"
    if audit := estimate.audit:
        awaited = f", {audit.pending:,} awaited" if audit.pending else ""
        yield f"{audit.labels:,} audited{awaited}"
