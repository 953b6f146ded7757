"""What a file's column of true labels shows, by the metrics that a record has."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace

from streamacc._config.domain import DomainSettings
from streamacc._estimating import figures
from streamacc._estimating.figures import Figure
from streamacc._estimating.thresholds import Thresholds
from streamacc._kinds import kind_named
from streamacc._methods.confusion import Measured, confusion, ranking_of_steps
from streamacc._metrics import METRICS, Confusion, MetricTable, Ranking, Scale
from streamacc._results import Estimate, Segment
from streamacc._summaries.cells import Floats, Ints, has_output
from streamacc._summaries.scores import STEPS
from streamacc._summaries.table import Table

Outcomes: TypeAlias = Mapping[tuple[int, int], float]  # examples, by true class and by output
Fields: TypeAlias = dict[str, object]  # named as a record's


@dataclass(frozen=True, eq=False)
class Truth:
    """Of a domain of classes. A class that no classifier gave is numbered after the others."""

    labelled: Table  # with the true labels as its first column
    settings: DomainSettings

    @cached_property
    def outcomes(self) -> dict[str, Outcomes]:
        classes, (truth, outputs, counts) = len(self.settings.class_names), self._judged
        found: dict[str, Outcomes] = {}
        for name, said in zip(self._names, outputs.T, strict=True):
            sums = np.bincount((truth * classes + said)[said >= 0], counts[said >= 0])
            found[name] = {divmod(int(n), classes): float(sums[n]) for n in np.flatnonzero(sums)}
        return found

    @cached_property
    def of_classifiers(self) -> dict[str, Fields]:
        found = {}
        for column, (name, outcomes) in enumerate(self.outcomes.items()):
            truth, said = np.array(list(outcomes), np.int64).reshape(-1, 2).T
            table = self._confusion(truth, said[:, None], np.array(list(outcomes.values())))
            found[name] = self._fields(table, 0) | self._fields(self._ranking, column)
        return found

    @cached_property
    def of_domain(self) -> Fields:
        truth, _, counts = self._judged
        sums = np.bincount(truth, counts)
        classes = np.flatnonzero(sums)
        return self._fields(self._confusion(classes, 0 * classes[:, None], sums[classes]), None)

    def trials(self, classifier: str, metric: str) -> float:
        """The examples that the positive class's precision or recall is a share of; else 0."""
        if (side := {"recall": 0, "precision": 1}.get(metric)) is None:
            return 0
        return sum(count for pair, count in self.outcomes[classifier].items() if pair[side] == 1)

    def thresholds(self, domain: str, examples: int) -> Thresholds | None:
        each = self.of_classifiers.items() if self._ranking else ()
        ranked = [name for name, its in each if its["roc_auc"] is not None]
        if not (self._ranking and ranked):
            return None
        truth, outputs, counts = (each[self._judged[0] < 2] for each in self._judged)
        measured = Measured(self._confusion(truth, outputs, counts), ranking=self._ranking)
        table, labels = self.labelled.select(self._names), int(counts.sum())
        some = labels if labels < examples else None
        return Thresholds(domain, self.settings, table, measured, ranked, "truth", some)

    @property
    def _names(self) -> tuple[str, ...]:
        return self.labelled.classifiers[1:]

    @cached_property
    def _judged(self) -> tuple[Ints, Ints, Ints]:
        """The true class, the outputs and the count of each pattern that has both."""
        labels = self.labelled.labels
        kept = (labels[:, 0] >= 0) & (labels[:, 1:] >= 0).any(axis=1)
        truth = np.minimum(labels[kept, 0], len(self.settings.class_names))
        return truth, labels[kept, 1:], self.labelled.counts[kept]

    @cached_property
    def _ranking(self) -> Ranking | None:
        negative, positive = map(self.labelled.score_counts, (0, 1))
        if not (negative and positive):
            return None
        others, found = (
            np.array([counts.get(name, np.zeros(STEPS)) for name in self._names], np.float64)
            for counts in (negative, positive)
        )
        return ranking_of_steps(others + found, found)

    def _confusion(self, truth: Ints, outputs: Ints, counts: Floats | Ints) -> Confusion:
        classes = len(self.settings.class_names)
        truths = np.zeros((len(truth), max(classes, truth.max(initial=0) + 1)))
        truths[np.arange(len(truth)), truth] = counts
        # A class that no classifier gave has no cost, and no place in an order.
        scale = Scale() if truths[:, classes:].any() else self.settings.scale
        return confusion(outputs, truths, scale)

    def _fields(self, table: MetricTable | None, column: int | None) -> Fields:
        """Of one of the table's classifiers, or else of the whole."""
        fields: Fields = {}
        for metric in METRICS:
            if isinstance(table, metric.reads) and metric.of_classifier == (column is not None):
                found = metric.of(table) if column is None else metric.of(table)[column]
                known: Any = np.where(np.isnan(found), np.array(None), found).tolist()
                classes = self.settings.class_names
                fields[metric.name] = (
                    dict(zip(classes, known, strict=False)) if metric.by_class else known
                )
        return fields


class LabelCounts(NamedTuple):
    """How much of a domain or a segment the column of true labels covers."""

    examples: int
    labelled: int
    judged: Mapping[str, int]  # each classifier's outputs that have a label
    confidence: float

    @classmethod
    def of(cls, labelled: Table, examples: int, confidence: float) -> "LabelCounts":
        present = has_output(labelled.cells)
        judged = present[:, 1:] & present[:, :1]
        each = zip(labelled.classifiers[1:], (labelled.counts @ judged).tolist(), strict=True)
        return cls(examples, int(labelled.counts @ judged.any(axis=1)), dict(each), confidence)

    @property
    def are_partial(self) -> bool:
        return self.labelled < self.examples

    def interval(self, share: float, trials: float) -> tuple[float, float]:
        """Wilson's, for the share among all the examples, so it closes as they get labels."""
        z = NormalDist().inv_cdf((1 + self.confidence) / 2)
        pull = z * z * (1 - self.labelled / self.examples) / trials
        middle, reach = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull * pull / 4)
        return max(0, (middle - reach) / (1 + pull)), min(1, (middle + reach) / (1 + pull))


class Known(NamedTuple):
    """All that the true labels say of a domain or a segment."""

    errors: Mapping[str, float]  # or for real values, the RMSEs
    metrics: Truth | None = None
    counts: LabelCounts | None = None

    def figures(self, record: Estimate, name: str | None, segment: Segment | None) -> list[Figure]:
        """Of a classifier, or else of the whole."""
        if name is None:
            values = self.metrics.of_domain if self.metrics else {}
        elif name in self.errors:
            values = dict(self.metrics.of_classifiers.get(name, {})) if self.metrics else {}
            values["error" if kind_named(record.kind).right_or_wrong else "rmse"] = self.errors[
                name
            ]
        else:
            return []
        found = figures.true(record, name, segment, SimpleNamespace(**values))
        return list(map(self._with_doubt, found))

    def _with_doubt(self, figure: Figure) -> Figure:
        """Where only some examples have labels. Only a plain share gets an interval."""
        if not (self.counts and self.counts.are_partial):
            return figure
        name, metric = figure.classifier, figure.metric.name
        labels = self.counts.labelled if name is None else self.counts.judged[name]
        trials = self.metrics.trials(name, metric) if self.metrics and name else 0
        trials = labels if metric in ("error", "prevalence") else trials
        interval = self.counts.interval(figure.value, trials) if trials else None
        return replace(figure, interval=interval, labels=labels)
