"""Finds the examples in what model servers log: CloudEvents, tensors and responses.

Servers tell classes by position, or by names beside the scores, so it finds the classes too.
"""

import base64
import logging
import math
from collections.abc import Sequence
from typing import Any

from streamacc._config.domain import DomainSettings
from streamacc._config.expressions import Scope
from streamacc._config.mapping import InputSettings
from streamacc._config.spelling import as_number, spelling
from streamacc._records.decoding import Decode
from streamacc._records.rejection import Rejection
from streamacc._records.shapes import ScoredClass, unwrapped

log = logging.getLogger(__name__)


class ClassOrder:
    """For one domain, as one topic writes it."""

    def __init__(self, domain: DomainSettings, topic: str, settings: InputSettings) -> None:
        self._topic = topic
        self._classes = classes = domain.classes or domain.class_names
        self._takes_scores = domain.known_positive is not None
        self._warned: set[str] = set()

        numbered = {spelt: domain.class_names[n] for spelt, n in domain.class_numbers.items()}
        declared = {spelling(name): name for name in classes}
        declared |= {spelling(a): numbered[spelling(c)] for a, c in domain.aliases_of().items()}
        aliased = {
            spelling(alias): name
            for alias, meaning in settings.aliases.items()
            if (name := (numbered | declared).get(spelling(meaning)))
        }
        places = {str(place): name for place, name in enumerate(classes)}
        self._by_name = {
            "indexes": numbered | declared | places,
            "labels": places | numbered | declared,
            None: numbered | places | declared,
        }[settings.whole_numbers] | aliased

        names = (*declared, *domain.aliased, *domain.abstain, *settings.aliases)
        is_open = settings.is_serving and all(as_number(spelling(x)) is None for x in names)
        is_open = is_open and settings.whole_numbers is None
        self._by_index = settings.whole_numbers == "indexes" or (is_open and not self._takes_scores)
        self._is_ambiguous = is_open and classes != domain.class_names and not domain.range
        # Scores that are keyed by number stand in the same order as a list of them would.
        self._places = {n: self._by_name[n] for n in places if self._by_index or is_open}

    def named(self, names: Sequence[Any]) -> list[str] | None:
        """The classes of columns of scores, if each column's name gives another one."""
        found = [self._by_name.get(spelling(str(name)), "") for name in names]
        # A lone column called 0 is a data frame's way to have no name.
        if len(names) == 1 and as_number(str(names[0])) is not None:
            return None
        return found if all(found) and 0 < len(found) == len(set(found)) else None

    def without_indexes(self, output: Any) -> Any:
        """The output with classes in place of indexes, or None if it holds none."""
        if type(output) not in (dict, list):
            return self._class_at(output)
        if isinstance(scored := unwrapped(output), ScoredClass):
            label = self._class_at(scored.label)
            return label and {"label": label, "score": scored.confidence}
        if type(scored) is dict and scored and scored.keys() <= self._places.keys():
            by_class = {self._places[place]: score for place, score in scored.items()}
            return by_class if len(by_class) == len(scored) else None
        return None

    def _class_at(self, number: Any) -> str | None:
        if type(number) is float and not self._takes_scores and number.is_integer():
            number = int(number)
        if type(number) not in (int, str) or not (found := self._places.get(str(number).strip())):
            return None
        if self._is_ambiguous and not self._by_index:
            raise Rejection(
                "invalid_output",
                f'"{self._classes[0]}" is first in `classes` and positive, so it may be 0 or 1; '
                f"set inputs.{self._topic}.whole_numbers to indexes or to labels",
            )
        return found if self._by_index else None

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("inputs.%s: %s", self._topic, message)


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
        order.warn(
            "the tensors look like one class's scores each, but their names are not the classes', "
            "so the first counts as the positive class's; name them under `aliases`"
        )
    return None


def _by_class(classes: list[str], row: Any) -> Any:
    scores = [row] if type(row) is float else row
    is_named = type(scores) is list and len(scores) == len(classes)
    is_class = is_named and len(scores) == 1 and type(scores[0]) is not float
    return ScoresByClass(zip(classes, scores, strict=True)) if is_named and not is_class else row


def _fits(tensor: dict[str, Any], shape: list[Any]) -> bool:
    return type(data := tensor.get("data")) is list and [len(data)] == shape[:1]


def _is_tensor(item: Any) -> bool:
    return type(item) is dict and "shape" in item


def _sums_to_one(row: list[Any]) -> bool:
    return all(type(score) is float for score in row) and abs(sum(row) - 1) < 1e-3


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
