"""What `estimate`, `audit` and `mistakes` share: flags laid over the config, and counting."""

import argparse
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import partial
from itertools import islice
from pathlib import Path

from streamacc._cli.audit_flags import add_context_flag, with_context
from streamacc._cli.file_flags import ProgressBar, add_reading_arguments, read_options, rereading
from streamacc._config.config import Config
from streamacc._config.spelling import as_number
from streamacc._dataset.assess import Estimated, estimated, in_one_family, with_file_defaults
from streamacc._dataset.dataset import Dataset, count_dataset
from streamacc._dataset.references import TRUTH_COLUMN, References
from streamacc._dataset.totals import DatasetTotals
from streamacc._errors import ConfigError, InputError
from streamacc._files.examples import read_files
from streamacc._files.gold import Gold
from streamacc._files.references import with_references
from streamacc._files.rows import ReadOptions
from streamacc._kinds import KINDS
from streamacc._records.batch import Rereadable

_USUAL_YEARS = range(1971, 2200)

log = logging.getLogger(__name__)


def add_file_arguments(parser: argparse.ArgumentParser, optional_files: bool = False) -> None:
    add_reading_arguments(parser, optional_files)
    add_context_flag(parser)
    add = parser.add_argument
    add(
        "--reference",
        type=Path,
        metavar="FILE",
        help="outputs with true labels in a column `truth`",
    )
    add("--truth", metavar="COLUMN", help="true labels, in the reference or in the files")
    add("--by", action="append", metavar="COLUMN", help="errors for each of its values; repeatable")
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


def configured(args: argparse.Namespace, config: Config) -> Config:
    """The config with the flags laid over it."""
    if args.config is None:
        config = in_one_family(config)
    if args.kind is not None:
        config = config.overridden({"kind": args.kind})
    if args.threshold is not None:
        config = config.overridden({"threshold": args.threshold})
    if args.by:
        config = config.overridden({"segments": list(dict.fromkeys(args.by))})
    if args.reference is not None:
        config = config.overridden({"reference": str(args.reference.absolute())})
    if args.seed is not None:
        config = replace(config, estimation=replace(config.estimation, seed=args.seed))
    return with_file_defaults(with_context(args, config))


@contextmanager
def counted(
    args: argparse.Namespace, config: Config, progress: ProgressBar, every: float | None = None
) -> Iterator[Dataset]:
    """The files can be read again for as long as this lasts."""
    truth = args.truth
    options = read_options(args, truth=truth, times=every is not None)
    config = with_references(config, args.config, options)
    if config.references:  # the files may well have the same columns
        options = replace(options, truth=truth or TRUTH_COLUMN)
    with rereading(args.files, progress) as opener:
        sources = read_files(args.files, config, options, opener)
        dataset = count_dataset(sources, config, every)
        if not dataset.tables:
            raise InputError(f"{', '.join(map(str, args.files))}: found no examples")
        _warn_of_typos(options, dataset, partial(read_files, args.files, config, opener=opener))
        if truth is not None:
            _check_truth(truth, dataset)
        for column in args.by or ():
            _check_by(column, dataset)
        _warn_of_odd_dates(dataset)
        yield dataset


def estimates(
    totals: DatasetTotals,
    progress: ProgressBar | None,
    gold: Gold | None = None,
    period: tuple[float, float] | None = None,
) -> dict[str, Estimated]:
    """By domain: of a whole dataset, or of one of its periods."""
    clock, sheets = (datetime.now(UTC), time.perf_counter), gold.rows if gold else {}
    results = estimated(totals.windows(), totals.linked, totals.config, sheets, clock, period)
    found = dict(progress.track("estimating", results, len(totals.tables)) if progress else results)
    for domain, each in found.items():
        view = replace(each.view, truth=totals.true_errors(domain) or None)
        found[domain] = each._replace(view=view)
    return {domain: found[domain] for domain in totals.tables}


def _check_truth(column: str, dataset: Dataset) -> None:
    references = dataset.config.references
    if isinstance(references, References) and column in references.truth_columns:
        return
    if not any(map(dataset.true_errors, dataset.tables)):
        columns = ", ".join(next(iter(dataset.tables.values())).classifiers[:20])
        raise ConfigError(
            f'--truth: "{column}" holds no true label for any output, '
            f"or is not one of the columns: {columns}"
        )


def _check_by(column: str, dataset: Dataset) -> None:
    keys = (key for table in dataset.tables.values() for key in table.segments)
    if not any(key.field == column and key.value for key in keys):
        columns = ", ".join(next(iter(dataset.tables.values())).classifiers[:20])
        raise ConfigError(f'--by: "{column}" is empty, or is not one of the columns: {columns}')


def _warn_of_odd_dates(dataset: Dataset) -> None:
    """20260105 and a spreadsheet's 46027 are numbers too, and would put every day in one period."""
    starts = (datetime.fromtimestamp(period.start, UTC) for period in dataset.periods)
    if odd := next((start for start in starts if start.year not in _USUAL_YEARS), None):
        log.warning(
            "--every: a number is read as seconds since 1970, which dates examples to %s; "
            "if the timestamps are dates, write them as 2026-01-05",
            odd.date(),
        )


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
