"""The wrappings that serving systems put around outputs: CloudEvents and tensors."""

import base64
import math
from typing import Any

from streamacc._config.expressions import Scope
from streamacc._records.record import Decode
from streamacc._records.rejection import Rejection


def is_binary_event(headers: dict[str, str]) -> bool:
    """Whether a CloudEvent's attributes are in the headers and the value is its bare data."""
    structured = headers.get("content-type", "").lower().startswith("application/cloudevents")
    return "ce_type" in headers and not structured


def attributes_as_headers(event: Any) -> Scope:
    """A structured CloudEvent's attributes, under the names that binary mode gives them."""
    if not isinstance(event, dict) or "specversion" not in event:
        message = "it is not a CloudEvent: there is no ce_type header, nor a specversion field"
        raise Rejection("invalid_record", message)
    return {f"ce_{name}": item for name, item in event.items() if name != "data"}


def event_data(event: dict[str, Any], decode: Decode) -> Any:
    data = event.get("data")
    if isinstance(data, str):  # JSON that was sent under another content type
        return decode(data.encode())
    if (encoded := event.get("data_base64")) is None:
        return data
    try:
        return decode(base64.b64decode(encoded))
    except (ValueError, TypeError):
        raise Rejection("invalid_record", "the event's data_base64 is not base64") from None


def tensor_rows(tensor: dict[str, Any]) -> list[Any]:
    """Cuts row-major `data`, flat or nested, along the first dimension of `shape`."""
    shape, data = tensor["shape"], tensor.get("data")
    if not isinstance(data, list):
        raise Rejection("invalid_record", "the tensor has no list of `data`; binary is not read")
    while data and all(type(item) is list for item in data):
        data = [element for item in data for element in item]
    sizes = isinstance(shape, list) and len(shape) < 9 and all(type(n) is int for n in shape)
    if not sizes or min(shape, default=0) < 0 or math.prod(shape) != len(data):
        raise Rejection("invalid_record", "the tensor's `shape` does not fit its `data`")
    width = math.prod(shape[1:])
    if width <= 1:
        return data
    return [data[start : start + width] for start in range(0, len(data), width)]
