"""References: read as any file of outputs is, and counted for each domain that they serve."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain, compress, islice
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from streamacc._config.config import Config
from streamacc._config.domain import PEOPLE, DomainSettings
from streamacc._config.spelling import as_number, plain_figure
from streamacc._dataset.ratings import with_ratings_spelt_out
from streamacc._dataset.scan import NOT_OF_EXAMPLES, Scan
from streamacc._dataset.survey import ClassSurvey
from streamacc._errors import InputError
from streamacc._files.arrays import Arrays
from streamacc._files.examples import read_files
from streamacc._files.rows import AS_WRITTEN, TRUTH_COLUMN, ReadOptions
from streamacc._kinds import KINDS
from streamacc._methods.evidence import NON_ANSWER, UNUSABLE_LABELS
from streamacc._records.attributes import by_segment
from streamacc._records.batch import TRUTH, Batch, Column, Examples, Rereadable, taken
from streamacc._results import Notice
from streamacc._summaries.cells import NO_OUTPUT, Floats, has_output
from streamacc._summaries.reference import Reference
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import EMPTY, Table

_WEIGHT = "weight"  # it is read as a segment is, and so goes with its example through a join
_ANY_DOMAIN = "*"  # what a reader is to call the rows of a reference that name no domain
_GLANCE = 50  # values by which a column is known to hold no outputs

log = logging.getLogger(__name__)


class _WrittenReference:
    """One table of outputs and true labels. If it names no domain, it serves any."""

    def __init__(self, name: str, sources: Iterable[Rereadable], truth_column: str) -> None:
        self.name, self.truth_column = name, truth_column
        self._batches: dict[str, list[Batch]] = {}
        for batch in (batch for source in sources for block in source() for batch in block):
            self._batches.setdefault(batch.domain, []).append(batch)
        self.domains = list(self._batches)
        self.has_truth = any(batch.truth is not None for batch in chain(*self._batches.values()))
        self._counted: dict[tuple[str, ...], Reference] = {}

    def counts(self, config: Config, domain: str) -> Reference:
        """Domains that read it alike share its counts, and so all that is fitted to them."""
        own = domain if domain in self._batches else _ANY_DOMAIN
        settings = config.domain(domain)
        people = str((settings.range.get(PEOPLE), settings.thresholds.get(PEOPLE)))
        key = own, config.decoding_hash(domain), people, *settings.segments
        if key not in self._counted:
            classes = len(settings.class_names)
            examples, notices = self._examples(config, domain)
            doubts = tuple(
                (n.code, n.message, n.classifiers) for n in notices if n.code != NON_ANSWER
            )
            reference = Reference(self._labelled(examples, settings), classes, doubts)
            self._check(reference, config, domain)
            self._counted[key] = reference
        return self._counted[key]

    def batches_of(self, domain: str) -> list[Batch]:
        return self._batches.get(domain) or self._batches.get(_ANY_DOMAIN, [])

    def _labelled(self, examples: list[Examples], settings: DomainSettings) -> Table:
        """Each segment is counted by itself, so that it keeps its scores."""
        whole, parts = [], defaultdict[SegmentKey, list[Table]](list)
        labelled = [
            _with_truth(e) for e in examples if e.truth is not None and has_output(e.truth).any()
        ]
        kind, weights = KINDS[settings.kind], self._weights(labelled, settings)
        for at, each in enumerate(labelled):
            whole.append(kind.count(each.classifiers, each.cells, weights[at] if weights else None))
            for field, values in each.values_of(settings.segments).items():
                sizes, rows = by_segment(field, [values])
                own = weights[at][rows] if weights else None
                tables = kind.count_runs(each.classifiers, each.cells[rows], [*sizes.values()], own)
                for segment, table in zip(sizes, tables, strict=True):
                    parts[segment].append(table)
        present = {segment.field for segment in parts if segment.value}
        summed = Table.sums({s: part for s, part in parts.items() if s.field in present}, NO_OUTPUT)
        return replace(Table.sum(whole, NO_OUTPUT), segments={s: t for s, t in summed.items() if t})

    def _weights(self, labelled: list[Examples], settings: DomainSettings) -> list[Floats] | None:
        """With a mean of 1, or just over, so that they add up to the examples."""
        written = [list(examples.values_of([_WEIGHT])[_WEIGHT]) for examples in labelled]
        if _WEIGHT in settings.segments or not any(chain(*written)):
            return None
        numbers = {text: as_number(plain_figure(text or "", ",")) for text in set(chain(*written))}
        for text, weight in numbers.items():
            if weight is None or not 0 <= weight < np.inf:
                raise InputError(
                    f'{self.name}: the {_WEIGHT} "{text or ""}" is not a number from 0 up. It says '
                    "how many examples of your traffic a row stands for; rename any other column"
                )
        weights = [np.array([numbers[text] for text in texts], np.float64) for texts in written]
        mean = np.concatenate(weights).mean() or 1
        log.info("%s: its rows count by the column %s", self.name, _WEIGHT)
        return [np.ceil(each / mean * 2**20) / 2**20 for each in weights]

    def _examples(self, config: Config, domain: str) -> tuple[list[Examples], tuple[Notice, ...]]:
        if not (batches := self.batches_of(domain)):
            named = ", ".join(islice(self._batches, 10))
            raise InputError(
                f'{self.name} has no example of "{domain}"'
                + (f", only of {named}; with no domain column it would serve any" if named else "")
            )
        if not self.has_truth:
            return [], ()
        if others := _other_columns(batches[0], config.domain(domain)):
            log.info("%s: these columns hold no outputs: %s", self.name, ", ".join(others))
        kept = ((b, {n: c for n, c in b.outputs.items() if n not in others}) for b in batches)
        written = [replace(batch, domain=domain, outputs=outputs) for batch, outputs in kept]
        (source,) = with_ratings_spelt_out([lambda: [written]], config, {domain: self.name})
        (block,) = source()
        # As in any file, rows that share an id are one example, unless they are plainly not.
        surveyed = ClassSurvey(config, {}, [])
        scan = Scan(surveyed)
        apart = list(chain.from_iterable(scan.examples([block])))
        if not (repeated := scan.repeated()):
            return apart, scan.decoder_warnings(domain)
        scan = Scan(surveyed, repeated)
        joined = list(chain.from_iterable(scan.examples([block])))
        unlike = scan.repeats[domain].of_different_examples
        for notice in (NOT_OF_EXAMPLES,) if unlike else scan.repeats[domain].warnings:
            log.warning("%s: %s", self.name, notice.message)
        return apart if unlike else joined, scan.decoder_warnings(domain)

    def _check(self, reference: Reference, config: Config, domain: str) -> None:
        examples, needed = reference.table.examples, max(1, config.estimation.min_examples)
        for code, message, _ in reference.warnings:
            if code == UNUSABLE_LABELS:
                raise InputError(f"{self.name}: {message}")
        if not len(reference.labelled):
            raise InputError(
                f"{self.name} has no true labels; a reference holds them beside its outputs, "
                f'in the column "{self.truth_column}". Rename yours, or name it to a file command '
                "with --truth"
            )
        if examples < needed:
            raise InputError(
                f"{self.name} has {examples:,} examples with an output and a true label, and a "
                f"reference needs {needed:,} (min_examples); a thousand or more is better"
            )
        if reference.classes and np.count_nonzero(reference.class_counts) < 2:
            names = config.domain(domain).class_names
            lacking = ", ".join(
                f'"{name}"' for name in compress(names, reference.class_counts == 0)
            )
            raise InputError(
                f"{self.name} has no example of the class {lacking}; "
                "a reference needs the classes in their usual shares"
            )


class References:
    """The references of a config, by the text of their `reference` key."""

    def __init__(self, written: Mapping[str, _WrittenReference]) -> None:
        self._written = written
        self._unfit: dict[str, Reference] = {}
        self.domains = [domain for each in written.values() for domain in each.domains]
        self.truth_columns = {each.truth_column for each in written.values()}

    def of(self, config: Config, domain: str) -> Reference | None:
        """A domain that its reference does not suit gets an empty one, and the others go on."""
        if (written := self._given_to(config, domain)) is None:
            return None
        if domain not in self._unfit:
            try:
                return written.counts(config, domain)
            except InputError as error:
                log.warning("%r cannot use its reference: %s", domain, error)
                self._unfit[domain] = Reference(EMPTY, len(config.domain(domain).class_names))
        return self._unfit[domain]

    def batches(self, config: Config, domain: str) -> list[Batch]:
        written = self._given_to(config, domain)
        return written.batches_of(domain) if written else []

    def check(self, config: Config, domains: Collection[str]) -> None:
        """Raise what is wrong with the references of these domains. One may serve only some."""
        for written in self._written.values():
            given = [domain for domain in domains if self._given_to(config, domain) is written]
            for domain in list(filter(written.batches_of, given)) or given:
                written.counts(config, domain)

    def _given_to(self, config: Config, domain: str) -> _WrittenReference | None:
        return self._written.get(config.domain(domain).reference or "")


def _with_truth(examples: Examples) -> Examples:
    """Those that have a true label, with that as their first column."""
    assert examples.truth is not None
    rows = np.flatnonzero(has_output(examples.truth))
    return Examples(
        examples.domain,
        (TRUTH, *examples.classifiers),
        np.column_stack([examples.truth, examples.cells])[rows],
        ids=(),
        segments={field: taken(column, rows) for field, column in examples.segments.items()},
    )


def _other_columns(batch: Batch, settings: DomainSettings) -> list[str]:
    """A validation set often has its text or its features too, which are mostly not outputs."""

    def holds_outputs(name: str, column: Column) -> bool:
        reader = KINDS[settings.kind].reader(settings, name)
        glance = column[:_GLANCE]
        understood = [reader.read(value) for value in glance if reader.accepts(value)]
        return len(understood) - understood.count(NO_OUTPUT) >= len(glance) - len(understood)

    others = [name for name, column in batch.outputs.items() if not holds_outputs(name, column)]
    return others if len(others) < len(batch.outputs) else []


def with_references(
    config: Config, config_file: Path | None = None, options: ReadOptions = AS_WRITTEN
) -> Config:
    """A relative path starts from the config file's folder."""
    written, options = {}, replace(options, lenient=True)
    for settings in config.all_domain_settings:
        if not settings.reference or settings.reference in written:
            continue
        path = (config_file.parent if config_file else Path()) / settings.reference
        written[settings.reference] = _read(path, _for_any_domain(config, options), options)
    return replace(config, references=References(written)) if written else config


def with_checked_references(config: Config, config_file: Path | None) -> Config:
    """For a daemon, which should refuse a bad reference before it has seen any domain."""
    config = with_references(config, config_file)
    if isinstance(config.references, References):
        # A glob stands for the domains that it will match.
        config.references.check(config, [*config.domains, *config.references.domains])
    return config


def with_given_reference(config: Config, given: Any, options: ReadOptions) -> Config:
    """`given` is a path, one table for every domain, or a mapping from domains to tables."""
    if isinstance(given, str | PathLike):
        return with_references(config.overridden({"reference": fspath(given)}), None, options)
    if given is None:
        return with_references(config, None, options)
    how, reading = (
        replace(options, lenient=True, truth=TRUTH_COLUMN),
        _for_any_domain(config, options),
    )
    tables = given if is_by_domain(given) else {_ANY_DOMAIN: given}
    sources = [Arrays(table, reading, replace(how, domain=str(d))) for d, table in tables.items()]
    written = _WrittenReference("the reference", sources, TRUTH_COLUMN)
    config = config.overridden({"reference": written.name})
    return replace(config, references=References({written.name: written}))


def _for_any_domain(config: Config, options: ReadOptions) -> Config:
    """Rows that name no domain keep the segments of every domain that they may come to serve."""
    fields = [field for settings in config.all_domain_settings for field in settings.segments]
    fields += [] if _WEIGHT in map(str.casefold, options.ignore) else [_WEIGHT]
    return config.overridden({"segments": list(dict.fromkeys(fields))})


def _read(path: Path, config: Config, options: ReadOptions) -> _WrittenReference:
    """The column that the options name as the truth may be that of the other files only."""

    def read(truth: str) -> _WrittenReference:
        ignore = [name for name in options.ignore if name.casefold() != truth.casefold()]
        how = replace(options, truth=truth, ignore=ignore, times=False, domain=_ANY_DOMAIN)
        return _WrittenReference(str(path), read_files([path], config, how), truth)

    named = read(options.truth or TRUTH_COLUMN)
    if named.has_truth or named.truth_column == TRUTH_COLUMN:
        return named
    usual = read(TRUTH_COLUMN)
    return usual if usual.has_truth else named


def is_by_domain(given: Any) -> bool:
    """Whether it maps domains to tables, and not names to columns."""
    values = given.values() if isinstance(given, Mapping) else ()
    return bool(values) and all(isinstance(v, Mapping) or hasattr(v, "columns") for v in values)
