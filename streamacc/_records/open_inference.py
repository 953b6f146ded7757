"""A response of the Open Inference Protocol in Protobuf, as its JSON form would give it."""

import base64
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from streamacc._records.floats import widened

# The protocol's messages, as far as we read them: each field's number and type. * repeats.
_MESSAGES = {
    "ModelInferResponse": {
        "model_name": (1, "string"),
        "model_version": (2, "string"),
        "id": (3, "string"),
        "parameters": (4, "*Parameter"),
        "outputs": (5, "*Tensor"),
        "raw_output_contents": (6, "*bytes"),
    },
    "Tensor": {
        "name": (1, "string"),
        "datatype": (2, "string"),
        "shape": (3, "*int64"),
        "contents": (5, "Contents"),
    },
    "Contents": {
        "bools": (1, "*bool"),
        "ints": (2, "*int32"),
        "longs": (3, "*int64"),
        "unsigned_ints": (4, "*uint32"),
        "unsigned_longs": (5, "*uint64"),
        "floats": (6, "*float"),
        "doubles": (7, "*double"),
        "texts": (8, "*bytes"),
    },
    "Parameter": {"key": (1, "string"), "value": (2, "Choice")},
    "Choice": {"flag": (1, "bool"), "number": (2, "int64"), "text": (3, "string")},
}
_RAW_TYPES = {
    "BOOL": "?",
    "FP16": "<f2",
    "FP32": "<f4",
    "FP64": "<f8",
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
}


def response_from_protobuf(payload: bytes) -> dict[str, Any]:
    response: dict[str, Any] = _decoder()(payload)
    raw = iter(response.pop("raw_output_contents"))
    for tensor in response["outputs"]:
        tensor["data"] = _data(tensor["datatype"], tensor.pop("contents") or {}, next(raw, None))
    response["parameters"] = {
        pair["key"]: next((v for v in (pair["value"] or {}).values() if v is not None), None)
        for pair in response["parameters"]
    }
    return response


def _data(datatype: str, contents: dict[str, Any], written: str | None) -> list[Any] | None:
    """None if it cannot be read, which matters only if this is the tensor that is wanted."""
    try:
        if written is None and contents.get("texts"):
            return [base64.b64decode(text).decode() for text in contents["texts"]]
        if written is None:
            return list(max(contents.values(), key=len, default=[]))
        raw = base64.b64decode(written)
        if datatype == "BYTES":
            return _raw_texts(raw)
        data: list[Any] = widened(np.frombuffer(raw, _RAW_TYPES[datatype])).tolist()
    except (KeyError, ValueError, struct.error):
        return None
    return data


def _raw_texts(raw: bytes) -> list[str]:
    texts, start = [], 0
    while start < len(raw):
        (length,) = struct.unpack_from("<I", raw, start)
        texts.append(struct.unpack_from(f"{length}s", raw, start + 4)[0].decode())
        start += 4 + length
    return texts


@cache
def _decoder() -> Callable[[bytes], Any]:
    from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
    from google.protobuf.descriptor_pb2 import FileDescriptorProto

    from streamacc._records.protobuf import ProtobufSchema

    file = FileDescriptorProto(name="open_inference.proto", package="inference")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, written) in fields.items():
            kind = written.removeprefix("*")
            label = Field.LABEL_OPTIONAL if kind == written else Field.LABEL_REPEATED
            field = message.field.add(name=name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = Field.TYPE_MESSAGE, f".inference.{kind}"
            else:
                field.type = Field.Type.Value(f"TYPE_{kind.upper()}")
    return ProtobufSchema([file.SerializeToString()]).named("inference.ModelInferResponse")
