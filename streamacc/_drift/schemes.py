"""What a baseline is made of, and what compares a window with it, for each kind of question."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from streamacc._config.domain import DomainSettings
from streamacc._drift.blocks import learnt_block, merged
from streamacc._drift.comparison import Comparison
from streamacc._drift.gap_blocks import learnt_gaps, merged_gaps
from streamacc._drift.gap_comparison import GapComparison
from streamacc._drift.observation import Observation
from streamacc._summaries.table import Table
from streamacc._wire.monitors import Block, GapBlock

B = TypeVar("B", Block, GapBlock)
AnyComparison = Comparison | GapComparison


@dataclass(frozen=True)
class Scheme(Generic[B]):
    block: type[B]
    learnt: Callable[[float, float, Table, Observation], B]  # from the panes between two times
    merged: Callable[[B, B], B]
    comparison: Callable[[Sequence[B], Table, DomainSettings, float], AnyComparison]


def scheme_of(settings: DomainSettings) -> Scheme[Any]:
    if classes := len(settings.class_names):
        learnt, merge = partial(learnt_block, classes=classes), partial(merged, classes=classes)
        return Scheme(Block, learnt, merge, Comparison)
    return Scheme(GapBlock, learnt_gaps, merged_gaps, GapComparison)
