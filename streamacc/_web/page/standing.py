"""How a domain stands, in a word, and the order that puts the worst first."""

from typing import NamedTuple

from streamacc._results import ClassifierEstimate, Estimate


class Standing(NamedTuple):
    rank: int
    tone: str  # a class of the style sheet
    words: str


_DEGRADED = Standing(0, "bad", "Degraded")
_ALARMS = {
    "audit_contradicts_estimate": Standing(1, "bad", "Audit disagrees"),
    "agreement_shifted": Standing(2, "bad", "Agreement shifted"),
}
_NO_ESTIMATE = {
    "failed": Standing(3, "bad", "Failed"),
    "unidentifiable": Standing(4, "doubt", "Cannot tell"),
    "unsupported": Standing(5, "doubt", "Unsupported"),
    "insufficient_data": Standing(6, "quiet", "Too little data"),
}
_DOUBTFUL = Standing(7, "doubt", "Has warnings")
_FINE = Standing(8, "good", "No alarms")


def standing(estimate: Estimate) -> Standing:
    if any(map(is_degraded, estimate.classifiers.values())):
        return _DEGRADED
    found = [_ALARMS.get(warning.code, _DOUBTFUL) for warning in estimate.warnings]
    return min([_NO_ESTIMATE.get(estimate.status, _FINE), *found])


def is_alarm(code: str) -> bool:
    return code in _ALARMS


def is_degraded(figures: ClassifierEstimate) -> bool:
    return figures.drift is not None and figures.drift.degraded


def domain_order(estimate: Estimate) -> tuple[int, float, str]:
    highest = max(map(_best_known_error, estimate.classifiers.values()), default=0)
    return standing(estimate).rank, -highest, estimate.domain


def worst_classifiers(estimate: Estimate) -> list[str]:
    """The classifiers' names, worst first."""

    def order(name: str) -> tuple[bool, float, str]:
        figures = estimate.classifiers[name]
        return not is_degraded(figures), -_best_known_error(figures), name

    return sorted(estimate.classifiers, key=order)


def _best_known_error(figures: ClassifierEstimate) -> float:
    return figures.audited.error if figures.audited else figures.error or 0
