"""`streamacc audit`: a sheet of the examples whose true labels would tell the most."""

import argparse
import sys

from streamacc._cli.audit_flags import (
    add_champion_flag,
    check_champion,
    check_sheet_context,
    context_of,
    warn_of_empty_context,
    with_champion,
)
from streamacc._cli.file_flags import ProgressBar
from streamacc._cli.file_input import (
    add_file_arguments,
    configured,
    counted,
    estimates,
    whole_number,
)
from streamacc._config.config import Config
from streamacc._dataset.audit import requests
from streamacc._files.sheets import write_sheet


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_file_arguments(parser)
    add_champion_flag(parser)
    parser.add_argument(
        "--budget",
        type=whole_number,
        default=200,
        metavar="N",
        help="how many labels to ask for in each domain (default: %(default)s)",
    )


def main(args: argparse.Namespace, config: Config) -> int:
    config = with_champion(args, configured(args, config))
    check_sheet_context(
        n for settings in config.all_domain_settings for n in settings.audit.context
    )
    with ProgressBar() as progress, counted(args, config, progress) as dataset:
        check_champion(args, dataset)
        chosen = requests(
            dataset, estimates(dataset, progress), args.budget, config.estimation.seed
        )
    warn_of_empty_context(args, [example for asked in chosen.values() for example, _ in asked])
    write_sheet(sys.stdout, chosen, context_of(config, chosen))
    return 0
