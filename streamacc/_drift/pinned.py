"""Judges estimated errors against values that the config pins."""

from streamacc._drift.settings import DriftSettings
from streamacc._drift.verdict import Verdict
from streamacc._estimators.contract import Solution

_SURE = 4.0  # standard errors


def with_pins(trailing: Verdict, solution: Solution | None, settings: DriftSettings) -> Verdict:
    """Judge the error of each pinned classifier by its pin, in place of the trailing span.

    An estimate can blame the healthy when several classifiers fail together. So one is named only
    if no other has left its pin, and the trailing comparison points at nothing else.
    """
    if solution is None or not settings.pinned:
        return trailing
    pins, least = settings.pinned, settings.min_error_rise
    gaps = {
        name: error - pins[name]
        for name, error, stderr in zip(
            solution.classifiers, solution.error, solution.stderr, strict=True
        )
        if name in pins and abs(error - pins[name]) > max(least, _SURE * stderr)
    }
    degraded = {
        name: rest
        for name, measures in trailing.degraded.items()
        if (rest := tuple(m for m in measures if m != "error" or name not in pins))
    }
    risen = [name for name, gap in gaps.items() if gap > 0]
    if not risen:
        return Verdict(degraded, trailing.shifted)
    if len(risen) > 1 or trailing.shifted or set(trailing.degraded) - set(risen):
        confirmed = {n: ("error", *degraded.get(n, ())) for n in risen if n in trailing.degraded}
        return Verdict(degraded | confirmed, shifted=True)
    return Verdict({risen[0]: ("error", *degraded.get(risen[0], ()))})
