"""Names for tables that hold several domains' outputs on the same examples."""

# Names may hold no control character, so these cannot collide with a user's.
_SEPARATOR = "\x1f"


def linked_column(domain: str, classifier: str) -> str:
    return domain + _SEPARATOR + classifier


def split_column(column: str) -> tuple[str, str]:
    """The domain and the classifier of a linked table's column."""
    domain, _, classifier = column.partition(_SEPARATOR)
    return domain, classifier


def linked_domain(family: str) -> str:
    """The name under which a family's linked table is counted, as if it were a domain."""
    return _SEPARATOR + family


def linked_family(domain: str) -> str | None:
    """The family whose linked table this is, or None for an ordinary domain."""
    return domain[1:] if domain.startswith(_SEPARATOR) else None
