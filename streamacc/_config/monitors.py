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
_SAMPLE, _SAMPLE_FOR_REPORTS = 20_000, 100_000  # few examples ever get a report


@dataclass(frozen=True)
class Reporting:
    """How the labels of some examples come by themselves."""

    reported: Literal["random", "positives", "never"] | None = None
    within: Seconds = 0

    def __post_init__(self) -> None:
        if self.reported is None:
            raise ValueError(
                "reported: write `random` if all examples, or a random share, get a label; "
                "or `positives` if just the positive ones are reported"
            )
        if not self.within and self.reported != "never":
            raise ValueError("within: write how long a label can take to come, such as 2h or 30d")

    @property
    def only_positives(self) -> bool:
        return self.reported == "positives"


@dataclass(frozen=True)
class FlaggedSettings(Reporting):
    """A review queue: the examples that one classifier calls positive."""

    reported: Literal["random", "positives"] | None = None
    by: str = ""

    def __post_init__(self) -> None:
        if not self.by:
            raise ValueError("by: name the classifier whose positives are reviewed")
        super().__post_init__()


@dataclass(frozen=True)
class TruthSettings(Reporting):
    """With `flagged`, the other keys describe the examples that were not."""

    share: Share | tuple[Share, Share] | None = None  # of the positives that are ever reported
    flagged: FlaggedSettings | None = None
    sample: int | None = None  # examples remembered at once

    def __post_init__(self) -> None:
        if self.flagged and self.reported is None:
            raise ValueError(
                "reported: say how the examples that are not flagged get labels: `positives` if "
                "positive ones are reported, `random` if a random share is labelled, or `never`"
            )
        super().__post_init__()
        if self.reported == "never" and not self.flagged:
            raise ValueError("reported: `never` is for the examples beside `flagged`; add that")
        if self.share is not None and not self.only_positives:
            raise ValueError(
                f"share: it is for `reported: positives`, not `{self.reported}`; remove it"
            )
        if not 0 < self.shares[0] <= self.shares[1]:
            raise ValueError(
                "share: write a number above 0, such as 0.6, or the least and then the most that "
                "it may be, such as [0.5, 0.7]"
            )
        if self.sample is not None and self.sample not in _SAMPLE_SIZES:
            least, most = _SAMPLE_SIZES[0], _SAMPLE_SIZES[-1]
            raise ValueError(f"sample: {self.sample} is not from {least} to {most:,}")

    @property
    def shares(self) -> tuple[float, float]:
        """The least and the most that `share` may be."""
        share = 1.0 if self.share is None else self.share
        return share if isinstance(share, tuple) else (share, share)

    @property
    def longest(self) -> float:
        """The longest that any label takes."""
        return max(self.within, self.flagged.within if self.flagged else 0)

    @property
    def sample_size(self) -> int:
        return self.sample or (_SAMPLE_FOR_REPORTS if self.only_positives else _SAMPLE)

    @property
    def by_flags(self) -> bool:
        """Whether examples that are flagged come by their labels otherwise than the rest."""
        return bool(self.flagged) or self.only_positives

    @property
    def favours_flagged(self) -> bool:
        """Whether flagged examples have most of the labels, so that more of them are remembered."""
        return self.reported != "random"


_BASELINE_WINDOWS = 24


@dataclass(frozen=True)
class DriftSettings:
    enabled: bool = True
    baseline: Seconds | None = None  # the trailing span
    pinned: dict[str, Share] = field(default_factory=dict)  # errors that stand in for the span's
    min_error_rise: Share = 0.03
    min_recall_drop: Share = 0.15
    min_precision_drop: Share = 0.15
    min_metric_drop: Share = 0.05  # in another metric that the domain is judged by
    min_loss_rise: float = 0.25  # of cost, MAE or RMSE: a share of its baseline
    min_positive_rate_change: Share = 0.5  # as a share of the larger rate: halved, or doubled
    min_gap_rise: float = 0.2  # of real values: a share of the usual RMS gap between two
    min_output_shift: Share = 0.15  # of the outputs, where too few classifiers answer to compare

    def baseline_seconds(self, window_seconds: float) -> float:
        return _BASELINE_WINDOWS * window_seconds if self.baseline is None else self.baseline

    def longest_silence(self, window_seconds: float) -> float:
        """After it, a domain's baseline is forgotten."""
        return self.baseline_seconds(window_seconds) + 2 * window_seconds
