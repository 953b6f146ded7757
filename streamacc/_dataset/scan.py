"""One pass over the input, through the decoder and the join. A rejection is an error here.

Rows of a wide table that share an id may be pieces or copies of one example. Each row is first
counted as an example. Only if ids repeat is the input read again, with those rows joined, so that
a file of distinct ids costs eight bytes a row.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from streamacc._counting.join.memory import MemoryJoin
from streamacc._dataset.survey import ClassSurvey
from streamacc._kinds.decoder import Decoder
from streamacc._records.batch import TRUTH, Batch, Batches, Examples
from streamacc._records.ids import Hashes, id_hashes, id_texts
from streamacc._records.rejection import Rejection
from streamacc._records.shapes import NOT_EXCLUSIVE
from streamacc._results import Notice
from streamacc._summaries.cells import ABSENT, Cells, coarse, has_output
from streamacc._summaries.key import TableKey

_RETRIED = 0.1  # up to this share of repeated outputs, rows are pieces that fit together
_SOUND_ROWS = 10  # after which a column is known to hold outputs
_ALIKE = 0.5  # copies of an example differ less than this share of what two examples do
NOT_OF_EXAMPLES = Notice(
    "repeated_ids",
    "Rows with the same id are of different segments, or differ as much as any two, so each counts "
    "as an example. If each row is one output, name the columns of the classifier and the output.",
)


@dataclass
class Repeats:
    """What became of the outputs that went through a domain's join."""

    outputs: int = 0
    again: int = 0  # of a classifier that had already answered for the id
    differing: int = 0  # from the first under their id
    by_chance: int = 0  # how many would differ from those under other ids
    rows: int = 0
    elsewhere: int = 0  # rows of another segment than the first under their id

    def add(self, cells: Cells, first: Cells, again: int) -> None:
        self.outputs += len(cells)
        if again:
            cells, first = coarse(cells), coarse(first)  # a score may differ a little in a retry
            self.again += again
            self.differing += int((cells != first).sum())
            self.by_chance += int((cells != first[::-1]).sum()) * again // len(cells)

    @property
    def of_different_segments(self) -> bool:
        """As when one question is put with two prompts, however alike the outputs then are."""
        return self.again > _RETRIED * self.outputs and self.elsewhere > _RETRIED * self.rows

    @property
    def of_different_examples(self) -> bool:
        """They are also if outputs under one id are about as unlike as any two examples' are."""
        unlike = self.again > _RETRIED * self.outputs and self.differing > _ALIKE * self.by_chance
        return unlike or self.of_different_segments

    @property
    def warnings(self) -> tuple[Notice, ...]:
        message = f"{self.again:,} outputs repeat an id and a classifier; the first counts."
        return (Notice("repeated_ids", message),) if self.again else ()


class Scan:
    """Rows of a wide table are joined too if their ids are among their domain's `repeated`."""

    def __init__(self, surveyed: ClassSurvey, repeated: Mapping[str, Hashes] | None = None) -> None:
        self.repeats: dict[str, Repeats] = defaultdict(Repeats)
        self._surveyed = surveyed
        self._repeated, self._watching = repeated or {}, repeated is None
        self._seen: dict[str, array[int]] = defaultdict(lambda: array("Q"))  # hashes of ids
        self._decoders: dict[str, Decoder] = {}
        self._joins: dict[str, MemoryJoin] = defaultdict(MemoryJoin)

    def repeated(self) -> dict[str, Hashes]:
        """After a scan that was told of none, the ids that came more than once, sorted."""
        found = {}
        while self._seen:
            domain, seen = self._seen.popitem()
            if domain in self._joins:
                seen.frombytes(self._joins[domain].hashes.tobytes())
            hashes = np.frombuffer(seen, np.uint64)
            hashes.sort()
            again = hashes[1:][hashes[1:] == hashes[:-1]]
            # An empty id is none, and its hash is 0.
            if len(again := again[np.diff(again, prepend=np.uint64(0)) != 0]):
                found[domain] = again
        return found

    def warnings(self, domain: str, examples: int) -> tuple[Notice, ...]:
        """What the scan saw of a domain that its counts do not show."""
        not_exclusive = (NOT_EXCLUSIVE,) if self._decoders[domain].not_exclusive(examples) else ()
        return self.repeats[domain].warnings + not_exclusive + self.decoder_warnings(domain)

    def decoder_warnings(self, domain: str) -> tuple[Notice, ...]:
        return self._decoders[domain].warnings

    def examples(self, blocks: Iterable[Batches]) -> Iterator[list[Examples]]:
        """A list for each block. Examples that had to be joined come last."""
        for block in blocks:
            for batch in block:
                if batch.partial:
                    self._join(batch)
            whole = defaultdict(list)
            for batch in (batch for batch in block if not batch.partial):
                whole[batch.domain].append(self._decoded(self._unrepeated(batch)))
            watched = (self._decoders[domain].watched(own) for domain, own in whole.items())
            yield list(chain.from_iterable(watched))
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
                joined = Examples(domain, names, cells, ids, order, truth, segments, context, times)
                yield self._decoders[domain].watched([joined])

    def _unrepeated(self, batch: Batch) -> Batch:
        """The rows that are whole examples. The others go to the join."""
        repeated = self._repeated.get(batch.domain)
        if not batch.identified or (repeated is None and not self._watching):
            return batch
        hashes = id_hashes(id_texts(batch.ids))
        if repeated is None:
            self._seen[batch.domain].frombytes(hashes.tobytes())
            return batch
        again = repeated.take(np.searchsorted(repeated, hashes), mode="clip") == hashes
        self._join(batch.take(np.flatnonzero(again)))
        return batch.take(np.flatnonzero(~again))

    def _decoded(self, batch: Batch) -> Examples:
        domain, decoders = batch.domain, self._decoders
        self._surveyed.check_order(batch)
        try:
            if domain not in decoders:
                decoders[domain] = Decoder(self._surveyed.config, TableKey(domain), len(decoders))
            # A rating that is no class would have no place in the order.
            others = domain in self._surveyed.classes and not decoders[domain].settings.ordered
            return decoders[domain].decode(batch, other_classes=others)
        except Rejection as rejection:
            if batch.file and rejection.row == len(batch) - 1 > _SOUND_ROWS:
                batch = replace(batch, advice="If this row is a total or a note, delete it")
            raise batch.error(rejection.row, rejection.detail, rejection.column) from rejection

    def _join(self, batch: Batch) -> None:
        examples, ids = self._decoded(batch), id_texts(batch.ids)
        if len(empty := np.flatnonzero(ids.starts == ids.ends)):
            raise batch.error(int(empty[0]), "the id is empty, so this output cannot be joined")
        if not batch.outputs and batch.truth is None:
            return
        join = self._joins[batch.domain]
        rows, repeats = join.rows(ids), self.repeats[batch.domain]
        repeats.rows += len(rows)
        repeats.elsewhere += join.describe(rows, examples)
        decoder = self._decoders[batch.domain]
        for (name, column), cells in zip(batch.outputs.items(), examples.cells.T, strict=False):
            # An empty cell in a wide row leaves the place open for another row.
            given = slice(None) if batch.partial else decoder.filled(name, column, cells)
            again = join.put(name, rows[given], cells[given])
            repeats.add(cells[given], join.cells(name, rows[given]), again)
        if (truth := examples.truth) is not None:  # it may be in any one of the example's rows
            join.put(TRUTH, rows[has_output(truth)], truth[has_output(truth)])
