"""Numbers that stand for ids, so that millions can be compared with no object for each."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamacc._records.batch import Column, Texts, id_keys
from streamacc._summaries.cells import Ints

Hashes: TypeAlias = NDArray[np.uint64]

_MASKS = np.array([2 ** (8 * length) - 1 for length in range(9)], np.uint64)

_FREE = -1


def id_texts(ids: Column) -> Texts:
    """The ids as `id_keys` gives them."""
    if isinstance(ids, np.ndarray) and ids.dtype.kind in "iu":
        digits = ids.astype("S20")
        starts = 20 * np.arange(len(ids))
        return Texts(digits.tobytes(), starts, starts + np.strings.str_len(digits))
    return ids if isinstance(ids, Texts) else Texts.of(id_keys(ids))


def id_hashes(ids: Texts) -> Hashes:
    """64 bits for each id, and 0 for an empty one. Of ten million, two collide once in 400,000."""
    # The eight bytes that start at each byte, so that every id is read a word at a time.
    words = np.ndarray(len(ids.utf8) + 1, "<u8", ids.utf8 + bytes(8), strides=1)
    places, left = ids.starts.astype(np.int64), (ids.ends - ids.starts).astype(np.int64)
    hashes = _mixed(_mixed(left.astype(np.uint64)) ^ words[places] & _MASKS.take(left, mode="clip"))
    rows, read = np.flatnonzero(left > 8), 8
    while len(rows):
        word = words[places[rows] + read] & _MASKS.take(left[rows] - read, mode="clip")
        hashes[rows] = _mixed(hashes[rows] ^ word)
        read += 8
        rows = rows[left[rows] > read]
    return hashes


def _mixed(words: Hashes) -> Hashes:
    """The finaliser of SplitMix64: one to one, and each bit moves all others."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words


class IdIndex:
    """A hash table with linear probing, in arrays: a tenth of the memory of a dict."""

    def __init__(self) -> None:
        self._count = 0
        self._hashes: Hashes = np.zeros(2**9, np.uint64)  # by number
        self._slots = np.full(2**10, _FREE, np.int32)

    def __len__(self) -> int:
        return self._count

    @property
    def hashes(self) -> Hashes:
        return self._hashes[: self._count]

    def numbers(self, hashes: Hashes) -> tuple[Ints, Ints]:
        """Each id's number, and where in `hashes` each new id first stands."""
        # Ids mostly come again in the order in which they first came, which needs no search.
        numbers = self._found(hashes[:1]) + np.arange(len(hashes))
        missed = self._hashes.take(numbers, mode="clip") != hashes
        missed = np.flatnonzero(missed | (numbers < 0) | (numbers >= self._count))
        numbers[missed] = self._found(hashes[missed])
        unknown = np.flatnonzero(numbers == _FREE)
        _, first, which = np.unique(hashes[unknown], return_index=True, return_inverse=True)
        is_first = np.zeros(len(unknown), np.bool_)
        is_first[first] = True
        numbers[unknown] = self._count + is_first.cumsum()[first[which]] - 1
        self._add(hashes[unknown[is_first]])
        return numbers, unknown[is_first]

    def _found(self, hashes: Hashes) -> Ints:
        numbers = np.empty(len(hashes), np.int64)
        rows, slots = np.arange(len(hashes)), hashes.view(np.int64)
        while len(rows):
            slots = slots & (len(self._slots) - 1)
            numbers[rows] = held = self._slots[slots]
            other = (held != _FREE) & (self._hashes[held] != hashes)
            rows, slots, hashes = rows[other], slots[other] + 1, hashes[other]
        return numbers

    def _add(self, hashes: Hashes) -> None:
        placed, end = self._count, self._count + len(hashes)
        if end > len(self._hashes):
            room = 2 ** end.bit_length()
            self._hashes = np.pad(self._hashes, (0, room - len(self._hashes)))
            self._slots, placed = np.full(2 * room, _FREE, np.int32), 0
        self._hashes[self._count : end], self._count = hashes, end
        for start in range(placed, end, 2**16):
            self._place(np.arange(start, min(start + 2**16, end)))

    def _place(self, numbers: Ints) -> None:
        slots = self._hashes[numbers].view(np.int64)
        while len(numbers):
            slots = slots & (len(self._slots) - 1)
            free = self._slots[slots] == _FREE
            self._slots[slots[free]] = numbers[free]  # of several that want a slot, one gets it
            lost = self._slots[slots] != numbers
            numbers, slots = numbers[lost], slots[lost] + 1
