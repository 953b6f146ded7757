"""The model: a tree from the true class, through each group's shared opinion, to the outputs.

    true class ─┬─ output of a classifier on its own
                └─ opinion of a group ─┬─ output of a member
                                       └─ output of a member

Every edge is a confusion matrix. Without groups this is the model of Dawid and Skene, and the
groups are those of Jaffe et al. (AISTATS 2016). Domains whose trees have one shape are fitted
together, each with matrices of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamacc._methods.auto.arrays import Symbols, softmax
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import Floats, Ints

_MOST_GATHERED = 100_000  # classifiers × patterns × classes, of one domain


class Structure(NamedTuple):
    """The shape of a domain's tree."""

    classes: tuple[int, ...]  # which of the domain's classes the model's are
    pooled: bool  # see Alphabet
    sources: tuple[int, ...]  # for each classifier, the first member of its group, or itself

    @property
    def groups(self) -> list[Ints]:
        sources = np.array(self.sources)
        shared = (np.bincount(sources) > 1).nonzero()[0]
        return [(sources == source).nonzero()[0] for source in shared]


class Edges(NamedTuple):
    """A number for each entry of each confusion matrix: a count, or a probability."""

    classes: Floats
    opinions: Floats  # groups × opinion × true class
    outputs: Floats  # classifiers × symbol × class of the parent

    def normalised(self, pooled: bool) -> "Edges":
        """Probabilities from counts. Pooled outputs are one draw among all classifiers' symbols."""
        return Edges(
            self.classes / self.classes.sum(axis=1, keepdims=True),
            self.opinions / self.opinions.sum(axis=2, keepdims=True),
            self.outputs / self.outputs.sum(axis=(1, 2) if pooled else 2, keepdims=True),
        )

    def flat(self) -> Floats:
        return np.concatenate([part.reshape(len(part), -1) for part in self], axis=1)

    def like(self, flat: Floats) -> "Edges":
        """The inverse of `flat`, for any number of domains."""
        first, last = self.classes.shape[1], flat.shape[1] - self.outputs[0].size
        return Edges(
            flat[:, :first],
            flat[:, first:last].reshape(len(flat), *self.opinions.shape[1:]),
            flat[:, last:].reshape(len(flat), *self.outputs.shape[1:]),
        )


@dataclass(eq=False)
class Beliefs:
    """What a model makes of each pattern, mostly as classes × patterns."""

    log_likelihood: Floats  # log P(pattern | class)
    log_prior: Floats
    opinions: list[Floats]  # for each group, P(its outputs | opinion), scaled
    messages: list[Floats]  # for each group, P(its outputs | class), on the same scale

    @cached_property
    def posterior(self) -> Floats:
        return softmax(self.log_likelihood + self.log_prior)

    def log_marginal(self) -> Floats:
        """log P(pattern), which is log P(pattern, class) − log P(class | pattern)."""
        joint: Floats = (self.log_likelihood + self.log_prior).max(axis=1)
        conditional: Floats = np.log(self.posterior.max(axis=1))
        return joint - conditional


class Tree:
    """Symbols, as classifiers × patterns, arranged under the nodes of the model."""

    def __init__(self, symbols: Symbols, width: int, structure: Structure) -> None:
        self.symbols, self.width, self._structure = symbols, width, structure
        self.pooled = structure.pooled
        self.groups = groups = [] if self.pooled else structure.groups
        alone = np.ones(symbols.shape[1], np.bool_)
        for group in groups:
            alone[group] = False
        self.alone = alone.nonzero()[0]
        self._children = [self.alone, *groups]
        small = symbols[0].size * len(structure.classes) <= _MOST_GATHERED
        summing = _Places if small else _Indicators
        self._given = [summing(symbols.take(nodes, axis=1), width) for nodes in self._children]

    def only(self, domains: Ints) -> "Tree":
        return Tree(self.symbols[domains], self.width, self._structure)

    def believe(self, model: Edges) -> Beliefs:
        """The E step."""
        logs = np.log(model.outputs)
        log_likelihood, *below = (
            given.sum_by_pattern(logs.take(nodes, axis=1))
            for nodes, given in zip(self._children, self._given, strict=True)
        )
        opinions, messages = [], []
        for group, heard in enumerate(below):
            opinion, scale = column_softmax(heard)
            opinions.append(opinion)
            messages.append(model.opinions[:, group].mT @ opinion)
            log_likelihood += np.log(messages[-1]) + scale[:, None]
        return Beliefs(log_likelihood, np.log(model.classes)[:, :, None], opinions, messages)

    def expect(self, model: Edges, beliefs: Beliefs, counts: Floats) -> Edges:
        """How many examples are expected on each entry of each edge."""
        mass = beliefs.posterior * counts
        masses, links = [mass], np.empty(model.opinions.shape)
        for group, opinion in enumerate(beliefs.opinions):
            link, rest = model.opinions[:, group], mass / beliefs.messages[group]
            masses.append(opinion * (link @ rest))
            links[:, group] = link * (opinion @ rest.mT)
        return Edges(mass.sum(axis=2), links, self.tally(masses))

    def tally(self, masses: Sequence[Floats]) -> Floats:
        """Outputs by their parent's class, given the mass of the root and then of each group."""
        outputs = np.empty((*self.symbols.shape[:2], self.width, masses[0].shape[1]))
        for nodes, given, mass in zip(self._children, self._given, masses, strict=True):
            outputs[:, nodes] = given.sum_by_symbol(mass)
        return outputs


class _Places:
    """Where each output stands in the flat classifiers × symbols of all domains.

    The place after the last is for no output.
    """

    def __init__(self, symbols: Symbols, width: int) -> None:
        domains, columns, _ = symbols.shape
        self._shape, self._size = (domains, columns, width), domains * columns * width
        firsts = np.arange(0, self._size, width).reshape(domains, columns, 1)
        places = np.where(symbols < 0, self._size, symbols + firsts)
        self._places = np.ascontiguousarray(places.swapaxes(0, 1))

    def sum_by_pattern(self, values: Floats) -> Floats:
        """From classifiers × symbol × class, to classes × patterns."""
        by_class = np.zeros((values.shape[3], self._size + 1))
        by_class[:, :-1] = values.reshape(self._size, len(by_class)).T
        sums: Floats = by_class.take(self._places, axis=1).sum(axis=1)
        return np.ascontiguousarray(sums.swapaxes(0, 1))

    def sum_by_symbol(self, mass: Floats) -> Floats:
        """From classes × patterns, to classifiers × symbol × class."""
        places, by_class = self._places.ravel(), mass.swapaxes(0, 1)[:, None]
        weights = by_class.repeat(len(self._places), axis=1).reshape(len(by_class), len(places))
        sums = np.array([np.bincount(places, own, self._size + 1) for own in weights], np.float64)
        return sums.T[:-1].reshape(*self._shape, len(sums))


class _Indicators:
    """The same sums as products with a sparse matrix, which is far quicker over many classes.

    It has a 1 for each symbol given: patterns × (classifiers · width), in a block for each domain.
    """

    def __init__(self, symbols: Symbols, width: int) -> None:
        from scipy.sparse import csr_array  # the import takes longer than many small solves

        domains, columns, patterns = symbols.shape
        self._shape, size = (domains, columns, width), domains * columns * width
        firsts = np.arange(0, size, width, dtype=np.int32).reshape(domains, 1, columns)
        ones, places = (symbols.mT >= 0).ravel(), (np.maximum(symbols.mT, 0) + firsts).ravel()
        starts = columns * np.arange(domains * patterns + 1, dtype=np.int32)
        self._given = csr_array((ones.astype(np.float64), places, starts), (len(starts) - 1, size))
        self._transposed = self._given.T

    def sum_by_pattern(self, values: Floats) -> Floats:
        sums: Floats = self._given @ values.reshape(-1, classes := values.shape[3])
        return np.ascontiguousarray(sums.reshape(len(values), -1, classes).mT)

    def sum_by_symbol(self, mass: Floats) -> Floats:
        sums: Floats = self._transposed @ mass.mT.reshape(-1, classes := mass.shape[1])
        return sums.reshape(*self._shape, classes)
