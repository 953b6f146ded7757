"""`streamacc audit`: a sheet of the examples whose true labels would tell the most."""

import argparse
import sys

from streamacc._cli.file_flags import ProgressBar
from streamacc._cli.file_input import (
    add_file_arguments,
    configured,
    context_columns,
    counted,
    estimates,
    whole_number,
)
from streamacc._config.config import Config
from streamacc._dataset.audit import requests
from streamacc._errors import ConfigError
from streamacc._files.sheets import OWN_COLUMNS, write_sheet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser, gold=False, judging=True)
    meaning = "how many labels to ask for in each domain (default: %(default)s)"
    parser.add_argument("--budget", type=whole_number, default=200, metavar="N", help=meaning)


def main(args: argparse.Namespace, config: Config) -> int:
    config = configured(args, config)
    for name in (n for settings in config.all_domain_settings for n in settings.audit.context):
        if name.casefold() in OWN_COLUMNS:
            raise ConfigError(f'--context: a sheet has its own column "{name}"; rename yours')
    with ProgressBar() as progress, counted(args, config, progress) as gold:
        found = estimates(gold, progress)
        chosen = requests(gold.dataset, found, args.budget, config.estimation.seed)
    shown = [example for asked in chosen.values() for example, _ in asked]
    context = context_columns(args, config, chosen, shown)
    write_sheet(sys.stdout, chosen, context, gold.dataset.config)
    return 0
