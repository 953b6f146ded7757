"""Avro values, as the plain values that their JSON twins would give."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from io import BytesIO
from typing import Any

import fastavro
import msgspec
import numpy as np
from fastavro.read import LOGICAL_READERS

from streamacc._records.decoding import as_written
from streamacc._records.rejection import Rejection

_NOT_PLAIN = {"float", "bytes", "fixed", "logical"}
_DEEPEST = 40  # records within records
_LENIENT = "streamacc"  # the logical type that we put in place of each of the schema's


def _lenient(value: Any, schema: Any, _: Any) -> Any:
    """What its logical type cannot hold stays as it is, which matters only if the field is used."""
    if schema["type"] == "long" and str(schema["meant"]).endswith("timestamp-nanos"):
        return str(np.datetime_as_string(np.datetime64(value, "ns"), timezone="UTC"))
    with suppress(ArithmeticError, KeyError, ValueError):
        read: Any = LOGICAL_READERS[f"{schema['type']}-{schema['meant']}"]
        return read(value, schema, None)
    return value


LOGICAL_READERS.update(
    {f"{kind}-{_LENIENT}": _lenient for kind in ("int", "long", "string", "bytes", "fixed")}
)


def avro_decoder(parts: Sequence[bytes]) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    try:
        for part in parts:
            schema = fastavro.parse_schema(json.loads(part, object_hook=_no_default), named)
        unroller = _Unroller(named)
        schema = fastavro.parse_schema(unroller.unrolled(schema))
    except Exception as error:  # noqa: BLE001 - fastavro raises many kinds
        raise Rejection("schema_registry", f"its Avro schema is not valid: {error}") from None
    read, types = fastavro.schemaless_reader, unroller.types
    is_plain, has_floats = types.isdisjoint(_NOT_PLAIN), "float" in types

    def decode(payload: bytes) -> Any:
        stream = BytesIO(payload)
        try:
            value = read(stream, schema, None)
            if not stream.read(1):
                return value if is_plain else _plain(value, has_floats)
        except Exception:  # noqa: BLE001 - as above, and their messages may hold values
            pass
        raise Rejection("invalid_record", "the value does not fit its Avro schema")

    return decode


def _no_default(schema: dict[str, Any]) -> dict[str, Any]:
    """Registries accept defaults that fastavro does not, and reading needs none."""
    return {key: item for key, item in schema.items() if key != "default"}


class _Unroller:
    """Rewrites a schema so that no record holds itself, and notes the `types` that it uses.

    fastavro's reader has no limit on depth, so one deeply nested value would crash the process.
    """

    def __init__(self, named: dict[str, Any]) -> None:
        self.types: set[str] = set()
        self._named = named
        self._defined: set[str] = set()

    def unrolled(self, schema: Any, depth: int = 0) -> Any:
        if isinstance(schema, list):
            return [self.unrolled(branch, depth) for branch in schema]
        if isinstance(schema, str) and schema not in self._named:
            self.types.add(schema)
            return schema
        if isinstance(schema, str):
            schema = self._named[schema]
        self.types.add("logical" if "logicalType" in schema else schema["type"])
        # Without the marks by which fastavro would take it as parsed already.
        schema = {key: item for key, item in schema.items() if not key.startswith("__")}
        if "logicalType" in schema:
            schema |= {"logicalType": _LENIENT, "meant": schema["logicalType"]}
        if "name" not in schema:
            inner = schema.keys() & {"items", "values"}
            return schema | {key: self.unrolled(schema[key], depth) for key in inner}
        name = f"at{depth}.{schema['name']}"
        if name in self._defined:
            return name
        self._defined.add(name)
        if "fields" not in schema:
            return schema | {"name": name}
        if depth == _DEEPEST:
            return {"type": "enum", "name": name, "symbols": []}  # which no value fits
        fields = [
            {"name": field["name"], "type": self.unrolled(field["type"], depth + 1)}
            for field in schema["fields"]
        ]
        return {"type": "record", "name": name, "fields": fields}


def _plain(value: Any, has_floats: bool) -> Any:
    """Times become RFC 3339 text, bytes base64, and decimals numbers."""
    kind = type(value)
    if kind is float:
        return as_written(value) if has_floats else value
    if kind is str or kind is int or kind is bool or value is None:
        return value
    if kind is dict:
        return {key: _plain(item, has_floats) for key, item in value.items()}
    if kind is list:
        return [_plain(item, has_floats) for item in value]
    if kind is Decimal:
        return int(value) if value == int(value) else float(value)
    return msgspec.to_builtins(value)
