"""Protobuf classes for tests to write with."""

import tempfile
from pathlib import Path

from google.protobuf import descriptor_pool, message_factory

from streamacc._registry import protoc


def message_class(name, text, **imported):
    """The class of a message, from the text of a .proto file and of those that it imports."""
    with tempfile.TemporaryDirectory() as folder:
        for stem, source in (imported | {"main": text}).items():
            Path(folder, f"{stem}.proto").write_text(f'syntax = "proto3"; {source}')
        schema = protoc.from_file(Path(folder, "main.proto"))
    pool = descriptor_pool.DescriptorPool()
    for part in schema.parts:
        pool.AddSerializedFile(part)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
