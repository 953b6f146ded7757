"""What the user says of a table's columns, and so what each of them holds."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from streamacc._config.config import Config
from streamacc._errors import InputError

ID, DOMAIN, TIMESTAMP, CLASSIFIER, OUTPUT = "id", "domain", "timestamp", "classifier", "output"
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
    encoding: str = "utf-8"
    domain: str | None = None  # of rows that name none; by default, the file's name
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
    if not (outputs := [output] if output else columns.left):
        raise columns.error("no column is left to be a classifier")
    timestamp = found[TIMESTAMP] if options.times else None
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
