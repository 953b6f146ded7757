"""Shows that long work is going on: a bar in a terminal, and elsewhere a log line now and then."""

import logging
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Self, TypeVar

from rich import progress
from rich.console import Console

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10

log = logging.getLogger(__name__)


class ProgressBar:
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
