"""The counting side of labels: samples of examples, and labels, on their way to the owner."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from zlib import crc32

import numpy as np

from streamacc._config.config import Config
from streamacc._config.domain import DomainSettings
from streamacc._config.monitors import TruthSettings
from streamacc._kinds import KINDS
from streamacc._kinds.classes.kind import OutputReader
from streamacc._kinds.decoder import Decoder
from streamacc._kinds.kind import CellReader
from streamacc._labels.audit.candidates import Sampler
from streamacc._labels.late.memory import STEPS, Ranking
from streamacc._labels.reading import domain_reading
from streamacc._labels.rows import NO_ROWS, Rows, tickets_of
from streamacc._records.attributes import Fields, tags_of
from streamacc._records.batch import TRUTH, Examples, checked_id
from streamacc._records.record import AnswerRecord, LabelRecord
from streamacc._records.rejection import Rejection
from streamacc._summaries.cells import cells_of, has_output
from streamacc._summaries.key import TableKey
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.wide import Label
from streamacc._wire.counts import Answer, Remembered, Sampled
from streamacc._wire.framing import key_of
from streamacc._wire.monitors import SKIPPED, Rejected, StoredRows

_BLANK = StoredRows((), b"", b"", b"")
_TICK = 1e-6  # seconds


class Sampling:
    """It starts a new sample with each pane of the clock."""

    def __init__(self, config: Config, domain: str, run: str) -> None:
        self._origin = {"run": run, "domain": domain, "classes_hash": config.classes_hash(domain)}
        self._reading = domain_reading(config, domain)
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
        sample = self._sampler.sample()
        return Sampled(**self._origin, start=start, end=end, sample=sample, reading=self._reading)


class Remembering:
    """One run's sample of one kind of row. It starts anew with each window of the clock.

    Pages are written again under the same keys, so the topic holds one sample for each window,
    whatever the traffic.
    """

    def __init__(self, config: Config, domain: str, run: str, ranking: Ranking) -> None:
        settings = config.domain(domain)
        self.end = -math.inf
        self._run, self._domain, self._ranking = run, domain, ranking
        self._classes_hash = config.classes_hash(domain)
        self._reading = domain_reading(config, domain)
        self._seconds = min(settings.window.duration, ranking.settings.within + settings.audit.span)
        self._rows, self._level = NO_ROWS, 0
        self._written: dict[int, tuple[int, StoredRows]] = {}

    def level(self, now: float) -> int:
        return self._level if now < self.end else 0

    def offer(self, offered: Sequence[Rows], now: float, floor: int = 0) -> list[Remembered]:
        """The pages that these rows change, at a level of at least `floor`."""
        if now >= self.end:
            self.end = (now // self._seconds + 1) * self._seconds
            self._rows, self._level, self._written = NO_ROWS, 0, {}
        ranking = self._ranking
        entrants = [rows[ranking.ranks(rows) >= self._level] for rows in offered]
        if not any(map(len, entrants)) and floor <= self._level:
            return []
        rows = Rows.joined([self._rows, *entrants])
        rows = rows if ranking.labels else _told_apart(rows, len(self._rows))
        ranks = ranking.ranks(rows)
        self._level = max(self._level, floor, ranking.level_to_fit(ranks))
        self._rows = rows[ranks >= self._level]
        before = self._written
        pages = list(self._rows.pages())
        pages += [_BLANK] * (len(before) - len(pages))  # so that compaction frees those left over
        self._written = {number: (self._level, page) for number, page in enumerate(pages)}
        return [
            Remembered(
                run=self._run,
                domain=self._domain,
                classes_hash=self._classes_hash,
                only_positives=ranking.settings.only_positives,
                labels=ranking.labels,
                end=self.end,
                number=number,
                level=level,
                rows=page,
                reading=self._reading,
            )
            for number, (level, page) in self._written.items()
            if before.get(number) != (level, page)
        ]


def _told_apart(rows: Rows, known: int) -> Rows:
    """A row is known by its ticket and time, so each new example of an id is a tick earlier."""
    order = np.argsort(rows.tickets, kind="stable")
    tickets, repeats = rows.tickets[order], np.empty(len(rows))
    repeats[order] = np.arange(len(rows)) - np.searchsorted(tickets, tickets)
    repeats[:known] = 0
    return replace(rows, times=rows.times - _TICK * repeats)


def example_rows(examples: Examples, time: float, fields: Sequence[str]) -> Rows:
    """Those that a label could find and judge."""
    named = np.array([id_ is not None for id_ in examples.ids], bool)
    usable = named & has_output(examples.cells).any(axis=1)
    ids, times = list(compress(examples.ids, usable.tolist())), np.full(usable.sum(), time)
    tags = {name: each[usable] for name, each in tags_of(examples.values_of(fields)).items()}
    return Rows(examples.classifiers, tickets_of(ids), times, examples.cells[usable], tags)


class LabelIntake:
    """Reads the late labels of every domain."""

    def __init__(
        self, config: Config, run: str, has_outputs: Callable[[str], bool] = lambda _: False
    ) -> None:
        self._config, self._run, self._has_outputs = config, run, has_outputs
        self._domains: dict[str, tuple[OutputReader, Remembering]] = {}
        self._arrived: dict[str, dict[tuple[str, float], int]] = {}  # by domain, id and time
        self._rejected: dict[str, tuple[float, Rejected]] = {}  # by domain, up to what time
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
            cells = cells_of(np.array(list(labels.values()), np.int64)[:, None])
            ids, times = [id_ for id_, _ in labels], np.array([time for _, time in labels])
            rows = Rows(("label",), tickets_of(ids), times, cells)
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
        end, before = self._rejected.get(domain, (0.0, Rejected(time, time, 0)))
        if time >= end:
            end, before = time + step, Rejected(time, time, 0)
        rejected = Rejected(min(before.first, time), max(before.last, time), before.labels + labels)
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
            rows=_BLANK,
            rejected=rejected,
        )
        self._unsent[note.key] = note

    def _read(self, record: LabelRecord) -> tuple[str, str, int]:
        if record.id is None or record.label is None:
            message = (
                "a late label has a `domain`, an `id` and a `label`; `inputs` maps other shapes"
            )
            raise Rejection("invalid_record", message)
        domain = record.domain
        if domain not in self._domains:
            truth = self._truth_of(domain)
            self._domains[domain] = (
                OutputReader(self._config.domain(domain), TRUTH),
                Remembering(self._config, domain, self._run, Ranking(truth, labels=True)),
            )
        id_ = checked_id(record.id, self._config.limits.name_length)
        return domain, id_, _class_of(record.label, self._domains[domain][0])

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
        return answer(SKIPPED)
    label = _class_of(record.label, decoder.kind.reader(decoder.settings, TRUTH))
    answer = partial(answer, int(label), also=label.also if isinstance(label, Label) else ())
    if not record.outputs:
        return answer()
    layout, (fields, _) = decoder.layout_of(record.outputs), Fields.of(decoder.settings)
    values = zip(fields.names, fields.row(record.segments), strict=True)
    # With no `segments` at all, it is not known to be of the segment with no value.
    tags = {f: SegmentKey.of(f, value).tag for f, value in values if record.segments is not None}
    return answer((layout.classifiers, tuple(layout.row(record.outputs))), tags or None)


def _class_of(written: object, reader: CellReader) -> int:
    """The class that a true label names."""
    label = reader.label(written) if isinstance(written, str | int | float | list) else None
    if label is None or label < 0:
        message = f"a true label is {reader.expected}"
        raise Rejection("invalid_output", message, written)
    return label
