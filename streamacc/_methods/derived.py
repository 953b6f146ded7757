"""Classifiers that are computed from the others: a vote, a mean of scores, a stacker.

They are kept out of a fit, and then judged by it.

Such a classifier agrees with everyone, so a fit takes it for the truth. But it is too easy to
predict. Suppose that it were the truth, and that the others erred independently: naive Bayes then
says how much uncertainty about it their outputs must leave. Errors of its own, and errors that the
others share, only add to that. So if a logistic model predicts it from the others with
clearly less, they were its inputs. A mean of scores shows in a second way: it never lies outside
the scores that it is the mean of.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np

from streamacc._methods.contract import Problem, Solution
from streamacc._methods.likeness import STRANGERS, UNSHARED, Likeness, strangers
from streamacc._methods.posterior import binomial_stderr, column_softmax, implied_error
from streamacc._results import Notice
from streamacc._summaries.agreement import class_counts
from streamacc._summaries.cells import BIN_EDGES, Cells, Floats, Ints, bins_of, labels_of
from streamacc._summaries.table import Table, thinned

_DECLARED = (
    "This is computed from the other classifiers, so it is judged by them and has no say in "
    "their estimates."
)
_FOUND = (
    "This follows from the other classifiers' outputs, as a vote or a mean does, so it is judged "
    "by them and has no say in their estimates. List it under `derived`."
)

_SURE, _STILL_SURE = 3.5, 1.0  # standard errors: to be found, and to stay found
_LEFT, _STILL_LEFT = 0.75, 0.9  # the most that may be left of the expected log loss
_SELDOM = 100  # times that a mean differs from its nearest input, for each that it is outside all
_MOST_CLASSIFIERS = 30  # one voice among more has little say
_MOST_WORK = 60_000  # patterns × classifiers × classes
_MOST_STEPS = 12
_SETTLED = 0.85  # where a model can be exact, each step leaves far less of the loss than this
_MIDDLES = 1 / (1 + np.exp(5.5 - np.arange(len(BIN_EDGES) + 2)))  # the score amid each bin


class Witnesses:
    """`problem` is the whole one without the classifiers that are computed from the others."""

    def __init__(self, whole: Problem, declared: Collection[str], earlier: Collection[str]) -> None:
        """`earlier` were derived in the last window."""
        self.problem = self._whole = whole
        self.warnings: tuple[Notice, ...] = ()
        if declared:
            self._set_aside(tuple(declared), _DECLARED)
        if apart := _strangers(self.problem):
            self._set_aside(apart, STRANGERS, UNSHARED)
        while found := find_derived(self.problem, earlier):
            self._set_aside((found,), _FOUND)

    def judge(self, solution: Solution) -> Solution:
        """A solution of `problem` as one of the whole, in which every classifier has a rate."""
        if self.problem is self._whole:
            return solution
        whole, heard = self._whole.table, self.problem.table
        rows = heard.rows_of(whole.cells[:, np.isin(whole.classifiers, heard.classifiers)])
        prevalence = heard.counts @ solution.posterior / heard.examples
        posterior = np.vstack([solution.posterior, prevalence])[rows]
        judged = Table(whole.classifiers, whole.cells, whole.counts * (rows >= 0))
        answered = np.maximum(judged.answered, 1)
        fitted = np.isin(whole.classifiers, solution.classifiers)
        error = implied_error(judged, posterior).clip(0, 1)
        error[fitted] = solution.error
        # The fit's own noise adds to a derived classifier's as it does to the others'.
        stderr = binomial_stderr(error, answered)
        stderr *= max(1, solution.stderr.sum() / stderr[fitted].sum())
        stderr[fitted] = solution.stderr
        derived = ~np.isin(whole.classifiers, heard.classifiers)
        kept = fitted | derived & (judged.answered > 0)
        return replace(
            solution,
            classifiers=tuple(np.array(whole.classifiers, object)[kept]),
            error=error[kept],
            stderr=stderr[kept].clip(0, 0.5),
            posterior=posterior,
            joint_error=None,
            of_witnesses=solution,
        )

    def _set_aside(
        self, names: tuple[str, ...], message: str, code: str = "derived_classifier"
    ) -> None:
        table = self.problem.table
        rest = [name for name in table.classifiers if name not in names]
        self.problem = replace(self.problem, table=table.select(rest))
        self.warnings += (Notice(code, message, names),)


def _strangers(problem: Problem) -> tuple[str, ...]:
    """A rule gives one class, and by its silence meets everyone."""
    if (apart := strangers(problem.pairs.overlap)).any():
        apart &= (class_counts(problem.hard, problem.classes) > 0).sum(axis=1) > 1
    return tuple(compress(problem.table.classifiers, apart))


def find_derived(problem: Problem, earlier: Collection[str]) -> str | None:
    """One classifier that is computed from the others. `earlier` were found in the last window."""
    if not 3 <= len(problem.table.classifiers) <= _MOST_CLASSIFIERS:
        return None
    return _enclosed(problem) or _predictable(problem, earlier)


def _enclosed(problem: Problem) -> str | None:
    """A scorer that often differs from each of the others, but stays between them."""
    table = problem.table
    if problem.classes != 2 or problem.hard is table:
        return None
    bins = bins_of(table.cells).T.astype(np.int8)
    scorers = np.flatnonzero(bins.any(axis=1))
    labels = table.labels.T[scorers]
    scores = np.where(bins[scorers] > 0, bins[scorers], 1 + len(BIN_EDGES) * labels)
    counts = table.counts * (labels >= 0).all(axis=0)
    for at in range(len(scorers)) if len(scorers) > 2 else ():
        own, others = scores[at], np.delete(scores, at, axis=0)
        outside = counts @ ((own < others.min(axis=0)) | (own > others.max(axis=0)))
        if ((others != own) @ counts).min() > _SELDOM * (outside + 1):
            return table.classifiers[int(scorers[at])]
    return None


def _predictable(problem: Problem, earlier: Collection[str]) -> str | None:
    """Only the classifier that agrees most with the others is tried."""
    names = problem.table.classifiers
    if (column := _most_central(problem)) is None:
        return None
    table = thinned(problem.table, max(_MOST_WORK // len(names) // problem.classes, 500))
    said = labels_of(table.cells[:, column])
    rows = said >= 0
    classes, said = np.unique(said[rows], return_inverse=True)
    if len(classes) < 2:
        return None
    others, counts = np.delete(table.cells[rows], column, axis=1), table.counts[rows]
    expected, stderr = _expected_loss(others, said, counts)
    support = _support(others, classes, problem.classes == 2)
    left = _loss_left(support, said, counts) + support.shape[2] / 2  # what a fit gains by luck
    sure, share = (_STILL_SURE, _STILL_LEFT) if names[column] in earlier else (_SURE, _LEFT)
    if left >= min(expected - sure * stderr, share * expected):
        return None
    # A near-copy of one classifier is as easy to predict, but the two are one source.
    return None if Likeness(problem).copies[column].any() else names[column]


def _most_central(problem: Problem) -> int | None:
    given, pairs = class_counts(problem.hard, problem.classes), problem.pairs
    answered = np.maximum(given.sum(axis=1), 1)
    shares = given / answered[:, None]
    by_chance = shares @ shares.T
    spread = np.sqrt(np.maximum(1 - by_chance.diagonal(), 0) * answered)
    varies = (given > 0).sum(axis=1) > 1
    excess = (pairs.agreed - by_chance * pairs.overlap) / np.where(varies, spread, answered**0.5)
    np.fill_diagonal(excess, 0)
    centrality = excess.sum(axis=1) / np.where(varies, spread, np.inf)
    return int(centrality.argmax()) if centrality.max() > 0 else None


def _expected_loss(cells: Cells, said: Ints, counts: Ints) -> tuple[float, float]:
    """The total entropy of naive Bayes's posterior, and the standard error of its log loss."""
    totals = np.bincount(said, counts)
    kinds = np.cumsum(np.bincount(cells.ravel()) > 0)
    slots = kinds[cells] - 1 + kinds[-1] * np.arange(cells.shape[1])
    places, weights = slots * len(totals) + said[:, None], np.repeat(counts, cells.shape[1])
    size = kinds[-1] * cells.shape[1] * len(totals)
    together = np.bincount(places.ravel(), weights, size).reshape(-1, len(totals))
    made_up = together.sum(axis=1, keepdims=True) / counts.sum() + 1e-12
    likelihood = np.log((together + made_up) / (totals + 1))
    logs = np.ascontiguousarray((likelihood[slots.T].sum(axis=0) + np.log(totals)).T)
    posterior, total = column_softmax(logs)
    logs -= total
    weighted = posterior * logs
    entropy = -weighted.sum(axis=0)
    variance = (weighted * logs).sum(axis=0) - entropy**2
    return float(counts @ entropy), float(np.sqrt(counts @ variance + 1))


def _support(cells: Cells, classes: Ints, binary: bool) -> Floats:
    """What speaks for each class, as classes × patterns × (intercepts, labels and scores)."""
    gave, bins = labels_of(cells) == classes[:, None, None], bins_of(cells)
    intercepts = np.eye(len(classes))[:, None, 1:].repeat(len(cells), axis=1)
    scorers = bins.any(axis=0)
    scores = (_MIDDLES[bins] * (bins > 0))[:, scorers]
    scored = classes[:, None, None] == 1 if binary else gave[:, :, scorers]
    return np.concatenate([intercepts, gave, scores * scored], axis=2)


def _loss_left(support: Floats, said: Ints, counts: Ints) -> float:
    """The log loss of a conditional logit, fitted by Newton's method."""
    size, rows = support.shape[2], np.arange(len(said))
    flat, observed = support.reshape(-1, size), counts @ support[said, rows]
    weights, ridge, least = np.zeros(size), 1e-3 * np.eye(size), np.inf
    for _ in range(_MOST_STEPS):
        logits = (flat @ weights).reshape(len(support), -1)
        chances, total = column_softmax(logits)
        loss = float(counts @ (total - logits[said, rows]))
        if loss > _SETTLED * least:
            return min(loss, least)
        least, likely = loss, chances[:, :, None] * support
        mean = likely.sum(axis=0)
        curvature = (likely * counts[:, None]).reshape(-1, size).T @ flat - (mean.T * counts) @ mean
        weights += np.linalg.solve(curvature + ridge, observed - counts @ mean)
    return least
