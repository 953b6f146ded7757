"""A number that stands for each id, so that millions can be compared with no object for each."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamacc._records.batch import id_keys
from streamacc._records.columns import Column, Texts

Hashes: TypeAlias = NDArray[np.uint64]

_MASKS = np.array([2 ** (8 * length) - 1 for length in range(9)], np.uint64)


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
