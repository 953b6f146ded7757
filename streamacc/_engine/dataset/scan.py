"""One pass over the input, through the decoder and the join. A rejection is an error here."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from streamacc._examples.batch import TRUTH, Batch, Block, Examples
from streamacc._examples.classes import Survey
from streamacc._examples.decoder import Decoder
from streamacc._formats.rejection import Rejection
from streamacc._join.memory import MemoryJoin
from streamacc._summaries.cells import ABSENT, has_output
from streamacc._summaries.key import TableKey


class Scan:
    def __init__(self, surveyed: Survey) -> None:
        self.doubts: Counter[str] = Counter()  # what was passed over, and how often
        self._surveyed = surveyed
        self._decoders: dict[str, Decoder] = {}
        self._joins: dict[str, MemoryJoin] = defaultdict(MemoryJoin)

    def examples(self, blocks: Iterable[Block]) -> Iterator[list[Examples]]:
        """A list for each block. Examples that had to be joined come last."""
        for block in blocks:
            for batch in block:
                if batch.partial:
                    self._join(batch, self._decoded(batch))
            yield [self._decoded(batch) for batch in block if not batch.partial]
        for domain, join in self._joins.items():
            for ids, rows in join.slices():
                columns = join.columns(rows)
                truth = columns.pop(TRUTH, None)
                layout = self._decoders[domain].layout(tuple(columns))
                cells = np.full((len(ids), len(layout.silence)), layout.silence, layout.cell)
                for index, column in enumerate(columns.values()):
                    np.copyto(cells[:, index], column, where=column != ABSENT)
                segments, context = (join.attributes(k, rows) for k in ("segments", "context"))
                order, names, times = range(len(ids)), layout.classifiers, join.times(rows)
                yield [Examples(domain, names, cells, ids, order, truth, segments, context, times)]

    def _decoded(self, batch: Batch) -> Examples:
        domain, decoders = batch.domain, self._decoders
        try:
            if domain not in decoders:
                decoders[domain] = Decoder(self._surveyed.config, TableKey(domain), len(decoders))
            return decoders[domain].decode(batch, other_classes=domain in self._surveyed.classes)
        except Rejection as rejection:
            raise batch.error(rejection.row, rejection.detail, rejection.column) from rejection

    def _join(self, batch: Batch, examples: Examples) -> None:
        keys = examples.keys
        if not all(keys):
            raise batch.error(keys.index(""), "the id is empty, so this output cannot be joined")
        if not batch.outputs and batch.truth is None:
            return
        join = self._joins[batch.domain]
        rows = join.rows(keys)
        join.describe(rows, examples)
        for name, cells in zip(batch.outputs, examples.cells.T, strict=False):
            if repeats := join.put(name, rows, cells):
                self.doubts["outputs repeat an id and a classifier; the first counts"] += repeats
        if (truth := examples.truth) is not None:  # it may be in any one of the example's rows
            join.put(TRUTH, rows[has_output(truth)], truth[has_output(truth)])
