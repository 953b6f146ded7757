"""Warns of names that are probably slips."""

import logging
from collections.abc import Collection, Container, Iterable, Mapping
from difflib import get_close_matches

from streamacc._config.config import Config
from streamacc._config.domain import DomainSettings, unversioned
from streamacc._config.spelling import spelling
from streamacc._results import Notice
from streamacc._summaries.cells import cell_of, has_output
from streamacc._summaries.table import Table

log = logging.getLogger(__name__)


def unknown_classifiers(
    table: Table, config: Config, domain: str, elsewhere: Container[str]
) -> tuple[Notice, ...]:
    """Of settings for a classifier that gave no output.

    What all domains share may well be meant for others, whose classifiers are `elsewhere`.
    """
    settings, shared = config.domain(domain), config.all_domain_settings[0].named_classifiers
    if not settings.named_classifiers or table.examples < config.estimation.min_examples:
        return ()
    heard = [n for at, n in enumerate(table.classifiers) if _spoke(table, at, settings)]
    known = {*heard, *map(unversioned, heard)}
    unnamed = {spelling(name): name for name in known - settings.named_classifiers.keys()}
    problems = []
    for name, key in settings.named_classifiers.items():
        for_others = name in elsewhere and (name in shared or domain not in config.domains)
        if key == "missing" and name in known and name not in heard:
            versions = ", ".join(f'"{whole}"' for whole in heard if unversioned(whole) == name)
            problems.append(f'`missing` names "{name}", but needs the version too: {versions}.')
        elif name not in known and (key == "missing" or not for_others):
            close = get_close_matches(spelling(name), unnamed, n=1)
            guess = f'; is it "{unnamed[close[0]]}"?' if close else "."
            problems.append(f'`{key}` names "{name}", which gave no output{guess}')
    return (Notice("unknown_classifier", " ".join(problems[:5])),) if problems else ()


def _spoke(table: Table, column: int, settings: DomainSettings) -> bool:
    """`missing` makes a column even for a name that never came, of the class that it stands for."""
    if (stand_in := settings.missing.get(table.classifiers[column])) is None:
        return True
    cells, silence = table.cells[:, column], cell_of(settings.class_numbers[spelling(stand_in)])
    return bool((has_output(cells) & (cells != silence)).any())


def warn_of_names(tables: Mapping[str, Table], config: Config) -> None:
    """Unlike a stream, a file shows all its names at once."""
    classifiers = {name for table in tables.values() for name in table.classifiers}
    _warn_of_twins("domains", tables)
    _warn_of_twins("classifiers", classifiers)
    _warn_of_typos("domain", (name for name in config.domains if name not in config.globs), tables)
    named = {name for domain in tables for name in config.domain(domain).named_classifiers}
    _warn_of_typos("classifier", named, {*classifiers, *map(unversioned, classifiers)})


def _warn_of_twins(kind: str, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in sorted(names):
        if (twin := seen.setdefault(spelling(name), name)) != name:
            log.warning("%r and %r look alike, but count as two %s", twin, name, kind)


def _warn_of_typos(kind: str, written: Iterable[str], present: Collection[str]) -> None:
    """Only of near misses, since a config may well speak of more than one file holds."""
    written = set(written)
    unnamed = {spelling(name): name for name in present if name not in written}
    for name in sorted(written.difference(present)):
        for close in get_close_matches(spelling(name), unnamed, n=1, cutoff=0.8):
            log.warning(
                "there is no %s %r, which the settings name; is it %r?", kind, name, unnamed[close]
            )
