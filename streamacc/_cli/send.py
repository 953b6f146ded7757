"""`streamacc send`: a file's rows to the input topic, all of them or none."""

import argparse
import logging
import math
import time
from collections import Counter
from itertools import pairwise

from streamacc._cli.file_flags import ProgressBar, add_reading_arguments, read_options, rereading
from streamacc._config.config import Config
from streamacc._config.spelling import as_number
from streamacc._counting.intake import DryRun
from streamacc._errors import InputError
from streamacc._files.examples import sources_of
from streamacc._files.spool import Spool, spool_file
from streamacc._kafka.clients import check_client
from streamacc._kafka.sending import native_topic, records_of, send
from streamacc._records.batch import Source
from streamacc._records.rejection import Rejection

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_reading_arguments(parser)
    add = parser.add_argument
    add("--shuffle", action="store_true", help="mix the rows of all the files")
    add("--rate", type=_rate, metavar="N", help="rows a second (default: as fast as possible)")


def main(args: argparse.Namespace, config: Config) -> int:
    check_client(config.kafka)
    topic = native_topic(config)
    with spool_file() as file, ProgressBar() as progress:
        spool = Spool(file)
        with rereading(args.files, progress) as opener:
            sources = sources_of(args.files, config, read_options(args), opener)
            dry_run = DryRun(config)
            waiting = [_check(source, dry_run, spool, config) for source in sources]
        if not spool:
            raise InputError(f"{', '.join(map(str, args.files))}: found no examples")
        # With a file for each model, an example's outputs would come too far apart to be joined.
        apart = any(first and first.isdisjoint(second) for first, second in pairwise(waiting))
        sending = send(config, topic, spool.records(args.shuffle or apart), args.rate)
        rows = Counter(row.domain for row in progress.track("sending", sending, len(spool)))
    domains = f"{len(rows):,} domain{'s' * (len(rows) != 1)}"
    log.info("sent %s rows of %s to %s", f"{rows.total():,}", domains, topic)
    return 0


def _check(source: Source, dry_run: DryRun, spool: Spool, config: Config) -> set[str]:
    """Put a file's rows in the spool. Returns the classifiers whose outputs are to be joined."""
    now, most_bytes, joined = time.time(), config.limits.record_bytes, set()
    for batch, row, record in records_of(source(), config):
        try:
            dry_run.take([record], now, now)
            if spool.add(record) > most_bytes:
                raise Rejection("too_large", f"over limits.record_bytes, {most_bytes:,}")
        except Rejection as rejection:
            problem = rejection.detail
            if rejection.reason == "invalid_output":
                problem += ". If it is not a classifier, name it with --ignore or --column"
            raise batch.error(row, f"{problem}. Nothing was sent") from None
        if record.classifier is not None:
            joined.add(record.classifier)
    return joined


def _rate(text: str) -> float:
    if (number := as_number(text)) is None or not 0.001 <= number < math.inf:
        raise argparse.ArgumentTypeError(f'"{text}" is not a number from 0.001 up, such as 100')
    return number
