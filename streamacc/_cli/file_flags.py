"""The flags of the commands that read files of outputs, and opening those with a progress bar."""

import argparse
import io
import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Self, TypeVar

from rich import progress
from rich.console import Console

from streamacc._errors import ConfigError
from streamacc._files.rows import ROLES, ReadOptions
from streamacc._files.spool import spool_file, spooled
from streamacc._files.text import STDIN, Opener, open_bytes

log = logging.getLogger(__name__)

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10


class ProgressBar:
    """Shows that long work is going on: in a terminal, or else by a log line now and then."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._done = threading.Event()

    def __enter__(self) -> Self:
        if self._bar.disable:
            threading.Thread(target=self._log_now_and_then, daemon=True).start()
        else:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if not self._bar.disable:
            self._bar.stop()

    def open(self, path: Path) -> IO[bytes]:
        """Open `path`, and show how much of it has been read."""
        self._bar.reset(self._task, description=f"reading {path.name}")
        return self._bar.open(path, "rb", task_id=self._task)

    def track(self, doing: str, results: Iterable[T], total: int) -> Iterator[T]:
        self._bar.reset(self._task, description=doing, total=total)
        for result in results:
            self._bar.advance(self._task)
            yield result

    def _log_now_and_then(self) -> None:
        while not self._done.wait(_SECONDS_BETWEEN_LINES):
            (task,) = self._bar.tasks
            log.info("%s: %.0f%%", task.description, task.percentage)


def add_reading_arguments(parser: argparse.ArgumentParser, optional_files: bool = False) -> None:
    add = parser.add_argument
    formats = "CSV, TSV, JSON, JSON Lines or Parquet, or a folder of them; - is stdin"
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
    by_class = "the columns that start so are one classifier's scores by class; repeatable"
    add("--scores", action="append", default=[], metavar="PREFIX", help=by_class)
    add("--encoding", default="utf-8", type=encoding_name, metavar="NAME", help="(default: utf-8)")


def read_options(args: argparse.Namespace, **more: Any) -> ReadOptions:
    columns = dict(args.column)
    if len(set(columns.values())) < len(set(args.column)):
        raise ConfigError("--column: give each role once, and each to another column")
    return ReadOptions(
        columns=columns, ignore=args.ignore, scores=args.scores, encoding=args.encoding, **more
    )


@contextmanager
def rereading(paths: Sequence[Path], progress: ProgressBar) -> Iterator[Opener]:
    """Opens any file as often as need be. A pipe gives its contents only once, so they are kept."""
    with ExitStack() as stack:
        pipes = (path for path in paths if path == STDIN or path.is_fifo() or path.is_char_device())
        hold = stack.enter_context
        kept = {p: spooled(hold(open_bytes(p)), hold(spool_file())) for p in dict.fromkeys(pipes)}
        yield lambda path: kept[path]() if path in kept else progress.open(path)


def _role(text: str) -> tuple[str, str]:
    role, equals, name = text.partition("=")
    if not equals or role.strip().lower() not in ROLES:
        roles = ", ".join(ROLES)
        raise argparse.ArgumentTypeError(f'"{text}" is not ROLE=NAME, with a role among {roles}')
    return role.strip().lower(), " ".join(name.split())


def encoding_name(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        problem = f'"{name}" is not an encoding, such as cp1252, latin-1 or utf-16'
        raise argparse.ArgumentTypeError(problem) from None
    return name
