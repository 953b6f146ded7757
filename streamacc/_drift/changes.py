"""Measures how each classifier changed from the baseline, taking the others as its witnesses.

The witnesses' outputs give a posterior q for each example, by naive Bayes with the baseline's
confusion matrices. With M[c] the baseline's mean q among examples of class c, the proxy y = q·M⁻¹
has the true class as its mean, whatever the prevalence. So for any statistic s with class means
μ in the baseline, s − y·μ has mean 0 in a window where only the prevalence moved. The statistics
are made of `said`, which is 1 for the class that the classifier gave, and `said`·y, whose mean
counts its true positives.

The assumption is that the witnesses did not change. A classifier is never its own witness.
"""

from dataclasses import dataclass

import numpy as np

from streamacc._drift.patterns import WeightedPatterns
from streamacc._summaries.cells import Bools, Floats, Ints

_SMOOTHING = 0.5  # examples added to each cell of a confusion matrix
_SUPPORT = 10  # examples that a measure must rest on
_MISFIT = 0.05  # the standard error of a class mean, for resting on estimated classes
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Changes:
    """Classifiers × measures, in the order of `by_measure`. Without support, stderr is infinite.

    Error and output rate are rises; recall and precision are drops. The change in the rate of
    giving a class is a share of the larger of the two rates.
    """

    size: Floats
    stderr: Floats

    @property
    def z(self) -> Floats:
        return self.size / self.stderr


def by_measure(error: Floats, recall: Floats, precision: Floats, rate: Floats) -> Floats:
    """Lay out the measures: one column of error, and one for each class of each of the rest."""
    return np.concatenate([error, recall, precision, rate], axis=-1)


class ChangeModel:
    """Arrays have a first axis of classifiers, since each has its own witnesses and examples."""

    def __init__(self, baseline: WeightedPatterns, witnesses: Bools, classes: int) -> None:
        self.witnesses = witnesses
        self._classifiers = baseline.classifiers
        self._one_hot = np.eye(classes + 1, classes)  # no output, at -1, is a row of zeros
        labels, truth = baseline.labels(baseline.classifiers), self._one_hot[baseline.truth].T
        member = truth * (labels >= 0)[:, None, :]
        self._support = member @ baseline.weight
        self._prevalence = _shares(self._support)
        mean = _shares(member * baseline.weight)  # `mean @ s` is the mean of s in each class
        noise = member * baseline.variance / (self._support[..., None] + _TINY) ** 2

        said = self._one_hot[labels]
        self._confusion = mean @ said
        smoothed = _shares(self._confusion * self._support[..., None] + _SMOOTHING)
        self._evidence = self._one_hot @ np.log(smoothed).mT * witnesses[:, None, None]
        self._prior = np.log(truth @ baseline.weight + _SMOOTHING)
        hits = self._prevalence * self._confusion.diagonal(axis1=1, axis2=2)
        self._precision = hits[:, None] / (self._prevalence[:, None] @ self._confusion + _TINY)

        posterior = self._posterior(labels)
        self._unmix = np.linalg.pinv(mean @ posterior, rtol=1e-6)
        proxy = posterior @ self._unmix
        statistics = self._statistics(said, proxy)
        self._means = mean @ statistics
        residual = statistics - proxy @ self._means
        self._offset = mean @ residual  # 0, unless the witnesses cannot tell some classes apart
        self._spread, self._noise = mean @ residual**2, noise @ residual**2
        self._rarity = noise.sum(axis=2, keepdims=True)  # 1 / the effective number of examples

    def compare(self, window: WeightedPatterns) -> Changes:
        labels = window.labels(self._classifiers)
        answered = (labels >= 0)[:, None, :]
        examples = answered @ window.weight[:, None]
        mean = answered * window.weight / (examples + _TINY)
        rarity = answered @ window.variance[:, None] / (examples + _TINY) ** 2
        said, proxy = self._one_hot[labels], self._posterior(labels) @ self._unmix
        residual = self._statistics(said, proxy) - proxy @ self._means
        prevalence = _shares(np.maximum(mean @ proxy, 0))
        moved = mean @ residual - prevalence @ self._offset

        # Each side's spread is taken to be the larger of the two, as rare events can miss one.
        spread, mix = mean @ residual**2, prevalence**2
        grain = rarity + mix @ self._rarity
        variance = np.maximum(spread, prevalence @ self._spread) * rarity
        variance += np.maximum(spread * (grain - rarity), mix @ self._noise)
        shift = np.abs(prevalence - self._prevalence[:, None]).max(axis=2, keepdims=True)
        stderr = np.sqrt(variance + grain**2 + (_MISFIT * shift) ** 2)

        rate = mean @ said
        larger = np.maximum(rate, prevalence @ self._confusion)
        scale = by_measure(np.ones_like(examples), prevalence, rate, larger) + _TINY
        known = self._support[:, None]
        overall = known.sum(axis=2, keepdims=True)
        basis = by_measure(overall, known, known, larger * overall)
        supported = np.minimum(basis, scale * examples) >= _SUPPORT
        supported &= (self.witnesses.sum() > self.witnesses)[:, None, None]
        return Changes((moved / scale)[:, 0], np.where(supported, stderr / scale, np.inf)[:, 0])

    def _posterior(self, labels: Ints) -> Floats:
        """For each classifier, what the other witnesses make of each row."""
        own = self._evidence[np.arange(len(labels))[:, None], labels]
        logits = self._prior + own.sum(axis=0) - own
        return _shares(np.exp(logits - logits.max(axis=2, keepdims=True)))

    def _statistics(self, said: Floats, proxy: Floats) -> Floats:
        hit = said * proxy
        return by_measure(-hit.sum(axis=2, keepdims=True), -hit, self._precision * said - hit, said)


def _shares(amounts: Floats) -> Floats:
    shares: Floats = amounts / (amounts.sum(axis=-1, keepdims=True) + _TINY)
    return shares
