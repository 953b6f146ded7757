"""The audit's side of counting: samples of ids, and answers, on their way to the owner."""

from collections.abc import Sequence
from zlib import crc32

from streamacc._config.config import Config
from streamacc._kinds import KINDS
from streamacc._kinds.decoder import Decoder
from streamacc._kinds.reader import CellReader
from streamacc._labels.audit.sample import Sampler
from streamacc._records.attributes import Fields
from streamacc._records.batch import TRUTH, Examples, checked_id
from streamacc._records.record import AnswerRecord
from streamacc._records.rejection import Rejection
from streamacc._summaries.key import TableKey
from streamacc._summaries.segments import SegmentKey, tags_of
from streamacc._wire.counts import Answer, Sampled
from streamacc._wire.framing import key_of
from streamacc._wire.monitors import SKIPPED


class Sampling:
    """It starts a new sample with each pane of the clock."""

    def __init__(self, config: Config, domain: str, run: str) -> None:
        self._origin = {"run": run, "domain": domain, "classes_hash": config.classes_hash(domain)}
        self._window = config.domain(domain).window
        self._kind, self._fields = KINDS[config.domain(domain).kind], config.domain(domain).segments
        self._pane = -1
        self._sampler: Sampler | None = None

    def offer(self, counted: Sequence[tuple[Examples, float]], now: float) -> Sampled:
        """All that has been sampled in this pane, with these examples and their times."""
        if self._sampler is None or self._window.pane_at(now) > self._pane:
            self._pane = self._window.pane_at(now)
            self._sampler = Sampler(crc32(key_of(*self._origin.values(), self._pane)), self._kind)
        for examples, time in counted:
            ids, tags = list(examples.ids), tags_of(examples.values_of(self._fields))
            self._sampler.offer(
                examples.classifiers, examples.cells, ids, time, tags, examples.context
            )
        start, end = (pane * self._window.pane_seconds for pane in (self._pane, self._pane + 1))
        return Sampled(**self._origin, start=start, end=end, sample=self._sampler.sample())


def read_answer(record: AnswerRecord, config: Config) -> Answer:
    longest = config.limits.name_length
    domain, decoder = record.domain, Decoder(config, TableKey(record.domain))
    if record.skip == (record.label is not None):
        raise Rejection("invalid_record", 'an answer has either a `label` or `"skip": true`')
    addressed = domain, config.classes_hash(domain), checked_id(record.id, longest)
    if record.label is None:
        return Answer(*addressed, SKIPPED)
    label = class_of(record.label, decoder.kind.reader(decoder.settings, TRUTH))
    if not record.outputs:
        return Answer(*addressed, label)
    layout, (fields, _) = decoder.layout_of(record.outputs), Fields.of(decoder.settings)
    values = zip(fields.names, fields.row(record.segments), strict=True)
    # With no `segments` at all, it is not known to be of the segment with no value.
    tags = {f: SegmentKey.of(f, value).tag for f, value in values} if record.segments else None
    return Answer(*addressed, label, (layout.classifiers, tuple(layout.row(record.outputs))), tags)


def class_of(written: object, reader: CellReader) -> int:
    """The class that a true label names."""
    label = reader.label(written) if isinstance(written, str | int | float) else None
    if label is None or label < 0:
        message = f"a true label is {reader.expected}"
        raise Rejection("invalid_output", message, written)
    return label
