"""The one rule for when two outputs name the same class."""

import unicodedata
from collections.abc import Hashable

YES = frozenset({"1", "yes"})
NO = frozenset({"0", "no"})
SILENCE = frozenset({"", "nan", "null", "na", "n/a", "#n/a"})

_BOOLEANS = {"true": "1", "false": "0"}
_DECORATION = " \t\r\n.!\"'*`"


def spelling(value: Hashable) -> str:
    """The form in which labels are compared.

    Case, Unicode form, and the spaces, quotes, stars and full stops around a word, do not
    matter. A number is the same however it is written, and true and false are 1 and 0.
    """
    text = unicodedata.normalize("NFKC", str(value)).strip().casefold()
    if (number := as_number(text)) is None:
        text = text.strip(_DECORATION) if text[:1] != "." else text
        number = as_number(text)
    if number is None:
        return _BOOLEANS.get(text, text)
    # Whole numbers past 2^53 are ids more than quantities, and must keep every digit.
    return str(int(number)) if number.is_integer() and abs(number) < 2**53 else text


def as_number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None
