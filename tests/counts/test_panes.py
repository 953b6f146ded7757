"""A window's kept sums change its cost, and never its counts."""

import numpy as np
import pytest

from streamacc._estimating.panes import HeldPart, SlidingSum, with_part
from streamacc._summaries.cells import NO_OUTPUT, cells_of
from streamacc._summaries.small import summed
from streamacc._summaries.table import Table
from streamacc._wire.framing import StoredTable


def part(rng, number=0, names="abc"):
    cells = cells_of(rng.integers(0, 2, (rng.integers(1, 9), len(names))))
    table = Table.of(names, cells, rng.choice([1, 255, 256], len(cells), p=[0.8, 0.1, 0.1]))
    return HeldPart("run", number, StoredTable.of(table).compact(), sealed=False)


@pytest.mark.parametrize("span", [1, 3, 5, 12, 40])
def test_the_sum_is_of_the_panes_as_they_now_are(span):
    rng, sliding, panes, newest = np.random.default_rng(span), SlidingSum(5), {}, 0
    for _ in range(400):
        newest += rng.choice([0, 1, 10], p=[0.5, 0.48, 0.02])
        changed = newest - (rng.integers(span) if rng.random() < 0.1 else 0)
        panes[changed] = with_part(panes.get(changed), part(rng, rng.integers(2)))
        held = [panes[number] for number in sorted(panes) if number > newest - span]
        assert sliding.of(held) == Table.sum(each.table for pane in held for each in pane.parts)
        assert sliding.of(list(held)) is sliding.of(held)


def test_a_classifier_is_silent_in_a_pane_that_lacks_it_between_two_that_have_it():
    rng, sliding = np.random.default_rng(0), SlidingSum(5)
    panes = [part(rng, names="ab" if number == 30 else "abc") for number in range(55)]
    for end in range(20, 56):
        silent = panes[30].table.examples if end - 20 < 30 < end - 1 else 0
        table = sliding.of(panes[end - 20 : end])
        assert table.counts @ (table.cells[:, 2] == NO_OUTPUT) == silent


@pytest.mark.parametrize("names", [[], ["ab"], ["ab"] * 9, ["ab", "bc", "ab", "abc"] * 5])
def test_small_tables_add_up_as_any_do(names):
    rng = np.random.default_rng(0)
    parts = [part(rng, names=each) for each in names]
    assert summed([each.held for each in parts]) == Table.sum(each.table for each in parts)


def test_a_slide_adds_up_a_few_tables_and_not_every_pane(monkeypatch):
    rng, sliding, added, add = np.random.default_rng(0), SlidingSum(5), [], Table.sums
    panes = [HeldPart("run", 0, part(rng).table, sealed=False) for _ in range(260)]

    def counting(addends, fill):
        added.extend(map(len, addends.values()))
        return add(addends, fill)

    monkeypatch.setattr(Table, "sums", counting)
    for first in range(200):
        sliding.of(panes[first : first + 60])
    assert 200 < sum(added) < 200 * 20


@pytest.mark.parametrize("count", [1, 255, 256, 257, 2**32, 2**40 + 3, 0.5])
def test_a_part_is_held_with_its_counts_exact_however_large(count):
    table = Table.of("ab", cells_of(np.array([[0, 0], [0, 1]])), np.array([7, count]))
    held = HeldPart("run", 0, StoredTable.of(table).compact(), sealed=False)
    assert held.table == table
    assert (held.table.counts.dtype, held.held.examples) == (table.counts.dtype, table.examples)
