"""Fresh labels correct the logits, by an amount that may change with time.

    logit[k] = (1 + slope)·base[k] + echo·shift[k] + offset[k] + Σ_j (vote_j if label_j = k)

With a vote for each classifier, enough labels make every error right however wrong the base. Where
that leaves precision and recall open, a classifier has a further vote for each class that it gives.
`shift` is how far the mean logit of an example's time is from the usual one. When that moves,
either the classes have followed it (echo > 0) or only the scores have drifted (echo < 0). Once
labels have shown which, the unlabelled outputs move the correction before new labels come.

Where just positives are reported, each with a chance q, an example whose chance of being positive
is p has the likelihood p·q if it was reported, and 1 − p·q if not.

Labels are grouped by age into spans, and `learning` finds the terms in each. All of it is a
function of the labels, so there is no state to lose.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamacc._methods.age import shared_mistakes
from streamacc._methods.calibrated.by_class import ByClass
from streamacc._methods.draws import Shifts, tallies
from streamacc._methods.ragged import Ragged
from streamacc._summaries.cells import Bools, Floats, Ints

_MOST_ENTRIES = 1_000_000  # of an array of effects
_IMPOSSIBLE = -100  # a logit that stands for no chance at all
_NEARNESS = 3.0  # a vote for the nearby classes, against a plain one, from end to end of a scale


class Patterns(NamedTuple):
    """Outputs, with what was believed of them before any correction."""

    base: Floats
    shift: Floats  # of the same shape
    labels: Ints  # patterns × classifiers

    @classmethod
    def of(cls, base: Floats, labels: Ints, shift: Floats | float = 0.0) -> "Patterns":
        return cls(base, np.zeros(base.shape) + shift, labels)

    @classmethod
    def joined(cls, parts: Sequence["Patterns"]) -> "Patterns":
        base, shift, labels = zip(*parts, strict=True)
        return cls(np.concatenate(base, 1), np.concatenate(shift, 1), np.concatenate(labels))

    def take(self, rows: Bools | Ints | slice) -> "Patterns":
        return Patterns(self.base[:, rows], self.shift[:, rows], self.labels[rows])

    def moved(self, moves: Floats) -> "Patterns":
        return Patterns(self.base + moves, self.shift, self.labels)


class Terms(NamedTuple):
    """Those that a correction has besides the slope, the echo and the votes."""

    offsets: Floats  # ways to move some classes against the others: offsets × classes
    split: Ints  # the classes for which each classifier has a further vote
    by_class: bool = False  # whether they leave the classes to `ByClass`
    # Of ordered classes: by each of these, a classifier has a further vote for those near its own.
    distances: Floats = np.empty((0, 0, 0))

    @property
    def further_votes(self) -> int:
        return len(self.split) + len(self.distances)

    def count(self, classifiers: int) -> int:
        return 2 + len(self.offsets) + classifiers * (1 + self.further_votes)

    def effects(self, patterns: Patterns) -> Floats:
        """Of each term on each logit: terms × classes × patterns."""
        base, shift, labels = patterns
        effects = np.zeros((self.count(labels.shape[1]), *base.shape))
        effects[0], effects[1] = base * (base > _IMPOSSIBLE), shift
        effects[2 : 2 + len(self.offsets)] = self.offsets[:, :, None]
        shape = 1 + self.further_votes, labels.shape[1], *base.shape
        votes, *further = effects[2 + len(self.offsets) :].reshape(shape)
        votes[:] = np.ascontiguousarray(labels.T)[:, None, :] == np.arange(len(base))[:, None]
        for own, label in zip(further, self.split, strict=False):
            own[:, label] = votes[:, label]
        for own, apart in zip(further[len(self.split) :], self.distances, strict=True):
            own[:] = -_NEARNESS * apart @ votes
        return effects

    def in_pieces(self, patterns: Patterns) -> Iterator[tuple[slice, Floats]]:
        """The effects on a few rows at a time, since those on all may not fit in memory."""
        rows, width = patterns.labels.shape
        at_once = max(1, _MOST_ENTRIES // (self.count(width) * len(patterns.base)))
        for first in range(0, rows, at_once):
            some = slice(first, first + at_once)
            yield some, self.effects(patterns.take(some))

    @property
    def key(self) -> Hashable:
        """It is equal for terms that are the same."""
        return self.offsets.shape, *(np.asarray(each).tobytes() for each in self)


class TrainingSet(NamedTuple):
    """All that a correction is learnt from. The labelled examples come newest first."""

    patterns: Patterns
    terms: Terms
    truth: Ints
    weight: Floats
    span: Ints
    places: Floats  # in time, of each span and then of the present
    doubt: Floats  # how far off the base may be: as a whole, and then for each classifier
    unseen: float = 0.0  # doublings of age for which there are no labels
    chance: Floats = np.empty(0)  # q, unless it is always 1
    chance_doubt: Floats = np.empty((0, 0))  # of log q: examples × its causes
    unrest: float = 1.0  # below 1 where the outputs have plainly stood still

    def same_as(self, other: "TrainingSet") -> bool:
        mine, theirs = ([*s.patterns, *s.terms, *s[2:]] for s in (self, other))
        return all(map(np.array_equal, mine, theirs))  # type: ignore[arg-type]


class Correction(NamedTuple):
    training: TrainingSet
    still: float  # the chance that the base needs no correction
    means: Floats  # of the terms in each span, and then at present
    # The root of their covariance at present. One more term is the mistakes that are new since.
    doubt: Floats
    sensitivity: Floats  # of the terms at present, to each cause of doubt in q
    by_class: ByClass | None = None

    def moves_then(self, patterns: Patterns, places: Floats | Ints) -> Floats:
        """What it adds to the logits, at each pattern's own place in time."""
        spans = self.training.places[:-1].searchsorted(places)
        moved = _moves(self.training.terms, patterns, self.means, spans)
        return moved + self.by_class.moves(patterns.labels) if self.by_class else moved


def moves(corrections: Sequence[Correction], patterns: Patterns, which: Ints) -> Floats:
    """What is added to the logits at present, by each pattern's own correction; by none for -1."""
    if not corrections:
        return np.zeros_like(patterns.base)
    means = [correction.means[-1] for correction in corrections]
    moved = _moves(corrections[0].training.terms, patterns, np.array([*means, 0 * means[0]]), which)
    for at, correction in enumerate(corrections):
        if correction.by_class:
            moved[:, which == at] += correction.by_class.moves(patterns.labels[which == at])
    return moved


def _moves(terms: Terms, patterns: Patterns, means: Floats, which: Ints) -> Floats:
    moved = np.empty(patterns.base.shape)
    for rows, effects in terms.in_pieces(patterns):
        moved[:, rows] = np.einsum("ap,akp->kp", means.T.take(which[rows], axis=1), effects)
    return moved


class Unlabelled(NamedTuple):
    """Patterns of some slices, in the order of their slices and then of their strata."""

    patterns: Patterns
    chances: Floats  # of each class
    counts: Floats
    sizes: Ints  # how many patterns each slice has in each stratum

    @classmethod
    def joined(cls, each: Sequence["Unlabelled"]) -> "Unlabelled":
        patterns, *arrays = zip(*each, strict=True)
        return cls(Patterns.joined(patterns), *(np.concatenate(own, axis=-1) for own in arrays))

    def responses(self, corrections: Sequence[Sequence[Correction]]) -> Floats:
        """How their terms would move the counts: slices × strata × terms × classes × tallies.

        The corrections are slices × strata too, unless the slices share them.
        """
        first, labels, parts = corrections[0][0], self.patterns.labels, Ragged(self.sizes)
        terms, size, classes = first.training.terms, len(first.doubt), len(self.chances)
        new = np.zeros_like(self.chances)
        if any(correction.doubt[-1, -1] for own in corrections for correction in own):
            new = shared_mistakes(labels, self.chances, self.counts, parts)
        summed = np.zeros(())
        for rows, effects in terms.in_pieces(self.patterns):
            chances, slopes = self.chances[:, rows], np.empty((size, *effects.shape[1:]))
            effects -= expected(effects, chances)[:, None]
            slopes[:-1], slopes[-1] = effects * (chances * self.counts[rows]), new[:, rows]
            each = tallies(labels[rows], classes, terms.distances)
            piece = Ragged.of(parts.owner[rows], len(parts))
            summed = summed + piece.products(slopes.swapaxes(0, 1), each)
        return summed.reshape(-1, len(corrections[0]), *summed.shape[1:]).swapaxes(2, 3)


def shifts(corrections: Sequence[Sequence[Correction]], responses: Floats) -> Shifts:
    """What the doubt in their terms does to the counts."""
    slices, strata, terms, *counts = responses.shape
    doubt = np.array([[correction.doubt for correction in own] for own in corrections])
    moved = doubt @ responses.reshape(slices, strata, terms, -1)
    kept = (np.arange(terms) < terms - 1) | doubt[:, :, -1, -1:].any(axis=0)
    by_class = np.zeros((slices, 0, 2))
    if classed := [n for n in range(strata) if any(own[n].by_class for own in corrections)]:
        each = [[_class_terms(own[n].by_class) for n in classed] for own in corrections]
        by_class = np.broadcast_to(each, (slices, len(classed), 2))
    return Shifts(moved[:, kept].reshape(slices, -1, *counts), by_class)


def _class_terms(by_class: ByClass | None) -> tuple[float, float]:
    return (by_class.spread**-2, by_class.labels) if by_class else (np.inf, 0)


def expected(effects: Floats, chances: Floats) -> Floats:
    mean: Floats = np.einsum("akp,kp->ap", effects, chances)
    return mean
