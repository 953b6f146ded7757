"""A window's verdicts in its record: on each challenger, and on each arm."""

from collections.abc import Container

import numpy as np
from msgspec.structs import replace

from streamacc._labels.comparing.differences import Differences
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.comparing.question import Question, are_unlike, default_margin
from streamacc._methods.evidence import CROWDED, having_habits, named_by
from streamacc._metrics import Metric, Ranking
from streamacc._results import (
    Estimate,
    Notice,
    Segment,
    SegmentVerdict,
    SegmentVersus,
    Verdict,
    Versus,
)
from streamacc._summaries.cells import Floats, Ints, sums_by
from streamacc._summaries.segments import FEWEST_SHOWN, SegmentKey, by_field
from streamacc._summaries.table import Table

_MOST_LISTED = 10


class Verdicts:
    """Of one window, by the differences that its labels give."""

    def __init__(self, comparison: Comparison, table: Table, found: Differences) -> None:
        self._comparison, self._settings, self._found = comparison, comparison.settings, found
        self._table, self._outputs, self._rivals = table, table.labels, comparison.rivals

    def added_to(self, estimate: Estimate) -> Estimate:
        comparison, habits = self._comparison, having_habits(estimate.warnings)
        crowded = named_by(CROWDED, estimate.warnings)
        classifiers = estimate.classifiers | {
            name: replace(estimate.classifiers[name], versus=self.of_challenger(name, crowded))
            for name in comparison.challengers
            if name in estimate.classifiers and habits.isdisjoint((name, comparison.champion))
        }
        segments = estimate.segments and tuple(map(self._with_versus, estimate.segments))
        warnings = *estimate.warnings, *self._absences()
        return replace(estimate, classifiers=classifiers, segments=segments, warnings=warnings)

    def of_challenger(self, name: str, crowded: Container[str] = ()) -> Versus:
        """One whose scores are `crowded` ranks better than it seems to, so it can only win."""
        comparison, metric = self._comparison, self._comparison.metric
        assert comparison.champion
        columns = [self._table.classifiers.index(n) for n in (comparison.champion, name)]
        pair, paired = self._outputs[:, columns], name not in comparison.unpaired
        counts = self._table.counts * (pair >= 0).all(axis=1) if paired else self._table.counts
        given = np.array([self._by_class(outputs, counts) for outputs in pair.T])
        margin = self._settings.margin or default_margin(metric, self._settings.scale, given)
        unlike = are_unlike(given)
        among = len(comparison.challengers)
        question = Question(comparison, metric, margin, among, unlike and metric.name == "error")
        if difference := self._found.get(name):
            answer = question.by_labels(difference)
            losers = {"higher": [comparison.champion], "lower": [name]}
            doubted = losers.get(answer.verdict, [comparison.champion, name])
            if metric.reads is Ranking and any(each in crowded for each in doubted):
                answer = question.lacking("scores")
        elif name in comparison.unscored:
            answer = question.lacking("scores")
        elif metric.name == "precision" and not given[:, 1].all():
            answer = question.lacking("metric" if unlike else "traffic")
        elif paired and metric.name == "error" and counts.any():
            disagreed = counts @ (pair[:, 0] != pair[:, 1])
            answer = question.by_disagreement(int(counts.sum()), int(disagreed))
        else:
            answer = question.lacking("labels" if counts.any() else "traffic")
        fields = vars(answer)
        fields["verdict"] = _on_challenger(answer.verdict, metric)
        return Versus(
            champion=comparison.champion, paired=paired, metric=metric.name, margin=margin, **fields
        )

    def of_arm(self, arm: SegmentKey) -> SegmentVersus:
        settings, metric, baseline = self._settings, self._comparison.arm_metric, self._rivals[arm]
        assert baseline.value
        tables = self._table.segments[baseline], self._table.segments[arm]
        given = np.array([self._by_class(t.labels, t.counts[:, None]) for t in tables])
        stated = None if settings.champion else settings.margin  # it is in the champion's units
        margin = stated or default_margin(metric, settings.scale, given)
        question = Question(self._comparison, metric, margin, len(self._rivals))
        if difference := self._found.get(arm):
            answer = question.by_labels(difference)
        else:
            few = min(table.examples for table in tables) < FEWEST_SHOWN
            answer = question.lacking("traffic" if few else "labels")
        return SegmentVersus(
            baseline=baseline.value, metric=metric.name, margin=margin, **vars(answer)
        )

    def _with_versus(self, segment: Segment) -> Segment:
        key = SegmentKey(segment.field, segment.value)
        return replace(segment, versus=self.of_arm(key)) if key in self._rivals else segment

    def _by_class(self, outputs: Ints, counts: Ints) -> Floats:
        classes = len(self._settings.class_names)
        each = counts * np.ones(outputs.shape)
        return sums_by(outputs.ravel() + 1, each.ravel(), classes + 1)[1 : classes + 1]

    def _absences(self) -> list[Notice]:
        notices, champion = [], self._settings.champion
        if champion and not self._comparison.champion:
            message = f'The champion, "{champion}", gave no output, so nothing is compared.'
            notices.append(Notice("no_champion", message))
        absent = (b for b in self._settings.baselines.values() if b not in self._comparison.arms)
        return [*notices, *map(self._no_baseline, absent)]

    def _no_baseline(self, baseline: SegmentKey) -> Notice:
        message = f'No example has the baseline, "{baseline}", so nothing is compared.'
        tables = by_field(self._table.segments).get(baseline.field, {}).items()
        values = sorted(k.value for k, own in tables if k.value and own.examples >= FEWEST_SHOWN)
        if values:
            message += f" Its values include {', '.join(values[:_MOST_LISTED])}."
        return Notice("no_baseline_segment", message)


def _on_challenger(verdict: SegmentVerdict, metric: Metric) -> Verdict:
    match verdict:
        case "higher" | "lower":
            return "better" if (verdict == "higher") == (metric.better > 0) else "worse"
        case _:
            return verdict
