"""True labels with the totals that they correct, from any source, and the rates that they give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamacc._kinds import KINDS
from streamacc._kinds.values.audited import audited_rmse, heavy_tailed
from streamacc._labels.inference import Rates, ratio, wrong_rates
from streamacc._labels.population import groups_of, loss_of, spread
from streamacc._methods.contract import KindName, TrueLabels
from streamacc._methods.posterior import chance_wrong
from streamacc._results import Audit, Audited
from streamacc._summaries.cells import ABSENT, Floats, Ints, labels_of
from streamacc._summaries.table import aligned
from streamacc._summaries.wide import values_of

SKIPPED = -2  # in place of a label, where the labeller could not tell


@dataclass(frozen=True, eq=False)
class Answers(TrueLabels):
    """The posterior is the model's as it stood when each was requested, and 0 with no model."""

    posterior: Floats
    kind: KindName = "classes"

    @cached_property
    def outputs(self) -> Ints:
        return labels_of(KINDS[self.kind].patterns(self.classifiers, self.cells))

    @property
    def wrong(self) -> Floats:
        given = self.outputs if self.kind == "classes" else self.cells
        wrong: Floats = (given != self.truth[:, None]).astype(np.float64)
        return wrong


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one source holds: a sheet, a domain's requests, or its late labels."""

    answers: Answers
    audit: Audit
    unanswered: int  # drawn as the answers were, and taken to be a random part of the draw
    totals: Floats
    versus: Floats | None = None  # the totals against the champion, if it has met the champion
    repeats: Floats | None = None  # how many labels each answer stands for, if not one

    def widened(self, classifiers: Sequence[str]) -> "Evidence":
        """The same, for a list of classifiers that includes its own."""
        own = self.answers.classifiers
        if own == tuple(classifiers):
            return self
        cells = aligned(own, self.answers.cells, classifiers, ABSENT)
        return replace(
            self,
            answers=replace(self.answers, classifiers=tuple(classifiers), cells=cells),
            totals=spread(self.totals, own, classifiers),
            versus=None if self.versus is None else spread(self.versus, own, classifiers),
        )

    def rates(self, group: int, champion: int | None) -> list[Rates]:
        """One from the labels of known probability, and one from the random ones, if any."""
        answers = self.answers
        totals = self.totals if champion is None or self.versus is None else self.versus
        size, expected, _, variance = totals[:, group].T
        member = groups_of(answers.outputs, champion)[group]
        loss = loss_of(answers.wrong, champion)
        repeats = np.ones(len(member)) if self.repeats is None else self.repeats
        drawn, found = answers.probability > 0, []
        if drawn.any():
            predicted = loss_of(chance_wrong(answers.outputs, answers.posterior), champion)
            rows = slice(None) if drawn.all() else drawn
            probability, labels = answers.probability[rows], repeats[rows].sum()
            design = 1 / probability, 1 - probability * labels / (labels + self.unanswered)
            model = ratio(expected, size), ratio(variance, size * size)
            labelled = member[rows], loss[rows], predicted[rows]
            found.append(wrong_rates(*labelled, *design, *model, repeats[rows]))
        if not drawn.all():
            labelled = member[~drawn], loss[~drawn], np.zeros_like(loss[~drawn])
            even, none = np.ones(len(labelled[0])), np.zeros(len(size))
            found.append(wrong_rates(*labelled, even, even, none, none, repeats[~drawn]))
        return found

    def rmses(self, confidence: float) -> tuple[dict[str, Audited], tuple[str, ...]]:
        """What true values say of each predictor, and which have too heavy a tail to trust it."""
        answers, drawn = self.answers, self.answers.probability > 0
        errors = values_of(answers.cells) - values_of(answers.truth)[:, None]
        response = drawn.sum() / max(1, drawn.sum() + self.unanswered)
        unseen = 1 - answers.probability * response
        sample = answers.classifiers, errors, answers.weights, unseen
        return audited_rmse(*sample, confidence), heavy_tailed(*sample)


def label_array(labels: Sequence[int], kind: KindName) -> NDArray[Any]:
    """Class numbers, or wide cells, of which a mark for no label becomes ABSENT."""
    if kind == "classes":
        return np.array(labels, np.int64)
    return np.array([max(label, ABSENT) for label in labels], np.uint64)


def pooled_rates(sources: Sequence[Evidence], group: int, champion: int | None = None) -> Rates:
    """The sources have the same classifiers, and at least one label between them."""
    return reduce(Rates.pooled, (r for source in sources for r in source.rates(group, champion)))


def summed(audits: Sequence[Audit]) -> Audit:
    return Audit(
        labels=sum(audit.labels for audit in audits),
        pending=sum(audit.pending for audit in audits),
        confidence=audits[0].confidence,
        start=min((audit.start for audit in audits if audit.start), default=None),
        end=max((audit.end for audit in audits if audit.end), default=None),
        skipped=sum(audit.skipped for audit in audits),
    )


def joined(sources: Sequence[TrueLabels]) -> TrueLabels:
    """The labelled examples of one or more sources."""
    names = tuple(sorted({name for source in sources for name in source.classifiers}))
    return TrueLabels(
        classifiers=names,
        cells=np.concatenate([aligned(s.classifiers, s.cells, names, ABSENT) for s in sources]),
        truth=np.concatenate([source.truth for source in sources]),
        probability=np.concatenate([source.probability for source in sources]),
        time=np.concatenate([source.time for source in sources]),
    )
