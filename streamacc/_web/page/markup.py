"""Builds HTML in which a string is always text: only what `tag` made is taken as markup."""

from collections.abc import Iterable
from datetime import datetime
from html import escape
from typing import TypeAlias

_VOID = frozenset({"input", "link", "meta"})
_SURE_TO_FIT = 10  # characters; tables cut longer names short


class Markup(str):
    __slots__ = ()


Content: TypeAlias = str | Iterable["Content"] | None


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """An element. `class_` gives `class`, `aria_label` gives `aria-label`, and None nothing."""
    listed = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    if name in _VOID:
        return Markup(f"<{name}{listed}>")
    return Markup(f"<{name}{listed}>{_written(content)}</{name}>")


def named(name: str) -> Markup:
    """A user's name for something, which cannot turn the text around it right to left."""
    return tag("bdi", name, title=name if len(name) > _SURE_TO_FIT else None)


def percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def clock_format(start: datetime, end: datetime) -> str:
    return "%H:%M:%S" if start.date() == end.date() else "%b %d %H:%M"


def _written(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else escape(content)
    return "".join(map(_written, content or ()))
