"""Classifiers that are computed from the others: a vote, a mean of scores, a stacker.

They are kept out of a fit, and then judged by it.

Such a classifier agrees with everyone, so a fit takes it for the truth. But it is too easy to
predict. Suppose that it were the truth, and that the others erred independently: naive Bayes then
says how much uncertainty about it their outputs must leave. Errors of its own, and errors that the
others share, only add to that. So if a logistic model predicts it from the others with
clearly less, they were its inputs. A mean of scores shows in a second way: it never lies outside
the scores that it is the mean of.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from streamacc._methods.batches import in_stacks, padded
from streamacc._methods.contract import Problem, Solution, pairs_of
from streamacc._methods.likeness import STRANGERS, UNSHARED, Likeness, in_stacks_of, strangers
from streamacc._methods.posterior import binomial_stderr, implied_error
from streamacc._methods.predictability import log_losses
from streamacc._results import Notice
from streamacc._summaries.cells import BIN_EDGES, Ints, bins_of, labels_of
from streamacc._summaries.table import Table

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


class Witnesses:
    """`problem` is the whole one without the classifiers that are computed from the others."""

    def __init__(self, whole: Problem) -> None:
        self.problem = self._whole = whole
        self.warnings: tuple[Notice, ...] = ()

    @classmethod
    def of(
        cls,
        problems: Sequence[Problem],
        declared: Sequence[Collection[str]],
        earlier: Sequence[Collection[str]],
    ) -> list["Witnesses"]:
        """Of each problem. `earlier` were derived in its last window."""
        each = [cls(problem) for problem in problems]
        for own, names in zip(each, declared, strict=True):
            own._set_aside(tuple(names), _DECLARED)
        apart = in_stacks_of([own.problem for own in each], _strangers)
        for own, names in zip(each, apart, strict=True):
            own._set_aside(names, STRANGERS, UNSHARED)
        searched = dict(zip(each, earlier, strict=True))
        while searched:
            found = find_derived([own.problem for own in searched], [*searched.values()])
            for own, name in zip([*searched], found, strict=True):
                if name is None:
                    del searched[own]
                else:
                    own._set_aside((name,), _FOUND)
        return each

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
            structure=solution.structure._replace(
                derived=tuple(compress(whole.classifiers, kept & derived))
            ),
            of_witnesses=solution,
        )

    def _set_aside(
        self, names: tuple[str, ...], message: str, code: str = "derived_classifier"
    ) -> None:
        if not names:
            return
        table = self.problem.table
        rest = [name for name in table.classifiers if name not in names]
        self.problem = replace(self.problem, table=table.select(rest))
        self.warnings += (Notice(code, message, names),)


def _strangers(problems: Sequence[Problem]) -> Iterator[tuple[str, ...]]:
    """A rule gives one class, and by its silence meets everyone."""
    if (apart := strangers(pairs_of(problems).overlap)).any():
        apart &= Likeness(problems).varies
    for problem, chosen in zip(problems, apart.tolist(), strict=True):
        yield tuple(compress(problem.table.classifiers, chosen))


def find_derived(
    problems: Sequence[Problem], earlier: Sequence[Collection[str]]
) -> list[str | None]:
    """For each, one classifier that is computed from the others.

    `earlier` were found in its last window.
    """

    def support(search: tuple[Problem, Collection[str]]) -> int:
        table, classes = search[0].table, search[0].classes
        return len(table) * classes * (classes + len(table.classifiers))

    def of_alike(alike: list[tuple[Problem, Collection[str]]]) -> list[str | None]:
        problems = [problem for problem, _ in alike]
        if not 3 <= len(problems[0].table.classifiers) <= _MOST_CLASSIFIERS:
            return [None] * len(alike)
        columns = _enclosed(problems)
        if (columns < 0).any():
            columns = np.where(columns < 0, _predictable(problems, [e for _, e in alike]), columns)
        found = zip(problems, columns.tolist(), strict=True)
        return [problem.table.classifiers[at] if at >= 0 else None for problem, at in found]

    searches = list(zip(problems, earlier, strict=True))
    return in_stacks(searches, lambda s: s[0].table, lambda s: s[0].classes, of_alike, support)


def _enclosed(problems: Sequence[Problem]) -> Ints:
    """The column of a scorer that often differs from each of the others, but stays between them.

    It is −1 where there is none.
    """
    found = np.full(len(problems), -1)
    if problems[0].classes != 2 or all(problem.hard is problem.table for problem in problems):
        return found
    cells = np.ascontiguousarray(padded([problem.table.cells for problem in problems]).mT)
    bins, labels = bins_of(cells).astype(np.int8), labels_of(cells).astype(np.int8)
    scorers = bins.max(axis=2, keepdims=True) > 0
    scores = np.where(bins > 0, bins, 1 + len(BIN_EDGES) * labels)
    counts = padded([problem.table.counts for problem in problems])
    counts = counts * ((labels >= 0) | ~scorers).all(axis=1)
    tried = scorers[:, :, 0] & (scorers.sum(axis=1) > 2)
    for at in np.flatnonzero(tried.any(axis=0))[::-1]:
        own, others = scores[:, at, None], scorers & (np.arange(cells.shape[1]) != at)[:, None]
        outside = ((own < scores) | ~others).all(axis=1) | ((own > scores) | ~others).all(axis=1)
        differs = ((own != scores) | ~others) @ counts[:, :, None]
        between = differs.min(axis=(1, 2)) > _SELDOM * (np.vecdot(counts, outside) + 1)
        found[tried[:, at] & between] = at
    return found


def _predictable(problems: Sequence[Problem], earlier: Sequence[Collection[str]]) -> Ints:
    """Only the classifier that agrees most with the others is tried."""
    likeness, own = Likeness(problems), np.arange(len(problems))
    column = likeness.centrality.argmax(axis=1)
    expected, stderr, left = log_losses(problems, column, likeness.centrality.max(axis=1) > 0)
    each = zip(problems, column.tolist(), earlier, strict=True)
    still = np.array([problem.table.classifiers[at] in names for problem, at, names in each])
    sure, share = np.where(still, _STILL_SURE, _SURE), np.where(still, _STILL_LEFT, _LEFT)
    if (found := left < np.minimum(expected - sure * stderr, share * expected)).any():
        # A near-copy of one classifier is as easy to predict, but the two are one source.
        found &= ~likeness.copies[own, column].any(axis=1)
    return np.where(found, column, -1)
