"""The `drift` keys of a domain."""

from dataclasses import dataclass, field

from streamacc._units import Seconds, Share

_BASELINE_WINDOWS = 24


@dataclass(frozen=True)
class DriftSettings:
    enabled: bool = True
    baseline: Seconds | None = None  # the trailing span
    pinned: dict[str, Share] = field(default_factory=dict)  # errors that stand in for the span's
    min_error_rise: Share = 0.03
    min_recall_drop: Share = 0.15
    min_precision_drop: Share = 0.15
    min_positive_rate_change: Share = 0.5  # as a share of the larger rate: halved, or doubled

    def baseline_seconds(self, window_seconds: float) -> float:
        return _BASELINE_WINDOWS * window_seconds if self.baseline is None else self.baseline
