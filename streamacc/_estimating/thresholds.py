"""What each threshold would give a scoring classifier, and which is best.

Scores are counted in bins with round edges, so a threshold at an edge flags exactly the bins from
there up. Their positives are those that the metrics of ranking read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from math import isnan
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamacc._config.config import CALIBRATED
from streamacc._config.domain import DomainSettings, for_version
from streamacc._estimating.assess import Assessment
from streamacc._estimating.figures import FigureBasis, Records, basis_of, estimated
from streamacc._methods.confusion import Measured
from streamacc._methods.evidence import FEWEST_LABELS, NOT_RANDOM
from streamacc._metrics import (
    METRIC_NAMED,
    Confusion,
    Metric,
    Priced,
    Ranking,
    cost,
    f1,
    precision,
    recall,
)
from streamacc._results import Threshold
from streamacc._summaries.cells import Floats
from streamacc._summaries.scores import BARE_STEPS, LOWEST_SCORE, reached_by_float32
from streamacc._summaries.table import Table

_ROUNDING = 1e-3  # of the way to the next lower scores, that a threshold may miss its edge by
_TIED = 1e-12


class Choice(NamedTuple):
    """One classifier's thresholds, in the units of its scores."""

    rows: list[Threshold]  # ascending
    best: Threshold
    now: Threshold  # it is among the rows, unless it flags nothing


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Of one domain. Nothing is worked out until somebody asks."""

    domain: str
    settings: DomainSettings
    table: Table
    measured: Measured  # it has a row for each of the table's classifiers
    classifiers: Sequence[str]  # those that have a ROC AUC, and so scores and both classes
    basis: FigureBasis
    labels: int | None = None  # of a column of true labels that has gaps

    @classmethod
    def of(
        cls, assessments: Sequence[Assessment], table: Table, settings: DomainSettings
    ) -> "Thresholds | None":
        for each in assessments:
            record, measured = each.estimate, each.solution and each.solution.measured
            ranked = [name for name, its in record.classifiers.items() if its.roc_auc is not None]
            if measured and ranked:
                basis = estimated(record, ranked[0])[0].basis
                return cls(record.domain, settings, table, measured, ranked, basis)
        return None

    @property
    def criterion(self) -> Metric:
        return METRIC_NAMED["cost" if self.settings.costs else "f1"]

    def rows(self) -> list[Threshold]:
        return [row for name in self.classifiers for row in self.choice(name).rows]

    def choice(self, name: str) -> Choice:
        column, current = self.table.classifiers.index(name), self._current(name)
        outputs, positives = self._ranking.outputs[column], self._ranking.positives[column]
        # Each threshold's flagged examples, and the positives among them.
        flagged = self._at_edges(name, outputs, positives)
        confusion = self.measured.expected
        assert isinstance(confusion, Confusion)
        flagged[current] = confusion.given[column, 1], confusion.hits[column, 1]

        thresholds = sorted(flagged)
        table = self._tables(np.array([flagged[t] for t in thresholds]), outputs, positives)
        rows = _rows(self.domain, name, thresholds, table)
        now = thresholds.index(current)
        merit = self.criterion.better * np.array([getattr(r, self.criterion.name) for r in rows])
        tied = np.flatnonzero(merit >= merit.max() - _TIED).tolist()
        best = now if now in tied else tied[-1]
        rows[best] = replace(rows[best], best=True)
        return Choice([row for row in rows if row.flagged or row.best], rows[best], rows[now])

    @property
    def _ranking(self) -> Ranking:
        assert self.measured.ranking
        return self.measured.ranking

    def _current(self, name: str) -> float:
        own = for_version(self.settings.thresholds, name)
        return self._in_range(name, self.settings.threshold) if own is None else float(own)

    def _in_range(self, name: str, share: float) -> float:
        """In decimals, so that a round share gives a round score."""
        low, high = (Decimal(str(end)) for end in self.settings.score_range(name) or (0, 1))
        return float(low + Decimal(str(share)) * (high - low))

    def _at_edges(
        self, name: str, outputs: Floats, positives: Floats
    ) -> dict[float, tuple[float, float]]:
        """At the edge below each bin that has scores, and at one above them all."""
        held = outputs > 0
        edges, flagged, found = self._ranking.lowest[held], outputs[held], positives[held]
        if len(higher := LOWEST_SCORE[edges[0] < LOWEST_SCORE]):
            edges = np.append(higher.min(), edges)
            flagged, found = np.append(0, flagged), np.append(0, found)
        low, high = self.settings.score_range(name) or (0, 1)
        gaps = -np.diff(edges, append=-np.inf)
        sums = zip(flagged.cumsum(), found.cumsum(), strict=True)
        counts = {}
        for edge, gap, from_there_up in zip(edges.tolist(), gaps, sums, strict=True):
            threshold = self._in_range(name, edge)
            # Near the ends of a `range`, edges are closer than a threshold can tell apart.
            reached = (reached_by_float32(threshold) - low) / (high - low)
            if abs(reached - reached_by_float32(edge)) <= _ROUNDING * gap:
                counts[threshold] = from_there_up
        if (steps := self.table.score_counts().get(name)) is None or steps[BARE_STEPS[0]]:
            counts.pop(low, None)  # a bare 0 is a label, which no threshold flags
        return counts

    def _tables(self, flagged: Floats, outputs: Floats, positives: Floats) -> Confusion:
        """With a row for each threshold, where others have one for each classifier."""
        (said, found), size, positive = flagged.T, outputs.sum(), positives.sum()
        examples = np.array([size - positive, positive])
        given = np.column_stack([size - said, said])
        hits = np.column_stack([examples[0] - (said - found), found])
        answered, support = np.full(len(said), size), np.broadcast_to(examples, hits.shape)
        table = Confusion(answered, size - hits.sum(axis=1), given, hits, support, examples, size)
        costs = self.settings.scale.costs
        return Priced(**vars(table), costs=np.array(costs)) if costs else table


def _rows(domain: str, name: str, thresholds: Sequence[float], table: Confusion) -> list[Threshold]:
    columns = {"threshold": np.array(thresholds), "flagged": table.given[:, 1] / table.size}
    columns |= {metric.__name__: metric(table)[:, 1] for metric in (precision, recall, f1)}
    if isinstance(table, Priced):
        columns["cost"] = cost(table)
    rows = []
    for values in np.array(list(columns.values())).T.tolist():
        known = (None if isnan(value) else value for value in values)
        rows.append(Threshold(domain, name, *known))  # type: ignore[arg-type]
    return rows


def why_none(records: Records, table: Table, settings: DomainSettings, way_out: str) -> str:
    """Of a domain or a scorer that has no thresholds. `way_out` says how to give true labels."""
    if settings.known_positive is None:
        return "a threshold needs two classes, with `positive` to say which a high score stands for"
    if not table.score_counts():
        if table.lacks_steps:
            return "an earlier release counted these scores too coarsely; count them again"
        return "the classifiers give only labels, and a threshold needs their scores"
    record = next((each for each in records if each.method == CALIBRATED), records[0])
    if said := [each.message for each in record.warnings if each.code == NOT_RANDOM]:
        return said[0]
    if record.method == CALIBRATED and record.reason:
        return record.reason
    if basis_of(record) == "agreement":
        return f"scores alone cannot show what a threshold would give; {way_out}"
    if not record.errors:
        return f"reviews tell only of flagged examples, and a threshold needs the rest; {way_out}"
    return (
        "a threshold needs examples of both classes: in a reference that has the classifier's "
        f"scores, or among {FEWEST_LABELS} or more true labels; {way_out}"
    )
