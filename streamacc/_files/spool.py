"""Holds records on disk, so that all can be checked, and shuffled, before any is sent."""

import os
import random
from array import array
from collections.abc import Iterator
from tempfile import TemporaryFile

import msgspec
import numpy as np

from streamacc._formats.record import Record


class Spool:
    def __init__(self) -> None:
        self._file = TemporaryFile(prefix="streamacc-")  # noqa: SIM115 - closed by `close`
        self._ends = array("q", [0])
        self._ranks = array("q")
        self._salt = random.getrandbits(60)
        self._decode = msgspec.json.Decoder(Record).decode

    def __len__(self) -> int:
        return len(self._ranks)

    def add(self, record: Record) -> int:
        """Returns the record's size in bytes."""
        size = self._file.write(msgspec.json.encode(record))
        self._ends.append(self._ends[-1] + size)
        self._ranks.append(hash(f"{self._salt}{len(self) if record.id is None else record.id}"))
        return size

    def records(self, shuffle: bool) -> Iterator[Record]:
        """A shuffle keeps the rows of one id together, or their join could time out."""
        self._file.flush()
        file, ends = self._file.fileno(), self._ends
        for at in np.argsort(self._ranks, kind="stable") if shuffle else range(len(self)):
            yield self._decode(os.pread(file, ends[at + 1] - ends[at], ends[at]))

    def close(self) -> None:
        self._file.close()
