"""`streamacc send`: a file's rows to the input topic, all of them or none."""

import argparse
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from streamacc._cli.progress import ProgressBar
from streamacc._config.config import Config
from streamacc._config.spelling import as_number
from streamacc._engine.counting.dry_run import DryRun
from streamacc._errors import InputError
from streamacc._files.examples import read_records
from streamacc._files.spool import Spool
from streamacc._formats.rejection import Rejection
from streamacc._kafka.clients import check_client
from streamacc._kafka.sending import native_topic, send

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="CSV, TSV or JSON Lines; - is stdin")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="it is not a classifier")
    add("--shuffle", action="store_true", help="mix the rows of all the files")
    add("--rate", type=_rate, metavar="N", help="rows a second (default: as fast as possible)")


def main(args: argparse.Namespace, config: Config) -> int:
    check_client(config.kafka)
    topic = native_topic(config)
    with closing(Spool()) as spool, ProgressBar() as progress:
        checking = _checked_files(spool, args, config)
        files = list(progress.track("checking the files", checking, len(args.files)))
        if not spool:
            raise InputError(f"{', '.join(map(str, files))}: found no examples")
        sending = send(config, topic, spool.records(args.shuffle), args.rate)
        rows = Counter(row.domain for row in progress.track("sending", sending, len(spool)))
    domains = f"{len(rows):,} domain{'s' * (len(rows) != 1)}"
    log.info("sent %s rows of %s to %s", f"{rows.total():,}", domains, topic)
    return 0


def _checked_files(spool: Spool, args: argparse.Namespace, config: Config) -> Iterator[Path]:
    """Yields each file once all of its rows are in the spool."""
    dry_run, now, most_bytes = DryRun(config), time.time(), config.limits.record_bytes
    for path in args.files:
        for line, record in read_records(path, config, args.ignore):
            try:
                dry_run.take([record], now, now)
                if spool.add(record) > most_bytes:
                    raise Rejection("too_large", f"over limits.record_bytes, {most_bytes:,}")
            except Rejection as rejection:
                problem = rejection.detail
                if rejection.reason == "invalid_output":
                    problem += ". If it is not a classifier, name it with --ignore"
                raise InputError(f"{path}, line {line}: {problem}. Nothing was sent") from None
        yield path


def _rate(text: str) -> float:
    if (number := as_number(text)) is None or not 0.001 <= number < math.inf:
        raise argparse.ArgumentTypeError(f'"{text}" is not a number from 0.001 up, such as 100')
    return number
