"""The `audit`, `truth` and `drift` keys of a domain."""

from dataclasses import dataclass, field
from typing import Literal

from streamacc._units import DAY, Seconds, Share

_FEWEST_HELD = 10


@dataclass(frozen=True)
class AuditSettings:
    budget: float = 0  # labels an hour
    span: Seconds = 7 * DAY
    confidence: Share = 0.9
    tolerance: Share = 0.02  # a gap in error, from the label-free estimate, that earns no warning
    max_labels: int = 20_000  # held at once, pending requests included
    random_labels: bool = False  # whether labels that nobody asked for are a random sample
    context: tuple[str, ...] = ()  # the fields of an example's context that a request carries

    def __post_init__(self) -> None:
        if not 0 < self.confidence < 1:
            raise ValueError(f"confidence: {self.confidence:g} must be above 0 and below 1")
        if self.max_labels < _FEWEST_HELD:
            raise ValueError(
                f"max_labels: {self.max_labels} is below {_FEWEST_HELD}; "
                "to turn audits off, set the budget to 0"
            )

    @property
    def enabled(self) -> bool:
        return self.budget > 0 or self.random_labels


_SAMPLE_SIZES = range(100, 500_001)


@dataclass(frozen=True)
class TruthSettings:
    """Labels that come by themselves, some time after their examples."""

    reported: Literal["random", "positives"] | None = None
    within: Seconds = 0
    sample: int = 20_000  # examples remembered at once

    def __post_init__(self) -> None:
        if self.reported is None:
            raise ValueError(
                "reported: write `random` if all examples, or a random share, get a label; "
                "or `positives` if just the positive ones are reported"
            )
        if not self.within:
            raise ValueError("within: write how long a label can take to come, such as 30d")
        if self.sample not in _SAMPLE_SIZES:
            least, most = _SAMPLE_SIZES[0], _SAMPLE_SIZES[-1]
            raise ValueError(f"sample: {self.sample} is not from {least} to {most:,}")

    @property
    def only_positives(self) -> bool:
        return self.reported == "positives"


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
    min_gap_rise: float = 0.2  # of real values: a share of the usual RMS gap between two
    min_output_shift: Share = 0.15  # of the outputs, where too few classifiers answer to compare

    def baseline_seconds(self, window_seconds: float) -> float:
        return _BASELINE_WINDOWS * window_seconds if self.baseline is None else self.baseline

    def longest_silence(self, window_seconds: float) -> float:
        """After it, a domain's baseline is forgotten."""
        return self.baseline_seconds(window_seconds) + 2 * window_seconds
