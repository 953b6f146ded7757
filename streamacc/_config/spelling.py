"""The rules for when two outputs are the same: one for classes, and one for free answers."""

import re
import unicodedata
from collections.abc import Hashable
from decimal import Context, Decimal

YES = frozenset({"1", "yes"})
NO = frozenset({"0", "no"})
SILENCE = frozenset({"", "nan", "null", "na", "n/a", "#n/a"})

_BOOLEANS = {"true": "1", "false": "0"}
_DECORATION = " \t\r\n.!\"'*`"

_AROUND = " \"'`*“”‘’"
_NUMBER = re.compile(r"[+-]?(?=\.?\d)([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?(e[+-]?\d{1,4})?", re.ASCII)
_SPACE_BESIDE_A_SIGN = re.compile(r"(?<!\w) | (?!\w)")

_SPREADSHEET_NUMBER = re.compile(r"([+-]?\d*[.,]?\d+(?:[eE][+-]?\d+)?)\s?(%?)")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def spelling(value: Hashable) -> str:
    """The form in which classes are compared.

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


def plain_figure(cell: str, delimiter: str) -> str:
    """A spreadsheet's cell, with 0,93 and 93% written as 0.93."""
    if "," not in cell and "%" not in cell:
        return cell
    match = _SPREADSHEET_NUMBER.fullmatch(cell)
    if not match or (delimiter != ";" and _MAYBE_THOUSANDS.fullmatch(cell)):
        return cell
    number = match[1].replace(",", ".")
    if not match[2]:
        return number
    return cell if "e" in number.lower() else str(Decimal(number).scaleb(-2))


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
