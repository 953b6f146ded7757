"""The settings under which outputs and labels became cells, and what those cells mean today.

Cells are stored as they were read, beside those settings. So a change of config deletes nothing:
what no longer means the same is left out, and counts again if the change is undone.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import msgspec
import numpy as np

from streamacc._config.config import Config
from streamacc._config.domain import DomainSettings, for_version
from streamacc._config.fingerprint import output_mappings
from streamacc._config.spelling import spelling
from streamacc._summaries.cells import ABSENT, CELLS_PER_CLASS, Bools, Cells, bins_of, labels_of

_KEYS = "kind", "classes", "positive", "aliases", "abstain", "missing", "range"
_KEYS_OF_SCORES = "threshold", "thresholds"


def reading_of(settings: DomainSettings, mappings: Mapping[str, str] | None = None) -> str:
    """As JSON, with a hash of each topic's mapping."""
    keys = {key: getattr(settings, key) for key in (*_KEYS, *_KEYS_OF_SCORES)}
    written = {key: value for key, value in keys.items() if value not in (None, (), {})}
    return msgspec.json.encode((written, mappings or {}), order="sorted").decode()


def domain_reading(config: Config, domain: str) -> str:
    return reading_of(config.domain(domain), output_mappings(config, domain))


@lru_cache(maxsize=1024)
def translation(stored: str, today: str) -> "Translation":
    return Translation(stored or today, today)


class Translation:
    def __init__(self, stored: str, today: str) -> None:
        (old, before), (new, now) = (
            msgspec.json.decode(text, type=tuple[DomainSettings, dict[str, str]])
            for text in (stored, today)
        )
        self._old, self._new, self._same = old, new, stored == today
        self._remapped = any(before[topic] != now[topic] for topic in before.keys() & now.keys())
        numbers = self.numbers(old.class_names)
        self.classes = numbers or []  # today's number of each
        # Whether true labels still mean the same.
        self.holds = (
            old.kind == new.kind
            and numbers is not None
            and self._agree(old.class_numbers, new.class_numbers)
        )
        self.renumbers = self.classes != list(range(len(self.classes)))

    def numbers(self, names: Sequence[str]) -> list[int] | None:
        """Of these classes today, under their own names or aliases; None if one is gone."""
        known = _meanings(self._new, "")
        numbers = [known.get(spelling(name), -1) for name in names]
        return None if -1 in numbers else numbers

    def outdated(self, classifiers: Sequence[str], cells: Cells) -> Bools:
        """The classifiers whose outputs might be read otherwise today."""
        if self._same or not self.holds or self._remapped:
            return np.full(len(classifiers), not self._same)
        scoring = (column.any() or not len(column) for column in bins_of(cells).T)
        alike = map(self._read_alike, classifiers, scoring)
        return ~np.fromiter(alike, bool, len(classifiers))

    def cells(self, classifiers: Sequence[str], cells: Cells) -> Cells:
        """An outdated classifier is absent, as one that was not yet deployed is."""
        return np.where(self.outdated(classifiers, cells), ABSENT, self.renumbered(cells))

    def renumbered(self, cells: Cells) -> Cells:
        if not self.renumbers:
            return cells
        starts = (np.array([-1, *self.classes]) + 1) * CELLS_PER_CLASS
        return np.asarray(starts[labels_of(cells) + 1] + cells % CELLS_PER_CLASS, cells.dtype)

    def _read_alike(self, classifier: str, scoring: bool) -> bool:
        old, new = self._old, self._new
        if not old.class_names:
            return old.abstain == new.abstain
        return (
            self._agree(_meanings(old, classifier), _meanings(new, classifier))
            and old.score_range(classifier) == new.score_range(classifier)
            and not (scoring and self._scores_differ(classifier))
        )

    def _scores_differ(self, classifier: str) -> bool:
        old, new = self._old, self._new
        if old.binary or new.binary:
            cuts = [(s.binary, _threshold(s, classifier)) for s in (old, new)]
            if self.renumbers or cuts[0] != cuts[1]:
                return True
        # A list of scores follows the order in which the classes are declared.
        before, now = (self.numbers(s.classes or s.class_names) or [] for s in (old, new))
        return before != [number for number in now if number in before]

    def _agree(self, old: Mapping[str, int], new: Mapping[str, int]) -> bool:
        """A word that only one of them knows was, or would now be, rejected."""
        return all([*self.classes, -1][old[word]] == new[word] for word in old.keys() & new.keys())


def _meanings(settings: DomainSettings, classifier: str) -> dict[str, int]:
    """The class that each word stands for, or -1 for none. The empty word is silence."""
    numbers, stand_in = settings.class_numbers, settings.missing.get(classifier)
    aliases = settings.aliases_of(classifier) | ({"": stand_in} if stand_in else {})
    meanings = {spelling(word): numbers[spelling(name)] for word, name in aliases.items()}
    return {"": -1} | numbers | meanings | dict.fromkeys(map(spelling, settings.abstain), -1)


def _threshold(settings: DomainSettings, classifier: str) -> float:
    own = for_version(settings.thresholds, classifier)
    return settings.threshold if own is None else own
