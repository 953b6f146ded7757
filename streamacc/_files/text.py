"""Opens a file or a pipe and reads its lines: as text, or as bytes while they come."""

import codecs
import gzip
import io
import re
import sys
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, Queue
from typing import IO, Any, TypeAlias

from streamacc._errors import InputError

STDIN = Path("-")

Opener: TypeAlias = Callable[[Path], IO[bytes]]

_WAIT_SECONDS = 0.1
_CODEC = re.compile(r"\.(snappy|gz|zstd?|lz4|br)$")  # as in part-0.zstd.parquet
_JSON_ARRAY = re.compile(r"\s*\[\s*[]{]")


def open_bytes(path: Path) -> IO[bytes]:
    return sys.stdin.buffer if path == STDIN else path.open("rb")


def name_of(path: Path) -> str:
    return "stdin" if path == STDIN else str(path)


def stem_of(path: Path) -> str:
    return _CODEC.sub("", Path(name_of(path).removesuffix(".gz")).stem)


@contextmanager
def opened(path: Path, opener: Opener = open_bytes) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked. Trouble in reading them is an InputError."""
    try:
        with opener(path) as file:
            raw: Any = gzip.GzipFile(fileobj=file) if path.suffix == ".gz" else file
            with io.BufferedReader(raw) as buffered:
                yield buffered
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name_of(path)}: {cause}") from None


class Text:
    def __init__(self, path: Path, file: IO[bytes], encoding: str, longest_line: int) -> None:
        self.name = name_of(path)
        self.line = 1  # the number of the next line to be read
        self.longest_line = longest_line
        self.is_array = False  # whether it is one JSON array, which is read whole
        self._encoding = encoding
        # Bad bytes are let through as surrogates, so that an error can name their line.
        self._stream = io.TextIOWrapper(file, encoding, "surrogateescape")
        weakref.finalize(self, self._stream.close)  # or Python warns of a file left open
        self._ahead = ""

    def read(self, size: int) -> str:
        """At least `size` characters, up to the end of a line; none at the end of the file."""
        lines, self._ahead = self._ahead or self._next_lines(size), ""
        self.line += lines.count("\n")
        return lines

    def peek(self, size: int) -> str:
        """What `read` will give next."""
        self._ahead = self._ahead or self._next_lines(size)
        return self._ahead

    def skip(self, count: int) -> None:
        """Pass over some of the lines that `peek` gave."""
        self._ahead = self._ahead.split("\n", count)[-1]
        self.line += count

    @property
    def unit(self) -> str:
        """What its rows are numbered by."""
        return "item" if self.is_array else "line"

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {problem}")

    def _next_lines(self, size: int) -> str:
        try:
            lines = self._stream.read(size)
            last = self._stream.readline(self.longest_line + 1)
            # Files that were run together have a byte-order mark where each of them began.
            lines = (lines + last).removeprefix("\ufeff").replace("\n\ufeff", "\n")
            if self.line == 1 and _JSON_ARRAY.match(lines):
                self.is_array, lines, last = True, lines + self._stream.read(), ""
        except UnicodeError:
            raise self._not_text(self.line) from None
        if (spoilt := _first_that_is_not_text(lines)) >= 0:
            raise self._not_text(self.line + lines.count("\n", 0, spoilt))
        if len(last.rstrip("\n")) > self.longest_line:
            line = self.line + lines.count("\n")
            raise self.error(line, f"the line is over limits.record_bytes, {self.longest_line:,}")
        return lines if lines[-1:] in ("", "\n") else lines + "\n"

    def _not_text(self, line: int) -> InputError:
        way_out = 'name its --encoding, such as cp1252 or utf-16, or save it as "CSV UTF-8"'
        return self.error(line, f"this is not {self._encoding.upper()} text; {way_out}")


def _first_that_is_not_text(lines: str) -> int:
    try:
        if not lines.isascii():
            lines.encode()
    except UnicodeEncodeError as error:
        return error.start
    return lines.find("\0")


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
    threading.Thread(target=_read_into, args=(path, arrived), name="input", daemon=True).start()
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


def _read_into(path: Path, arrived: Queue[bytes | Exception]) -> None:
    """The last chunk is empty."""
    try:
        with io.FileIO(sys.stdin.fileno() if path == STDIN else path) as file:
            unpacked = gzip.GzipFile(fileobj=file) if path.suffix == ".gz" else file
            while chunk := unpacked.read(2**20):
                arrived.put(chunk)
        arrived.put(b"")
    except (OSError, EOFError, zlib.error) as error:
        arrived.put(error)
