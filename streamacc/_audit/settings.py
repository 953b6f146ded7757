"""The `audit` keys of a domain."""

from dataclasses import dataclass

from streamacc._units import DAY, Seconds, Share


@dataclass(frozen=True)
class AuditSettings:
    budget: float = 0  # labels an hour
    span: Seconds = 7 * DAY
    confidence: Share = 0.9
    random_labels: bool = False  # whether labels that nobody asked for are a random sample

    @property
    def enabled(self) -> bool:
        return self.budget > 0 or self.random_labels
