"""Whom the reference still speaks for in this window, and what to warn of."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamacc._methods.batches import in_batches
from streamacc._methods.calibrated.base_logits import FromReference
from streamacc._methods.calibrated.calibration import Calibration
from streamacc._methods.calibrated.profiles import Gaps, Profile, changed
from streamacc._methods.contract import Problem, pairs_of
from streamacc._results import Notice
from streamacc._summaries.cells import Bools, Floats
from streamacc._summaries.reference import FEWEST_OUTPUTS, UNMET, Reference, unmet

_UNLIKE = (
    "These do not answer as they did in the reference, so it may no longer tell how often they "
    "are wrong. Fresh labels can. If the reference was resampled, as to balance its classes, give "
    "it a `weight` column."
)
_CHANGED = (
    "These no longer agree with the others as they did in the reference, so they are judged by "
    "the others."
)
_ADD_THEM = "Add their outputs to the reference, under these names."
_JUDGED = (
    "The reference lacks these, so they are judged by agreement with the others, which may miss "
    f"mistakes that they share. {_ADD_THEM}"
)
_UNJUDGED = (
    "The reference lacks these, and has no classifier that answers beside them, so it says "
    f"nothing of them. {_ADD_THEM}"
)
_LACKS_CLASS = (
    "These give a class of which the reference has no example, so such outputs count as wrong. "
    "Add examples of that class to the reference."
)
_OFTEN = 0.005  # of a classifier's outputs
_MOST_AT_ONCE = 4000  # domains × classifiers × classes


class ReferenceCheck(NamedTuple):
    """Of one window. After the reference, each field is true or false of each classifier."""

    problem: Problem
    reference: Reference
    heard: list[bool]
    known: list[bool]  # the reference has enough of it, beside the others that are known
    apart: list[bool]  # it would be known, had it ever met those others
    trusted: list[bool]  # it is known, and unchanged since
    scored: list[bool]  # in the window and in the reference
    unlike: list[bool]
    straying: list[bool]  # it often gives a class that the reference lacks

    def base(self) -> FromReference | None:
        """None if the reference has none of the window's classifiers."""
        if not any(self.known):
            return None
        trusted, scored = self._named(self.trusted), tuple(compress(self.scored, self.trusted))
        formers = {n: self._former(n) for n in self.problem.table.classifiers if n not in trusted}
        return FromReference(self.problem, Calibration(self.reference, trusted, scored), formers)

    def notices(self, judged: Collection[str]) -> tuple[Notice, ...]:
        """`judged` are those that could be judged with no labels."""
        known, trusted, apart = map(self._named, (self.known, self.trusted, self.apart))
        lacking = [name for name in self._named(self.heard) if name not in known + apart]
        each = (
            ("unlike_reference", _CHANGED, [name for name in known if name not in trusted]),
            ("unlike_reference", _UNLIKE, self._named(self.unlike)),
            ("incomplete_reference", _JUDGED, [name for name in lacking if name in judged]),
            ("incomplete_reference", _UNJUDGED, [name for name in lacking if name not in judged]),
            ("incomplete_reference", UNMET, apart),
            ("incomplete_reference", _LACKS_CLASS, known and self._named(self.straying)),
        )
        return tuple(Notice(code, message, tuple(names)) for code, message, names in each if names)

    def _named(self, which: list[bool]) -> tuple[str, ...]:
        return tuple(compress(self.problem.table.classifiers, which))

    def _former(self, name: str) -> str | None:
        """Itself in the reference, or else its last version there."""
        former = self.problem.evidence.predecessors.get(name, name)
        return former if self.reference.answered.get(former, 0) >= FEWEST_OUTPUTS else None


def check_references(problems: Sequence[Problem]) -> dict[Problem, ReferenceCheck]:
    """Of those that have a reference."""

    def shape(each: tuple[Problem, Reference]) -> tuple[int, int]:
        return len(each[0].table.classifiers), each[0].classes

    having = [(p, p.evidence.reference) for p in problems if p.evidence.reference]
    checks = in_batches(
        having, shape, lambda each: math.prod(shape(each)) / _MOST_AT_ONCE, _checked
    )
    return {each.problem: each for each in checks}


def _checked(windows: Sequence[tuple[Problem, Reference]]) -> Iterator[ReferenceCheck]:
    problems, references = zip(*windows, strict=True)
    now = Profile.of([p.table for p in problems], pairs_of(problems), problems[0].classes)
    before = Profile.of_references([(reference, p.table.classifiers) for p, reference in windows])
    heard = now.answered > 0
    known = heard & (before.answered >= FEWEST_OUTPUTS)
    apart, strangers = np.zeros_like(known), unmet(before.overlap, now.overlap)
    for at in np.flatnonzero(strangers.any(axis=(1, 2))):
        apart[at] = _never_beside_the_others(known[at], strangers[at], before.answered[at])
    known &= ~apart

    # Drift's verdict is taken too, unless that would leave nobody to judge by.
    gaps = Gaps.of(before, now)
    steady = known & ~changed(before, now, gaps, known)
    unnamed = steady & [
        [n not in p.evidence.degraded for n in p.table.classifiers] for p in problems
    ]
    trusted = np.where(unnamed.any(axis=1, keepdims=True), unnamed, steady)
    lacked = np.array([reference.class_counts for reference in references]) == 0
    straying = (now.cells.sum(axis=3) @ lacked[..., None])[..., 0] > _OFTEN * now.answered
    each = heard, known, apart, trusted, before.scored & now.scored, gaps.unlike(trusted), straying
    return map(ReferenceCheck, problems, references, *np.array(each).tolist())


def _never_beside_the_others(known: Bools, strangers: Bools, answered: Floats) -> Bools:
    """One regression on classifiers that never met would count their shared evidence twice."""
    kept = np.zeros_like(known)
    for column in np.argsort(-answered, kind="stable"):
        kept[column] = known[column] and not strangers[column, kept].any()
    return known & ~kept
