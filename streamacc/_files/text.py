"""Opens a file, and reads its text some whole lines at a time, counting them."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

from streamacc._errors import InputError

STDIN = Path("-")

Opener: TypeAlias = Callable[[Path], IO[bytes]]


def open_bytes(path: Path) -> IO[bytes]:
    return sys.stdin.buffer if path == STDIN else path.open("rb")


def name_of(path: Path) -> str:
    return "stdin" if path == STDIN else str(path)


def stem_of(path: Path) -> str:
    return Path(name_of(path).removesuffix(".gz")).stem.removesuffix(".snappy")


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
        self._encoding = encoding
        # Bad bytes are let through as surrogates, so that an error can name their line.
        self._stream = io.TextIOWrapper(file, encoding, "surrogateescape")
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

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {problem}")

    def _next_lines(self, size: int) -> str:
        try:
            lines = self._stream.read(size).removeprefix("\ufeff")
            last = self._stream.readline(self.longest_line + 1)
        except UnicodeError:
            raise self._not_text(self.line) from None
        lines += last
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
