"""The audit's side of counting: samples of ids, and answers, on their way to the owner."""

from collections.abc import Sequence
from zlib import crc32

from streamacc._config.config import Config
from streamacc._kinds.decoder import Decoder
from streamacc._kinds.reader import CellReader
from streamacc._labels.audit.sample import Sampler
from streamacc._labels.evidence import SKIPPED
from streamacc._records.batch import TRUTH, Examples, checked_id
from streamacc._records.record import AnswerRecord
from streamacc._records.rejection import Rejection
from streamacc._summaries.key import TableKey
from streamacc._wire.counts import Answer, Sampled
from streamacc._wire.framing import key_of


class Sampling:
    """It starts a new sample with each pane of the clock."""

    def __init__(self, config: Config, domain: str, run: str) -> None:
        self._origin = {"run": run, "domain": domain, "classes_hash": config.classes_hash(domain)}
        self._window = config.domain(domain).window
        self._kind = config.domain(domain).kind
        self._pane = -1
        self._sampler: Sampler | None = None

    def offer(self, counted: Sequence[Examples], now: float) -> Sampled:
        """All that has been sampled in this pane, with these examples."""
        if self._sampler is None or self._window.pane_at(now) > self._pane:
            self._pane = self._window.pane_at(now)
            self._sampler = Sampler(crc32(key_of(*self._origin.values(), self._pane)), self._kind)
        for examples in counted:
            ids = list(examples.ids)
            self._sampler.offer(examples.classifiers, examples.cells, ids, examples.context)
        start, end = (pane * self._window.pane_seconds for pane in (self._pane, self._pane + 1))
        return Sampled(**self._origin, start=start, end=end, sample=self._sampler.sample())


def read_answer(record: AnswerRecord, config: Config) -> Answer:
    longest = config.limits.name_length
    domain, decoder = record.domain, Decoder(config, TableKey(record.domain))
    if record.skip == (record.label is not None):
        raise Rejection("invalid_record", 'an answer has either a `label` or `"skip": true`')
    if record.label is None:
        return Answer(domain, "", checked_id(record.id, longest), SKIPPED)
    label = class_of(record.label, decoder.kind.reader(decoder.settings, TRUTH))
    outputs = None
    if record.outputs:
        layout = decoder.layout_of(record.outputs)
        outputs = layout.classifiers, tuple(layout.row(record.outputs))
    return Answer(
        domain, config.classes_hash(domain), checked_id(record.id, longest), label, outputs
    )


def class_of(written: object, reader: CellReader) -> int:
    """The class that a true label names."""
    label = reader.label(written) if isinstance(written, str | int | float) else None
    if label is None or label < 0:
        message = f"a true label is {reader.expected}"
        raise Rejection("invalid_output", message, written)
    return label
