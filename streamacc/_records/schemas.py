"""What decoding needs from outside: the schemas that binary values were written with."""

from typing import Literal, NamedTuple, Protocol, TypeAlias
from uuid import UUID

from streamacc._errors import StreamaccError

SchemaId: TypeAlias = int | UUID


class Schema(NamedTuple):
    """Each part comes after those that it refers to, so the schema itself is the last.

    A part is JSON text for Avro, and a serialized FileDescriptorProto for Protobuf.
    """

    format: Literal["AVRO", "PROTOBUF", "JSON"]
    parts: tuple[bytes, ...]


class SchemaUnavailable(StreamaccError):
    """The schema cannot be had just now. The record is not at fault, so it must wait."""


class Schemas(Protocol):
    def registered(self, schema_id: SchemaId) -> Schema:
        """Raises a Rejection for an id that is unknown, or else SchemaUnavailable."""

    def described(self, path: str) -> Schema:
        """The Protobuf schema in a file that the config names."""
