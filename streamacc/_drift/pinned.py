"""Judges estimated errors against values that the config pins."""

from streamacc._drift.judge import SHIFTED, Verdict
from streamacc._drift.settings import DriftSettings
from streamacc._estimators.contract import Solution

_SURE = 4.0  # standard errors


def with_pins(trailing: Verdict, solution: Solution | None, settings: DriftSettings) -> Verdict:
    """Judge the error of each pinned classifier by its pin, in place of the trailing span.

    An estimate can blame the healthy when several classifiers fail together. So one is named only
    if no other has risen above its pin, and the trailing comparison points at nothing else.
    """
    pins = settings.pinned
    if solution is None or not pins or trailing.shifted:
        return trailing
    estimates = zip(solution.classifiers, solution.error, solution.stderr, strict=True)
    risen = {
        name
        for name, error, stderr in estimates
        if name in pins and error - pins[name] >= max(settings.min_error_rise, _SURE * stderr)
    }
    if trailing.culprit is None and risen:
        return Verdict(risen.pop(), ("error",)) if len(risen) == 1 else SHIFTED
    if trailing.culprit not in pins or trailing.culprit not in solution.classifiers:
        return trailing
    others = tuple(measure for measure in trailing.measures if measure != "error")
    measures = ("error", *others) if trailing.culprit in risen else others
    return Verdict(trailing.culprit if measures else None, measures)
