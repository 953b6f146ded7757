"""From a fitted model to each pattern's likelihood, and so to its posterior.

Two things are added to a model that was fitted to hard outputs. One is the confidence bins. The
other is what the way in which a group splits says of the class, beyond the group's opinion. In the
tree, members know the class only through their shared opinion. Loosely related members also know
some of it on their own, so each split that a group often shows earns a correction.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from streamacc._methods.auto.arrays import TINY, Windows, diagonal, outer, shares, softmax, total
from streamacc._methods.auto.model import Beliefs, Edges, Structure, Tree
from streamacc._methods.auto.symbols import BINS, Alphabet, labels_among
from streamacc._summaries.cells import Bools, Cells, Floats, Ints, has_output, without_bins
from streamacc._summaries.rows import row_keys
from streamacc._summaries.table import Table, thinned

_SPLIT_SWEEPS = 8
_MADE_UP = 10  # examples of each split that bear the tree out, so that a rare one stays as it is

_BALANCING_ROUNDS = 30
_MOST_WORK = 10_000_000  # patterns × classifiers × classes, in one sweep
_MOST_PATTERNS = 50_000
_FEWEST_PATTERNS = 2_000

_BIN_SWEEPS = 8  # these take nearly all that independent scores have to give
_TRUSTED, _DISTRUSTED = 0.05, 0.15  # the correlation of scores within a class


class _Splits:
    """The ways in which a group's members split, numbered through all the domains."""

    def __init__(self, members: Ints, cells: Cells) -> None:
        self._members = members
        self._keys, first, self._numbers = np.unique(
            row_keys(rows := self._rows(cells)), return_index=True, return_inverse=True
        )
        self._heard = has_output(rows[first, 1:]).any(axis=1)
        self._logs = np.zeros((1, len(first)))  # classes × splits

    def tally(self, mass: Floats) -> Floats:
        """Sum the patterns of each split."""
        return np.array([np.bincount(self._numbers, own.ravel()) for own in mass.swapaxes(0, 1)])

    def learn(self, mass: Floats, expected: Floats) -> Floats:
        """Set each split's correction to what is seen over what the tree expects, and apply it."""
        made_up = _MADE_UP * expected / expected.sum(axis=0)
        observed = self.tally(mass) + TINY
        self._logs = np.log((observed + made_up) / (expected + made_up)) * self._heard
        return _by_domain(self._logs.take(self._numbers, axis=1), len(mass))

    def correction(self, cells: Cells) -> Floats:
        """For any patterns. A split that was not seen gets none."""
        keys = row_keys(self._rows(without_bins(cells)))
        numbers = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        logs = self._logs.take(numbers, axis=1) * (self._keys[numbers] == keys)
        return _by_domain(logs, len(cells))

    def _rows(self, cells: Cells) -> Cells:
        """For each pattern, the number of its domain and then the members' cells."""
        rows = np.empty((len(cells), cells.shape[2], 1 + len(self._members)), np.uint16)
        rows[:, :, 0], rows[:, :, 1:] = np.arange(len(cells))[:, None], cells[:, self._members].mT
        return rows.reshape(-1, rows.shape[2])


def _by_domain(logs: Floats, domains: int) -> Floats:
    return logs.reshape(len(logs), domains, -1).swapaxes(0, 1)


def corrected(hard: Windows, groups: list[Ints], beliefs: Beliefs) -> tuple[Floats, list[_Splits]]:
    """Go on with EM from the tree's fit, with each group's splits set free.

    Gives the log-likelihoods that this leads to, and the splits with their corrections.
    """
    logs, posterior, prior = beliefs.log_likelihood, beliefs.posterior, np.exp(beliefs.log_prior)
    if not groups:
        return logs, []
    splits = [_Splits(group, hard.cells) for group in groups]
    by_tree = [
        own.tally(shares(message * prior) * hard.counts) + TINY
        for own, message in zip(splits, beliefs.messages, strict=True)
    ]
    wanted = prior * hard.counts.sum(axis=2, keepdims=True)
    for _ in range(_SPLIT_SWEEPS):
        mass = posterior * hard.counts
        mass *= wanted / (mass.sum(axis=2, keepdims=True) + TINY)
        added = (own.learn(mass, expected) for own, expected in zip(splits, by_tree, strict=True))
        logs = sum(added, beliefs.log_likelihood)
        posterior = softmax(logs + beliefs.log_prior)
    return logs, splits


def applied(
    tables: Sequence[Table],
    model: Edges,
    alphabet: Alphabet,
    structure: Structure,
    splits: list[_Splits],
) -> "Likelihoods":
    """Apply a model of hard symbols to tables of any size. All of them have bins, or none has."""
    whole, binned = Windows.of(tables), tables[0].scorers > 0
    at_once = patterns_at_once(whole.cells.shape[1], len(alphabet.classes))
    parts = [whole.cells[:, :, at : at + at_once] for at in range(0, whole.cells.shape[2], at_once)]
    trees: Iterable[Tree] = (alphabet.tree(part, structure, binned) for part in parts)
    if binned and len(parts) == 1:  # one tree serves for the fit as well
        trees = list(trees)
        model = _with_bins(model, trees[0], whole.counts)
    elif binned:
        sample = Windows.of([thinned(table, at_once) for table in tables])
        model = _with_bins(model, alphabet.tree(sample.cells, structure, binned), sample.counts)
    logs = np.concatenate([tree.believe(model).log_likelihood for tree in trees], axis=2)
    logs = sum((own.correction(whole.cells) for own in splits), logs)
    return Likelihoods(whole, logs, model.classes, alphabet)


def patterns_at_once(classifiers: int, classes: int) -> int:
    return min(max(_MOST_WORK // max(classifiers * classes, 1), _FEWEST_PATTERNS), _MOST_PATTERNS)


class Likelihoods:
    """How likely a model finds each pattern of some windows, as classes × patterns."""

    def __init__(
        self, windows: Windows, logs: Floats, prevalence: Floats, alphabet: Alphabet
    ) -> None:
        self._counts, self._logs, self._log_prior = (
            windows.counts,
            logs,
            np.log(prevalence)[:, :, None],
        )
        self.labels = labels_among(alphabet.classes, windows.cells)
        self.answered: Floats = np.vecdot(has_output(windows.cells), windows.counts)
        self.untempered = softmax(logs + self._log_prior)

    def posterior(self, temperature: Floats) -> Floats:
        """With each domain's log-likelihood divided by its temperature."""
        if not (hot := temperature > 1).any():
            return self.untempered
        logs = self._logs[hot] / temperature[hot, None, None] + self._log_prior[hot]
        posterior = self.untempered.copy()
        posterior[hot] = _balanced(softmax(logs), posterior[hot], self._counts[hot])
        return posterior

    def error(self, posterior: Floats) -> Floats:
        """Each classifier's expected error over what it answered; 0 if it answered nothing."""
        wrong = np.concatenate(
            ((1 - posterior) * self._counts, np.zeros_like(self._counts)), axis=1
        )
        errors: Floats = np.take_along_axis(wrong, self.labels, axis=1).sum(axis=2)
        return errors / np.maximum(self.answered, 1)


def _balanced(softened: Floats, original: Floats, counts: Floats) -> Floats:
    """Give each class back its share of the examples, which softening hands to the commonest."""
    wanted = counts @ original.mT + TINY
    scale, transposed = np.ones_like(wanted), softened.mT
    for _ in range(_BALANCING_ROUNDS):
        scale = wanted / (counts / (scale @ softened) @ transposed + TINY)
    return softened * scale.mT / (scale @ softened)


def _with_bins(model: Edges, tree: Tree, counts: Floats) -> Edges:
    """Extend a model of hard symbols to the binned ones of `tree`.

    The first sweep reads each bin's meaning off the hard posterior, which is safe. Further sweeps
    let the hidden class drift towards whatever moves the scores together, so they count only as
    far as the scores are independent within a class.
    """
    domains, classifiers, symbols, classes = model.outputs.shape
    given = tree.tally([counts] * (1 + len(tree.groups)))
    given = given.reshape(domains, classifiers, symbols, BINS, 1) + TINY
    scorers = given[:, :, :, 1:].max(axis=(2, 3, 4)) > TINY
    split = model.outputs[:, :, :, None] * given / given.sum(axis=3, keepdims=True)
    models = [model._replace(outputs=split.reshape(domains, classifiers, -1, classes))]
    prior = classes * models[0].flat()  # a few made-up examples, to which bins make no difference
    for _ in range(_BIN_SWEEPS):
        beliefs = tree.believe(models[-1])
        expected = tree.expect(models[-1], beliefs, counts)
        models.append(expected.like(expected.flat() + prior).normalised(tree.pooled))
    correlation = _score_correlation(tree, scorers, beliefs.posterior * counts)
    trust = np.interp(correlation, (_TRUSTED, _DISTRUSTED), (1, 0))[:, None]
    first, last = models[1], models[-1]
    return last.like(trust * last.flat() + (1 - trust) * first.flat())


def _score_correlation(tree: Tree, scorers: Bools, masses: Floats) -> Floats:
    """The root mean square, over pairs of scorers, of their bins' correlation within a class."""
    bin_of = np.append(np.arange(tree.width) % BINS, 0.0)  # the last is that of symbol -1
    bins = bin_of.take(tree.symbols[:, scorers.any(axis=0)])
    scored = np.sign(bins)
    means = bins @ masses.mT / (scored @ masses.mT + TINY)
    together = np.zeros((len(bins), bins.shape[1], bins.shape[1]))
    for label in range(masses.shape[1]):
        surprise = scored * -means[:, :, label, None]
        surprise += bins
        surprise *= np.sqrt(masses[:, None, label])
        together += surprise @ surprise.mT
    variance, count = diagonal(together) + TINY, scorers.sum(axis=1)
    squares = total(together**2, (1 - np.eye(bins.shape[1])) / outer(variance, variance))
    correlation: Floats = np.sqrt(squares / np.maximum(count * (count - 1), 1))
    return correlation
