"""Examples of one domain, by column: what files and arrays are both turned into."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from streamacc._errors import InputError

Column: TypeAlias = Sequence[Any] | np.ndarray[Any, Any]

# In any table, these columns describe the example; all others are classifiers.
ID, DOMAIN, TIMESTAMP = "id", "domain", "timestamp"


@dataclass(frozen=True, eq=False)
class Batch:
    file: str | None  # None for arrays
    lines: Sequence[int]  # where each example stands in the file, or its row in the array
    domain: str
    ids: Column
    outputs: Mapping[str, Column]
    truth: Column | None = None
    partial: bool = False  # whether other batches hold more outputs for the same ids

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, row: int, problem: str, column: str | None = None) -> InputError:
        """Name a `column` if the cause may be that it is no classifier at all."""
        place = f"{self.file}, line" if self.file else "row"
        if column is not None:
            way_out = f'pass --ignore "{column}"' if self.file else "leave it out"
            problem += f'. If "{column}" is not a classifier, {way_out}'
            if self.file and column.casefold() in ("model", "judge", "annotator", "worker"):
                problem += "; for a row for each output, name the columns id, classifier and output"
        return InputError(f"{place} {self.lines[row]}: {problem}")


Block: TypeAlias = Sequence[Batch]  # the batches of a run of lines, in which domains may alternate
Source: TypeAlias = Callable[[], Iterable[Block]]  # each call starts again from the top
