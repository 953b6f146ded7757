"""What `estimate` and `audit` share: their flags for reading files, and the reading itself."""

import argparse
import logging
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

from streamacc._cli.progress import ProgressBar
from streamacc._config.config import Config
from streamacc._config.spelling import as_number
from streamacc._engine.dataset.dataset import Dataset, count_dataset
from streamacc._engine.dataset.study import assess_families, in_one_family, with_default_method
from streamacc._engine.estimating.assess import Assessment
from streamacc._errors import InputError
from streamacc._examples.batch import Block
from streamacc._files.examples import read_blocks
from streamacc._files.text import STDIN, open_bytes

_Source = Callable[..., Iterator[Block]]

log = logging.getLogger(__name__)


def add_file_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="CSV, TSV or JSON Lines; - is stdin")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="it is not a classifier")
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
    if args.threshold is not None:
        config = config.overridden({"threshold": args.threshold})
    if args.seed is not None:
        config = replace(config, estimation=replace(config.estimation, seed=args.seed))
    return with_default_method(config)


@contextmanager
def counted(
    args: argparse.Namespace, config: Config, progress: ProgressBar, truth: str | None = None
) -> Iterator[Dataset]:
    """The files can be read again for as long as this lasts."""
    _refuse_repeats(args.files)
    with ExitStack() as stack:
        sources: list[_Source] = []
        for path in args.files:
            opener = partial(progress.open, _rereadable(path, stack))
            options = {"ignore": args.ignore, "truth": truth, "opener": opener}
            sources.append(partial(read_blocks, path, config, **options))
        dataset = count_dataset(sources, config)
        if not dataset.tables:
            raise InputError(f"{', '.join(map(str, args.files))}: found no examples")
        _warn_of_typos(args.ignore, dataset, sources)
        yield dataset


def assessed(dataset: Dataset, progress: ProgressBar) -> dict[str, list[Assessment]]:
    tables, now = dataset.tables, datetime.now(UTC)
    results = assess_families(
        dataset.subjects(), dataset.linked, dataset.config, now, time.perf_counter
    )
    found = dict(progress.track("estimating", results, len(tables)))
    return {domain: found[domain] for domain in tables}


def _warn_of_typos(ignored: Sequence[str], dataset: Dataset, sources: Sequence[_Source]) -> None:
    """A mistyped flag would leave the true labels among the classifiers."""
    classifiers = {name.casefold(): name for t in dataset.tables.values() for name in t.classifiers}
    for name in ignored:
        for close in get_close_matches(name.casefold(), classifiers, n=1, cutoff=0.75):
            others = [other for other in ignored if other != name]
            first = (batch for read in sources for batch in next(read(ignore=others), ()))
            if not any(name in batch.outputs for batch in first):
                log.warning("--ignore %r: found no such column, but %r", name, classifiers[close])


def _refuse_repeats(paths: Sequence[Path]) -> None:
    seen = set()
    for path in paths:
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice, which would count its examples twice")
        seen.add(path.resolve())


def _rereadable(path: Path, stack: ExitStack) -> Path:
    """A pipe gives its contents only once, so they are kept in a temporary file."""
    if path != STDIN and not (path.is_fifo() or path.is_char_device()):
        return path
    copy = stack.enter_context(NamedTemporaryFile(prefix="streamacc-"))  # noqa: SIM115
    shutil.copyfileobj(stack.enter_context(open_bytes(path)), copy)
    copy.flush()
    return Path(copy.name)
