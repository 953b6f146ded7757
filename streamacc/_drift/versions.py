"""Which versions of a model take each other's place, and so answer to one baseline.

`bert`, `bert@1` and `bert@2` are versions of one model. Two that answer the same examples run
side by side, and are two classifiers like any others. Two that share the examples between them,
as in a release, are alternatives: where the baseline lacks one, the other stands in for it.
"""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import chain, combinations

import msgspec

from streamacc._config.domain import unversioned
from streamacc._summaries.cells import has_output
from streamacc._summaries.table import Table

_SIDE_BY_SIDE = 0.5  # of the examples of the one that answers fewer


class Versions(msgspec.Struct, frozen=True, dict=True):
    classifiers: tuple[str, ...]  # of a window
    side_by_side: frozenset[frozenset[str]] = frozenset()

    @classmethod
    def of(cls, window: Table) -> "Versions":
        names = window.classifiers
        if unrelated := _unrelated(names):
            return unrelated
        models = [unversioned(name) for name in names]
        answered = has_output(window.cells)
        both = (answered.T * window.counts) @ answered
        pairs = (
            frozenset((names[i], names[j]))
            for i, j in combinations(range(len(names)), 2)
            if models[i] == models[j] and both[i, j] > _SIDE_BY_SIDE * min(both[i, i], both[j, j])
        )
        return cls(names, frozenset(pairs))

    def alternatives(self, name: str, among: Iterable[str]) -> list[str]:
        model = unversioned(name)
        return [
            other
            for other in among
            if other != name
            and unversioned(other) == model
            and {name, other} not in self.side_by_side
        ]

    @cached_property
    def lineups(self) -> list[tuple[str, ...]]:
        """Sets of classifiers with no two alternatives in any, and each classifier in some."""
        models: dict[str, list[list[str]]] = {}
        for name in self.classifiers:
            places = models.setdefault(unversioned(name), [])
            if place := next((p for p in places if self.alternatives(name, p) == p), None):
                place.append(name)
            else:
                places.append([name])
        places = list(chain.from_iterable(models.values()))
        turns = range(max(map(len, places), default=0))
        return [tuple(sorted(place[turn % len(place)] for place in places)) for turn in turns]


@lru_cache(maxsize=1024)
def _unrelated(names: tuple[str, ...]) -> Versions | None:
    """If no two are versions of one model, their names say all."""
    return Versions(names) if len(set(map(unversioned, names))) == len(names) else None
