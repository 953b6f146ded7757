"""Reads objects, from JSON Lines or Parquet, as a flat table or as the stream's records.

Records are read as they are, or through a mapping from `inputs`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any, TypeAlias

import msgspec
import numpy as np

from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._files.rows import (
    CLASSIFIER,
    ReadOptions,
    TableRows,
    batches_of,
    find_roles,
)
from streamacc._files.text import Text
from streamacc._files.times import seconds_of
from streamacc._records.batch import Batch, Batches
from streamacc._records.decoding import converted, json_decoder
from streamacc._records.mapper import Mapper
from streamacc._records.reader import TopicReader
from streamacc._records.record import Record
from streamacc._records.rejection import Rejection
from streamacc._records.shapes import RECENT_RECORDS, ListHabits, batch_of, is_batch

Objects: TypeAlias = Iterable[tuple[int, dict[str, Any]]]  # each with its line

_CHARACTERS = 2**19
_ROWS = 2**12
_WHOLE = "each line must be one whole JSON object, or else the file one array of them"

ToRecords: TypeAlias = Callable[[dict[str, Any]], list[Record]]


def json_objects(text: Text) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of JSON Lines with its line, or of a JSON array with its number."""
    decode = json_decoder(text.longest_line, Any)
    while True:
        first = text.line
        if not (chunk := text.read(_CHARACTERS)):
            return
        if text.is_array:
            try:
                items = json_decoder(4 * len(chunk), list[dict[str, Any]])(chunk.encode())
            except Rejection as rejection:
                raise InputError(f"{text.name}: {rejection.detail}") from None
            yield from enumerate(items, 1)
            return
        for line, written in enumerate(chunk.split("\n"), first):
            if written := written.strip(" \t\xa0"):
                try:
                    value = decode(written.encode())
                except Rejection as rejection:
                    way_out = f"; {_WHOLE}" * (rejection.reason == "not_json")
                    raise text.error(line, rejection.detail + way_out) from None
                if type(value) is not dict:
                    raise text.error(line, _WHOLE)
                yield line, value


def flat_batches(
    text: Text, objects: Objects, config: Config, options: ReadOptions
) -> Iterator[Batches]:
    """Each object is a row, and each of its keys a column, as pandas writes them."""
    name, unit = text.name, text.unit
    start, objects, steady = 0, iter(objects), dict[str, None]()
    while run := list(islice(objects, _ROWS)):
        lines, values = zip(*run, strict=True)
        names = steady | dict.fromkeys(chain.from_iterable(values))
        roles = find_roles(list(names), config, options, f"{name}, {unit} {lines[0]}")
        if len(roles.outputs) > (limit := config.limits.classifiers):
            problem = f"these have more keys than limits.classifiers, {limit}"
            raise InputError(f"{name}, {unit}s {lines[0]} to {lines[-1]}: {problem}")
        steady = dict.fromkeys(name for name in names if name in roles.names)
        columns = {key: [value.get(key) for value in values] for key in steady}
        for key in roles.outputs:  # a list of one, as lm-eval writes its answers
            columns[key] = [v[0] if type(v) is list and len(v) == 1 else v for v in columns[key]]
        rows = TableRows(name, lines, range(start, start + len(run)), columns, unit)
        yield batches_of(rows, roles, config, options)
        start += len(run)


def record_reader(
    head: Sequence[dict[str, Any]], config: Config, options: ReadOptions
) -> ToRecords | None:
    """How a file's objects become records, going by its first ones. None if they are flat rows."""
    if mapping := mapping_for(head, config, options):
        return mapping
    if head and "outputs" not in head[0] and (CLASSIFIER not in head[0] or options.columns):
        return None

    def native(value: dict[str, Any]) -> list[Record]:
        named = {role: value[name] for role, name in options.columns.items() if name in value}
        # A segment or a field of context may also stand beside the outputs.
        return [converted({"segments": value, "context": value} | value | named, Record)]

    return native


def mapping_for(
    head: Sequence[dict[str, Any]], config: Config, options: ReadOptions
) -> ToRecords | None:
    """The first mapping that finds an output. A file that is named as a topic tries that first."""
    # A filter may pass over all of the head, so those that fit but for their filter come next.
    unfiltered = {name: replace(entry, filter=None) for name, entry in config.inputs.items()}
    for trial in config, replace(config, inputs=unfiltered):
        for topic, mapped in _mappings(trial, options).items():
            for value in head:
                with suppress(Rejection):
                    if any(map(_has_output, mapped(value))):
                        return _mappings(config, options)[topic]
    return None


def mapping_advice(head: Sequence[dict[str, Any]], config: Config, options: ReadOptions) -> str:
    """For objects that no mapping reads, in case that they are no table either."""
    if not (mappings := _mappings(config, options)):
        nested = any(isinstance(v, dict | list) for value in head[:1] for v in value.values())
        return "To pick outputs from nested values, map them under `inputs`" * nested
    topic, mapped = next(iter(mappings.items()))
    plural = "s" * any(entry.outputs for entry in config.inputs.values())
    problem = f"inputs.{topic}.output{plural} finds nothing in its first rows"
    try:
        for value in head:
            mapped(value)
    except Rejection as rejection:
        problem = rejection.detail
    return f"The file is read as a table, since {problem}"


def _mappings(config: Config, options: ReadOptions) -> dict[str, ToRecords]:
    def mapped(mapper: Mapper, value: dict[str, Any]) -> list[Record]:
        return mapper(None, msgspec.json.encode(value), [])

    topics = [options.topic, *config.kafka.input_topics] if config.inputs else []
    return {t: partial(mapped, m) for t in topics if (m := TopicReader(config, t).mapper)}


def _has_output(record: Record) -> bool:
    return any(output is not None for output in (record.output, *(record.outputs or {}).values()))


@dataclass
class _Gathered:
    """The examples of one batch to be, which may each name other classifiers."""

    lines: list[int] = field(default_factory=list)
    ids: list[Any] = field(default_factory=list)
    outputs: list[dict[str, Any]] = field(default_factory=list)
    truth: list[Any] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    segments: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    context: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))


_Key: TypeAlias = tuple[str, str | None, bool]  # a domain, a lone classifier, and whether ids


class RecordFile:
    """The true label may stand beside `outputs` or among them."""

    def __init__(self, name: str, unit: str, config: Config, options: ReadOptions) -> None:
        self._blank = Batch(name, (), "", (), {}, unit=unit)
        self._config = config
        self._options = options
        self._left_out = {*options.ignore, options.truth}
        self._count = 0
        self._habits: dict[str, ListHabits] = defaultdict(ListHabits)  # by domain

    def batches(self, objects: Objects, to_records: ToRecords) -> Iterator[Batches]:
        head = list(islice(objects := iter(objects), RECENT_RECORDS))
        for _, value in head:  # the first record may not show how its lists are meant
            with suppress(Rejection):
                for record in to_records(value):
                    self._is_batch(record)
        objects = chain(head, objects)
        while True:
            gathered: dict[_Key, _Gathered] = defaultdict(_Gathered)
            end, line = self._count + 16 * _ROWS, 0
            for line, value in islice(objects, _ROWS):
                try:
                    records = to_records(value)
                    one_example = len(records) == 1 or len({r.id for r in records} - {None}) == 1
                    for record in records:
                        truth = value.get(self._options.truth or "") if one_example else None
                        self._gather(record, truth, line, gathered)
                except Rejection as rejection:
                    raise self._error(line, rejection.detail) from None
                if self._count >= end:
                    break
            if not line:
                return
            yield [self._batch(key, examples) for key, examples in gathered.items()]

    def _domain(self, record: Record) -> str:
        return record.domain or self._options.constants.get("domain") or self._options.domain or ""

    def _is_batch(self, record: Record) -> bool:
        if not record.outputs:
            return False
        domain = self._domain(record)
        return is_batch(record, record.outputs, self._config.domain(domain), self._habits[domain])

    def _gather(
        self, record: Record, truths: Any, line: int, gathered: dict[_Key, _Gathered]
    ) -> None:
        options = self._options
        record.domain = self._domain(record)
        settings = self._config.domain(record.domain)
        batch = batch_of(record, settings, self._config.limits, self._habits[record.domain])
        if truths is None or not self._is_batch(record):
            truths = [truths] * len(batch)
        elif not (isinstance(truths, list) and len(truths) == len(batch)):
            raise Rejection("invalid_record", f'a batch needs a "{options.truth}" for each example')
        if options.times and record.timestamp is None:
            raise Rejection("invalid_timestamp", "periods need a timestamp in every record")
        dated = (options.times or options.any_times) and record.timestamp is not None
        time = seconds_of(record.timestamp) if dated else 0.0
        classifier = record.classifier if batch.partial else None
        identified = None not in batch.ids
        examples = gathered[record.domain, classifier, identified]
        for row, identity in enumerate(batch.ids):
            examples.lines.append(line)
            examples.ids.append(self._count if identity is None else identity)
            examples.outputs.append(outputs := batch.example(row))
            examples.truth.append(outputs.get(options.truth or "", truths[row]))
            examples.times.append(time)
            self._count += 1
        for held, columns in (examples.segments, batch.segments), (examples.context, batch.context):
            for name, column in columns.items():
                held[name] += column

    def _batch(self, key: _Key, examples: _Gathered) -> Batch:
        names: dict[str, None] = {}
        limit = self._config.limits.classifiers
        for line, outputs in zip(examples.lines, examples.outputs, strict=True):
            names |= outputs
            if len(names) > limit and len(names.keys() - self._left_out) > limit:
                raise self._error(line, f"over limits.classifiers, {limit}")
        domain, classifier, identified = key
        kept = (name for name in names if name not in self._left_out)
        return replace(
            self._blank,
            lines=examples.lines,
            domain=domain,
            ids=examples.ids,
            outputs={name: [outputs.get(name) for outputs in examples.outputs] for name in kept},
            truth=examples.truth if any(label is not None for label in examples.truth) else None,
            partial=classifier is not None,
            segments=examples.segments,
            context=examples.context,
            times=np.array(examples.times) if any(examples.times) else None,
            identified=identified,
        )

    def _error(self, line: int, problem: str) -> InputError:
        return replace(self._blank, lines=[line]).error(0, problem)
