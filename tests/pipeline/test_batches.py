"""Domains are refreshed together, and none is the worse for it."""

import pytest

from streamacc._estimating import assess, domain, window
from tests.support.stream import Stream, batch

SHAPES = [(0.1, 0.15, 0.2), (0.05, 0.1, 0.2, 0.3), (0.3, 0.2, 0.1), (0.1, 0.1, 0.2, 0.2, 0.4)]


def traffic(number, step):
    errors, examples = SHAPES[number % len(SHAPES)], 20 if step else 300 + 10 * number
    return batch(examples, f"d{number}", errors, seed=1000 * step + number)


def figures(stream, name):
    records = (e for (of, _), e in stream.published.estimates.items() if of == name)
    return {(e.method, name): error for e in records for name, error in e.errors.items()}


def test_a_domains_figures_do_not_depend_on_its_neighbours():
    crowded, watched = Stream(), {number: Stream() for number in (0, 1, 7, 259)}
    for step in range(3):
        found = crowded.send(*(traffic(number, step) for number in range(260))).refresh(10)
        assert all(each.examples_used == each.window.examples for each in found.values())
        for number, alone in watched.items():
            alone.send(traffic(number, step)).refresh(10)
            expected = figures(alone, f"d{number}")
            assert len(expected) >= 9
            assert figures(crowded, f"d{number}") == pytest.approx(expected, abs=1e-7)


def test_only_a_domain_whose_evidence_has_changed_is_solved():
    stream = Stream(estimation={"methods": ["auto"]})
    stream.send(batch(500, "busy"), batch(500, "quiet")).refresh()
    found = stream.send(batch(1, "busy")).refresh(10)
    assert (found["busy"].examples_used, found["quiet"].examples_used) == (501, 500)
    assert sum(stream.pipeline.totals().solves["auto"].counts) == 3


@pytest.mark.parametrize(
    ("where", "step"),
    [(window.PaneWindow, "view"), (assess, "Problem"), (domain.OwnedDomain, "accept")],
)
def test_a_fault_at_any_step_costs_the_other_domains_nothing(monkeypatch, caplog, where, step):
    sound = getattr(where, step)

    def cursed(*arguments, **keywords):
        found = sound(*arguments, **keywords)
        tables = (getattr(each, "table", None) for each in (*arguments, found))
        if any(table is not None and table.examples == 666 for table in tables):
            raise ArithmeticError
        return found

    stream = Stream().send(batch(500, "first"), batch(666, "middle"), batch(500, "last"))
    with monkeypatch.context() as patch:
        patch.setattr(where, step, cursed)
        assert stream.examples() == {"first": 500, "last": 500}
    assert stream.examples(10) == {"first": 500, "middle": 666, "last": 500}
    assert "could not refresh 'middle'" in caplog.text
