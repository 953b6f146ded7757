"""The segments of a domain's leading record."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import starmap

from msgspec.structs import replace

from streamacc._config.domain import DomainSettings
from streamacc._kinds.values.agreement import solve_alone
from streamacc._methods.contract import Solution
from streamacc._methods.segments import SegmentFit, solve_segments
from streamacc._results import Estimate, Segment, SegmentEstimate
from streamacc._summaries.segments import SegmentKey, first_of_each_field
from streamacc._summaries.table import Table
from streamacc._wire.framing import MOST_BYTES

# In a record's JSON, which must fit one Kafka message however wide the ensemble.
_FIGURES_BYTES, _KEY_BYTES = 130, 300


def fit_segments(
    window: Table, solution: Solution | None, settings: DomainSettings
) -> dict[SegmentKey, SegmentFit]:
    """Each field's largest segments, in that order, and then the rest pooled."""

    def by_size(key: SegmentKey) -> tuple[int, str]:
        return -window.segments[key].examples, key.value or ""

    each = sum(len(name.encode()) + _FIGURES_BYTES for name in window.classifiers) + _KEY_BYTES
    fitting = max(1, MOST_BYTES // (each * max(1, len(settings.segments))))
    shown = first_of_each_field(window.segments, min(settings.max_segments, fitting), by_size)
    tables = Table.sum_segments([window], shown)
    fields = defaultdict(list)
    for key in sorted(tables, key=lambda key: (1,) if key.pooled else (0, *by_size(key))):
        fields[key.field].append(key)
    fits: dict[SegmentKey, SegmentFit] = {}
    for keys in filter(None, map(fields.get, settings.segments)):
        parts = [tables[key] for key in keys]
        solved: Sequence[Solution | None] = [None] * len(parts)
        if window.moments:
            solved = [solve_alone(part, settings.groups_among(part.classifiers)) for part in parts]
        elif solution:
            solved = solve_segments(window, solution, parts)
        fits |= dict(zip(keys, map(SegmentFit, parts, solved), strict=True))
    return fits


def with_segments(estimate: Estimate, fits: dict[SegmentKey, SegmentFit]) -> Estimate:
    return replace(estimate, segments=tuple(starmap(_segment, fits.items())) or None)


def _segment(key: SegmentKey, fit: SegmentFit) -> Segment:
    table, solution = fit
    answered = zip(table.classifiers, table.answered.tolist(), strict=True)
    classifiers = {name: SegmentEstimate() for name, outputs in answered if outputs}
    if solution is not None:
        rows = solution.classifiers, solution.error.tolist(), solution.stderr.tolist()
        for name, error, stderr in zip(*rows, strict=True):
            whole, unshared = (None, error) if table.moments else (error, None)
            classifiers[name] = SegmentEstimate(error=whole, unshared_rmse=unshared, stderr=stderr)
    return Segment(key.field, key.value, table.examples, classifiers, key.pooled)
