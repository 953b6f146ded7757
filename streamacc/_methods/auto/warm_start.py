"""What one window's solution hands to the next."""

from dataclasses import dataclass

import numpy as np

from streamacc._methods.auto.correlations import Correlations
from streamacc._methods.auto.model import Edges
from streamacc._methods.auto.symbols import Alphabet
from streamacc._summaries.cells import Floats, Ints

_MOVED = 0.05  # in a correlation, beyond _NOISE standard errors
_NOISE = 4.0


@dataclass(frozen=True, eq=False)
class WarmStart:
    """A fitted model, and the correlations when its line of warm starts began from cold.

    A warm start is taken only while the correlations stay near that anchor. So a steady stream
    keeps to one optimum, and a stream that has changed is never held in the old one.
    """

    classifiers: tuple[str, ...]
    alphabet: Alphabet
    groups: list[Ints]
    model: Edges
    anchor: Floats  # NaN for a pair that has none yet

    def for_classifiers(self, names: tuple[str, ...]) -> "WarmStart":
        """The same, after some have joined or left. One that joined has no say at first."""
        if names == self.classifiers:
            return self
        place = {name: index for index, name in enumerate(self.classifiers)}
        old = np.array([place.get(name, -1) for name in names])
        stayed = old >= 0
        groups = [np.flatnonzero(np.isin(old, group)) for group in self.groups]
        lasting = [index for index, group in enumerate(groups) if len(group) > 1]
        alphabet, model = self.alphabet, self.model
        outputs = np.where(stayed[:, None, None], model.outputs[old], 1 / alphabet.size)
        opinions = model.opinions[[] if alphabet.pooled else lasting]
        rules, telling = alphabet.rules[old] & stayed, alphabet.telling[old] & stayed
        return WarmStart(
            names,
            Alphabet(alphabet.classes, rules, telling, alphabet.pooled),
            [groups[index] for index in lasting],
            Edges(model.classes, opinions, outputs),
            np.where(np.outer(stayed, stayed), self.anchor[old][:, old], np.nan),
        )

    def suits(self, alphabet: Alphabet, groups: list[Ints], pairs: Correlations) -> bool:
        """Whether the model is a safe start for this window."""
        allowed = _MOVED + _NOISE / np.sqrt(np.maximum(pairs.overlap, 1))
        return bool(
            np.array_equal(self.alphabet.classes, alphabet.classes)
            and self.alphabet.pooled == alphabet.pooled
            and list(map(tuple, self.groups)) == list(map(tuple, groups))
            and np.isfinite(self.anchor.diagonal()).mean() > 0.5
            and not (np.abs(pairs.correlation - self.anchor) > allowed).any()
        )

    def anchor_with(self, pairs: Correlations) -> Floats:
        """The anchor, with new pairs as they are now."""
        return np.where(np.isnan(self.anchor), pairs.correlation, self.anchor)
