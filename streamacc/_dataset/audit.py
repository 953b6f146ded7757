"""Audits of examples at hand: which ids to ask about, and what the answers say."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamacc._dataset.assess import Estimated
from streamacc._dataset.dataset import Dataset
from streamacc._errors import InputError
from streamacc._kinds import KINDS
from streamacc._kinds.values.audited import discord
from streamacc._labels.audit import design, sheet
from streamacc._labels.audit.aim import Aim
from streamacc._labels.audit.sampling import reviewed_anyway
from streamacc._labels.comparing.plan import Comparison
from streamacc._methods.posterior import vote_shares
from streamacc._records.batch import Examples
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.wide import values_of

_GRADES = 16


class ShownExample(NamedTuple):
    """An example as a person needs it."""

    id: str
    context: dict[str, str | None]

    @classmethod
    def each(cls, examples: Examples, rows: Ints) -> list["ShownExample"]:
        keys, context = examples.keys if len(rows) else [], examples.context.items()
        return [cls(keys[row], {n: column[row] for n, column in context}) for row in rows.tolist()]


class LocatedExample(NamedTuple):
    cells: tuple[int, ...]  # in the order of its table's classifiers
    time: float  # 0 unless the file is cut into periods
    tags: tuple[int, ...]  # in the order of its domain's `segments`


def requests(
    dataset: Dataset, found: Mapping[str, Estimated], budget: int, seed: int
) -> dict[str, list[tuple[ShownExample, float]]]:
    """Each domain's chosen examples and their chances, shuffled so that any part is fair."""
    chosen: dict[str, tuple[Ints, Floats]] = {}
    for domain, rows in _table_rows(dataset).items():
        chosen[domain] = rows[:0], np.empty(0)
        if (rows >= 0).any():
            chosen[domain] = _chosen(dataset, domain, found[domain], rows, budget, seed)
    shown = _examples_at(dataset, {domain: places for domain, (places, _) in chosen.items()})
    # Ids that cannot be told apart must be refused before anyone labels them.
    locate(dataset, {domain: [example.id for example in shown[domain]] for domain in shown})
    rng = np.random.default_rng(seed)
    return {
        domain: [(shown[domain][at], float(chances[at])) for at in rng.permutation(len(chances))]
        for domain, (_, chances) in chosen.items()
    }


def _chosen(
    dataset: Dataset, domain: str, found: Estimated, rows: Ints, budget: int, seed: int
) -> tuple[Ints, Floats]:
    table, settings = dataset.tables[domain], dataset.config.domain(domain)
    kind, names, labels = KINDS[settings.kind], table.classifiers, table.labels
    aim = Aim.of(table, found.solution, settings)
    blocks = map(dataset.cells, dataset.examples([domain]))
    if aim and table.score_counts():  # the scores part the examples of one pattern
        uncertainty = np.concatenate([_graded(aim.uncertainty(names, cells)) for cells in blocks])
        labels, uncertainty, rows = _regrouped(labels, uncertainty, rows)
    elif aim:
        uncertainty = aim.uncertainty(names, table.cells)
    elif table.moments:  # its patterns say nothing of the values, so each example is a row
        uncertainty = np.concatenate([discord(values_of(cells), table.moments) for cells in blocks])
        counted = rows >= 0
        uncertainty, rows = uncertainty[counted], np.where(counted, counted.cumsum() - 1, -1)
        labels = np.zeros((len(uncertainty), 1), np.int64)
    else:
        votes = vote_shares(labels, int(labels.max(initial=1)) + 1)
        posterior = found.solution.posterior if found.solution else votes
        uncertainty = kind.uncertainty(names, table.cells, table.counts.astype(float), posterior)
    spread = None
    if found.segments:
        tagged = ((dataset.tags(each), len(each.cells)) for each in dataset.examples([domain]))
        spread = np.concatenate(
            [design.spread(*each, found.segments, settings.baselines) for each in tagged]
        )
    comparison = Comparison.of(settings, table, watched=False)
    champion = comparison.column(names) if comparison else None
    return sheet.choose(labels, uncertainty, rows, spread, champion, budget, seed, bool(aim))


def _graded(uncertainty: Floats) -> Floats:
    """To a few binary digits, so that many examples are alike."""
    fraction, exponent = np.frexp(uncertainty)
    graded: Floats = np.ldexp(np.round(fraction * _GRADES) / _GRADES, exponent)
    return graded


def _regrouped(labels: Ints, uncertainty: Floats, rows: Ints) -> tuple[Ints, Floats, Ints]:
    """Splits the rows by their examples' uncertainty. Gives each new row's labels and uncertainty,
    and each example's new row.
    """
    counted, regrouped = rows >= 0, np.full(len(rows), -1)
    grades, grade = np.unique(uncertainty[counted], return_inverse=True)
    pairs, regrouped[counted] = np.unique(grade * len(labels) + rows[counted], return_inverse=True)
    grade, row = np.divmod(pairs, len(labels))
    return labels[row], grades[grade], regrouped


def _table_rows(dataset: Dataset) -> dict[str, Ints]:
    """The row in its domain's table of every example, in order; -1 if it needs no label."""
    parts: dict[str, list[Any]] = defaultdict(list)
    for examples in dataset.examples(dataset.tables):
        rows = dataset.rows(examples).astype(np.int32)  # half the memory
        rows[reviewed_anyway(dataset.config.domain(examples.domain), examples)] = -1
        parts[examples.domain].append(rows)
    return {domain: np.concatenate(parts.pop(domain)) for domain in dataset.tables}


def locate(
    dataset: Dataset, ids: Mapping[str, Collection[str]]
) -> dict[str, dict[str, LocatedExample]]:
    """Each of these ids that exists."""
    wanted = {domain: set(keys) for domain, keys in ids.items()}
    found: dict[str, dict[str, LocatedExample]] = {domain: {} for domain in ids}
    for examples in dataset.examples(ids):
        domain, keys = examples.domain, examples.keys
        if not (present := wanted[domain].intersection(keys)):
            continue
        times = np.zeros(len(keys)) if examples.times is None else examples.times
        cells, tags = dataset.cells(examples), dataset.tags(examples).values()
        for at, key in ((at, key) for at, key in enumerate(keys) if key in present):
            own = tuple(int(each[at]) for each in tags)
            located = LocatedExample(tuple(cells[at].tolist()), float(times[at]), own)
            if not key or found[domain].setdefault(key, located) != located:
                problem = f'different examples have the id "{key}"' if key else "an id is empty"
                way_out = "an audit needs an id for each example (--ignore id numbers the rows)"
                raise InputError(f"{domain}: {problem}; {way_out}")
    return found


def _examples_at(dataset: Dataset, places: Mapping[str, Ints]) -> dict[str, list[ShownExample]]:
    """The examples at these ascending places in each domain's order."""
    shown: dict[str, list[ShownExample]] = {domain: [] for domain in places}
    passed = dict.fromkeys(places, 0)
    for examples in dataset.examples(places):
        domain = examples.domain
        start, end = passed[domain], passed[domain] + len(examples.cells)
        passed[domain] = end
        here = places[domain][slice(*np.searchsorted(places[domain], [start, end]))]
        shown[domain] += ShownExample.each(examples, here - start)
    return shown
