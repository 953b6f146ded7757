"""Warns of names that are probably slips. Unlike a stream, a file shows all its names at once."""

import logging
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from itertools import chain

from streamacc._config.config import Config
from streamacc._config.domain import unversioned
from streamacc._config.spelling import spelling
from streamacc._summaries.table import Table

_LIKE_THE_TRUTH = {"actual", "gold", "ground_truth", "label", "real", "target", "truth", "y_true"}

log = logging.getLogger(__name__)


def warn_of_names(tables: Mapping[str, Table], config: Config) -> None:
    classifiers = {name for table in tables.values() for name in table.classifiers}
    _warn_of_twins("domains", tables)
    _warn_of_twins("classifiers", classifiers)
    _warn_of_typos("domain", (name for name in config.domains if name not in config.globs), tables)
    settings = map(config.domain, tables)
    named = {name for s in settings for name in chain(s.thresholds, s.range, *s.groups)}
    _warn_of_typos("classifier", named, {*classifiers, *map(unversioned, classifiers)})
    for name in sorted(classifiers):
        if spelling(name) in _LIKE_THE_TRUTH:
            log.warning("%r counts as a classifier; if it holds true labels, leave it out", name)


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
