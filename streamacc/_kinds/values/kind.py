"""`kind: values`: how real values are read and counted."""

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._config.spelling import SILENCE, as_number, spelling
from streamacc._deferred import deferred
from streamacc._kinds.kind import CellReader, Kind, Readable
from streamacc._kinds.values import sentinels
from streamacc._kinds.values.audited import discord
from streamacc._methods.checks import screen_gaps
from streamacc._methods.contract import Method
from streamacc._records.batch import Column
from streamacc._summaries.cells import NO_OUTPUT, Cells, Floats, cell_of, has_output
from streamacc._summaries.moments import MOST_PREDICTORS, Moments
from streamacc._summaries.rows import spans
from streamacc._summaries.table import Table
from streamacc._summaries.wide import value_cells, values_of

_LARGEST_VALUE = 1e50  # past it, a sum of fourth powers could overflow
_ALL_BITS = 2**64 - 1

_METHODS = {
    "auto": Method(deferred("streamacc._kinds.values.agreement:solve")),
    "calibrated": Method(deferred("streamacc._kinds.values.calibrated:solve"), uses_evidence=True),
}


class ValueReader(CellReader):
    """NaN, infinity and the codes under `abstain` are no output."""

    expected = "the true value, as one number such as 1234.5"

    def __init__(self, settings: DomainSettings, classifier: str) -> None:
        super().__init__(classifier)
        self._silence = SILENCE.union(map(spelling, settings.abstain))
        self._codes = [code for code in map(as_number, settings.abstain) if code is not None]
        self[None] = NO_OUTPUT

    def __missing__(self, value: Any) -> int:
        number = value if type(value) is float else self._number(value)
        if number is None or not abs(number) <= _LARGEST_VALUE or number in self._codes:
            return NO_OUTPUT
        return _ALL_BITS - int.from_bytes(struct.pack(">d", number))

    def read_all(self, values: Column) -> Cells:
        numeric = isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iuf"
        if numeric or {float, int, type(None)}.issuperset(map(type, values)):
            with suppress(OverflowError):
                numbers = np.asarray(values, np.float64)
                usable = (np.abs(numbers) <= _LARGEST_VALUE) & ~np.isin(numbers, self._codes)
                return value_cells(np.where(usable, numbers, np.nan))
        return super().read_all(values)

    def _number(self, value: Any) -> Any:
        if isinstance(value, Real) and not isinstance(value, bool):
            return value
        if isinstance(value, str | Decimal) and (number := as_number(str(value))) is not None:
            return number
        if isinstance(value, str) and spelling(value) in self._silence:
            return None
        way_out = "a value is one number, such as 1234.5; list what means none under `abstain`"
        raise self._rejection(value, way_out)


class Values(Kind):
    reader = ValueReader
    cell = np.dtype("Q")
    method = _METHODS.get
    screen = staticmethod(screen_gaps)
    vetted = staticmethod(sentinels.vetted)
    most_classifiers = MOST_PREDICTORS
    right_or_wrong = False
    caveat = (
        "By agreement alone, this is only the error that a predictor does not share with the "
        "others. The whole error takes a reference or labels."
    )

    def patterns(self, classifiers: Sequence[str], cells: Cells) -> Cells:
        """They say only who answered."""
        return np.where(has_output(cells), cell_of(0), cells).astype(np.uint16)

    def uncertainty(
        self, classifiers: Sequence[str], cells: Cells, counts: Floats, posterior: Floats
    ) -> Floats:
        return discord(values_of(cells), Moments.of(classifiers, values_of(cells), counts))

    def count_runs(
        self, classifiers: Sequence[str], cells: Cells, sizes: Sequence[int], weights: Floats | None
    ) -> list[Table]:
        tables, values = super().count_runs(classifiers, cells, sizes, weights), values_of(cells)
        moments = (
            Moments.of(classifiers, values[run], None if weights is None else weights[run])
            for run in spans(sizes)
        )
        return [replace(table, moments=own) for table, own in zip(tables, moments, strict=True)]

    def written(self, settings: DomainSettings, _: Sequence[str], cells: Cells) -> Readable:
        return [None if math.isnan(value) else value for value in values_of(cells).tolist()]
