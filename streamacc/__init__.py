"""Estimate how often each classifier is wrong, with few labels or none."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamacc._errors import ConfigError, InputError, StreamaccError
from streamacc._results import (
    Audit,
    Audited,
    Breach,
    Change,
    ClassifierEstimate,
    Drift,
    Estimate,
    Notice,
    Pair,
    Rejected,
    Segment,
    SegmentEstimate,
    SegmentName,
    SegmentVersus,
    Solver,
    Threshold,
    Versus,
    Window,
)

if TYPE_CHECKING:
    from streamacc._library import (
        Counts,
        Labels,
        Thresholds,
        estimate,
        estimate_domains,
        label,
        label_domains,
        thresholds,
    )
else:
    # The estimators take half a second to load, so they wait until they are asked for.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("streamacc._library"), name)

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "Audit",
    "Audited",
    "Breach",
    "Change",
    "ClassifierEstimate",
    "ConfigError",
    "Counts",
    "Drift",
    "Estimate",
    "InputError",
    "Labels",
    "Notice",
    "Pair",
    "Rejected",
    "Segment",
    "SegmentEstimate",
    "SegmentName",
    "SegmentVersus",
    "Solver",
    "StreamaccError",
    "Threshold",
    "Thresholds",
    "Versus",
    "Window",
    "estimate",
    "estimate_domains",
    "label",
    "label_domains",
    "thresholds",
]
