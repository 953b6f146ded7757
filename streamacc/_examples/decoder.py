"""Reads one domain's examples into cells."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from streamacc._config.config import Config
from streamacc._config.spelling import spelling
from streamacc._examples.outputs import OutputReader
from streamacc._formats.record import Record, checked_name
from streamacc._formats.rejection import Rejection
from streamacc._summaries.cells import Cells
from streamacc._summaries.key import linked_family, split_column

_MOST_LAYOUTS = 256  # sparse ensembles name a different few in every record
_SCORES_OR_BATCH = (
    "every output is two numbers that sum to 1; give the record an `id` if they are scores for "
    "the two classes, or `ids` if they are a batch"
)
_look_up = OutputReader.__getitem__  # twice as quick as `[]`, on a subclass of dict


class Layout:
    """Reads the outputs of records that name the same classifiers in the same order."""

    __slots__ = ("_unnamed", "classifiers", "readers")

    def __init__(self, readers: Mapping[str, OutputReader], named: int) -> None:
        self.classifiers = tuple(readers)
        self.readers = tuple(readers.values())[:named]
        # A classifier whose silence stands for a class answers even where it is not named.
        self._unnamed = tuple(reader[None] for reader in tuple(readers.values())[named:])

    def row(self, outputs: Mapping[str, Any]) -> list[int]:
        try:
            return [*map(_look_up, self.readers, outputs.values()), *self._unnamed]
        except TypeError:  # a list or an object: a score for each class
            return [*map(OutputReader.read, self.readers, outputs.values()), *self._unnamed]

    def rows(self, columns: Mapping[str, Any], length: int) -> Cells:
        """Cells for a batch, in which a whole column may be null."""
        cells = np.empty((length, len(self.classifiers)), np.uint16)
        for index, (reader, column) in enumerate(zip(self.readers, columns.values(), strict=True)):
            cells[:, index] = reader[None] if column is None else reader.read_all(column)
        cells[:, len(self.readers) :] = self._unnamed
        return cells


class Decoder:
    """Knows a domain's classifiers as they appear, up to the limit on their number."""

    def __init__(self, config: Config, domain: str) -> None:
        self._config = config
        self._linked = linked_family(domain) is not None
        self.settings = config.domain(domain)
        self.layouts: dict[tuple[str, ...], Layout] = {}
        self._readers: dict[str, OutputReader] = {}

    def layout(
        self, classifiers: Sequence[str], trial: Callable[[Layout], object] | None = None
    ) -> Layout:
        """New classifiers take no place if `trial` rejects the record that names them."""
        named = tuple(classifiers)
        if (layout := self.layouts.get(named)) is not None:
            return layout
        implied = () if self._linked else tuple(self.settings.missing)
        names = dict.fromkeys(named + implied)
        limit = self._config.limits.classifiers
        if not self._linked and len(self._readers.keys() | names) > limit:
            raise Rejection("too_many_classifiers", f"over limits.classifiers, {limit}")
        readers = {name: self._readers.get(name) or self._new_reader(name) for name in names}
        layout = Layout(readers, len(named))
        if trial is not None and not readers.keys() <= self._readers.keys():
            trial(layout)
        self._readers |= readers
        if len(self.layouts) >= _MOST_LAYOUTS:
            self.layouts.clear()
        self.layouts[named] = layout
        return layout

    def keep_only(self, classifiers: set[str]) -> None:
        """Forget the classifiers that have left, which makes room for new ones."""
        if not classifiers.issuperset(self._readers):
            self._readers = {n: r for n, r in self._readers.items() if n in classifiers}
            self.layouts.clear()

    def batch_length(self, record: Record) -> int | None:
        """How many examples a record of `outputs` is a batch of; None if it is one example."""
        columns = [column for column in (record.outputs or {}).values() if column is not None]
        lists = [column for column in columns if isinstance(column, list)]
        if record.ids is None and (record.id is not None or self._one_example(columns, lists)):
            return None
        lengths = {len(column) for column in lists}
        if record.ids is not None:
            lengths.add(len(record.ids))
        if len(lengths) > 1 or len(lists) < len(columns):
            raise Rejection("invalid_record", "a batch's ids and outputs are lists of one length")
        (length,) = lengths
        # A column that is null costs a record a few bytes, and us a cell for every row.
        if length * len(record.outputs or ()) > (limit := self._config.limits.record_bytes):
            raise Rejection("too_large", f"a batch has more outputs than {limit:,}; split it")
        return length

    def _one_example(self, columns: list[Any], lists: list[list[Any]]) -> bool:
        """With no id to tell, a list is a batch unless it can only be scores for the classes."""
        if not lists:
            return True
        if self.settings.known_positive is not None:
            if all(map(_like_two_scores, columns)):
                raise Rejection("invalid_record", _SCORES_OR_BATCH)
            return False
        labels = self.settings.class_numbers.keys() | map(spelling, self.settings.aliases)
        return len(lists) < len(columns) or any(
            isinstance(item, float) and 0 < item < 1 and spelling(item) not in labels
            for column in lists
            if len(column) == len(self.settings.class_names)
            for item in column
        )

    def _new_reader(self, name: str) -> OutputReader:
        if self._linked:
            domain, classifier = split_column(name)
            return OutputReader(self._config.domain(domain), classifier)
        checked_name(name, "classifier", self._config.limits.name_length)
        return OutputReader(self.settings, name)


def _like_two_scores(output: Any) -> bool:
    pair = isinstance(output, list) and len(output) == 2 and set(map(type, output)) == {float}
    return pair and math.isclose(sum(output), 1, abs_tol=1e-6)
