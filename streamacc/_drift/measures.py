"""The figures that a classifier is watched by, and the outcomes that each is read from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamacc._config.domain import DomainSettings, unversioned
from streamacc._kinds import KINDS
from streamacc._methods.batches import grouped, stacked
from streamacc._methods.confusion import Measured, square_confusion
from streamacc._methods.evidence import TrueLabels
from streamacc._methods.influence import Slopes, ranking_influence
from streamacc._metrics import METRIC_NAMED, Confusion, Metric, MetricTable, Ranking, Residuals
from streamacc._results import Change
from streamacc._summaries.cells import Floats, Ints, has_output, labels_of
from streamacc._summaries.scores import BIN_OF_STEP
from streamacc._summaries.wide import values_of

ERROR, RECALL, PRECISION = map(METRIC_NAMED.__getitem__, ("error", "recall", "precision"))
MOST_CLASSES = 64  # past which a table of classes × outputs is too large to keep
_MISSES = np.geomspace(1e-9, 1e12, 1000)  # sizes of a real value's miss, 5% apart


class Measure(NamedTuple):
    metric: Metric
    label: int | None = None  # its class, if the metric is by class


class Measures(ABC):
    """Those that read one table of true classes × outcomes. Arrays of them end in that axis."""

    name: str  # under which its baselines are stored
    shape: tuple[int, int]

    def __init__(self, settings: DomainSettings, metrics: Sequence[Metric]) -> None:
        self._settings, self._metrics = settings, list(dict.fromkeys(metrics))
        labels = range(len(settings.class_names))
        self.each = [
            Measure(metric, label)
            for metric in self._metrics
            for label in (labels if metric.by_class else [None])
        ]
        self.keys = [metric.name + f"/{label}" * metric.by_class for metric, label in self.each]
        self.begins_with_error = self._metrics[0] is ERROR
        drift = settings.drift
        least = {
            ERROR: drift.min_error_rise,
            RECALL: drift.min_recall_drop,
            PRECISION: drift.min_precision_drop,
        }
        self._sign = np.array([-metric.better for metric, _ in self.each])
        self._least = np.array(
            [least.get(metric, drift.min_metric_drop) for metric, _ in self.each]
        )
        self._is_loss = (self._sign > 0) & [metric is not ERROR for metric, _ in self.each]

    @abstractmethod
    def places(self, labels: TrueLabels, column: int) -> tuple[Ints, Ints]:
        """Each example's class, and its outcome with one classifier, or -1 for no output."""

    @abstractmethod
    def table(self, weight: Floats) -> MetricTable:
        """Its periods stand where classifiers usually do."""

    @abstractmethod
    def influence(self, metric: Metric, labels: Ints, weight: Floats) -> Floats:
        """Of an example of each class and outcome, up to a positive factor, in each of some tables.

        A metric that is by class is taken for that table's one of the `labels`.
        """

    def judges(self, classifier: str) -> bool:
        return True

    def mix(self, window: MetricTable, classifiers: int, examples: int) -> Floats:
        """The window's examples of each true class, of those that each classifier answered."""
        if isinstance(window, Confusion) and self._settings.class_names:
            return window.support
        return np.full((classifiers, 1), examples, np.float64)

    def loss(self, numbers: Ints, weight: Floats) -> Floats:
        """How much worse an example makes each of these measures, in a table of its own."""
        each, influence = [self.each[number] for number in numbers], np.empty(weight.shape)
        for rows in grouped(range(len(each)), lambda row: each[row].metric):
            labels = np.array([each[row].label or 0 for row in rows])
            influence[rows] = self.influence(each[rows[0]].metric, labels, weight[rows])
        worse: Floats = self._sign[numbers, None, None] * influence
        return worse

    def of(self, weight: Floats) -> Floats:
        figures = self._read(self.table(weight.reshape(-1, *self.shape)))
        return figures.reshape(*weight.shape[:-2], -1)

    def are_in(self, measured: Measured) -> bool:
        return measured.serving(self._metrics[0]) is not None

    def published(self, slices: Sequence[Measured]) -> Floats:
        """Slices × classifiers × measures, of slices that they `are_in`."""
        serving = (measured.serving(self._metrics[0]) for measured in slices)
        return self._read(stacked([table for table in serving if table]))

    def _read(self, table: MetricTable) -> Floats:
        each = [m.of(table) if m.by_class else m.of(table)[..., None] for m in self._metrics]
        return np.concatenate(each, axis=-1)

    def gravity(self, before: Floats, after: Floats) -> Floats:
        """How much worse each has got, in units of the least that counts. 0 if it is unknown."""
        least = np.where(self._is_loss, self._settings.drift.min_loss_rise * before, self._least)
        with np.errstate(invalid="ignore"):  # a pin that does not apply is infinite
            gravity = self._sign * (after - before) / np.maximum(least, 1e-12)
        return np.where(np.isfinite(gravity), gravity, 0)

    def error(self, figures: Floats) -> float | None:
        """The one that stands for the error in its kind, if it is among them and is known."""
        known = self.keys[0] in ("error", "rmse") and np.isfinite(figures[0])
        return float(figures[0]) if known else None

    def worst(self, figures: Floats) -> Floats:
        worst: Floats = self._sign * np.fmax.reduce(self._sign * figures)
        return worst

    def change(self, number: int, before: Floats, after: Floats) -> Change:
        metric, label = self.each[number]
        class_name = None if label is None else self._settings.class_names[label]
        return Change(metric.name, float(before[number]), float(after[number]), class_name)


class Outputs(Measures):
    """The outcome is the class that was given."""

    name = "outputs"

    def __init__(self, settings: DomainSettings, only: Sequence[Metric] = ()) -> None:
        own = [m for m in settings.watched_metrics if issubclass(m.reads, Confusion)]
        super().__init__(settings, only or [ERROR, RECALL, PRECISION, *own])
        self.shape = len(settings.class_names), len(settings.class_names)

    def places(self, labels: TrueLabels, column: int) -> tuple[Ints, Ints]:
        return labels.truth, labels_of(labels.cells[:, column])

    def table(self, weight: Floats) -> Confusion:
        return square_confusion(weight, self._settings.scale)

    def influence(self, metric: Metric, labels: Ints, weight: Floats) -> Floats:
        eased = weight + 1e-4 * weight.sum(axis=2, keepdims=True) / self.shape[0]
        sizes = np.maximum(eased.sum(axis=(1, 2), keepdims=True), 1e-12)
        slopes = Slopes(metric, self.table(eased * (sizes.max() / sizes)), labels)  # one nudge fits
        return slopes.influence(np.arange(len(weight))[:, None], np.arange(self.shape[1])).mT


class Reviews(Outputs):
    """Where only flagged examples get labels. The positives are those that a review confirmed.

    At the window's mix of those, precision falls only if false alarms have become more common.
    Fewer confirmed ones are no fault, since positives may just be rarer.
    """

    name = "reviews"

    def __init__(self, settings: DomainSettings, flagger: str) -> None:
        super().__init__(settings, only=[PRECISION])
        self._flagger = flagger

    def judges(self, classifier: str) -> bool:
        return self._flagger in (classifier, unversioned(classifier))

    def mix(self, window: MetricTable, classifiers: int, examples: int) -> Floats:
        assert isinstance(window, Confusion)
        confirmed = window.hits[:, 1]
        return np.column_stack([window.outputs - confirmed, confirmed])


class RightOrWrong(Measures):
    """For free answers, which are all of one class, and for very many classes."""

    name = "mistakes"

    def __init__(self, settings: DomainSettings) -> None:
        super().__init__(settings, [ERROR, RECALL] if settings.class_names else [ERROR])
        self.shape = max(1, len(settings.class_names)), 2

    def places(self, labels: TrueLabels, column: int) -> tuple[Ints, Ints]:
        cells = labels.cells[:, [column]]
        wrong = KINDS[self._settings.kind].wrong(cells, labels.truth)
        truth = labels.truth if self._settings.class_names else np.zeros(len(cells), np.int64)
        return truth, np.where(has_output(cells), wrong, -1)[:, 0]

    def table(self, weight: Floats) -> Confusion:
        hits, support = weight[..., 0], weight.sum(axis=-1)
        outputs, wrong = support.sum(axis=-1), weight[..., 1].sum(axis=-1)
        return Confusion(outputs, wrong, support * np.nan, hits, support, support[0], outputs[0])

    def influence(self, metric: Metric, labels: Ints, weight: Floats) -> Floats:
        if not metric.by_class:
            return np.broadcast_to([0.0, 1.0], weight.shape)
        own: Floats = np.eye(self.shape[0])[labels, :, None] * [1.0, 0.0]
        return own


class Ranks(Measures):
    """The outcome is the score's bin, from the highest down."""

    name, shape = "ranks", (2, int(BIN_OF_STEP.max()) + 1)

    def places(self, labels: TrueLabels, column: int) -> tuple[Ints, Ints]:
        steps = labels.steps[:, column]
        return labels.truth, np.where(steps > 0, BIN_OF_STEP.max() - BIN_OF_STEP[steps], -1)

    def table(self, weight: Floats) -> Ranking:
        return Ranking(weight.sum(axis=-2), weight[..., 1, :])

    def influence(self, metric: Metric, labels: Ints, weight: Floats) -> Floats:
        return np.array([ranking_influence(metric, each.sum(axis=0), each[1]).T for each in weight])


class Misses(Measures):
    """The outcome is how far a real value lay from the true one."""

    name, shape = "misses", (1, len(_MISSES))

    def places(self, labels: TrueLabels, column: int) -> tuple[Ints, Ints]:
        misses = np.abs(values_of(labels.cells[:, column]) - values_of(labels.truth))
        nearest = np.searchsorted(np.sqrt(_MISSES[1:] * _MISSES[:-1]), misses)
        return np.zeros_like(nearest), np.where(np.isnan(misses), -1, nearest)

    def table(self, weight: Floats) -> Residuals:
        outputs, squares = weight[..., 0, :].sum(axis=-1), weight[..., 0, :] @ _MISSES**2
        return Residuals(squares * np.nan, outputs, squares * np.nan, squares)

    def influence(self, metric: Metric, labels: Ints, weight: Floats) -> Floats:
        """A few wild misses must not pass for a lasting change, nor hide one."""
        most = 3 * self.of(weight)[:, :1, None]
        return np.minimum(_MISSES / most, 1) ** 2


def by_labels(settings: DomainSettings) -> list[Measures]:
    """All that a domain's labels can show."""
    if (truth := settings.truth) and truth.flagged and truth.reported == "never":
        return [Reviews(settings, truth.flagged.by)]
    if not KINDS[settings.kind].right_or_wrong:
        return [Misses(settings, [settings.judged_by])]
    if not 0 < len(settings.class_names) <= MOST_CLASSES:
        return [RightOrWrong(settings)]
    ranks = [metric for metric in settings.watched_metrics if metric.reads is Ranking]
    return [Outputs(settings), Ranks(settings, ranks)] if ranks else [Outputs(settings)]
