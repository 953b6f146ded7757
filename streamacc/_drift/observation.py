"""What a domain's baselines are compared with, and learn from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from streamacc._methods.contract import Solution
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table


@dataclass(frozen=True, eq=False)
class Observation:
    """A domain's window at one refresh."""

    table: Table
    solution: Solution | None  # the leading method's
    finished_panes: Callable[[], Sequence[tuple[float, float, Table]]]  # start, end and counts
    now: float
    segments: Mapping[SegmentKey, Table] = field(default_factory=dict)  # as in the record
