"""What a table counts: one domain's examples, or several domains' outputs side by side."""

from typing import NamedTuple

_SEPARATOR = "\x1f"  # no name may hold a control character


class TableKey(NamedTuple):
    name: str  # of the domain; or, if linked, of the family
    linked: bool = False  # whether the family's domains are joined by example id, for `logic`


def linked_column(domain: str, classifier: str) -> str:
    return domain + _SEPARATOR + classifier


def split_column(column: str) -> tuple[str, str]:
    """The domain and the classifier of a linked table's column."""
    domain, _, classifier = column.partition(_SEPARATOR)
    return domain, classifier
