"""A value's bytes become plain values: as JSON, or by the schema that they were written with.

Schema Registry has two ways to say which schema. The id comes before the payload, or else it is in
a header. Either way it is a zero byte and a number, or a one and a GUID. For Protobuf, the indexes
of the message type follow it.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias
from uuid import UUID

import msgspec

from streamacc._config.expressions import lenient_json
from streamacc._errors import StreamaccError
from streamacc._records.record import Headers, Record
from streamacc._records.rejection import Rejection

SchemaId: TypeAlias = int | UUID

Parse: TypeAlias = Callable[[bytes], Any]
Indexed: TypeAlias = Callable[[tuple[int, ...]], Parse]  # a Protobuf type by its message indexes

_ID_HEADER = "__value_schema_id"
_USUAL_ID = 5  # bytes
_ID_LENGTHS = {b"\0": _USUAL_ID, b"\1": 17}
_LONGEST_INDEXES = 32  # bytes
_FIRST_TYPE = (0,), 1  # its indexes, which are written as one zero byte

_GLUE = re.compile(rb"\x03[\x00\x05].{16}", re.DOTALL)  # a version, a compression and a UUID
_LONG_ID = bytes(5)  # how an id of 8 bytes starts; no registry gives out the id 0
_APICURIO_HEADERS = ("apicurio.value.globalId", "apicurio.value.contentId")

_FLOAT32_PRECISION = 2.0**-24


class Schema(NamedTuple):
    """Each part comes after those that it refers to, so the schema itself is the last.

    A part is JSON text for Avro, and a serialized FileDescriptorProto for Protobuf.
    """

    format: Literal["AVRO", "PROTOBUF", "JSON"]
    parts: tuple[bytes, ...]


class SchemaUnavailable(StreamaccError):
    """The schema cannot be had just now. The record is not at fault, so it must wait."""


class Schemas(Protocol):
    def registered(self, schema_id: SchemaId, topic: str) -> Schema:
        """Raises a Rejection for an id that is unknown, or else SchemaUnavailable."""

    def described(self, path: str) -> Schema:
        """The Protobuf schema in a file that the config names."""


class Decode(Protocol):
    def __call__(self, value: bytes | None, headers: Headers = ()) -> Any: ...


def json_decoder(most_bytes: int, shape: Any = Record) -> Decode:
    """Decodes a value of at most `most_bytes` as `shape`, or rejects it."""
    strict = msgspec.json.Decoder(shape).decode

    def decode(value: bytes | None, headers: Headers = ()) -> Any:
        if not value or len(value) > most_bytes:
            raise _wrong_size(value, most_bytes)
        try:
            return strict(value)
        except msgspec.ValidationError as error:
            raise Rejection("invalid_record", str(error)) from None
        except (ValueError, RecursionError) as error:
            _refuse_framed(value, headers, _has_apicurio_id(headers))
            return _decode_with_nan(value, shape, error)

    return decode


def _wrong_size(value: bytes | None, most_bytes: int) -> Rejection:
    if not value:
        return Rejection("empty", "the record has no value")
    return Rejection("too_large", f"over limits.record_bytes, {most_bytes:,}")


def _refuse_framed(value: bytes, headers: Headers, has_apicurio_id: bool = False) -> None:
    if _GLUE.match(value):
        message = "the value has AWS Glue's framing, and only Confluent's is read"
    elif value.startswith(_LONG_ID) or has_apicurio_id:
        message = (
            "the value has Apicurio's own framing, an id of 8 bytes or in a header; "
            "have its serializer put an id of 4 bytes before the payload, as Confluent's does"
        )
    elif value[:1] in _ID_LENGTHS or _id_header(headers) is not None:
        message = "the value has Schema Registry framing; to read it, set schema_registry.url"
    else:
        return
    raise Rejection("schema_registry", message)


def _has_apicurio_id(headers: Headers) -> bool:
    return any(name in _APICURIO_HEADERS for name, _ in headers)


def _decode_with_nan(value: bytes, shape: Any, failure: Exception) -> Any:
    """NaN is not JSON, but it is how Python's own encoder writes a missing score."""
    if b"NaN" in value:
        with suppress(ValueError, RecursionError):
            return converted(lenient_json(value.decode()), shape)
    if isinstance(failure, RecursionError):
        raise Rejection("not_json", "the JSON is nested too deeply")
    if isinstance(failure, UnicodeError):
        raise Rejection("not_json", "the text is not UTF-8")
    raise Rejection("not_json", str(failure))


class RegistryDecoder:
    """Decodes framed values as `shape`, and passes the others to `unframed`."""

    def __init__(
        self,
        schema_of: Callable[[SchemaId], Schema],
        types_of: Callable[[Schema], Indexed],
        most_bytes: int,
        shape: Any,
        unframed: Decode,
    ) -> None:
        self._schema_of, self._types_of, self._most_bytes = schema_of, types_of, most_bytes
        self._shape, self._unframed = shape, unframed
        self._by_id: dict[bytes, Parse] = {}  # each takes all that follows its id
        self._of_protobuf: set[bytes] = set()

    def decode(self, value: bytes | None, headers: Headers = ()) -> Any:
        if value is None or len(value) > self._most_bytes:
            return self._unframed(value)  # which says what is wrong
        if not headers and (known := self._by_id.get(value[:_USUAL_ID])):
            return known(value[_USUAL_ID:])
        header = _id_header(headers) if headers else None
        frame = value if header is None else header
        length = _ID_LENGTHS.get(frame[:1])
        is_foreign = value.startswith(_LONG_ID) or (headers and _has_apicurio_id(headers))
        if header is None and (length is None or is_foreign):
            return self._unframed(value, headers)
        if length is None or len(frame) < length:
            raise Rejection("schema_registry", "its schema id is cut short, or of an unknown kind")
        written, rest = frame[:length], frame[length:]
        if written not in self._by_id:
            self._by_id[written] = self._decoder(written)
        if header is not None:
            indexes = _message_indexes(rest)[1] if written in self._of_protobuf else 0
            rest = rest[:indexes] + value
        return self._by_id[written](rest)

    def _decoder(self, written: bytes) -> Parse:
        schema_id = UUID(bytes=written[1:]) if written[0] else int.from_bytes(written[1:])
        schema = self._schema_of(schema_id)
        if schema.format == "PROTOBUF":
            self._of_protobuf.add(written)
            return self._protobuf_decoder(schema)
        if schema.format == "AVRO":
            from streamacc._records.avro import avro_decoder

            return _shaped(avro_decoder(schema.parts), self._shape)
        return json_decoder(self._most_bytes, self._shape)

    def _protobuf_decoder(self, schema: Schema) -> Parse:
        indexed = self._types_of(schema)

        @lru_cache
        def decoder_at(indexes: tuple[int, ...]) -> Parse:
            return _shaped(indexed(indexes), self._shape)

        def decode(rest: bytes) -> Any:
            indexes, length = _FIRST_TYPE if rest and not rest[0] else _message_indexes(rest)
            return decoder_at(indexes)(rest[length:])

        return decode


def _id_header(headers: Headers) -> bytes | None:
    """Of several, the last counts: a program that passes headers on adds its own after them."""
    return next((text for name, text in reversed(headers) if name == _ID_HEADER), None)


def _message_indexes(data: bytes) -> tuple[tuple[int, ...], int]:
    """A count and then so many indexes, as zigzag varints. Also gives their length in bytes."""
    numbers: list[int] = []
    number = shift = 0
    for length, byte in enumerate(data[:_LONGEST_INDEXES], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number >> 1 ^ -(number & 1))
            number = shift = 0
            if len(numbers) == 1 + numbers[0]:
                return tuple(numbers[1:]) or (0,), length
    raise Rejection("schema_registry", "no Protobuf message indexes follow its schema id")


def unframed_decoder(most_bytes: int, shape: Any, parse: Parse) -> Decode:
    """A value of no bytes is sound here, since that is how Protobuf writes all zeros."""
    parse = _shaped(parse, shape)

    def decode(value: bytes | None, headers: Headers = ()) -> Any:
        if value is None or len(value) > most_bytes:
            raise _wrong_size(value, most_bytes)
        _refuse_framed(value, headers)
        return parse(value)

    return decode


def _shaped(parse: Parse, shape: Any) -> Parse:
    """A schema has every field in every record, so those that are empty count as left out."""
    if shape is Any:
        return parse

    def parse_shaped(payload: bytes) -> Any:
        plain = parse(payload)
        if type(plain) is dict and not all(plain.values()):
            plain = {k: v for k, v in plain.items() if v or (v == 0 and k != "timestamp")}
        return converted(plain, shape)

    return parse_shaped


def as_written(number: float) -> float:
    """The number of up to six decimals that a 32-bit float stands for, if there is one.

    Such a float cannot hold 0.7, and what it holds instead is below a threshold of 0.7.
    """
    if not -1e9 < number < 1e9:
        return number
    short = round(number * 1e6) / 1e6
    return short if abs(short - number) <= abs(number) * _FLOAT32_PRECISION else number


def converted(plain: Any, shape: Any) -> Any:
    try:
        return msgspec.convert(plain, shape)
    except msgspec.ValidationError as error:
        raise Rejection("invalid_record", str(error)) from None
