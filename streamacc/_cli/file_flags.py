"""The flags of every command that reads files of outputs, and the opening of those files."""

import argparse
import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from streamacc._cli.progress import ProgressBar
from streamacc._errors import ConfigError
from streamacc._files.rows import ROLES, ReadOptions
from streamacc._files.spool import SpooledPipe, spool_file
from streamacc._files.text import STDIN, Opener, open_bytes


def add_reading_arguments(parser: argparse.ArgumentParser, optional_files: bool = False) -> None:
    add = parser.add_argument
    formats = "CSV, TSV, JSON Lines or Parquet, or a folder of them; - is stdin"
    add("files", nargs="*" if optional_files else "+", type=Path, metavar="FILE", help=formats)
    add("--ignore", action="append", default=[], metavar="COLUMN", help="it is not a classifier")
    add(
        "--column",
        action="append",
        default=[],
        type=_role,
        metavar="ROLE=NAME",
        help=f"which column is the {', '.join(ROLES[:-1])} or {ROLES[-1]}",
    )
    add("--encoding", default="utf-8", type=_encoding, metavar="NAME", help="(default: utf-8)")


def read_options(args: argparse.Namespace, **more: Any) -> ReadOptions:
    columns = dict(args.column)
    if len(set(columns.values())) < len(set(args.column)):
        raise ConfigError("--column: give each role once, and each to another column")
    return ReadOptions(columns=columns, ignore=args.ignore, encoding=args.encoding, **more)


@contextmanager
def rereading(paths: Sequence[Path], progress: ProgressBar) -> Iterator[Opener]:
    """Opens any file as often as need be. A pipe gives its contents only once, so they are kept."""
    with ExitStack() as stack:
        pipes = (path for path in paths if path == STDIN or path.is_fifo() or path.is_char_device())
        kept = {
            path: SpooledPipe(
                stack.enter_context(open_bytes(path)), stack.enter_context(spool_file())
            )
            for path in dict.fromkeys(pipes)
        }

        def opener(path: Path) -> IO[bytes]:
            return kept[path].open() if path in kept else progress.open(path)

        yield opener


def _role(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals or role.strip().lower() not in ROLES:
        roles = ", ".join(ROLES)
        raise argparse.ArgumentTypeError(f'"{text}" is not ROLE=NAME, with a role among {roles}')
    return role.strip().lower(), " ".join(name.split())


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        problem = f'"{name}" is not an encoding, such as cp1252, latin-1 or utf-16'
        raise argparse.ArgumentTypeError(problem) from None
    return name
