"""Whom the reference still speaks for in this window, and what to warn of."""

from collections.abc import Collection, Iterator
from itertools import compress

import numpy as np

from streamacc._methods.calibrated import profiles
from streamacc._methods.calibrated.base_logits import FromReference
from streamacc._methods.calibrated.calibration import Calibration
from streamacc._methods.contract import Problem
from streamacc._results import Notice
from streamacc._summaries.cells import Ints
from streamacc._summaries.reference import FEWEST_OUTPUTS, UNMET, Reference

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


class ReferenceCheck:
    """A classifier is known if the reference has enough of it, and trusted if unchanged since."""

    def __init__(self, problem: Problem, reference: Reference) -> None:
        self._problem, self._reference = problem, reference
        window = profiles.Profile.of(problem.table, problem.pairs, problem.classes)
        self._given = window.cells.sum(axis=2)
        names = problem.table.classifiers
        self._heard = list(compress(names, self._given.any(axis=1)))
        self._known = list(compress(names, reference.knows(problem.table)))
        self._apart = self._never_beside_the_others()
        self._known = [name for name in self._known if name not in self._apart]
        self._changed: list[str] = []
        self._unlike: list[str] = []
        if self._known:
            before = _columns(reference.table.classifiers, self._known)
            now = _columns(names, self._known)
            self._compare(profiles.profile_of(reference).among(before), window.among(now))

    def base(self) -> FromReference | None:
        """None if the reference has none of the window's classifiers."""
        if not self._known:
            return None
        table, trusted = self._problem.table, tuple(compress(self._known, self._trusted))
        calibration = Calibration(self._reference, trusted, self._scored[self._trusted])
        formers = {n: self._former(n) for n in table.classifiers if n not in trusted}
        return FromReference(self._problem, calibration, formers)

    def notices(self, judged: Collection[str]) -> Iterator[Notice]:
        """`judged` are those that could be judged with no labels."""
        lacking = [name for name in self._heard if name not in self._known + self._apart]
        unseen = self._given[:, self._reference.class_counts == 0].sum(axis=1)
        often = unseen > _OFTEN * self._given.sum(axis=1)
        strays = compress(self._problem.table.classifiers, often)
        for code, message, names in (
            ("unlike_reference", _CHANGED, self._changed),
            ("unlike_reference", _UNLIKE, self._unlike),
            ("incomplete_reference", _JUDGED, [name for name in lacking if name in judged]),
            ("incomplete_reference", _UNJUDGED, [name for name in lacking if name not in judged]),
            ("incomplete_reference", UNMET, self._apart),
            ("incomplete_reference", _LACKS_CLASS, list(strays) if self._known else []),
        ):
            if names:
                yield Notice(code, message, tuple(names))

    def _never_beside_the_others(self) -> list[str]:
        """One regression on classifiers that never met would count their shared evidence twice."""
        names = self._problem.table.classifiers
        kept: list[str] = []
        unmet = self._reference.unmet(names, self._problem.pairs)
        if not unmet.any():
            return []
        for name in sorted(self._known, key=self._reference.answered.__getitem__, reverse=True):
            if not unmet[names.index(name), [names.index(other) for other in kept]].any():
                kept.append(name)
        return [name for name in self._known if name not in kept]

    def _compare(self, before: profiles.Profile, now: profiles.Profile) -> None:
        """Drift's verdict is taken too, unless that would leave nobody to judge by."""
        self._scored = before.scored & now.scored
        steady = ~profiles.changed(before, now)
        unnamed = steady & [name not in self._problem.evidence.degraded for name in self._known]
        self._trusted = unnamed if unnamed.any() else steady
        self._changed = list(compress(self._known, ~self._trusted))
        trusted = np.flatnonzero(self._trusted)
        unlike = profiles.unlike(before.among(trusted), now.among(trusted))
        self._unlike = [self._known[column] for column in trusted[unlike]]

    def _former(self, name: str) -> str | None:
        """Itself in the reference, or else its last version there."""
        former = self._problem.evidence.predecessors.get(name, name)
        return former if self._reference.answered.get(former, 0) >= FEWEST_OUTPUTS else None


def _columns(names: tuple[str, ...], wanted: list[str]) -> Ints:
    return np.array([names.index(name) for name in wanted])
