"""Measures how each classifier changed from the baseline, taking the others as its witnesses.

The witnesses' outputs give a posterior q for each example, by naive Bayes with the baseline's
confusion matrices. With M[c] the baseline's mean q among examples of class c, y = q·M⁻¹ has the
true class as its mean, whatever the prevalence. So for any statistic s with class means μ in the
baseline, s − y·μ has mean 0 in a window where only the prevalence moved. We take two statistics
for each class: that the classifier said it, and that times y, which counts its true positives.

The assumption is that the witnesses did not change. A classifier is never its own witness.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from streamacc._counts.cells import Bools, Floats, Ints
from streamacc._drift.rows import Rows

_SMOOTHING = 0.5  # examples added to each cell of a confusion matrix
_TINY = 1e-12

Terms: TypeAlias = tuple[Floats, Floats]  # said and hit, each classifiers × rows × classes


@dataclass(frozen=True, eq=False)
class Change:
    """A measure's move for each classifier and class, and its standard error."""

    size: Floats
    stderr: Floats

    @property
    def z(self) -> Floats:
        return self.size / self.stderr


@dataclass(frozen=True, eq=False)
class Changes:
    """Error has one column for all classes. A measure without support has a vast stderr."""

    error: Change
    recall: Change
    precision: Change
    rate: Change  # of saying the class, as a share of the larger of the two rates
    prevalence: Floats  # for each classifier, the share of examples that changed class


class Yardstick:
    def __init__(self, baseline: Rows, witnesses: Bools, classes: int) -> None:
        self.witnesses = witnesses
        self._classifiers = baseline.classifiers
        self._classes = np.arange(classes)
        labels = baseline.labels(baseline.classifiers)
        truth = baseline.truth == self._classes[:, None]
        member = truth * (labels >= 0)[:, None, :]  # classifiers × classes × rows
        mass = member * baseline.weight
        self._support = mass.sum(axis=2)
        share = mass / (self._support[..., None] + _TINY)
        noise = member * baseline.variance / (self._support[..., None] + _TINY) ** 2

        said = self._said(labels)
        confusion = (mass @ said + _SMOOTHING) / (self._support[..., None] + classes * _SMOOTHING)
        self._evidence = np.zeros((len(labels), classes + 1, classes))  # the last is for silence
        self._evidence[witnesses, :-1] = np.log(confusion[witnesses]).transpose(0, 2, 1)
        self._prior = np.log(truth @ baseline.weight + _SMOOTHING)

        posterior = self._posterior(labels)
        self._unmix = np.linalg.pinv(share @ posterior, rcond=1e-6)
        proxy = posterior @ self._unmix
        self._means = share @ said, share @ (said * proxy)
        self._confusion = self._means[0]
        moments = _moments(*self._residuals(said, proxy))
        self._offset, self._spread = np.split(share @ moments, [2 * classes], axis=2)
        self._noise = noise @ moments[..., 2 * classes :]
        self._sparsity = noise.sum(axis=2)

    def compare(self, window: Rows) -> Changes:
        classes = len(self._classes)
        labels = window.labels(self._classifiers)
        answered = (labels >= 0)[:, None, :]
        examples = answered @ window.weight[:, None]
        share = answered * window.weight / (examples + _TINY)
        sparsity = (answered @ window.variance[:, None] / (examples + _TINY) ** 2)[:, 0]
        said, proxy = self._said(labels), self._posterior(labels) @ self._unmix
        moments = (share @ _moments(*self._residuals(said, proxy)))[:, 0]

        prevalence = np.maximum(share @ proxy, 0) * (self._support[:, None] > 0)
        prevalence /= prevalence.sum(axis=2, keepdims=True) + _TINY
        moved = moments[:, : 2 * classes] - (prevalence @ self._offset)[:, 0]
        more_said, more_hits = moved[:, :classes], moved[:, classes:]
        now, before = moments[:, 2 * classes :], (prevalence @ self._spread)[:, 0]
        baseline_noise = (prevalence**2 @ self._noise)[:, 0]
        baseline_sparsity = (prevalence**2 @ self._sparsity[..., None])[:, 0]

        rate, usual_rate = (share @ said)[:, 0], (prevalence @ self._confusion)[:, 0]
        prevalence = prevalence[:, 0]
        usual_hits = prevalence * self._confusion.diagonal(axis1=1, axis2=2)
        precision = usual_hits / (usual_rate + _TINY)

        # The spread is taken from whichever side has more, since rare events can miss one side.
        second = _by_measure(np.stack([now, before, baseline_noise]), precision)
        variance = np.maximum(second[0], second[1]) * sparsity
        variance += np.maximum(second[2], second[0] * baseline_sparsity)
        stderr = np.sqrt(np.maximum(variance, 0)) + sparsity + baseline_sparsity
        of_rate, of_hits, of_precision, of_error = np.split(stderr, classes * np.arange(1, 4), 1)

        total = self._support.sum(axis=1, keepdims=True)
        usual = self._support / (total + _TINY)
        fewest = np.minimum(1 / (sparsity + _TINY), total) * (examples[:, 0] > 0)

        def change(size: Floats, stderr: Floats, scale: Floats, support: Floats) -> Change:
            scale = scale + _TINY
            return Change(size / scale, np.where(support >= _SUPPORT, stderr / scale, np.inf))

        larger = np.maximum(rate, usual_rate)
        members = np.minimum(prevalence, usual) * fewest
        return Changes(
            error=change(-more_hits.sum(axis=1, keepdims=True), of_error, np.ones(1), fewest),
            recall=change(more_hits, of_hits, prevalence, members),
            precision=change(
                more_hits - precision * more_said,
                of_precision,
                rate,
                np.minimum(members, rate * fewest),
            ),
            rate=change(more_said, of_rate, larger, larger * fewest),
            prevalence=np.abs(prevalence - usual).sum(axis=1) / 2,
        )

    def _said(self, labels: Ints) -> Floats:
        said: Floats = (labels[..., None] == self._classes).astype(np.float64)
        return said

    def _posterior(self, labels: Ints) -> Floats:
        """For each classifier, what the other witnesses make of each row."""
        own = self._evidence[np.arange(len(labels))[:, None], labels]
        logits = self._prior + own.sum(axis=0) - own
        odds: Floats = np.exp(logits - logits.max(axis=2, keepdims=True))
        odds /= odds.sum(axis=2, keepdims=True)
        return odds

    def _residuals(self, said: Floats, proxy: Floats) -> Terms:
        return said - proxy @ self._means[0], said * proxy - proxy @ self._means[1]


_SUPPORT = 10


def _moments(said: Floats, hit: Floats) -> Floats:
    """The two residuals, and then the products that their variances are made of."""
    right = hit.sum(axis=2, keepdims=True)
    return np.concatenate([said, hit, said * said, hit * hit, said * hit, right * right], axis=2)


def _by_measure(products: Floats, precision: Floats) -> Floats:
    """Turn the mean of said·hit into the second moment of hit − precision·said."""
    k = precision.shape[1]
    said, hit, both = products[..., :k], products[..., k : 2 * k], products[..., 2 * k : 3 * k]
    both[:] = hit - 2 * precision * both + precision**2 * said
    return products
