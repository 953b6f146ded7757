"""What the labelling page shows of a request: its context, and the ways to answer it."""

from collections.abc import Sequence

import msgspec

from streamacc._config.domain import DomainSettings
from streamacc._config.spelling import spelling
from streamacc._kinds.classes.ratings import PeoplesRatings, RatingScale
from streamacc._labels.audit.worklist import Key, Task

_DIGITS = tuple("1234567890")
_PLAIN = {"0": "No", "1": "Yes"}


class _Button(msgspec.Struct):
    label: str
    words: str
    keys: str  # the first is shown


class _Box(msgspec.Struct):
    hint: str
    options: Sequence[str] = ()
    suffix: str = ""  # is added to what is typed


class Question(msgspec.Struct):
    key: Key
    context: list[tuple[str, str]]
    buttons: Sequence[_Button] = ()
    ratings: Sequence[_Button] = ()
    box: _Box | None = None

    @classmethod
    def of(cls, key: Key, task: Task) -> "Question":
        question, settings = cls(key, list(task.context.items())), task.settings
        classes = settings.classes or settings.class_names
        if not classes or len(classes) > len(_DIGITS):
            question.box = _Box("The class" if classes else "The right answer", classes)
            return question
        question.buttons = _class_buttons(classes)
        if ratings := PeoplesRatings.of(settings):
            question._offer(ratings, settings)
        return question

    def _offer(self, ratings: PeoplesRatings, settings: DomainSettings) -> None:
        """Ratings beside the two classes. A short scale takes the digits from those."""
        scale = ratings.scale
        if scale and scale.low in (0, 1) and scale.high in range(2, len(_DIGITS) + 1):
            self.ratings = _rating_buttons(scale)
        elif scale and scale[:2] != (0, 1):
            self.box = _Box(f"Or a rating {scale}", suffix=f" of {scale.high:g}")
        for button in self.buttons:
            label = settings.class_names.index(button.label)
            button.label = ratings.word(label)
            button.keys = "ny"[label] if self.ratings else button.keys


def _class_buttons(classes: tuple[str, ...]) -> list[_Button]:
    if classes == tuple(_PLAIN):
        return [_Button(name, words, name + words[0].lower()) for name, words in _PLAIN.items()]
    return list(map(_Button, classes, classes, _keys(classes)))


def _rating_buttons(scale: RatingScale) -> list[_Button]:
    steps = range(int(scale.low), int(scale.high) + 1)
    names = list(map(str, steps))
    return list(map(_Button, map(scale.written, steps), names, _keys(names)))


def _keys(names: Sequence[str]) -> list[str]:
    """A class that is a digit has that key, since any other would invite slips."""
    own = [spelling(name) for name in names]
    free = (digit for digit in _DIGITS if digit not in own)
    return [each if each in _DIGITS else next(free, "t") for each in own]  # of 0 to 10, ten
