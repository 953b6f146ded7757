"""Chooses the command, gives it its config, and turns its ending into an exit code."""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from streamacc._deferred import deferred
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

# We make many objects and few cycles. At Python's 700, a tenth of the CPU goes on looking for them.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

_load_config = deferred("streamacc._files.config_file:load_config")


def _prepare_process() -> None:
    """Settings that a library must leave to its caller."""
    # Our matrices are small, so more threads would only spin. BLAS reads these as it is loaded.
    os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", OMP_NUM_THREADS="1")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or Python would look for cycles in all that it is about to drop


def main(argv: Sequence[str] | None = None) -> int:
    _prepare_process()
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
    from streamacc._cli.logs import start_logging
    from streamacc._config.config import parse_config

    config = _load_config(args.config) if args.config else parse_config()
    start_logging(config.log)
    code: int = _module(args.command).main(args, config)
    return code


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="streamacc",
        description="Estimates how often each classifier is wrong, with few labels or none.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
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


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # slow to load

        print(parser.prog, version("streamacc"))
        parser.exit()


def _module(command: str) -> ModuleType:
    return import_module(f"streamacc._cli.{command.replace('-', '_')}")
