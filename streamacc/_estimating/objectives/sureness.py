"""How sure it is that a figure lies on its side of a limit, in standard errors.

A figure's interval is no test of that. It is for the window's own examples, not for traffic like
them, and it widens just when labels show a change. So the evidence is also asked directly: the
newest labels as they are, and the window's outputs as the reference, or agreement, reads them.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from statistics import NormalDist

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._estimating.assess import Assessment
from streamacc._estimating.objectives.readings import Reading
from streamacc._methods.contract import Solution
from streamacc._methods.evidence import FEWEST_LABELS, REVIEWED, TrueLabels
from streamacc._methods.limits import Sample
from streamacc._methods.segments import Split
from streamacc._metrics import Noise, Ranking, Residuals, error, precision, rmse
from streamacc._summaries.cells import Floats, Ints, labels_of
from streamacc._summaries.scores import BIN_OF_STEP
from streamacc._summaries.segments import SegmentKey, by_field, owners
from streamacc._summaries.table import Table

_SHORTEST, _LONGER = 0.4, 2.5  # the first span of labels, in windows, and each next to the last
_CONTRARY = 1.0  # standard errors by which newer labels must differ to overrule older ones
_BY_AGREEMENT = 2.0  # the least variance of a figure by agreement, over that of one by true labels


class Witnesses:
    """The evidence behind one reading. Labels count only for examples `after` that time."""

    def __init__(
        self,
        reading: Reading,
        found: Assessment,
        settings: DomainSettings,
        after: float | None = None,
    ) -> None:
        self._reading, self._figure = reading, reading.figure
        self._found, self._settings, self._after = found, settings, after or -math.inf
        segment, name = self._figure.segment, self._figure.class_name
        self._key = SegmentKey(segment.field, segment.value, segment.pooled) if segment else None
        self._table = found.segments[self._key] if self._key else found.table
        self._class = None if name is None else settings.class_names.index(name)
        self._gap = reading.limit - self._figure.value

    def are_sure(self, errors: float) -> bool:
        """Whether any of them is, by so many standard errors."""
        if self._settings.class_names:
            return any(z >= errors for z in self._of_classes())
        return self._of_other_kinds() >= errors

    def _of_classes(self) -> Iterator[float]:
        figure, found = self._figure, self._found
        if window := self._window:
            yield window.sureness(self._gap, self._doubt(window))
        if figure.basis not in ("labels", "audit"):
            return
        yield from self._by_labels()
        # Labels that are old or few must not hide a fault that the outputs show.
        codes = {warning.code for warning in found.estimate.warnings}
        trusted = self._reading.missed and "labels_contradict_reference" not in codes
        if trusted and (sample := self._by_reference):
            gap = self._reading.limit - sample.value
            if gap * self._gap > 0:
                yield sample.sureness(min(gap, self._gap, key=abs), self._of_reference(sample))

    def _of_other_kinds(self) -> float:
        """Their labels are fresh, so the interval serves."""
        figure, part = self._figure, self._figure.segment or self._found.estimate
        assert figure.classifier
        figures = part.classifiers[figure.classifier]
        outputs = float(self._table.answered[self._column(self._table)])
        noise = self._of_interval() if figure.interval else (figures.stderr or 0) ** 2
        if figure.metric.of is error:
            count = outputs * np.array([figure.value, 1 - figure.value])
            sample = Sample(figure.metric, np.ones(2, np.int64), np.eye(2), count, np.ones(2))
            return sample.sureness(self._gap, noise)
        assert issubclass(figure.metric.reads, Noise)
        # Tails are seldom light, so an RMSE is taken to be as unsure as a mean.
        spread = (figure.metric.reads is Residuals and getattr(figures, rmse.__name__)) or 0
        noise += max(spread, abs(figure.value)) ** 2 * (1 / outputs + self._reference_share)
        enough = outputs >= FEWEST_LABELS and noise
        return abs(self._gap) / math.sqrt(noise) if enough else 0.0

    def _doubt(self, window: Sample) -> float:
        """The variance that the figure has beside the luck of the window's outputs."""
        if self._figure.interval:
            return self._of_interval() + window.luck_of_classes
        if self._figure.basis == "reference":
            return self._of_reference(window)
        times, solution, name = _BY_AGREEMENT, self._found.solution, self._figure.classifier
        if solution and name in solution.classifiers:
            at, whole = solution.classifiers.index(name), self._found.table
            rate, outputs = solution.error[at], whole.answered[self._column(whole)]
            times = max(times, (solution.stderr[at] * outputs) ** 2 / (outputs * rate + 1))
        return times * (window.luck_of_outputs + window.luck_of_classes) - window.luck_of_outputs

    def _of_interval(self) -> float:
        assert self._figure.interval
        z = NormalDist().inv_cdf((1 + self._settings.audit.confidence) / 2)
        return ((self._figure.interval[self._gap > 0] - self._figure.value) / z) ** 2

    def _of_reference(self, window: Sample) -> float:
        return window.luck_of_classes * self._table.examples * self._reference_share

    @property
    def _reference_share(self) -> float:
        """That one example has in the reference, or in its rows of this segment."""
        if not (reference := self._found.evidence.reference):
            return 0.0
        own = reference.labelled.segments.get(self._key) if self._key else None
        return 1 / max(1, (own or reference.table).examples)

    @property
    def _solution(self) -> Solution | None:
        solution = self._found.solution
        return solution.segments.get(self._key) if solution and self._key else solution

    @cached_property
    def _window(self) -> Sample | None:
        metric, solution = self._figure.metric, self._solution
        if not (solution and solution.measured):
            return None
        if metric.reads is not Ranking:
            return self._of_patterns(solution.posterior)
        assert solution.measured.ranking
        ranked, column = solution.measured.ranking.expected, self._column(self._found.table)
        assert isinstance(ranked, Ranking)
        held = ranked.outputs[column] > 0
        count = ranked.outputs[column, held]
        share, places = ranked.positives[column, held] / count, np.arange(len(count))
        truths = np.column_stack([1 - share, share])
        return Sample(metric, places, truths, count, np.ones(len(count)))

    @property
    def _by_reference(self) -> Sample | None:
        found, solution = self._found, self._found.solution
        if not solution or "reference" not in solution.basis:
            return None
        if self._figure.metric.reads is Ranking:
            return None
        if self._key is None:
            return self._of_patterns(solution.without_labels)
        split = Split(found.table, {self._key: self._table})
        return self._of_patterns(split.means(solution.without_labels))

    def _of_patterns(self, posterior: Floats) -> Sample:
        said = self._said(self._table.classifiers, self._table.labels)
        rows, count = said >= 0, self._table.counts.astype(np.float64)
        columns = said[rows], posterior[rows], count[rows], np.ones(rows.sum())
        return Sample(self._figure.metric, *columns, self._settings.scale).of_class(self._class)

    def _by_labels(self) -> Iterator[float]:
        """Over ever longer spans back from the newest label, until one says the opposite."""
        if not (labels := self._labels()):
            return
        evidence, table = self._found.evidence, self._table
        queue = evidence.strata(labels.classifiers, labels_of(labels.cells)) == REVIEWED
        said = self._said(table.classifiers, table.labels)
        bears = said == self._class if self._figure.metric.of is precision else said >= 0
        queued = evidence.strata(table.classifiers, table.labels) == REVIEWED
        sizes = np.bincount(queued, table.counts * bears, 2)
        if (sizes.astype(bool) > np.bincount(queue, minlength=2).astype(bool)).any():
            return
        # Reviews come sooner and oftener than other labels, so each side has its own ages.
        newest = np.array([labels.time[queue == side].max(initial=-np.inf) for side in (0, 1)])
        ages, span, taken = newest[queue.astype(int)] - labels.time, _SHORTEST, 0
        while taken < len(labels):
            rows = ages <= span * evidence.duration
            span *= _LONGER
            if rows.sum() == taken:
                continue
            taken, recent = rows.sum(), labels[rows]
            side, weight, noise = queue[rows].astype(int), recent.weight, 0.0
            if evidence.flaggers:
                weight = weight * sizes[side] / np.bincount(side, weight * recent.count)[side]
                noise = self._window.luck_of_outputs if self._window else 0
            sample = self._of_labels(recent, weight)
            gap = self._reading.limit - sample.value
            if recent.doubt.any():
                noise += float(np.square(sample.moved_by(recent.doubt)).sum())
            if gap * self._gap > 0:
                yield sample.sureness(gap, noise)
            elif sample.sureness(gap, noise) >= _CONTRARY:
                return

    def _labels(self) -> TrueLabels | None:
        if not (labels := self._found.evidence.labels):
            return None
        labels = labels.among(self._found.table.classifiers)
        kept = (labels.time > self._after) & (labels.truth < len(self._settings.class_names))
        kept &= self._said(labels.classifiers, labels_of(labels.cells)) >= 0
        if self._key:
            keys = list(by_field(self._found.segments)[self._key.field])
            kept &= owners(keys, labels.segments, len(labels)) == keys.index(self._key)
        return labels[kept]

    def _of_labels(self, labels: TrueLabels, weight: Floats) -> Sample:
        metric, classes = self._figure.metric, len(self._settings.class_names)
        said = self._said(labels.classifiers, labels_of(labels.cells))
        truths, least = np.eye(classes)[labels.truth], 1.0
        if (labels.chance < 1).any():  # a report stands for the positives that have had none
            examples = labels.weight * labels.count
            heard = np.bincount(said, examples * labels.chance)
            chance = heard[said] / np.bincount(said, examples)[said]
            positive, least = labels.truth / chance, chance.min()
            truths = np.column_stack([1 - positive, positive])
        if metric.reads is Ranking:
            steps = labels.steps[:, labels.classifiers.index(self._figure.classifier)]
            _, said = np.unique(-BIN_OF_STEP[steps], return_inverse=True)
            weight = weight * (steps > 0)
        sample = Sample(metric, said, truths, labels.count, weight, self._settings.scale, least)
        return sample.of_class(self._class)

    def _said(self, classifiers: tuple[str, ...], outputs: Ints) -> Ints:
        """A figure of no classifier is of every row alike."""
        if (name := self._figure.classifier) is None:
            return np.zeros(len(outputs), np.int64)
        return outputs[:, classifiers.index(name)].astype(np.int64)

    def _column(self, table: Table) -> int:
        return table.classifiers.index(self._figure.classifier)
