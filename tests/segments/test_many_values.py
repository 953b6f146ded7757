"""Of a field's many values, the large ones are reported and the small ones are never named."""

from collections import Counter
from functools import reduce
from operator import add

import numpy as np
import pytest
from msgspec.structs import replace

import streamacc
from streamacc._kinds.tally import Tally
from streamacc._records.batch import coded
from streamacc._summaries.segments import MOST_COUNTED
from streamacc._summaries.table import Table
from streamacc._views.scrape import domain_metrics
from streamacc._views.wording import segment_size
from streamacc._wire.framing import StoredTable
from tests.support.simulate import simulate
from tests.support.stream import Stages, Stream, batch

LARGE = "San Francisco"
TOWNS = [f"t{n}" for n in range(800)]


def tallied(values):
    """As an owner reads it."""
    sample, tally = simulate([0.1], len(values)), Tally(max_binned=5)
    tally.add(sample.classifiers, sample.cells, {"city": coded(values)})
    return StoredTable.of(tally.table()).table()


def assert_bounds_hold(table, values):
    true, kept = Counter(values), {k.value: t for k, t in table.segments.items() if not k.pooled}
    assert sum(part.examples for part in table.segments.values()) == len(values)
    assert len(kept) <= MOST_COUNTED
    for value, part in kept.items():
        assert part.examples <= true[value] <= part.examples + part.missed
        assert part.missed <= len(values) / MOST_COUNTED
    assert all(true[value] <= len(values) / MOST_COUNTED for value in true.keys() - kept.keys())


@pytest.mark.parametrize("parts", [1, 2, 7])
def test_the_bounds_hold_however_the_examples_are_shared_out(parts):
    values = [f"city {n}" for n in np.random.default_rng(parts).zipf(1.1, 8000)]
    tables = [tallied(values[start::parts]) for start in range(parts)]
    assert_bounds_hold(Table.sum(tables), values)
    assert_bounds_hold(reduce(add, tables), values)


def test_a_value_that_comes_one_at_a_time_wins_a_place_from_those_that_came_first():
    table = reduce(add, [tallied([LARGE])] * 20, tallied(TOWNS * 3))
    assert_bounds_hold(table, TOWNS * 3 + [LARGE] * 20)


def test_a_pool_of_an_earlier_release_may_hold_any_value():
    stored = StoredTable.of(tallied(TOWNS))
    earlier = replace(stored, segments=[(k, replace(t, missed=0)) for k, t in stored.segments])
    part = (earlier.table() + tallied([LARGE] * 50)).segments["city", LARGE, False]
    assert (part.examples, part.missed) == (50, 300)


def test_the_largest_is_exact_among_many_shorter_names_through_restarts_and_in_a_table():
    stages, cities = Stages(segments=["city"], methods=["majority"]), TOWNS + [LARGE] * 800
    record = batch(1600, "fraud", segments={"city": cities})
    for _ in range(2):
        stages.send(record)
        in_stream = stages.step()
        stages.restart()
    table = {name: 2 * column for name, column in (record["outputs"] | {"city": cities}).items()}
    for estimate in in_stream, streamacc.estimate(table, "majority", segments=["city"]):
        found = [(s.value, s.examples, s.examples_upper) for s in estimate.segments]
        assert found == [(LARGE, 1600, None), (None, 1600, None)]


def test_a_count_that_is_a_bound_says_so():
    stream = Stream(defaults={"segments": ["city"], "methods": ["majority"]})
    for cities in [*TOWNS * 2, LARGE], [LARGE] * 1000:
        estimate = stream.send(batch(len(cities), segments={"city": cities})).refresh(60)["spam"]
    large, pool = estimate.segments
    assert (segment_size(large), segment_size(pool)) == ("1,000–1,002", "1,601")
    assert b"} 1002" in b"".join(domain_metrics(stream.pipeline.views(), detailed=True))


def test_a_value_with_too_few_examples_to_judge_is_published_nowhere():
    users = [f"user{n}@example.com" for n in range(20) for _ in range(1 + n % 9)] + ["bot"] * 100
    stream = Stream(defaults={"segments": ["user"]})
    estimate = stream.send(batch(len(users), segments={"user": users})).refresh()["spam"]
    found = [(segment.value, segment.examples) for segment in estimate.segments]
    assert found == [("bot", 100), (None, len(users) - 100)]
    assert "example.com" not in repr(stream.pipeline.views()) + repr(stream.published)
