"""Reads late labels and audit answers, for the owners of their domains."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from streamacc._config.config import Config
from streamacc._config.domain import DomainSettings
from streamacc._config.monitors import TruthSettings
from streamacc._kinds.classes.kind import OutputReader, RatingReader, reader_of
from streamacc._kinds.decoder import Decoder
from streamacc._kinds.kind import CellReader
from streamacc._labels.late.memory import STEPS
from streamacc._labels.late.ranking import Ranking
from streamacc._labels.late.ratings import number_tags
from streamacc._labels.late.remembering import BLANK, Remembering
from streamacc._labels.reading import domain_reading
from streamacc._labels.rows import Rows, tickets_of
from streamacc._records.attributes import Fields
from streamacc._records.batch import TRUTH, checked_id
from streamacc._records.record import AnswerRecord, LabelRecord
from streamacc._records.rejection import Rejection
from streamacc._summaries.cells import cells_of, coarse
from streamacc._summaries.key import TableKey
from streamacc._summaries.scores import stored_steps
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.wide import Label
from streamacc._wire.counts import Answer, Remembered
from streamacc._wire.monitors import SKIPPED, RejectedLabels


class _Read(NamedTuple):
    label: int
    number: float | None = None  # as it came, where only the owner can tell if it is a rating


class LabelIntake:
    """Reads the late labels of every domain."""

    def __init__(
        self, config: Config, run: str, has_outputs: Callable[[str], bool] = lambda _: False
    ) -> None:
        self._config, self._run, self._has_outputs = config, run, has_outputs
        self._domains: dict[str, tuple[OutputReader, Remembering]] = {}
        self._arrived: dict[str, dict[tuple[str, float], _Read]] = {}  # by domain, id and time
        self._rejected: dict[str, tuple[float, RejectedLabels]] = {}  # by domain, up to what time
        self._unsent: dict[bytes, Remembered] = {}

    def take(self, records: Sequence[LabelRecord], stamped: float, now: float) -> None:
        """Take the labels that one Kafka record stands for, if every one of them is sound."""
        time = stamped if 0 < stamped < now else now
        try:
            labels = [self._read(record) for record in records]
        except Rejection:
            for domain, count in Counter(r.domain for r in records if not self._blank(r)).items():
                with suppress(Rejection):  # there is no such domain
                    self._note_rejected(domain, count, time)
            raise
        for domain, id_, label in labels:
            self._arrived.setdefault(domain, {})[id_, time] = label

    def flush(self, example_levels: Mapping[str, int], now: float) -> list[Remembered]:
        """A label whose rank is below the level of its domain's examples can match none."""
        messages = list(self._unsent.values())
        for domain, (_, remembering) in self._domains.items():
            labels = self._arrived.get(domain, {})
            cells = cells_of(np.array([read.label for read in labels.values()], np.int64)[:, None])
            ids, times = [id_ for id_, _ in labels], np.array([time for _, time in labels])
            tags = number_tags([read.number for read in labels.values()])
            rows = Rows(("label",), tickets_of(ids), times, cells, tags)
            if labels or now < remembering.end:
                messages += remembering.offer([rows], now, example_levels.get(domain, 0))
        self._arrived, self._unsent = {}, {}
        self._domains = {name: held for name, held in self._domains.items() if held[1].end > now}
        self._rejected = {name: held for name, held in self._rejected.items() if held[0] > now}
        return messages

    def _blank(self, record: LabelRecord) -> bool:
        """Whether it says that there is no label, so that none is lost with it."""
        held = self._domains.get(record.domain)
        return record.label is None or (held is not None and held[0].label(record.label) == -1)

    def _note_rejected(self, domain: str, labels: int, time: float) -> None:
        """Its owner must know, and may have a config under which they are sound."""
        step = self._admitted(domain, self._rejected).audit.span / STEPS
        end, before = self._rejected.get(domain, (0.0, RejectedLabels(time, time, 0)))
        if time >= end:
            end, before = time + step, RejectedLabels(time, time, 0)
        rejected = RejectedLabels(
            min(before.first, time), max(before.last, time), before.labels + labels
        )
        self._rejected[domain] = end, rejected
        note = Remembered(
            run=self._run,
            domain=domain,
            classes_hash="",
            only_positives=False,
            labels=True,
            end=end,
            number=0,
            level=0,
            rows=BLANK,
            rejected=rejected,
        )
        self._unsent[note.key] = note

    def _read(self, record: LabelRecord) -> tuple[str, str, _Read]:
        if record.id is None or record.label is None:
            message = (
                "a late label has a `domain`, an `id` and a `label`; `inputs` maps other shapes"
            )
            raise Rejection("invalid_record", message)
        domain = record.domain
        if domain not in self._domains:
            truth = self._truth_of(domain)
            self._domains[domain] = (
                reader_of(self._config.domain(domain), TRUTH),
                Remembering(self._config, domain, self._run, Ranking(truth, labels=True)),
            )
        id_ = checked_id(record.id, self._config.limits.name_length)
        return domain, id_, _true_label(record.label, self._domains[domain][0])

    def _admitted(self, domain: str, held: Collection[str]) -> DomainSettings:
        """Only domains with no outputs are held to limits.domains."""
        exempt = domain in held or domain in self._config.domains or self._has_outputs(domain)
        return Decoder(self._config, TableKey(domain), None if exempt else len(held)).settings

    def _truth_of(self, domain: str) -> TruthSettings:
        if (truth := self._admitted(domain, self._domains).truth) is None:
            message = "a late label's domain needs `truth: {reported, within}` in the config"
            raise Rejection("invalid_record", message, domain)
        return truth


def read_answer(record: AnswerRecord, config: Config, now: float | None = None) -> Answer:
    longest = config.limits.name_length
    domain, decoder = record.domain, Decoder(config, TableKey(record.domain))
    if record.skip == (record.label is not None):
        raise Rejection("invalid_record", 'an answer has either a `label` or `"skip": true`')
    addressed = domain, config.classes_hash(domain), checked_id(record.id, longest)
    answer = partial(Answer, *addressed, reading=domain_reading(config, domain), time=now)
    if record.label is None:
        return answer(SKIPPED, reopen=record.reopen)
    label, number = _true_label(record.label, decoder.kind.reader(decoder.settings, TRUTH))
    also = label.also if isinstance(label, Label) else ()
    answer = partial(answer, int(label), also=also, number=number)
    if not record.outputs:
        return answer()
    layout, (fields, _) = decoder.layout_of(record.outputs), Fields.of(decoder.settings)
    values = zip(fields.names, fields.row(record.segments), strict=True)
    # With no `segments` at all, it is not known to be of the segment with no value.
    tags = {f: SegmentKey.of(f, value).tag for f, value in values if record.segments is not None}
    cells = np.array(layout.row(record.outputs), layout.cell)
    outputs = layout.classifiers, tuple(coarse(cells).tolist())
    return answer(outputs, tags or None, steps=stored_steps(cells))


def _true_label(written: object, reader: CellReader) -> _Read:
    number = None
    if isinstance(reader, RatingReader):
        number = (ratings := reader.ratings).number(written)
        if number is not None and ratings.scale is None and ratings.is_rating(number):
            return _Read(0, number)  # were it rejected, the 1s among such ratings would count
    label = reader.label(written) if isinstance(written, str | int | float | list) else None
    if label is None or label < 0:
        message = f"a true label is {reader.expected}{reader.advice}"
        raise Rejection("invalid_output", message, written)
    return _Read(label, number)
