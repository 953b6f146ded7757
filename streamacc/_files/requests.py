"""An audit's sheet as requests to label. Each answer is saved into the sheet itself."""

import csv
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from streamacc._config.config import Config
from streamacc._errors import InputError, StreamaccError
from streamacc._files.rows import AS_WRITTEN, ReadOptions
from streamacc._files.sheets import (
    OWN_COLUMNS,
    SETTINGS_COLUMN,
    SHEET_COLUMNS,
    SKIPPED_COLUMN,
    Sheet,
    marked,
    probability_cell,
    settings_cell,
)
from streamacc._labels.audit.worklist import OPEN, Key, Reply, Task

_LOCK_SECONDS = 20


class SheetRequests:
    """It reads the sheet again whenever that has changed, so several processes can share it."""

    def __init__(self, path: Path, config: Config, options: ReadOptions = AS_WRITTEN) -> None:
        if path.suffix.lower() != ".csv":
            raise InputError(f"{path}: answers are saved into the sheet as CSV, so name it .csv")
        self._path, self._config, self._options = path, config, options
        self._version: object = None
        self._tasks: dict[Key, Task] = {}
        self.tasks()

    def tasks(self) -> dict[Key, Task]:
        try:
            status = self._path.stat()
        except OSError as error:
            raise InputError(f"cannot read {self._path}: {error.strerror}") from None
        if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._version:
            self._sheet = sheet = Sheet.read(self._path, self._config, self._options)
            settings = sheet.settings(self._config)
            tasks = {
                key: Task(sheet.probability(line), sheet.context(line), settings[key[0]])
                for line, key in zip(sheet.rows, map(sheet.key, sheet.rows), strict=True)
            }
            replies, _ = replies_in(sheet, tasks)
            self._tasks = {k: replace(t, reply=replies.get(k, OPEN)) for k, t in tasks.items()}
            self._version = version
        return self._tasks

    @contextmanager
    def editing(self) -> Iterator[dict[Key, Task]]:
        lock = Path(f"{self._path.resolve()}.lock")
        with _writing(self._path), FileLock(lock, _LOCK_SECONDS):
            try:
                self._version = None  # two saves within one tick of the clock can look alike
                yield self.tasks()
            finally:
                # While we hold it: filelock takes no lock on a file that has been unlinked.
                with suppress(OSError):  # Windows refuses, and there filelock removes it
                    lock.unlink()

    def record(self, replies: Mapping[Key, Reply]) -> None:
        if not replies:
            return
        sheet, self._version = self._sheet, None
        for line in sheet.rows:
            if (reply := replies.get(sheet.key(line))) is not None:
                sheet.answer(line, reply.label, reply.status == "skipped")
        names = sheet.columns
        rows = ([row.get(name, "") for name in names] for row in sheet.rows.values())
        _save(self._path, [names, *rows], sheet.delimiter or ",", self._options.encoding)


def replies_in(sheet: Sheet, tasks: Mapping[Key, Task]) -> tuple[dict[Key, Reply], list[int]]:
    """Its answers to these requests, and the lines that answer some other."""
    found: dict[Key, Reply] = {}
    strays, labels = [], dict[int, str]()
    settings = {domain: task.settings for (domain, _), task in tasks.items()}
    for domain, lines in sheet.lines_by_domain().items():
        labels |= sheet.labels(lines, settings[domain]) if domain in settings else {}
    for line in sheet.rows:
        if not (sheet.cell(line, "label") or sheet.skipped(line)):
            continue
        if (key := sheet.key(line)) not in tasks:
            strays.append(line)
            continue
        label = labels[line]
        try:
            reply = tasks[key].checked(Reply("labelled" if label else "skipped", label))
        except InputError as error:
            raise sheet.error(line, f"{error}; --classes and --kind allow others") from None
        if reply.label and found.get(key, OPEN).label not in ("", reply.label):
            raise sheet.error(line, f'an earlier line gives "{key[1]}" another label; keep one')
        if reply.label or key not in found:
            found[key] = reply
    return found, strays


def export(path: Path, tasks: Mapping[Key, Task]) -> None:
    """Write the requests as a sheet, with a column for each field of their context."""
    fields = list(dict.fromkeys(name for task in tasks.values() for name in task.context))
    names = [f"context.{name}" if name.casefold() in OWN_COLUMNS else name for name in fields]
    settings = {domain: settings_cell(task.settings) for (domain, _), task in tasks.items()}
    stated = any(settings.values())
    rows = [[*SHEET_COLUMNS, SKIPPED_COLUMN, *map(marked, names), *[SETTINGS_COLUMN] * stated]]
    for key, task in tasks.items():
        cells = *map(marked, key), probability_cell(task.probability), "", ""
        context = (marked(task.context[n]) if n in task.context else "" for n in fields)
        rows.append([*cells, *context, *[settings[key[0]]] * stated])
    with _writing(path):
        _save(path, rows, ",", "utf-8")


def _save(path: Path, rows: list[list[str]], delimiter: str, encoding: str) -> None:
    """Whole or not at all. Spreadsheets need the byte-order mark to read more than ASCII."""
    if encoding == "utf-8" and not all(cell.isascii() for row in rows for cell in row):
        encoding = "utf-8-sig"
    path = path.resolve()
    draft = path.with_name(f".{path.name}.draft")
    try:
        if path.exists():
            _create_like(path, draft)
        with draft.open("w", encoding=encoding, newline="") as out:
            csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows(rows)
            out.flush()
            os.fsync(out.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _create_like(path: Path, draft: Path) -> None:
    """Empty, and open to the same people. So a read-only sheet cannot be saved either."""
    draft.touch(0o600)
    status = path.stat()
    if os.name == "posix":
        with suppress(PermissionError):  # only root can give a file away
            os.chown(draft, -1, status.st_gid)
            os.chown(draft, status.st_uid, -1)
    shutil.copystat(path, draft)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise StreamaccError(f"cannot write {path}: {cause}") from None
