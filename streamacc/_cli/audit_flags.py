"""`--champion` and `--context`, which several commands on files share."""

import argparse
import logging
from collections.abc import Iterable, Mapping, Sequence

from streamacc._config.config import Config
from streamacc._dataset.audit import ShownExample
from streamacc._dataset.dataset import Dataset
from streamacc._errors import ConfigError
from streamacc._files.sheets import OWN_COLUMNS
from streamacc._labels.champion import versions_of
from streamacc._summaries.table import Table

log = logging.getLogger(__name__)


def add_champion_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--champion", metavar="NAME", help="compare the other classifiers with it")


def add_context_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--context",
        action="append",
        default=[],
        metavar="COLUMN",
        help="it is no classifier, but what a person needs to see of an example; repeatable",
    )


def with_champion(args: argparse.Namespace, config: Config) -> Config:
    return config if args.champion is None else config.overridden({"champion": args.champion})


def with_context(args: argparse.Namespace, config: Config) -> Config:
    if not args.context:
        return config
    return config.overridden({"audit": {"context": list(dict.fromkeys(args.context))}})


def check_champion(args: argparse.Namespace, dataset: Dataset) -> None:
    if args.champion is not None:
        domains_with("--champion", args.champion, dataset.tables)


def domains_with(flag: str, classifier: str, tables: Mapping[str, Table]) -> list[str]:
    """The domains that have the classifier that a flag names. There must be one."""
    if found := [name for name, t in tables.items() if versions_of(classifier, t.classifiers)]:
        return found
    known = sorted({name for table in tables.values() for name in table.classifiers})
    raise ConfigError(
        f'{flag}: "{classifier}" is not one of the classifiers: {", ".join(known[:20])}'
    )


def context_of(config: Config, domains: Iterable[str]) -> list[str]:
    """The columns of context that any of these domains has."""
    return list(dict.fromkeys(n for domain in domains for n in config.domain(domain).audit.context))


def check_sheet_context(names: Iterable[str]) -> None:
    for name in names:
        if name.casefold() in OWN_COLUMNS:
            raise ConfigError(f'--context: a sheet has its own column "{name}"; rename yours')


def warn_of_empty_context(args: argparse.Namespace, examples: Sequence[ShownExample]) -> None:
    for name in args.context:
        if examples and not any(example.context.get(name) for example in examples):
            log.warning("--context %r: found no such column, or nothing in it", name)
