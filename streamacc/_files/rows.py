"""A table, from a file or from memory: its columns get roles, its rows become batches."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._files.outputs import check_not_scores, with_scores_gathered
from streamacc._files.times import times_of
from streamacc._records.attributes import Fields
from streamacc._records.batch import Batch, Batches, Coded, Column, Texts, coded, id_keys, listed

ID, DOMAIN, TIMESTAMP, CLASSIFIER, OUTPUT = "id", "domain", "timestamp", "classifier", "output"
TRUTH_COLUMN = "truth"
ROLES = ID, DOMAIN, TIMESTAMP, CLASSIFIER, OUTPUT  # each is also the usual name of its column
INDEX = ""  # the row index that pandas and R write has no name, or one of these:
_INDEXES = INDEX, "Unnamed: 0", "__index_level_0__"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # names by role
    lenient: bool = False  # whether those may be missing, as from a reference
    ignore: Collection[str] = ()
    truth: str | None = None
    times: bool = False  # whether each example's time is wanted
    any_times: bool = False  # whether it is read where there is one
    encoding: str = "utf-8"
    domain: str | None = None  # of rows that name none; by default, the file's name
    topic: str = ""  # whose mapping is tried first; by default, the domain
    advice: str = ""  # for when an output is not understood
    scores: Sequence[str] = ()  # how the columns of a classifier's scores by class begin
    constants: Mapping[str, str] = field(default_factory=dict)  # columns that its path gives


AS_WRITTEN = ReadOptions()


@dataclass(frozen=True)
class Roles:
    """The columns that are read, by name."""

    id: str | None
    domain: str | None
    timestamp: str | None
    truth: str | None
    classifier: str | None  # only in a long table
    outputs: list[str]
    segments: dict[str, str]  # by field
    context: dict[str, str]

    @property
    def names(self) -> set[str]:
        single = self.id, self.domain, self.timestamp, self.truth, self.classifier
        many = *self.outputs, *self.segments.values(), *self.context.values()
        return {name for name in (*single, *many) if name is not None}

    def without(self, outputs: Collection[str]) -> "Roles":
        return replace(self, outputs=[name for name in self.outputs if name not in outputs])


def find_roles(
    names: Sequence[str], config: Config, options: ReadOptions, where: str | None
) -> Roles:
    """`where` names a file's header in an error, and is None for a table in memory."""
    columns = _Columns([*names, *options.constants], options, where)
    settings = config.all_domain_settings
    segments = columns.each(name for domain in settings for name in domain.segments)
    context = columns.each(name for domain in settings for name in domain.audit.context)
    truth = None if options.truth is None else columns.take(options.truth)
    found = {role: columns.of(role) for role in (ID, DOMAIN, TIMESTAMP)}
    long = columns.find(CLASSIFIER) and columns.find(OUTPUT)
    if long or options.columns.keys() & {CLASSIFIER, OUTPUT}:
        found |= {role: columns.of(role) for role in (CLASSIFIER, OUTPUT)}
    classifier, output = found.get(CLASSIFIER), found.get(OUTPUT)
    if classifier and not output:
        raise columns.lack(OUTPUT, "a row for each output needs a column of outputs")
    if classifier and found[ID] is None:
        raise columns.lack(ID, "a row for each output needs an id column to join them")
    if options.times and found[TIMESTAMP] is None:
        raise columns.lack(TIMESTAMP, "periods need a timestamp column")
    if not (outputs := [output] if output else columns.left) and truth is None:
        raise columns.error("no column is left to be a classifier")
    timestamp = found[TIMESTAMP] if options.times or options.any_times else None
    return Roles(found[ID], found[DOMAIN], timestamp, truth, classifier, outputs, segments, context)


class _Columns:
    def __init__(self, names: Sequence[str], options: ReadOptions, where: str | None) -> None:
        self._all = names
        self._names = [name for name in dict.fromkeys(names) if name not in options.ignore]
        self._options = options
        self._where = where
        self._taken = {*_INDEXES, *options.constants}

    @property
    def left(self) -> list[str]:
        return [name for name in self._names if name not in self._taken]

    def find(self, wanted: str, among: Sequence[str] | None = None) -> str | None:
        names = self._names if among is None else among
        if wanted == INDEX:
            return next((name for name in names if name in _INDEXES), None)
        alike = (name for name in names if name.casefold() == wanted.casefold())
        return wanted if wanted in names else next(alike, None)

    def take(self, wanted: str, among: Sequence[str] | None = None) -> str | None:
        if (found := self.find(wanted, among)) is not None:
            self._taken.add(found)
        return found

    def each(self, fields: Iterable[str]) -> dict[str, str]:
        return {name: found for name in fields if (found := self.take(name, self._all))}

    def of(self, role: str) -> str | None:
        """The column of a role's usual name is no classifier, even if another has the role."""
        chosen, usual = self._options.columns, self.take(role)
        if role in chosen and (found := self.take(chosen[role])) is not None:
            return found
        if role in chosen and not self._options.lenient:
            listing = ", ".join(filter(None, self._names[:50]))
            raise self.error(f'the {role} "{chosen[role]}" is not one of the columns: {listing}')
        return None if usual in chosen.values() else usual

    def lack(self, role: str, problem: str) -> InputError:
        way = f"--column {role}=NAME" if self._where else f'columns={{"{role}": NAME}}'
        return self.error(f"{problem}; name it with {way}")

    def error(self, problem: str) -> InputError:
        return InputError(f"{self._where}: {problem}" if self._where else problem)


@dataclass(frozen=True)
class TableRows:
    file: str | None
    lines: Column
    numbers: Column  # each row's number among the rows, from 0
    columns: Mapping[str, Column]
    unit: str = "line"


def batches_of(rows: TableRows, roles: Roles, config: Config, options: ReadOptions) -> Batches:
    """A batch for each domain, and in a long table for each of its classifiers."""
    same = np.zeros(len(rows.lines), np.uint8)
    columns = {name: Coded([value], same) for name, value in options.constants.items()}
    table = {**columns, **rows.columns}
    whole = Batch(
        rows.file,
        rows.lines,
        options.domain or "",
        rows.numbers if roles.id is None else _ids(table[roles.id]),
        {name: table[name] for name in roles.outputs},
        None if roles.truth is None else table[roles.truth],
        segments={field: table[name] for field, name in roles.segments.items()},
        context={field: table[name] for field, name in roles.context.items()},
        identified=roles.id is not None,
        unit=rows.unit,
        advice=options.advice,
    )
    whole = with_scores_gathered(whole, options.scores)
    if not options.lenient:  # a reference may have features that sum to 1
        check_not_scores(whole)
    if roles.timestamp is not None:
        whole = replace(whole, times=times_of(whole, table[roles.timestamp]))
    if roles.domain is None and roles.classifier is None:
        return [_described(whole, config)]
    domains = Coded([whole.domain], same) if roles.domain is None else _names(table[roles.domain])
    classifiers = None if roles.classifier is None else _names(table[roles.classifier])
    batches = _split(whole, domains, classifiers)
    heeded = (b for b in batches if not (b.partial and next(iter(b.outputs)) in options.ignore))
    return [_described(batch, config) for batch in heeded]


def _split(whole: Batch, domains: Coded, classifiers: Coded | None) -> Iterator[Batch]:
    keys = domains.codes.astype(np.int64)
    if classifiers is not None:
        keys = keys * len(classifiers.distinct) + classifiers.codes
    keys = keys.astype(np.min_scalar_type(keys.max(initial=0)))  # small ones sort far quicker
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(keys[order]))) if len(keys) else ():
        batch = whole.take(rows)
        if classifiers is None:  # a column may belong to other domains only
            outputs = {name: column for name, column in batch.outputs.items() if holds_any(column)}
        else:
            outputs = dict(zip([classifiers[rows[0]]], batch.outputs.values(), strict=True))
        partial = classifiers is not None
        yield replace(batch, domain=domains[rows[0]], outputs=outputs, partial=partial)


def _described(batch: Batch, config: Config) -> Batch:
    """With the segments and the context that its domain's settings name, as text."""
    if not (batch.segments or batch.context):
        return batch

    def texts(fields: Fields, columns: Mapping[str, Column]) -> dict[str, Column]:
        plain = {name: columns.get(name, [None] * len(batch)) for name in fields.names}
        return {name: fields.column(column) for name, column in plain.items()}

    segments, context = Fields.of(config.domain(batch.domain))
    return replace(
        batch, segments=texts(segments, batch.segments), context=texts(context, batch.context)
    )


def holds_any(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind != "f" or not np.isnan(column).all()
    values = column.distinct if isinstance(column, Coded) else column
    return any(value is not None and not (isinstance(value, str) and not value) for value in values)


def _names(column: Column) -> Coded:
    if isinstance(column, Coded):
        return Coded(list(map(_name, column.distinct)), column.codes)
    return coded(list(map(_name, listed(column))))


def keys_of(ids: Column) -> list[str]:
    """A table's ids as its examples come to have them."""
    return id_keys(_ids(ids))


def _ids(column: Column) -> Column:
    """Where a frame has made floats of whole numbers, 17.0 is still the id 17."""
    whole = isinstance(column, np.ndarray) and column.dtype.kind != "f"
    return column if whole or isinstance(column, Texts) else list(map(_name, listed(column)))


def _name(value: Any) -> str:
    if isinstance(value, float) and (value != value or value.is_integer()):
        return "" if value != value else str(int(value))
    return "" if value is None else str(value)
