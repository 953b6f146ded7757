"""What only the whole of the input shows of ratings: which are given, and what 0 and 1 mean."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from streamacc._config.config import Config
from streamacc._config.spelling import as_number, spelling
from streamacc._kinds.classes.ratings import PeoplesRatings
from streamacc._records.batch import Batch, Batches, Coded, Rereadable, listed

_SHUNNED = 3  # steps at one end of a scale that judges may well never give


def ratings_given(outputs: Collection[str], labels: Iterable[str]) -> list[str] | None:
    """In their order; None if the outputs are not all numbers, or there are only 0 and 1.

    Judges shun the ends of a scale, so people's labels count too. But one that lies far out, or is
    alone below 0, is more likely a code for no label.
    """
    if None in map(as_number, outputs) or len(judged := _numbers(outputs)) < 2:
        return None
    low, high = min(judged), max(judged)
    reach = max(high - low, _SHUNNED)
    least = low - reach if low < 0 else max(low - reach, 0)
    ratings = judged | {number for number in _numbers(labels) if least <= number <= high + reach}
    return None if ratings == {0, 1} else [spelling(rating) for rating in sorted(ratings)]


def _numbers(labels: Iterable[str]) -> set[float]:
    return {n for n in map(as_number, labels) if n is not None and math.isfinite(n)}


def with_ratings_spelt_out(
    sources: Sequence[Rereadable], config: Config, names: Mapping[str, str]
) -> Sequence[Rereadable]:
    """The same sources, unless one of these domains has ratings. `names` are for messages."""
    found = {domain: PeoplesRatings.of(config.domain(domain)) for domain in names}
    if not (unsettled := {d: each for d, each in found.items() if each and not each.declared}):
        return sources
    counts = defaultdict[str, Counter[float]](Counter)
    for batch in chain.from_iterable(chain.from_iterable(source() for source in sources)):
        if batch.domain in unsettled and batch.truth is not None:
            counts[batch.domain].update(unsettled[batch.domain].tally(listed(batch.truth)))
    rated = {d: each for d, each in unsettled.items() if each.announced(counts[d], names[d])}
    return [partial(_spelt_out, source, rated) for source in sources] if rated else sources


def _spelt_out(source: Rereadable, rated: Mapping[str, PeoplesRatings]) -> Iterator[Batches]:
    def respelt(batch: Batch) -> Batch:
        if (truth := batch.truth) is None or batch.domain not in rated:
            return batch
        spelt = partial(rated[batch.domain].spelt_out, rated=True)
        if isinstance(truth, Coded):
            return replace(batch, truth=Coded(list(map(spelt, truth.distinct)), truth.codes))
        return replace(batch, truth=list(map(spelt, listed(truth))))

    return (list(map(respelt, block)) for block in source())
