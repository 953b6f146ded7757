"""The `objectives` key of a domain."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamacc._config.convert import refuse_unknown
from streamacc._metrics import METRIC_NAMED, Metric, Ranking, kappa
from streamacc._results import Bound
from streamacc._units import Real


@dataclass(frozen=True)
class Objective:
    min: Real | None = None
    max: Real | None = None
    classifiers: tuple[str, ...] = ()  # none: all of them
    classes: tuple[str, ...] = ()  # none: the positive one, or else all

    def __post_init__(self) -> None:
        if not self.limits:
            raise ValueError("write its `min` or its `max`, as in {min: 0.6}")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min: {self.min:g} is above the max, {self.max:g}; swap them")

    @property
    def limits(self) -> dict[Bound, float]:
        written: dict[Bound, float | None] = {"min": self.min, "max": self.max}
        return {bound: limit for bound, limit in written.items() if limit is not None}


def check_objectives(objectives: Mapping[str, Objective | None]) -> None:
    refuse_unknown(objectives, METRIC_NAMED, "objectives")
    for name, objective in objectives.items():
        if objective is None:
            continue
        metric, key = METRIC_NAMED[name], f"objectives.{name}"
        if objective.classes and not metric.by_class:
            raise ValueError(f"{key}.classes: {name} is not by class; remove it")
        if objective.classifiers and not metric.of_classifier:
            raise ValueError(f"{key}.classifiers: {name} is of the domain as a whole; remove it")
        for bound, limit in objective.limits.items():
            if (least := _least(metric)) is not None and not least <= limit <= 1:
                raise ValueError(f"{key}.{bound}: {limit:g} is not from {least} to 1, such as 0.6")


def _least(metric: Metric) -> int | None:
    """Of a metric that goes up to 1."""
    if metric.of is kappa:
        return -1
    return 0 if metric.is_share or metric.reads is Ranking else None
