"""Protobuf messages, as the plain values that their JSON twins would give.

Protobuf's own `MessageToDict` would leave out a class of 0, give a 64-bit class as text, and
rename the fields. It also takes several times as long.
"""

import base64
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias

from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from streamacc._records.decoding import Parse, as_written
from streamacc._records.rejection import Rejection
from streamacc._records.unset import UnsetOutputs

Convert: TypeAlias = Callable[[Any], Any]

_WITH_OWN_JSON = ("Timestamp", "Duration", "Struct", "Value", "ListValue")


class ProtobufSchema:
    """The message types of some files, of which the last is the one that producers use."""

    def __init__(self, files: Sequence[bytes], unset: UnsetOutputs | None = None) -> None:
        self._pool: Any = descriptor_pool.DescriptorPool()
        self._unset = unset
        for written in files:
            file = self._pool.AddSerializedFile(written)
        while not file.message_types_by_name and len(file.public_dependencies) == 1:
            file = file.public_dependencies[0]
        self._types = list(file.message_types_by_name.values())
        self.names: list[str] = [each.full_name for each in self._types]

    def named(self, name: str) -> Parse:
        """Raises KeyError if there is no such message type."""
        descriptor = self._pool.FindMessageTypeByName(name)
        message_class = message_factory.GetMessageClass(descriptor)
        convert = _message(descriptor, "value", self._unset)
        return parser(message_class, convert)

    def indexed(self, indexes: Sequence[int], preferred: str | None) -> Parse:
        """The decoder of a type, given its place in the file and then among the nested types."""
        names = list(_names_at(self._types, indexes))
        if not names:
            raise Rejection("schema_registry", "its Protobuf schema has no such message type")
        if len(names) > 1 and preferred not in names:
            raise Rejection(
                "schema_registry",
                f"its message indexes may mean {' or '.join(names)}, since producers differ on "
                "whether maps count; name the type as `message` in the topic's entry of `inputs`",
            )
        return self.named(preferred if preferred in names else names[0])


def _names_at(types: Sequence[Any], indexes: Sequence[int]) -> Iterator[str]:
    """Each map has a nested type, which Java's serializer skips if it normalises the schema.

    Others count it, in a place that normalising loses. So any of those before a type may count.
    """
    maps = 0
    for place, each in enumerate(types):
        if each.GetOptions().map_entry:
            maps += 1
        elif place - maps <= indexes[0] <= place:
            yield from (
                _names_at(each.nested_types, indexes[1:]) if indexes[1:] else [each.full_name]
            )


def parser(message_class: Any, convert: Convert) -> Parse:
    from_bytes = message_class.FromString

    def parse(payload: bytes) -> Any:
        try:
            return convert(from_bytes(payload))
        except (DecodeError, ValueError, json_format.Error, RecursionError):
            name = message_class.DESCRIPTOR.full_name
            raise Rejection("invalid_record", f"the value is not a Protobuf {name}") from None

    return parse


def _message(descriptor: Any, name: str, unset: UnsetOutputs | None) -> Convert:
    """`name` is that of the field that holds it."""
    if descriptor.file.name == "google/protobuf/wrappers.proto":
        inner = _field(descriptor.fields[0], None) or _same
        return lambda wrapper: inner(wrapper.value)
    if descriptor.file.package == "google.protobuf" and descriptor.name in _WITH_OWN_JSON:
        return _own_json
    if descriptor.full_name == "confluent.type.Decimal":
        return _decimal

    @cache  # not before the first message, since a type may hold itself
    def fields() -> list[tuple[str, bool, Convert | None]]:
        absent = unset.absent(descriptor, name) if unset else ()
        return [
            (field.name, field.has_presence, _field(field, unset, field.name in absent))
            for field in descriptor.fields
        ]

    def convert(message: Any) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for key, may_be_absent, convert_field in fields():
            if may_be_absent and not message.HasField(key):
                plain[key] = None
            elif convert_field is None:
                plain[key] = getattr(message, key)
            else:
                plain[key] = convert_field(getattr(message, key))
        return plain

    return convert


def _field(field: Any, unset: UnsetOutputs | None, zero_is_absent: bool = False) -> Convert | None:
    """None for a field whose value is plain already."""
    if field.message_type and field.message_type.GetOptions().map_entry:
        key_field, value_field = field.message_type.fields
        each = _element(value_field, field.name, unset) or _same
        if each is _same and key_field.type == FieldDescriptor.TYPE_STRING:
            return lambda entries: {key: entries[key] for key in entries}
        return lambda entries: {str(key): each(entries[key]) for key in entries}
    element = _element(field, field.name, unset)
    if zero_is_absent:
        return lambda value: (element or _same)(value) if value else None
    if not field.is_repeated:
        return element
    return list if element is None else lambda items: [*map(element, items)]


def _element(field: Any, name: str, unset: UnsetOutputs | None) -> Convert | None:
    if field.message_type:
        return _message(field.message_type, name, unset)
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    if field.type == FieldDescriptor.TYPE_BYTES:
        return lambda data: base64.b64encode(data).decode()
    return as_written if field.type == FieldDescriptor.TYPE_FLOAT else None


def _own_json(message: Any) -> Any:
    """Null for what JSON cannot hold, such as a time past the year 9999."""
    try:
        return json_format.MessageToDict(message)
    except (ValueError, json_format.Error):
        return None


def _decimal(message: Any) -> float:
    return float(f"{int.from_bytes(message.value, signed=True)}e{-message.scale}")


def _same(value: Any) -> Any:
    return value
