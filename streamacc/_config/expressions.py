"""JMESPath expressions over one Kafka record, checked when the config is read."""

import base64
import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature
from jmespath.visitor import Options, TreeInterpreter

PARTS = ("value", "headers", "key", "topic", "row")

Scope = dict[str, Any]  # by the names in PARTS
Node = dict[str, Any]

# In these, only the first child sees the record. The others see what the first one found.
_CHAINS = {"subexpression", "index_expression", "pipe"}
_CHAINS |= {"projection", "value_projection", "filter_projection"}


def lenient_json(text: str) -> Any:
    """It may hold NaN, but no half of a surrogate pair."""
    parsed = json.loads(text)
    json.dumps(parsed, ensure_ascii=False).encode()
    return parsed


class _Functions(Functions):
    @signature({"types": ["array"]})
    def _func_argmax(self, numbers: list[Any]) -> int:
        if not all(type(number) in (int, float) and number == number for number in numbers):
            raise ValueError("argmax takes numbers")
        return numbers.index(max(numbers))

    @signature({"types": ["object", "null"]}, {"types": ["string"]})
    def _func_get(self, fields: dict[str, Any] | None, key: str) -> Any:
        return (fields or {}).get(key)

    @signature({"types": ["string", "null"]})
    def _func_from_json(self, text: str | None) -> Any:
        return None if text is None else lenient_json(text)

    @signature({"types": ["string", "null"]})
    def _func_from_base64(self, text: str | None) -> str | None:
        return None if text is None else base64.b64decode(text, validate=True).decode()

    @signature({"types": ["string"]}, {"types": ["string"]})
    def _func_split(self, text: str, separator: str) -> list[str]:
        return text.split(separator)


_INTERPRETER: Any = TreeInterpreter(Options(custom_functions=_Functions()))


class Expression:
    """`find(scope)` evaluates it. It `reads` some parts of the record, and `names` some fields."""

    def __init__(self, text: str) -> None:
        try:
            tree: Any = jmespath.compile(text).parsed
        except JMESPathError:
            raise ValueError(
                f'"{text}" is not JMESPath; put text in single quotes, a number in backticks, '
                "and a name that holds a dot or a dash in double quotes"
            ) from None
        self.reads = frozenset(_parts_read(tree))
        for name in sorted(self.reads.difference(PARTS)):
            raise ValueError(
                f"a path starts at one of {', '.join(PARTS)}, not at {name}; "
                f"write value.{name} for a field, or \"'{name}'\" for the text itself"
            )
        _check_calls(tree)
        self.names = frozenset(_names(tree))
        self.find = _compiled(tree)


def _children(node: Node) -> list[Node]:
    return [child for child in node["children"] if isinstance(child, dict)]


def _parts_read(node: Node) -> Iterator[str]:
    if node["type"] == "field":
        yield node["value"]
    elif node["type"] in ("current", "identity"):
        raise ValueError(f"a path starts at one of {', '.join(PARTS)}")
    elif node["type"] != "expref":
        for child in _children(node)[: 1 if node["type"] in _CHAINS else None]:
            yield from _parts_read(child)


def _names(node: Node) -> Iterator[str]:
    if node["type"] == "field":
        yield node["value"]
    for child in _children(node):
        yield from _names(child)


def _check_calls(node: Node) -> None:
    """JMESPath itself would notice a wrong call only at the first record."""
    if node["type"] == "function_expression":
        name, given = node["value"], len(node["children"])
        functions: Any = _Functions.FUNCTION_TABLE
        if name not in functions:
            raise ValueError(f"{name}() is not one of the functions: {', '.join(functions)}")
        takes = functions[name]["signature"]
        if given < len(takes) or (given > len(takes) and not takes[-1].get("variadic")):
            raise ValueError(f"{name}() takes {len(takes)} in its brackets, not {given}")
    for child in _children(node):
        _check_calls(child)


def _compiled(tree: Node) -> Callable[[Scope], Any]:
    """Most expressions are a constant or a plain path, which need no interpreter."""
    if tree["type"] == "literal":
        return lambda _: tree["value"]
    steps = tree["children"] if tree["type"] == "subexpression" else [tree]
    if any(step["type"] != "field" for step in steps):
        return partial(_INTERPRETER.visit, tree)
    names = [step["value"] for step in steps]

    def follow(found: Any) -> Any:
        for name in names:
            if type(found) is not dict:
                return None
            found = found.get(name)
        return found

    return follow
