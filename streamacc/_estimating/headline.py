"""Chooses the one figure to believe for each classifier. Every view leads with it.

From the best founded down:

1. An estimate of the window that uses fresh labels.
2. The audit, if it is of the same examples, if it contradicts the estimate, or if there is no
   estimate. Otherwise it is a mean over days, which hides what is happening now.
3. An estimate from a reference.
4. An estimate from agreement.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from streamacc._results import Audited, ByClass, ClassifierEstimate, Estimate

Evidence: TypeAlias = Literal["labels", "audit", "reference", "agreement"]


class Headline(NamedTuple):
    """A share of wrong answers; or, for real values, a root mean squared error."""

    error: float
    basis: Evidence
    method: str  # of the record that it comes from
    interval: tuple[float, float] | None = None
    precision: float | None = None  # of the positive class, by the same evidence
    recall: float | None = None
    bias: float | None = None


def basis_of(estimate: Estimate) -> Evidence:
    """The strongest of the evidence that a record rests on."""
    if not estimate.basis:
        return "agreement"
    if "labels" in estimate.basis:
        return "labels"
    return "reference" if "reference" in estimate.basis else "agreement"


def best_founded(estimates: Sequence[Estimate]) -> list[Estimate]:
    """A domain's records that have figures, the best founded first."""
    solved = (estimate for estimate in estimates if estimate.status == "ok")
    return sorted(solved, key=lambda e: ("labels", "reference", "agreement").index(basis_of(e)))


def headlines(estimates: Sequence[Estimate]) -> dict[str, Headline]:
    """From a domain's records, the leading one first. A classifier with no figure is left out."""
    leading, found = estimates[0], {}
    for estimate in reversed(best_founded(estimates)):
        for name, figures in estimate.classifiers.items():
            if headline := _estimated(figures, estimate):
                found[name] = headline
    for name, figures in leading.classifiers.items():
        if figures.audited:
            audited = _audited(figures.audited, leading.method)
            if name not in found or _audit_wins(audited, found[name], figures, leading):
                found[name] = audited
    return found


def error_of(figures: ClassifierEstimate) -> float | None:
    """The best that one record knows of a classifier's error, whatever the kind of question."""
    if figures.error is not None:
        return figures.error
    return figures.unshared_rmse if figures.rmse is None else figures.rmse


def audited_error(audited: Audited) -> float:
    return audited.error or audited.rmse or 0.0


def _estimated(figures: ClassifierEstimate, estimate: Estimate) -> Headline | None:
    if (error := error_of(figures)) is None:
        return None
    unshared = figures.error is None and figures.rmse is None
    return Headline(
        error,
        "agreement" if unshared else basis_of(estimate),
        estimate.method,
        figures.interval,
        of_positive(figures.precision, estimate),
        of_positive(figures.recall, estimate),
        figures.bias,
    )


def of_positive(by_class: ByClass | dict[str, float] | None, estimate: Estimate) -> float | None:
    return by_class.get(estimate.positive) if by_class and estimate.positive is not None else None


def _audited(audited: Audited, method: str) -> Headline:
    details = audited.interval, audited.precision, audited.recall, audited.bias
    return Headline(audited_error(audited), "audit", method, *details)


def _audit_wins(
    audited: Headline, estimated: Headline, figures: ClassifierEstimate, leading: Estimate
) -> bool:
    if estimated.basis == "labels":
        return False
    if leading.audit is None or leading.audit.start is None:  # a file, which has no other time
        return True
    if figures.drift and figures.drift.degraded and estimated.error > audited.error:
        return False  # the audit still holds the good days before
    # What fools agreement about one classifier fools it about the others too.
    return any(warning.code == "audit_contradicts_estimate" for warning in leading.warnings)
