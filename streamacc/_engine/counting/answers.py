"""Reads the answer to an audit request."""

from streamacc._config.config import Config
from streamacc._examples.decoder import Decoder
from streamacc._examples.outputs import OutputReader
from streamacc._formats.record import AnswerRecord, checked_id, checked_name
from streamacc._formats.rejection import Rejection
from streamacc._wire.counts import Answer


def read_answer(record: AnswerRecord, config: Config) -> Answer:
    longest = config.limits.name_length
    domain = checked_name(record.domain, "domain", longest)
    reader = Decoder(config, domain)
    label = OutputReader(reader.settings, "").label(record.label)
    if label is None or label < 0:
        message = "an answer's label is one of the domain's `classes` or `aliases`"
        raise Rejection("invalid_output", message, record.label)
    outputs = None
    if record.outputs:
        layout = reader.layout(tuple(record.outputs))
        outputs = layout.classifiers, tuple(layout.row(record.outputs))
    return Answer(
        domain, config.classes_hash(domain), checked_id(record.id, longest), label, outputs
    )
