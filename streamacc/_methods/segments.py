"""Each segment's errors, from the domain's solution and the segment's own counts.

The domain's posterior gives a joint distribution P(x, y) of patterns and classes. A segment is
taken to follow the same one, tilted:

    P_s(x, y) ∝ P(x, y) · exp(θ_s · f(x, y))

The features f say which class it is, which classifiers answered, and which of them are wrong. So
a segment may have its own prevalence and its own error rates, and it keeps whatever the method
knows of scores, of dependence and of true labels. Each θ_s has a heavy-tailed prior around 0, and
is fitted by Fisher scoring. Which examples fell in a small segment is luck too, so its errors are
then drawn towards the domain's, by no more than luck explains (Efron and Morris's limited
translation). A large segment speaks for itself.

A solution that rests on true labels knows of mistakes that all the classifiers make together.
Outputs cannot show more or fewer of those, nor correct its prevalence. So there, f leaves alone
what it believes of unanimous patterns, and the class is replaced by its mean on the pattern.

A tilt needs three classifiers to be told from its mirror image. Among many, the others outweigh
any one that the domain trusts too much. In both cases θ stays 0, and a segment differs from the
domain only by the patterns that it holds.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamacc._methods.contract import Solution
from streamacc._methods.labeller import Labeller
from streamacc._methods.posterior import binomial_stderr, implied_error
from streamacc._methods.screening import SOURCES_NEEDED
from streamacc._summaries.cells import NO_OUTPUT, Cells, Floats, without_bins
from streamacc._summaries.segments import MOST_BINNED
from streamacc._summaries.table import Table, aligned

# The scales of the prior, in log odds, and its degrees of freedom as a t distribution.
_PREVALENCE, _COVERAGE, _ERROR, _ERROR_BY_CLASS = 1.0, 3.0, 0.35, 0.15
_FREEDOM = 2
_BORROWED = 40  # examples' worth of the domain's errors
_LUCK = 2.0  # standard errors, past which a difference from the domain is the segment's own
_MOST_TERMS = 3e7  # segments × patterns × features², in one step
_MOST_STEPS = 30
_SETTLED = 1e-2  # a step in θ that ends the fit
_TINY = 1e-12


class SegmentFit(NamedTuple):
    table: Table
    solution: Solution | None  # None if the domain has none


def solve_segments(window: Table, solution: Solution, segments: Sequence[Table]) -> list[Solution]:
    """A solution for each segment of one field. None of them may be empty."""
    names, binned = window.classifiers, window.scorers <= MOST_BINNED
    cells = [_comparable(segment, names, binned) for segment in segments]
    every, counts = np.concatenate(cells), np.concatenate([s.counts for s in segments])
    owner = np.repeat(np.arange(len(segments)), list(map(len, segments)))
    labeller = Labeller.pooled(window, solution.posterior, _comparable(window, names, binned))
    posterior = labeller.posterior(names, every)

    hard = Table.of(names, without_bins(every), counts)
    rows = hard.rows_of(without_bins(every))
    if _worth_tilting(hard, len(segments), posterior.shape[1]):
        joint = np.zeros((len(hard), posterior.shape[1]))
        np.add.at(joint, rows, posterior * counts[:, None])
        held = np.zeros((len(segments), len(hard)))
        np.add.at(held, (owner, rows), counts)
        features = _features(hard, joint, anchored=solution.basis not in (None, ("agreement",)))
        posterior = (posterior + _TINY) * _tilts(*features, joint, held)[owner, rows]
        posterior /= posterior.sum(axis=1, keepdims=True)

    # Some methods' rates are not quite those that their posterior implies.
    own = [names.index(name) for name in solution.classifiers]
    offset = solution.error - implied_error(window, solution.posterior)[own]
    parts = np.split(posterior, np.flatnonzero(np.diff(owner)) + 1)
    return [
        _solution(Table(names, rows, segment.counts), part, solution, own, offset)
        for segment, rows, part in zip(segments, cells, parts, strict=True)
    ]


def _comparable(table: Table, names: Sequence[str], binned: bool) -> Cells:
    """A segment's few examples cannot show whether a silent classifier was deployed."""
    cells = np.maximum(aligned(table.classifiers, table.cells, names, NO_OUTPUT), NO_OUTPUT)
    return cells if binned else without_bins(cells)


def _solution(
    table: Table, posterior: Floats, domain: Solution, columns: list[int], offset: Floats
) -> Solution:
    heard = table.answered[columns] > 0
    answered, usual = table.answered[columns][heard], domain.error[heard]
    own = (implied_error(table, posterior)[columns] + offset).clip(0, 1)[heard]
    luck = _LUCK * binomial_stderr(usual, answered)
    error = own - _BORROWED / (_BORROWED + answered) * (own - usual).clip(-luck, luck)
    # A few examples with no mistake among them do not show that none is made.
    noise = binomial_stderr(np.maximum(error, usual).clip(0, 0.5), answered)
    return Solution(
        classifiers=tuple(compress(domain.classifiers, heard)),
        error=error,
        stderr=np.hypot(noise, domain.stderr[heard]).clip(0, 0.5),
        posterior=posterior,
        examples_used=table.examples,
    )


def _worth_tilting(hard: Table, segments: int, classes: int) -> bool:
    width = len(hard.classifiers)
    features = classes + width * (classes + 2)
    return width >= SOURCES_NEEDED and segments * len(hard) * features**2 <= _MOST_TERMS


def _tilts(features: Floats, spread: Floats, joint: Floats, held: Floats) -> Floats:
    """exp(θ_s · f), up to a factor: segments × patterns × classes. `held` are their counts."""
    examples = held.sum(axis=1)[:, None]
    theta = np.zeros((len(held), len(spread)))
    for _ in range(_MOST_STEPS):
        exponent = np.tensordot(theta, features, (1, 2))
        tilts: Floats = np.exp(exponent - exponent.max(axis=(1, 2), keepdims=True))
        tilted = tilts * (joint + _TINY)
        share = tilted.sum(axis=2)
        given = ((tilted / share[..., None]).swapaxes(0, 1) @ features).swapaxes(0, 1)  # E[f | x]
        share /= share.sum(axis=1, keepdims=True)
        given -= share[:, None] @ given
        precision = (_FREEDOM + 1) / (_FREEDOM * spread**2 + theta**2)
        score = (held[:, None] @ given)[:, 0] - precision * theta
        information = (given.mT * (examples * share)[:, None]) @ given
        information += precision[:, None] * np.eye(len(spread))
        step = np.linalg.solve(information, score[..., None])[..., 0]
        longest = np.abs(step).max(axis=1, keepdims=True)
        if longest.max() < _SETTLED:
            break
        theta += step / np.maximum(longest, 1)
    return tilts


def _features(hard: Table, joint: Floats, anchored: bool) -> tuple[Floats, Floats]:
    """Patterns × classes × features, and each feature's prior spread."""
    patterns, classes = joint.shape
    labels = hard.labels[:, None, :]
    is_class = np.broadcast_to(np.eye(classes), (patterns, classes, classes))
    answered = np.broadcast_to(labels >= 0, (patterns, classes, labels.shape[2]))
    wrong = answered & (labels != np.arange(classes)[:, None])
    prevalence = is_class
    if anchored:
        split = (answered & (labels != labels.max(axis=2, keepdims=True))).any(2, keepdims=True)
        believed = np.broadcast_to((joint / hard.counts[:, None])[:, None], is_class.shape)
        wrong, prevalence = wrong & split, np.concatenate([believed, split], axis=2)
    wrong_by_class = (wrong[..., None] * is_class[:, :, None]).reshape(patterns, classes, -1)
    kinds = [prevalence, answered[..., ~answered.all(axis=(0, 1))], wrong, wrong_by_class]
    spread = _PREVALENCE, _COVERAGE, _ERROR, _ERROR_BY_CLASS
    return np.concatenate(kinds, axis=2), np.repeat(spread, [kind.shape[2] for kind in kinds])
