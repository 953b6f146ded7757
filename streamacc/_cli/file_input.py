"""What `estimate`, `audit` and `mistakes` share: flags laid over the config, and counting."""

import argparse
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from itertools import islice
from pathlib import Path

from streamacc._cli.file_flags import ProgressBar, add_reading_arguments, read_options, rereading
from streamacc._config.config import Config
from streamacc._config.spelling import as_number
from streamacc._dataset.assess import Estimated, in_one_family, with_file_defaults
from streamacc._dataset.audit import ShownExample
from streamacc._dataset.dataset import Dataset, count_dataset
from streamacc._dataset.vetting import vet_truth
from streamacc._errors import ConfigError, InputError
from streamacc._files.examples import read_files
from streamacc._files.gold import Gold, Sheets, written_labels
from streamacc._files.references import References, with_references
from streamacc._files.rows import TRUTH_COLUMN, ReadOptions
from streamacc._files.sheets import Sheet
from streamacc._kinds import KINDS
from streamacc._labels.comparing.plan import versions_of
from streamacc._records.batch import Rereadable
from streamacc._summaries.table import Table

log = logging.getLogger(__name__)

_COSTS = "such as false_positive=5,false_negative=200"


def add_file_arguments(
    parser: argparse.ArgumentParser, *, gold: bool, judging: bool, optional_files: bool = False
) -> None:
    """`judging` is for a command whose result depends on what the domain is judged by."""
    add_reading_arguments(parser, optional_files)
    parser.set_defaults(gold=None, champion=None, compare=None, metric=None, costs=None, every=None)
    add = parser.add_argument
    shown = "it is no classifier, but what a person needs to see of an example; repeatable"
    add("--context", action="append", default=[], metavar="COLUMN", help=shown)
    add("--reference", type=Path, metavar="FILE", help="outputs, with labels in a column `truth`")
    if gold:
        add("--gold", type=Path, metavar="FILE", help="true labels by id, such as a filled sheet")
    add("--truth", metavar="COLUMN", help="true labels, in the files, the reference or --gold")
    add("--by", action="append", metavar="COLUMN", help="figures for each value of it; repeatable")
    if judging:
        add("--champion", metavar="NAME", help="compare the other classifiers with it")
        meaning = "compare the pass rate at each other value of the column with this one's"
        add("--compare", type=_baseline, action="append", metavar="COLUMN=VALUE", help=meaning)
        add("--metric", metavar="NAME", help="what the domain is judged by (default: error)")
        add("--costs", type=_costs, metavar="COSTS", help=_COSTS)
    add("--classes", type=_names, metavar="A,B,C", help="in their order (default: those found)")
    add("--positive", metavar="CLASS", help="which of two --classes is the positive one")
    add("--ordered", action="store_true", default=None, help="the classes are ratings")
    add("--kind", choices=KINDS, help="what the outputs are (default: classes)")
    add("--threshold", type=_share, metavar="T", help="the least positive score (default: 0.5)")
    add("--seed", type=whole_number, metavar="N", help="for random draws (default: 0)")


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number from 0 up')
    return int(text)


def _share(text: str) -> float:
    if (number := as_number(text)) is None or not 0 <= number <= 1:
        raise argparse.ArgumentTypeError(f'"{text}" is not a number from 0 to 1, such as 0.5')
    return number


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _costs(text: str) -> dict[str, str]:
    pairs = [each.partition("=") for each in text.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise argparse.ArgumentTypeError(f'"{text}" is not two costs, {_COSTS}')
    return {name.strip(): cost for name, _, cost in pairs}


def _baseline(text: str) -> tuple[str, str]:
    column, _, value = text.partition("=")
    if not (column.strip() and value.strip()):
        raise argparse.ArgumentTypeError(f'"{text}" is not a column and a value, such as prompt=A')
    return column.strip(), value.strip()


def configured(args: argparse.Namespace, config: Config) -> Config:
    """The config with the flags laid over it."""
    if args.config is None:
        if args.positive and not args.classes:
            raise ConfigError("--positive: name both classes too, as in --classes fail,pass")
        config = in_one_family(config)
    keys = {
        "kind": args.kind,
        "threshold": args.threshold,
        "metric": args.metric,
        "costs": args.costs,
        "classes": args.classes,
        "positive": args.positive,
        "ordered": args.ordered,
        "champion": args.champion,
        "compare": args.compare and dict(args.compare),
        "segments": args.by and list(dict.fromkeys(args.by)),
        "reference": args.reference and str(args.reference.absolute()),
        "audit": {"context": list(dict.fromkeys(args.context))} if args.context else None,
    }
    config = config.overridden({key: value for key, value in keys.items() if value is not None})
    if args.seed is not None:
        config = replace(config, estimation=replace(config.estimation, seed=args.seed))
    return with_file_defaults(replace(config, gold=bool(args.gold)))


@contextmanager
def counted(args: argparse.Namespace, config: Config, progress: ProgressBar) -> Iterator[Gold]:
    """The files, with their labels if there are any. They can be read again while this lasts."""
    options = read_options(args, truth=args.truth, times=args.every is not None)
    config = with_references(config, args.config, options)
    late = config.gold and config.takes_late_labels
    options = replace(options, truth=args.truth or TRUTH_COLUMN, any_times=late)
    with rereading(args.files, progress) as opener:
        sources = read_files(args.files, config, options, opener)
        sheets: Sheets = {None: Sheet.read(args.gold, config, options)} if args.gold else {}
        dataset = count_dataset(sources, config, args.every, written_labels(sheets, config))
        if not dataset.tables:
            unless = " that the `filter` under `inputs` keeps" * any(
                entry.filter for entry in config.inputs.values()
            )
            raise InputError(f"{', '.join(map(str, args.files))}: found no examples{unless}")
        _warn_of_typos(options, dataset, partial(read_files, args.files, config, opener=opener))
        _check_names(args, dataset, sheets[None].columns if sheets else [])
        vet_truth(dataset)
        yield Gold(sheets, dataset)


def estimates(gold: Gold, progress: ProgressBar) -> dict[str, Estimated]:
    """Of the whole dataset, by domain."""
    results = gold.estimated(gold.dataset)
    return dict(progress.track("estimating", results, len(gold.dataset.tables)))


def domains_with(flag: str, classifier: str, tables: Mapping[str, Table]) -> list[str]:
    """The domains that have the classifier that a flag names. There must be one."""
    if found := [name for name, t in tables.items() if versions_of(classifier, t.classifiers)]:
        return found
    known = ", ".join(sorted({name for t in tables.values() for name in t.classifiers})[:20])
    raise ConfigError(f'{flag}: "{classifier}" is not one of the classifiers: {known}')


def context_columns(
    args: argparse.Namespace, config: Config, domains: Iterable[str], shown: Sequence[ShownExample]
) -> list[str]:
    """Those that any of these domains has."""
    for name in args.context:
        if shown and not any(example.context.get(name) for example in shown):
            log.warning("--context %r: found no such column, or nothing in it", name)
    return list(dict.fromkeys(n for domain in domains for n in config.domain(domain).audit.context))


def _check_names(args: argparse.Namespace, dataset: Dataset, of_sheet: list[str]) -> None:
    tables, references = dataset.tables.values(), dataset.config.references
    unknown = f"or is not one of the columns: {', '.join(next(iter(tables)).classifiers[:20])}"
    theirs = references.truth_columns if isinstance(references, References) else ()
    if args.truth not in (None, *theirs, *of_sheet) and not any(
        map(dataset.true_errors, dataset.tables)
    ):
        raise ConfigError(f'--truth: "{args.truth}" holds no true label for any output, {unknown}')
    for column in args.by or ():
        if not any(key.field == column and key.value for t in tables for key in t.segments):
            raise ConfigError(f'--by: "{column}" is empty, {unknown}')
    for column, value in args.compare or ():
        values = {key.value for t in tables for key in t.segments if key.field == column} - {None}
        if not values:
            raise ConfigError(f'--compare: "{column}" is empty, {unknown}')
        if value != dict(args.compare)[column]:
            raise ConfigError(f"--compare: name one value of {column}; all the others face it")
        if value not in values:
            known = ", ".join(sorted(map(str, values))[:20])
            raise ConfigError(f'--compare: "{value}" is not one of the values of {column}: {known}')
    if args.champion is not None:
        domains_with("--champion", args.champion, dataset.tables)


def _warn_of_typos(
    options: ReadOptions, dataset: Dataset, sources: Callable[[ReadOptions], list[Rereadable]]
) -> None:
    """A mistyped flag would leave the true labels among the classifiers."""
    classifiers = {name.casefold(): name for t in dataset.tables.values() for name in t.classifiers}
    for name in options.ignore:
        for close in get_close_matches(name.casefold(), classifiers, n=1, cutoff=0.75):
            heeded = replace(options, ignore=[other for other in options.ignore if other != name])
            first = (block for source in sources(heeded) for block in islice(source(), 1))
            if not any(name in batch.outputs for block in first for batch in block):
                log.warning("--ignore %r: found no such column, but %r", name, classifiers[close])
