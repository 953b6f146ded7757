"""The one way from a topic's bytes to records: decode the value, then map it if need be."""

from collections.abc import Callable
from typing import Any

from streamacc._config.config import Config
from streamacc._config.mapping import InputSettings, input_of
from streamacc._errors import ConfigError
from streamacc._records.mapping import Mapper, SetAside
from streamacc._records.open_inference import response_from_protobuf
from streamacc._records.otlp import logs_from_protobuf
from streamacc._records.record import Decode, Headers, LabelRecord, Record, json_decoder
from streamacc._records.rejection import Rejection
from streamacc._records.schemas import RegistryDecoder, Schemas, unframed_decoder

# The presets whose sources write either JSON or a Protobuf of their own.
_PROTOBUF_OF = {
    "open-inference": response_from_protobuf,
    "opentelemetry": logs_from_protobuf,
    "opentelemetry-evaluations": logs_from_protobuf,
}


class TopicReader:
    """Without `schemas`, as for the lines of a file, values are JSON whatever the topic holds.

    Reading raises a Rejection, or SchemaUnavailable if the record must wait.
    """

    def __init__(self, config: Config, topic: str, schemas: Schemas | None = None) -> None:
        native = LabelRecord if topic in config.kafka.truth_topics else Record
        settings = input_of(config.inputs, topic) or InputSettings()
        self.decode = _decoder(config, topic, settings, schemas, Any if settings.maps else native)
        self.mapper = Mapper(config, topic, settings, self.decode) if settings.maps else None
        self.rows_stand_alone = settings.rows_stand_alone

    def records(
        self,
        key: bytes | None,
        value: bytes | None,
        headers: Headers,
        set_aside: SetAside | None = None,
    ) -> list[Any]:
        if self.mapper is None:
            return [self.decode(value, headers)]
        return self.mapper(key, value, headers, set_aside)


def _decoder(
    config: Config, topic: str, settings: InputSettings, schemas: Schemas | None, shape: Any
) -> Decode:
    most_bytes = config.limits.record_bytes
    decode = json_decoder(most_bytes, shape)
    if schemas is None:
        return decode
    if settings.descriptor is not None:
        decode = unframed_decoder(most_bytes, shape, _described(topic, settings, schemas))
    elif from_protobuf := _PROTOBUF_OF.get(settings.preset or ""):
        decode = _json_or(unframed_decoder(most_bytes, shape, from_protobuf), decode)
    if config.schema_registry is None:
        return decode
    return RegistryDecoder(schemas, most_bytes, shape, decode)


def _described(topic: str, settings: InputSettings, schemas: Schemas) -> Callable[[bytes], Any]:
    from streamacc._records.protobuf import ProtobufSchema

    schema = ProtobufSchema(schemas.described(str(settings.descriptor)).parts)
    try:
        return schema.named(str(settings.message))
    except KeyError:
        raise ConfigError(
            f'inputs.{topic}.message: "{settings.message}" is not in {settings.descriptor}, '
            f"which has {', '.join(schema.names)}"
        ) from None


def _json_or(from_protobuf: Decode, from_json: Decode) -> Decode:
    def decode(value: bytes | None, headers: Headers = ()) -> Any:
        try:
            return from_json(value, headers)
        except Rejection as rejection:
            if rejection.reason != "not_json" or value is None or value.startswith(b"{"):
                raise
        return from_protobuf(value, headers)

    return decode
