"""`kind: classes`: how a label or a score, from a stream, a file or an array, becomes a cell."""

import math
import struct
from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamacc._config.domain import DomainSettings, for_version
from streamacc._config.spelling import SILENCE, as_number, spelling
from streamacc._kinds.classes.ladder import CELLS_BY_LABEL, scored_cells
from streamacc._kinds.classes.ratings import PeoplesRatings
from streamacc._kinds.kind import CellReader, Kind, Readable
from streamacc._methods.checks import screen
from streamacc._methods.registry import find_method
from streamacc._records.batch import TRUTH, Column, listed
from streamacc._records.decoding import as_written
from streamacc._records.shapes import ScoredClass, are_exclusive, unwrapped
from streamacc._summaries.cells import (
    BIN_EDGES,
    CELLS_PER_CLASS,
    NO_OUTPUT,
    Bools,
    Cells,
    Floats,
    Ints,
    cell_of,
    coarse,
    labels_of,
)
from streamacc._summaries.scores import EDGES, reached_by_float32
from streamacc._summaries.table import Table
from streamacc._wire.published import written_classes

_MOST_REMEMBERED = 256
_LONGEST_OUTPUT = 1000
_UNLISTED = "list it under `classes`, `aliases` or `abstain`"
_IF_RATING = "list it under `classes`, or round it; for averages, set `kind: values`"
_IF_TEXT = "; for free answers, set `kind: answers`"
_IF_NUMBERS = "; for real values, set `kind: values`, and for exact answers `kind: answers`"


@lru_cache(maxsize=1024)  # many domains may share them
def _meanings(
    settings: DomainSettings, classifier: str
) -> tuple[int, Mapping[str, int], Mapping[float, int]]:
    """The cell of silence, of each label by its spelling, and of each label that is a number."""
    classes, stand_in = settings.class_numbers, settings.missing.get(classifier)
    silent = NO_OUTPUT if stand_in is None else cell_of(classes[spelling(stand_in)])
    aliases = settings.aliases_of(classifier)
    declared = {spelling(alias): cell_of(classes[spelling(c)]) for alias, c in aliases.items()}
    declared |= {spelling(verdict): NO_OUTPUT for verdict in settings.abstain}
    labels = dict.fromkeys(SILENCE, silent)
    labels |= {spelt: cell_of(number) for spelt, number in classes.items()} | declared
    # Where scores have a range of their own, 0 and 1 are scores like any other.
    exact = declared if settings.score_range(classifier) else labels
    numbers = {
        number: cell
        # The shortest spelling comes last and stands, so that the number 1.1 is not "1.10".
        for spelt, cell in sorted(exact.items(), key=lambda label: -len(label[0]))
        if (number := as_number(spelt)) is not None and not math.isnan(number)
    }
    return silent, labels, numbers


class OutputReader(CellReader):
    """Reads labels and scores."""

    def __init__(self, settings: DomainSettings, classifier: str) -> None:
        super().__init__(classifier)
        self._settings = settings
        bounds = settings.score_range(classifier)
        threshold = for_version(settings.thresholds, classifier)
        self._ranged = bounds is not None
        self._low, self._high = bounds or (0.0, 1.0)
        if threshold is None:
            threshold = self._low + settings.threshold * (self._high - self._low)
        self._threshold = self._scaled(reached_by_float32(threshold))
        self._takes_scores = settings.known_positive is not None

        self._silent, self._labels, self._numbers = _meanings(settings, classifier)
        self.expected = f"one of the classes: {', '.join(settings.class_names)}"
        self.advice = (
            " (what means no label goes under `abstain`, and a class that no classifier gives "
            "under `classes`)"
        )
        if settings.ordered:
            self.advice = f" (if it is a rating, {_IF_RATING})"
        self[None] = self._silent
        if not self._ranged:
            self.update(self._numbers.items())
        self._plain_scores = self._takes_scores and not self._ranged

    def __missing__(self, value: Hashable) -> int:
        if type(value) is float and self._plain_scores and 0.0 < value < 1.0:
            return CELLS_BY_LABEL[1 if value >= self._threshold else 0][bisect_right(EDGES, value)]
        if isinstance(value, Decimal):
            return self._number(float(value))
        if isinstance(value, Real) and not isinstance(value, bool):
            return self._number(value)
        if not isinstance(value, str | bool | np.bool_) or len(str(value)) > _LONGEST_OUTPUT:
            raise self._rejection(value, f"it is neither a label nor a score{_IF_TEXT}")
        spelt = spelling(value)
        number = as_number(value) if isinstance(value, str) else None
        if number is not None and (self._ranged or spelt not in self._labels):
            return self._number(number)
        if spelt not in self._labels:
            raise self._rejection(value, _UNLISTED + _IF_TEXT)
        if isinstance(value, str) and len(self) < _MOST_REMEMBERED:
            self[value] = self._labels[spelt]
        return self._labels[spelt]

    def read(self, value: Any) -> int:
        if isinstance(value := unwrapped(value), ScoredClass):
            return self._verdict(value)
        if isinstance(value, Mapping):
            return self._vector(self._by_name(value))
        if isinstance(value, list | tuple | np.ndarray):
            return self._vector(self._by_position(value))
        return self[value if isinstance(value, Hashable) else str(value)]

    def label(self, value: Any) -> int | None:
        """The class that a true label names; -1 if it is blank, and None if it is no label."""
        if not self.accepts(value):
            return None
        label, confidence_bin = divmod(self.read(value), CELLS_PER_CLASS)
        return None if label and confidence_bin else label - 1

    def read_all(self, values: Sequence[Any] | np.ndarray[Any, Any]) -> Cells:
        is_text = len(values) > 0 and isinstance(values[0], str)
        if not is_text and (cells := self._read_numbers(values)) is not None and cells.all():
            return cells
        plain = values.tolist() if isinstance(values, np.ndarray) else values
        # Quickest is `get`, which fails at a label not yet met; `[]` fails at scores by class.
        for quick in self.get, self.__getitem__:
            with suppress(TypeError):
                return np.fromiter(map(quick, plain), np.uint32, len(plain))
        return np.fromiter(map(self.read, plain), np.uint32, len(plain))

    @cached_property
    def number_rules(self) -> Hashable:
        """Equal for two readers only if `read_plain_numbers` is the same for both."""
        numbers = frozenset(self._numbers.items())
        return self._ranged, self._takes_scores, self._threshold, self._silent, numbers

    def read_plain_numbers(self, values: Sequence[Any]) -> Cells | None:
        """With 0 for any that is not acceptable; None unless all are numbers of no `range`."""
        if not self._ranged:  # these two check the types as they convert, far quicker than numpy
            with suppress(TypeError, ValueError):
                return self._small_integers.take(np.frombuffer(bytearray(values), np.uint8))
            with suppress(struct.error):
                return self._number_column(np.frombuffer(struct.pack(f"{len(values)}d", *values)))
        return None

    def _read_numbers(self, values: Sequence[Any] | np.ndarray[Any, Any]) -> Cells | None:
        """None unless the column holds only what `read` would take for numbers and nulls."""
        if isinstance(values, np.ndarray):
            kinds = "iuf" if self._ranged else "iufb"
            plain = values.ndim == 1 and values.dtype.kind in kinds
            return self._number_column(np.asarray(values, np.float64)) if plain else None
        if (cells := self.read_plain_numbers(values)) is not None:
            return cells
        types = {int, float, type(None)} if self._ranged else {int, float, type(None), bool}
        if types.issuperset(map(type, values)):
            with suppress(OverflowError):
                return self._number_column(np.asarray(values, np.float64))
        return None

    @cached_property
    def _small_integers(self) -> Cells:
        return self._number_column(np.arange(256, dtype=np.float64))

    def _number_column(self, numbers: Floats) -> Cells:
        """Cells for many numbers at once, with 0 for any that is not acceptable."""
        cells: Cells
        if self._takes_scores:
            scores = self._scaled(numbers) if self._ranged else numbers
            cells = scored_cells(scores, self._threshold)
        else:
            cells = np.zeros(len(numbers), np.uint32)
        for number, cell in self._numbers.items():
            cells[numbers == number] = cell
        cells[np.isnan(numbers)] = self._silent
        return cells

    def _number(self, number: Any) -> int:
        if number != number:
            return self._silent
        if number in self._numbers:
            return self._numbers[number]
        if not self._takes_scores and self._settings.ordered:
            uncut = "a `range` is for cutting ratings in two, so remove it"
            raise self._rejection(number, uncut if self._ranged else _IF_RATING)
        if not self._takes_scores:
            way_out = "; for a score, name the `positive` class" if self._settings.binary else ""
            raise self._rejection(
                number, f"list it under `classes` or `aliases`{way_out}{_IF_NUMBERS}"
            )
        score = self._score(number)
        return CELLS_BY_LABEL[int(score >= self._threshold)][bisect_right(EDGES, score)]

    def _score(self, number: Any) -> float:
        number = float(number) if isinstance(number, Decimal) else number
        if not isinstance(number, Real) or not self._low <= number <= self._high:  # type: ignore[operator]
            raise self._rejection(
                number,
                f"a score is a number from {self._low:g} to {self._high:g}; "
                "`range` declares other scores, `classes` other labels, and `abstain` a code for "
                f"no output{_IF_NUMBERS}",
            )
        return float(self._scaled(float(number)))

    def _scaled(self, score: Any) -> Any:
        return (score - self._low) / (self._high - self._low)

    def _by_position(self, scores: Sequence[Any] | np.ndarray[Any, Any]) -> dict[int, Any]:
        declared = self._settings.classes or self._settings.class_names
        if len(scores) != len(declared):
            raise self._rejection(scores, f"a list needs {len(declared)} scores, as in `classes`")
        return self._by_name(dict(zip(declared, scores, strict=True)))

    def _by_name(self, scores: Mapping[Any, Any]) -> dict[int, Any]:
        numbers = {cell_of(number): number for number in range(len(self._settings.class_names))}
        by_class = {}
        for name, score in scores.items():
            number = numbers.get(self._labels.get(spelling(name), NO_OUTPUT))
            if number is None or number in by_class:
                raise self._rejection(name, "scores go by `classes` or `aliases`, once each")
            by_class[number] = score
        return by_class

    def _verdict(self, verdict: ScoredClass) -> int:
        """The label decides the class, and its confidence only the bin."""
        cell = self.read(verdict.label)
        label, confidence_bin = divmod(cell - CELLS_PER_CLASS, CELLS_PER_CLASS)
        unsure = verdict.confidence is None or verdict.confidence != verdict.confidence
        if unsure or label < 0 or confidence_bin:
            return cell
        score = self._score(verdict.confidence)
        return self._cell(label, 1 - score if self._settings.binary and not label else score)

    def _vector(self, by_class: dict[int, Any]) -> int:
        """A score for each class: the threshold decides between two, else the highest wins."""
        scores = {c: self._score(s) for c, s in by_class.items() if s is not None and s == s}
        if not scores:
            return self._silent
        if not self._ranged:
            classes = len(self._settings.class_names)
            self.not_exclusive += not are_exclusive(scores.values(), classes)
        if self._settings.binary:
            score = scores[1] if 1 in scores else 1 - as_written(scores[0])
            return self._cell(int(score >= self._threshold), score)
        label = max(sorted(scores), key=scores.__getitem__)
        return self._cell(label, scores[label])

    def _cell(self, label: int, score: float) -> int:
        """A bare 0 or 1 is a label, so it is one in a list or an object too."""
        if not self._settings.binary:
            return cell_of(label, 1 + bisect_right(BIN_EDGES, score))
        bare = score == label and not self._ranged
        return cell_of(label) if bare else CELLS_BY_LABEL[label][bisect_right(EDGES, score)]


class RatingReader(OutputReader):
    """Reads true labels that may be ratings, each as far as it speaks for itself."""

    def __init__(self, settings: DomainSettings, ratings: PeoplesRatings) -> None:
        super().__init__(settings, TRUTH)
        self.clear()  # of 0 and 1, which a dict does not tell from false and true
        self.ratings = ratings
        if ratings.scale:
            classes = ", ".join(
                map(ratings.word, (0, 1)) if ratings.declared else settings.class_names
            )
            self.expected = f"one of the classes: {classes}, or a rating {ratings.scale}"
        else:
            self.advice = f" (if it is a rating: {ratings.way_out})"

    def __missing__(self, value: Hashable) -> int:
        stated = self.ratings.stated(value)
        if (number := self.ratings.number(value) if stated is None else stated) is None:
            return super().__missing__(value)
        if (label := self.ratings.class_of(number, rated=stated is not None)) is None:
            raise self._rejection(value, f"it is not {self.expected}{self.advice}")
        return cell_of(label)

    def read_all(self, values: Column) -> Cells:
        return np.fromiter(map(self.read, listed(values)), np.uint32, len(values))


def reader_of(settings: DomainSettings, classifier: str) -> OutputReader:
    ratings = PeoplesRatings.of(settings) if classifier == TRUTH else None
    return RatingReader(settings, ratings) if ratings else OutputReader(settings, classifier)


class Classes(Kind):
    reader = staticmethod(reader_of)
    cell = np.dtype("I")
    stored = np.dtype("<u2")
    method = staticmethod(find_method)
    screen = staticmethod(screen)
    caveat = (
        "By agreement alone, classifiers that are wrong together look right. True errors may be "
        "higher, and in another order."
    )

    def patterns(self, classifiers: Sequence[str], cells: Cells) -> Cells:
        return coarse(cells)

    def count_runs(
        self, classifiers: Sequence[str], cells: Cells, sizes: Sequence[int], weights: Floats | None
    ) -> list[Table]:
        return Table.of_runs(classifiers, cells, sizes, cast(Ints, weights))

    def truths(self, labels: Sequence[int]) -> NDArray[Any]:
        return np.array(labels, np.int64)

    def wrong(self, cells: Cells, truth: NDArray[Any]) -> Bools:
        wrong: Bools = labels_of(cells) != truth[:, None]
        return wrong

    def written(self, settings: DomainSettings, _: Sequence[str], cells: Cells) -> Readable:
        names = (*written_classes(settings), None)  # so that -1 is no output
        return [names[label] for label in labels_of(cells)]
