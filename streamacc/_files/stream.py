"""The lines of a file or a pipe, as they come and as bytes, so that a bad one is only rejected."""

import codecs
import gzip
import io
import sys
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from queue import Empty, Queue

from streamacc._errors import InputError
from streamacc._files.text import STDIN

_WAIT_SECONDS = 0.1


def arriving_lines(path: Path, longest: int) -> Iterator[tuple[int, bytes] | None]:
    """Each line that is not blank, with its number; and None now and then while none comes.

    A line over `longest` is cut short, though not to within it.
    """
    number, unfinished = 0, b""
    for chunk in _chunks(path):
        if chunk is None:
            yield None
            continue
        *lines, unfinished = (unfinished[: longest + 1] + chunk).split(b"\n")
        for line in lines:
            number += 1
            if line.strip():
                yield number, line.removeprefix(codecs.BOM_UTF8)


def _chunks(path: Path) -> Iterator[bytes | None]:
    """Read on a thread, since Windows has no other way to wait a while for a pipe."""
    arrived: Queue[bytes | Exception] = Queue(maxsize=2)
    threading.Thread(target=_read, args=(path, arrived), name="input", daemon=True).start()
    while True:
        try:
            chunk = arrived.get(timeout=_WAIT_SECONDS)
        except Empty:
            yield None
            continue
        if isinstance(chunk, Exception):
            raise InputError(f"cannot read {path}: {getattr(chunk, 'strerror', None) or chunk}")
        yield chunk or b"\n"
        if not chunk:
            return


def _read(path: Path, arrived: Queue[bytes | Exception]) -> None:
    """The last chunk is empty."""
    try:
        with io.FileIO(sys.stdin.fileno() if path == STDIN else path) as file:
            unpacked = gzip.GzipFile(fileobj=file) if path.suffix == ".gz" else file
            while chunk := unpacked.read(2**20):
                arrived.put(chunk)
        arrived.put(b"")
    except (OSError, EOFError, zlib.error) as error:
        arrived.put(error)
