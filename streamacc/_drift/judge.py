"""Decides whether a window has shifted from its baseline, and whether one classifier is why.

Each classifier's change is measured by taking the others as its witnesses. The witnesses' outputs
give a posterior q for each example, by naive Bayes with the baseline's confusion matrices. With
M[c] the baseline's mean q among examples of class c, the proxy y = q·M⁻¹ has the true class as its
mean, whatever the prevalence. So for any statistic s with class means μ in the baseline, s − y·μ
has mean 0 in a window where only the prevalence moved. The statistics are made of `said`, which is
1 for the class that the classifier gave, and `said`·y, whose mean counts its true positives.

The assumption is that the witnesses did not change. A classifier is never its own witness.

A classifier that goes bad is a bad witness, and makes the others seem to change too. So each
suspect is left out in turn, and the one to name is the one without which all is as it was.
"""

import math
from dataclasses import dataclass

import numpy as np

from streamacc._config.monitors import DriftSettings
from streamacc._drift.blocks import WeightedPatterns
from streamacc._drift.outcomes import total
from streamacc._drift.verdict import LINGER, QUIET, SHIFTED, DriftVerdict, z_of
from streamacc._summaries.cells import Bools, Floats, Ints

_SMOOTHING = 0.5  # examples added to each cell of a confusion matrix
_SUPPORT = 10  # examples that a measure must rest on
_MISFIT = 0.05  # the standard error of a class mean, for resting on estimated classes
_TINY = 1e-12

_FALSE_HINTS = 0.02  # the chance, at one look, of finding a change likely that is only noise
_SUSPECTS = 4
_MOST_MODELS = 2 * _SUSPECTS  # that are kept
_MARGIN = 6.0  # in z², by which the best explanation must beat the next
_PATIENCE = 1.25  # a close call may clear up, until the evidence is this many times enough
_BYSTANDER = 0.5  # of the least change that matters: smaller ones need no explaining
_COVERAGE_MOVE = 0.05  # of its coverage, past which a classifier is no witness
_MOST_TERMS = 400_000  # rows × classifiers × classes in one comparison
_MOST_CONFUSIONS = 2500  # classifiers × classes²
_EXAMPLES_PER_CONFUSION = 40  # with fewer, the model fits the baseline too well to be fair

_Share = tuple[Floats, Floats | float]  # counts, and what they are out of


@dataclass(frozen=True, eq=False)
class _Changes:
    """Classifiers × measures, in the order of `by_measure`. Without support, stderr is infinite.

    Error and output rate are rises; recall and precision are drops. The change in the rate of
    giving a class is a share of the larger of the two rates.
    """

    size: Floats
    stderr: Floats


def _by_measure(error: Floats, recall: Floats, precision: Floats, rate: Floats) -> Floats:
    """Lay out the measures: one column of error, and one for each class of each of the rest."""
    return np.concatenate([error, recall, precision, rate], axis=-1)


class _ChangeModel:
    """Arrays have a first axis of classifiers, since each has its own witnesses and examples."""

    def __init__(self, baseline: WeightedPatterns, witnesses: Bools, classes: int) -> None:
        self._classifiers = baseline.classifiers
        self._one_hot = np.eye(classes + 1, classes)  # no output, at -1, is a row of zeros
        labels, truth = baseline.labels(baseline.classifiers), self._one_hot[baseline.truth].T
        member = truth * (labels >= 0)[:, None, :]
        self._support = member @ baseline.weight
        self._overall = total(self._support)[:, None, None]
        self._witnessed = (witnesses.sum() > witnesses)[:, None, None]
        self._prevalence = _shares(self._support)
        mean = _shares(member * baseline.weight)  # `mean @ s` is the mean of s in each class
        noise = member * baseline.variance / (self._support[..., None] + _TINY) ** 2

        said = self._one_hot[labels]
        self._confusion = mean @ said
        smoothed = _shares(self._confusion * self._support[..., None] + _SMOOTHING)
        self._log_likelihood = np.log(smoothed).mT * witnesses[:, None, None]
        self._prior = np.log(truth @ baseline.weight + _SMOOTHING)
        hits = self._prevalence * self._confusion.diagonal(axis1=1, axis2=2)
        self._precision = hits[:, None] / (self._prevalence[:, None] @ self._confusion + _TINY)

        posterior = self._posterior(said)
        self._unmix = np.linalg.pinv(mean @ posterior, rtol=1e-6)
        proxy = posterior @ self._unmix
        statistics = self._statistics(said, proxy)
        self._means = mean @ statistics
        residual = statistics - proxy @ self._means
        self._offset = mean @ residual  # 0, unless the witnesses cannot tell some classes apart
        self._spread, self._noise = mean @ residual**2, noise @ residual**2
        self._rarity = noise.sum(axis=2, keepdims=True)  # 1 / the effective number of examples

    def compare(self, window: WeightedPatterns) -> _Changes:
        labels = window.labels(self._classifiers)
        answered = (labels >= 0)[:, None, :]
        examples = answered @ window.weight[:, None]
        mean = answered * window.weight / (examples + _TINY)
        rarity = answered @ window.variance[:, None] / (examples + _TINY) ** 2
        said = self._one_hot.take(labels, axis=0)
        proxy = self._posterior(said) @ self._unmix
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
        scale = _by_measure(np.ones_like(examples), prevalence, rate, larger) + _TINY
        known, overall = self._support[:, None], self._overall
        basis = _by_measure(overall, known, known, larger * overall)
        supported = (np.minimum(basis, scale * examples) >= _SUPPORT) & self._witnessed
        return _Changes((moved / scale)[:, 0], np.where(supported, stderr / scale, np.inf)[:, 0])

    def _posterior(self, said: Floats) -> Floats:
        """For each classifier, what the other witnesses make of each row."""
        own = said @ self._log_likelihood
        logits = self._prior + own.sum(axis=0) - own
        return _shares(np.exp(logits - logits.max(axis=2, keepdims=True)))

    def _statistics(self, said: Floats, proxy: Floats) -> Floats:
        hit = said * proxy
        imprecise = self._precision * said - hit
        return _by_measure(-total(hit)[..., None], -hit, imprecise, said)


def _shares(amounts: Floats) -> Floats:
    shares: Floats = amounts / (total(amounts)[..., None] + _TINY)
    return shares


class Judge:
    """Compares windows with one baseline."""

    def __init__(
        self, baseline: WeightedPatterns, settings: DriftSettings, classes: int, false_alarms: float
    ) -> None:
        self._names = baseline.classifiers
        self._groups = _class_groups(baseline, classes)
        self._classes = classes = int(self._groups.max()) + 1
        self._most_rows = _MOST_TERMS // (len(self._names) * classes)
        self._baseline = baseline.folded(self._groups).thinned(self._most_rows, seed=0)
        self._outputs = self._baseline.output_counts(self._names, classes)
        self._answered = self._outputs.sum(axis=1)
        self._models: dict[bytes, _ChangeModel] = {}  # by their witnesses
        each = np.ones(classes)
        self._least = _by_measure(
            np.array([settings.min_error_rise]),
            settings.min_recall_drop * each,
            settings.min_precision_drop * each,
            settings.min_positive_rate_change * each,
        )
        tests = 2 * len(self._names) * len(self._least)
        self._sure, self._likely = z_of(false_alarms / tests), z_of(_FALSE_HINTS / tests)

    def judge(self, window: WeightedPatterns, before: DriftVerdict) -> DriftVerdict:
        """`before` is the last verdict, which stands on less evidence than it took to reach."""
        window = window.folded(self._groups).thinned(self._most_rows, seed=1)
        witnesses = self._steady(window)
        changes = self._model(witnesses).compare(window)
        bar = LINGER if before.alarming else 1.0
        strength = self._largest_z(changes, bar).max() / (bar * self._sure)
        if strength < 1:
            return QUIET

        output_shift = self._output_shift(window)
        suspects = np.argsort(-self._largest_z(changes, _BYSTANDER))[:_SUSPECTS].tolist()
        (cost, others_z, best), *rivals = sorted(
            self._explain(j, window, witnesses, output_shift) for j in suspects
        )
        name, worse = self._names[best], self._worse(changes, best, bar)
        others_shifted = np.delete(output_shift, best).max(initial=0) >= self._likely
        if worse == ("positive_rate",) and others_shifted:
            worse = ()  # the prevalence moved, and the witnesses cannot say just how far
        if others_z >= self._sure:
            return SHIFTED
        if name == before.culprit and worse:
            return DriftVerdict(name, worse)
        # Classifiers that fail together pass for a shift in prevalence that a healthy one missed.
        outvoted = output_shift[best] < self._likely and output_shift.max() >= self._sure
        contested = bool(rivals) and rivals[0][0] - cost < _MARGIN
        if outvoted or (contested and strength >= _PATIENCE):
            return SHIFTED
        if contested or not worse:
            return QUIET
        return DriftVerdict(name, worse) if others_z < self._likely else SHIFTED

    def _model(self, witnesses: Bools) -> _ChangeModel:
        if (model := self._models.get(key := witnesses.tobytes())) is None:
            model = _ChangeModel(self._baseline, witnesses, self._classes)
            self._models = dict([*self._models.items(), (key, model)][-_MOST_MODELS:])
        return model

    def _explain(
        self, suspect: int, window: WeightedPatterns, witnesses: Bools, output_shift: Floats
    ) -> tuple[float, float, int]:
        """How badly a change in the suspect alone fits, and the z of others having changed.

        An explanation that needs the prevalence to have moved as well pays a fixed price.
        """
        others = np.arange(len(witnesses)) != suspect
        rest = self._model(witnesses & others).compare(window)
        others_z = float(self._largest_z(rest, _BYSTANDER)[others].max(initial=0))
        price = min(output_shift[others].max(initial=0), self._sure) ** 2
        return others_z**2 + price, others_z, suspect

    def _largest_z(self, changes: _Changes, bar: float) -> Floats:
        """Each classifier's largest z among its moves, either way, of at least `bar` limits."""
        large = np.abs(changes.size) >= bar * self._least
        z: Floats = np.abs(changes.size / changes.stderr * large).max(axis=1)
        return z

    def _worse(self, changes: _Changes, j: int, bar: float) -> tuple[str, ...]:
        size, stderr = changes.size[j], changes.stderr[j]
        clear = np.abs(size) >= bar * np.maximum(self._least, self._likely * stderr)
        edges = 1 + self._classes * np.arange(3)
        error, recall, precision, more = np.split(clear & (size > 0), edges)
        fewer = np.split(clear & (size < 0), edges)[3]
        _, recall_held, precision_held, _ = np.split(size + 2 * stderr < self._least, edges)
        # Fewer positives with the same recall, or more with the same precision, are a gain.
        rate = (fewer & ~recall_held) | (more & ~precision_held)
        found = {"error": error, "recall": recall, "precision": precision, "positive_rate": rate}
        return tuple(measure for measure, classes in found.items() if classes.any())

    def _steady(self, window: WeightedPatterns) -> Bools:
        """The classifiers that answer as often as they did. Others would skew the comparison."""
        now, then = (window.labels(self._names) >= 0) @ window.weight, self._answered
        expected = then * (window.examples / self._baseline.examples)
        steady: Bools = np.abs(now - expected) <= _COVERAGE_MOVE * expected
        if not steady.all():
            z = self._contrast((now, window.examples), (then, self._baseline.examples), window)
            steady |= z < self._likely
        return steady

    def _output_shift(self, window: WeightedPatterns) -> Floats:
        """The evidence that each classifier's mix of outputs moved, for whatever reason."""
        outputs = window.output_counts(self._names, self._classes)
        now, then = ((each, each.sum(axis=1, keepdims=True)) for each in (outputs, self._outputs))
        output_shift: Floats = self._contrast(now, then, window).max(axis=1)
        return output_shift

    def _contrast(self, later: _Share, earlier: _Share, window: WeightedPatterns) -> Floats:
        """The |z| of a share in the window against the same share in the baseline."""
        (now, of), (then, out_of) = ((hits, np.maximum(n, 1)) for hits, n in (later, earlier))
        pooled = (now + then + 1) / (of + out_of + 2)
        rarity = window.inflation / of + self._baseline.inflation / out_of
        z: Floats = np.abs(now / of - then / out_of) / np.sqrt(pooled * (1 - pooled) * rarity)
        return z


def _class_groups(baseline: WeightedPatterns, classes: int) -> Ints:
    """Deal the classes into fewer groups, if there are too many for the time or the examples."""
    affordable = _MOST_CONFUSIONS / len(baseline.classifiers)
    learnable = baseline.examples / baseline.inflation / _EXAMPLES_PER_CONFUSION
    groups = max(2, math.isqrt(int(min(affordable, learnable))))
    commonest = np.argsort(-np.bincount(baseline.truth, baseline.weight, classes), kind="stable")
    return np.argsort(commonest) % groups
