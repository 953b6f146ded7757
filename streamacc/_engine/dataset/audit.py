"""Audits of examples at hand: which ids to ask about, and what the answers say."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from streamacc._engine.dataset.dataset import Dataset
from streamacc._errors import InputError
from streamacc._monitors.audit import sheet
from streamacc._monitors.audit.champion import Contest
from streamacc._summaries.cells import Floats, Ints


class Shown(NamedTuple):
    """An example as a person needs it."""

    id: str
    context: dict[str, str | None]


def requests(
    dataset: Dataset, posteriors: Mapping[str, Floats | None], budget: int, seed: int
) -> dict[str, list[tuple[Shown, float]]]:
    """Each domain's chosen examples and their chances, shuffled so that any part is fair."""
    chosen: dict[str, tuple[Ints, Floats]] = {}
    for domain, rows in table_rows(dataset).items():
        table = dataset.tables[domain]
        if not len(table):
            chosen[domain] = rows[:0], np.empty(0)
            continue
        contest = Contest.of(dataset.config.domain(domain), table, watched=False)
        chances = sheet.plan(table, posteriors[domain], budget, contest)
        places = sheet.choose(table, chances, rows, seed)
        chosen[domain] = places, chances[rows[places]]

    shown = examples_at(dataset, {domain: places for domain, (places, _) in chosen.items()})
    # Ids that cannot be told apart must be refused before anyone labels them.
    locate(dataset, {domain: [example.id for example in shown[domain]] for domain in shown})
    rng = np.random.default_rng(seed)
    return {
        domain: [(shown[domain][at], float(chances[at])) for at in rng.permutation(len(chances))]
        for domain, (_, chances) in chosen.items()
    }


def table_rows(dataset: Dataset) -> dict[str, Ints]:
    """The row in its domain's table of every example, in order; -1 if it has no output."""
    parts: dict[str, list[Ints]] = defaultdict(list)
    for examples in chain.from_iterable(dataset.examples()):
        parts[examples.domain].append(dataset.rows(examples))
    return {domain: np.concatenate(parts.pop(domain)) for domain in dataset.tables}


def locate(dataset: Dataset, ids: Mapping[str, Collection[str]]) -> dict[str, dict[str, int]]:
    """The row in its domain's table of each of these ids that exists."""
    wanted = {domain: set(keys) for domain, keys in ids.items()}
    found: dict[str, dict[str, int]] = {domain: {} for domain in ids}
    for examples in chain.from_iterable(dataset.examples()):
        domain, keys = examples.domain, examples.keys
        if not (present := wanted.get(domain, set()).intersection(keys)):
            continue
        for key, row in zip(keys, dataset.rows(examples).tolist(), strict=True):
            if key in present and (not key or found[domain].setdefault(key, row) != row):
                problem = f'different examples have the id "{key}"' if key else "an id is empty"
                way_out = "an audit needs an id for each example (--ignore id numbers the rows)"
                raise InputError(f"{domain}: {problem}; {way_out}")
    return found


def examples_at(dataset: Dataset, places: Mapping[str, Ints]) -> dict[str, list[Shown]]:
    """The examples at these ascending places in each domain's order."""
    shown: dict[str, list[Shown]] = {domain: [] for domain in places}
    passed = dict.fromkeys(places, 0)
    for examples in chain.from_iterable(dataset.examples()):
        if (domain := examples.domain) not in places:
            continue
        start, end = passed[domain], passed[domain] + len(examples.cells)
        passed[domain] = end
        if len(here := places[domain][slice(*np.searchsorted(places[domain], [start, end]))]):
            keys, context = examples.keys, examples.context.items()
            shown[domain] += [
                Shown(keys[row], {name: column[row] for name, column in context})
                for row in (here - start).tolist()
            ]
    return shown
