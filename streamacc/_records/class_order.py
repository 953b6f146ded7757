"""Model servers tell classes by position, or by names beside the scores. This finds the classes."""

import logging
from collections.abc import Sequence
from typing import Any

from streamacc._config.domain import DomainSettings
from streamacc._config.mapping import InputSettings
from streamacc._config.spelling import as_number, spelling

log = logging.getLogger(__name__)


class ClassOrder:
    """For one domain, as one topic writes it."""

    def __init__(self, domain: DomainSettings, topic: str, settings: InputSettings) -> None:
        self._topic = topic
        self._classes = classes = domain.classes or domain.class_names
        self._takes_scores = domain.known_positive is not None
        self._warned: set[str] = set()

        numbered = {spelt: domain.class_names[n] for spelt, n in domain.class_numbers.items()}
        declared = {spelling(name): name for name in classes}
        declared |= {spelling(a): numbered[spelling(c)] for a, c in domain.aliases_of().items()}
        declared |= {
            spelling(alias): name
            for alias, meaning in settings.aliases.items()
            if (name := (numbered | declared).get(spelling(meaning)))
        }
        self._by_name = numbered | {str(i): name for i, name in enumerate(classes)} | declared

        labels = (*declared, *domain.aliased, *domain.abstain, *settings.aliases)
        is_open = settings.is_serving and all(as_number(spelling(x)) is None for x in labels)
        is_open = is_open and settings.whole_numbers is None
        self._by_index = settings.whole_numbers == "indexes" or (is_open and not self._takes_scores)
        self._is_doubtful = is_open and classes != domain.class_names and not domain.range

    def named(self, names: Sequence[Any]) -> list[str] | None:
        """The classes of columns of scores, if each column's name gives another one."""
        found = [self._by_name.get(spelling(str(name)), "") for name in names]
        # A lone column called 0 is a data frame's way to have no name.
        if len(names) == 1 and as_number(str(names[0])) is not None:
            return None
        return found if all(found) and 0 < len(found) == len(set(found)) else None

    def label(self, number: Any) -> Any:
        """The class that an output stands for if it is an index, or else the output itself."""
        is_whole = type(number) is int or (
            type(number) is float and not self._takes_scores and number.is_integer()
        )
        if not is_whole or not 0 <= number < len(self._classes):
            return number
        if self._by_index:
            return self._classes[int(number)]
        if self._is_doubtful:
            self._warn(
                f'1 counts as the positive class, "{self._classes[0]}", though that is first in '
                "`classes`; set `whole_numbers` to indexes or to labels, to say which is meant"
            )
        return number

    def note_unknown_columns(self) -> None:
        self._warn(
            "the tensors look like one class's scores each, but their names are not the classes', "
            "so the first counts as the positive class's; name them under `aliases`"
        )

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("inputs.%s: %s", self._topic, message)
