"""An audit's sheet as requests to label. Each answer is saved into the sheet itself."""

import csv
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from streamacc._config.config import Config
from streamacc._errors import InputError, StreamaccError
from streamacc._files.sheets import OWN_COLUMNS, Sheet, marked
from streamacc._labels.audit.worklist import OPEN, Key, Reply, Task

_LOCK_SECONDS = 20


class SheetRequests:
    """It reads the sheet again whenever that has changed, so several processes can share it."""

    def __init__(self, path: Path, config: Config) -> None:
        if path.suffix.lower() != ".csv":
            raise InputError(f"{path}: answers are saved into the sheet as CSV, so name it .csv")
        self._path, self._config = path, config
        self._version: object = None
        self._tasks: dict[Key, Task] = {}
        self.tasks()

    def tasks(self) -> dict[Key, Task]:
        try:
            status = self._path.stat()
        except OSError as error:
            raise InputError(f"cannot read {self._path}: {error.strerror}") from None
        if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._version:
            sheet = Sheet.read(self._path, self._config)
            tasks = {sheet.key(line): self._task(sheet, line) for line in sheet.rows}
            replies, _ = replies_in(sheet, tasks)
            self._tasks = {k: replace(t, reply=replies.get(k, OPEN)) for k, t in tasks.items()}
            self._version = version
        return self._tasks

    def record(self, replies: Mapping[Key, Reply]) -> None:
        with _writing(self._path), FileLock(f"{self._path}.lock", _LOCK_SECONDS):
            sheet = Sheet.read(self._path, self._config)
            for line in sheet.rows:
                if (reply := replies.get(sheet.key(line))) is not None:
                    sheet.answer(line, reply.label, reply.status == "skipped")
            names = sheet.columns
            rows = ([row.get(name, "") for name in names] for row in sheet.rows.values())
            _save(self._path, [names, *rows])
        self._version = None

    def _task(self, sheet: Sheet, line: int) -> Task:
        settings = self._config.domain(sheet.cell(line, "domain"))
        return Task(sheet.probability(line), sheet.context(line), settings)


def replies_in(sheet: Sheet, tasks: Mapping[Key, Task]) -> tuple[dict[Key, Reply], list[int]]:
    """Its answers to these requests, and the lines that answer some other."""
    found: dict[Key, Reply] = {}
    strays = []
    for line in sheet.rows:
        if not ((label := sheet.cell(line, "label")) or sheet.skipped(line)):
            continue
        if (key := sheet.key(line)) not in tasks:
            strays.append(line)
            continue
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
    rows = [[*OWN_COLUMNS, *map(marked, names)]]
    for key, task in tasks.items():
        context = (marked(task.context[n]) if n in task.context else "" for n in fields)
        rows.append([*map(marked, key), f"{task.probability:.6g}", "", "", *context])
    with _writing(path):
        _save(path, rows)


def _save(path: Path, rows: list[list[str]]) -> None:
    """Whole or not at all. Spreadsheets need the byte-order mark to read more than ASCII."""
    path = path.resolve()
    plain = all(cell.isascii() for row in rows for cell in row)
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("w", encoding="utf-8" if plain else "utf-8-sig", newline="") as out:
        csv.writer(out, lineterminator="\n").writerows(rows)
        out.flush()
        os.fsync(out.fileno())
    draft.replace(path)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StreamaccError(f"cannot write {path}: {error.strerror or error}") from None
