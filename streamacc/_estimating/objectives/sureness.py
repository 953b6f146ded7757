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

from streamacc._estimating.objectives.newest import NewestLabels
from streamacc._estimating.objectives.readings import Reading
from streamacc._methods.contract import Solution
from streamacc._methods.evidence import FEWEST_LABELS
from streamacc._methods.limits import Sample
from streamacc._methods.segments import Split
from streamacc._metrics import Noise, Ranking, Residuals, error, recall, rmse
from streamacc._summaries.cells import Floats
from streamacc._summaries.table import Table

_CONTRARY = 1.0  # standard errors by which newer labels must differ to overrule older ones
_TRICKLE = 0.5  # standard errors: while reports come in, the same examples are tried repeatedly
_BY_AGREEMENT = 2.0  # the least variance of a figure by agreement, over that of one by true labels
_OF_HEAVY_TAIL = 50.0  # the relative variance of an RMSE from one label, at a kurtosis of 200


class Witnesses:
    """The evidence behind one reading. Labels count only for examples `after` that time."""

    def __init__(
        self, reading: Reading, newest: NewestLabels, confidence: float, after: float = -math.inf
    ) -> None:
        self._reading, self._figure, self._key = reading, reading.figure, reading.segment
        self._newest, self._found = newest, newest.found
        self._confidence, self._after = confidence, after
        self._table = self._found.segments[self._key] if self._key else self._found.table
        self._gap = reading.limit - self._figure.value

    def are_sure(self, errors: float) -> bool:
        """Whether any of them is, by so many standard errors."""
        if self._figure.basis == "audit" and (self._figure.labels or 0) < FEWEST_LABELS:
            return False
        if self._newest.classes:
            return any(z >= errors for z in self._of_classes())
        return self._of_other_kinds() >= errors

    def labels_deny(self, errors: float) -> bool:
        """Whether the newest labels are so sure of the other side."""
        denials = self._by_labels(-self._gap) if self._newest.classes else ()
        return any(z >= errors for z in denials)

    def _of_classes(self) -> Iterator[float]:
        figure, found = self._figure, self._found
        if window := self._window:
            yield window.sureness(self._gap, self._doubt(window))
        yield self._of_dead_class()
        if figure.basis not in ("labels", "audit"):
            return
        yield from self._by_labels(self._gap)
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
        if outputs < FEWEST_LABELS:
            return 0.0
        # Tails are seldom light, so an RMSE is taken to be as unsure as a mean.
        spread = (figure.metric.reads is Residuals and figures.rmse) or 0
        noise += max(spread, abs(figure.value)) ** 2 * (1 / outputs + self._reference_share)
        if figure.basis == "labels" and not figure.interval:  # their tails are too heavy for one
            of_one = (
                _OF_HEAVY_TAIL * self._reading.limit**2 if figure.metric.of is rmse else spread**2
            )
            noise += of_one / (figure.labels or FEWEST_LABELS)
        return abs(self._gap) / math.sqrt(noise) if noise else 0.0

    def _of_dead_class(self) -> float:
        """A class that is never given seems not to come. Half as many as usual are taken to."""
        reference, table = self._found.evidence.reference, self._table
        number = self._reading.class_number(self._newest.classes)
        if self._key or not reference or self._figure.metric.of is not recall or self._gap <= 0:
            return 0.0
        said = self._reading.said(table.classifiers, table.labels)
        share = reference.class_counts[number] * self._reference_share
        usual = share * (table.counts @ (said >= 0))
        return 0.0 if number in said else math.sqrt(usual * self._reading.limit)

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
        z = NormalDist().inv_cdf((1 + self._confidence) / 2)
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
        ranked, column = solution.measured.ranking, self._column(self._found.table)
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
        said = self._reading.said(self._table.classifiers, self._table.labels)
        rows, count = said >= 0, self._table.counts.astype(np.float64)
        columns = said[rows], posterior[rows], count[rows], np.ones(rows.sum())
        sample = Sample(self._figure.metric, *columns, self._newest.scale)
        return sample.of_class(self._reading.class_number(self._newest.classes))

    def _by_labels(self, side: float) -> Iterator[float]:
        """Until a span says the opposite, since older labels are then of another time."""
        noise = self._window.luck_of_outputs if self._window and self._newest.by_stratum else 0.0
        for sample, doubt in self._newest.samples(self._reading, self._after):
            gap = self._reading.limit - sample.value
            sureness = sample.sureness(gap, noise + np.square(sample.moved_by(doubt)).sum())
            if gap * side > 0:
                yield sureness - _TRICKLE * (sample.chance < 1)
            elif sureness >= _CONTRARY:
                return

    def _column(self, table: Table) -> int:
        return table.classifiers.index(self._figure.classifier)
