"""`calibrated` for real values: each predictor's whole error, from true values and the window.

True values give each predictor's bias, and the variance of its error. The hat gives the part of
that variance which is its own, both there and in the window. We assume that the rest, which the
predictors share, is still as it was, and that the median predictor has kept its bias:

    variance_j = its variance then + (v_j now − v_j then)
    bias_j = the median over k of (bias_k then + the mean of x_j − x_k now)

So a predictor that wanders off shows at once, and a change that moves them all alike does not.

The reference is the prior of the fresh labels, and the domain that of a segment; each counts by
its precision. All that is for the examples with no label. The others count as what they are.
"""

from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamacc._kinds.reference import reference_warnings
from streamacc._kinds.values import tails
from streamacc._kinds.values.agreement import Hat, moments_of, value_warnings
from streamacc._kinds.values.audited import Scatter
from streamacc._methods.age import unseen
from streamacc._methods.calibrated.segments import blended
from streamacc._methods.calibrated.solver import as_agreed, lacking
from streamacc._methods.confusion import Measured
from streamacc._methods.contract import Options, Problem, Solution
from streamacc._methods.draws import DRAWS, intervals, normals
from streamacc._methods.evidence import FEWEST_LABELS, TrueLabels, basis_of
from streamacc._methods.likeness import STRANGERS, UNSHARED, naming, strangers
from streamacc._metrics import Residuals, rmse
from streamacc._records.batch import TRUTH
from streamacc._results import Basis
from streamacc._summaries.agreement import median_where
from streamacc._summaries.cells import Bools, Floats
from streamacc._summaries.moments import Moments
from streamacc._summaries.segments import SegmentKey, by_field, owners
from streamacc._summaries.table import Table
from streamacc._summaries.wide import values_of

_NEWEST = 300  # labels that are used however old they are
# Standard deviations of the logarithm of a mean squared error.
_REFERENCE_SPREAD = 0.5  # from a reference's to today's
_SEGMENT_SPREAD = 1.2  # from a domain's to one of its segments'
_WINDOW_SPREAD = 0.5  # from that of recent labels to a window's that has none of them
_DRIFT = 0.25  # in each doubling of age for which there are no labels
_BORROWED = 4.0  # standard errors, past which a prior pulls no harder
_LUCK = 4.0  # standard errors of a change, at which it is as likely real as not
_SAMPLED = 0.4  # the share of a lucky change in the hat that the true errors had too


@dataclass(frozen=True, eq=False)
class _Belief:
    """Of each predictor's errors on a window's examples; NaN where nothing is known."""

    square: Floats  # the mean
    bias: Floats
    variance: Floats  # of the logarithm of `square`

    def after(self, prior: "_Belief") -> "_Belief":
        """The two together."""
        own = np.where(np.isnan(self.square), np.inf, self.variance)
        share = np.where(np.isnan(prior.square), 1, prior.variance / (prior.variance + own))
        reach = np.exp(_BORROWED * np.sqrt(self.variance))
        near = np.fmin(np.fmax(prior.square, self.square / reach), self.square * reach)
        return _Belief(
            square=_mixed(share, self.square, near),
            bias=_mixed(share, self.bias, prior.bias),
            variance=np.where(share > 0, share * self.variance, prior.variance),
        )


class _Slice:
    """A window or one of its segments, with its labelled examples."""

    def __init__(
        self, problem: Problem, table: Table, labels: TrueLabels | None, own: Bools, lag: float
    ) -> None:
        """`own` are the labels of its own examples, and `lag` is as `unseen` gives it."""
        self.table, self._groups, self._unseen = table, problem.groups, lag
        self._confidence = problem.confidence
        self.window = moments_of(table).select(problem.table.classifiers)
        self.hat = Hat.of(self.window, problem.groups)
        self.outputs = self.window.count.diagonal()
        self.names = TRUTH, *self.window.classifiers
        self._values, self._weights = np.empty((0, len(self.names))), np.empty(0)
        if labels:
            self._values = values_of(np.column_stack([labels.truth, labels.cells]))
            self._weights = labels.weight
        self._errors, self._own = self._values[:, 1:] - self._values[:, :1], own
        known = self._errors[own]
        # More labels than outputs would be of examples that the window has lost.
        known = np.where((~np.isnan(known)).sum(axis=0) <= self.outputs, known, np.nan)
        self.unlabelled = self.outputs - (~np.isnan(known)).sum(axis=0)
        self.total, self.squares = np.nansum(known, axis=0), np.nansum(known**2, axis=0)
        self._scatter = Scatter.of(self._errors, self._weights)

    def _labelled(self) -> Moments:
        """Without the wild labels, whose outputs lie further apart than any in the window can."""
        gaps = self._values[:, 1:, None] - self._values[:, None, 1:]
        window = self.window
        widest = np.where(window.count > 0, window.mean_square * window.count, np.inf)
        tame = ~(gaps**2 > widest * (1 + 1e-9)).any(axis=(1, 2))
        return Moments.of(self.names, self._values[tame], self._weights[tame])

    def by(self, past: Moments, variance: Floats | float, known: Bools) -> _Belief:
        """What some true values say of this window, from the predictors that have enough."""
        window, now = self.window, self.hat
        past = past.select(self.names)
        then = Hat.of(past.select(window.classifiers), self._groups)
        bias, spread = past.mean[1:, 0], past.central(2)[1:, 0]
        spread = spread + _change(then.variance, now.variance, past.count[1:, 0])
        # One that has no true values is taken to share what those that have them share.
        shared = median_where(spread - now.variance, known & ~np.isnan(now.variance), axis=0)
        spread = np.where(known, spread, shared + now.variance)
        witnesses = known & (window.count > 0)
        by_others = median_where(window.mean - np.diag(window.mean.diagonal()) + bias, witnesses, 1)
        bias = np.where(np.isnan(now.variance), bias, by_others)
        square = np.where(witnesses.any(axis=1), np.maximum(spread, 0) + bias**2, np.nan)
        return _Belief(square, bias, np.where(known, variance, _SEGMENT_SPREAD**2))

    def by_labels(self, fewest: int) -> _Belief:
        stale = 1 - self._weights @ self._own / max(self._weights.sum(), 1e-12)
        past = self._labelled()
        known = ((~np.isnan(self._errors)).sum(axis=0) >= fewest) & (past.count[1:, 0] > 0)
        belief = self.by(past, self._scatter.variance, known)
        return replace(belief, variance=belief.variance + stale * _WINDOW_SPREAD**2)

    def residuals(self, belief: _Belief) -> Residuals:
        """An audit seeks out large errors, so those that it leaves are smaller than the mean."""
        weights = self._weights[self._own]
        left = (weights * self.table.examples / max(weights.sum(), 1e-12) - 1).clip(0)
        every, rest = (Scatter.of(self._errors[self._own], each) for each in (weights, left))
        square = belief.square * np.nan_to_num(
            rest.square / np.where(every.square, every.square, 1), nan=1
        )
        bias = belief.bias + np.nan_to_num(rest.bias - every.bias)
        some = self.unlabelled > 0
        return Residuals(
            unshared_square=self.hat.rmse**2,
            outputs=self.outputs,
            total=self.total + np.where(some, self.unlabelled * bias, 0),
            squares=self.squares + np.where(some, self.unlabelled * square, 0),
        )

    def kurtosis(self, belief: _Belief, reference: Moments) -> Floats:
        """Of each predictor's errors, by whichever evidence shows the heaviest tail."""
        unshared = self.hat.rmse**2 / np.where(belief.square > 0, belief.square, np.nan)
        by_gaps = tails.kurtosis_by_gaps(self.window, unshared)
        by_labels = tails.kurtosis_by_labels(self._errors, self._weights)
        return np.fmax(np.fmax(by_labels, by_gaps), reference.select(self.names).kurtosis[1:, 0])

    def unbounded(self, kurtosis: Floats) -> Bools:
        """The predictors whose labels cannot bound the error of their other outputs."""
        share = self.unlabelled / np.maximum(self.outputs, 1)
        noise = np.nan_to_num(self._scatter.noise, nan=1) + 1 / np.maximum(self.unlabelled, 1)
        return tails.too_heavy(kurtosis, share**2 * noise)

    def draws(self, expected: Residuals, belief: _Belief) -> Residuals:
        """A sample that missed the tail looks both small and precise, so the upper draws allow for
        one more error as large as the largest seen, as in `audited`.
        """
        noise, count = normals(len(self.outputs), DRAWS).T, np.maximum(self.unlabelled, 1)
        largest = np.nan_to_num(self._scatter.largest) * (noise > 0)
        luck = np.nan_to_num(self._scatter.of_one, nan=2) / count
        doubt = belief.variance + self._unseen * _DRIFT**2
        variance = doubt + np.log1p(luck + largest**2)
        squares = expected.squares - self.squares
        # For normal errors, a mean's variance is half that of the logarithm of their mean square.
        spread = np.sqrt(squares.clip(0) * count * (doubt / 2 + 1 / count))
        return replace(
            expected,
            total=expected.total + spread * noise,
            squares=self.squares + squares * (1 + largest) * np.exp(np.sqrt(variance) * noise),
        )

    def solution(
        self,
        table: Residuals,
        belief: _Belief,
        prior: tuple[Basis, ...],
        fresh: bool,
        kurtosis: Floats,
    ) -> Solution:
        kept = ~np.isnan(errors := rmse(table))
        ends = intervals(table, self.draws(table, belief), self._confidence) if fresh else {}
        unbounded = self.unbounded(kurtosis)[:, None]
        ends = {metric: np.where(unbounded, np.nan, each) for metric, each in ends.items()}
        return Solution(
            classifiers=tuple(compress(self.window.classifiers, kept)),
            error=errors[kept],
            stderr=np.nan_to_num(self.hat.stderr[kept]),
            posterior=np.ones((len(self.table), 1)),
            examples_used=self.table.examples,
            basis=basis_of(prior, self.unlabelled, fresh),
            measured=Measured(table, ends),
            labels=len(self._values),
        )


class _Part(NamedTuple):
    slice: _Slice
    belief: _Belief
    table: Residuals

    @property
    def rest(self) -> Floats:
        """Of its outputs with no label: their number, and the sums of their errors and squares."""
        known, table = self.slice, self.table
        return np.array(
            [known.unlabelled, table.total - known.total, table.squares - known.squares]
        )

    def with_rest(self, total: Floats, squares: Floats) -> "_Part":
        total, squares = self.slice.total + total, self.slice.squares + squares.clip(0)
        return self._replace(table=replace(self.table, total=total, squares=squares))


def solve(problem: Problem, options: Options) -> Solution:
    table, evidence, labels = problem.table, problem.evidence, problem.labels
    reference = evidence.reference
    reference = reference if reference and reference.knows(table).any() else None
    warnings, own = tuple(reference_warnings(problem)), np.zeros(0, bool)
    if labels:
        oldest = min(labels.time[:_NEWEST][-1], evidence.end - evidence.duration)
        labels = labels[(labels.time >= oldest) | (labels.time > evidence.start)]
        own = evidence.in_window(labels, table.examples)
    ages = evidence.ages(labels) if labels else np.empty(0)
    domain = _Slice(problem, table, labels, own, lag := unseen(ages))
    past = moments_of(reference.labelled) if reference else Moments.of((), np.empty((0, 0)))
    by_reference = domain.by(
        past, _REFERENCE_SPREAD**2, past.select(domain.names).count[1:, 0] >= FEWEST_LABELS
    )
    belief = domain.by_labels(1 if reference else FEWEST_LABELS).after(by_reference)
    expected = domain.residuals(belief)
    if np.isnan(rmse(expected)).all():
        if problem.agreement:
            return as_agreed(problem.agreement, warnings)
        raise lacking(problem)

    fields = []
    for tables in by_field(problem.segments).values():
        owner = owners(tables, labels.segments if labels else {}, len(own))
        rows = Table.sum_segments([reference.labelled], tables) if reference else {}
        field = {}
        for at, (key, counts) in enumerate(tables.items()):
            its = owner == at
            longer = max(lag, unseen(ages, its))
            part = _Slice(problem, counts, labels and labels[its], own[its], longer)
            prior = _moved(belief, domain, part)
            if key in rows:
                prior = _by_rows(part, moments_of(rows[key]), belief, by_reference, prior)
            believed = part.by_labels(1).after(prior)
            field[key] = _Part(part, believed, part.residuals(believed))
        fields.append(field)
    (_, _, expected), parts = _added_up(_Part(domain, belief, expected), fields)

    unjudged = np.isnan(rmse(expected)) & strangers(domain.window.count)
    warnings += naming(UNSHARED, STRANGERS, domain.window.classifiers, unjudged)
    kurtosis = domain.kurtosis(belief, past)  # a segment's few labels would tell it less well
    if labels:
        slices = domain, *(part.slice for _, part in parts)
        heavy = np.any([each.unbounded(kurtosis) for each in slices], axis=0)
        warnings += tails.tail_warnings(domain.window.classifiers, heavy)
    prior_basis: tuple[Basis, ...] = ("reference",) if reference else ()
    how = prior_basis, bool(labels), kurtosis
    return replace(
        domain.solution(expected, belief, *how),
        segments={
            key: part.solution(found, believed, *how) for key, (part, believed, found) in parts
        },
        warnings=(*warnings, *value_warnings(domain.window, domain.hat)),
    )


def _change(then: Floats, now: Floats, labels: Floats) -> Floats:
    """In an unshared variance. A hat of few labels is noisy, so what luck explains counts less."""
    change = np.nan_to_num(now - then)
    luck = np.nan_to_num(5 * now**2) / np.maximum(labels, 1)  # its variance, for normal errors
    real = change**2 / np.maximum(change**2 + _LUCK**2 * luck, 1e-300)
    counted: Floats = change * (_SAMPLED + (1 - _SAMPLED) * real)
    return counted


def _moved(belief: _Belief, domain: _Slice, part: _Slice) -> _Belief:
    """The domain's, with the segment's own unshared error."""
    unshared = np.nan_to_num(part.hat.rmse**2 - domain.hat.rmse**2)
    square = np.maximum(belief.square + unshared, np.nan_to_num(part.hat.rmse**2))
    return _Belief(square, belief.bias, belief.variance + _SEGMENT_SPREAD**2)


def _by_rows(part: _Slice, rows: Moments, now: _Belief, then: _Belief, prior: _Belief) -> _Belief:
    """By a segment's rows of the reference, since which it has moved as the domain has."""
    count = rows.select(part.names).count[1:, 0]
    own = part.by(rows, 2 / np.maximum(count, 1), count > 0)
    factor = np.nan_to_num(now.square / np.where(then.square > 0, then.square, np.nan), nan=1)
    own = _Belief(own.square * factor, own.bias + np.nan_to_num(now.bias - then.bias), own.variance)
    both = own.after(prior)
    return replace(both, variance=both.variance + _REFERENCE_SPREAD**2)


def _added_up(
    domain: _Part, fields: list[dict[SegmentKey, _Part]]
) -> tuple[_Part, list[tuple[SegmentKey, _Part]]]:
    """The domain's unlabelled examples follow its segments', and those are then made to fit it.

    For a window after a field is named, its segments do not hold all the examples. They may also
    know fewer labels than the domain does.
    """
    each = [np.sum([part.rest for part in field.values()], axis=0) for field in fields]
    outputs = (sum(part.slice.outputs for part in field.values()) for field in fields)
    whole = [np.array_equal(own, domain.slice.outputs) for own in outputs]
    scaled = (rest * domain.rest[0] / np.maximum(rest[0], 1) for rest in compress(each, whole))
    if moves := [np.nan_to_num(rest - domain.rest) for rest in scaled]:
        domain = domain.with_rest(*(domain.rest + blended(moves))[1:])
    fitted = []
    for field, (count, total, squares), is_whole in zip(fields, each, whole, strict=True):
        left = domain.table.total - sum(part.slice.total for part in field.values())
        left_squares = domain.table.squares - sum(part.slice.squares for part in field.values())
        shift = (left - total) / np.maximum(count, 1)
        scale = left_squares.clip(0) / np.where(squares > 0, squares, 1)
        for key, part in field.items():
            unlabelled, own, own_squares = part.rest
            fit = part.with_rest(own + shift * unlabelled, scale * own_squares)
            fitted.append((key, fit if is_whole else part))
    return domain, fitted


def _mixed(share: Floats, first: Floats, second: Floats) -> Floats:
    return np.where(share > 0, share * first, 0) + np.where(share < 1, (1 - share) * second, 0)
