"""A sample of labelled examples, with the totals of all the examples that it was drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from streamacc._kinds.kind import Kind
from streamacc._labels.inference import Rates, ratio, wrong_rates
from streamacc._labels.population import groups_of, loss_of, spread
from streamacc._methods.evidence import TrueLabels
from streamacc._methods.posterior import chance_wrong
from streamacc._results import Audit
from streamacc._summaries.cells import ABSENT, Floats, Ints, labels_of
from streamacc._summaries.table import aligned


@dataclass(frozen=True, eq=False, kw_only=True)
class DrawnLabels(TrueLabels):
    """True labels, with how their examples were drawn."""

    kind: Kind
    tickets: NDArray[np.uint64]  # the hashes of their ids
    probability: Floats  # of being drawn; 0 for a simple random sample of unknown size
    posterior: Floats  # the model's as it stood when each was drawn, and 0 with no model

    @cached_property
    def outputs(self) -> Ints:
        return labels_of(self.kind.patterns(self.classifiers, self.cells))


def tickets_of(ids: Sequence[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))


@dataclass(frozen=True, eq=False)
class LabelSample:
    """What one origin holds: a sheet, a domain's requests, or its late labels."""

    labels: DrawnLabels
    audit: Audit
    unanswered: int  # drawn as the labels were, and taken to be a random part of the draw
    totals: Floats
    versus: Floats | None = None  # the totals against the champion, if it has met the champion
    repeats: Floats | None = None  # how many labels each row stands for, if not one

    def widened(self, classifiers: Sequence[str]) -> "LabelSample":
        """The same, for a list of classifiers that includes its own."""
        own = self.labels.classifiers
        if own == tuple(classifiers):
            return self
        cells = aligned(own, self.labels.cells, classifiers, ABSENT)
        return replace(
            self,
            labels=replace(self.labels, classifiers=tuple(classifiers), cells=cells),
            totals=spread(self.totals, own, classifiers),
            versus=None if self.versus is None else spread(self.versus, own, classifiers),
        )

    def rates(self, group: int, champion: int | None) -> list[Rates]:
        """One from the labels of known probability, and one from the random ones, if any."""
        labels = self.labels
        totals = self.totals if champion is None or self.versus is None else self.versus
        size, expected, _, variance = totals[:, group].T
        member = groups_of(labels.outputs, champion)[group]
        loss = loss_of(labels.kind.wrong(labels.cells, labels.truth).astype(np.float64), champion)
        repeats = np.ones(len(member)) if self.repeats is None else self.repeats
        drawn, found = labels.probability > 0, []
        if drawn.any():
            predicted = loss_of(chance_wrong(labels.outputs, labels.posterior), champion)
            rows = slice(None) if drawn.all() else drawn
            probability, count = labels.probability[rows], repeats[rows].sum()
            design = 1 / probability, 1 - probability * count / (count + self.unanswered)
            model = ratio(expected, size), ratio(variance, size * size)
            labelled = member[rows], loss[rows], predicted[rows]
            found.append(wrong_rates(*labelled, *design, *model, repeats[rows]))
        if not drawn.all():
            labelled = member[~drawn], loss[~drawn], np.zeros_like(loss[~drawn])
            even, none = np.ones(len(labelled[0])), np.zeros(len(size))
            found.append(wrong_rates(*labelled, even, even, none, none, repeats[~drawn]))
        return found


def pooled_rates(samples: Sequence[LabelSample], group: int, champion: int | None = None) -> Rates:
    """The samples have the same classifiers, and at least one label between them."""
    return reduce(Rates.pooled, (r for sample in samples for r in sample.rates(group, champion)))


def summed(audits: Sequence[Audit]) -> Audit:
    return Audit(
        labels=sum(audit.labels for audit in audits),
        pending=sum(audit.pending for audit in audits),
        confidence=audits[0].confidence,
        start=min((audit.start for audit in audits if audit.start), default=None),
        end=max((audit.end for audit in audits if audit.end), default=None),
        skipped=sum(audit.skipped for audit in audits),
    )
