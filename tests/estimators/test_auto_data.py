"""`auto` on the real data sets, held to the figures of other tools."""

import pytest
from scipy.stats import gmean

from benchmarks.accuracy import assessments, label_error, mad, names_the_copies, with_two_copies
from benchmarks.datasets import baselines, load

pytestmark = pytest.mark.usefixtures("data")


@pytest.mark.parametrize(
    ("name", "most_mad", "most_wrong"), [("nell", 0.15, 0.5), ("brain", 3.9, 18)]
)
def test_the_papers_data(name, most_mad, most_wrong):
    found = assessments(load(name))
    assert mad(load(name), found) <= most_mad
    assert label_error(load(name), found) <= most_wrong


@pytest.mark.parametrize(("name", "most_mad"), [("nell", 0.5), ("brain", 4.5)])
def test_two_undeclared_copies_are_named_and_do_no_harm(name, most_mad):
    domains = with_two_copies(name)
    found = assessments(domains)
    assert mad(domains, found) <= most_mad
    assert all(names_the_copies(name, assessment) for assessment in found)


def test_it_beats_the_best_baseline_on_the_whole_and_is_never_far_behind_the_vote():
    over_best = []
    for name, theirs in baselines().items():
        ours = mad(load(name), assessments(load(name)))
        assert ours <= 1.2 * theirs["vote"], name
        over_best.append(ours / min(theirs.values()))
    assert gmean(over_best) <= 1
