"""The `audit` keys of a domain."""

from dataclasses import dataclass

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
