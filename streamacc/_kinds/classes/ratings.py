"""People's ratings as true labels, in a binary domain whose judges have a `range`.

A rating is cut at the judges' threshold. But 0 and 1 name the classes too, so they are ratings only
among other ratings from the same source, or where `range` has an entry for `truth`. The forms
`1 of 5`, `yes` and `no` leave no doubt, and are what we write ourselves.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from streamacc._config.domain import PEOPLE, DomainSettings, for_version
from streamacc._config.spelling import as_number, spelling
from streamacc._errors import InputError
from streamacc._methods.evidence import UNUSABLE_LABELS
from streamacc._results import Notice
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.scores import reached_by_float32

_FEW = 0.1  # other ratings for each doubtful 0 or 1, below which they may be slips
_NO_LABEL = -1.0  # as many tools write it

log = logging.getLogger(__name__)


class DoubtfulRatings(InputError):
    """Its message quotes no label, so that a warning may carry it."""

    @property
    def notice(self) -> Notice:
        return Notice(UNUSABLE_LABELS, f"The true labels are left out: {self}.")


class RatingScale(NamedTuple):
    low: float
    high: float
    threshold: float

    def cut(self, rating: float) -> int | None:
        """Its class, unless it is off the scale."""
        positive = rating >= reached_by_float32(self.threshold)
        return int(positive) if self.low <= rating <= self.high else None

    def written(self, rating: float) -> str:
        return f"{rating:.15g} of {self.high:g}"

    def __str__(self) -> str:
        return f"from {self.low:g} to {self.high:g}"


class PeoplesRatings:
    def __init__(self, settings: DomainSettings) -> None:
        self.scale = _scale_of(settings)  # None if the judges leave it open
        self.declared = PEOPLE in settings.range
        self._settings = settings
        self._numerals = {
            number: label
            for name, label in settings.class_numbers.items()
            if (number := as_number(name)) is not None
        }
        listed = *settings.aliases_of(), *settings.abstain
        self._listed = {as_number(spelling(name)) for name in listed}

    @classmethod
    def of(cls, settings: DomainSettings) -> Self | None:
        return cls(settings) if settings.range and settings.known_positive is not None else None

    @property
    def way_out(self) -> str:
        """For judges that leave the scale open."""
        return (
            "the judges' ranges or thresholds differ, so give people's own, as in "
            f"`range: {{{PEOPLE}: [1, 5]}}` and `thresholds: {{{PEOPLE}: 4}}`"
        )

    def number(self, label: object) -> float | None:
        """If the label is a bare number, to which `aliases` and `abstain` give no meaning."""
        number = as_number(str(label))
        return None if number is None or math.isnan(number) or number in self._listed else number

    def stated(self, label: object) -> float | None:
        """If it is written as `4 of 5`."""
        rating, _, high = str(label).casefold().partition(" of ")
        return as_number(rating) if self.scale and as_number(high) == self.scale.high else None

    def is_rating(self, number: float) -> bool:
        """Whether it is one whatever the other labels are."""
        ranges = [self.scale[:2]] if self.scale else self._settings.range.values()
        on_scale = any(low <= number <= high for low, high in ranges)
        return on_scale and (self.declared or number not in self._numerals)

    def class_of(self, number: float, rated: bool = False) -> int | None:
        """`rated` says that the labels of its source are ratings."""
        if rated or self.declared or number not in self._numerals:
            return self.scale.cut(number) if self.scale else None
        return self._numerals[number]

    def are_given(self, counts: Mapping[float, int]) -> bool:
        """Whether these bare numbers, which are all those of one source, are ratings."""
        if not (ratings := {n: count for n, count in counts.items() if self.is_rating(n)}):
            return False
        if (scale := self.scale) is None:
            raise DoubtfulRatings(f"some labels are ratings, but {self.way_out}")
        numerals = counts.keys() & self._numerals.keys()
        torn = sum(counts[n] for n in numerals if scale.cut(n) != self._numerals[n])
        given = [*ratings, *numerals]
        unlike_ratings = (
            None in map(scale.cut, numerals)
            or sum(ratings.values()) < _FEW * torn
            or max(given) - min(given) < (scale.high - scale.low) / 2
            or ratings.keys() == {_NO_LABEL}
        )
        if torn and unlike_ratings and not self.declared:
            raise DoubtfulRatings(
                f"the labels 0 and 1 may be classes or ratings, beside other numbers {scale}; "
                f"for ratings write {_declaration(scale.low, scale.high)}, and for classes "
                f"{_declaration(0, 1)}; list any code for no label under `abstain`"
            )
        return True

    def tally(self, labels: Iterable[object]) -> Counter[float]:
        return Counter(number for number in map(self.number, labels) if number is not None)

    def announced(self, counts: Mapping[float, int], source: str) -> bool:
        """As `are_given`, for a table, whose reader is told how it was read."""
        try:
            rated = self.are_given(counts)
        except DoubtfulRatings as doubt:
            raise InputError(f"{source}: {doubt}") from None
        scale = None if self.declared else self.scale
        if scale and rated:
            _tell(source, f"ratings {scale}, and are positive from {scale.threshold:g}")
        elif scale and counts and None not in map(scale.cut, counts):
            _tell(source, f"classes; for ratings write {_declaration(scale.low, scale.high)}")
        return rated

    def spelt_out(self, label: Any, rated: bool) -> Any:
        """A bare number in a form that leaves no doubt; anything else as it is."""
        if (number := self.number(label)) is None or self.class_of(number, rated) is None:
            return label
        if self.scale and (rated or self.is_rating(number)):
            return self.scale.written(number)
        return self.word(self._numerals[number])

    def kept(self, text: str, label: int) -> str:
        """A sound label as it is saved: a rating stays one, and a class becomes a word."""
        return self.word(label) if self.number(text) is self.stated(text) is None else text

    def word(self, label: int) -> str:
        name = self._settings.class_names[label]
        return name if as_number(name) is None else ("no", "yes")[label]

    def settled(self, labels: Ints, numbers: Floats) -> Ints:
        """A stream's labels, read anew where they came as `numbers`. -1 is no label."""
        distinct, places, counts = np.unique(numbers, return_inverse=True, return_counts=True)
        kept = [self.number(number) for number in distinct.tolist()]
        rated = self.are_given({n: c for n, c in zip(kept, counts, strict=True) if n is not None})
        found = (None if number is None else self.class_of(number, rated) for number in kept)
        classes = np.array([-1 if label is None else label for label in found], np.int64)
        return np.where(np.isnan(numbers), labels, classes[places])


def _scale_of(settings: DomainSettings) -> RatingScale | None:
    """People's own entries, and for the rest what all the judges have in common."""
    ranges, shares = set(), set()
    for name in {*settings.range, *settings.thresholds} - {PEOPLE}:
        if bounds := settings.score_range(name):
            (low, high), own = bounds, for_version(settings.thresholds, name)
            ranges.add(bounds)
            shares.add(round(settings.threshold if own is None else (own - low) / (high - low), 12))
    if PEOPLE in settings.range:
        ranges = {settings.range[PEOPLE]}
        shares = {0.5} if ranges == {(0, 1)} else shares or {settings.threshold}
    if len(ranges) > 1:
        return None
    ((low, high),) = ranges
    if PEOPLE in settings.thresholds:
        return RatingScale(low, high, settings.thresholds[PEOPLE])
    return RatingScale(low, high, low + shares.pop() * (high - low)) if len(shares) == 1 else None


@cache
def _tell(source: str, reading: str) -> None:
    """Once, though a sheet is read again at every answer."""
    log.info("%s: the true labels are read as %s", source, reading)


def _declaration(low: float, high: float) -> str:
    return f"`range: {{{PEOPLE}: [{low:g}, {high:g}]}}`"
