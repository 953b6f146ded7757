"""Reads the references that a config names, as any other file of outputs is read."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from streamacc._config.config import CALIBRATED, Config
from streamacc._engine.dataset.references import TRUTH_COLUMN, References, WrittenReference
from streamacc._errors import InputError
from streamacc._examples.batch import Block
from streamacc._files.examples import read_blocks

Reader = Callable[..., Iterator[Block]]

log = logging.getLogger(__name__)


def with_references(
    config: Config, config_file: Path | None, read: Reader = read_blocks, truth: str | None = None
) -> Config:
    """A relative path starts from the config file's folder."""
    written = {}
    for settings in config.all_domain_settings:
        if settings.reference is None or settings.reference in written:
            continue
        path = (config_file.parent if config_file else Path()) / settings.reference
        source = partial(read, path, config)
        blocks = source(truth=truth_column(source, truth))
        unnamed = Path(path.name.removesuffix(".gz")).stem
        written[settings.reference] = WrittenReference(str(path), blocks, unnamed)
        if settings.methods and CALIBRATED not in settings.methods:
            log.warning(
                "only %s estimates from %s, and it is not among the methods", CALIBRATED, path
            )
    return replace(config, references=References(written)) if written else config


def with_checked_references(config: Config, config_file: Path | None) -> Config:
    """For a daemon, which should refuse a bad reference before it has seen any domain."""
    config = with_references(config, config_file)
    if isinstance(config.references, References):
        config.references.check_all(config)
    return config


def truth_column(source: Reader, named: str | None) -> str | None:
    """The column of a file that holds true labels: the one named, or else the usual one."""
    for column in filter(None, dict.fromkeys([named, TRUTH_COLUMN])):
        with suppress(InputError):  # reading the file in earnest will say what else is wrong
            if any(batch.truth is not None for batch in next(source(truth=column), ())):
                return column
    return None
