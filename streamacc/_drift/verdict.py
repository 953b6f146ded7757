"""What one look at a window concludes, and how pinned errors amend that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

from streamacc._config.monitors import DriftSettings
from streamacc._methods.contract import Solution
from streamacc._results import Notice

FEWEST_EXAMPLES = 100  # on either side of a comparison
FALSE_ALARMS = 5e-4  # the chance, at one look, of being sure of a change that is only noise
LINGER = 0.7  # an alarm stands until the change is below this share of what would raise it
_SURE = 4.0  # standard errors above a pin


@dataclass(frozen=True)
class DriftVerdict:
    culprit: str | None = None
    measures: tuple[str, ...] = ()  # in which the culprit got worse
    warning: Notice | None = None  # of a shift that no one classifier explains

    @property
    def alarming(self) -> bool:
        return self.warning is not None or self.culprit is not None

    @property
    def alarms(self) -> list[str]:
        """The culprit's name and the warning's code."""
        return list(filter(None, (self.culprit, self.warning.code if self.warning else None)))


QUIET = DriftVerdict()
SHIFTED = DriftVerdict(
    warning=Notice(
        "agreement_shifted",
        "The classifiers agree differently than in the baseline, and no single one explains it. "
        "Several may have changed, or their inputs, so do not go by the estimates to say which.",
    )
)


@lru_cache(maxsize=1024)
def z_of(chance: float) -> float:
    """The standard errors that noise exceeds with this chance."""
    return -NormalDist().inv_cdf(chance)


def gravest(verdicts: Sequence[DriftVerdict], before: DriftVerdict) -> DriftVerdict:
    """One that names the same culprit again, or else names any, or else warns."""
    return max(verdicts, key=lambda v: (bool(v.culprit), v.culprit == before.culprit, v.alarming))


def with_pins(
    trailing: DriftVerdict,
    solution: Solution | None,
    pins: Mapping[str, float],
    settings: DriftSettings,
) -> DriftVerdict:
    """Judge the error of each pinned classifier by its pin, in place of the trailing span.

    An estimate can blame the healthy when several classifiers fail together. So one is named only
    if no other has risen above its pin, and the trailing comparison points at nothing else.
    """
    if solution is None or not pins or trailing == SHIFTED:
        return trailing
    estimates = zip(solution.classifiers, solution.error, solution.stderr, strict=True)
    risen = {
        name
        for name, error, stderr in estimates
        if name in pins and error - pins[name] >= max(settings.min_error_rise, _SURE * stderr)
    }
    if trailing.culprit is None and len(risen) > 1:
        return SHIFTED
    if trailing.culprit is None and risen:
        return DriftVerdict(risen.pop(), ("error",), trailing.warning)
    if trailing.culprit not in pins or trailing.culprit not in solution.classifiers:
        return trailing
    others = tuple(measure for measure in trailing.measures if measure != "error")
    measures = ("error", *others) if trailing.culprit in risen else others
    return DriftVerdict(trailing.culprit if measures else None, measures)
