"""Audits of examples at hand: which ids to ask about, and what the answers say."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import chain

import numpy as np

from streamacc._engine.dataset.dataset import Dataset
from streamacc._errors import InputError
from streamacc._monitors.audit import sheet
from streamacc._summaries.cells import Floats, Ints


def requests(
    dataset: Dataset, posteriors: Mapping[str, Floats | None], budget: int, seed: int
) -> dict[str, dict[str, float]]:
    """Each domain's chosen ids with their chances, shuffled so that any part is a fair sample."""
    parts: dict[str, list[Ints]] = defaultdict(list)
    for examples in chain.from_iterable(dataset.examples()):
        parts[examples.domain].append(dataset.rows(examples))
    chosen: dict[str, tuple[Ints, Floats]] = {}
    for domain, table in dataset.tables.items():
        rows = np.concatenate(parts.pop(domain))
        chances = sheet.plan(table, posteriors[domain], budget) if len(table) else np.empty(0)
        places = sheet.choose(table, chances, rows, seed) if len(table) else rows[:0]
        chosen[domain] = places, chances[rows[places]]

    ids = _ids_at(dataset, {domain: places for domain, (places, _) in chosen.items()})
    locate(dataset, ids)  # ids that cannot be told apart must be refused before anyone labels them
    rng = np.random.default_rng(seed)
    return {
        domain: {ids[domain][at]: float(chances[at]) for at in rng.permutation(len(chances))}
        for domain, (_, chances) in chosen.items()
    }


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


def _ids_at(dataset: Dataset, places: Mapping[str, Ints]) -> dict[str, list[str]]:
    ids: dict[str, list[str]] = {domain: [] for domain in places}
    passed = dict.fromkeys(places, 0)
    for examples in chain.from_iterable(dataset.examples()):
        domain = examples.domain
        start, end = passed[domain], passed[domain] + len(examples.cells)
        passed[domain] = end
        if len(here := places[domain][slice(*np.searchsorted(places[domain], [start, end]))]):
            keys = examples.keys
            ids[domain] += [keys[place - start] for place in here]
    return ids
