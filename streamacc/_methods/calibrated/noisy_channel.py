"""Judges a classifier by the others, when the reference does not have it or no longer fits it.

Each of its outputs is taken to come from one of a few habits: what its former self would have
said, a copy of a trusted classifier, the truth, a wrong class, or one class whatever the example.
EM finds the habits' shares from how it agrees with the trusted ones in the window. To take its
errors as independent of theirs would make a near-copy look perfect, and to leave its outputs out
would make every classifier look worse than it is.
"""

from dataclasses import dataclass

import numpy as np

from streamacc._methods.calibrated.calibration import Calibration
from streamacc._summaries.cells import Bools, Cells, Floats, Ints, has_output, labels_of

_SWEEPS = 150
_UNCHANGED = 0.7  # the share of its former self at the start, kept where the counts cannot tell
_FLOOR = 1e-6


@dataclass(frozen=True, eq=False)
class NoisyChannel:
    witnesses: Bools  # the trusted classifiers that answer beside it
    calibration: Calibration  # theirs
    former: str | None  # its earlier self in the reference
    shares: Floats  # former, truth, wrong, each copy, each class

    @classmethod
    def fit(
        cls,
        trusted: Calibration,
        former: str | None,
        cells: Cells,
        said: Ints,
        posterior: Floats,
        counts: Ints,
    ) -> "NoisyChannel":
        """From patterns on which it `said` something; `cells` and `posterior` are the others'."""
        witnesses = has_output(cells).sum(axis=0) > 0
        calibration, cells = trusted.among(witnesses), cells[:, witnesses]
        former = None if former in calibration.classifiers else former  # it is there to be copied
        classes, right = len(posterior), posterior[said, np.arange(len(said))]
        before = np.zeros(len(said))
        if former is not None:
            before = (calibration.would_say(former, cells, said) * posterior).sum(axis=0)
        habits = np.vstack(
            [before, right, (1 - right) / (classes - 1), _copies(cells, said, classes)]
        )

        width = cells.shape[1]
        shares = np.array([0, 0.4, 0.05, *[0.4 / width] * width, *[0.15 / classes] * classes])
        if former is not None:
            shares *= 1 - _UNCHANGED
            shares[0] = _UNCHANGED
        frequencies = counts / counts.sum()
        for _ in range(_SWEEPS):
            ratio = frequencies / (shares[:-classes] @ habits + shares[-classes:][said] + _FLOOR)
            shares = shares * np.append(habits @ ratio, np.bincount(said, ratio, classes))
        return cls(witnesses, calibration, former, shares)

    def log_likelihood(self, cells: Cells, said: Ints) -> Floats:
        """Of what it said, given the others' outputs and each true class."""
        classes, cells = self.calibration.reference.truths.shape[1], cells[:, self.witnesses]
        before, right, wrong = self.shares[:3]
        chance = np.where(np.arange(classes)[:, None] == said, right, wrong / (classes - 1))
        chance += (
            self.shares[3:-classes] @ _copies(cells, said, classes) + self.shares[-classes:][said]
        )
        if self.former is not None:
            chance += before * self.calibration.would_say(self.former, cells, said)
        logs: Floats = np.log(chance + _FLOOR)
        return logs


def _copies(cells: Cells, said: Ints, classes: int) -> Floats:
    """The chance of each output if it were a copy of each other classifier's, or else a guess."""
    labels = labels_of(cells).T
    return np.where(labels < 0, 1 / classes, labels == said)
