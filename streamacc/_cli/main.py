"""Chooses the command, gives it its config, and turns its ending into an exit code."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

from streamacc._errors import ConfigError, InputError, StreamaccError

# Each is the module of its name in this package, which is imported only when it is chosen.
COMMANDS = {
    "run": "run the daemon, on Kafka or on a file of records",
    "demo": "watch a simulated classifier go bad, with no broker needed",
    "estimate": "estimate error rates from files of outputs",
    "thresholds": "list what each threshold on a classifier's scores would give, and the best",
    "audit": "print the examples of a file that are most worth labelling",
    "label": "answer an audit's requests on a page, or through a spreadsheet",
    "mistakes": "print the examples on which a classifier is most probably wrong",
    "send": "produce the rows of files to the input topic",
    "watch": "follow the estimates topic as a live table",
    "check": "validate the config, the connection and the topics, and try some live records",
    "reset-baseline": "start a domain's drift baseline again, after a deliberate change",
}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # our data is UTF-8 whatever the locale
    try:
        code = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except StreamaccError as error:
        print(f"streamacc: {error}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError | InputError) else 1
    except KeyboardInterrupt:
        return 1
    except BrokenPipeError:
        # Python flushes stdout again as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return code


def _run(argv: Sequence[str]) -> int:
    args = _parser(chosen=argv[0] if argv else None).parse_args(argv)
    # These load numpy, which neither `--help` nor an early Ctrl-C should have to wait for.
    from threadpoolctl import threadpool_limits

    from streamacc._cli.logs import start_logging
    from streamacc._files.config_file import load_config

    config = load_config(args.config)
    start_logging(config.log)
    # Our matrices are small, so more threads would only spin.
    with threadpool_limits(1):
        code: int = _module(args.command).main(args, config)
    return code


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="streamacc",
        description="Estimates how often each of your classifiers is wrong, without labels.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('streamacc')}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, allow_abbrev=False
        )
        command.add_argument(
            "-c", "--config", type=Path, metavar="FILE", help="a YAML config (default: none)"
        )
        if name == chosen and hasattr(_module(name), "add_arguments"):
            _module(name).add_arguments(command)
    return parser


def _module(command: str) -> ModuleType:
    return import_module(f"streamacc._cli.{command.replace('-', '_')}")
