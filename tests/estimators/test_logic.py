from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.families import Linked, label_error, load_linked, mad, simulated_kinds, solve
from streamacc._methods import logic
from streamacc._methods.contract import Constraint
from streamacc._methods.logic import tied_domains
from streamacc._methods.posterior import likeliest
from streamacc._summaries.cells import ABSENT, NO_OUTPUT
from streamacc._summaries.table import EMPTY, Table
from tests.support.simulate import simulate, with_classifier

NAMES = "abcdef"


def rules(relation, most):
    domains = st.lists(st.sampled_from(NAMES), min_size=2, max_size=most, unique=True)
    return domains.map(lambda names: Constraint(relation, tuple(names)))


def holds(rule, labels):
    sides = [labels[name] for name in rule.domains]
    return sides[0] <= sides[1] if rule.relation == "implies" else sum(sides) <= 1


def errors(solutions):
    return np.array([solution.error for solution in solutions])


@given(
    st.lists(rules("implies", 2) | rules("excludes", 4), max_size=6),
    st.sets(st.sampled_from(NAMES), min_size=1),
)
def test_assignments_are_just_those_that_can_be_completed_consistently(constraints, seen):
    everything = (dict(zip(NAMES, labels, strict=True)) for labels in product((0, 1), repeat=6))
    allowed = [labels for labels in everything if all(holds(r, labels) for r in constraints)]
    sets = list(tied_domains(list(seen), constraints))
    order = [name for tied in sets for name in tied.domains]
    found = [tuple(np.concatenate(rows)) for rows in product(*(t.assignments() for t in sets))]
    assert sorted(order) == sorted(seen)
    assert sorted(found) == sorted({tuple(labels[name] for name in order) for labels in allowed})


def test_linked_nell_domains_are_estimated_closely_and_labelled_consistently(data):
    linked = load_linked()
    family = linked.family
    solutions = solve("logic", family)
    labels = linked.labels(family, solutions)
    assert mad(linked.domains, solutions) <= 0.45
    assert label_error(linked.domains, labels) <= 1.30
    assert linked.violations(labels) == 0


def test_constraints_mend_labels_that_each_domain_alone_gets_wrong():
    linked = simulated_kinds(4, examples=5000)
    family = linked.family
    solutions, apart = solve("logic", family), solve("ee", family)
    labels = linked.labels(family, solutions)
    alone = [
        likeliest(solution.posterior)[0][domain.table.rows_of(domain.cells)]
        for domain, solution in zip(linked.domains, apart, strict=True)
    ]
    assert linked.violations(labels) == 0 < linked.violations(alone)
    assert label_error(linked.domains, labels) < 0.85 * label_error(linked.domains, alone)
    assert mad(linked.domains, solutions) < mad(linked.domains, apart)


def test_confidence_is_the_chance_that_a_label_is_right():
    linked = simulated_kinds(3, examples=20_000)
    family = linked.family
    solutions = solve("logic", family)
    claimed = [np.average(s.linked.confidence, weights=family.linked.counts) for s in solutions]
    wrong = label_error(linked.domains, linked.labels(family, solutions))
    assert 100 * (1 - np.mean(claimed)) == pytest.approx(wrong, abs=0.4)


def test_stderr_is_the_spread_of_estimates_over_samples():
    fits = [solve("logic", simulated_kinds(3, seed=seed).family)[0] for seed in range(60)]
    ratio = np.mean([fit.stderr for fit in fits], axis=0) / errors(fits).std(axis=0)
    assert ratio == pytest.approx(1, abs=0.25)


def test_examples_without_ids_count_too():
    linked = simulated_kinds(2, examples=20_000)
    few_ids = [np.where(ids < 50, ids, -1) for ids in linked.ids]
    solutions = solve("logic", replace(linked, ids=few_ids).family)
    assert mad(linked.domains, solutions) < 0.6
    assert [solution.examples_used for solution in solutions] == [20_000, 20_000]


def test_a_domain_is_labelled_where_it_has_no_record_and_either_silence_means_that():
    linked = simulated_kinds(2, errors=(0.05, 0.05, 0.05))
    domains = [linked.domains[0], linked.domains[1].rows(slice(1000))]
    family = Linked(domains, [np.arange(2000), np.arange(1000)], linked.constraints).family
    first, second = solve("logic", family)
    assert len(second.linked.labels) == len(family.linked)
    assert not (first.linked.labels & second.linked.labels).any()

    table = family.linked
    cells = np.where(table.cells == ABSENT, NO_OUTPUT, table.cells).astype(np.uint16)
    other = replace(family, linked=Table.of(table.classifiers, cells, table.counts))
    assert errors(solve("logic", other)) == pytest.approx(errors([first, second]))


def test_bins_change_nothing_but_the_rows_that_are_labelled():
    hard = simulated_kinds(3)
    bins = np.random.default_rng(0).integers(1, 4, (2000, 3), np.uint16)
    binned = replace(hard, domains=[replace(d, cells=d.cells + bins) for d in hard.domains])
    plain, scored = solve("logic", hard.family), solve("logic", binned.family)
    assert errors(scored) == pytest.approx(errors(plain))
    assert len(scored[0].posterior) == len(binned.domains[0].table)
    assert np.array_equal(binned.labels(binned.family, scored), hard.labels(hard.family, plain))


def test_the_linked_table_may_hold_more_than_the_problems_do():
    linked = simulated_kinds(3, examples=10_000)
    domains = [with_classifier(linked.domains[0], "mute", -1), linked.domains[1].rows(slice(3000))]
    family = replace(linked.family, problems=tuple(domain.problem for domain in domains))
    assert mad(domains, solve("logic", family)) < 1


def test_a_domain_that_no_constraint_names_is_fitted_alone():
    linked, free = simulated_kinds(2), simulate([0.1, 0.2, 0.3], 5000, domain="free")
    family = Linked([*linked.domains, free], [*linked.ids, np.full(5000, -1)], linked.constraints)
    *tied, alone = solve("logic", family.family)
    assert errors(tied) == pytest.approx(errors(solve("logic", linked.family)))
    assert alone.error == pytest.approx(solve("ee", family.family)[-1].error, abs=0.003)


def test_a_domain_that_no_constraint_names_needs_no_ids():
    free = simulate([0.1, 0.2, 0.3], domain="free")
    family = replace(simulated_kinds(2).family, problems=(free.problem,), linked=None)
    assert mad([free], solve("logic", family)) < 0.5


def test_hundreds_of_domains_tied_in_pairs_are_solved_pair_by_pair():
    pairs = [simulated_kinds(2, (0.1,) * 3, 300, seed, f"p{seed}-") for seed in range(100)]
    domains = [domain for pair in pairs for domain in pair.domains]
    linked = Linked(domains, [np.arange(300)] * 200, tuple(pair.constraints[0] for pair in pairs))
    solutions = solve("logic", linked.family)
    assert errors(solutions[-2:]) == pytest.approx(errors(solve("logic", pairs[-1].family)))


@pytest.mark.parametrize(
    ("change", "status", "reason"),
    [
        ({"constraints": ()}, "unsupported", "needs constraints"),
        ({"linked": None}, "insufficient_data", "example id"),
        ({"linked": EMPTY}, "insufficient_data", "example id"),
    ],
)
def test_a_family_without_constraints_or_links_is_refused(change, status, reason):
    outcomes = solve("logic", replace(simulated_kinds(2).family, **change))
    assert [(o.status, reason in o.reason) for o in outcomes] == [(status, True)] * 2


def test_ids_that_never_match_are_refused():
    linked = replace(simulated_kinds(2), ids=[np.arange(2000), np.arange(2000, 4000)])
    for outcome in solve("logic", linked.family):
        assert outcome.status == "insufficient_data"
        assert "no example id appears in two domains" in outcome.reason


def test_too_many_assignments_are_refused_and_other_domains_are_not():
    linked = simulated_kinds(62, examples=200)
    parent, *children, _ = (domain.name for domain in linked.domains)
    loose = tuple(Constraint("implies", (child, parent)) for child in children)
    *tied, free = solve("logic", replace(linked, constraints=loose).family)
    assert {outcome.status for outcome in tied} == {"unsupported"}
    assert "more than 4,096 combinations" in tied[0].reason
    assert free.classifiers == linked.domains[-1].classifiers


def test_too_many_linked_patterns_are_refused(monkeypatch):
    monkeypatch.setattr(logic, "MOST_CELLS", 100)
    outcome, _ = solve("logic", simulated_kinds(2).family)
    assert outcome.status == "unsupported"
    assert "shorter window" in outcome.reason
