"""`streamacc run`: the daemon, on Kafka or between a JSON Lines input and stdout."""

import argparse
import gc
import logging
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from streamacc._cli.serving import served, stop_on_signals
from streamacc._config.config import Config
from streamacc._errors import ConfigError, InputError
from streamacc._files.references import with_checked_references
from streamacc._files.text import arriving_lines
from streamacc._kafka.daemon import Daemon
from streamacc._replay import LocalPipeline, Replay
from streamacc._results import Estimate

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        type=Path,
        metavar="FILE",
        help="read JSON Lines from a file (- is stdin) and print estimates, with no broker",
    )


def main(args: argparse.Namespace, config: Config) -> int:
    stop = stop_on_signals()
    config = with_checked_references(config, args.config)
    gc.freeze()  # what has been loaded stays, so no collection need look at it
    if args.input is not None:
        _run_on_lines(args.input, config, stop)
        return 0
    if config.takes_late_labels and not config.kafka.truth_topics:
        raise ConfigError(
            "kafka.truth_topics: a domain has `truth`, so name the topics of its labels"
        )
    daemon = Daemon(config, stop)
    with served(config.http, daemon, required=True):
        daemon.run()
    log.info("stopped")
    return 0


def _run_on_lines(path: Path, config: Config, stop: threading.Event) -> None:
    pipeline = LocalPipeline(config, time.perf_counter)
    replay = Replay(config, pipeline, str(path))
    with served(config.http, pipeline, required=False):
        for line in arriving_lines(path, config.limits.record_bytes):
            _print(replay.silence(time.time()) if line is None else replay.line(*line, time.time()))
            if stop.is_set():
                break
        _print(replay.end(time.time()))
    totals = pipeline.totals()
    rejected = "".join(f", {number:,} {reason}" for reason, number in totals.rejected.items())
    log.info(
        "counted %s examples; rejected %s records%s",
        *(f"{totals.examples:,}", f"{totals.rejected.total():,}", rejected),
    )
    if totals.joins:
        log.info("joins: %s", ", ".join(f"{n:,} {event}" for event, n in totals.joins.items()))
    if totals.rejected and not totals.examples:
        raise InputError(
            f"{path}: every record was rejected, as logged above; write one JSON object a line"
        )


def _print(estimates: Iterable[Estimate]) -> None:
    for estimate in estimates:
        print(estimate.to_json(), flush=True)
