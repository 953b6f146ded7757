"""What one solve of a domain hands on to the next, and when the next may start from it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamacc._methods.auto.arrays import diagonal
from streamacc._methods.auto.groups import Groups
from streamacc._methods.auto.model import Structure
from streamacc._methods.auto.symbols import Correlations
from streamacc._methods.contract import FoundStructure, Problem
from streamacc._summaries.cells import Bools, Floats, places

_MOVED = 0.05  # in a correlation, beyond _NOISE standard errors
_NOISE = 4.0


class WarmStart(NamedTuple):
    """One domain's model, and the correlations when its line of warm starts began from cold.

    A warm start is taken only while the correlations stay near that anchor. So a steady stream
    keeps to one optimum, and a stream that has changed is never held in the old one.
    """

    classifiers: tuple[str, ...]
    structure: Structure
    groups: Groups
    telling: Bools
    model: Floats  # flat
    anchor: Floats  # NaN for a pair that has none yet

    @classmethod
    def of(cls, problem: Problem) -> "WarmStart":
        """The last solve's, or else one that suits no window."""
        names, state = problem.table.classifiers, problem.previous and problem.previous.state
        if not isinstance(state, WarmStart):
            cold = _cold(len(names))
            return cold._knowing(names, problem.structure) if any(problem.structure) else cold
        return state if names == state.classifiers else state._for_classifiers(names)

    def _knowing(self, names: tuple[str, ...], found: FoundStructure) -> "WarmStart":
        group_of = {name: group for group in found.groups for name in group}
        each = [group_of.get(name, (name,)) for name in names]
        groups = Groups.unsought(tuple(map(each.index, each)))
        return self._replace(groups=groups, telling=np.isin(names, found.telling))

    def _for_classifiers(self, names: tuple[str, ...]) -> "WarmStart":
        """The same, after some have joined or left. One that joined has no say at first."""
        old, before = places(self.classifiers, names), self.structure
        stayed = old >= 0
        was = np.where(stayed, np.take(before.sources, old), -1 - np.arange(len(old)))
        structure = before._replace(sources=tuple((was[:, None] == was).argmax(axis=1).tolist()))

        classes = len(before.classes)
        size = len(self.classifiers) * (classes + 1) * classes
        prevalence, opinions, outputs = np.split(self.model, (classes, -size))
        if not before.pooled:
            leaders = [group[0] for group in before.groups]
            lasting = [leaders.index(was[group[0]]) for group in structure.groups]
            opinions = opinions.reshape(-1, classes**2)[lasting]
        outputs = outputs.reshape(len(self.classifiers), -1)
        outputs = np.where(stayed[:, None], outputs[old], 1 / (classes + 1))
        model = np.concatenate((prevalence, opinions, outputs), axis=None)
        anchor = np.where(np.outer(stayed, stayed), self.anchor[old][:, old], np.nan)
        groups = Groups.unsought(structure.sources)
        return WarmStart(names, structure, groups, self.telling[old] & stayed, model, anchor)


@lru_cache(maxsize=16)
def _cold(classifiers: int) -> WarmStart:
    structure = Structure((), False, tuple(range(classifiers)))
    anchor = np.full((classifiers, classifiers), np.nan)
    groups, telling = Groups.unsought(structure.sources), np.zeros(classifiers, np.bool_)
    return WarmStart((), structure, groups, telling, np.empty(0), anchor)


def anchored(
    lasts: Sequence[WarmStart], structure: Structure, pairs: Correlations
) -> tuple[Bools, Floats]:
    """Whether each last model is a safe start for this window, and the anchors from now on."""
    anchors = np.array([last.anchor for last in lasts])
    allowed = _MOVED + _NOISE / np.sqrt(np.maximum(pairs.overlap, 1))
    warm = np.array([last.structure == structure for last in lasts])
    warm &= 2 * np.isfinite(diagonal(anchors)).sum(axis=1) > anchors.shape[1]
    warm &= ~(np.abs(pairs.correlation - anchors) > allowed).any(axis=(1, 2))
    return warm, np.where(warm[:, None, None] & np.isfinite(anchors), anchors, pairs.correlation)
