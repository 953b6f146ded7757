"""The times of a table's rows. A number may be of any unit, or a date with no dashes."""

import re
import time
from functools import lru_cache

import numpy as np

from streamacc._config.spelling import as_number
from streamacc._records.batch import Batch, Column, listed
from streamacc._records.record import epoch_seconds
from streamacc._records.rejection import Rejection
from streamacc._summaries.cells import Floats
from streamacc._units import DAY

_YEAR_1980 = 315_532_800
_LATEST = 1e11  # seconds since 1970; a larger number is in milliseconds or less
_COMPACT = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])\d\d)((?:\d\d){0,3})")
_SERIAL_OF_1970, _SERIALS = 25_569, range(29_221, 73_051)  # a spreadsheet's days, 1980 to 2099
_WAY_OUT = "write it as 2026-01-05, 2026-01-05T10:00:00Z, or seconds since 1970"


def times_of(batch: Batch, column: Column) -> Floats:
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        seconds = column.astype(np.float64)
        while (fine := (seconds >= _LATEST) & (seconds < 1e20)).any():
            seconds[fine] /= 1000
        if not len(seconds) or (_is_recent(seconds.min()) and _is_recent(seconds.max())):
            return seconds
    times = np.empty(len(column))
    for row, timestamp in enumerate(listed(column)):
        try:
            times[row] = seconds_of(timestamp)
        except Rejection as rejection:
            raise batch.error(row, rejection.detail) from None
    return times


def seconds_of(timestamp: object) -> float:
    return _seconds(str(timestamp))


@lru_cache(maxsize=1024)
def _seconds(text: str) -> float:
    if (number := as_number(text.replace(",", "."))) is None:
        return epoch_seconds(text)
    seconds = number
    while _LATEST <= seconds < 1e20:
        seconds /= 1000
    if not _is_recent(seconds) and (compact := _COMPACT.fullmatch(f"{number:.15g}")):
        return epoch_seconds(f"{compact[1]}T{compact[2] or '00'}")
    if _SERIALS.start <= number < _SERIALS.stop:
        return round((number - _SERIAL_OF_1970) * DAY)
    if not _YEAR_1980 <= seconds < _LATEST:
        raise Rejection("invalid_timestamp", f"it is no time from 1980 on; {_WAY_OUT}", text)
    return seconds


def _is_recent(seconds: float) -> bool:
    return _YEAR_1980 <= seconds < time.time() + 366 * DAY
