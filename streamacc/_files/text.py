"""A text file, read some whole lines at a time, that knows which line it has reached."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from streamacc._errors import InputError

STDIN = Path("-")

Opener: TypeAlias = Callable[[Path], IO[bytes]]


def open_bytes(path: Path) -> IO[bytes]:
    return sys.stdin.buffer if path == STDIN else path.open("rb")


class Text:
    def __init__(self, path: Path, stream: IO[str], longest_line: int) -> None:
        self.name = "stdin" if path == STDIN else str(path)
        self.line = 1  # the number of the next line to be read
        self._stream = stream
        self._longest_line = longest_line
        self._ahead = ""

    @property
    def stem(self) -> str:
        return Path(self.name.removesuffix(".gz")).stem

    def read(self, size: int = 0) -> str:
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
            lines = self._stream.read(size)
            last = self._stream.readline(self._longest_line + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"cannot read {self.name}: {error}") from None
        lines += last
        if (spoilt := _first_that_is_not_text(lines)) >= 0:
            line = self.line + lines.count("\n", 0, spoilt)
            raise self.error(line, 'this is not UTF-8 text; save it as such ("CSV UTF-8" in Excel)')
        if len(last.rstrip("\n")) > self._longest_line:
            line = self.line + lines.count("\n")
            raise self.error(line, f"the line is over limits.record_bytes, {self._longest_line:,}")
        return lines if lines[-1:] in ("", "\n") else lines + "\n"


@contextmanager
def open_text(path: Path, longest_line: int, opener: Opener = open_bytes) -> Iterator[Text]:
    try:
        file = opener(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    with file:
        unpacked = gzip.GzipFile(fileobj=file) if path.suffix == ".gz" else file
        # Bad bytes are let through as surrogates, so that an error can name their line.
        with io.TextIOWrapper(unpacked, "utf-8-sig", "surrogateescape") as stream:
            yield Text(path, stream, longest_line)


def _first_that_is_not_text(lines: str) -> int:
    try:
        lines.encode()
    except UnicodeEncodeError as error:
        return error.start
    return lines.find("\0")
