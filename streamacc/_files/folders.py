"""Which files a folder stands for, and what their paths say of their rows."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from streamacc._errors import InputError
from streamacc._files.objects import json_objects
from streamacc._files.rows import DOMAIN, ReadOptions
from streamacc._files.text import Text, opened, stem_of

log = logging.getLogger(__name__)

_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq")
_SERIAL = re.compile(
    r"\d{8}_\d{6}_\d{5}_[a-z0-9]{5}"  # the id of a query in Trino or Athena
    r"|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|[0-9a-f]{4,}(?![a-z])|\d+|[\W_]",
    re.IGNORECASE,
)
_PARTS = {"", "part", "data"}  # what is left of the names that writers of tables choose
_NULLS = {"__HIVE_DEFAULT_PARTITION__", "NULL"}  # as Spark and Arrow, and DuckDB, write one
_UNREAD_LOGS = {
    "metadata/[v0-9]*.metadata.json*": "Iceberg",
    ".hoodie": "Hudi",
    "snapshot/LATEST": "Paimon",
}
_WAY_OUT = "export its current rows as Parquet, or name its current files"
_LONGEST_ACTION = 2**26


def files_of(paths: Sequence[Path], options: ReadOptions) -> list[tuple[Path, ReadOptions]]:
    """Each file, with the options for it."""
    files = [
        found
        for path in paths
        for found in (_in_folder(path, options) if path.is_dir() else [(path, options)])
    ]
    seen = set()
    for path, _ in files:
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice, which would count its examples twice")
        seen.add(path.resolve())
    return files


def _in_folder(folder: Path, options: ReadOptions) -> Iterator[tuple[Path, ReadOptions]]:
    paths = _current(
        sorted(path for path in folder.rglob("*") if _holds_rows(path, folder)), folder
    )
    if not paths:
        raise InputError(f"{folder} holds no file whose name ends in {', '.join(_SUFFIXES)}")
    stems = list(map(stem_of, paths))
    numbered = all(any(map(str.isdigit, stem)) for stem in stems)
    rests = {_SERIAL.sub("", stem) for stem in stems}
    in_parts = numbered and (len(rests) == 1 or rests <= _PARTS)
    for path in paths:
        between = path.relative_to(folder).parts[:-1]
        pairs = (unquote(part).split("=", 1) for part in between if "=" in part)
        constants = {name: "" if value in _NULLS else value for name, value in pairs}
        constants = {name: value for name, value in constants.items() if value or name != DOMAIN}
        named = [part for part in between if "=" not in part and _SERIAL.sub("", part)]
        domain = [folder.resolve().name, *named][-1] if in_parts else None
        yield path, replace(options, domain=options.domain or domain, constants=constants)


def _holds_rows(path: Path, folder: Path) -> bool:
    """Names that start with a dot or an underscore are a writer's own notes, such as _SUCCESS."""
    hidden = any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    if hidden or not (path.name.lower().removesuffix(".gz").endswith(_SUFFIXES) and path.is_file()):
        return False
    if path.suffix == ".json":
        with opened(path) as file:
            if file.readline(8).strip() == b"{":
                log.info("skipping %s, which is one JSON object and no table", path)
                return False
    return True


def _current(paths: Sequence[Path], folder: Path) -> list[Path]:
    """A table with a log keeps the files of its earlier versions beside the current ones."""
    listed_in, root = cache(_listed_in), folder.resolve()

    def is_current(path: Path) -> bool:
        lists = map(listed_in, (root / path.relative_to(folder)).parents)
        return all(names is None or path.name in names for names in lists)

    return list(filter(is_current, paths))


def _listed_in(table: Path) -> set[str] | None:
    """The names of a table's current files. None for a folder that has no log."""
    if (table / "_delta_log").is_dir():
        return _listed_by_delta(table)
    for mark, kind in _UNREAD_LOGS.items():
        if any(table.glob(mark)):
            raise InputError(f"{table} is a table of {kind}, and may hold deleted rows; {_WAY_OUT}")
    return None


def _listed_by_delta(table: Path) -> set[str]:
    commits = sorted(table.glob(f"_delta_log/{'[0-9]' * 20}.json"))
    plain = bool(commits) and int(commits[-1].stem) == len(commits) - 1
    files: dict[str, bool] = {}  # whether all of a file's rows are current
    for commit in commits:
        with opened(commit) as file:
            actions = [a for _, a in json_objects(Text(commit, file, "utf-8", _LONGEST_ACTION))]
        for removed in filter(None, (action.get("remove") for action in actions)):
            files.pop(unquote(removed["path"]), None)
        for added in filter(None, (action.get("add") for action in actions)):
            files[unquote(added["path"])] = not added.get("deletionVector")
        for about in filter(None, (action.get("metaData") for action in actions)):
            mode = (about.get("configuration") or {}).get("delta.columnMapping.mode", "none")
            plain &= mode == "none"
    if not (plain and all(whole and (table / name).is_file() for name, whole in files.items())):
        raise InputError(
            f"{table} is a Delta table with a shortened log, deletion vectors, mapped columns or "
            f"missing files; {_WAY_OUT}"
        )
    return {Path(name).name for name in files}
