"""`streamacc run`: the daemon."""

import argparse
import logging

from streamacc._cli.signals import stop_on_signals
from streamacc._config.config import Config
from streamacc._kafka.daemon import Daemon
from streamacc._web.server import serving

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        metavar="FILE",
        help="read JSON Lines from a file (- is stdin) and print estimates, with no broker",
    )


def main(args: argparse.Namespace, config: Config) -> int:
    daemon = Daemon(config, stop_on_signals())
    with serving(config.http, daemon) as port:
        log.info("serving on http://%s:%d/", config.http.host, port)
        daemon.run()
    log.info("stopped")
    return 0
