"""The one decoder: a table's examples become cells, within the limits on names and their number."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from streamacc._config.config import Config
from streamacc._errors import ConfigError
from streamacc._kinds import KINDS
from streamacc._kinds.classes.kind import OutputReader
from streamacc._kinds.kind import CellReader
from streamacc._records.batch import TRUTH, Batch, Coded, Column, Examples
from streamacc._records.record import checked_name
from streamacc._records.rejection import Rejection
from streamacc._results import Notice
from streamacc._summaries.cells import NO_OUTPUT, Bools, Cells, bins_of, cell_of
from streamacc._summaries.key import TableKey, linked_column, split_column

_MOST_LAYOUTS = 256  # sparse ensembles name a different few in every record
_OFTEN = 0.05
RARE = 0.01  # of the true labels

# True labels would be judged by the classifiers, and sway the verdict on each of them.
NAME_OF_TRUTH = re.compile(
    r"((ground|gold|true|y)[ _-]?)?truth|(gold|true)[ _-]?(label|class|answer)|y_true",
    re.IGNORECASE,
)
_UNREAD = (
    "This is named as true labels are, so its outputs are not read. Send true labels as late "
    "labels or as an audit's answers; if it is a classifier, rename it."
)

_look_up = CellReader.__getitem__  # twice as quick as `[]`, on a subclass of dict


class _Unread(CellReader):
    def __missing__(self, value: Any) -> int:
        return NO_OUTPUT


class Layout:
    """Reads the outputs of examples that name the same classifiers in the same order."""

    __slots__ = ("_reader_of_all", "_readers", "_unnamed", "cell", "classifiers", "silence")

    def __init__(self, readers: Mapping[str, CellReader], named: int, cell: np.dtype[Any]) -> None:
        self.cell = cell
        self.classifiers = tuple(readers)
        self.silence = tuple(reader[None] for reader in readers.values())
        self._readers = tuple(readers.values())[:named]
        # A classifier whose silence stands for a class answers even where it is not named.
        self._unnamed = self.silence[named:]
        self._reader_of_all = None if self._unnamed else _common_reader(self._readers)

    def row(self, outputs: Mapping[str, Any]) -> list[int]:
        """The fast path, for one example."""
        try:
            return [*map(_look_up, self._readers, outputs.values()), *self._unnamed]
        except TypeError:  # a list or an object: a score for each class
            pairs = zip(self._readers, outputs.values(), strict=True)
            return [*(reader.read(output) for reader, output in pairs), *self._unnamed]

    def rows(self, batch: Batch) -> Cells:
        columns = batch.outputs.values()
        # A record's columns are short, so one pass over them all saves most of numpy's overhead.
        if self._reader_of_all is not None and all(type(column) is list for column in columns):
            together = self._reader_of_all.read_plain_numbers(reduce(iadd, columns, []))
            if together is not None and together.all():
                return together.reshape(len(columns), len(batch)).T.copy()
        cells = np.empty((len(batch), len(self.classifiers)), self.cell)
        for index, (name, column) in enumerate(batch.outputs.items()):
            cells[:, index] = _read(self._readers[index], column, name)
        cells[:, len(self._readers) :] = self._unnamed
        return cells


class Decoder:
    """Knows a table's classifiers as they appear. `held` domains count against their limit."""

    def __init__(self, config: Config, key: TableKey, held: int | None = None) -> None:
        self.key = key
        self.layouts: dict[tuple[str, ...], Layout] = {}
        self._config = config
        self._readers: dict[str, CellReader] = {}
        if not key.linked:
            checked_name(key.name, "domain", config.limits.name_length)
        if held is not None and held >= config.limits.domains:
            raise Rejection("too_many_domains", f"over limits.domains, {config.limits.domains:,}")
        try:
            self.settings = config.settings(key)
        except ConfigError as error:  # globs that are sound apart can clash on one name
            raise Rejection("invalid_name", f"the domain's settings clash: {error}") from None
        self.kind = KINDS[self.settings.kind]
        self._truth_reader = self.kind.reader(self.settings, TRUTH)
        self._watch = self.kind.watch()
        self._of_truth: dict[str, Notice] = {}  # by code

    def decode(self, batch: Batch, other_classes: bool = False) -> Examples:
        """With `other_classes`, a rare true label that is no class is read as one past the last."""
        layout = self.layout(tuple(batch.outputs), lambda layout: layout.rows(batch))
        truth = None if batch.truth is None else self._truth(batch.truth, other_classes)
        about = batch.ids, batch.lines, truth, batch.segments, batch.context, batch.times
        return Examples(batch.domain, layout.classifiers, layout.rows(batch), *about)

    def watched(self, counted: Sequence[Examples]) -> list[Examples]:
        """Whole examples that are about to be counted, with only the true labels that are sound."""
        if not any(len(examples.cells) for examples in counted):
            return list(counted)  # they have all gone to a join, and their texts wait for them
        readers = [r for r in (*self._readers.values(), self._truth_reader) if r.texts]
        texts = {cell: text for reader in readers for cell, text in reader.texts.items()}
        for reader in readers:
            reader.texts = {}
        watched = []
        for examples in counted:
            watched.append(self._vetted(examples, texts))
            self._watch.add(watched[-1], texts)
        return watched

    def _vetted(self, examples: Examples, texts: Mapping[int, str]) -> Examples:
        cells, truth = examples.cells, examples.truth
        if truth is None:
            return examples
        if several := self._truth_reader.several:
            cells = self.kind.accepting(cells, [several.get(t, t) for t in truth.tolist()])
        usable, notice = self.kind.vetted(self.settings, truth, cells, texts)
        self._of_truth |= {notice.code: notice} if notice else {}
        return replace(examples, cells=cells, truth=np.where(usable, truth, NO_OUTPUT))

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """Of all that has been watched, since `forget_unused`."""
        unread = (name for name, reader in self._readers.items() if isinstance(reader, _Unread))
        of_names = (Notice("truth_among_outputs", _UNREAD, (name,)) for name in unread)
        return *of_names, *self._watch.warnings(), *self._of_truth.values()

    def filled(self, name: str, column: Column, cells: Cells) -> Bools:
        """Which of a decoded column's `cells` were not left empty."""
        filled: Bools = cells != self._readers[name][None]
        if name in self.settings.missing:  # its silence has the same cell as one of the classes
            plain = self.kind.reader(replace(self.settings, missing={}), name)
            filled |= _read(plain, column) != NO_OUTPUT
        return filled

    def layout_of(self, outputs: Mapping[str, Any]) -> Layout:
        return self.layout(tuple(outputs), lambda layout: layout.row(outputs))

    def layout(
        self, named: tuple[str, ...], trial: Callable[[Layout], object] | None = None
    ) -> Layout:
        """New classifiers take no place if `trial` rejects the record that names them."""
        if (layout := self.layouts.get(named)) is not None:
            return layout
        names = dict.fromkeys([*named, *self._implied(named)])
        known, limit = len(self._readers.keys() | names), self._config.limits.classifiers
        if known > self.kind.most_classifiers:
            problem = f"`kind: {self.settings.kind}` takes at most {self.kind.most_classifiers}"
            raise Rejection("too_many_classifiers", f"{problem} classifiers")
        if known > limit and not self.key.linked:
            raise Rejection("too_many_classifiers", f"over limits.classifiers, {limit}")
        readers = {name: self._readers.get(name) or self._new_reader(name) for name in names}
        layout = Layout(readers, len(named), self.kind.cell)
        if trial is not None and not readers.keys() <= self._readers.keys():
            trial(layout)
        self._readers |= readers
        if len(self.layouts) >= _MOST_LAYOUTS:
            self.layouts.clear()
        self.layouts[named] = layout
        return layout

    def not_exclusive(self, examples: int) -> bool:
        """Whether scores by class often missed a sum of 1, in the examples since the last call."""
        often = False
        for reader in self._readers.values():
            often |= reader.not_exclusive > _OFTEN * examples
            reader.not_exclusive = 0
        return often

    def forget_unused(self) -> None:
        """Make room for new classifiers in place of those not named since the last call."""
        used = {name for layout in self.layouts.values() for name in layout.classifiers}
        self._readers = {name: reader for name, reader in self._readers.items() if name in used}
        self.layouts.clear()
        self._watch = self.kind.watch()

    def _implied(self, named: Sequence[str]) -> list[str]:
        if not self.key.linked:
            return list(self.settings.missing)
        domains = dict.fromkeys(split_column(column)[0] for column in named)
        return [linked_column(d, name) for d in domains for name in self._config.domain(d).missing]

    def _new_reader(self, name: str) -> CellReader:
        if self.key.linked:
            domain, classifier = split_column(name)
            settings = self._config.domain(domain)
        else:
            classifier = checked_name(name, "classifier", self._config.limits.name_length)
            settings = self.settings
        if NAME_OF_TRUTH.fullmatch(classifier):
            return _Unread(classifier)
        return self.kind.reader(settings, classifier)

    def _truth(self, column: Column, other_classes: bool) -> Cells:
        reader, classes = self._truth_reader, self.settings.class_names
        if not classes:
            return _read(reader, column)
        with suppress(Rejection):
            if not bins_of(cells := _read(reader, column)).any():
                return cells
        cells = np.full(len(column), cell_of(len(classes)), np.uint16)
        strays = []
        for row, value in enumerate(column):
            if (label := reader.label(value)) is not None:
                cells[row] = cell_of(label) if label >= 0 else NO_OUTPUT
            else:
                strays.append(row)
        if len(strays) > other_classes * RARE * len(column):
            problem = f"the true label {str(column[strays[0]])!r} is not {reader.expected}"
            problem += reader.advice
            way_out = "; list the `classes`, and for scores name the `positive` one"
            problem += way_out * (self.settings.classes is None)
            raise Rejection("invalid_output", problem).at(strays[0])
        return cells


def _common_reader(readers: Sequence[CellReader]) -> OutputReader | None:
    """One that reads numbers as each of them does, if they all do so alike."""
    alike = [reader for reader in readers if isinstance(reader, OutputReader)]
    rules = {reader.number_rules for reader in alike}
    return alike[0] if len(alike) == len(readers) and len(rules) == 1 else None


def _read(reader: CellReader, column: Column, name: str | None = None) -> Cells:
    try:
        if isinstance(column, Coded):
            return reader.read_all(column.distinct).take(column.codes)
        return reader.read_all(column)
    except Rejection as rejection:
        row = next(row for row, value in enumerate(column) if not reader.accepts(value))
        raise rejection.at(row, name) from None
