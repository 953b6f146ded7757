"""Turns what a user wrote into typed settings, with errors that name the key and the way out.

Scalars arrive as text, so that a class called `no` or a classifier called `1.10` stays itself.
The type of the setting decides how its text is read.
"""

import dataclasses
import difflib
import math
import re
from collections.abc import Iterable, Mapping
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from streamacc._errors import ConfigError
from streamacc._units import DAY, HOUR, MINUTE

T = TypeVar("T")

_UNITS = {"ms": 0.001, "s": 1.0, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_SPAN = re.compile(r"(\d+(?:\.\d+)?)(ms|[smhdw])")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def convert(kind: type[T], written: object, path: str) -> T:
    """Build the dataclass `kind`. Its own checks raise ValueError("key: what is wrong")."""
    given = as_mapping(written, path)
    hints = get_type_hints(kind, include_extras=True)
    refuse_unknown(given, hints, path)
    values = {
        key: _value(hints[key], value, _below(path, key))
        for key, value in given.items()
        if value is not None
    }
    try:
        return kind(**values)
    except ValueError as error:
        keyed = re.match(r"\w+[.:]", str(error))
        raise ConfigError(_below(path, str(error)) if keyed else f"{path}: {error}") from None


def as_mapping(written: object, path: str) -> dict[str, Any]:
    if written is None:
        return {}
    if not isinstance(written, Mapping):
        raise ConfigError(f"{path or 'the config'}: expected `key: value` pairs")
    return {str(key): value for key, value in written.items()}


def refuse_unknown(given: Iterable[str], known: Iterable[str], path: str) -> None:
    keys = list(known)
    for key in given:
        if key not in keys:
            close = difflib.get_close_matches(key.lower(), keys, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(keys)}"
            raise ConfigError(f"{_below(path, key)}: unknown key; {hint}")


def _below(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _value(hint: Any, written: object, path: str) -> Any:
    origin, args = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        # Of a single value, a list and pairs, the one that was written.
        shape = dict if isinstance(written, Mapping) else tuple
        several = isinstance(written, Mapping | list | tuple)
        present = next((arg for arg in args if several and get_origin(arg) is shape), args[0])
        return None if written is None else _value(present, written, path)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return convert(hint, written, path)
    if origin is dict:
        pairs = as_mapping(written, path).items()
        return {key: _value(args[1], value, _below(path, key)) for key, value in pairs}
    if origin is tuple:
        return _sequence(args, written, path)
    if written is None or isinstance(written, Mapping | list | tuple):
        raise ConfigError(f"{path}: expected a single value")
    return _scalar(hint, str(written), path)


def _sequence(args: tuple[Any, ...], written: object, path: str) -> tuple[Any, ...]:
    if isinstance(written, str) and args[0] is str:
        written = [item.strip() for item in written.split(",")]  # as one environment variable
    if not isinstance(written, list | tuple):
        raise ConfigError(f"{path}: expected a list, such as [a, b]")
    if args[-1] is not Ellipsis and len(written) != len(args):
        raise ConfigError(f"{path}: expected {len(args)} values, not {len(written)}")
    return tuple(_value(args[0], item, f"{path}[{index}]") for index, item in enumerate(written))


def _scalar(hint: Any, text: str, path: str) -> Any:
    if hint is str:
        return text
    word = text.strip().lower()
    unit = get_args(hint)[1] if get_origin(hint) is Annotated else None
    value: object
    if get_origin(hint) is Literal:
        value = word if word in get_args(hint) else None
        wanted = "one of " + ", ".join(get_args(hint))
    elif hint is bool:
        value, wanted = _BOOLEANS.get(word), "true or false"
    elif unit == "duration":
        months = re.fullmatch(r"\d+M", text.strip())  # which would be taken for minutes
        value, wanted = (
            None if months else _duration(word),
            "a duration above 0; write 1h, 30m or 45s",
        )
    elif unit == "share":
        value, wanted = _number(word, 0, 1), "a number from 0 to 1, such as 0.5"
    elif unit == "real":
        value, wanted = _number(word, -math.inf), "a number, such as 0.5"
    elif hint is int:
        number, wanted = _number(word, 0), "a whole number from 0 up, such as 1000"
        value = int(number) if number is not None and number.is_integer() else None
    else:
        value, wanted = _number(word, 0), "a number from 0 up, such as 2.5"
    if value is None:
        raise ConfigError(f'{path}: "{text}" is not {wanted}')
    return value


def _duration(text: str) -> float | None:
    if _SPAN.sub("", text).strip():
        return None
    return sum(float(amount) * _UNITS[unit] for amount, unit in _SPAN.findall(text)) or None


def _number(text: str, low: float, high: float = math.inf) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) and low <= number <= high else None
