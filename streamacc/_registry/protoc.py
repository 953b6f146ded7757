"""Compiles Protobuf schemas with protoc, which also checks those that come compiled."""

import base64
import binascii
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError
from google.type import date_pb2  # type: ignore[import-untyped]

from streamacc._records.decoding import Schema

# What a schema may import unasked: Confluent's own files, and google/type.
_BUILT_IN = (
    f"-I{Path(__file__).with_name('protos')}",
    f"-Igoogle/type={Path(date_pb2.__file__).parent}",
)

# A registry writes a map as a nested message with this option, which protoc refuses in text. So
# an option that means nothing to us stands in for it until the file is compiled.
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\b")
_STAND_IN = "option no_standard_descriptor_accessor"


class InvalidSchema(Exception):
    pass


def from_registry(sources: Mapping[str, str]) -> Schema:
    """Takes files by the names that import them, the main one last.

    Confluent's registry gives each as text. Others give what the producer gave them, which may
    be a descriptor in base64.
    """
    compiled = FileDescriptorSet()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        for name, source in sources.items():
            path = (folder / name).resolve()
            if not path.is_relative_to(folder):
                raise InvalidSchema(f'"{name}" is not a name that a schema can import')
            try:
                file = FileDescriptorProto.FromString(base64.b64decode(source, validate=True))
            except (binascii.Error, DecodeError, ValueError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(_MAP_ENTRY.sub(_STAND_IN, source), encoding="utf-8")
            else:
                file.name = name
                compiled.file.append(file)
        return _compile(folder, [name], compiled)


def from_file(path: Path) -> Schema:
    """Takes a .proto file, or a descriptor set as `protoc --descriptor_set_out` writes it."""
    content = path.read_bytes()
    if path.suffix == ".proto":
        return _compile(path.parent, [path.name], FileDescriptorSet())
    try:
        compiled = FileDescriptorSet.FromString(content)
    except DecodeError:
        raise InvalidSchema("it is neither a .proto file nor a descriptor set") from None
    return _compile(path.parent, [file.name for file in compiled.file], compiled)


def _compile(folder: Path, names: list[str], compiled: FileDescriptorSet) -> Schema:
    with tempfile.TemporaryDirectory() as temporary:
        given, made = Path(temporary, "given"), Path(temporary, "made")
        given.write_bytes(compiled.SerializeToString())
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "-I.", *_BUILT_IN]
        command += [f"--descriptor_set_in={given}", f"--descriptor_set_out={made}"]
        command += ["--include_imports", *names]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        complaint = " ".join(done.stderr.decode(errors="replace").split())
        if done.returncode < 0:  # killed, which says nothing of the schema
            raise OSError(f"protoc was stopped by signal {-done.returncode}")
        if done.returncode:
            raise InvalidSchema(complaint)
        files = FileDescriptorSet.FromString(made.read_bytes()).file
    _restore_maps(message for file in files for message in file.message_type)
    return Schema("PROTOBUF", tuple(file.SerializeToString() for file in files))


def _restore_maps(messages: Iterable[DescriptorProto]) -> None:
    for message in messages:
        if message.options.no_standard_descriptor_accessor and message.name.endswith("Entry"):
            message.options.map_entry = True
        _restore_maps(message.nested_type)
