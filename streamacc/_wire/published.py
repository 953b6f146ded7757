"""The JSON records that we write for others to read, besides estimates."""

import msgspec

from streamacc._config.domain import DomainSettings

MOST_DEAD_BYTES = 64 * 1024


class DeadLetter(msgspec.Struct, frozen=True):
    schema: int
    topic: str
    partition: int
    offset: int
    reason: str
    message: str
    value: bytes | None  # JSON holds it as base64
    truncated: bool


class AuditRequest(msgspec.Struct, frozen=True, omit_defaults=True):
    schema: int
    domain: str
    id: str
    probability: float
    outputs: dict[str, str | int | float | None]
    context: dict[str, str] | None = None


class CombinedLabel(msgspec.Struct, frozen=True, gc=False):
    schema: int
    domain: str
    id: str
    label: str | int
    confidence: float
    method: str


def written_classes(settings: DomainSettings) -> tuple[str | int, ...]:
    """The classes by number, as records give them."""
    return (0, 1) if settings.classes is None else settings.class_names
