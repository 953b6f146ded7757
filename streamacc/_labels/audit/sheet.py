"""An audit of a file, where every example is at hand: what to ask for, and what the labels say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._kinds import KINDS
from streamacc._kinds.kind import Kind
from streamacc._labels.audit import design
from streamacc._labels.audited import Report, weigh
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.comparing.traffic import Traffic
from streamacc._labels.rows import Rows
from streamacc._labels.sample import DrawnLabels, LabelSample, totals_of
from streamacc._methods.evidence import TrueLabels, weights_of
from streamacc._methods.posterior import vote_shares
from streamacc._results import Audit
from streamacc._summaries.cells import NO_OUTPUT, Cells, Floats, Ints, without_bins
from streamacc._summaries.scores import stored_steps, with_steps, with_stored_steps
from streamacc._summaries.segments import Tags, read_tags, stored_tags
from streamacc._summaries.table import Table, aligned
from streamacc._wire.monitors import SKIPPED, UNANSWERED, StoredSheet

LABELLED = 0


def choose(
    labels: Ints,
    uncertainty: Floats,
    rows: Ints,
    spread: Floats | None,
    champion: int | None,
    budget: int,
    seed: int,
    aimed: bool = False,
) -> tuple[Ints, Floats]:
    """The chosen examples, in order, and their chances.

    The first two describe rows of like examples. `rows` has each example's row, or -1 if it has no
    output, and `spread` its factor if there are segments.
    """
    counts = np.bincount(rows + 1, minlength=len(labels) + 1)[1:].astype(np.float64)
    worth = design.interest(uncertainty, labels, counts, champion, aimed)
    factor = np.ones(len(labels))
    if spread is not None:  # a row's examples are no longer all alike
        factors, which = np.unique(spread, return_inverse=True)
        strata, stratum, sizes = np.unique(rows * len(factors) + which, False, True, True)
        silent = int((strata < 0).sum())
        row, which = np.divmod(strata[silent:], len(factors))
        rows, counts = np.maximum(stratum - silent, -1), sizes[silent:].astype(np.float64)
        labels, worth, factor = labels[row], worth[row] * factors[which], factors[which]
    chances = design.chances(worth, counts, budget)
    rng = np.random.default_rng(seed % 2**64)
    chosen = design.draw(chances, design.ranks(labels, chances, factor), rows, rng)
    return chosen, chances[rows[chosen]]


@dataclass(frozen=True, eq=False, kw_only=True)
class SheetRows(TrueLabels):
    """The examples on a sheet, whether or not they have their labels yet."""

    probability: Floats  # 0 for a random label that no audit asked for
    status: Ints  # LABELLED, UNANSWERED or SKIPPED

    @property
    def labels(self) -> "SheetRows":
        return self[self.status == LABELLED]

    @classmethod
    def of(
        cls,
        kind: Kind,
        outputs: tuple[tuple[str, ...], Cells],
        labels: Sequence[int],
        probability: Floats,
        segments: Mapping[str, Tags],
        time: Floats | None = None,
    ) -> "SheetRows":
        """In place of a label, a row may be UNANSWERED or SKIPPED."""
        return cls(
            classifiers=outputs[0],
            cells=kind.accepting(outputs[1], labels),
            truth=kind.truths(labels),
            weight=weights_of(probability),
            time=np.zeros(len(labels)) if time is None else time,
            dated=np.ones(len(labels), bool),
            segments=segments,
            probability=probability,
            status=np.array([min(label, LABELLED) for label in labels], np.int64),
        )

    @classmethod
    def read(cls, stored: StoredSheet, kind: Kind) -> "SheetRows":
        cells = np.frombuffer(stored.cells, kind.stored).reshape(len(stored.labels), -1)
        chances, tags = np.array(stored.probabilities), read_tags(stored.segments)
        outputs = stored.classifiers, with_stored_steps(cells, stored.steps)
        rows = cls.of(kind, outputs, stored.labels, chances, tags)
        return replace(rows, cells=cells)  # with their marks of what the labels accept

    def stored(self) -> StoredSheet:
        cells = self.cells.astype(self.cells.dtype.newbyteorder("<")).tobytes()
        marked = zip(self.status.tolist(), self.truth.tolist(), strict=True)
        labels, chances = [status or label for status, label in marked], self.probability.tolist()
        tags, steps = stored_tags(self.segments), stored_steps(with_steps(self.cells, self.steps))
        return StoredSheet(self.classifiers, cells, labels, chances, tags, steps)

    @classmethod
    def together(cls, parts: Sequence["SheetRows"]) -> "SheetRows":
        """Those of several tables, as the rows of their sum."""
        probability = np.concatenate([part.probability for part in parts])
        columns: dict[str, Any] = vars(cls.joined(parts)) | {"weight": weights_of(probability)}
        columns.update(probability=probability, status=np.concatenate([p.status for p in parts]))
        return cls(**columns)

    def report(
        self, table: Table, posterior: Floats | None, settings: DomainSettings
    ) -> Report | None:
        """`posterior` must owe nothing to these labels. None if no counted example has one."""
        kind, names, outputs = KINDS[settings.kind], table.classifiers, table.labels
        if posterior is None:
            posterior = vote_shares(outputs, len(settings.class_names) or len(names))
        cells = aligned(self.classifiers, self.cells, names, NO_OUTPUT)
        patterns = kind.patterns(names, np.maximum(cells, NO_OUTPUT))
        rows = table.rows_of(without_bins(patterns) if table.unbinned else patterns)
        if not (labelled := (rows >= 0) & (self.status == LABELLED)).any():
            return None
        own, tickets = self[labelled], np.flatnonzero(labelled).astype(np.uint64)
        drawn = Rows(names, tickets, own.time, cells[labelled], own.segments)
        labels = DrawnLabels.of(kind, drawn, own.truth, own.probability, posterior[rows[labelled]])
        labels = replace(labels, steps=own.select(names).steps)
        pending, skipped = (int((self.status[rows >= 0] == s).sum()) for s in (UNANSWERED, SKIPPED))
        audit = Audit(len(labels), pending, settings.audit.confidence, skipped=skipped)
        comparison = Comparison.of(settings, table, watched=False)
        views = [None, comparison.column(names)] if comparison else [None]
        totals = totals_of(outputs, posterior, table.counts.astype(np.float64), None, views)
        versus = totals[1] if comparison else None
        traffic = Traffic.of_table(comparison, table) if comparison else None
        sample = LabelSample(labels, audit, pending + skipped, totals[0], versus, traffic)
        return weigh([sample], settings, comparison)
