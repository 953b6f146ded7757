"""The model: a tree from the true class, through each group's shared opinion, to the outputs.

    true class ─┬─ output of a classifier on its own
                └─ opinion of a group ─┬─ output of a member
                                       └─ output of a member

Every edge is a confusion matrix. Without groups this is the model of Dawid and Skene, and the
groups are those of Jaffe et al. (AISTATS 2016). Arrays over patterns are classes × patterns, which
numpy reduces much faster than the transpose.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import Floats, Ints

_MOST_DENSE = 50_000  # entries; a larger indicator matrix is faster when sparse
TINY = 1e-12  # stands for a count of 0, whose logarithm must stay finite


class Edges(NamedTuple):
    """A number for each entry of each confusion matrix: a count, or a probability."""

    classes: Floats
    opinions: Floats  # groups × opinion × true class
    outputs: Floats  # classifiers × symbol × class of the parent

    def normalised(self, pooled: bool) -> "Edges":
        """Probabilities from counts. Pooled outputs are one draw among all classifiers' symbols."""
        return Edges(
            self.classes / self.classes.sum(),
            self.opinions / self.opinions.sum(axis=1, keepdims=True),
            self.outputs / self.outputs.sum(axis=(0, 1) if pooled else 1, keepdims=True),
        )

    def flat(self) -> Floats:
        return np.concatenate(self, axis=None)

    def like(self, flat: Floats) -> "Edges":
        """The inverse of `flat`."""
        first, second = self.classes.size, self.classes.size + self.opinions.size
        return Edges(
            flat[:first],
            flat[first:second].reshape(self.opinions.shape),
            flat[second:].reshape(self.outputs.shape),
        )


@dataclass(frozen=True, eq=False)
class Beliefs:
    """What a model makes of each pattern."""

    log_likelihood: Floats  # log P(pattern | class)
    posterior: Floats
    log_marginal: Floats  # log P(pattern)
    opinions: list[Floats]  # for each group, P(its outputs | opinion), scaled
    messages: list[Floats]  # for each group, P(its outputs | class), on the same scale


class Tree:
    """Patterns of symbols, arranged under the nodes of the model."""

    def __init__(self, symbols: Ints, width: int, groups: list[Ints]) -> None:
        self.symbols, self.width, self.groups = symbols, width, groups
        alone = np.ones(symbols.shape[1], np.bool_)
        for group in groups:
            alone[group] = False
        self.alone = np.flatnonzero(alone)
        self._children = [self.alone, *groups]
        self._given = [indicators(symbols[:, nodes], width) for nodes in self._children]
        self._transposed = [given.T for given in self._given]

    def believe(self, model: Edges) -> Beliefs:
        """The E step."""
        logs = np.log(model.outputs)
        log_likelihood, *below = (
            np.ascontiguousarray((given @ logs[nodes].reshape(-1, logs.shape[2])).T)
            for nodes, given in zip(self._children, self._given, strict=True)
        )
        opinions, messages = [], []
        for link, heard in zip(model.opinions, below, strict=True):
            opinion, scale = column_softmax(heard)
            opinions.append(opinion)
            messages.append(link.T @ opinion)
            log_likelihood += np.log(messages[-1]) + scale
        posterior, log_marginal = column_softmax(log_likelihood + np.log(model.classes)[:, None])
        return Beliefs(log_likelihood, posterior, log_marginal, opinions, messages)

    def expect(self, model: Edges, beliefs: Beliefs, counts: Floats) -> Edges:
        """How many examples are expected on each entry of each edge."""
        mass = beliefs.posterior * counts
        masses, links = [mass], np.empty_like(model.opinions)
        for group, link in enumerate(model.opinions):
            opinion, rest = beliefs.opinions[group], mass / beliefs.messages[group]
            masses.append(opinion * (link @ rest))
            links[group] = link * (opinion @ rest.T)
        return Edges(mass.sum(axis=1), links, self.tally(masses))

    def tally(self, masses: list[Floats]) -> Floats:
        """Outputs by their parent's class, given the mass of the root and then of each group."""
        classes = len(masses[0])
        outputs = np.empty((self.symbols.shape[1], self.width, classes))
        for nodes, given, mass in zip(self._children, self._transposed, masses, strict=True):
            outputs[nodes] = (given @ mass.T).reshape(len(nodes), self.width, classes)
        return outputs


def indicators(symbols: Ints, width: int) -> Any:
    """A dense or sparse matrix with a 1 for each symbol given: patterns × (columns · width)."""
    rows, columns = symbols.shape
    shape = (rows, columns * width)
    if symbols.size * width <= _MOST_DENSE:
        return (symbols[:, :, None] == np.arange(width)).reshape(shape).astype(np.float64)
    places = np.maximum(symbols, 0) + width * np.arange(columns)
    ones = (symbols >= 0).astype(np.float64)
    return csr_array((ones.ravel(), places.ravel(), columns * np.arange(rows + 1)), shape)
