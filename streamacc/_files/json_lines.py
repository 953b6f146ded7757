"""Reads a file of the stream's own records, one a line."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from streamacc._config.config import Config
from streamacc._examples.batch import Batch, Block
from streamacc._examples.shapes import batch_of, is_batch
from streamacc._files.text import Text
from streamacc._formats.record import Record, json_decoder
from streamacc._formats.rejection import Rejection

_CHARACTERS = 2**19


@dataclass
class _Gathered:
    """The examples of one batch to be."""

    lines: list[int] = field(default_factory=list)
    ids: list[Any] = field(default_factory=list)
    outputs: list[dict[str, Any]] = field(default_factory=list)
    truth: list[Any] = field(default_factory=list)


class JsonLines:
    """The true label may stand beside `outputs` or among them."""

    def __init__(self, text: Text, config: Config, ignore: Collection[str], truth: str | None):
        self._text = text
        self._config = config
        self._truth = truth
        self._left_out = {*ignore, truth}
        self._count = 0
        shape: Any = Record
        if truth is not None and truth not in Record.__struct_fields__:
            fields = [("truth", Any, None)]
            shape = msgspec.defstruct("Record", fields, bases=(Record,), rename={"truth": truth})
        self._decode = json_decoder(config.limits.record_bytes, shape)

    def __iter__(self) -> Iterator[Block]:
        while True:
            first = self._text.line
            if not (chunk := self._text.read(_CHARACTERS)):
                return
            gathered: dict[tuple[str, str | None], _Gathered] = defaultdict(_Gathered)
            for line, written in enumerate(chunk.split("\n"), first):
                if written := written.strip(" \t\xa0\ufeff"):
                    try:
                        self._gather(self._decode(written.encode()), line, gathered)
                    except Rejection as rejection:
                        way_out = "; each line must be one whole JSON object"
                        misshapen = rejection.reason == "not_json" or written[0] != "{"
                        problem = rejection.detail + (way_out if misshapen else "")
                        raise self._text.error(line, problem) from None
            yield [self._batch(*key, examples) for key, examples in gathered.items()]

    def _gather(
        self, record: Record, line: int, gathered: dict[tuple[str, str | None], _Gathered]
    ) -> None:
        record.domain = domain = record.domain or self._text.stem
        batch = batch_of(record, self._config.domain(domain), self._config.limits)
        truths = getattr(record, "truth", None)
        if truths is None or not (
            record.outputs and is_batch(record, record.outputs, self._config.domain(domain))
        ):
            truths = [truths] * len(batch)
        elif not (isinstance(truths, list) and len(truths) == len(batch)):
            raise Rejection("invalid_record", f'a batch needs a "{self._truth}" for each example')
        examples = gathered[domain, record.classifier if batch.partial else None]
        for row, identity in enumerate(batch.ids):
            examples.lines.append(line)
            examples.ids.append(self._count if identity is None else identity)
            examples.outputs.append(outputs := batch.example(row))
            examples.truth.append(outputs.get(self._truth or "", truths[row]))
            self._count += 1

    def _batch(self, domain: str, classifier: str | None, examples: _Gathered) -> Batch:
        names: dict[str, None] = {}
        limit = self._config.limits.classifiers
        for line, outputs in zip(examples.lines, examples.outputs, strict=True):
            names |= outputs
            if len(names) > limit and len(names.keys() - self._left_out) > limit:
                raise self._text.error(line, f"over limits.classifiers, {limit}")
        columns = {
            name: [outputs.get(name) for outputs in examples.outputs]
            for name in names
            if name not in self._left_out
        }
        truth = None if self._truth is None else examples.truth
        partial = classifier is not None
        return Batch(self._text.name, examples.lines, domain, examples.ids, columns, truth, partial)
