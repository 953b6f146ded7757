"""Finds the examples in a model server's response, in any of the protocols that servers speak."""

from typing import Any

from streamacc._records.class_order import ClassOrder
from streamacc._records.envelopes import tensor_rows


class ScoresByClass(dict[str, Any]):
    """Its keys are the domain's own classes, so no alias applies to them."""


def response_rows(response: Any, order: ClassOrder | None) -> Any:
    """A list or a tensor, if all is well. With `order`, scores that have names go by them."""
    if type(response) is not dict:
        return None
    if type(data := response.get("data")) is dict and data.keys() & {"ndarray", "tensor"}:
        return _seldon_rows(data, order)
    if (predictions := response.get("predictions")) is not None:
        return predictions
    outputs = response.get("outputs")
    if type(outputs) is list and outputs and _is_tensor(outputs[0]):
        return (order and _data_frame_rows(outputs, order)) or outputs[0]
    return outputs  # TensorFlow Serving's columnar form: one tensor, as nested lists


def _seldon_rows(data: dict[str, Any], order: ClassOrder | None) -> Any:
    rows, tensor, names = data.get("ndarray"), data.get("tensor"), data.get("names")
    if rows is None and type(tensor) is dict:
        rows = tensor_rows({"shape": tensor.get("shape"), "data": tensor.get("values")})
    classes = order.named(names) if order and type(names) is list else None
    if classes is None or type(rows) is not list:
        return rows
    return [_by_class(classes, row) for row in rows]


def _data_frame_rows(tensors: list[Any], order: ClassOrder) -> list[Any] | None:
    """KServe writes a data frame as one tensor for each column."""
    shape = tensors[0]["shape"]
    is_column = type(shape) is list and shape[1:] in ([], [1])
    alike = (_is_tensor(t) and t["shape"] == shape and _fits(t, shape) for t in tensors)
    if len(tensors) == 1 or not is_column or not all(alike):
        return None
    rows = [list(row) for row in zip(*map(tensor_rows, tensors), strict=True)]
    if classes := order.named([tensor.get("name") for tensor in tensors]):
        return [_by_class(classes, row) for row in rows]
    if rows and all(map(_sums_to_one, rows)):
        order.note_unknown_columns()
    return None


def _by_class(classes: list[str], row: Any) -> Any:
    scores = [row] if type(row) is float else row
    is_named = type(scores) is list and len(scores) == len(classes)
    is_label = is_named and len(scores) == 1 and type(scores[0]) is not float
    return ScoresByClass(zip(classes, scores, strict=True)) if is_named and not is_label else row


def _fits(tensor: dict[str, Any], shape: list[Any]) -> bool:
    return type(data := tensor.get("data")) is list and [len(data)] == shape[:1]


def _is_tensor(item: Any) -> bool:
    return type(item) is dict and "shape" in item


def _sums_to_one(row: list[Any]) -> bool:
    return all(type(score) is float for score in row) and abs(sum(row) - 1) < 1e-3
