"""`kind: values`."""

import math
from collections.abc import Sequence

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._kinds.kind import Kind, Written
from streamacc._kinds.values import agreement, calibrated
from streamacc._kinds.values.audited import discord
from streamacc._kinds.values.reader import ValueReader
from streamacc._methods.contract import Method, Options, Problem
from streamacc._methods.screening import Screening, screen_gaps
from streamacc._summaries.cells import Cells, Floats
from streamacc._summaries.moments import MOST_PREDICTORS, Moments
from streamacc._summaries.table import Table
from streamacc._summaries.wide import count_values, values_of, who_answered

_METHODS = {
    "auto": Method(agreement.solve),
    "calibrated": Method(calibrated.solve, uses_evidence=True),
}


class Values(Kind):
    reader = ValueReader
    cell = np.dtype("Q")
    most_classifiers = MOST_PREDICTORS
    right_or_wrong = False
    caveat = (
        "By agreement alone, this is only the error that a predictor does not share with the "
        "others. The whole error takes a reference or labels."
    )

    def patterns(self, classifiers: Sequence[str], cells: Cells) -> Cells:
        return who_answered(classifiers, cells)

    def uncertainty(
        self, classifiers: Sequence[str], cells: Cells, counts: Floats, posterior: Floats
    ) -> Floats:
        return discord(values_of(cells), Moments.of(classifiers, values_of(cells), counts))

    def count(self, classifiers: Sequence[str], cells: Cells) -> Table:
        return count_values(classifiers, cells)

    def written(
        self, settings: DomainSettings, classifiers: Sequence[str], cells: Cells
    ) -> Written:
        return [None if math.isnan(value) else value for value in values_of(cells).tolist()]

    def method(self, name: str) -> Method | None:
        return _METHODS.get(name)

    def screen(self, problem: Problem, options: Options) -> Screening:
        return screen_gaps(problem, options)
