"""Examples of one domain, by column: a `Batch` as written, and `Examples` once decoded."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from streamacc._errors import InputError
from streamacc._records.columns import Coded, coded, listed, taken
from streamacc._records.columns import Column as Column
from streamacc._records.rejection import Rejection
from streamacc._summaries.cells import Cells, Floats, Ints

TRUTH = ""  # the true label's name among columns of cells, which no classifier can have


@dataclass(frozen=True, eq=False)
class Batch:
    file: str | None  # None for arrays and records
    lines: Column  # where each example stands in the file, or else its row
    domain: str
    ids: Column
    outputs: Mapping[str, Column]
    truth: Column | None = None
    partial: bool = False  # whether other batches hold more outputs for the same ids
    segments: Mapping[str, Column] = field(default_factory=dict)  # by field
    context: Mapping[str, Column] = field(default_factory=dict)
    times: Floats | None = None  # only for files that are cut into periods
    identified: bool = False  # whether the ids were written in the input, and are not row numbers
    unit: str = "line"  # what `lines` counts in a file

    def __len__(self) -> int:
        return len(self.lines)

    def example(self, row: int) -> dict[str, Any]:
        """One example's outputs by classifier."""
        return {name: column[row] for name, column in self.outputs.items()}

    def take(self, rows: Ints) -> "Batch":
        def of_each(columns: Mapping[str, Column]) -> dict[str, Column]:
            return {name: taken(column, rows) for name, column in columns.items()}

        return replace(
            self,
            lines=taken(self.lines, rows),
            ids=taken(self.ids, rows),
            outputs=of_each(self.outputs),
            truth=None if self.truth is None else taken(self.truth, rows),
            segments=of_each(self.segments),
            context=of_each(self.context),
            times=None if self.times is None else self.times[rows],
        )

    def error(self, row: int, problem: str, column: str | None = None) -> InputError:
        """Name a `column` if the cause may be that it is no classifier at all."""
        place = f"{self.file}, {self.unit}" if self.file else "row"
        if column is not None:
            way_out = f'pass --ignore "{column}"' if self.file else "leave it out"
            problem += f'. If "{column}" is not a classifier, {way_out}'
            roles = "--column" if self.file else "`columns`"
            problem += (
                f"; if each row is one output, name its id, classifier and output with {roles}"
            )
        return InputError(f"{place} {self.lines[row]}: {problem}")


Block: TypeAlias = Sequence[Batch]  # the batches of a run of lines, in which domains may alternate
Source: TypeAlias = Callable[[], Iterable[Block]]  # each call starts again from the top


@dataclass(frozen=True, eq=False)
class Examples:
    domain: str
    classifiers: tuple[str, ...]
    cells: Cells  # examples × classifiers
    ids: Column  # a stream keeps them only where they are needed
    order: Column = ()  # sorts the examples of a block as they were written
    truth: Cells | None = None
    segments: Mapping[str, Column] = field(default_factory=dict)  # by field
    context: Mapping[str, Column] = field(default_factory=dict)
    times: Floats | None = None  # only for files that are cut into periods

    @property
    def keys(self) -> list[str]:
        return id_keys(self.ids)

    def values_of(self, fields: Iterable[str]) -> dict[str, Coded]:
        """These fields of `segments`, with None throughout for one that is lacking."""
        given, size = self.segments, len(self.cells)
        return {name: coded(given[name] if name in given else [None] * size) for name in fields}


def id_keys(ids: Column) -> list[str]:
    """The ids as they are compared: 17, "17" and "17 " are one example."""
    try:
        return list(map(str.strip, ids))
    except TypeError:
        return [str(example_id).strip() for example_id in listed(ids)]


def checked_id(example_id: object, longest: int) -> str:
    """One id as `id_keys` gives it, if it is fit to be stored."""
    text = str(example_id).strip()
    if not 0 < len(text) <= longest:
        raise Rejection("invalid_record", f"an id is 1 to limits.name_length, {longest}, long")
    return text
