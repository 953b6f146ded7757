"""The keys of a domain that `kind: answers` and `kind: values` cannot serve."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

KindName: TypeAlias = Literal["classes", "answers", "values"]

_OF_CLASSES = "it describes classes or their scores"
_FOR_NEITHER = {
    **dict.fromkeys(
        ("classes", "positive", "aliases", "missing", "range", "thresholds"), _OF_CLASSES
    ),
    "derived": "leave such outputs out",
    "truth": "late labels are for classes; an `audit` or a `reference` takes true ones",
}
_REFUSED = {
    "classes": {},
    "answers": _FOR_NEITHER | {"groups": "keep one system of each group, or audit them"},
    "values": _FOR_NEITHER | {"champion": "compare the audited RMSEs instead"},
}


def check_kind(kind: str, settings: Mapping[str, Any]) -> None:
    for key, why in _REFUSED[kind].items():
        if settings.get(key):
            raise ValueError(
                f"{key}: `kind: {kind}` does not take it ({why}); remove it, or write "
                f"`{key}: null` for this domain if it comes from `defaults`"
            )
    if kind == "values" and settings["drift"].pinned:
        raise ValueError("drift.pinned: a pin is an error rate, which `kind: values` does not have")
