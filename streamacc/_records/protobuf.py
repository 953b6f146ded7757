"""Protobuf messages, as the plain values that their JSON twins would give.

Protobuf's own `MessageToDict` would leave out a class of 0, give a 64-bit class as text, and
rename the fields. It also takes several times as long.
"""

import base64
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError

from streamacc._records.decoding import as_written
from streamacc._records.rejection import Rejection

Convert: TypeAlias = Callable[[Any], Any]

_WITH_OWN_JSON = ("Timestamp", "Duration", "Struct", "Value", "ListValue")


class ProtobufSchema:
    """The message types of some files, of which the last is the one that producers use."""

    def __init__(self, files: Sequence[bytes]) -> None:
        self._pool: Any = descriptor_pool.DescriptorPool()
        for file in files:
            self._file = self._pool.AddSerializedFile(file)
        self._types = list(self._file.message_types_by_name.values())
        self.names: list[str] = [each.full_name for each in self._types]

    def named(self, name: str) -> Callable[[bytes], Any]:
        """Raises KeyError if there is no such message type."""
        return _decoder(self._pool.FindMessageTypeByName(name))

    def indexed(self, indexes: Sequence[int]) -> Callable[[bytes], Any]:
        """The decoder of a type, given its place in the file and then among the nested types."""
        choices = self._types
        for index in indexes:
            if not 0 <= index < len(choices) or choices[index].GetOptions().map_entry:
                raise Rejection("schema_registry", "its Protobuf schema has no such message type")
            found, choices = choices[index], list(choices[index].nested_types)
        return _decoder(found)


def parsed(message_class: Any, payload: bytes, convert: Convert) -> Any:
    try:
        return convert(message_class.FromString(payload))
    except (DecodeError, ValueError, json_format.Error, RecursionError):
        name = message_class.DESCRIPTOR.full_name
        raise Rejection("invalid_record", f"the value is not a Protobuf {name}") from None


def _decoder(descriptor: Descriptor) -> Callable[[bytes], Any]:
    message_class, convert = message_factory.GetMessageClass(descriptor), _message(descriptor)
    return lambda payload: parsed(message_class, payload, convert)


def _message(descriptor: Any) -> Convert:
    if descriptor.file.name == "google/protobuf/wrappers.proto":
        inner = _field(descriptor.fields[0]) or _same
        return lambda wrapper: inner(wrapper.value)
    if descriptor.file.package == "google.protobuf" and descriptor.name in _WITH_OWN_JSON:
        return json_format.MessageToDict
    if descriptor.full_name == "confluent.type.Decimal":
        return _decimal

    @cache  # not before the first message, since a type may hold itself
    def fields() -> list[tuple[str, bool, Convert | None]]:
        return [(field.name, field.has_presence, _field(field)) for field in descriptor.fields]

    def convert(message: Any) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for name, may_be_absent, convert_field in fields():
            if may_be_absent and not message.HasField(name):
                plain[name] = None
            elif convert_field is None:
                plain[name] = getattr(message, name)
            else:
                plain[name] = convert_field(getattr(message, name))
        return plain

    return convert


def _field(field: Any) -> Convert | None:
    """None for a field whose value is plain already."""
    if field.message_type and field.message_type.GetOptions().map_entry:
        key_field, value_field = field.message_type.fields
        each = _element(value_field) or _same
        if each is _same and key_field.type == FieldDescriptor.TYPE_STRING:
            return lambda entries: {key: entries[key] for key in entries}
        return lambda entries: {str(key): each(entries[key]) for key in entries}
    element = _element(field)
    if not field.is_repeated:
        return element
    return list if element is None else lambda items: [*map(element, items)]


def _element(field: Any) -> Convert | None:
    if field.message_type:
        return _message(field.message_type)
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    if field.type == FieldDescriptor.TYPE_BYTES:
        return lambda data: base64.b64encode(data).decode()
    return as_written if field.type == FieldDescriptor.TYPE_FLOAT else None


def _decimal(message: Any) -> float:
    return float(f"{int.from_bytes(message.value, signed=True)}e{-message.scale}")


def _same(value: Any) -> Any:
    return value
