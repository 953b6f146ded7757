"""What each kind of question means for a domain's other keys."""

from operator import attrgetter
from typing import Literal, NamedTuple, TypeAlias

KindName: TypeAlias = Literal["classes", "answers", "values"]


class _Rules(NamedTuple):
    refused: dict[str, str]  # the keys that it cannot serve, and why
    has_classes: bool = False
    textual: bool = False  # whether an output that looks like a number must stay as written


_OF_CLASSES = "classes", "positive", "aliases", "missing", "range", "thresholds"
_FOR_NEITHER = dict.fromkeys(_OF_CLASSES, "it describes classes or their scores") | {
    "derived": "leave such outputs out",
    "truth": "late labels are for classes; an `audit` or a `reference` takes true ones",
}
_FOR_ANSWERS = {"groups": "keep one system of each group, or audit them"}
_FOR_VALUES = {
    "champion": "compare the audited RMSEs instead",
    "drift.pinned": "a pin is an error rate",
}
KIND_RULES = {
    "classes": _Rules({}, has_classes=True),
    "answers": _Rules(_FOR_NEITHER | _FOR_ANSWERS, textual=True),
    "values": _Rules(_FOR_NEITHER | _FOR_VALUES),
}


def check_kind(kind: str, settings: object) -> None:
    for key, why in KIND_RULES[kind].refused.items():
        if attrgetter(key)(settings):
            raise ValueError(
                f"{key}: `kind: {kind}` does not take it ({why}); remove it, or write "
                f"`{key.split('.')[-1]}: null` for this domain if it comes from `defaults`"
            )
