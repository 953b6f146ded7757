"""What the counts say, whichever method runs.

Before it: whether to estimate at all, and what to warn of. After it: the least noise that its
solution can have, and more warnings.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from streamacc._methods.contract import Method, Options, Problem, Refusal, Solution
from streamacc._methods.likeness import (
    STRANGERS,
    UNSHARED,
    Likeness,
    Triples,
    components,
    grouped,
    in_triangles,
    naming,
    strangers,
)
from streamacc._methods.posterior import binomial_stderr
from streamacc._results import Notice
from streamacc._summaries.agreement import Gaps
from streamacc._summaries.cells import Bools, Floats

SOURCES_NEEDED = 3  # two that disagree cannot say which of them is wrong
_LEAST_OUTPUTS = 10  # for a classifier to count as a source

_WAY_OUT = (
    ". To get a number, give a labelled validation set as `reference` (--reference), "
    "or fresh true labels from an `audit` (--gold)"
)
_CONSTANT = (
    "The same class on every example, so a small error means only that the other classes are "
    "rare. If it gives scores, they all lie on one side of its threshold; `streamacc thresholds` "
    "finds a better one."
)
_COPIES = (
    "These agree as near-copies of one model do. Errors that they share look like right answers, "
    "so they may be worse than estimated, and the others better."
)
_DECLARED = "These are declared as a group, which this method ignores; auto models groups."
_FEW_WITNESSES = (
    "Fewer than three separate classifiers clearly track the others, so very different error "
    "rates fit these counts about equally well."
)

_SUREST = 0.995  # a correlation with the truth; at 1 a witness would settle everything

_NEAR_CHANCE = 0.9  # of the error of guessing
_NOISY = 0.1  # a stderr at which an error rate says little
# Limits on e_ij − e_i·e_j. The first puts a pair's agreement 5 points off. Votes favour errors
# that never coincide, and reach the second even on three independent classifiers.
_TOGETHER, _APART = 0.025, -1 / 16

_WORSE_THAN_CHANCE = (
    "Wrong more often than guessing would be. Check for swapped classes or a wrong threshold."
)
_MIRRORED = (
    "These classifiers are near chance on average, so the counts barely tell the right ones from "
    "the wrong ones."
)
_TOO_NOISY = "Sampling noise alone moves most of these error rates by 10 points or more."
_POOR_FIT = (
    "Nearly independent errors do not explain how these agree, and this method relies on them."
)
_NOT_CONVERGED = "The solver stopped at its limit before it had settled, so the rates are rough."


@dataclass(frozen=True)
class Screening:
    refusal: Refusal | None
    warnings: tuple[Notice, ...] = ()

    def for_method(self, method: Method) -> "Screening":
        """Without what does not bear on it."""
        refusal, moot = self.refusal, {"dependent_classifiers"} if method.models_groups else set()
        if method.uses_evidence:
            refusal = None if refusal and refusal.status == "unidentifiable" else refusal
            moot |= {"weakly_identified", UNSHARED}
        return Screening(refusal, tuple(w for w in self.warnings if w.code not in moot))


def screen(problem: Problem, options: Options) -> Screening:
    """Of classes."""
    if refusal := _too_small(problem, options):
        return Screening(refusal)
    names, likeness = problem.table.classifiers, Likeness(problem)
    declared = grouped(names, problem.groups) & likeness.distinct
    declared &= np.outer(likeness.answered, likeness.answered) > 0
    warnings = naming("constant_classifier", _CONSTANT, names, likeness.constant)
    for members in components(likeness.copies | declared):
        message = _DECLARED if declared[members].any(axis=1).all() else _COPIES
        warnings += (Notice("dependent_classifiers", message, tuple(names[i] for i in members)),)
    heard = likeness.answered >= min(_LEAST_OUTPUTS, max(1, options.min_examples))
    voices = heard & ~likeness.constant
    alike = (likeness.duplicates | declared) & voices & voices[:, None]
    if lack := _too_few(likeness, heard, voices, alike):
        return Screening(Refusal("unidentifiable", lack + _WAY_OUT), warnings)
    alike |= likeness.copies
    tracking = voices & (likeness.rule | (likeness.related & ~alike).any(axis=1))
    if _sources(tracking, alike) < SOURCES_NEEDED:
        warnings += (Notice("weakly_identified", _FEW_WITNESSES),)
    return Screening(None, warnings)


def screen_gaps(problem: Problem, options: Options, own: Iterable[Notice] = ()) -> Screening:
    """Of answers and values, with their kind's `own` warnings."""
    if refusal := _too_small(problem, options):
        return Screening(refusal)
    names, gaps = problem.table.classifiers, Gaps.of(problem.table)
    triples = Triples.of(gaps, problem.groups)
    warnings = (*own, *naming(UNSHARED, STRANGERS, gaps.classifiers, strangers(gaps.overlap)))
    warnings += tuple(
        Notice("dependent_classifiers", _COPIES, tuple(names[i] for i in members))
        for members in components(triples.duplicates)
    )
    if in_triangles(triples.separate).any():
        return Screening(None, warnings)
    lack = (
        "three separate sources with examples in common are needed, and duplicates and declared "
        f"groups count as one; the window has outputs from {(problem.table.answered > 0).sum()}"
    )
    return Screening(Refusal("unidentifiable", lack), warnings)


def _too_small(problem: Problem, options: Options) -> Refusal | None:
    examples, needed = problem.table.examples, max(1, options.min_examples)
    reason = f"the window holds {examples:,} examples, and min_examples is {needed:,}"
    return Refusal("insufficient_data", reason) if examples < needed else None


def _sources(voices: Bools, alike: Bools) -> int:
    """How many voices there are, counting those that are alike as one."""
    repeats = (max(0, voices[members].sum() - 1) for members in components(alike))
    return int(voices.sum() - sum(repeats))


def _too_few(likeness: Likeness, heard: Bools, voices: Bools, alike: Bools) -> str | None:
    if heard.sum() < SOURCES_NEEDED:
        return f"three classifiers are needed, and the window has enough outputs from {heard.sum()}"
    if (sources := _sources(voices, alike)) < SOURCES_NEEDED:
        return (
            f"three separate sources are needed, and these classifiers make {sources} once "
            "constant ones are left out, and duplicates and declared groups count as one"
        )
    # A rule's silence is an output too, so it meets everyone.
    met = (likeness.overlap > 0) | likeness.rule | likeness.rule[:, None]
    if not in_triangles(met & likeness.distinct & ~alike & voices & voices[:, None]).any():
        return "no three separate classifiers have examples in common, even pair by pair"
    return None


def with_least_noise(solution: Solution, problem: Problem) -> Solution:
    """No rate is known better than from true labels, nor one near 0 than its witnesses allow.

    A method's own standard error follows the slope of the estimate, and there is none at 0.
    With t the witnesses' correlations with the truth and s = t² / (1 − t²), a flawless classifier's
    estimate has the variance 1 / (16 n Σ s_k s_l), over their pairs and its n examples.
    """
    columns = np.flatnonzero(np.isin(problem.table.classifiers, solution.classifiers))
    overlap = problem.pairs.overlap[columns[:, None], columns]
    answered, error = np.maximum(overlap.diagonal(), 1), solution.error
    stderr = np.maximum(solution.stderr, binomial_stderr(error, answered))
    if (near_zero := error < 1.5 * stderr).any():
        t = (1 - error * problem.classes / (problem.classes - 1)).clip(-_SUREST, _SUREST)
        s, shares = t**2 / (1 - t**2), overlap / answered[:, None] - np.eye(len(error))
        pairs = ((shares @ s) ** 2 - shares**2 @ s**2) / 2
        unchecked = 1 / np.sqrt(16 * (problem.classes - 1) * answered * pairs.clip(0) + 4)
        stderr = np.where(near_zero, np.maximum(stderr, unchecked), stderr)
    return replace(solution, stderr=stderr)


def solution_warnings(solution: Solution, classes: int, overlap: Floats) -> Iterator[Notice]:
    """`overlap` counts the examples that each pair of the solution's classifiers both answered."""
    error, guessing = solution.error, 1 - 1 / classes
    worse = error - 3 * solution.stderr > guessing
    yield from naming("worse_than_chance", _WORSE_THAN_CHANCE, solution.classifiers, worse)
    by_agreement = solution.basis in (None, ("agreement",))
    if by_agreement and error.mean() > _NEAR_CHANCE * guessing:
        yield Notice("weakly_identified", _MIRRORED)
    elif (solution.stderr >= _NOISY).mean() > 0.5:
        yield Notice("weakly_identified", _TOO_NOISY)
    if solution.joint_error is not None and not solution.models_classes:
        gaps = solution.joint_error - error[:, None] * error
        np.fill_diagonal(gaps, 0)
        noise = 3 * 0.25 / np.sqrt(np.maximum(overlap, 1))  # three standard errors at their largest
        unexplained = (np.maximum(gaps - _TOGETHER, _APART - gaps) - noise).max(axis=1) > 0
        yield from naming("poor_fit", _POOR_FIT, solution.classifiers, unexplained)
    if not solution.converged:
        yield Notice("not_converged", _NOT_CONVERGED)
