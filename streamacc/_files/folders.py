"""The files that paths stand for, and what their places in a folder say of their rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from streamacc._errors import InputError
from streamacc._files.roles import ReadOptions
from streamacc._files.text import stem_of

_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq")
_SERIAL = re.compile(r"[0-9a-f]{4,}(?![a-z])|[\d\W_]+")  # numbers, dates and UUIDs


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
    paths = sorted(path for path in folder.rglob("*") if _holds_rows(path, folder))
    if not paths:
        raise InputError(f"{folder} holds no file whose name ends in {', '.join(_SUFFIXES)}")
    stems = list(map(stem_of, paths))
    numbered = all(any(map(str.isdigit, stem)) for stem in stems)
    in_parts = numbered and len({_SERIAL.sub("", stem) for stem in stems}) == 1
    for path in paths:
        between = path.relative_to(folder).parts[:-1]
        constants = dict(unquote(part).split("=", 1) for part in between if "=" in part)
        named = [part for part in between if "=" not in part and _SERIAL.sub("", part)]
        domain = [folder.resolve().name, *named][-1] if in_parts else None
        yield path, replace(options, domain=options.domain or domain, constants=constants)


def _holds_rows(path: Path, folder: Path) -> bool:
    """Names that start with a dot or an underscore are a writer's own notes, such as _SUCCESS."""
    hidden = any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    return (
        not hidden and path.name.lower().removesuffix(".gz").endswith(_SUFFIXES) and path.is_file()
    )
