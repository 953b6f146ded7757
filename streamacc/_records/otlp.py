"""OpenTelemetry's logs, in either encoding of OTLP."""

import base64
from collections.abc import Iterator
from typing import Any

from streamacc._records.rejection import Rejection


def logs_from_protobuf(payload: bytes) -> Any:
    """The same logs as OTLP's JSON gives them."""
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

    from streamacc._records.protobuf import parser

    return parser(LogsData, _as_json)(payload)


def _as_json(message: Any) -> dict[str, Any]:
    from google.protobuf.json_format import MessageToDict

    logs = MessageToDict(message, use_integers_for_enums=True)
    logs.setdefault("resourceLogs", [])
    for _, _, record in _records(logs):
        for key in record.keys() & {"traceId", "spanId"}:  # OTLP has hex where Protobuf has base64
            record[key] = base64.b64decode(record[key]).hex()
    return logs


def log_rows(logs: Any) -> list[dict[str, Any]]:
    """Each log record, with its `attributes` and those of its `resource` as plain objects."""
    try:
        return [_row(*each) for each in _records(logs)]
    except (AttributeError, KeyError, TypeError):
        raise Rejection("invalid_record", "the value is not a batch of OTLP logs") from None


def _row(resource: Any, scope: Any, record: Any) -> dict[str, Any]:
    span = record.get("spanId") or ""
    plain = {"attributes": _attributes(record), "resource": _attributes(resource), "scope": scope}
    return {**record, **plain, "spanId": span if span.strip("0") else None}


def _records(logs: Any) -> Iterator[tuple[Any, Any, Any]]:
    for of_resource in logs["resourceLogs"]:
        for of_scope in of_resource.get("scopeLogs") or ():
            for record in of_scope.get("logRecords") or ():
                yield of_resource.get("resource") or {}, of_scope.get("scope"), record


def _attributes(owner: Any) -> dict[str, Any]:
    """A value is written as {"stringValue": ...}, or the like for its own type."""
    return {
        pair.get("key"): next(iter((pair.get("value") or {}).values()), None)
        for pair in owner.get("attributes") or ()
    }
