"""Arrow's arrays, from CSV, Parquet or a caller, as our columns."""

import ast
import re
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamacc._config.spelling import plain_figure
from streamacc._records.batch import Coded, Column, Texts, id_keys
from streamacc._records.floats import widened

Array = Any  # pyarrow ships no types

_BLANK = r"^(|NA|N/A|#N/A|null|NULL)$"
_LIST = re.compile(r"\[((?:[,\s]*+-?\d++\.?\d*+(?:e[+-]\d++)?){2,})\s*\]")
_OBJECT = re.compile(r"""\[?\{["'\d][^{}]*:\s*(np\.\w+\()?\d\.\d""")  # with a score in it
_NUMPY_SCALAR = re.compile(r"\bnp\.\w+(?=\()")  # as in np.float32(0.5)
_GLANCE = 64
_FEW = 1000  # values, which are then their own codes or already have some


def as_numpy(array: Array) -> NDArray[Any]:
    """Numbers with no null, uncopied. Unlike `to_numpy`, this does not import pandas."""
    return np.from_dlpack(array)


def imported(column: Any) -> Column:
    """A column of Arrow's own, or of a library that shares its memory, such as Polars."""
    one_piece = hasattr(column, "__arrow_c_array__")
    return as_values(pa.array(column) if one_piece else pa.chunked_array(column))


def as_values(array: Array) -> Column:
    """The values as they are typed, with None or NaN for a null."""
    if isinstance(array, pa.DictionaryArray) and len(array.dictionary) <= _FEW:
        values, codes = [*array.dictionary.to_pylist(), None], array.indices.cast(pa.int64())
        return Coded.among(values, as_numpy(_filled(codes, len(values) - 1)))
    array = _plain(array)
    if pa.types.is_signed_integer(array.type) and len(array) and not array.null_count:
        numbers = as_numpy(array)
        if numbers.min() >= 0 and numbers.max() <= _FEW:
            return Coded.among(range(_FEW + 1), numbers)
    if pa.types.is_decimal(array.type):  # a direct cast makes 0.7 a little more or less
        return _floats(array.cast(pa.string()))
    if pa.types.is_floating(array.type):
        return widened(_floats(array).astype(f"f{array.type.byte_width}", copy=False))
    if pa.types.is_nested(array.type) or pa.types.is_null(array.type):
        return list(array.to_pylist(maps_as_pydicts="lossy"))
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    return Coded(encoded.dictionary.to_pylist(), as_numpy(encoded.indices))


def as_ids(array: Array) -> Column:
    """Trimmed text, which is empty for a null."""
    array = _plain(array)
    try:
        texts = array.cast(pa.large_string())
    except pa.ArrowException:  # such as UUIDs in binary
        return ["" if value is None else value for value in array.to_pylist()]
    texts = pc.utf8_trim_whitespace(_filled(texts, ""))
    _, offsets, utf8 = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    ids = Texts(utf8.to_pybytes(), bounds[:-1], bounds[1:])
    return Texts.of(id_keys(ids)) if b".0" in ids.utf8 or b"+" in ids.utf8 else ids


def as_times(array: Array) -> Column:
    """Seconds since 1970, if the array's type is a time."""
    array = _plain(array)
    if not (pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)):
        return as_values(array)
    microseconds = array.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    seconds: Column = _floats(microseconds) / 1e6
    return seconds


def as_written_times(cells: Array) -> Column:
    """Cells of text as numbers, if they are all times in one of the usual forms."""
    for form in pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC"):
        with suppress(pa.ArrowInvalid):
            cells.slice(0, _GLANCE).cast(form)  # a failure costs as much as there are cells
            parsed = cells.cast(form)
            times = _floats(parsed) if form == pa.float64() else np.asarray(as_times(parsed))
            if (times >= 0).all():
                return times
    return as_values(cells)


def as_figures(cells: Array, delimiter: str) -> Coded:
    encoded = pc.dictionary_encode(cells)
    plain = [plain_figure(cell, delimiter) for cell in encoded.dictionary.to_pylist()]
    return Coded(plain, as_numpy(encoded.indices))


def as_scores(cells: Array) -> Column | None:
    """Cells of text as an array, which is decoded at once, if they are scores and blanks."""
    glance = set(cells.slice(0, _GLANCE).to_pylist())
    if len(glance) < _GLANCE // 2 and "." not in "".join(glance):
        return None
    scores = _parsed(cells)
    if scores is None:
        scores = _parsed(pc.replace_substring_regex(cells, _BLANK, "nan"))
    return None if scores is None or (np.abs(scores) >= 2**53).any() else scores


def as_nested_scores(cells: Array) -> Column | None:
    """Cells of text, if they are scores in lists or objects, as pandas, numpy or JSON write those.

    [1, 2] may be a class. An object is such as {'label': 'spam', 'score': 0.98}, alone or listed.
    """
    first = _first_filled(cells)
    if any("." in cell and _LIST.fullmatch(cell) for cell in first):
        lists = ((cell, _LIST.fullmatch(cell)) for cell in cells.to_pylist())
        return [[*map(float, m[1].replace(",", " ").split())] if m else cell for cell, m in lists]
    if any(map(_OBJECT.match, first)):
        return list(map(_literal, cells.to_pylist()))
    return None


def _literal(cell: str) -> object:
    """What is none stays, for the decoder to name."""
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        if cell.startswith(('{"', '[{"')):
            return msgspec.json.decode(cell)
        if cell.startswith(("{", "[{")):
            return ast.literal_eval(_NUMPY_SCALAR.sub("", cell))
    return cell


def _first_filled(cells: Array) -> list[str]:
    """A classifier may join partway through a file."""
    if any(first := cells.slice(0, _GLANCE).to_pylist()):
        return list(first)
    return list(islice(filter(None, cells.to_pylist()), _GLANCE))


def _parsed(cells: Array) -> NDArray[Any] | None:
    with suppress(pa.ArrowInvalid):
        _floats(cells.slice(0, _GLANCE))  # a failure costs as much as there are cells
        return _floats(cells)
    return None


def _floats(array: Array) -> NDArray[Any]:
    return as_numpy(_filled(array.cast(pa.float64(), safe=False), np.nan))


def _filled(array: Array, value: object) -> Array:
    return array.fill_null(value) if array.null_count else array


def _plain(array: Array) -> Array:
    """In one piece, and of a type that Arrow's functions take."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        return _plain(array.dictionary).take(array.indices)
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array
