"""The traffic of an audit's comparisons, as its periods store it."""

from collections.abc import Iterator

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._labels.comparing.traffic import COLUMNS, Totals, scaled
from streamacc._summaries.cells import Floats
from streamacc._wire.monitors import Period, TrafficBlock

_REQUESTS = 20  # end a block: so few labels can misplace no verdict when the split changes


def compared(settings: DomainSettings) -> str:
    """The settings that the totals depend on, besides how outputs are read."""
    arms = (*sorted(settings.compare), *map(str, settings.scale.values)) if settings.compare else ()
    return "\n".join((settings.champion or "", *arms))


def add(period: Period, totals: Totals, end: float) -> None:
    """A pane's totals, before its requests are written."""
    if not period.blocks or period.items - period.blocks[-1].first_item >= _REQUESTS:
        period.blocks.append(TrafficBlock(period.items, end, {}))
    block = period.blocks[-1]
    block.end = max(block.end, end)
    for key, more in totals.items():
        summed = more + _read(block.totals[key]) if key in block.totals else more
        block.totals[key] = summed.astype("<f8").tobytes()


def read(period: Period, share: float) -> Iterator[tuple[float, Totals]]:
    for block in period.blocks:
        yield block.end, {key: scaled(_read(own), share) for key, own in block.totals.items()}


def size(period: Period) -> int:
    """In bytes."""
    return sum(len(key) + len(own) for block in period.blocks for key, own in block.totals.items())


def _read(stored: bytes) -> Floats:
    return np.frombuffer(stored, "<f8").reshape(-1, COLUMNS)
