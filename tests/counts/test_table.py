from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamacc._summaries.cells import ABSENT, NO_OUTPUT, cell_of
from streamacc._summaries.table import Table, hardened

CELLS = [NO_OUTPUT, cell_of(0), cell_of(1), cell_of(1, 7), cell_of(15), cell_of(4000, 10)]


@st.composite
def samples(draw):
    names = draw(st.lists(st.sampled_from("abcdefg"), min_size=1, unique=True))
    row = st.lists(st.sampled_from(CELLS), min_size=len(names), max_size=len(names))
    rows = draw(st.lists(row, max_size=12)) * draw(st.integers(1, 2))
    return tuple(names), np.array(rows, np.uint16).reshape(-1, len(names))


def pattern(names, row):
    return frozenset((name, cell) for name, cell in zip(names, row, strict=True) if cell != ABSENT)


def by_hand(names, cells):
    return Counter(pattern(names, row) for row in cells.tolist() if max(row) > NO_OUTPUT)


def counted(table):
    patterns = [pattern(table.classifiers, row) for row in table.cells.tolist()]
    assert len(set(patterns)) == len(patterns)
    return Counter(dict(zip(patterns, table.counts.tolist(), strict=True)))


@given(st.lists(samples(), max_size=3))
def test_a_sum_of_tables_is_the_count_of_all_their_rows(parts):
    total = Table.sum(Table.of(*part) for part in parts)
    assert counted(total) == sum((by_hand(*part) for part in parts), Counter())


@given(st.lists(st.lists(samples(), max_size=3), max_size=4))
def test_sums_that_are_made_at_once_keep_to_their_own_rows(addends):
    sums = Table.sums({at: [Table.of(*part) for part in parts] for at, parts in enumerate(addends)})
    expected = [sum((by_hand(*part) for part in parts), Counter()) for parts in addends]
    assert list(map(counted, sums.values())) == expected


@given(samples(), st.lists(st.integers(0, 24), max_size=4), st.sampled_from([1, 1000]))
def test_each_run_of_rows_is_counted_by_itself(sample, cuts, times):
    names, cells = sample
    runs = [np.tile(run, (times, 1)) for run in np.split(cells, sorted(cuts))]
    tables = Table.of_runs(names, np.concatenate(runs), list(map(len, runs)), None)
    assert list(map(counted, tables)) == [by_hand(names, run) for run in runs]


@given(samples(), samples())
def test_the_order_of_adding_does_not_matter(first, second):
    a, b = Table.of(*first), Table.of(*second)
    assert a + b == b + a


@given(st.lists(samples(), max_size=3))
def test_dropping_bins_keeps_every_example(parts):
    halves = [(names, half) for names, cells in parts for half in np.array_split(cells, 2)]
    tables = [Table.of(*half) for half in halves]
    hard = [by_hand(names, np.where(c > NO_OUTPUT, c // 16 * 16, c)) for names, c in halves]
    assert [counted(table.hard()) for table in tables] == hard
    assert list(map(counted, hardened(tables))) == hard


@given(samples())
def test_each_row_is_found_where_it_stands(sample):
    table = Table.of(*sample)
    assert table.rows_of(table.cells).tolist() == list(range(len(table)))
    stranger = np.full((1, len(table.classifiers)), cell_of(9), np.uint16)
    assert table.rows_of(stranger).tolist() == [-1]


@given(samples())
def test_many_rows_count_as_few_do(sample):
    names, cells = sample
    expected = Counter({row: 3000 * n for row, n in by_hand(*sample).items()})
    assert counted(Table.of(names, np.tile(cells, (3000, 1)))) == expected
