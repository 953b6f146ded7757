"""Holds what must be read again: a pipe's contents, and records that are checked before sending.

Both stay in memory up to a size, so that a container with no writable folder can do without one.
"""

import io
import random
import shutil
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import msgspec
import numpy as np

from streamacc._errors import StreamaccError
from streamacc._records.record import Record

_MOST_IN_MEMORY = 2**27


def spool_file() -> IO[bytes]:
    return SpooledTemporaryFile(_MOST_IN_MEMORY, prefix="streamacc-")


@contextmanager
def _room() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StreamaccError(
            f"over {_MOST_IN_MEMORY // 2**20} MB of input must wait in a temporary file, which "
            f"failed ({error.strerror}); set TMPDIR to a folder with room, or split the input"
        ) from None


def spooled(pipe: IO[bytes], file: IO[bytes]) -> Callable[[], IO[bytes]]:
    """Keeps what a pipe gives in `file`, and opens that. Each reader has its own place in it."""
    with _room():
        shutil.copyfileobj(pipe, file)
    size = file.tell()
    return lambda: io.BufferedReader(_Reader(file, size))


class _Reader(io.RawIOBase):
    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size, self._place = file, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._place)
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._place += len(data)
        return len(data)


class Spool:
    """Records, so that all can be checked, and shuffled, before any is sent."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._ends = array("q", [0])
        self._ranks = array("q")
        self._salt = random.getrandbits(60)
        self._decode = msgspec.json.Decoder(Record).decode

    def __len__(self) -> int:
        return len(self._ranks)

    def add(self, record: Record) -> int:
        """Returns the record's size in bytes."""
        with _room():
            size = self._file.write(msgspec.json.encode(record))
        self._ends.append(self._ends[-1] + size)
        self._ranks.append(hash(f"{self._salt}{len(self) if record.id is None else record.id}"))
        return size

    def records(self, shuffle: bool) -> Iterator[Record]:
        """A shuffle keeps the rows of one id together, or their join could time out."""
        for at in np.argsort(self._ranks, kind="stable") if shuffle else range(len(self)):
            self._file.seek(self._ends[at])
            yield self._decode(self._file.read(self._ends[at + 1] - self._ends[at]))
