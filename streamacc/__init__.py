"""Estimate how often each classifier is wrong, with few labels or none."""

from importlib import import_module
from typing import TYPE_CHECKING

from streamacc._errors import ConfigError, InputError, StreamaccError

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
else:
    # These wait until they are asked for, so that a command can set numpy up before it loads.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        of_results = vars(import_module("streamacc._results")).get(name)
        return of_results or getattr(import_module("streamacc._library"), name)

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
