"""What the counts say before any method runs: whether to estimate, and what to warn of."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamacc._methods.contract import Method, Options, Problem, Refusal
from streamacc._methods.likeness import (
    STRANGERS,
    UNSHARED,
    Likeness,
    Triples,
    both,
    components,
    in_one_group,
    in_stacks_of,
    in_triangles,
    joined,
    naming,
    strangers,
)
from streamacc._results import Notice
from streamacc._summaries.agreement import Gaps
from streamacc._summaries.cells import Bools, Ints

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

_Warnings = Callable[[Problem], Iterable[Notice]]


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


def screen(problems: Sequence[Problem], options: Options) -> list[Screening]:
    """Of classes."""
    return in_stacks_of(problems, lambda alike: _screened(alike, options))


def _screened(problems: Sequence[Problem], options: Options) -> Iterator[Screening]:
    likeness = Likeness(problems)
    declared = np.zeros(likeness.overlap.shape, np.bool_)
    for at, problem in enumerate(problems):
        if problem.groups:
            declared[at] = in_one_group(problem.table.classifiers, problem.groups)
    declared &= likeness.distinct & both(likeness.answered > 0)
    dependent = likeness.copies | declared
    heard = likeness.answered >= min(_LEAST_OUTPUTS, max(1, options.min_examples))
    voices = heard & ~likeness.constant
    alike = (likeness.duplicates | declared) & both(voices)
    lacks = _lacks(likeness, heard, voices, alike)
    close = alike | likeness.copies
    tracking = voices & (likeness.rule | (likeness.related & ~close).any(axis=2))
    weak = _sources(tracking, close) < SOURCES_NEEDED
    notable = (likeness.constant | dependent.any(axis=2)).sum(axis=1).tolist()

    for at, (problem, lack) in enumerate(zip(problems, lacks, strict=True)):
        names, warnings = problem.table.classifiers, list[Notice]()
        if notable[at]:
            warnings += naming("constant_classifier", _CONSTANT, names, likeness.constant[at])
            for members in components(dependent[at]):
                message = _DECLARED if declared[at, members].any(axis=1).all() else _COPIES
                named = tuple(names[i] for i in members)
                warnings.append(Notice("dependent_classifiers", message, named))
        if refusal := _too_small(likeness.examples[at], options):
            yield Screening(refusal)
        elif lack:
            yield Screening(Refusal("unidentifiable", lack + _WAY_OUT), tuple(warnings))
        else:
            warnings += [Notice("weakly_identified", _FEW_WITNESSES)] if weak[at] else []
            yield Screening(None, tuple(warnings))


def screen_gaps(
    problems: Sequence[Problem], options: Options, own: _Warnings = lambda _: ()
) -> list[Screening]:
    """Of answers and values, with their kind's `own` warnings."""
    return [_screened_gaps(problem, options, own) for problem in problems]


def _screened_gaps(problem: Problem, options: Options, own: _Warnings) -> Screening:
    if refusal := _too_small(problem.table.examples, options):
        return Screening(refusal)
    names, gaps = problem.table.classifiers, Gaps.of(problem.table)
    triples = Triples.of(gaps, problem.groups)
    warnings = (
        *own(problem),
        *naming(UNSHARED, STRANGERS, gaps.classifiers, strangers(gaps.overlap)),
    )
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


def _too_small(examples: int, options: Options) -> Refusal | None:
    if examples >= (needed := max(1, options.min_examples)):
        return None
    reason = f"the window holds {examples:,} examples, and min_examples is {needed:,}"
    return Refusal("insufficient_data", reason)


def _sources(voices: Bools, alike: Bools) -> Ints:
    """How many voices each problem has, counting those that are alike as one."""
    repeats = np.tril(joined(alike) & both(voices), -1).any(axis=2)
    sources: Ints = (voices & ~repeats).sum(axis=1)
    return sources


def _lacks(likeness: Likeness, heard: Bools, voices: Bools, alike: Bools) -> Iterator[str | None]:
    # A rule's silence is an output too, so it meets everyone.
    met = (likeness.overlap > 0) | ~both(~likeness.rule)
    triples = in_triangles(met & likeness.distinct & ~alike & both(voices)).sum(axis=(1, 2))
    counts = np.column_stack([heard.sum(axis=1), _sources(voices, alike), triples])
    for count, sources, linked in counts.tolist():
        if count < SOURCES_NEEDED:
            yield f"three classifiers are needed, and the window has enough outputs from {count}"
        elif sources < SOURCES_NEEDED:
            yield (
                f"three separate sources are needed, and these classifiers make {sources} once "
                "constant ones are left out, and duplicates and declared groups count as one"
            )
        elif not linked:
            yield "no three separate classifiers have examples in common, even pair by pair"
        else:
            yield None
