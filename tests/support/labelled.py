"""A model's examples, and the ways in which labels come to some of them."""

from typing import NamedTuple

import numpy as np


class Batch(NamedTuple):
    ids: np.ndarray
    scores: np.ndarray
    truth: np.ndarray
    luck: np.ndarray

    @classmethod
    def of(cls, examples, seed=0, positives=0.02, skill=2.9):
        """By default the model flags about 2.7%, and is wrong on 1.7%."""
        rng = np.random.default_rng(seed)
        truth = (rng.random(examples) < positives).astype(int)
        scores = 1 / (1 + np.exp(-1.5 * (rng.normal(size=examples) + skill * truth - 2.25)))
        return cls(seed * 10**6 + np.arange(examples), scores, truth, rng.random(examples))

    @property
    def flagged(self):
        return self.scores >= 0.5

    @property
    def record(self):
        return {"ids": self.ids.tolist(), "outputs": {"prod": self.scores.tolist()}}

    def labels(self, way):
        chosen = WAYS[way](self)
        return list(zip(self.ids[chosen].tolist(), self.truth[chosen].tolist(), strict=True))


WAYS = {
    "all": lambda b: b.luck < 1,
    "random": lambda b: b.luck < 0.1,
    "positives": lambda b: b.truth == 1,
    "positives and a sample": lambda b: (b.truth == 1) | (b.luck < 0.1),
    "half of the reviews": lambda b: b.flagged & (b.luck < 0.5),
    "reviews": lambda b: b.flagged,
    "reviews and reports": lambda b: b.flagged | (b.truth == 1),
    "reviews and a sample": lambda b: b.flagged | (b.luck < 0.1),
    "confirmed reviews": lambda b: b.flagged & (b.truth == 1),
    "appeals": lambda b: b.flagged & (b.truth == 0),
    "doubtful": lambda b: abs(b.scores - 0.2) < 0.1,
}
