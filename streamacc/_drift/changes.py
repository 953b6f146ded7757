"""How far each classifier has changed from its baseline, with the others as its witnesses.

The witnesses' outputs give a posterior q for each example, by naive Bayes with the baseline's
confusion matrices. With M[c] the baseline's mean q among examples of class c, the proxy y = q·M⁻¹
has the true class as its mean, whatever the prevalence. So for any statistic s with class means μ
in the baseline, s − y·μ has mean 0 in a window where only the prevalence moved. The statistics are
made of `said`, which is 1 for the class that the classifier gave, and `said`·y, whose mean counts
its true positives.

The assumption is that the witnesses did not change. A classifier is never its own witness.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamacc._drift.blocks import WeightedPatterns
from streamacc._drift.outcomes import total
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import ABSENT, Bools, Floats, Ints, labels_of
from streamacc._summaries.table import aligned

_SMOOTHING = 0.5  # examples added to each cell of a confusion matrix
_SUPPORT = 10  # examples that a measure must rest on
_MISFIT = 0.05  # the standard error of a class mean, for resting on estimated classes
_TINY = 1e-12


class Windows(NamedTuple):
    """Several windows' patterns. Those that pad the shorter ones have no outputs and no weight."""

    labels: Ints  # windows × classifiers × patterns
    weight: Floats  # windows × 1 × patterns
    variance: Floats

    @classmethod
    def of(cls, windows: Sequence[WeightedPatterns], names: Sequence[Sequence[str]]) -> "Windows":
        """Each with the classifiers that `names` has for it."""
        shape = len(windows), max(len(window.weight) for window in windows)
        cells = np.full((shape[0], len(names[0]), shape[1]), ABSENT, np.uint16)
        weight, variance = np.zeros((2, shape[0], 1, shape[1]))
        for at, (window, own) in enumerate(zip(windows, names, strict=True)):
            rows = len(window.weight)
            cells[at, :, :rows] = aligned(window.classifiers, window.cells, own, ABSENT).T
            weight[at, 0, :rows], variance[at, 0, :rows] = window.weight, window.variance
        return cls(labels_of(cells), weight, variance)


class Changes(NamedTuple):
    """They end in classifiers × measures, as `by_measure` lays those out.

    Error and output rate are rises; recall and precision are drops. The change in the rate of
    giving a class is a share of the larger of the two rates. Without support, stderr is infinite.
    """

    size: Floats
    stderr: Floats

    def of(self, window: int) -> "Changes":
        return Changes(self.size[window], self.stderr[window])

    def largest_z(self, least: Floats) -> Floats:
        """Each classifier's largest z among its moves, either way, of at least that size."""
        z: Floats = np.abs(self.size / self.stderr * (np.abs(self.size) >= least)).max(axis=-1)
        return z


def by_measure(error: Floats, recall: Floats, precision: Floats, rate: Floats) -> Floats:
    """Lay out the measures: one column of error, and one for each class of each of the rest."""
    return np.concatenate([error, recall, precision, rate], axis=-1)


class ChangeModel(NamedTuple):
    """Of a baseline: a matrix for each classifier, which has its own witnesses and examples."""

    witnessed: Bools
    support: Floats  # examples of each class
    confusion: Floats
    log_likelihood: Floats
    prior: Floats
    precision: Floats
    unmix: Floats  # M⁻¹, transposed
    means: Floats  # μ: measures × classes
    offset: Floats  # 0, unless the witnesses cannot tell some classes apart
    spread: Floats
    noise: Floats
    rarity: Floats  # 1 / the effective number of examples

    @classmethod
    def fit(cls, baseline: WeightedPatterns, witnesses: Bools, classes: int) -> "ChangeModel":
        labels, truth = baseline.labels(baseline.classifiers), _one_hot(baseline.truth, classes)
        member, said = truth * (labels >= 0)[:, None, :], _one_hot(labels, classes)
        support = member @ baseline.weight
        mean = _shares(member * baseline.weight)  # `mean @ s` is the mean of s in each class
        noise = member * baseline.variance / (support[..., None] + _TINY) ** 2

        confusion, prevalence = mean @ said.mT, _shares(support)[:, None]
        smoothed = _shares(confusion * support[..., None] + _SMOOTHING)
        log_likelihood = np.log(smoothed) * witnesses[:, None, None]
        prior = np.log(truth @ baseline.weight + _SMOOTHING)[None, :, None]
        hits = prevalence * confusion.diagonal(axis1=1, axis2=2)[:, None]
        precision = hits / (prevalence @ confusion + _TINY)

        posterior = _posterior(said, log_likelihood, prior)
        unmix = np.asarray(np.linalg.pinv(posterior @ mean.mT, rtol=1e-6), np.float64)
        proxy = unmix @ posterior
        statistics = _statistics(said, proxy, precision)
        means = statistics @ mean.mT
        residual = (statistics - means @ proxy).mT
        return cls(
            (witnesses.sum() > witnesses)[:, None, None],
            support[:, None],
            confusion,
            log_likelihood,
            prior,
            precision,
            unmix,
            means,
            offset=mean @ residual,
            spread=mean @ residual**2,
            noise=noise @ residual**2,
            rarity=total(noise)[..., None],
        )

    @classmethod
    def stacked(cls, models: Sequence["ChangeModel"]) -> "ChangeModel":
        """To compare each with a window of its own."""
        return cls._make(map(np.array, zip(*models, strict=True)))

    def compare(self, windows: Windows) -> Changes:
        answered = windows.labels >= 0
        weight = (answered * windows.weight)[:, :, None]
        examples = total(weight)[..., None]
        mean = weight / (examples + _TINY)
        rarity = total(answered * windows.variance)[..., None, None] / (examples + _TINY) ** 2
        said = _one_hot(windows.labels, self.support.shape[-1])
        proxy = self.unmix @ _posterior(said, self.log_likelihood, self.prior)
        residual = (_statistics(said, proxy, self.precision) - self.means @ proxy).mT
        prevalence = _shares(np.maximum(mean @ proxy.mT, 0))
        moved = mean @ residual - prevalence @ self.offset

        # Each side's spread is taken to be the larger of the two, as rare events can miss one.
        spread, mix = mean @ residual**2, prevalence**2
        grain = rarity + mix @ self.rarity
        variance = np.maximum(spread, prevalence @ self.spread) * rarity
        variance += np.maximum(spread * (grain - rarity), mix @ self.noise)
        known, overall = self.support, total(self.support)[..., None]
        shift = np.abs(prevalence - known / (overall + _TINY)).max(axis=-1, keepdims=True)
        stderr = np.sqrt(variance + grain**2 + (_MISFIT * shift) ** 2)

        rate = mean @ said.mT
        larger = np.maximum(rate, prevalence @ self.confusion)
        scale = by_measure(np.ones(examples.shape), prevalence, rate, larger) + _TINY
        basis = by_measure(overall, known, known, larger * overall)
        supported = (np.minimum(basis, scale * examples) >= _SUPPORT) & self.witnessed
        stderr = np.where(supported, stderr / scale, np.inf)
        return Changes((moved / scale)[:, :, 0], stderr[:, :, 0])


# These have the patterns on their last axis, since numpy is slow along a short one.


def _one_hot(labels: Ints, classes: int) -> Floats:
    return np.equal(labels[..., None, :], np.arange(classes)[:, None]).astype(np.float64)


def _posterior(said: Floats, log_likelihood: Floats, prior: Floats) -> Floats:
    """For each classifier, what the other witnesses make of each pattern."""
    own = log_likelihood @ said
    return column_softmax(prior + own.sum(axis=-3, keepdims=True) - own)[0]


def _statistics(said: Floats, proxy: Floats, precision: Floats) -> Floats:
    miss = -said * proxy
    each = miss.sum(axis=-2, keepdims=True), miss, precision.mT * said + miss, said
    return np.concatenate(each, axis=-2)


def _shares(amounts: Floats) -> Floats:
    shares: Floats = amounts / (total(amounts)[..., None] + _TINY)
    return shares
