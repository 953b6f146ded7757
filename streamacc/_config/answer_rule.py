"""The one rule for when two free answers are equal."""

import re
import unicodedata
from decimal import Context, Decimal

_AROUND = " \"'`*“”‘’"
_NUMBER = re.compile(r"[+-]?(?=\.?\d)([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?(e[+-]?\d{1,4})?", re.ASCII)
_SPACE_BESIDE_A_SIGN = re.compile(r"(?<!\w) | (?!\w)")


def canonical_answer(answer: object) -> str:
    """The form in which answers are compared.

    Case and Unicode form do not matter, nor do quotes and stars around an answer, or a full stop
    after it. Spaces matter only between two words, however many. A number is its exact value.
    """
    text = " ".join(unicodedata.normalize("NFC", str(answer).casefold()).split())
    text = text.strip(_AROUND).removesuffix(".").rstrip(_AROUND) or text
    text = text.replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(text):
        return str(Decimal(text.replace(",", "")).normalize(Context(prec=len(text))) or 0)
    return _SPACE_BESIDE_A_SIGN.sub("", text)
