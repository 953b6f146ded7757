"""Reads the answer to an audit request."""

from typing import Any

import msgspec

from streamacc._config.config import Config
from streamacc._pipeline.messages import Answer
from streamacc._pipeline.reading.domain import DomainReader
from streamacc._pipeline.reading.outputs import OutputReader
from streamacc._pipeline.reading.record import Id, checked_id, checked_name
from streamacc._pipeline.reading.rejection import Rejection


class AnswerRecord(msgspec.Struct):
    domain: str
    id: Id
    label: str | bool | float
    outputs: dict[str, Any] | None = None


def read_answer(record: AnswerRecord, config: Config) -> Answer:
    longest = config.limits.name_length
    domain = checked_name(record.domain, "domain", longest)
    reader = DomainReader(config, domain)
    label = OutputReader(reader.settings, "").label(record.label)
    if label is None or label < 0:
        message = "an answer's label is one of the domain's `classes` or `aliases`"
        raise Rejection("invalid_output", message, record.label)
    outputs = None
    if record.outputs:
        layout = reader.layout(tuple(record.outputs))
        outputs = layout.classifiers, tuple(layout.row(record.outputs))
    return Answer(domain, config.labelling(domain), checked_id(record.id, longest), label, outputs)
