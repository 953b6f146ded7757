"""Reads the references that a config names, as any other files of outputs are read."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamacc._config.config import Config
from streamacc._dataset.references import (
    ANY_DOMAIN,
    TRUTH_COLUMN,
    References,
    WrittenReference,
)
from streamacc._files.arrays import Arrays
from streamacc._files.examples import read_files
from streamacc._files.rows import AS_WRITTEN, ReadOptions


def with_references(
    config: Config, config_file: Path | None = None, options: ReadOptions = AS_WRITTEN
) -> Config:
    """A relative path starts from the config file's folder."""
    written, options = {}, replace(options, lenient=True)
    for settings in config.all_domain_settings:
        if not settings.reference or settings.reference in written:
            continue
        path = (config_file.parent if config_file else Path()) / settings.reference
        written[settings.reference] = _read(path, _for_any_domain(config), options)
    return replace(config, references=References(written)) if written else config


def with_checked_references(config: Config, config_file: Path | None) -> Config:
    """For a daemon, which should refuse a bad reference before it has seen any domain."""
    config = with_references(config, config_file)
    if isinstance(config.references, References):
        config.references.check_all(config)
    return config


def with_reference_tables(config: Config, given: Any, options: ReadOptions) -> Config:
    """`given` is one table in memory for every domain, or a mapping from domains to tables."""
    options = replace(options, lenient=True, truth=TRUTH_COLUMN)
    tables, reading = given if is_by_domain(given) else {ANY_DOMAIN: given}, _for_any_domain(config)
    sources = [
        Arrays(table, reading, replace(options, domain=str(d))) for d, table in tables.items()
    ]
    written = WrittenReference("the reference", sources, TRUTH_COLUMN)
    config = config.overridden({"reference": written.name})
    return replace(config, references=References({written.name: written}))


def _for_any_domain(config: Config) -> Config:
    """Rows that name no domain keep the segments of every domain that they may come to serve."""
    fields = [field for settings in config.all_domain_settings for field in settings.segments]
    return config.overridden({"segments": list(dict.fromkeys(fields))}) if fields else config


def _read(path: Path, config: Config, options: ReadOptions) -> WrittenReference:
    """The column that the options name as the truth may be that of the other files only."""

    def read(truth: str) -> WrittenReference:
        ignore = [name for name in options.ignore if name.casefold() != truth.casefold()]
        how = replace(options, truth=truth, ignore=ignore, times=False, domain=ANY_DOMAIN)
        return WrittenReference(str(path), read_files([path], config, how), truth)

    named = read(options.truth or TRUTH_COLUMN)
    if named.has_truth or named.truth_column == TRUTH_COLUMN:
        return named
    usual = read(TRUTH_COLUMN)
    return usual if usual.has_truth else named


def is_by_domain(given: Any) -> bool:
    """Whether it maps domains to tables, and not names to columns."""
    values = given.values() if isinstance(given, Mapping) else ()
    return bool(values) and all(isinstance(v, Mapping) or hasattr(v, "columns") for v in values)
