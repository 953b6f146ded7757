"""What the counts say before any method runs: whether to estimate at all, and what to warn of."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamacc._methods.contract import Method, Options, Problem, Refusal
from streamacc._methods.likeness import Likeness, Triples, components, grouped, in_triangles, naming
from streamacc._results import Notice
from streamacc._summaries.agreement import Gaps
from streamacc._summaries.cells import Bools

SOURCES_NEEDED = 3  # two that disagree cannot say which of them is wrong
_LEAST_OUTPUTS = 10  # for a classifier to count as a source

_WAY_OUT = (
    ". To get a number, give a labelled validation set as `reference` (--reference), "
    "or fresh true labels from an `audit` (--gold)"
)
_CONSTANT = (
    "The same output on every example. That says nothing of the truth, and a small error then "
    "means only that the other classes are rare."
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


@dataclass(frozen=True)
class Screening:
    refusal: Refusal | None
    warnings: tuple[Notice, ...] = ()

    def for_method(self, method: Method) -> "Screening":
        """Without what does not bear on it."""
        refusal, moot = self.refusal, {"dependent_classifiers"} if method.models_groups else set()
        if method.uses_evidence:
            refusal = None if refusal and refusal.status == "unidentifiable" else refusal
            moot.add("weakly_identified")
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
    names, triples = problem.table.classifiers, Triples.of(Gaps.of(problem.table), problem.groups)
    warnings = tuple(own) + tuple(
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
