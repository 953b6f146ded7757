"""Settles whether a column of true labels holds ratings, which only the whole of it can show."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from streamacc._config.config import Config
from streamacc._kinds.classes.ratings import PeoplesRatings
from streamacc._records.batch import Batch, Batches, Coded, Rereadable, listed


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
