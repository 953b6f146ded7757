"""Single Avro and Protobuf records, beside the bare poll loop on the same topic."""

import io
import json
import subprocess

import fastavro

from benchmarks.speed import traffic
from benchmarks.speed.measure import cpu_seconds, deployment, peer_rate, started, until_counted
from benchmarks.speed.throughput import compare
from tests.formats.messages import message_class
from tests.support.programs import require
from tests.support.registry import StandIn

_RECORDS = 500_000
_BETWEEN_RECORDS = "<end of record>"


def run(broker, folder) -> None:
    for form, writer in ("Avro", _avro), ("Protobuf", _protobuf):
        for kind, outputs, target in (
            ("labels", traffic.labels, 0.6),
            ("scores", traffic.scores, 0.4),
        ):
            with (
                StandIn() as registry,
                deployment(broker, folder, schema_registry={"url": registry.url}) as deployed,
            ):
                schema, write = writer(kind)
                prefix = b"\0" + registry.register("outputs", schema)["id"].to_bytes(4)
                _produce(deployed, (prefix + write(r) for r in traffic.singles(_RECORDS, outputs)))
                instance, imports = started(deployed)
                until_counted(instance, _RECORDS)
                ours = _RECORDS / (cpu_seconds(instance) - imports)
                instance.stop()
                bare = peer_rate("bare_poll", deployed, _RECORDS)
            compare(f"one example a record in {form}, {kind} ÷ bare poll", ours, bare, target)


def _avro(kind: str):
    outputs = {"type": "map", "values": "int" if kind == "labels" else "double"}
    types = {"domain": "string", "id": "string", "outputs": outputs}
    fields = [{"name": name, "type": written} for name, written in types.items()]
    schema = {"type": "record", "name": "Example", "fields": fields}
    parsed = fastavro.parse_schema(schema)

    def write(record: dict) -> bytes:
        fastavro.schemaless_writer(payload := io.BytesIO(), parsed, record)
        return payload.getvalue()

    return {"schema": json.dumps(schema)}, write


def _protobuf(kind: str):
    outputs = f"map<string, {'int32' if kind == 'labels' else 'double'}> outputs = 3;"
    text = f"message Example {{ string domain = 1; string id = 2; {outputs} }}"
    example = message_class("Example", text)
    schema = {"schema": f'syntax = "proto3"; {text}', "schemaType": "PROTOBUF"}
    return schema, lambda record: b"\0" + example(**record).SerializeToString()


def _produce(deployed, values) -> None:
    command = [require("kcat"), "-P", "-b", deployed.broker.bootstrap, "-t", deployed.input]
    joined = _BETWEEN_RECORDS.encode().join(values)
    subprocess.run([*command, "-D", _BETWEEN_RECORDS], input=joined, check=True)
