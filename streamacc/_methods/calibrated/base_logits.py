"""What is believed of each pattern before fresh labels, from the best that there is to go on."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from functools import cache

import numpy as np
from scipy.linalg import helmert

from streamacc._methods.calibrated.calibration import Calibration
from streamacc._methods.calibrated.correction import Terms
from streamacc._methods.calibrated.noisy_channel import NoisyChannel
from streamacc._methods.calibrated.score_curves import ReferenceCurve, reference_curves
from streamacc._methods.calibrated.stated_logits import StatedLogits, votes_and_confidences
from streamacc._methods.confusion import distances
from streamacc._methods.contract import Problem
from streamacc._methods.evidence import FEWEST_LABELS, TrueLabels
from streamacc._methods.posterior import column_softmax
from streamacc._metrics import Scale
from streamacc._results import Basis
from streamacc._summaries.cells import (
    NO_OUTPUT,
    Bools,
    Cells,
    Floats,
    Ints,
    has_output,
    labels_of,
    without_bins,
)
from streamacc._summaries.reference import FEWEST_OUTPUTS
from streamacc._summaries.scores import STEPS, ByStep
from streamacc._summaries.table import Table

# How far off each kind of base may be, as a size of change in `kernels`.
REFERENCE_DOUBT = 6.0  # over the root of its examples
AGREEMENT_DOUBT = 1.8
UNTRIED_DOUBT = 2.5
_MOST_OFFSETS = 12  # classes that get one
# Judges are often all too kind. This lets one offset lean the whole scale, as far as labels need.
_LENIENCY = 10.0
_FLOOR = 1e-12
_NO_SCORES = np.zeros(STEPS)
_MOST_ENTRIES = 1_000_000  # of the least-squares problem that extends a posterior

_contrasts = cache(helmert)


class BaseLogits(ABC):
    basis: tuple[Basis, ...]
    window: Floats  # the logits of the window's patterns
    judged: Bools  # the classifiers whose error it can tell with no labels
    doubt: Floats  # of the whole, and then of each classifier
    usual: Floats | None = None  # the mean logits, if they are known
    curves: Mapping[str, ReferenceCurve] = {}  # of the scores that the reference speaks for
    echoes = True  # whether a move of the mean logits can tell anything
    # Where classes only stand in for answers: the share of each one's mistakes that are right too.
    forgiven: Floats | None = None
    # If the window has no part in what it believes of other examples: all that does.
    source: Hashable = None

    @abstractmethod
    def logits(self, cells: Cells, current: Bools) -> Floats:
        """Of other examples, of which the `current` ones are as recent as the window."""

    def of_labels(self, labels: TrueLabels, current: Bools) -> Floats:
        return self.logits(labels.cells, current)

    def lift(self, scores: Sequence[ByStep], cells: Cells, owner: Ints | int = 0) -> Floats:
        """What the finer scores of some tables add to the logits of patterns, each of one table."""
        return np.zeros((len(self.window), len(cells)))

    def classed(self, classifiers: tuple[str, ...], labelled: Cells) -> tuple[Cells, Ints]:
        """The patterns and the class numbers of rows whose first cell is the truth."""
        return labelled[:, 1:], labels_of(labelled[:, 0])

    def terms(self, labels: TrueLabels, most_votes: int, scale: Scale) -> Terms:
        """Offsets for the commonest classes, and votes for them if precision needs its own."""
        classes = len(self.window)
        seen = np.bincount(labels.truth, labels.weight, classes)
        commonest = np.array(sorted((-seen).argsort(kind="stable")[:_MOST_OFFSETS].tolist()))
        offsets = np.zeros((len(commonest) - 1, classes))
        offsets[:, commonest] = _contrasts(len(commonest))
        terms = Terms(offsets, commonest[:0])
        if scale.values:
            values = np.array(scale.values)
            leniency = _LENIENCY * (values - values.mean()) / np.ptp(values)
            terms = Terms(np.vstack([offsets, leniency]), terms.split, distances=distances(values))
        if classes == 2 and has_output(labels.cells).all():
            return terms
        if classes <= _MOST_OFFSETS and len(labels.classifiers) * classes <= most_votes:
            return terms._replace(split=commonest)
        return terms._replace(by_class=True)


class FromReference(BaseLogits):
    """The trusted classifiers are read by their calibration, and the rest as noisy channels."""

    def __init__(
        self, problem: Problem, calibration: Calibration, formers: dict[str, str | None]
    ) -> None:
        """`formers` has every other classifier, with its earlier self in the reference."""
        table, classes = problem.table, problem.classes
        self._calibration, self._names = calibration, table.classifiers
        self._trusted = np.array([name not in formers for name in table.classifiers])
        self._channels: dict[int, NoisyChannel] = {}
        self.usual = calibration.regression.mean_logits
        self.window = calibration.logits(table.cells[:, self._trusted], table.counts)
        curves = reference_curves(calibration.reference)
        self.curves = {name: curves[name] for name in calibration.classifiers if name in curves}
        self._lifting = [] if table.unbinned else [*map(self._names.index, self.curves)]
        if self._lifting:
            self.window += self.lift([problem.scores], table.cells)
        self.judged = self._trusted.copy()
        if formers:
            self._fit_channels(table, formers, classes)
            self._add_others(self.window, table.cells, np.ones(len(table), np.bool_))
        else:
            self.source = calibration.reference, self._names, calibration.scored, table.unbinned
        self.basis = ("agreement", "reference") if self._channels else ("reference",)
        noise = REFERENCE_DOUBT / calibration.reference.examples**0.5
        self.doubt = np.full(1 + len(self._names), noise)
        for column in map(self._names.index, formers):
            self.doubt[1 + column] = AGREEMENT_DOUBT if self.judged[column] else UNTRIED_DOUBT

    def logits(self, cells: Cells, current: Bools) -> Floats:
        logits = self._calibration.logits(cells[:, self._trusted], np.ones(len(cells), np.int64))
        if not self._trusted.all():
            self._add_others(logits, cells, current)
        return logits

    def of_labels(self, labels: TrueLabels, current: Bools) -> Floats:
        each = [self.curves[self._names[j]].lift_of_step[labels.steps[:, j]] for j in self._lifting]
        return self.logits(labels.cells, current) + self._shared(each, labels.cells)

    def lift(self, scores: Sequence[ByStep], cells: Cells, owner: Ints | int = 0) -> Floats:
        """Scores can move a long way within a coarse bin, above all within the lowest."""
        each = []
        for column in self._lifting:
            name = self._names[column]
            outputs = np.array([own.get(name, _NO_SCORES) for own in scores], np.float64)
            each.append(self.curves[name].lift_of_cell(outputs)[owner, cells[:, column]])
        return self._shared(each, cells)

    def _shared(self, lifts: list[Floats], cells: Cells) -> Floats:
        """Their mean, since scorers mostly go by the same evidence: as logits of both classes."""
        if not lifts:
            return np.zeros((len(self.window), len(cells)))
        scorers = has_output(cells[:, self._lifting]).sum(axis=1)
        half = sum(lifts) / np.maximum(2 * scorers, 2)
        return np.array([-half, half])

    def _fit_channels(self, table: Table, formers: dict[str, str | None], classes: int) -> None:
        posterior, _ = column_softmax(self.window)
        cells, labels = table.cells[:, self._trusted], table.labels
        witnessed = has_output(cells).any(axis=1)
        self._alone = StatedLogits(table, classes)
        for name, former in formers.items():
            column = self._names.index(name)
            rows = witnessed & (labels[:, column] >= 0)
            said, counts = labels[rows, column], table.counts[rows]
            if counts.sum() < FEWEST_OUTPUTS:
                continue
            channel = NoisyChannel.fit(
                self._calibration, former, cells[rows], said, posterior[:, rows], counts
            )
            self._channels[column], self.judged[column] = channel, True
            heard, _ = column_softmax(
                self.window[:, rows] + channel.log_likelihood(cells[rows], said)
            )
            right = counts @ heard[said, np.arange(len(said))] / (counts.sum() + 1)
            self._alone.set_accuracy(column, right)

    def _add_others(self, logits: Floats, cells: Cells, current: Bools) -> None:
        trusted, labels = cells[:, self._trusted], labels_of(cells)
        for column, channel in self._channels.items():
            # Nobody knows when one that changed did so, so its older outputs are passed over.
            rows = (labels[:, column] >= 0) & (current | (channel.former != self._names[column]))
            logits[:, rows] += channel.log_likelihood(trusted[rows], labels[rows, column])
        unwitnessed = ~has_output(trusted).any(axis=1)
        logits[:, unwitnessed] = self._alone.logits(cells[unwitnessed])


def unseen(labels: int) -> float:
    """Agreement cannot see mistakes that all share, so half a labelled example is held back."""
    return 0.5 / (labels + 10)


class FromAgreement(BaseLogits):
    """`auto`'s posterior, with a line through it for patterns that the window does not have."""

    basis = ("agreement",)

    def __init__(self, table: Table, posterior: Floats, labels: int) -> None:
        self._table, self._logs = table, np.log(posterior.T + _FLOOR)
        self._unseen = unseen(labels) / posterior.shape[1]
        self.window = np.log(posterior.T + self._unseen)
        self.judged = table.answered > 0
        self.doubt = np.full(1 + len(self.judged), AGREEMENT_DOUBT)

    def logits(self, cells: Cells, current: Bools) -> Floats:
        cells = cells if self._table.scorers else without_bins(cells)
        rows = self._table.rows_of(cells)
        logits: Floats = self.window[:, rows]
        if (rows < 0).any():
            logits[:, rows < 0] = np.log(self._extended(cells[rows < 0]) + self._unseen)
        return logits

    def _extended(self, cells: Cells) -> Floats:
        classes, width = len(self._logs), cells.shape[1]
        stride = 1 + len(self._table) * classes * 2 * width // _MOST_ENTRIES
        known, logs = self._table.cells[::stride], self._logs[:, ::stride]
        terms = votes_and_confidences(known, classes)
        typical = terms.mean(axis=2, keepdims=True)
        terms -= typical
        design = (terms - terms.mean(axis=1, keepdims=True)).reshape(len(terms), -1)
        weights = np.linalg.solve(design @ design.T + np.eye(len(design)), design @ logs.ravel())
        line = np.tensordot(weights, votes_and_confidences(cells, classes) - typical, 1)
        return column_softmax(line + logs.mean(axis=1, keepdims=True))[0]


class FromOutputs(BaseLogits):
    """With nothing else to go on, the outputs are taken at their word until labels say more.

    Beside a classifier that labels have tried, an untried one is not heard. The correction was
    learnt without it, so its word would move the other's error.
    """

    basis = ()

    def __init__(self, table: Table, classes: int, labels: TrueLabels | None) -> None:
        self._stated = StatedLogits(table, classes)
        labelled = labels.count @ has_output(labels.cells) if labels else 0 * table.answered
        self._tried = labelled >= FEWEST_LABELS
        self.window = self.logits(table.cells, np.ones(len(table), np.bool_))
        self.judged = np.zeros(len(table.classifiers), np.bool_)
        self.doubt = np.full(1 + len(self.judged), UNTRIED_DOUBT)

    def logits(self, cells: Cells, current: Bools) -> Floats:
        unheard = has_output(cells[:, self._tried]).any(axis=1, keepdims=True) & ~self._tried
        return self._stated.logits(np.where(unheard, NO_OUTPUT, cells))
