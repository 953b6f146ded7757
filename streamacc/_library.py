"""The library: the daemon's estimators, on tables in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamacc._config.config import CALIBRATED, Config, parse_config
from streamacc._config.convert import as_mapping, refuse_unknown
from streamacc._config.domain import DomainSettings
from streamacc._config.spelling import as_number
from streamacc._dataset.assess import estimated, in_one_family, with_file_defaults
from streamacc._dataset.dataset import Dataset, count_dataset
from streamacc._errors import ConfigError, InputError
from streamacc._estimating.assess import DomainWindow
from streamacc._estimating.board import DomainView
from streamacc._estimating.thresholds import why_none
from streamacc._files.arrays import Arrays
from streamacc._files.gold import Gold, Sheets, clock, written_labels
from streamacc._files.references import is_by_domain, with_given_reference
from streamacc._files.rows import AS_WRITTEN, ROLES, TRUTH_COLUMN, ReadOptions, keys_of
from streamacc._files.sheets import Sheet
from streamacc._kinds import KINDS
from streamacc._kinds.tally import Tally
from streamacc._labels.audit.sheet import SheetRows
from streamacc._methods.contract import Options
from streamacc._methods.evidence import Evidence
from streamacc._results import Estimate, Notice, Threshold
from streamacc._summaries.reference import Reference
from streamacc._wire.framing import StoredTable, pack, unpack
from streamacc._wire.monitors import StoredSheet

_NOT_FOR_TABLES = {"methods", "classifiers", "family", "window", "join", "audit", "drift"}
_DOMAIN_KEYS = [f.name for f in fields(DomainSettings) if f.name not in _NOT_FOR_TABLES]
_ESTIMATION_KEYS = [f.name for f in fields(Options)]
_SECTIONS = ["constraints", "domains", "limits"]


@dataclass(frozen=True, eq=False)
class Labels:
    """A combined label for each example, in order, and the chance that it is right."""

    labels: NDArray[Any]
    confidence: NDArray[np.float64]
    estimate: Estimate
    ids: list[Any] | None = None  # if the table has them


@dataclass(frozen=True, eq=False)
class Thresholds:
    """What each threshold would give. The estimate has their `basis`, and any warnings."""

    rows: list[Threshold]  # by classifier, and then ascending
    best: dict[str, Threshold]  # by classifier
    estimate: Estimate


def estimate(outputs: Any, method: str | None = None, **settings: Any) -> Estimate:
    """Estimate each classifier's error rate from its outputs on the same examples.

    `outputs` is a data frame, a mapping from classifiers to columns, or an array of examples ×
    classifiers. An output is a label or a score; None and NaN are no output. `settings` are keys
    of the config, such as `threshold`, `classes`, `groups` and `seed`.

    `reference` is a table of the same classifiers' outputs with true labels in the column `truth`.
    `gold` is a table of true labels for some of these examples, with the columns `id` and `label`,
    and `probability` unless they are random or complete. With either, the method is `calibrated`,
    and otherwise `auto`.

    Outputs that cannot be estimated give a result whose `status` and `reason` say why.
    """
    return Counts(outputs, **settings).estimate(method)


def label(outputs: Any, method: str | None = None, **settings: Any) -> Labels:
    """Combine each example's outputs into one label. Raises InputError if there is no estimate."""
    (labels,) = _labels({None: outputs}, method, settings).values()
    return labels


def thresholds(outputs: Any, **settings: Any) -> Thresholds:
    """What each threshold would give each classifier that has scores, and which is best.

    That is by cost if `costs` are given, and otherwise by F1. It takes what `estimate` takes, and
    raises InputError if there are no scores, or neither a `reference` nor `gold`.
    """
    return Counts(outputs, **settings).thresholds()


def estimate_domains(
    tables: Mapping[str, Any], method: str | None = None, **settings: Any
) -> dict[str, Estimate]:
    """As `estimate`, for several domains, which the coupled methods and `logic` solve together.

    `reference` is one table for them all, or a mapping from domains to tables. So is `gold`, whose
    one table has a column `domain`.
    """
    _, gold = _counted(_named(tables), method, settings)
    found = dict(gold.estimated(gold.dataset))
    return {domain: found[str(domain)].view.leading for domain in tables}


def label_domains(
    tables: Mapping[str, Any], method: str | None = None, **settings: Any
) -> dict[str, Labels]:
    """As `label`, for several domains. `logic` links them by the column `id`, or else by row."""
    found = _labels(_named(tables), method, settings)
    return {domain: found[str(domain)] for domain in tables}


class Counts:
    """How often each pattern of outputs occurred, which is all that an estimate needs.

    Takes what `estimate` takes. Counts add exactly with `+` and `sum`, and can be pickled.
    """

    def __init__(self, outputs: Any, **settings: Any) -> None:
        _, gold = _counted({None: outputs}, None, settings)
        (window,) = gold.dataset.windows()
        self._domain, self._config = window.domain, gold.dataset.config
        self._table, self._warnings = window.table, window.warnings
        self._reference = self._config.reference(window.domain)
        self._gold, self._late = gold.rows.get(window.domain), gold.late

    @property
    def classifiers(self) -> tuple[str, ...]:
        return self._table.classifiers

    @property
    def examples(self) -> int:
        """How many examples had at least one output."""
        return self._table.examples

    def estimate(self, method: str | None = None, reference: Any = None) -> Estimate:
        return self._view(method, reference).leading

    def thresholds(self, reference: Any = None) -> Thresholds:
        view = self._view(None, reference)
        if not (rows := view.thresholds.rows() if view.thresholds else []):
            settings = self._config.domain(self._domain)
            way_out = "give true labels of both classes as `reference` or `gold`"
            raise InputError(
                f"no thresholds: {why_none(view.records, self._table, settings, way_out)}"
            )
        return Thresholds(rows, {row.classifier: row for row in rows if row.best}, view.leading)

    def _view(self, method: str | None, reference: Any) -> DomainView:
        known = self._reference
        if reference is not None:
            config = with_given_reference(self._config, reference, AS_WRITTEN)
            if config.references:
                config.references.check(config, [self._domain])
            known = config.reference(self._domain)
        method = method or (CALIBRATED if known or self._gold or self._late else None)
        config = self._config.overridden({"methods": _config(method, {}).methods(self._domain)})
        window = DomainWindow(self._domain, self._table, {}, self._warnings, Evidence(known))
        sheets = {self._domain: self._gold} if self._gold else {}
        ((_, found),) = estimated([window], {}, config, sheets, self._late, clock())
        return found.view

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Counts):
            return NotImplemented
        if not (self._table and other._table):
            return self if self._table else other
        self._refuse_late("added", other)
        if self._config.decoding_hash(self._domain) != other._config.decoding_hash(other._domain):
            raise InputError(
                "these counts read outputs differently, so they cannot be added; "
                "give both the same settings, and the same `classes` unless they are binary"
            )
        # In a pickle of 1.1.0 a reference has no segments or steps; nor segments if none are named.
        known = [counts._reference for counts in (self, other) if counts._reference]
        wholes = [replace(reference.labelled, segments={}, scores=None) for reference in known]
        if wholes[:1] != wholes[-1:]:
            raise InputError("these counts have different references; give one to `estimate`")
        total = object.__new__(type(self))
        total._domain, total._config, total._late = self._domain, self._config, {}
        total._reference = max(known, key=_detail, default=None)
        sheets = [counts._gold for counts in (self, other) if counts._gold]
        total._gold = SheetRows.together(sheets) if sheets else None
        tally = Tally(self._config.domain(self._domain).max_binned, self._config.limits.patterns)
        tally.merge([self._table, other._table])
        total._table = tally.table()
        total._warnings = tuple(dict.fromkeys(self._warnings + other._warnings + tally.warnings))
        return total

    def __radd__(self, other: int) -> Self:
        return self if other == 0 else NotImplemented  # where `sum` starts

    def __getstate__(self) -> bytes:
        """In the versioned format, so that a pickle does not depend on our private classes."""
        self._refuse_late("pickled")
        known = vars(self._config.domain(self._domain)) | vars(self._config.estimation)
        settings = {key: known[key] for key in _DOMAIN_KEYS + _ESTIMATION_KEYS}
        settings["limits"] = {"classes": self._config.limits.classes}
        del settings["reference"], settings["truth"]
        if self._reference:
            settings["reference"] = pack(StoredTable.of(self._reference.labelled))
        if self._gold:
            settings["gold"] = pack(self._gold.stored())
        warnings = [(w.code, w.message, w.classifiers) for w in self._warnings]
        if warnings := warnings + list(self._reference.warnings if self._reference else ()):
            settings["warnings"] = warnings
        return pack((self._domain, settings, StoredTable.of(self._table)))

    def __setstate__(self, state: bytes) -> None:
        self._domain, settings, stored = unpack(state, tuple[str, dict[str, Any], StoredTable])
        labelled, warnings = settings.pop("reference", None), settings.pop("warnings", ())
        gold = settings.pop("gold", None)
        self._config, self._table, self._late = _config(None, settings), stored.table(), {}
        kind = KINDS[self._config.domain(self._domain).kind]
        self._gold = gold and SheetRows.read(unpack(gold, StoredSheet), kind)
        classes = len(self._config.domain(self._domain).class_names)
        self._reference = labelled and Reference(unpack(labelled, StoredTable).table(), classes)
        self._warnings = tuple(Notice(code, said, tuple(names)) for code, said, names in warnings)

    def _refuse_late(self, done: str, *others: Self) -> None:
        if any(counts._late for counts in (self, *others)):
            problem = f"counts with late labels cannot be {done}, since those are judged together"
            raise InputError(f"{problem}; give the whole log and its labels to `estimate`")

    def __repr__(self) -> str:
        return f"<Counts of {self.examples:,} examples by {', '.join(self.classifiers)}>"


def _detail(reference: Reference) -> tuple[int, bool]:
    return len(reference.labelled.segments), bool(reference.labelled.scores)


def _config(method: str | None, settings: Mapping[str, Any]) -> Config:
    refuse_unknown(
        settings, _DOMAIN_KEYS + _ESTIMATION_KEYS + _SECTIONS + ["columns", "scores", "gold"], ""
    )

    def among(keys: list[str]) -> dict[str, Any]:
        chosen = ((k, v) for k, v in settings.items() if k in keys and k != "reference")
        return {key: value.tolist() if hasattr(value, "tolist") else value for key, value in chosen}

    try:
        written = {"defaults": among(_DOMAIN_KEYS), "estimation": among(_ESTIMATION_KEYS)}
        config = parse_config(written | among(_SECTIONS))
        config = with_file_defaults(in_one_family(config))
        return config.overridden({"methods": None if method is None else [method]})
    except ConfigError as error:
        message = str(error).removeprefix("defaults.").removeprefix("estimation.")
        raise ConfigError(message.replace("methods:", "method:", 1)) from None


def _named(tables: Mapping[str, Any]) -> dict[str | None, Any]:
    if not isinstance(tables, Mapping):
        raise InputError("expected a mapping from each domain's name to its table of outputs")
    return {str(domain): table for domain, table in tables.items()}


def _counted(
    tables: Mapping[str | None, Any], method: str | None, settings: Mapping[str, Any]
) -> tuple[list[Arrays], Gold]:
    """The table under None has the domain that its own column names."""
    config, columns = _config(method, settings), as_mapping(settings.get("columns"), "columns")
    refuse_unknown(columns, ROLES, "columns")
    scores = settings.get("scores", ())
    options = ReadOptions(
        columns={role: str(name) for role, name in columns.items()},
        scores=[scores] if isinstance(scores, str) else list(scores),
        any_times=config.takes_late_labels,
    )
    config = with_given_reference(config, settings.get("reference"), options)
    if config.references:  # the tables may well have the same columns
        options = replace(options, truth=TRUTH_COLUMN)
    sources = [Arrays(table, config, replace(options, domain=d)) for d, table in tables.items()]
    if (gold := settings.get("gold")) is None:
        return sources, Gold({}, count_dataset(sources, config))
    config = replace(config.overridden({"audit": {"random_labels": True}}), gold=True)
    sheets: Sheets
    if isinstance(gold, str | PathLike):
        sheets = {None: Sheet.read(Path(gold), config, options)}
    elif is_by_domain(gold):
        sheets = {str(domain): Sheet.of(table, options) for domain, table in gold.items()}
    else:
        sheets = {None: Sheet.of(gold, options)}
    sheet = sheets.get(None) if None in tables else None
    if sheet and len({sheet.cell(line, "domain") for line in sheet.rows}) == 1:
        sheets = {sources[0].domain: sheet}  # one table has no name that a sheet could know
    return sources, Gold(
        sheets, count_dataset(sources, config, None, written_labels(sheets, config))
    )


def _labels(
    tables: Mapping[str | None, Any], method: str | None, settings: Mapping[str, Any]
) -> dict[str, Labels]:
    sources, gold = _counted(tables, method, settings)
    dataset = gold.dataset
    found = dict(gold.estimated(dataset))
    for record in (each.view.leading for each in found.values() if not each.solution):
        raise InputError(f'cannot label "{record.domain}" ({record.status}): {record.reason}')
    combiners = gold.combiners(found)
    parts: dict[str, list[Any]] = {domain: [] for domain in found}
    ids = {source.domain: source.ids for source in sources}
    joined: dict[str, list[str]] = {d: [] for d in found if dataset.repeats[d].outputs}
    for examples in dataset.examples(found):
        parts[examples.domain].append(combiners[examples.domain](examples))
        if examples.domain in joined:
            joined[examples.domain] += examples.keys
    labels = {}
    for domain, pairs in parts.items():
        numbers, confidence = map(np.concatenate, zip(*pairs, strict=True))
        rows = _places(ids[domain] or [], joined[domain]) if domain in joined else slice(None)
        classes = _classes(dataset, domain)[numbers[rows]]
        labels[domain] = Labels(classes, confidence[rows], found[domain].view.leading, ids[domain])
    return labels


def _places(ids: list[Any], keys: list[str]) -> list[int]:
    """Where each id stands among the examples, which a join reorders, though not empty ones."""
    place = {key: at for at, key in enumerate(keys)}
    unnamed = (at for at, key in enumerate(keys) if not key)
    return [place[key] if key else next(unnamed) for key in keys_of(ids)]


def _classes(dataset: Dataset, domain: str) -> NDArray[Any]:
    """The classes by number: as integers if that is how all of them are written, else as text."""
    names = dataset.config.domain(domain).class_names
    whole = all(f"{as_number(name) or 0:.0f}" == name for name in names)
    return np.array([int(name) for name in names] if whole else names)
