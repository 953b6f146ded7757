"""Writes records as confluent-kafka's own serializers do, in each format and for two versions.

The second version of each schema adds a field before the others, and refers to another schema.
"""

import json
from functools import cache

from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import json_format

from tests.formats.messages import message_class

FORMATS = ("avro", "protobuf", "json")
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
_IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}

_AVRO_OUTPUTS = {
    "type": "record",
    "name": "Outputs",
    "fields": [
        {"name": "a", "type": "long"},
        {"name": "b", "type": "float"},
        {"name": "c", "type": ["null", "boolean"]},
    ],
}
_PROTOBUF_OUTPUTS = "message Outputs { int64 a = 1; float b = 2; optional bool c = 3; }"
_PROTOBUF_FIELDS = "string domain = 1; string id = 2; Outputs outputs = 3;"
_JSON = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}


class Producer:
    """`write` gives a record's value and headers."""

    def __init__(self, url, topic, form, version=1, in_header=False):
        self._client, self._topic = SchemaRegistryClient({"url": url}), topic
        self._settings = BY_TOPIC | (_IN_HEADER if in_header else {})
        self._added = {"region": "eu"} if version == 2 else {}
        self._serialize = getattr(self, f"_{form}")(version)

    def write(self, record):
        context = SerializationContext(self._topic, "value", headers=[])
        return self._serialize(self._added | record, context), context.headers

    def _avro(self, version):
        fields = [{"name": name, "type": "string"} for name in ("domain", "id")]
        references = []
        if version == 1:
            fields.append({"name": "outputs", "type": _AVRO_OUTPUTS})
        else:
            region = {"name": "region", "type": "string", "default": ""}
            fields = [region, *fields, {"name": "outputs", "type": "Outputs"}]
            subject = f"{self._topic}-outputs"
            self._client.register_schema(subject, Schema(json.dumps(_AVRO_OUTPUTS), "AVRO"))
            references.append(SchemaReference("Outputs", subject, 1))
        text = json.dumps({"type": "record", "name": "Example", "fields": fields})
        return AvroSerializer(self._client, Schema(text, "AVRO", references), conf=self._settings)

    def _protobuf(self, version):
        kind = _example_class(version)
        serialize = ProtobufSerializer(kind, self._client, self._settings)
        return lambda record, context: serialize(json_format.ParseDict(record, kind()), context)

    def _json(self, version):
        schema = _JSON | {"title": "Example", "description": f"Version {version}"}
        return JSONSerializer(json.dumps(schema), self._client, conf=self._settings)


@cache
def _example_class(version):
    if version == 1:
        example = f"{_PROTOBUF_OUTPUTS} message Example {{ {_PROTOBUF_FIELDS} }}"
        return message_class("Example", example)
    example = f'import "outputs.proto"; message Example {{ string region = 4; {_PROTOBUF_FIELDS} }}'
    return message_class("Example", example, outputs=_PROTOBUF_OUTPUTS)
