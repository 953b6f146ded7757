"""Which example each late label belongs to: the latest one before it that has its id.

An id that comes twice is a record sent again, unless the outputs show that ids are used again.
Then a label could belong to either of two examples that are less than `within` apart, so neither
counts. That does not depend on their labels, and the examples that are left are a fair sample.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamacc._config.domain import DomainSettings
from streamacc._labels.rows import Rows
from streamacc._results import Notice
from streamacc._summaries.cells import Bools, Floats, Ints, coarse, has_output, labels_of
from streamacc._wire.monitors import UNANSWERED

_TOLERABLE_REUSE = 0.01  # of the examples


class Arrivals(NamedTuple):
    """When the labels of a sample came, and how many each stands for."""

    times: Floats = np.empty(0)
    weights: Floats = np.empty(0)


_NO_ARRIVALS = Arrivals()


@dataclass(frozen=True, eq=False)
class Matches:
    """Each remembered example with its label, and whether each recent label found an example."""

    examples: Rows  # oldest first
    chances: Floats
    truth: Ints  # UNANSWERED where no label has come
    heard: Floats  # when its first label came; NaN if none has
    ambiguous: int  # examples that are left out because others have their ids
    label_times: Floats  # of the labels whose example was sure to be kept, oldest first
    label_found: Bools
    # These two go by all the outputs that it had, those of departed classifiers included.
    flagged: Bools  # whether it went to the review queue
    suspicion: Floats  # the share of its outputs that are positive
    judged: Bools  # if not, it only shows how labels come, as when its outputs are gone
    once_positive: Bools  # whether any of its labels was, though a later one may have withdrawn it
    timed: bool = True  # if not, `heard` only stands in for times that nobody recorded
    refusal: Notice | None = None  # why there are none, if the labels cannot be read
    reports: Arrivals = _NO_ARRIVALS  # of unflagged examples, most of which are not remembered

    def __getitem__(self, rows: Bools) -> "Matches":
        if rows.all():
            return self
        names = ["examples", "chances", "truth", "heard"]
        names += ["flagged", "suspicion", "judged", "once_positive"]
        return replace(self, **{name: getattr(self, name)[rows] for name in names})


def is_among(tickets: NDArray[np.uint64], others: NDArray[np.uint64]) -> Bools:
    """As `np.isin`, which is many times slower on hashes."""
    others = np.sort(others)
    among: Bools = np.searchsorted(others, tickets, "right") > np.searchsorted(others, tickets)
    return among


def suspicion(examples: Rows) -> Floats:
    said = labels_of(examples.cells)
    share: Floats = (said == 1).sum(axis=1) / np.maximum((said >= 0).sum(axis=1), 1)
    return share


def once_positive(examples: Rows, labels: Rows) -> Bools:
    return is_among(examples.tickets, labels.tickets[labels_of(labels.cells).ravel() == 1])


def queued(settings: DomainSettings, examples: Rows) -> Ints:
    """1 if an example was flagged for review, 0 if it was passed, and -1 if neither."""
    flaggers = settings.flaggers_among(examples.classifiers)
    said = labels_of(examples.cells[:, [name in flaggers for name in examples.classifiers]])
    verdicts: Ints = said.max(axis=1, initial=-1)
    return verdicts


class Repeats:
    """Each pair of examples that have one id, with no third such example between them."""

    def __init__(self, examples: Rows) -> None:
        order = np.lexsort((examples.times, examples.tickets))
        same = np.diff(examples.tickets[order]) == 0
        self._examples, self._earlier, self._later = examples, order[:-1][same], order[1:][same]

    def are_other_examples(self) -> bool:
        """Unrelated examples often have the same outputs too, which is allowed for."""
        if not len(self._later):
            return False
        shuffled = np.random.default_rng(0).permutation(len(self._examples))
        by_chance = self._differ(shuffled, np.roll(shuffled, 1)).sum()
        return bool(self._differ(self._earlier, self._later).sum() > _TOLERABLE_REUSE * by_chance)

    def copies(self) -> Bools:
        """The later of each pair, unless only that one has outputs that still count."""
        answered = has_output(self._examples.cells[self._earlier]).any(axis=1)
        return self._marked(np.where(answered, self._later, self._earlier))

    def closer_than(self, seconds: float, starts: Floats) -> Bools:
        close = starts[self._later] - starts[self._earlier] < seconds
        return self._marked(self._earlier[close]) | self._marked(self._later[close])

    def _differ(self, these: Ints, those: Ints) -> Bools:
        a, b = coarse(self._examples.cells[these]), coarse(self._examples.cells[those])
        differ: Bools = ((a != b) & has_output(a) & has_output(b)).any(axis=1)
        return differ

    def _marked(self, rows: Ints) -> Bools:
        return np.bincount(rows, minlength=len(self._examples)) > 0


def matched(
    examples: Rows, starts: Floats, labels: Rows, early: float, late: float
) -> tuple[Ints, Floats]:
    """Each example's latest label and the time of its first. An example is after its `start`.

    A label may come `early` or `late` by so many seconds. `labels` are oldest first.
    """
    truth, heard = np.full(len(examples), UNANSWERED), np.full(len(examples), np.nan)
    if not len(examples):
        return truth, heard
    tickets = np.concatenate([examples.tickets, labels.tickets])
    order = np.lexsort((np.concatenate([starts, labels.times]), tickets))
    is_example = order < len(examples)
    rows, place = order[is_example], np.empty(len(order), np.int64)
    place[order] = is_example.cumsum()
    before, after = (rows[(place[len(examples) :] - step) % len(rows)] for step in (1, 0))
    row = np.where(examples.tickets[before] == labels.tickets, before, after)
    in_time = (starts[row] - early <= labels.times) & (labels.times <= examples.times[row] + late)
    found = np.flatnonzero((examples.tickets[row] == labels.tickets) & in_time)
    latest = np.full(len(examples), -1)
    np.maximum.at(latest, row[found], found)
    np.fmin.at(heard, row[found], labels.times[found])
    truth[latest >= 0] = labels_of(labels.cells[latest[latest >= 0]]).ravel()
    return truth, heard
