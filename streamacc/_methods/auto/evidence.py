"""From a fitted model to the posterior of every pattern."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamacc._methods.auto.bins import with_bins
from streamacc._methods.auto.model import TINY, Edges
from streamacc._methods.auto.splits import SplitCorrection
from streamacc._methods.auto.symbols import Alphabet
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.table import Table, thinned

_BALANCING_ROUNDS = 30
_MOST_WORK = 10_000_000  # patterns × classifiers × classes, in one sweep
_MOST_PATTERNS = 50_000
_FEWEST_PATTERNS = 2_000


@dataclass(frozen=True, eq=False)
class PatternEvidence:
    """The evidence that a model finds in each pattern of a table."""

    table: Table
    evidence: Floats
    prevalence: Floats
    classes: Ints  # which of the domain's classes the model's are

    @classmethod
    def of(
        cls, table: Table, model: Edges, alphabet: Alphabet, groups: list[Ints]
    ) -> "PatternEvidence":
        """Apply a model of hard symbols to a table of any size, with its bins if it has any."""
        at_once, binned = patterns_at_once(table, len(alphabet.classes)), table.scorers > 0
        if binned:
            sample = thinned(table, at_once)
            tree = alphabet.tree(sample.cells, groups, binned)
            model = with_bins(model, tree, sample.counts.astype(np.float64), alphabet.pooled)
        parts = (table.cells[first : first + at_once] for first in range(0, len(table), at_once))
        evidence = [alphabet.tree(part, groups, binned).believe(model).evidence for part in parts]
        return cls(table, np.concatenate(evidence, axis=1), model.classes, alphabet.classes)

    def corrected(self, corrections: list[SplitCorrection]) -> "PatternEvidence":
        added = sum(correction.evidence(self.table.cells) for correction in corrections)
        return replace(self, evidence=self.evidence + added)

    @cached_property
    def untempered(self) -> Floats:
        """The posterior, as the model's classes × patterns."""
        return column_softmax(self.evidence + np.log(self.prevalence)[:, None])[0]

    def posterior(self, temperature: float, classes: int) -> Floats:
        """Patterns × the domain's classes, with the evidence divided by the temperature."""
        known = self.untempered
        if temperature > 1:
            softened, _ = column_softmax(
                self.evidence / temperature + np.log(self.prevalence)[:, None]
            )
            known = _balanced(softened, known, self.table.counts.astype(np.float64))
        posterior = np.zeros((len(self.table), classes))
        posterior[:, self.classes] = known.T
        return posterior


def _balanced(softened: Floats, original: Floats, counts: Floats) -> Floats:
    """Give each class back its share of the examples, which softening hands to the commonest."""
    wanted = original @ counts + TINY
    scale = np.ones(len(wanted))
    for _ in range(_BALANCING_ROUNDS):
        scale = wanted / (softened @ (counts / (scale @ softened)) + TINY)
    balanced: Floats = softened * scale[:, None] / (scale @ softened)
    return balanced


def patterns_at_once(table: Table, classes: int) -> int:
    affordable = _MOST_WORK // (len(table.classifiers) * classes)
    return min(max(affordable, _FEWEST_PATTERNS), _MOST_PATTERNS)
