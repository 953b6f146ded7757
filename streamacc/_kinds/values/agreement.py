"""`auto` for real values: each predictor's unshared error, by the three-cornered hat."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from streamacc._kinds.values.hat import Hat
from streamacc._methods.confusion import Measured
from streamacc._methods.contract import Options, Problem, Refusal, Solution
from streamacc._metrics import Noise
from streamacc._results import Notice
from streamacc._summaries.moments import Moments
from streamacc._summaries.table import Table

_CLEARLY = 4.0  # standard errors
_WILD = 0.5  # of the largest kurtosis there can be, which is that of one example alone

_CONSTANT = "The same value on every example, which says nothing of the truth."
_POOR_FIT = (
    "These lie closer to the others than independent errors allow, as an average of them would. "
    "Their unshared error is too low, and that of others too high."
)
_WILD_VALUE = (
    "One or two wild values make up most of the error of these, until they leave the window. "
    "If such a value is a code for none, list it under `abstain`."
)


def solve(problem: Problem, options: Options) -> Solution:
    """A segment's scale may be its own, so it borrows nothing."""
    segments = {key: _solved(table, problem) for key, table in problem.segments.items()}
    return replace(_solved(problem.table, problem), segments=segments)


def _solved(table: Table, problem: Problem) -> Solution:
    moments = moments_of(table).select(problem.table.classifiers)
    hat = Hat.of(moments, problem.groups)
    known = ~np.isnan(hat.variance)
    return Solution(
        classifiers=tuple(compress(moments.classifiers, known)),
        error=hat.rmse[known],
        stderr=hat.stderr[known],
        posterior=np.ones((len(table), 1)),
        examples_used=table.examples,
        warnings=tuple(doubts(moments, hat)),
        measured=Measured(Noise(hat.rmse**2)),
    )


def moments_of(table: Table) -> Moments:
    if table.moments is None:
        raise Refusal("insufficient_data", "there are no values")
    return table.moments


def doubts(moments: Moments, hat: Hat) -> Iterator[Notice]:
    variance, count = moments.central(2), moments.count
    dominated = moments.central(4) > _WILD * np.maximum(count, 50) * variance**2
    others = ~np.eye(len(count), dtype=bool) & (count > 0)
    wild = (dominated & others).sum(axis=1) >= np.maximum(others.sum(axis=1), 1)
    for code, message, doubted in (
        ("constant_classifier", _CONSTANT, (variance.diagonal() == 0) & (count.diagonal() > 1)),
        ("poor_fit", _POOR_FIT, hat.variance < -_CLEARLY * hat.variance_stderr),
        ("wild_values", _WILD_VALUE, wild),
    ):
        if doubted.any():
            yield Notice(code, message, tuple(compress(moments.classifiers, doubted)))
