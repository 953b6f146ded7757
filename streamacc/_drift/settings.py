"""The `drift` keys of a domain."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DriftSettings:
    enabled: bool = True
