"""The kinds of question. Each has a folder, with all that sets it apart."""

from streamacc._kinds.answers.kind import Answers
from streamacc._kinds.classes.kind import Classes
from streamacc._kinds.kind import Kind
from streamacc._kinds.values.kind import Values

KINDS: dict[str, Kind] = {"classes": Classes(), "answers": Answers(), "values": Values()}


def kind_named(name: str | None) -> Kind:
    """Of a domain's settings, or of a record, which leaves out the usual kind."""
    return KINDS[name or "classes"]
