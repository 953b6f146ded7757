"""Lays out who agrees with whom."""

from collections.abc import Sequence

import numpy as np

from streamacc._estimating.board import DomainView
from streamacc._summaries.cells import Floats

_MOST_NUMBERED = 12  # beyond that, cells are too small to hold numbers
_MOST_ROWS = 120
_SHADES = 10


class AgreementMap:
    def __init__(self, names: Sequence[str], agreement: Floats, left_out: int) -> None:
        self.names, self.left_out = names, left_out
        self.numbered = len(names) <= _MOST_NUMBERED
        known = np.sort(agreement[~np.isnan(agreement)])
        self.lowest, self.highest = float(known[0]), float(known[-1])
        if self.numbered:  # on a scale that makes trifles look like trifles
            heat = 1 - (self.highest - agreement) / max(self.highest - self.lowest, 0.05)
        else:  # by rank, or one odd classifier would leave the rest all one shade
            heat = (np.searchsorted(known, agreement) / len(known)) ** 2
        self._agreement, self._heat = agreement, np.where(np.isnan(agreement), np.nan, heat)

    @classmethod
    def of(cls, view: DomainView, names: Sequence[str], grouped: bool) -> "AgreementMap | None":
        """Of the first of `names`; in the order of their names, or with alike ones together."""
        if view.leading.kind == "values":
            return None
        wanted = sorted(names[: _MOST_ROWS if grouped else _MOST_NUMBERED])
        agreement = _agreement(view, wanted)
        order = np.flatnonzero(~np.isnan(agreement).all(axis=0))
        if not len(order):
            return None
        if grouped:
            order = order[_alike_together(agreement[np.ix_(order, order)])]
        shown = [wanted[j] for j in order]
        return cls(shown, agreement[np.ix_(order, order)], len(names) - len(shown))

    def cell(self, row: int, column: int) -> tuple[float, float] | None:
        """The agreement, and its shade from 0 to 1."""
        share = float(self._agreement[row, column])
        return None if np.isnan(share) else (share, round(float(self._heat[row, column]), 2))

    def paths(self) -> list[tuple[float, str]]:
        """One SVG path for all the cells of each shade."""
        shades = np.floor(self._heat * _SHADES)
        np.fill_diagonal(shades, _SHADES - 1)
        return [
            (n / (_SHADES - 1), "".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(shades == n)))
            for n in range(_SHADES)
        ]


def _agreement(view: DomainView, names: Sequence[str]) -> Floats:
    if view.detail:  # a record holds only some of the pairs
        columns = [view.detail.classifiers.index(name) for name in names]
        agreement = view.detail.agreement[np.ix_(columns, columns)]
    else:
        place = {name: j for j, name in enumerate(names)}
        agreement = np.full((len(names), len(names)), np.nan)
        for pair in view.leading.pairs:
            if place.keys() >= set(pair.classifiers):
                i, j = (place[name] for name in pair.classifiers)
                agreement[i, j] = agreement[j, i] = pair.agreement
    np.fill_diagonal(agreement, np.nan)
    return agreement


def _alike_together(agreement: Floats) -> list[int]:
    """The leaves of a clustering by disagreement. Pairs that never met count as the furthest."""
    from scipy.cluster.hierarchy import leaves_list, linkage  # slow to import; the daemon need not

    distance = 1 - np.nan_to_num(agreement, nan=np.nanmin(agreement))
    pairs = distance[np.triu_indices(len(distance), 1)].clip(0)
    return list(leaves_list(linkage(pairs, "average", optimal_ordering=True)))
