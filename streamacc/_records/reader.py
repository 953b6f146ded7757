"""The one way from a topic's bytes to records: decode the value, then map it if need be."""

from contextlib import suppress
from functools import partial
from typing import Any

from streamacc._config.config import Config
from streamacc._config.mapping import InputSettings, input_of
from streamacc._config.presets import OPENTELEMETRY
from streamacc._errors import ConfigError
from streamacc._records.decoding import (
    Decode,
    Indexed,
    Parse,
    RegistryDecoder,
    Schema,
    SchemaId,
    Schemas,
    json_decoder,
    unframed_decoder,
)
from streamacc._records.mapper import Mapper, Raw, SetAside
from streamacc._records.open_inference import response_from_protobuf
from streamacc._records.otlp import logs_from_protobuf
from streamacc._records.record import Headers, LabelRecord, Record
from streamacc._records.rejection import Rejection
from streamacc._records.unset import UnsetOutputs

# The presets whose sources write either JSON or a Protobuf of their own.
_PROTOBUF_OF = {
    "open-inference": response_from_protobuf,
    "seldon-core-2": response_from_protobuf,
    OPENTELEMETRY: logs_from_protobuf,
}


class TopicReader:
    """Without `schemas`, as for the lines of a file, values are JSON whatever the topic holds.

    Reading raises a Rejection, or SchemaUnavailable if the record must wait.
    """

    def __init__(self, config: Config, topic: str, schemas: Schemas | None = None) -> None:
        native = LabelRecord if topic in config.kafka.truth_topics else Record
        settings = input_of(config.inputs, topic) or InputSettings()
        self.unset = UnsetOutputs(topic, settings)
        shape = Any if settings.maps else native
        self.decode = _decoder(config, topic, settings, schemas, shape, self.unset)
        self.mapper = Mapper(config, topic, settings, self.decode) if settings.maps else None
        self.rows_stand_alone = settings.rows_stand_alone
        self._decode_any = json_decoder(config.limits.record_bytes, Any)

    def records(self, key: Raw, value: Raw, headers: Headers, aside: SetAside = None) -> list[Any]:
        if self.mapper is None:
            return [self.decode(value, headers)]
        return self.mapper(key, value, headers, aside)

    def remains(self, key: Raw, value: Raw, headers: Headers) -> list[Record]:
        """Of a value that could not be read, enough to tell its domains and its size, if any."""
        if self.mapper:
            return self.mapper.remains(key, value, headers)
        with suppress(Rejection):
            found = self._decode_any(value, headers)
            if type(found) is dict and type(found.get("domain")) is str:
                keys = found.keys() & {"domain", "id", "ids", "outputs", "classifier"}
                return [Record(**{name: found[name] for name in keys})]
        return []


def _decoder(
    config: Config,
    topic: str,
    settings: InputSettings,
    schemas: Schemas | None,
    shape: Any,
    unset: UnsetOutputs,
) -> Decode:
    most_bytes = config.limits.record_bytes
    decode = json_decoder(most_bytes, shape)
    if schemas is None:
        return decode
    own = None if settings.descriptor else _PROTOBUF_OF.get(settings.preset or "")
    if settings.descriptor is not None:
        decode = unframed_decoder(most_bytes, shape, _described(topic, settings, schemas, unset))
    elif own:
        decode = _json_or(unframed_decoder(most_bytes, shape, own), decode)
    elif settings.message and config.schema_registry is None:
        raise ConfigError(f"inputs.{topic}.message: it needs a `descriptor`, or schema_registry")

    def schema_of(schema_id: SchemaId) -> Schema:
        """A preset knows its own Protobuf, so it needs no registry to read past the frame."""
        if config.schema_registry is None:
            return Schema("PROTOBUF", ())
        return schemas.registered(schema_id, topic)

    def types_of(schema: Schema) -> Indexed:
        from streamacc._records.protobuf import ProtobufSchema

        if own:
            return lambda _: own
        return partial(ProtobufSchema(schema.parts, unset).indexed, preferred=settings.message)

    if config.schema_registry is None and not own:
        return decode
    return RegistryDecoder(schema_of, types_of, most_bytes, shape, decode).decode


def _described(topic: str, settings: InputSettings, schemas: Schemas, unset: UnsetOutputs) -> Parse:
    from streamacc._records.protobuf import ProtobufSchema

    schema = ProtobufSchema(schemas.described(str(settings.descriptor)).parts, unset)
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
