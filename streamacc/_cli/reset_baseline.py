"""`streamacc reset-baseline`: tell a domain's owner that a change was deliberate."""

import argparse
import sys
import time

from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._kafka.resetting import reset_baseline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("domains", nargs="+", metavar="DOMAIN")


def main(args: argparse.Namespace, config: Config) -> int:
    if unknown := reset_baseline(config, args.domains, time.time()):
        listing = ", ".join(map(repr, unknown))
        raise InputError(
            f"the group {config.kafka.group_id} has no domain {listing}; none was reset"
        )
    print("Reset. A new baseline is learnt from what arrives from now on.", file=sys.stderr)
    return 0
